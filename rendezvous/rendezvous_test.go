package rendezvous_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/rendezvous"
)

var chat = rendezvous.Objective{Name: "example.org:chat"}

// A pair is two linked nodes on fake time.
type pair struct {
	*testing.T
	domain         grasptest.Domain
	link           grasp.Link
	nodes          [2]*grasptest.Node
	certificates   [2]x509.Certificate
	client, server *grasp.Engine
}

func inPair(t *testing.T, test func(*pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := &pair{T: t}
		p.nodes = [2]*grasptest.Node{p.domain.Add(&p.certificates[0]), p.domain.Add(&p.certificates[1])}
		p.link = p.domain.Link(p.nodes[:]...)
		p.client, p.server = p.nodes[0].Start(t, grasp.Options{}), p.nodes[1].Start(t, grasp.Options{})
		test(p)
	})
}

func (p *pair) want(err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("got error %v, want %v", err, want)
	}
}

func (p *pair) listen(o rendezvous.Objective) *rendezvous.Listener {
	l, err := rendezvous.Listen(p.server, o)
	p.want(err, nil)
	return l
}

func (p *pair) open(dialled, listened rendezvous.Objective) (near, far *rendezvous.Channel) {
	l := p.listen(listened)
	defer l.Close()
	near, err := rendezvous.Dial(p.Context(), p.client, dialled)
	p.want(err, nil)
	far, err = l.Accept(p.Context())
	p.want(err, nil)
	return near, far
}

func (p *pair) expect(c *rendezvous.Channel, want string) {
	p.Helper()
	var got string
	if err := c.Receive(p.Context(), &got); err != nil || got != want {
		p.Fatalf("received %q, %v; want %q", got, err, want)
	}
}

func TestChannelOutlivesItsSessionAndHalfCloses(t *testing.T) {
	for _, o := range []rendezvous.Objective{chat, {Name: chat.Name, NoHandshake: true}, {Name: chat.Name, LoopCount: 1}} {
		inPair(t, func(p *pair) {
			near, far := p.open(o, o)
			if near.Peer() != &p.certificates[1] || far.Peer() != &p.certificates[0] {
				p.Error("the ends do not know each other")
			}
			time.Sleep(time.Hour)
			p.want(near.Send(p.Context(), "question"), nil)
			p.want(near.CloseWrite(), nil)
			p.expect(far, "question")
			p.want(far.Receive(p.Context(), new(any)), io.EOF)
			p.want(far.Send(p.Context(), "answer"), nil)
			far.Close()
			p.expect(near, "answer")
			p.want(near.Receive(p.Context(), new(any)), io.EOF)
		})
	}
}

func TestLargeItemsFlowBothWaysAtOnce(t *testing.T) {
	inPair(t, func(p *pair) {
		near, far := p.open(chat, chat)
		item := bytes.Repeat([]byte("0123456789"), 300_000)
		var all sync.WaitGroup
		for _, c := range []*rendezvous.Channel{near, near, far, far} {
			all.Go(func() { _ = c.Send(p.Context(), item) })
			all.Go(func() {
				var got []byte
				if err := c.Receive(p.Context(), &got); err != nil || !bytes.Equal(got, item) {
					p.Errorf("received %d bytes, %v", len(got), err)
				}
			})
		}
		all.Wait()
	})
}

func TestItemCap(t *testing.T) {
	inPair(t, func(p *pair) {
		near, far := p.open(chat, rendezvous.Objective{Name: chat.Name, MaxItemSize: 100})
		p.want(far.Send(p.Context(), make([]byte, 99)), rendezvous.ErrTooLarge)
		p.want(far.Send(p.Context(), "still works"), nil)
		p.expect(near, "still works")

		p.want(near.Send(p.Context(), make([]byte, 98)), nil)
		p.want(far.Receive(p.Context(), new([]byte)), nil)
		p.want(near.Send(p.Context(), make([]byte, 99)), nil)
		p.want(far.Receive(p.Context(), new([]byte)), rendezvous.ErrTooLarge)
		p.want(near.Send(p.Context(), make([]byte, rendezvous.DefaultMaxItemSize)), rendezvous.ErrTooLarge)
	})
}

func TestBackPressure(t *testing.T) {
	inPair(t, func(p *pair) {
		near, _ := p.open(chat, chat)
		ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
		defer cancel()
		var err error
		sent := 0
		for ; err == nil && sent < 1000; sent++ {
			err = near.Send(ctx, make([]byte, 10_000))
		}
		if p.want(err, context.DeadlineExceeded); sent > 30 {
			p.Errorf("sent %d items that nobody received", sent)
		}
		p.want(near.Send(p.Context(), "after half an item"), os.ErrDeadlineExceeded)
	})
}

func TestDeadlineLosesNothing(t *testing.T) {
	inPair(t, func(p *pair) {
		near, far := p.open(chat, chat)
		stream := near.Conn()
		_, _ = stream.Write([]byte("\x65he"))
		ctx, cancel := context.WithTimeout(p.Context(), time.Second)
		defer cancel()
		p.want(far.Receive(ctx, new(string)), context.DeadlineExceeded)
		_, _ = stream.Write([]byte("llo\x01\x62ok"))
		p.expect(far, "hello")
		if err := far.Receive(p.Context(), new(string)); err == nil {
			p.Error("a number was received as text")
		}
		p.expect(far, "ok")
	})
}

