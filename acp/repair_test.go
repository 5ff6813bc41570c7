package acp_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/grasp"
)

// short gives QUIC a round-trip time to measure. With none, it assumes 100 ms.
var short = memnet.Conditions{Delay: 100 * time.Microsecond}

func TestOpenStreamCarriesOnAcrossAReroute(t *testing.T) {
	for name, c := range map[string]struct {
		fault  memnet.Conditions
		within time.Duration
	}{
		"carrier lost": {memnet.Conditions{Cut: true}, 50 * time.Millisecond},
		"silent loss":  {memnet.Conditions{Silent: true}, time.Second},
	} {
		for wire := range 3 {
			t.Run(fmt.Sprintf("%s on hop %d", name, wire+1), func(t *testing.T) {
				inMemory(t, func(t *testing.T, l *lab) {
					wires := l.ring(8)
					wires[(wire+1)%3].Set(short)
					time.Sleep(10 * time.Second)
					s := l.dial(l.nodes[0], l.nodes[3], grasp.Normal)
					for range 50 {
						l.echo(s, 100)
						time.Sleep(10 * time.Millisecond)
					}
					wires[wire].Set(c.fault)
					began := time.Now()
					l.echo(s, 100)
					if took := time.Since(began); took > c.within {
						t.Errorf("the stream stalled for %v, more than %v", took, c.within)
					}
					l.reach()
					time.Sleep(time.Minute)
					wires[wire].Set(memnet.Conditions{})
					time.Sleep(3 * time.Second)
					if got := len(l.nodes[wire].Links()); got != 2 {
						t.Errorf("3 s after healing there are %d links", got)
					}
					l.echo(s, 100_000)
				})
			})
		}
	}
}

func TestIdleNodeNoticesASilentParent(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		wires := l.ring(6)
		for i := range 20 {
			time.Sleep(10*time.Second + time.Duration(i)*47*time.Millisecond)
			if i%2 == 1 { // a last word must not buy the parent more time
				for _, link := range l.nodes[1].Links() {
					_ = l.nodes[1].Multicast(link, nil)
				}
				time.Sleep(time.Millisecond)
			}
			wires[1].Set(memnet.Conditions{Silent: true})
			began := time.Now()
			l.eventually("r3 notices", func() bool { return len(l.nodes[2].Links()) == 1 })
			// A rest and six probes take 1.13 s, and ten round trips of at most 26 ms.
			if took := time.Since(began); took > 1400*time.Millisecond {
				t.Errorf("noticing took %v", took)
			}
			l.reach(l.nodes[0], l.nodes[2])
			l.nodes[2].wantFirstTrouble(t, "neighbour r2", "stopped answering")
			wires[1].Set(memnet.Conditions{})
		}
	})
}

func TestBulkDataIsIntactThroughFlapsAndLoss(t *testing.T) {
	inMemory(t, func(_ *testing.T, l *lab) {
		wires := l.ring(5)
		poor := memnet.Conditions{Loss: 0.02, Delay: 2 * time.Millisecond}
		for _, w := range wires {
			w.Set(poor)
		}
		s := l.dial(l.nodes[1], l.nodes[3], grasp.Bulk)
		var flapping sync.WaitGroup
		defer flapping.Wait()
		flapping.Go(func() {
			for i := range 20 {
				wires[i%5].Set(memnet.Conditions{Cut: i%2 == 0, Silent: true})
				time.Sleep(time.Duration(i) * 50 * time.Millisecond)
				wires[i%5].Set(poor)
				time.Sleep(200 * time.Millisecond)
			}
		})
		l.echo(s, 4<<20)
	})
}

func TestLossyOrSlowWireDoesNotFlap(t *testing.T) {
	for name, c := range map[string]memnet.Conditions{"10% loss": {Loss: 0.1}, "satellite": {Delay: 300 * time.Millisecond}} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, l *lab) {
				l.connect(l.enrol(), l.enrol()).Set(c)
				a, b := l.start(l.nodes[0]), l.start(l.nodes[1])
				l.reach()
				time.Sleep(10 * time.Second)
				wantSteady(t, 5*time.Minute, a, b)
			})
		})
	}
}

// wantSteady checks that no link or route changes for a while.
func wantSteady(t *testing.T, d time.Duration, nodes ...*node) {
	t.Helper()
	var changes []<-chan struct{}
	for _, n := range nodes {
		changes = append(changes, n.Changed())
	}
	time.Sleep(d)
	for i, changed := range changes {
		select {
		case <-changed:
			t.Errorf("%s did not hold steady: %+v", nodes[i].name, nodes[i].Status())
		default:
		}
	}
}

