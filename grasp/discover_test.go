package grasp_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

func TestFirstLocatorComesAtOnceThroughColdRelays(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(5)
		l.serveValue(nodes[4], "hello")
		if d := took(func() { l.wantValue(nodes[0], ex1, `"hello"`) }); d != 0 {
			l.Errorf("waited %v", d)
		}
	})
}

func TestNothingFoundIsNoError(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		if d := took(func() { l.wantFound(nodes[0], ex1) }); d != 600*time.Millisecond {
			l.Errorf("discovery took %v", d)
		}
		_, err := nodes[0].Synchronize(l.Context(), ex1, anywhere)
		l.wantError(err, grasp.ErrNotFound)

		ctx, cancel := context.WithCancel(l.Context())
		cancel()
		_, err = nodes[0].Synchronize(ctx, ex1, anywhere)
		l.wantError(err, context.Canceled)
	})
}

// Whatever the topology and whatever the relays have cached, each responder is
// found exactly once.
func TestEveryResponderIsFound(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inLab(t, func(l *lab) {
				random := rand.New(rand.NewPCG(seed, 0))
				var nodes, responders []node
				for i := range 25 {
					nodes = append(nodes, l.node(grasp.Options{}))
					for range min(i, 1+random.IntN(2)) {
						l.Link(nodes[i].net, nodes[random.IntN(i)].net)
					}
				}
				for _, i := range random.Perm(len(nodes))[:12] {
					l.serveValue(nodes[i], i)
					responders = append(responders, nodes[i])
					l.wantFound(nodes[random.IntN(len(nodes))], grasp.Objective{Name: ex1.Name, LoopCount: grasp.MaxLoopCount}, responders...)
				}
			})
		})
	}
}

func TestLoopCountBoundsDiscovery(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(4)
		l.serveValue(nodes[3], 1)
		l.wantFound(nodes[0], grasp.Objective{Name: ex1.Name, LoopCount: 2})
		l.wantFound(nodes[0], grasp.Objective{Name: ex1.Name, LoopCount: 3}, nodes[3])
		l.wantFound(nodes[0], grasp.Objective{Name: ex1.Name, LoopCount: 1}) // no cache may answer for the link
	})
}

func TestRelayPassesEachDiscoveryOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		relay := l.node(grasp.Options{})
		a, b := l.puppet(relay), l.puppet(relay)
		a.say(a.discovery(7, 6))
		a.say(a.discovery(7, 6))
		b.say(a.discovery(7, 5))
		a.say(a.discovery(8, 1))
		a.say(b.discovery(7, 2)) // the same id from another initiator is another session
		if got, want := fmt.Sprint(b.heard()), fmt.Sprint([]wire.Message{a.discovery(7, 5), b.discovery(7, 1)}); got != want {
			l.Errorf("relayed %s, want %s", got, want)
		}
		if back := a.heard(); len(back) > 0 {
			l.Errorf("sent %v back", back)
		}
	})
}

func TestRelayAnswersFromItsCache(t *testing.T) {
	inLab(t, func(l *lab) {
		relay := l.node(grasp.Options{})
		asker, far := l.puppet(relay), l.puppet(relay)
		lasting := []grasp.Locator{far.net.Locator(), {FQDN: "b.example.org", Protocol: wire.TCP, Port: 1}}
		onLink := []grasp.Locator{
			{Addr: netip.MustParseAddr("fe80::1"), Protocol: wire.TCP, Port: 1}, {FQDN: "b.local", Protocol: wire.TCP, Port: 1}, {URI: "http://b.Local:80/"},
		}
		asker.say(asker.discovery(1, 6))
		far.say(wire.Message{Type: wire.Response, Session: 1, Initiator: asker.addr(), TTL: 10 * time.Second, Locators: append(onLink, lasting...)})
		if got := asker.heard(); len(got) != 1 || !slices.Equal(got[0].Locators, lasting) || got[0].Session != 1 || got[0].Initiator != asker.addr() {
			l.Fatalf("passed back %v", got)
		}

		time.Sleep(4*time.Second - time.Nanosecond)
		asker.say(asker.discovery(2, 6))
		if got := asker.heard(); len(got) != 1 || !got[0].Divert || !slices.Equal(got[0].Locators, lasting) || got[0].TTL != 6*time.Second {
			l.Errorf("answered %v; want one divert with what is left of the ttl", got)
		}

		far.heard()
		far.say(far.discovery(3, 6))
		if got := far.heard(); len(got) > 0 {
			l.Errorf("answered %v on the link that it learnt it from", got)
		}

		time.Sleep(6 * time.Second)
		asker.heard()
		asker.say(asker.discovery(4, 6))
		if got := asker.heard(); len(got) > 0 {
			l.Errorf("answered %v after the ttl", got)
		}
	})
}

func TestResponderHeardTwiceIsListedOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		responder, relay := l.puppet(n), l.puppet(n)
		go func() {
			asked := responder.heard()[0]
			response := wire.Message{Type: wire.Response, Session: asked.Session, Initiator: asked.Initiator, Locators: []grasp.Locator{responder.net.Locator()}}
			responder.say(response)
			response.Divert = true
			relay.say(response)
			response.Session++ // nobody asked for this one
			response.Locators[0].Port++
			relay.say(response)
		}()
		l.wantFound(n, ex1, node{net: responder.net})
		cached := n.Cached(ex1.Name)
		if len(cached) != 1 || cached[0].Diverted || cached[0].Link != responder.link || time.Until(cached[0].Expires).Round(time.Minute) != 10*time.Minute {
			l.Errorf("cached %v; want one entry, for the ten minutes that a ttl of 0 means", cached)
		}
		if n.Flush(ex1.Name, time.Minute); len(n.Cached(ex1.Name)) != 1 {
			l.Error("flushed an entry with time left")
		}
		if n.Flush(ex1.Name, 0); len(n.Cached(ex1.Name)) != 0 {
			l.Error("did not flush")
		}
	})
}

func TestGoneResponderIsNotOfferedAgain(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(4)
		first := l.serveValue(nodes[2], "first")
		l.wantValue(nodes[0], ex1, `"first"`)
		first.Close()
		l.serveValue(nodes[3], "second")

		l.wantValue(nodes[0], ex1, `"second"`)
		l.wantFound(nodes[0], ex1, nodes[3])
		if len(nodes[1].Cached(ex1.Name)) != 2 {
			l.Error("the relay no longer offers the first, so this shows nothing")
		}

		l.serveValue(nodes[2], "back")
		l.wantFound(nodes[0], ex1, nodes[2], nodes[3])
	})
}

func TestResponderThatIsBackIsUsedInTheSameCall(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		calls := 0
		l.serve(nodes[1], grasp.Service{Objective: ex1, Synchronize: func(context.Context, grasp.Request) (any, error) {
			if calls++; calls == 2 {
				return nil, context.Canceled
			}
			return calls, nil
		}})
		l.wantValue(nodes[0], ex1, "1")
		l.wantValue(nodes[0], ex1, "3")
	})
}

func TestUnreachableResponderIsSkipped(t *testing.T) {
	inLab(t, func(l *lab) {
		asker, a, b := l.node(grasp.Options{}), l.node(grasp.Options{}), l.node(grasp.Options{})
		toA := l.Link(asker.net, a.net)
		l.serveValue(a, "a")
		l.wantValue(asker, ex1, `"a"`)
		l.Cut(toA)
		_, err := asker.Synchronize(l.Context(), ex1, anywhere)
		l.wantError(err, grasp.ErrUnreachable)
		l.Link(asker.net, b.net)
		l.serveValue(b, "b")
		l.wantFound(asker, ex1, b)
	})
}

func TestDiscoveryIsRepeatedWithNewIDs(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		p := l.puppet(n)
		l.wantFound(n, grasp.Objective{Name: ex1.Name, DiscoveryTimeout: 2 * time.Second})
		ids := map[uint32]bool{}
		for _, m := range p.heard() {
			ids[m.Session] = true
		}
		if len(ids) != 4 { // after 0, 250, 750 and 1,750 ms
			l.Errorf("sent %d distinct discoveries", len(ids))
		}
	})
}

func TestLongLocatorsTakeSeveralResponses(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(3)
		var want, got []grasp.Locator
		for i := range 16 {
			want = append(want, grasp.Locator{URI: fmt.Sprintf("https://example.org/%02d/%s", i, strings.Repeat("x", 400))})
		}
		l.serve(nodes[2], grasp.Service{Objective: ex1, Locators: want})
		for f, err := range nodes[0].Discover(l.Context(), ex1) {
			l.must(err)
			got = append(got, f.Locator)
		}
		if !slices.Equal(got, want) {
			l.Errorf("found %d of %d", len(got), len(want))
		}
	})
}

