package icon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A delegated task is part of the task above it, and what it did stands or falls
// with that. So its node may take back even its plans that have ended. Unlike an
// order, that outranks nobody: any hold bars it, and any lock that would bar the plan.
const (
	opRecallable rpc.Op[recallRequest, []stamp]   = "tendril-gate:recallable"
	opRecall     rpc.Op[recallRequest, reversals] = "tendril-gate:recall"
)

type recallRequest struct {
	Task   string
	Stamps []stamp
}

// Recall takes back the steps of a delegated task of this node, last first, for a
// delegator that has given up. It reports whether it undid anything, and its
// error names what is left.
func (c *Coordinator) Recall(ctx context.Context, task string) (undid bool, _ error) {
	trail, err := c.gate.journal.trail(ctx, task, "")
	if err != nil {
		return false, err
	}
	steps, failed := map[string][]stamp{}, map[string]bool{}
	var left []string
	for _, node := range trail.Nodes {
		stamps, err := insist(ctx, opRecallable, c.client(node), recallRequest{Task: task}, callTimeout)
		if err != nil {
			left = append(left, fmt.Sprintf("any steps on %s (%v)", node, err))
		}
		steps[node] = stamps
	}
	for node, stamps := range newestFirst(steps) {
		if failed[node] {
			continue
		}
		reply, err := insist(ctx, opRecall, c.client(node), recallRequest{task, stamps}, c.gate.toolTimeout())
		if failed[node] = err != nil; err != nil {
			left = append(left, fmt.Sprintf("its steps on %s (%v)", node, err))
		}
		for _, r := range reply.Steps {
			undid = undid || len(r.Undone) > 0
			for _, l := range r.Left {
				left = append(left, fmt.Sprintf("%s on %s (%s)", l.Object, node, l.Reason))
			}
		}
	}
	if len(left) == 0 {
		return undid, nil
	}
	return undid, errors.New(strings.Join(left[:min(len(left), 5)], ", "))
}

// delegatedSteps returns the steps of a task that are not wholly undone, if it is a delegate that the node from runs.
func (g *Gate) delegatedSteps(ctx context.Context, from, task string) ([]entry, error) {
	entries, err := g.journal.entries(ctx, `task = ? AND stamp IN (SELECT stamp FROM icon_objects)`, task)
	return slices.DeleteFunc(entries, func(e entry) bool {
		t := e.plan.Review.Task
		return len(t.Ancestors) == 0 || !g.runs(from, t)
	}), err
}

func (g *Gate) recallable(ctx context.Context, from string, r recallRequest) (stamps []stamp, _ error) {
	entries, err := g.delegatedSteps(ctx, from, r.Task)
	for _, e := range entries {
		stamps = append(stamps, e.stamp)
	}
	return stamps, err
}

func (g *Gate) recall(ctx context.Context, from string, r recallRequest) (out reversals, _ error) {
	named := func() ([]entry, error) {
		entries, err := g.delegatedSteps(context.WithoutCancel(ctx), from, r.Task)
		return slices.DeleteFunc(entries, func(e entry) bool { return !slices.Contains(r.Stamps, e.stamp) }), err
	}
	entries, err := named()
	if len(entries) == 0 {
		return out, err
	}
	lifelines := g.lifelines(ctx, entries, "") // asks other nodes, so not under the turn
	g.hearNews(ctx, false)
	err = g.turn.do(ctx, func() error {
		entries, err := named()
		if len(entries) == 0 {
			return err
		}
		barred := func(e entry) error { return g.orders.hold(e.plan.Review.Task, true) }
		if err := cmp.Or(g.unshelveFor(ctx, entries[0].plan.Review.Task), barred(entries[0])); err != nil {
			return err
		}
		out.Steps, err = g.reverse(context.WithoutCancel(ctx), entries, reversal{
			as: undone, by: entries[0].plan.Review.Task.Agent.Name, why: "the task that delegated it did not complete",
			barred: barred, lifelines: lifelines,
			passes: func(e entry, l lock.Lock) bool { return l.Task == r.Task || e.plan.approvedBy(l) },
		})
		return err
	})
	return out, err
}
