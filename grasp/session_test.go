package grasp_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/grasp/wire"
)

// Two agents settle how much bandwidth one may have.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	nodes := grasptest.Chain(ctx, 3)
	bandwidth := grasp.Objective{Name: "example.org:bandwidth"}

	_, _ = nodes[2].Register(grasp.Service{Objective: bandwidth, Negotiate: func(ctx context.Context, n *grasp.Negotiation) {
		var asked int
		if n.Value().Decode(&asked) == nil && asked <= 100 {
			_ = n.Accept()
		} else {
			_ = n.Propose(ctx, 100)
		}
	}})

	n, err := nodes[0].Negotiate(ctx, bandwidth, grasp.Locator{}, 500)
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("offered", n.Value())
	fmt.Println(n.Accept(), n.Agreed())
	// Output:
	// offered 100
	// <nil> true
}

// bargain accepts up to 100, offers 100 for up to 1000, and declines more.
func bargain(ctx context.Context, n *grasp.Negotiation) {
	for !n.Ended() {
		var asked int
		switch {
		case n.Value().Decode(&asked) != nil:
			_ = n.Invalid("not an integer")
		case asked <= 100:
			_ = n.Accept()
		case asked > 1000:
			_ = n.Decline("too much")
		case n.Propose(ctx, 100) != nil:
			return
		}
	}
}

// traced collects a node's messages from now on.
func (l *lab) traced(n node) func() []wire.Message {
	var all []wire.Message
	go func() {
		for t, err := range n.Trace(l.Context()) {
			if err == nil {
				m, _ := wire.Parse(t.Data)
				all = append(all, m)
			}
		}
	}()
	synctest.Wait()
	return func() []wire.Message {
		synctest.Wait()
		return all
	}
}

func types(messages []wire.Message) string {
	var names []string
	for _, m := range messages {
		names = append(names, m.Type.String())
	}
	return strings.Join(names, " ")
}

func TestNegotiationOutcomes(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		l.serve(nodes[1], grasp.Service{Objective: ex1, Negotiate: bargain})
		ask := func(v any) (*grasp.Negotiation, error) { return nodes[0].Negotiate(l.Context(), ex1, anywhere, v) }

		n, err := ask(50)
		if err != nil || !n.Agreed() || n.Value().String() != "50" {
			l.Fatalf("a modest request gave %v", err)
		}
		l.wantError(n.Accept(), grasp.ErrEnded)

		_, err = ask(5000)
		if declined, ok := errors.AsType[*grasp.DeclinedError](err); !ok || declined.Reason != "too much" || !errors.Is(err, grasp.ErrDeclined) {
			l.Errorf("a greedy request gave %v", err)
		}
		_, err = ask("words")
		if invalid, ok := errors.AsType[*grasp.InvalidError](err); !ok || invalid.Info.String() != `"not an integer"` {
			l.Errorf("a senseless request gave %v", err)
		}

		n, err = ask(500)
		l.must(err)
		if l.must(n.Propose(l.Context(), 90)); !n.Agreed() || n.Value().String() != "90" {
			l.Errorf("bargaining ended at %v", n.Value())
		}
	})
}

func TestLoopCountBoundsNegotiation(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		l.serve(nodes[1], grasp.Service{Objective: ex1, Negotiate: bargain})
		trace := l.traced(nodes[0])
		n, err := nodes[0].Negotiate(l.Context(), ex1, nodes[1].net.Locator(), 500)
		for err == nil {
			err = n.Propose(l.Context(), 500)
		}
		l.wantError(err, grasp.ErrLoopExhausted)
		l.must(n.Accept())
		var counts []uint8
		for _, m := range trace() {
			counts = append(counts, m.Objective.LoopCount)
		}
		if want := []uint8{6, 5, 4, 3, 2, 1, 0}; !slices.Equal(counts, want) {
			l.Errorf("loop counts of %s: %v", types(trace()), counts)
		}
	})
}

