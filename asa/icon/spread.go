package icon

import (
	"context"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/wait"
)

const (
	// rosterPatience is how long a large domain waits for the full list of its
	// nodes, so that one relay serves them all.
	rosterPatience = 30 * time.Millisecond
	// stragglerGrace is how long the calls that an order no longer needs may
	// take. Cancelling one closes its connection, which the next order would miss.
	stragglerGrace = time.Second
)

// A spread is one order on its way through the domain. An order for a task
// follows the task's trail, so a node that had no part in it cannot hold it
// up. Any other goes to every node.
type spread struct {
	gate     *Gate
	order    *order
	signed   signedOrder
	answers  map[string]*delivery // nil while a node is being asked
	involved map[string]bool
	rooted   bool

	calls   sync.WaitGroup
	pending int
	inbox   chan news
	over    chan struct{} // closed when nobody reads the inbox any more
}

// news is what one call brings.
type news struct {
	answers []*delivery
	found   []string // nodes of the domain
	missed  []string // nodes that a relay did not reach
}

func (s *spread) run() error {
	g, o := s.gate, s.order
	// A repeated order travels in its first form, so that all nodes hold the same.
	s.signed, s.answers[g.self] = o.Signed, nil
	known := g.orders.find(o.key())
	if known != nil && o.mode() != Running && o.Signed.Command != Undo {
		s.signed = known.Signed
	}
	if known != nil && known.conflicts(o) {
		return errReused(o)
	}

	ctx, cancel := context.WithTimeout(g.life, o.Order.timeout())
	s.inbox, s.over = make(chan news), make(chan struct{})
	defer close(s.over)
	defer g.later(func() {
		defer cancel()
		defer time.AfterFunc(stragglerGrace, cancel).Stop()
		s.calls.Wait()
	})
	// The others are asked first, so that this node's own work does not delay them.
	if trail, _ := g.trailOf(ctx, o, g.active(o)); trail.Rooted { // obey reads it again, and reports a failure
		s.askNew(ctx, trail.Nodes)
	} else {
		s.askAll(ctx)
	}
	local, err := g.obey(ctx, o)
	if err != nil {
		local.Outcome.fail(Failed, "%v", err)
	}
	askedAgain := map[string]bool{}
	for n := (news{answers: []*delivery{&local}}); ; n = s.receive() {
		s.take(ctx, n)
		// A node may have answered just before the task came to it.
		for node := range s.involved {
			if d := s.answers[node]; d != nil && d.Outcome.Applied && len(d.Trail.Nodes) == 0 && !askedAgain[node] {
				askedAgain[node] = true
				s.askDirectly(ctx, node)
			}
		}
		if s.pending == 0 || s.trailEnded() {
			return nil
		}
	}
}

func (s *spread) receive() news {
	s.pending--
	return <-s.inbox
}

func (s *spread) take(ctx context.Context, n news) {
	s.askNew(ctx, n.found)
	s.askDirectly(ctx, n.missed...)
	for _, d := range n.answers {
		s.answers[d.Outcome.Node], s.rooted = d, s.rooted || d.Trail.Rooted
		for _, node := range d.Trail.Nodes {
			s.involved[node] = true
		}
		s.askNew(ctx, d.Trail.Nodes)
	}
}

func (s *spread) start(call func() news) {
	s.pending++
	s.calls.Go(func() {
		select {
		case s.inbox <- call():
		case <-s.over:
		}
	})
}

func (s *spread) askAll(ctx context.Context) {
	peers := s.gate.config.Peers
	known, delay := peers.Known(), time.Duration(0)
	if len(known) > relayAbove {
		s.start(func() news {
			_ = wait.For(ctx, rosterPatience) // the calls then fail by themselves
			return news{found: known}
		})
	} else if s.askNew(ctx, known); s.order.Order.Task != "" {
		delay = rosterPatience // the task is most likely on a node that is known
	}
	s.start(func() news {
		select {
		case <-time.After(delay):
		case <-s.over:
			return news{}
		}
		nodes, _ := peers.Nodes(ctx) // those known are asked anyway
		return news{found: nodes}
	})
}

// askNew asks those of some nodes that have not been asked.
func (s *spread) askNew(ctx context.Context, nodes []string) {
	var fresh []string
	for _, node := range nodes {
		if _, asked := s.answers[node]; !asked {
			s.answers[node], fresh = nil, append(fresh, node)
		}
	}
	branches, direct := s.branchesTo(fresh)
	for neighbour, r := range branches {
		s.start(func() news { return s.askThrough(ctx, neighbour, r) })
	}
	s.askDirectly(ctx, direct...)
}

func (s *spread) askDirectly(ctx context.Context, nodes ...string) {
	for _, node := range nodes {
		s.answers[node] = nil
		s.start(func() news { return news{answers: []*delivery{s.ask(ctx, node)}} })
	}
}

func (s *spread) ask(ctx context.Context, node string) *delivery {
	d, err := insist(ctx, opDeliver, s.gate.config.Peers.Client(node), s.signed, s.order.Order.timeout())
	switch {
	case err != nil && (silent(err) || ctx.Err() != nil):
		d.Outcome.fail(Unknown, "no answer within %s", s.order.Order.timeout())
	case err != nil:
		d.Outcome.fail(Failed, "%v", err)
	}
	d.Outcome.Node = node
	return &d
}

// trailEnded reports whether every node with a part in the task has answered.
func (s *spread) trailEnded() bool {
	for node := range s.involved {
		if s.answers[node] == nil {
			return false
		}
	}
	return s.rooted
}