func TestBytesBehindTheRequestAreKept(t *testing.T) {
	inPair(t, func(p *pair) {
		l := p.listen(rendezvous.Objective{Name: chat.Name, NoHandshake: true})
		stream, err := p.nodes[0].Dial(p.Context(), p.server.Addr(), grasp.Normal)
		p.want(err, nil)
		request := wire.Message{Type: wire.RequestNegotiation, Objective: wire.Objective{Name: chat.Name, Flags: 3, LoopCount: 6}}
		_, _ = stream.Write(append(request.Append(nil), "\x81\x00\x62hi"...)) // the first item looks like M_NOOP
		far, err := l.Accept(p.Context())
		p.want(err, nil)
		var first []int
		if p.want(far.Receive(p.Context(), &first), nil); !slices.Equal(first, []int{0}) {
			p.Errorf("the first item is %v", first)
		}
		p.expect(far, "hi")
	})
}

func TestManyChannelsInARowCarryOnlyTheirItems(t *testing.T) {
	inPair(t, func(p *pair) {
		for range 50 {
			near, far := p.open(chat, chat)
			p.want(near.Send(p.Context(), "first"), nil)
			p.expect(far, "first")
		}
	})
}

// An outside agent writes what it likes on a channel, and could otherwise
// follow one request with another for one of the node's own objectives.
func TestChannelNeedsANewStream(t *testing.T) {
	inPair(t, func(p *pair) {
		p.listen(chat)
		_, err := p.server.Register(grasp.Service{Objective: grasp.Objective{Name: "EX1"}, Negotiate: func(_ context.Context, n *grasp.Negotiation) { _ = n.Accept() }})
		p.want(err, nil)
		stream, err := p.nodes[0].Dial(p.Context(), p.server.Addr(), grasp.Normal)
		p.want(err, nil)
		request := func(name string) wire.Message {
			return wire.Message{Type: wire.RequestNegotiation, Objective: wire.Objective{Name: name, Flags: 3, LoopCount: 6}}
		}
		_, _ = stream.Write(request(chat.Name).Append(wire.Message{}.Append(request("EX1").Append(nil))))
		want := wire.Message{}.Append(wire.Message{Type: wire.End, Accept: true}.Append(nil))
		_ = stream.SetDeadline(time.Now().Add(time.Second))
		if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, want) {
			p.Errorf("read %x, %v; want %x and the end", got, err, want)
		}
	})
}

func TestByteStream(t *testing.T) {
	inPair(t, func(p *pair) {
		l := p.listen(chat).Net()
		near, err := rendezvous.Dial(p.Context(), p.client, chat)
		p.want(err, nil)
		conn, err := l.Accept()
		p.want(err, nil)
		_, _ = conn.Write([]byte("\x64item and then bytes"))
		p.want(conn.(grasp.Stream).CloseWrite(), nil)
		p.expect(near, "item")
		rest := near.Conn()
		if got, err := io.ReadAll(rest); err != nil || string(got) != " and then bytes" || rest.(grasp.Stream).Peer() == nil {
			p.Errorf("read %q, %v", got, err)
		}
		l.Close()
		_, err = l.Accept()
		p.want(err, net.ErrClosed)
	})
}

func TestListenerThatIsBehindDeclinesAndCloseEndsTheBacklog(t *testing.T) {
	inPair(t, func(p *pair) {
		l := p.listen(chat)
		var waiting *rendezvous.Channel
		var err error
		for range 1024 {
			waiting, err = rendezvous.Dial(p.Context(), p.client, chat)
			p.want(err, nil)
		}
		_, err = rendezvous.Dial(p.Context(), p.client, chat)
		p.want(err, grasp.ErrDeclined)
		l.Close()
		p.want(waiting.Receive(p.Context(), new(any)), io.EOF)
		_, err = rendezvous.Dial(p.Context(), p.client, chat)
		p.want(err, grasp.ErrRefused)
		_, err = rendezvous.Dial(p.Context(), p.client, chat)
		p.want(err, grasp.ErrNotFound)
	})
}

func TestCutLinkIsNoCleanEnd(t *testing.T) {
	inPair(t, func(p *pair) {
		near, _ := p.open(chat, chat)
		p.domain.Cut(p.link)
		if err := near.Receive(p.Context(), new(any)); err == nil || errors.Is(err, io.EOF) {
			p.Errorf("got %v", err)
		}
	})
}

func TestSimpleRendezvous(t *testing.T) {
	inPair(t, func(p *pair) {
		want := []grasp.Locator{
			wire.IPLocator(wire.UDP, netip.MustParseAddrPort("[2001:db8::1]:5683")), wire.IPLocator(wire.TCP, netip.MustParseAddrPort("192.0.2.1:443")),
			{FQDN: "agent.example.org", Protocol: wire.TCP, Port: 443}, {URI: "https://agent.example.org/a2a"},
		}
		_, err := rendezvous.Advertise(p.server, chat.Name, want[0], want[1:]...)
		p.want(err, nil)
		var got []grasp.Locator
		for l, err := range rendezvous.Locate(p.Context(), p.client, chat) {
			p.want(err, nil)
			got = append(got, l)
		}
		if !slices.Equal(got, want) {
			p.Errorf("located %v, want %v", got, want)
		}
	})
}

func TestOwnObjectivesCrossAWideDomain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		nodes, own := grasptest.Chain(t.Context(), 200), rendezvous.Objective{Name: rendezvous.Own + "test"}
		if _, err := rendezvous.Listen(nodes[199], own); err != nil {
			t.Fatal(err)
		}
		if _, err := rendezvous.Dial(t.Context(), nodes[0], own); err != nil {
			t.Error(err)
		}
	})
}