func TestUnicastDiscovery(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(4)
		l.serveValue(nodes[2], 1)
		l.serveValue(nodes[3], 1)
		for hops, want := range map[uint8]int{1: 1, 2: 2} {
			count := 0
			for _, err := range nodes[0].DiscoverAt(l.Context(), grasp.Objective{Name: ex1.Name, LoopCount: hops}, nodes[2].net.Locator()) {
				l.must(err)
				count++
			}
			if count != want {
				l.Errorf("found %d with loop count %d, want %d", count, hops, want)
			}
		}
	})
}

func TestRelayRateIsLimitedForEachLink(t *testing.T) {
	for name, message := range map[string]func(puppet, uint32) wire.Message{
		"discovery": func(p puppet, id uint32) wire.Message { return p.discovery(id, 6) },
		"flood":     func(p puppet, id uint32) wire.Message { return p.flood(id, 6, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				relay := l.node(grasp.Options{DiscoveryRate: 10, FloodRate: 10})
				loud, quiet, far := l.puppet(relay), l.puppet(relay), l.puppet(relay)
				for id := range uint32(100) {
					loud.say(message(loud, id))
				}
				quiet.say(message(quiet, 0))
				if got := len(far.heard()); got != 11 {
					l.Errorf("relayed %d, want 10 from one link and 1 from the other", got)
				}
				time.Sleep(500*time.Millisecond - time.Nanosecond)
				for id := range uint32(100) {
					loud.say(message(loud, 100+id))
				}
				if got := len(far.heard()); got != 5 {
					l.Errorf("relayed %d after half a second", got)
				}
			})
		})
	}
}

func TestRegistration(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		only := l.serveValue(n, "only")
		l.wantFound(n, ex1, n) // a lone node finds and asks itself
		_, err := n.Register(grasp.Service{Objective: ex1, Overlap: true})
		l.wantError(err, grasp.ErrRegistered)
		only.Close()

		l.serve(n, grasp.Service{Objective: ex1, Overlap: true, Synchronize: grasp.Constant("old")})
		newer := l.serve(n, grasp.Service{Objective: ex1, Overlap: true, Synchronize: grasp.Constant("new")})
		l.wantValue(n, ex1, `"new"`)
		newer.Close()
		l.wantValue(n, ex1, `"old"`)

		for _, name := range []string{"", "\xff", strings.Repeat("x", 256)} {
			if _, err := n.Register(grasp.Service{Objective: grasp.Objective{Name: name}}); err == nil {
				l.Errorf("registered %.10q", name)
			}
		}
	})
}

func TestDULL(t *testing.T) {
	inLab(t, func(l *lab) {
		net := l.AddAt(netip.MustParseAddr("fe80::1"), nil)
		dull := node{net.Start(l, grasp.Options{DULL: true}), net}
		near := l.AddAt(netip.MustParseAddr("fe80::2"), nil)
		neighbour, routed := puppet{l, near, l.Link(near, net), net}, l.puppet(dull)
		l.serveValue(dull, 1)

		neighbour.say(neighbour.flood(1, 1, 0))
		if got := dull.Floods(ex1.Name); len(got) > 0 {
			l.Errorf("kept %v, which nothing here watches", got)
		}
		watched := 0
		go func() {
			for _, err := range dull.Watch(l.Context(), ex1.Name) {
				if err == nil {
					watched++
				}
			}
		}()
		synctest.Wait()
		for _, p := range []puppet{neighbour, routed} {
			for hops := range uint8(3) {
				p.say(p.discovery(10+uint32(hops), hops))
				p.say(p.flood(20+uint32(hops), hops, 0))
			}
		}
		if got := neighbour.heard(); len(got) != 1 || got[0].Session != 11 || watched != 1 {
			l.Errorf("answered %v and took %d floods; want only those with loop count 1 from the link-local source", got, watched)
		}
		if got := routed.heard(); len(got) > 0 {
			l.Errorf("relayed or answered %v", got)
		}

		l.must(dull.Flood(0, grasp.Announcement{Objective: ex1}))
		if got := neighbour.heard(); got[0].Flooded[0].Objective.LoopCount != 1 || got[0].Initiator != net.Addr().Addr() {
			l.Errorf("flooded %v", got)
		}
		c := neighbour.dial()
		c.send(request(wire.RequestSynchronization, 1))
		c.expectClosed()
	})
}