func TestWaitReplacesTheTimer(t *testing.T) {
	for _, c := range []struct {
		wait, think, took time.Duration
		err               error
	}{
		{0, 2 * time.Minute, time.Minute, grasp.ErrTimeout},
		{3 * time.Minute, 2 * time.Minute, 2*time.Minute + time.Second, nil},
		{5 * time.Second, 30 * time.Second, 6 * time.Second, grasp.ErrTimeout},
	} {
		inLab(t, func(l *lab) {
			nodes := l.chain(2)
			l.serve(nodes[1], grasp.Service{Objective: ex1, Negotiate: func(_ context.Context, n *grasp.Negotiation) {
				if time.Sleep(time.Second); c.wait > 0 {
					_ = n.Wait(c.wait)
				}
				time.Sleep(c.think)
				_ = n.Accept()
			}})
			var err error
			if d := took(func() { _, err = nodes[0].Negotiate(l.Context(), ex1, anywhere, 1) }); d != c.took || !errors.Is(err, c.err) {
				l.Errorf("%+v: got %v after %v", c, err, d)
			}
		})
	}
}

func TestDryRun(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		dry := grasp.Objective{Name: ex1.Name, DryRun: true}
		unaware := l.serve(nodes[1], grasp.Service{Objective: ex1, Negotiate: bargain})
		_, err := nodes[0].Negotiate(l.Context(), dry, anywhere, 1)
		l.wantError(err, grasp.ErrDeclined)
		unaware.Close()

		l.serve(nodes[1], grasp.Service{Objective: dry, Negotiate: func(ctx context.Context, n *grasp.Negotiation) { _ = n.Propose(ctx, n.DryRun()) }})
		for _, o := range []grasp.Objective{dry, ex1} {
			n, err := nodes[0].Negotiate(l.Context(), o, anywhere, 1)
			if l.must(err); n.Value().String() != fmt.Sprint(o.DryRun) {
				l.Errorf("the responder saw dry run %v, want %v", n.Value(), o.DryRun)
			}
			n.Close()
		}

		c := l.puppet(nodes[1]).dial()
		c.send(request(wire.RequestNegotiation, 1))
		step := c.expect(wire.Negotiate)
		step.Objective.Flags |= wire.FlagDryRun
		c.send(step)
		c.expect(wire.Invalid)
	})
}

func TestRapidMode(t *testing.T) {
	rapid := grasp.Objective{Name: ex1.Name, Rapid: true}
	for name, c := range map[string]struct {
		hops         int
		asker, other grasp.Objective
		negotiate    bool
		want         string
	}{
		"synchronization, relayed":  {2, rapid, rapid, false, "M_DISCOVERY M_RESPONSE"},
		"off at the responder":      {1, rapid, ex1, false, "M_DISCOVERY M_RESPONSE M_REQ_SYN M_SYNCH"},
		"off at the initiator":      {1, ex1, rapid, false, "M_DISCOVERY M_RESPONSE M_REQ_SYN M_SYNCH"},
		"negotiation":               {1, rapid, rapid, true, "M_DISCOVERY M_NEGOTIATE M_NEGOTIATE M_END"},
		"negotiation, off the link": {2, rapid, rapid, true, "M_DISCOVERY M_RESPONSE M_REQ_NEG M_NEGOTIATE M_NEGOTIATE M_END"},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				nodes := l.chain(c.hops + 1)
				l.serve(nodes[c.hops], grasp.Service{Objective: c.other, Synchronize: grasp.Constant(1), Negotiate: bargain})
				trace := l.traced(nodes[0])
				if c.negotiate {
					n, err := nodes[0].Negotiate(l.Context(), c.asker, anywhere, 500)
					l.must(err)
					l.must(n.Propose(l.Context(), 100))
				} else {
					l.wantValue(nodes[0], c.asker, "1")
				}
				if got := types(trace()); got != c.want {
					l.Errorf("exchanged %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestRapidAnswerAsMSynch(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		p := l.puppet(n)
		go func() { p.dial().send(request(wire.Synch, p.heard()[0].Session)) }()
		l.wantValue(n, grasp.Objective{Name: ex1.Name, Rapid: true}, "1")
	})
}

func TestMessageSize(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		large := grasp.Objective{Name: "EX2", MaxSize: 10_000}
		for _, o := range []grasp.Objective{ex1, large} {
			l.serve(nodes[1], grasp.Service{Objective: o, Negotiate: func(_ context.Context, n *grasp.Negotiation) { _ = n.Accept() }})
		}
		for _, c := range []struct {
			o    grasp.Objective
			size int
			want error
		}{
			{ex1, 2020, nil}, {ex1, 2048, grasp.ErrTooLarge}, {large, 9000, nil},
			{grasp.Objective{Name: ex1.Name, MaxSize: 10_000}, 9000, grasp.ErrRefused},
		} {
			_, err := nodes[0].Negotiate(l.Context(), c.o, nodes[1].net.Locator(), make([]byte, c.size))
			l.wantError(err, c.want)
		}
	})
}

