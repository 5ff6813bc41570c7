package icon

import (
	"cmp"
	"context"
	"slices"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A warrant is an order's right to undo steps on this node. A wide order reaches
// all that the tasks which it ended have done, and nothing else. Only a task's
// own node knows whether it was running, so that node signs for it.
type warrant struct {
	*order
	endedBy map[string][]pki.Identity // by task
}

// ended lists the tasks of the node that signs it which an order has ended.
type ended struct {
	Order string // its key
	Tasks []string
}

type listRequest struct {
	Order signedOrder
	Ended []rpc.Envelope // from every node on which the order ended a task
}

// journalled names a step that an order may undo.
type journalled struct {
	Task, Origin, Step string
	Stamp              stamp
}

// offerUndo adds to a node's answer what the node that spreads the order needs for the undo.
func (g *Gate) offerUndo(ctx context.Context, o *order, stopped []string, d *delivery) (err error) {
	if !o.target().wide() {
		d.Steps, err = g.undoable(ctx, warrant{order: o})
		return err
	}
	if len(stopped) > 0 {
		if d.Ended, err = signAsNode(g.config.Peers, opEnded, ended{o.key(), stopped}); err != nil {
			return err
		}
	}
	return g.turn.do(ctx, func() error {
		return g.config.DB.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM icon_steps)`).Scan(&d.Changed)
	})
}

// warrant verifies an order that this node has accepted before.
func (g *Gate) warrant(s signedOrder, lists []rpc.Envelope) (warrant, error) {
	o, err := g.open(s)
	if err != nil {
		return warrant{}, g.refused(Task{}, "", err)
	}
	w := warrant{g.orders.find(o.key()), map[string][]pki.Identity{}}
	if w.order == nil {
		return w, rpc.Errorf(rpc.Conflict, "%s has not accepted this order: give it again", g.self)
	}
	for _, list := range lists {
		node, e, err := signedByNode(g.config.Peers, opEnded, list, rpc.ProofLifetime)
		if err != nil {
			return w, err
		}
		for _, task := range e.Tasks {
			if e.Order == o.key() {
				w.endedBy[task] = append(w.endedBy[task], node)
			}
		}
	}
	return w, nil
}

// reaches reports whether the warrant covers a step.
func (w warrant) reaches(e entry) bool {
	task := e.plan.Review.Task
	// An earlier plan of a task need not touch the node for which the task was ended.
	concerns := w.concerns(task) || w.Order.Touching != "" && w.sees(task.Tenant)
	switch {
	case !w.undoes(), !concerns, w.target().wide() && !w.ended(task):
		return false
	case len(w.Order.Steps) > 0:
		return task.ID == w.Order.Task && slices.Contains(w.Order.Steps, e.step)
	}
	return w.Order.Task != "" || !e.plan.Started.After(w.Received)
}

// ended reports whether the order ended t or a task that delegated it, on the
// word of a node that had a say in t.
func (w warrant) ended(t Task) bool {
	return slices.ContainsFunc(append([]string{t.ID}, t.Ancestors...), func(id string) bool {
		return slices.ContainsFunc(w.endedBy[id], func(node pki.Identity) bool {
			return node.Name == t.Origin || node.Has(pki.Supervisor) || slices.Contains(t.Delegators, pki.AgentOf(node.Name).Name)
		})
	})
}

func (g *Gate) list(ctx context.Context, _ string, r listRequest) ([]journalled, error) {
	w, err := g.warrant(r.Order, r.Ended)
	if err != nil {
		return nil, err
	}
	return g.undoable(ctx, w)
}

func (g *Gate) undoable(ctx context.Context, w warrant) (steps []journalled, err error) {
	// The condition only narrows the search for reaches.
	where, named := `instr(body, ?1)`, any(w.Order.Task+w.Order.Context)
	if w.target().wide() {
		const tasks = `(SELECT key FROM json_each(CAST(?1 AS TEXT)))`
		where, named = `task IN `+tasks+` OR EXISTS (SELECT 1 FROM json_each(CAST(body AS TEXT), '$.review.task.ancestor') WHERE value IN `+tasks+`)`, w.endedBy
	}
	arg, err := canonical(named)
	if err != nil {
		return nil, err
	}
	err = g.turn.do(ctx, func() error {
		entries, err := g.journal.entries(ctx, `digest IN (SELECT digest FROM icon_plans WHERE `+where+`)`, arg)
		for _, e := range entries {
			if w.reaches(e) {
				steps = append(steps, journalled{e.plan.Review.Task.ID, e.plan.Review.Task.Origin, e.step, e.stamp})
			}
		}
		return err
	})
	return steps, err
}

// reverseByOrder undoes steps on the authority of an order. Policy, rate limits
// and the fallback mode have no say in it.
func (g *Gate) reverseByOrder(ctx context.Context, from string, r reverseRequest) (out reversals, err error) {
	w, err := g.warrant(r.Order, r.Ended)
	if err != nil {
		return out, err
	}
	named, err := g.journal.entriesAt(ctx, r.Stamps)
	if err != nil {
		return out, err
	}
	if r.Late {
		from = ""
	}
	lifelines := g.lifelines(ctx, named, from) // asks other nodes, so not under the turn
	err = g.turn.do(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		entries, err := g.journal.entriesAt(ctx, r.Stamps)
		if entries = slices.DeleteFunc(entries, func(e entry) bool { return !w.reaches(e) }); len(entries) == 0 {
			return err
		}
		barred := func(e entry) error { return g.orders.above(rankOf(w.By), e.plan.Review.Task) }
		for _, e := range slices.CompactFunc(slices.Clone(entries), func(a, b entry) bool { return a.plan == b.plan }) {
			if err := cmp.Or(g.unshelveFor(ctx, e.plan.Review.Task), barred(e)); err != nil {
				return err
			}
		}
		out.Steps, err = g.reverse(ctx, entries, reversal{
			as: undone, by: w.By.Name, why: cmp.Or(w.Order.Reason, "order "+w.Order.ID), barred: barred, lifelines: lifelines,
			passes: func(e entry, l lock.Lock) bool {
				return l.Task == e.plan.Review.Task.ID || l.Task == "" && l.Owner == w.By.Name || rank(l.Rank) < rankOf(w.By)
			},
		})
		return err
	})
	return out, err
}
