package nma

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// This file takes back delegated work. It stands or falls with the turn that
// asked for it, as a step does with its plan.

// A delegate is a task that an agent has opened, and that may change something.
type delegate struct {
	Node string `json:"node"`
	Task string `json:"task-id"`
	// Turn is how many of the delegator's own plans had run by then.
	Turn int `json:"turn,omitzero"`
}

// An ending is how a task will end, once its delegates' work is taken back.
type ending struct {
	State  a2u.TaskState `json:"state"`
	Reason string        `json:"reason"`
}

// unkept returns the delegates that no plan of the task has built on.
func (r *record) unkept() []delegate {
	return slices.DeleteFunc(slices.Clone(r.Delegates), func(d delegate) bool { return d.Turn < r.Plans })
}

// windUp is the last stage of a task that has an [ending].
func (t *task) windUp(ctx context.Context, r *record) error {
	aftermath := "Nothing that it delegated remains."
	if left := t.engine.cancelAll(ctx, r.unkept()); len(left) > 0 {
		aftermath = fmt.Sprintf("What it delegated is only partly undone: %s. `tendril undo --task %s` tries again.", strings.Join(left, "; "), t.id)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // what interrupted the stage decides what comes next
	}
	return t.set(func(c *change) { c.conclude(c.Ending.State, joinSentences(c.Ending.Reason, aftermath)) })
}

// cancelAll has delegates take back their work, the last first, and returns what went wrong.
func (e *Engine) cancelAll(ctx context.Context, delegates []delegate) (left []string) {
	silent := map[string]error{}
	for _, d := range slices.Backward(delegates) {
		err := silent[d.Node]
		if err == nil {
			err = e.cancel(ctx, d.Node, d.Task)
		}
		if err != nil && len(left) < 5 {
			left = append(left, fmt.Sprintf("%s: %v", d.Task, err))
		}
		if !isRefusal(err) {
			silent[d.Node] = err
		}
	}
	return left
}

func (e *Engine) cancel(ctx context.Context, node, task string) error {
	_, err := persist(ctx, func() (Reply, error) { return Reply{}, e.cfg.Peers.Cancel(ctx, node, task) })
	return err
}

// recall takes back all that an ended delegate of this node has done or
// delegated. It goes on if its caller, who will ask again, stops waiting.
func (e *Engine) recall(ctx context.Context, r *record, by string) error {
	release, err := e.claims.take(ctx, "recall "+r.Task.ID)
	if err != nil {
		return err
	}
	defer release()
	undid, err := e.cfg.Gate.Recall(e.ctx, r.Task.ID)
	left := e.cancelAll(e.ctx, r.Delegates)
	if err != nil {
		left = slices.Insert(left, 0, err.Error())
	}
	var unnoted error
	if undid || len(r.Delegates) > 0 && len(left) == 0 && r.Task.State == a2u.Completed {
		unnoted = e.Undone(e.ctx, r.Task.ID, by, len(left) > 0)
	}
	if e.ctx.Err() != nil || len(left) == 0 {
		return cmp.Or(e.ctx.Err(), unnoted)
	}
	return rpc.Errorf(rpc.Conflict, "it left %s", strings.Join(left, "; "))
}