func TestPeersKnowEachOther(t *testing.T) {
	inLab(t, func(l *lab) {
		certs := []*x509.Certificate{{}, {}}
		a, b := l.Add(certs[0]), l.Add(certs[1])
		l.Link(a, b)
		l.serve(node{b.Start(l, grasp.Options{}), b}, grasp.Service{
			Objective:   ex1,
			Synchronize: func(_ context.Context, r grasp.Request) (any, error) { return r.Peer == certs[0], nil },
			Negotiate:   bargain,
		})
		asker := node{a.Start(l, grasp.Options{}), a}
		l.wantValue(asker, ex1, "true")
		if n, err := asker.Negotiate(l.Context(), ex1, anywhere, 1); err != nil || n.Peer() != certs[1] {
			l.Errorf("the responder is unknown: %v", err)
		}
	})
}

func TestStreamsFromAnyone(t *testing.T) {
	good := request(wire.RequestSynchronization, 7).Append(nil)
	unknown := request(wire.RequestSynchronization, 7)
	unknown.Objective.Name = "EX2"
	for name, c := range map[string]struct {
		writes [][]byte
		answer wire.Type // M_NOOP for none
		closed time.Duration
	}{
		"split":               {writes: slices.Collect(slices.Chunk(good, 1)), answer: wire.Synch},
		"behind M_NOOP":       {writes: [][]byte{append([]byte{0x81, 0}, good...)}, answer: wire.Synch},
		"twice":               {writes: [][]byte{bytes.Repeat(good, 2)}, answer: wire.Synch},
		"nobody listens":      {writes: [][]byte{unknown.Append(nil)}},
		"not for negotiation": {writes: [][]byte{request(wire.RequestNegotiation, 7).Append(nil)}},
		"unknown type":        {writes: [][]byte{{0x82, 0x18, 42, 7}}, answer: wire.Invalid},
		"no objective":        {writes: [][]byte{{0x82, 4, 7}}, answer: wire.Invalid},
		"out of place":        {writes: [][]byte{request(wire.Negotiate, 7).Append(nil)}, answer: wire.Invalid},
		"M_INVALID":           {writes: [][]byte{{0x82, 0x18, 99, 7}}},
		"not CBOR":            {writes: [][]byte{{0xff, 0xff}}},
		"oversized":           {writes: [][]byte{{0x83, 4, 7, 0x5a, 1, 0, 0, 0}}},
		"silent":              {closed: 10 * time.Second},
		"stalled":             {writes: [][]byte{good[:5]}, closed: 10 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				nodes := l.chain(2)
				l.serveValue(nodes[0], "served")
				stream := l.puppet(nodes[0]).dial()
				for _, b := range c.writes {
					stream.sendBytes(b)
					synctest.Wait()
				}
				l.wantValue(nodes[1], ex1, `"served"`)
				if c.answer != wire.Noop && stream.expect(c.answer).Session != 7 {
					l.Error("the answer has another session id")
				}
				if d := took(stream.expectClosed); d != c.closed {
					l.Errorf("closed after %v, want %v", d, c.closed)
				}
			})
		})
	}
}

func TestIdleStreamsAndSessionsKeepNobodyOut(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		l.serve(nodes[0], grasp.Service{Objective: ex1, Synchronize: grasp.Constant("served"), Negotiate: bargain})
		p := l.puppet(nodes[0])
		oldest := p.dial()
		for id := range uint32(1100) {
			p.dial()
			m := request(wire.RequestNegotiation, id)
			m.Objective.Value, _ = wire.ValueOf(500)
			c := p.dial()
			if c.send(m); id < 1024 {
				c.expect(wire.Negotiate)
			} else {
				c.expectClosed()
			}
		}
		if d := took(oldest.expectClosed); d != 0 {
			l.Errorf("the oldest silent stream stayed for %v", d)
		}
		l.wantValue(nodes[1], ex1, `"served"`)
		_, err := nodes[1].Negotiate(l.Context(), ex1, anywhere, 1)
		l.must(err)
	})
}

