package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/wait"
)

const (
	// silence is how long a node goes without the leader's flood before it doubts that there is one.
	silence = 3 * lastPause
	// countAtOnce is how many nodes are called at a time.
	countAtOnce = 64
)

// silent reports whether this node has lost the leader of a domain that has had an election.
func (h *Herald) silent() bool {
	term := h.c.Peers.Term()
	if term.Number == 0 || h.c.Election.Term() != nil {
		return false
	}
	return term.Supervisor == h.c.Peers.Self() || time.Since(*h.heard.Load()) > silence
}

// standUp takes the lead from a supervisor that reaches etcd but is cut off from
// most of the domain. Only one side of a split can have most of the nodes, so
// the lead cannot go back and forth.
func (h *Herald) standUp(ctx context.Context) {
	for pause := lastPause; wait.For(ctx, pause) == nil; {
		pause = lastPause
		leader, term := h.c.Election.Leader()
		if leader == "" || leader == h.c.Peers.Self() || !h.silent() {
			continue
		}
		pause = silence
		nodes := h.c.Peers.Known()
		if reached := h.reachable(ctx, nodes); 2*len(reached) > len(nodes) && !slices.Contains(reached, leader) {
			h.c.Logger.Warn("the leader is cut off from most nodes", "leader", leader, "reached", len(reached), "of", len(nodes))
			h.c.Election.Oust(term)
		}
	}
}

func (h *Herald) reachable(ctx context.Context, nodes []string) (reached []string) {
	for i, answers := range fan.Limited(nodes, countAtOnce, func(node string) bool {
		ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
		defer cancel()
		_, err := opTerm.Call(ctx, h.c.Peers.Client(node), struct{}{})
		return err == nil
	}) {
		if answers {
			reached = append(reached, nodes[i])
		}
	}
	return reached
}
