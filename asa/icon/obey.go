package icon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A delivery is a node's answer to the node that spreads an order.
type delivery struct {
	Outcome Outcome
	Trail   trail
	// Hosts is set if the node has the agent that the order names, busy or not.
	Hosts bool
	// Steps lists what the order may undo here.
	Steps []journalled
	// A wide rollback has its steps listed later, by the nodes that are Changed
	// by any task. Ended is this node's signed list of the tasks that it ended.
	Changed bool
	Ended   rpc.Envelope
}

func (g *Gate) deliver(ctx context.Context, _ string, s signedOrder) (delivery, error) {
	o, err := g.open(s)
	if err != nil {
		return delivery{}, g.refused(Task{}, "", err)
	}
	defer g.config.Election.Settle(ctx)
	return g.obey(ctx, o)
}

// obey carries out an order on this node. It asks no agent for anything. An
// error means that the order was not accepted.
func (g *Gate) obey(ctx context.Context, received *order) (d delivery, err error) {
	o, out, tasks := received, &d.Outcome, g.active(received)
	*out = Outcome{Node: g.self, Accepted: true, Applied: true, Result: Completed, Before: modeOf(g.holdOn(o, tasks))}
	for _, a := range tasks {
		out.Tasks = append(out.Tasks, TaskOutcome{ID: a.Task.ID, Title: a.Title, Agent: a.Task.Agent.Name, State: a.State, Before: g.orders.mode(a.Task)})
	}
	d.Hosts = slices.Contains(g.config.Agents, o.Order.Agent)
	var forgot string
	if o.Signed.Command == Inquire {
		out.Status = g.status(o)
	} else if o, forgot, err = g.orders.add(received); err != nil {
		return d, err
	}
	err = g.enforce(ctx, o, o == received, tasks, &d)
	// Read after the order is in force, so that the task cannot spread unseen.
	trail, failed := g.trailOf(ctx, o, tasks)
	d.Trail, err = trail, errors.Join(err, failed)
	if g.orders.find(o.key()) == received {
		switch {
		case o.Order.Task == "" || len(trail.Nodes) > 0:
			out.Reason = g.save(o, forgot)
		case err == nil && !o.final():
			// This node has no part in the task, so the resume would pass it by.
			defer g.orders.forget(o)
		}
	}

	for i, a := range tasks {
		out.Tasks[i].After = g.orders.mode(a.Task)
	}
	if o.Signed.Command == Resume {
		out.Status.Holds = g.status(o).Holds
	}
	hold := g.holdOn(o, tasks)
	switch out.After = modeOf(hold); {
	case err != nil && ctx.Err() != nil:
		out.fail(Unknown, "accepted, but a write under way has not ended")
	case err != nil:
		out.fail(Failed, "%v", err)
	case o.Signed.Command == Resume && hold != nil && hold.final():
		out.fail(Failed, "the task has ended and cannot be resumed: %s", hold)
	case o.Signed.Command == Resume && hold != nil:
		out.fail(Failed, "still held: %s", hold)
	case o.mode() != Running && hold == nil:
		out.fail(Failed, "a later resume has lifted this order: give it again with a new id")
	}
	return d, nil
}

// holdOn returns the strictest order in force on o's target as a whole, or nil.
func (g *Gate) holdOn(o *order, tasks []Activity) *order {
	if i := slices.IndexFunc(tasks, func(a Activity) bool { return a.Task.ID == o.Order.Task }); i >= 0 {
		return g.orders.holding(tasks[i].Task, true)
	}
	return g.orders.strictest([]Target{o.target(), {All: true}}, func(hold *order) bool {
		return hold.sees(o.By.Tenant) || o.By.Tenant == "" && hold.target() == o.target()
	})
}

func (g *Gate) activities() []Activity {
	if engine := g.engine.Load(); engine != nil {
		return (*engine).Active()
	}
	return nil
}

func (g *Gate) active(o *order) []Activity {
	return slices.DeleteFunc(g.activities(), func(a Activity) bool { return !o.concerns(a.Task) })
}

