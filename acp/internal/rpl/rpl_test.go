package rpl_test

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/internal/rpl"
)

// disturb makes one random change, such as a cut or a restart.
func (w *world) disturb() {
	nodes := len(w.routers)
	e := w.ends[w.random.IntN(len(w.ends))]
	switch w.random.IntN(7) {
	case 0, 1:
		w.cut(e)
	case 2:
		w.silence(e, !e.silent)
	case 3:
		w.restart(w.random.IntN(nodes))
	case 4: // a root dies
		root := w.routers[e.node].Root()
		for _, e := range w.ends {
			if address(e.node) == root {
				w.cut(e)
			}
		}
	default:
		w.connect(e.node, (e.node+1+w.random.IntN(nodes-1))%nodes)
	}
}

func TestRandomGraphsConvergeAfterRandomFaults(t *testing.T) {
	for _, size := range []struct{ nodes, seeds, rounds int }{{4, 300, 30}, {12, 100, 30}, {60, 20, 20}, {1000, 2, 3}} {
		for seed := range uint64(size.seeds) {
			t.Run(fmt.Sprintf("%d nodes, seed %d", size.nodes, seed), func(t *testing.T) {
				w := newWorld(t, seed, size.nodes)
				order := w.random.Perm(size.nodes)
				reach := 1 + w.random.IntN(size.nodes) // a small one makes a long, thin graph
				for i := 1; i < size.nodes; i++ {
					for range 1 + w.random.IntN(2) {
						w.connect(order[i], order[i-1-w.random.IntN(min(i, reach))])
					}
				}
				w.settle()
				for range size.rounds {
					for range 1 + w.random.IntN(2+size.nodes/10) {
						w.disturb()
						w.run(w.random.IntN(4 * size.nodes)) // the next fault strikes mid-repair
					}
					w.settle()
					w.now = w.now.Add(time.Duration(w.random.IntN(40)) * time.Second)
				}
			})
		}
	}
}

func ring(t *testing.T, nodes int) (w *world, links []*end) {
	w = newWorld(t, 1, nodes)
	for i := range nodes {
		links = append(links, w.connect(i, (i+1)%nodes))
	}
	w.settle()
	return w, links
}

func TestVersionsWrapAround(t *testing.T) {
	w, links := ring(t, 6)
	for range 300 {
		w.silence(links[0], true)
		w.settle()
		w.silence(links[0], false)
		w.settle()
	}
}

func TestRootThatRestartsCatchesUpWithItsOldVersion(t *testing.T) {
	for versions := range 40 {
		w, links := ring(t, 6)
		for range versions {
			w.silence(links[0], true)
			w.settle()
			w.silence(links[0], false)
			w.settle()
		}
		w.cut(links[0])
		w.restart(0)
		w.settle()
	}
}

func TestRepairIsLocalWhereThereIsAnotherParent(t *testing.T) {
	w, _ := ring(t, 100)
	parent, _ := w.routers[10].Parent()
	w.connect(9, 10)
	w.settle()
	w.dios = 0
	w.cut(w.ends[parent])
	w.settle()
	if w.dios > 0 {
		t.Errorf("moving to a parallel link took %d DIOs", w.dios)
	}
}

func TestDeadRootIsNotCountedToInfinity(t *testing.T) {
	const nodes = 12
	w := newWorld(t, 1, nodes)
	for a := 1; a < nodes; a++ {
		for b := 1; b < a; b++ {
			w.connect(a, b)
		}
	}
	toRoot := w.connect(0, 1)
	w.settle()
	w.dios = 0
	w.cut(toRoot)
	w.settle()
	if limit := 10 * len(w.ends); w.dios > limit {
		t.Errorf("forgetting the root took %d DIOs, more than %d", w.dios, limit)
	}
}

func TestRegistrarIsRootAndFastLinksArePreferred(t *testing.T) {
	registrar, node := rpl.New(address(9), rpl.Registrar), rpl.New(address(1), rpl.Ordinary)
	for link, slow := range []bool{true, false, true} {
		registrar.AddLink(rpl.Link(link), rpl.Neighbour{Addr: address(1), Slow: slow, Signal: func() {}})
		node.AddLink(rpl.Link(link), rpl.Neighbour{Addr: address(9), Slow: slow, Signal: func() {}})
		if err := node.Receive(rpl.Link(link), registrar.Next(rpl.Link(link)), time.Time{}); err != nil {
			t.Fatal(err)
		}
	}
	parent, _ := node.Parent()
	next, _ := node.NextHop(address(9))
	if node.Root() != address(9) || parent != 1 || next != 1 {
		t.Errorf("root %s, parent link %d, next hop %d; want the registrar over link 1", node.Root(), parent, next)
	}
}

