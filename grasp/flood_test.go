package grasp_test

import (
	"errors"
	"fmt"
	"net/netip"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

func TestFloodReachesEachNodeOfARingOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(6)
		l.Link(nodes[5].net, nodes[0].net)
		counts := make([]int, len(nodes))
		for i, n := range nodes {
			go func() {
				for _, err := range n.Watch(l.Context(), ex1.Name) {
					if err == nil {
						counts[i]++
					}
				}
			}()
		}
		l.must(nodes[0].Flood(0, grasp.Announcement{Objective: ex1, Value: "all"}))
		synctest.Wait()
		l.must(nodes[0].Flood(0, grasp.Announcement{Objective: grasp.Objective{Name: ex1.Name, LoopCount: 2}, Value: "near"}))
		synctest.Wait()
		if got := fmt.Sprint(counts); got != "[2 2 2 1 2 2]" {
			l.Errorf("arrivals: %s", got)
		}
		time.Sleep(1000 * time.Hour) // a ttl of 0 is for ever
		l.wantValue(nodes[3], ex1, `"all"`)
	})
}

func TestFloodCache(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		at := nodes[0].net.Locator()
		want := func(values string) {
			l.Helper()
			synctest.Wait()
			var got []grasp.Value
			for _, f := range nodes[1].Floods(ex1.Name) {
				got = append(got, f.Value)
			}
			if fmt.Sprint(got) != values {
				l.Fatalf("holds %v, want %s", got, values)
			}
		}
		l.must(nodes[0].Flood(time.Second, grasp.Announcement{Objective: ex1, Value: 1}))
		l.must(nodes[0].Flood(time.Minute, grasp.Announcement{Objective: ex1, Value: 2, Locator: at}))
		l.must(nodes[0].Flood(time.Minute, grasp.Announcement{Objective: ex1, Value: 3, Locator: at}))
		want("[1 3]")
		time.Sleep(time.Second) // one with no locator expires too
		want("[3]")
		nodes[1].ExpireFlood(ex1.Name, at)
		want("[]")
	})
}

func TestRawCBORTravelsInTag24(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		p := l.puppet(nodes[0])
		l.must(nodes[0].Flood(0, grasp.Announcement{Objective: ex1, Value: wire.Embed([]byte{0x82, 1, 2})}))
		sent, received := p.heard()[0].Flooded[0].Objective.Value, nodes[1].Floods(ex1.Name)[0].Value.Item()
		if got := fmt.Sprintf("%x %x", []byte(sent), received); got != "d81843820102 820102" {
			l.Errorf("sent and received %s", got)
		}
	})
}

func TestFloodRelaying(t *testing.T) {
	inLab(t, func(l *lab) {
		relay := l.node(grasp.Options{})
		a, b := l.puppet(relay), l.puppet(relay)
		m := a.flood(1, 6, time.Minute)
		m.Flooded = append(m.Flooded, wire.Tagged{Objective: wire.Objective{Name: "EX2", Flags: 5, LoopCount: 6, Value: grasp.Value{2}}})
		a.say(m)
		time.Sleep(119 * time.Second)
		a.say(m)
		m.Flooded[0].Objective.LoopCount-- // and only the first
		if got := b.heard(); len(got) != 1 || got[0].String() != m.String() {
			l.Errorf("relayed %v, want %v", got, m)
		}

		relay.ExpireFlood(ex1.Name, anywhere)
		m = a.flood(2, 2, 0)
		m.Initiator = netip.MustParseAddr("fe80::1")
		if a.say(m); len(relay.Floods(ex1.Name))+len(b.heard()) > 0 {
			l.Error("took a flood from a link-local initiator with loop count 2")
		}
	})
}

func TestFloodedLinkLocalLocatorNamesItsLink(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		l.puppet(n)
		second := l.AddAt(netip.MustParseAddr("fe80::1%second"), nil)
		p := puppet{l, second, l.Link(second, n.net), n.net}
		m := p.flood(1, 1, 0)
		m.Flooded[0].Locator = second.Locator()
		p.say(m)
		if got := n.Floods(ex1.Name); len(got) != 1 || got[0].Link != p.link || got[0].Locator != second.Locator() {
			l.Errorf("cached %v", got)
		}
	})
}

func TestFloodMustFitAPacket(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.chain(2)[0]
		l.must(n.Flood(0, grasp.Announcement{Objective: ex1, Value: make([]byte, 1190)}))
		l.wantError(n.Flood(0, grasp.Announcement{Objective: grasp.Objective{Name: "EX2"}, Value: make([]byte, 1232)}), grasp.ErrTooLarge)
		if len(n.Floods("EX2")) > 0 {
			l.Error("cached a flood that was refused")
		}
	})
}

func TestSlowWatcherIsToldAndSlowsNobody(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.node(grasp.Options{})
		l.must(n.Flood(0, grasp.Announcement{Objective: ex1}))
		seen := 0
		for _, err := range n.Watch(l.Context(), ex1.Name) {
			if errors.Is(err, grasp.ErrOverrun) {
				break
			}
			for i := 0; seen == 0 && i < 20_000; i++ {
				l.must(n.Flood(0, grasp.Announcement{Objective: ex1}))
			}
			seen++
		}
		if seen != 1+16_384 {
			l.Errorf("saw %d before the overrun", seen)
		}
	})
}

func TestMemoryIsBoundedUnderAStormOfSessions(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	inLab(t, func(l *lab) {
		nodes := l.chain(2)
		l.serveValue(nodes[0], "served")
		p, before := l.puppet(nodes[0]), heap()
		for id := range uint32(600_000) {
			m := p.flood(id, 1, 0)
			m.Flooded[0].Objective.Name = fmt.Sprint("storm:", id)
			if id%8 == 0 {
				m = p.discovery(id, 2)
			}
			l.must(p.net.Multicast(p.link, m.Append(nil)))
			if id%500 == 0 {
				time.Sleep(50 * time.Millisecond)
			}
		}
		if grown := heap() - before; grown > 20<<20 {
			l.Errorf("the heap grew by %d MiB", grown>>20)
		}
		l.wantValue(nodes[1], ex1, `"served"`)
	})
}

func TestSynchronizeTakesTheLatestFlood(t *testing.T) {
	inLab(t, func(l *lab) {
		nodes := l.chain(3)
		for value, n := range []node{nodes[0], nodes[2], nodes[0]} {
			l.must(n.Flood(time.Minute, grasp.Announcement{Objective: ex1, Value: value, Locator: n.net.Locator()}))
			synctest.Wait()
			l.wantValue(nodes[1], ex1, fmt.Sprint(value))
		}
	})
}

func TestATTLThatNoMessageCanCarryIsRefused(t *testing.T) {
	inLab(t, func(l *lab) {
		n := l.chain(1)[0]
		for _, ttl := range []time.Duration{-time.Second, 50 * 24 * time.Hour} {
			if n.Flood(ttl, grasp.Announcement{Objective: ex1, Value: 1}) == nil {
				l.Errorf("flooded for %v", ttl)
			}
			if _, err := n.Register(grasp.Service{Objective: ex1, TTL: ttl}); err == nil {
				l.Errorf("served for %v", ttl)
			}
		}
	})
}