func TestLosingTheRootThenPartitionThenMerge(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		wires := l.ring(9)
		l.reach()
		l.nodes[0].stop()
		l.reach(l.nodes[1:]...)
		l.nodes[4].wantFirstTrouble(t, "no supervisor")
		wires[4].Set(memnet.Conditions{Silent: true})
		l.reach(l.nodes[1:5]...)
		l.reach(l.nodes[5:]...)
		time.Sleep(10 * time.Minute)
		wires[4].Set(memnet.Conditions{})
		l.reach(l.nodes[1:]...)
		l.start(l.nodes[0])
		l.reach()
		time.Sleep(5 * time.Second)
		for _, n := range l.nodes {
			n.wantFirstTrouble(t)
		}
	})
}

func TestDialReplacesAConnectionToANodeThatCrashed(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		wires := l.line(3)
		old := l.dial(l.nodes[0], l.nodes[2], grasp.Normal)
		wires[1].Set(memnet.Conditions{Silent: true}) // so that its farewell is lost
		l.nodes[2].stop()
		wires[1].Set(memnet.Conditions{})
		time.Sleep(50 * time.Millisecond)
		l.start(l.nodes[2])
		began := time.Now()
		l.echo(l.dial(l.nodes[0], l.nodes[2], grasp.Normal), 100)
		if took := time.Since(began); took > 200*time.Millisecond {
			t.Errorf("reaching the new process took %v", took)
		}
		if _, err := old.Read(make([]byte, 1)); err == nil || time.Since(began) > time.Second {
			t.Errorf("after %v the old stream gave %v", time.Since(began), err)
		}
	})
}

func TestUrgentDialDoesNotWaitOutABackOff(t *testing.T) {
	inMemory(t, func(t *testing.T, l *lab) {
		wires := l.line(3)
		wires[0].Set(short)
		old := l.dial(l.nodes[0], l.nodes[2], grasp.Urgent)
		wires[1].Set(memnet.Conditions{Cut: true})
		go old.Write(make([]byte, 200_000)) //nolint:errcheck // it only fills the congestion window
		time.Sleep(15 * time.Second)
		wires[1].Set(memnet.Conditions{})
		began := time.Now()
		l.echo(l.dial(l.nodes[0], l.nodes[2], grasp.Urgent), 100)
		if took := time.Since(began); took > 300*time.Millisecond {
			t.Errorf("the dial took %v", took)
		}
	})
}

// Whole nodes, with QUIC and certificates, on random graphs with random cuts.
func TestEveryConnectedPairReachesEachOther(t *testing.T) {
	for seed, size := range []int{5, 8, 13, 20, 40, 100, 1000} {
		t.Run(fmt.Sprintf("%d nodes", size), func(t *testing.T) {
			if size > 100 && testing.Short() {
				t.Skip("too large")
			}
			inMemory(t, func(t *testing.T, l *lab) {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				g := randomGraph(l, random, size)
				for range 1 + 100/size {
					for range 1 + len(g)/8 {
						e := &g[random.IntN(len(g))]
						e.state = []memnet.Conditions{{}, {Cut: true}, {Silent: true}}[random.IntN(3)]
						e.wire.Set(e.state)
					}
					time.Sleep(5 * time.Second)
					for _, part := range g.parts(l.nodes) {
						wantOneTree(t, part)
						random.Shuffle(len(part), func(i, j int) { part[i], part[j] = part[j], part[i] })
						for some := range slices.Chunk(part, 1+2000/size) {
							l.reach(some...)
						}
					}
				}
			})
		})
	}
}

type edge struct {
	a, b  *node
	wire  *memnet.Wire
	state memnet.Conditions
}

type graph []edge

func randomGraph(l *lab, random *rand.Rand, size int) (g graph) {
	for i := range size {
		n := l.add()
		for range min(i, 1+random.IntN(3)/2) {
			other := l.nodes[random.IntN(i)]
			g = append(g, edge{a: n, b: other, wire: l.connect(n, other)})
		}
	}
	time.Sleep(100 * time.Millisecond)
	return g
}

// parts groups the nodes that working wires join.
func (g graph) parts(nodes []*node) map[*node][]*node {
	leader := map[*node]*node{}
	find := func(n *node) *node {
		for leader[n] != nil {
			n = leader[n]
		}
		return n
	}
	for _, e := range g {
		if a, b := find(e.a), find(e.b); e.state == (memnet.Conditions{}) && a != b {
			leader[a] = b
		}
	}
	parts := map[*node][]*node{}
	for _, n := range nodes {
		parts[find(n)] = append(parts[find(n)], n)
	}
	return parts
}

// wantOneTree checks that the nodes share a root, which has a route to each.
func wantOneTree(t *testing.T, part []*node) {
	t.Helper()
	var statuses []acp.Status
	for _, n := range part {
		statuses = append(statuses, n.Status())
	}
	for i, s := range statuses {
		if s.Root != statuses[0].Root || s.Root == s.Address && len(s.Routes) != len(part)-1 {
			t.Fatalf("in a part of %d nodes with root %s, %s has root %s and %d routes", len(part), statuses[0].Root, part[i].name, s.Root, len(s.Routes))
		}
	}
}