func TestPrefixOf(t *testing.T) {
	for addr, want := range map[string]string{
		"fd89:b714:f3db:0:200:0:6400:1": "fd89:b714:f3db:0:200:0:6400:0/127",
		"fd89:b714:f3db:4000::100:101":  "fd89:b714:f3db:4000::100:100/120",
		"fd89:b714:f3db:4000::8001:101": "fd89:b714:f3db:4000::8001:0/112",
	} {
		if got := rpl.PrefixOf(netip.MustParseAddr(addr)); got != netip.MustParsePrefix(want) {
			t.Errorf("PrefixOf(%s) = %s, want %s", addr, got, want)
		}
	}
}

// These were laid out by hand from the figures of RFC 6550 §6.
const (
	rootDIO  = "9b010000 00f00010 11000000 fd000000000000000000000000000000 040e0000 0000ffff 00100000 00ffffff"
	childDIO = "9b010000 00f00020 11000000 fd000000000000000000000000000000 040e0000 0000ffff 00100000 00ffffff"
	childDAO = "9b020000 000000f0 0512007f fd000000000000000000000000000002 06040080 f0ff"
	childDIS = "9b000000 0000 071300e0 fd000000000000000000000000000000 f0"
)

func unhex(s string) []byte {
	b, _ := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	return b
}

func TestMessagesOnTheWire(t *testing.T) {
	r := rpl.New(address(1), rpl.Ordinary)
	expect := func(link rpl.Link, want ...string) {
		t.Helper()
		for _, msg := range append(want, "") {
			if got := r.Next(link); !slices.Equal(got, unhex(msg)) {
				t.Fatalf("sent %x, want %s", got, msg)
			}
		}
	}
	for link, dio := range []string{rootDIO, childDIO} {
		r.AddLink(rpl.Link(link), rpl.Neighbour{Addr: address(2 * link), Signal: func() {}})
		if err := r.Receive(rpl.Link(link), unhex(dio), time.Time{}); err != nil {
			t.Fatal(err)
		}
	}
	expect(0, childDIO, childDAO)
	r.RemoveLink(0, time.Time{})
	r.Next(1) // the DIO of a detached node
	expect(1, childDIS)
}

func FuzzReceive(f *testing.F) {
	for _, msg := range []string{rootDIO, childDAO, childDIS, "9b000000 0000"} {
		f.Add(unhex(msg))
	}
	f.Fuzz(func(t *testing.T, msg []byte) {
		r, peer := rpl.New(address(1), rpl.Ordinary), rpl.New(address(2), rpl.Ordinary)
		r.AddLink(1, rpl.Neighbour{Addr: address(2), Signal: func() {}})
		peer.AddLink(1, rpl.Neighbour{Addr: address(1), Signal: func() {}})
		_ = r.Receive(1, msg, time.Time{})
		for out := r.Next(1); out != nil; out = r.Next(1) {
			if err := peer.Receive(1, out, time.Time{}); err != nil {
				t.Fatalf("after %x the router sent %x: %v", msg, out, err)
			}
		}
	})
}

func Example() {
	a := rpl.New(netip.MustParseAddr("fd00::2"), rpl.Registrar)
	b := rpl.New(netip.MustParseAddr("fd00::4"), rpl.Ordinary)
	const link = 1
	a.AddLink(link, rpl.Neighbour{Addr: netip.MustParseAddr("fd00::4"), Signal: func() {}})
	b.AddLink(link, rpl.Neighbour{Addr: netip.MustParseAddr("fd00::2"), Signal: func() {}})
	deliver := func(from, to *rpl.Router) {
		for msg := from.Next(link); msg != nil; msg = from.Next(link) {
			if err := to.Receive(link, msg, time.Now()); err != nil {
				fmt.Println(err)
			}
		}
	}
	deliver(a, b)
	deliver(b, a)
	fmt.Println("b's root:", b.Root())
	fmt.Println("below a:", a.Routes()[0].Prefix)
	// Output:
	// b's root: fd00::2
	// below a: fd00::4/127
}
