package rpl_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/internal/rpl"
)

// A world is routers joined by reliable links, which deliver in random order.
type world struct {
	t       testing.TB
	random  *rand.Rand
	now     time.Time
	routers []*rpl.Router
	ends    []*end // indexed by rpl.Link; ends 2k and 2k+1 are one link
	busy    []*end
	dios    int // how many have been delivered
}

type end struct {
	id       rpl.Link
	node     int
	far      *end
	inFlight [][]byte
	queued   bool
	cut      bool
	silent   bool
}

func address(node int) netip.Addr {
	return netip.AddrFrom16([16]byte{0xfd, 14: byte(node >> 7), 15: byte(node << 1)})
}

func newWorld(t testing.TB, seed uint64, nodes int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0)}
	for i := range nodes {
		w.routers = append(w.routers, rpl.New(address(i), rpl.Ordinary))
	}
	return w
}

func (w *world) connect(a, b int) *end {
	near, far := &end{id: rpl.Link(len(w.ends)), node: a}, &end{id: rpl.Link(len(w.ends) + 1), node: b}
	near.far, far.far = far, near
	w.ends = append(w.ends, near, far)
	for _, e := range []*end{near, far} {
		w.routers[e.node].AddLink(e.id, rpl.Neighbour{Addr: address(e.far.node), Signal: func() { w.wake(e) }})
	}
	return near
}

func (w *world) wake(e *end) {
	if !e.queued {
		e.queued, w.busy = true, append(w.busy, e)
	}
}

func (w *world) cut(e *end) {
	for _, e := range []*end{e, e.far} {
		e.cut = true
		w.routers[e.node].RemoveLink(e.id, w.now)
	}
}

func (w *world) silence(e *end, silent bool) {
	for _, e := range []*end{e, e.far} {
		e.silent = silent
		w.routers[e.node].SetSilent(e.id, silent, w.now)
		w.wake(e)
	}
}

// restart replaces a router with one that remembers nothing.
func (w *world) restart(node int) {
	var neighbours []int
	for _, e := range w.ends {
		if e.node == node && !e.cut {
			w.cut(e)
			neighbours = append(neighbours, e.far.node)
		}
	}
	w.routers[node] = rpl.New(address(node), rpl.Ordinary)
	for _, other := range neighbours {
		w.connect(node, other)
	}
}

// run takes at most steps steps, and reports whether all is then quiet.
func (w *world) run(steps int) bool {
	for ; steps > 0 && len(w.busy) > 0; steps-- {
		i := w.random.IntN(len(w.busy))
		e := w.busy[i]
		w.busy[i] = w.busy[len(w.busy)-1]
		w.busy, e.queued = w.busy[:len(w.busy)-1], false
		if e.cut || e.silent {
			continue
		}
		for _, msg := range e.inFlight {
			if msg[1] == 1 {
				w.dios++
			}
			if err := w.routers[e.far.node].Receive(e.far.id, msg, w.now); err != nil {
				w.t.Fatal(err)
			}
		}
		e.inFlight = nil
		for msg := w.routers[e.node].Next(e.id); msg != nil; msg = w.routers[e.node].Next(e.id) {
			e.inFlight = append(e.inFlight, msg)
			w.wake(e)
		}
	}
	return len(w.busy) == 0
}

// settle runs until all is quiet, then checks that each connected part has its
// lowest address as root, that the tree has shortest paths, and that a packet
// reaches exactly the nodes that its sender is connected to.
func (w *world) settle() {
	w.t.Helper()
	if !w.run(5000 * len(w.ends)) {
		w.t.Fatal("routing does not settle")
	}
	root, depth := w.parts()
	for from, r := range w.routers {
		if r.Root() != address(root[from]) || int(r.Rank()) != 16*(depth[from]+1) {
			w.t.Fatalf("node %d has root %s and rank %d; want node %d, %d hops away", from, r.Root(), r.Rank(), root[from], depth[from])
		}
	}
	for to := range w.routers {
		verdicts := make([]verdict, len(w.routers))
		verdicts[to] = arrives
		for from := range w.routers {
			if got, want := w.follow(from, to, verdicts) == arrives, root[from] == root[to]; got != want {
				w.t.Fatalf("packet from %d arrives at %d: %t, want %t", from, to, got, want)
			}
		}
	}
}

type verdict uint8

const (
	unknown verdict = iota
	underway
	arrives
	dropped
)

func (w *world) follow(at, to int, verdicts []verdict) verdict {
	switch verdicts[at] {
	case underway:
		w.t.Fatalf("packets to %d loop through %d", to, at)
	case unknown:
		verdicts[at] = underway
		result := dropped
		if l, ok := w.routers[at].NextHop(address(to)); ok && !w.ends[l].cut && !w.ends[l].silent {
			result = w.follow(w.ends[l].far.node, to, verdicts)
		}
		verdicts[at] = result
	}
	return verdicts[at]
}

// parts finds, by breadth-first search, the lowest node that each node is
// connected to, and how far away that is.
func (w *world) parts() (root, depth map[int]int) {
	adjacent := map[int][]int{}
	for _, e := range w.ends {
		if !e.cut && !e.silent {
			adjacent[e.node] = append(adjacent[e.node], e.far.node)
		}
	}
	root, depth = map[int]int{}, map[int]int{}
	for start := range w.routers {
		if _, seen := root[start]; seen {
			continue
		}
		root[start] = start
		for queue := []int{start}; len(queue) > 0; queue = queue[1:] {
			for _, next := range adjacent[queue[0]] {
				if _, seen := root[next]; !seen {
					root[next], depth[next] = start, depth[queue[0]]+1
					queue = append(queue, next)
				}
			}
		}
	}
	return root, depth
}
