package acp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
)

func TestRingFormsAtOnceAndCarriesEachClass(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.ring(5)
		if took := l.reach(); took > 100*time.Millisecond {
			t.Errorf("the ring took %v of fake time to form", took)
		}
		for _, class := range []grasp.Class{grasp.Normal, grasp.Urgent, grasp.Bulk} {
			s := l.dial(l.nodes[2], l.nodes[4], class)
			l.echo(s, 1<<20)
			if !s.Peer().Equal(l.nodes[4].keyring.Node().Certificate) {
				t.Errorf("the peer is %s", s.Peer().Subject)
			}
		}
		if s := l.nodes[0].Status(); s.Root != s.Address || len(s.Routes) != 4 || s.Weakness() != "" {
			t.Errorf("the supervisor's status is %+v", s)
		}
		for _, n := range l.nodes {
			n.wantFirstTrouble(t)
		}
	})
}

func TestLateNodeIsAnsweredAtOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		first, middle, last := l.enrol(), l.enrol(), l.enrol()
		l.connect(first, middle, last) // link-local addresses rise in this order
		l.start(middle)
		for _, late := range []*node{first, last} {
			time.Sleep(time.Hour + 700*time.Millisecond)
			if took := l.reach(middle, l.start(late)); took > 50*time.Millisecond {
				t.Errorf("%s took %v to join", late.name, took)
			}
		}
	})
}

func TestLoneNodeDialsItself(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		n := l.startOn(l.enrol(), nil)
		l.echo(l.dial(n, n, grasp.Normal), 100_000)
		n.wantFirstTrouble(t, "--interface")
	})
}

func TestSharedLANAndParallelLinks(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		a, b := l.add(), l.add()
		lan := l.connect(a, b, l.add(), l.add())
		l.connect(a, b)
		l.connect(a, b)
		time.Sleep(time.Second)
		for i, want := range []int{5, 5, 3, 3} {
			if got := len(l.nodes[i].Links()); got != want {
				t.Errorf("%s has %d links, want %d", l.nodes[i].name, got, want)
			}
		}
		l.reach()
		lan.Set(memnet.Conditions{Cut: true})
		l.reach(a, b)
	})
}

func TestTwoInterfacesOnOneLANAreNoClone(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		a, b := l.add(), l.add()
		a.host.Plug("eth9", l.connect(a, b))
		time.Sleep(time.Minute)
		if a.wantFirstTrouble(t); len(a.Links()) != 2 {
			t.Errorf("links: %v", a.Links())
		}
	})
}

func TestOnlyNamedInterfacesAreUsed(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		a, b := l.add(), l.enrol()
		l.startOn(b, b.host, "eth[23]", "wan0")
		for range 4 {
			l.connect(a, b)
		}
		time.Sleep(time.Second)
		if up := a.neighbours(acp.Up); len(up) != 2 || up[0].Interface != "eth2" || up[1].Interface != "eth3" {
			t.Errorf("channels: %+v", up)
		}
		b.wantFirstTrouble(t, "wan0", "waiting for it to exist")
		a.wantFirstTrouble(t, "eth1", "no neighbour is heard")
	})
	if _, err := acp.New(acp.Config{Interfaces: []string{"eth["}}); err == nil || !strings.Contains(err.Error(), `"eth["`) {
		t.Errorf("a bad pattern gave %v", err)
	}
}

func TestMulticastReachesTheNeighbourInOrderAndIsBounded(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(2)
		l.reach()
		a, b := l.nodes[0], l.nodes[1]
		link, sent := a.Links()[0], 0
		for msg := make([]byte, 60_000); ; sent++ { // nobody receives yet
			msg[0] = byte(sent)
			if a.Multicast(link, msg) != nil {
				break
			}
			if time.Sleep(time.Millisecond); sent > 200 {
				t.Fatal("the queue never fills")
			}
		}
		l.echo(l.dial(a, b, grasp.Normal), 1000)
		for i := range sent {
			d := must.Get(b.Receive(t.Context()))
			if d.From != a.Addr() || d.Link != b.Links()[0] || len(d.Data) != 60_000 || d.Data[0] != byte(i) {
				t.Fatalf("message %d came from %s with %d bytes, starting %d", i, d.From, len(d.Data), d.Data[0])
			}
		}
		if err := b.Respond(b.Links()[0], a.Addr(), []byte("answer")); err != nil {
			t.Fatal(err)
		}
		if d := must.Get(a.Receive(t.Context())); string(d.Data) != "answer" {
			t.Errorf("received %q", d.Data)
		}
		if a.Multicast(link, make([]byte, 1<<16)) == nil || a.Multicast(link+1, nil) == nil {
			t.Error("an oversized message or an unknown link was accepted")
		}
	})
}