func TestRequestWithAnActiveIDIsDiscarded(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		l.serveValue(n, 1)
		p := l.puppet(n)
		ours, err := n.Request(l.Context(), ex1, p.net.Locator(), 1)
		l.must(err)
		id := p.accept().expect(wire.RequestNegotiation).Session

		clash := p.dial()
		clash.send(request(wire.RequestSynchronization, id))
		clash.expectClosed()
		ours.Close()
		later := p.dial()
		later.send(request(wire.RequestSynchronization, id))
		later.expect(wire.Synch)
	})
}

func TestAnswerOfAnotherSessionIsRejected(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		p := l.puppet(n)
		go func() {
			c := p.accept()
			c.send(request(wire.Synch, c.expect(wire.RequestSynchronization).Session+1))
		}()
		_, err := n.Synchronize(l.Context(), ex1, p.net.Locator())
		l.wantError(err, grasp.ErrInvalid)
	})
}

// countingNetwork counts the streams that are dialled.
type countingNetwork struct {
	*grasptest.Node
	dialled []grasp.Stream
}

func (n *countingNetwork) Dial(ctx context.Context, to netip.AddrPort, c grasp.Class) (grasp.Stream, error) {
	s, err := n.Node.Dial(ctx, to, c)
	n.dialled = append(n.dialled, s)
	return s, err
}

func TestBusyPeersKeepAStream(t *testing.T) {
	inLab(t, func(l *lab) {
		server, net := l.node(grasp.Options{}), &countingNetwork{Node: l.Add(nil)}
		link := l.Link(server.net, net.Node)
		client := node{grasp.New(net, grasp.Options{}), net.Node}
		go client.Run(l.Context()) //nolint:errcheck // the network never fails
		l.serve(server, grasp.Service{Objective: ex1, Synchronize: grasp.Constant(1), Negotiate: bargain})
		for range 100 {
			l.wantValue(client, ex1, "1")
			_, err := client.Negotiate(l.Context(), ex1, anywhere, 1)
			l.must(err)
			_, err = client.Negotiate(l.Context(), ex1, anywhere, 5000)
			l.wantError(err, grasp.ErrDeclined)
		}
		if len(net.dialled) != 17 {
			l.Errorf("dialled %d streams for 300 sessions", len(net.dialled))
		}

		l.Cut(link) // breaks the kept stream
		l.Link(server.net, net.Node)
		_, err := client.Synchronize(l.Context(), ex1, server.net.Locator())
		l.must(err)

		l.wantValue(client, ex1, "1")
		time.Sleep(2 * time.Second)
		if _, err := net.dialled[len(net.dialled)-1].Write([]byte{0}); err == nil {
			l.Error("an idle stream was kept")
		}
	})
}

func TestStreamIsNotKeptUnlessThePeerAgrees(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		p := l.puppet(n)
		go func() {
			for range 50 {
				c := p.accept()
				c.send(request(wire.Synch, c.expect(wire.RequestSynchronization).Session))
			}
		}()
		for range 50 {
			_, err := n.Synchronize(l.Context(), ex1, p.net.Locator())
			l.must(err)
		}
	})
}

func TestStoppingEndsEverything(t *testing.T) {
	inLab(t, func(l *lab) {
		net := l.Add(nil)
		n := node{grasp.New(net, grasp.Options{}), net}
		ctx, stop := context.WithCancel(l.Context())
		l.serve(n, grasp.Service{Objective: ex1, Negotiate: func(ctx context.Context, n *grasp.Negotiation) { _ = n.Propose(ctx, 1) }})
		p := l.puppet(n)
		silent, waiting := p.dial(), p.dial()
		waiting.send(request(wire.RequestNegotiation, 1))
		time.AfterFunc(time.Second, stop)
		if d := took(func() { l.must(n.Run(ctx)) }); d != time.Second {
			l.Errorf("stopped after %v", d)
		}
		silent.expectClosed()
		waiting.expect(wire.Negotiate)
		waiting.expectClosed()
		l.wantError(n.Flood(0, grasp.Announcement{Objective: ex1}), grasp.ErrStopped)
	})
}