// enforce does what an order in force still needs done. Only a correction would
// do harm by being repeated.
func (g *Gate) enforce(ctx context.Context, o *order, first bool, tasks []Activity, d *delivery) (err error) {
	if o.Signed.Command == Correct && first {
		return g.correct(ctx, o, tasks)
	}
	var stopped []string
	if o.mode() == Killed {
		for _, a := range tasks { // one that began just now meets the order at the gate
			if g.orders.killed(a.Task) != nil {
				(*g.engine.Load()).Stop(a.Task.ID, o.String())
				stopped = append(stopped, a.Task.ID)
			}
		}
		stopped = g.orders.stop(o, stopped)
	}
	if o.mode() != Running {
		// Any write that begins after this one has ended will see the order.
		err = g.device.do(ctx, func() error { return nil })
	}
	if err == nil && o.mode() == Killed {
		err = g.endKilled(ctx, o)
	}
	if err == nil && o.undoes() {
		err = g.offerUndo(ctx, o, stopped, d)
	}
	return err
}

func (g *Gate) correct(ctx context.Context, o *order, tasks []Activity) (err error) {
	corrected := false
	for _, a := range tasks {
		// What the task delegated is the task's to redo.
		if o.Order.Task == "" || o.Order.Task == a.Task.ID {
			failed := (*g.engine.Load()).Correct(ctx, a.Task.ID, o.By, o.Order.Correction)
			err, corrected = errors.Join(err, failed), corrected || failed == nil
		}
	}
	if !corrected && err == nil && o.Order.Task != "" && g.ran(ctx, o) {
		err = errors.New("the task has ended: undo it, or submit a new intent")
	}
	if !corrected && err != nil {
		g.orders.forget(o)
	}
	return err
}

// endKilled settles the leases of killed plans and frees their locks. The answer
// to the order waits for this only if it has a step to revert.
func (g *Gate) endKilled(ctx context.Context, o *order) error {
	killed := func(p *planRecord) bool { return o.concerns(p.Review.Task) && g.orders.killed(p.Review.Task) != nil }
	open, err := g.journal.plans(ctx, `ended = 0`)
	if err != nil {
		return err
	}
	if open = slices.DeleteFunc(open, func(p *planRecord) bool { return !killed(p) }); len(open) > 0 {
		g.later(func() {
			err := errors.Join(g.lapse(g.life, o.String(), func(e entry) bool { return killed(e.plan) }), g.endPlans(g.life, open))
			if err != nil && g.life.Err() == nil {
				g.config.Logger.Error("cannot record the end of a killed plan", "error", err)
			}
		})
	}
	return g.lapse(ctx, o.String(), func(e entry) bool { return e.risky() && killed(e.plan) })
}

func (g *Gate) endPlans(ctx context.Context, plans []*planRecord) error {
	return g.turn.do(ctx, func() (err error) {
		for _, p := range plans {
			err = errors.Join(err, g.endPlan(ctx, p.Review.Digest))
		}
		return err
	})
}

// trailOf returns what this node knows of where an order's task has acted.
func (g *Gate) trailOf(ctx context.Context, o *order, tasks []Activity) (trail, error) {
	if o.Order.Task == "" {
		return trail{}, nil
	}
	t, err := g.journal.trail(ctx, o.Order.Task, o.By.Tenant)
	own := !t.Rooted && (slices.ContainsFunc(tasks, func(a Activity) bool { return a.Task.ID == o.Order.Task }) ||
		!g.config.Election.Contested() && g.ran(ctx, o)) // another supervisor may have taken it over
	if own || len(tasks) > 0 {
		t.Nodes, t.Rooted = append(t.Nodes, g.self), t.Rooted || own
	}
	return t, err
}

// ran reports whether an order's task was submitted to this node.
func (g *Gate) ran(ctx context.Context, o *order) bool {
	if o.By.Tenant != "" { // events do not say whose they are
		return false
	}
	for _, err := range g.config.Log.Read(ctx, eventlog.Filter{Kind: "task.", Task: o.Order.Task}) {
		return err == nil
	}
	return false
}

func (g *Gate) status(o *order) (s Status) {
	settings := g.settings()
	s.PolicyVersion = settings.Version
	if !g.contact.lostAt(settings).IsZero() {
		s.Fallback = settings.Fallback
	}
	for _, hold := range g.orders.list(func(hold *order) bool {
		return hold.mode() != Running && !hold.final() && (o.sees(hold.By.Tenant) || hold.By.Tenant == "" && hold.target().wide())
	}) {
		s.Holds = append(s.Holds, hold.String())
	}
	if o.By.Tenant != "" { // locks and drift name the tasks of every tenant
		return s
	}
	g.withLocks(func(t *lock.Table) { s.Locks = t.Live(time.Now()) })
	if drift := g.drift.Load(); drift != nil {
		s.Drift = *drift
	}
	return s
}