func TestStreamIsANetConn(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(3)
		s := l.dial(l.nodes[0], l.nodes[2], grasp.Normal)
		time.Sleep(time.Hour) // an idle stream stays open
		_ = s.SetReadDeadline(time.Now().Add(time.Second))
		if _, err := s.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a read past its deadline gave %v", err)
		}
		_ = s.SetReadDeadline(time.Time{})
		must.Get(s.Write([]byte("last words")))
		_ = s.CloseWrite()
		if got, err := io.ReadAll(s); string(got) != "last words" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}

		s = l.dial(l.nodes[0], l.nodes[2], grasp.Normal)
		time.AfterFunc(time.Second, func() { s.Close() })
		if _, err := s.Write(make([]byte, 16<<20)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a write blocked at Close gave %v", err)
		}

		s = l.dial(l.nodes[0], l.nodes[2], grasp.Normal)
		began := time.Now()
		l.nodes[2].stop()
		if _, err := s.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "stopping") || time.Since(began) > time.Second {
			t.Errorf("%v after the far node stopped, a read gave %v", time.Since(began), err)
		}
		if _, err := l.nodes[2].Dial(t.Context(), l.nodes[0].Addr(), grasp.Normal); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a stopped node's Dial gave %v", err)
		}
	})
}

func TestUnreadStreamsHoldUpNoOthers(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(3)
		var stuck sync.WaitGroup
		t.Cleanup(stuck.Wait)
		for _, class := range []grasp.Class{grasp.Bulk, grasp.Normal, grasp.Normal} {
			s := l.dial(l.nodes[0], l.nodes[2], class)
			stuck.Go(func() { _, _ = s.Write(make([]byte, 4<<20)) })
		}
		time.Sleep(time.Second)
		l.echo(l.dial(l.nodes[0], l.nodes[2], grasp.Normal), 1<<20)
	})
}

func TestBulkGivesWayToUrgentTrafficButIsNotStarved(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		for _, w := range l.line(3) {
			w.Set(short)
		}
		time.Sleep(10 * time.Second)
		bulk, urgent := l.dial(l.nodes[0], l.nodes[2], grasp.Bulk), l.dial(l.nodes[0], l.nodes[2], grasp.Urgent)
		transfer := func() time.Duration {
			began := time.Now()
			l.echo(bulk, 4<<20)
			return time.Since(began)
		}
		transfer() // past slow start
		alone := transfer()

		var chatter sync.WaitGroup
		defer chatter.Wait()
		defer urgent.Close()
		chatter.Go(func() {
			for _, err := urgent.Write([]byte{0}); err == nil; _, err = urgent.Write([]byte{0}) {
				time.Sleep(2 * time.Millisecond)
			}
		})
		if beside := transfer(); beside < alone+100*time.Millisecond || beside > 5*time.Second {
			t.Errorf("the transfer took %v alone, and %v beside urgent traffic", alone, beside)
		}
	})
}

func TestDialFailsClearly(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		l.line(2)
		absent := netip.AddrPortFrom(l.enrol().keyring.Node().Address, 7017)
		for to, want := range map[netip.AddrPort]string{
			absent: "does not answer",
			netip.MustParseAddrPort("192.0.2.1:7017"):        "not an ACP address",
			netip.AddrPortFrom(l.nodes[0].Addr().Addr(), 22): "port 7017",
		} {
			if _, err := l.nodes[1].Dial(t.Context(), to, grasp.Normal); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("dialling %s gave %v, want %q", to, err, want)
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := l.nodes[1].Dial(ctx, absent, grasp.Normal); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a dial past its deadline gave %v", err)
		}
		if l.nodes[0].Status().Unroutable == 0 {
			t.Error("the root did not count the packets for an unknown address")
		}
	})
}

func TestPledgeReachesAProxy(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		member, pledge := l.add(), &node{host: l.net.NewHost()}
		l.connect(member, pledge)
		time.Sleep(time.Minute)
		l.start(pledge).wantFirstTrouble(t, "tendril join")
		seek := func() (acp.Proxy, bool) {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			for proxy := range pledge.Proxies(ctx) {
				return proxy, true
			}
			return acp.Proxy{}, false
		}
		if proxy, ok := seek(); ok {
			t.Fatalf("found %s, which offers nothing", proxy)
		}

		listener := member.ListenJoin()
		go func() {
			conn := must.Get(listener.Accept())
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
		proxy, ok := seek()
		if !ok {
			t.Fatal("found no proxy")
		}
		conn := must.Get(proxy.Dial(t.Context()))
		time.Sleep(20 * time.Second)
		l.echo(conn, 10_000)
		conn.Close()
		if len(member.Status().Neighbours)+len(member.Links()) > 0 {
			t.Error("the pledge became a neighbour")
		}

		listener.Close()
		if _, err := proxy.Dial(t.Context()); err == nil || !strings.Contains(err.Error(), "not a join proxy") {
			t.Errorf("dialling a closed proxy gave %v", err)
		}
	})
}

func TestNodeOfAnotherDomainGetsNothing(t *testing.T) {
	for name, domain := range map[string]string{"another name": "example.org", "the same name": "example.net"} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, l *lab) {
				member, stranger := l.add(), l.enrol()
				stranger.keyring = must.Get(must.Get(pki.NewAuthority(domain)).IssueNode("stranger", true))
				l.connect(member, l.start(stranger))
				time.Sleep(time.Minute)
				if _, err := stranger.Dial(t.Context(), member.Addr(), grasp.Normal); err == nil || len(member.Links())+len(stranger.Links()) > 0 {
					t.Fatalf("the stranger got in: %v", err)
				}
				for _, n := range []*node{member, stranger} { // each refuses the other, and either may say so first
					n.wantFirstTrouble(t, "certificate of", "another", "tendril invite")
				}
			})
		})
	}
}
