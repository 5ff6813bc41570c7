package icon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
)

// apply makes one step's change under a lease, or says how the step stands if
// it was begun before.
func (g *Gate) apply(ctx context.Context, from string, r stepRequest) (reply stepReply, err error) {
	g.hearNews(ctx, false)
	err = g.turn.do(ctx, func() error {
		// A change that has begun is seen through, even if its caller goes away.
		ctx := context.WithoutCancel(ctx)
		e, err := g.journal.entry(ctx, r.Ticket.Digest, r.Step)
		if e != nil && e.state == intended {
			e, err = g.settle(ctx, *e)
		}
		if e == nil && err == nil {
			e, reply.HoldBack, err = g.begin(ctx, from, r)
		}
		if e != nil {
			reply.Stamp, reply.State, reply.Detail = e.stamp, e.state, describe(e.diff.Changes)
		}
		return err
	})
	return reply, err
}

// begin returns the step's new entry, or the rate limit that holds it back.
func (g *Gate) begin(ctx context.Context, from string, r stepRequest) (*entry, holdBack, error) {
	gr, err := g.granted(from, r.Ticket)
	if err != nil {
		return nil, holdBack{}, err
	}
	diff, verdict, err := g.permit(ctx, gr, r.Step)
	if err != nil {
		return nil, holdBack{}, g.refused(gr.review.Task, r.Step, err)
	}
	if len(diff.Changes) > 0 {
		if limit, wait := g.budget.Spend(verdict.Limits, time.Now()); wait > 0 {
			return nil, holdBack{limit, wait}, nil
		}
	}
	now := time.Now()
	g.latest = max(g.latest+1, stamp(now.UnixNano()), min(r.After, stamp(now.Add(maxStampLead).UnixNano()))+1)
	e := entry{stamp: g.latest, plan: gr.plan, step: r.Step, state: intended, deadline: now.Add(g.settings().Lease), diff: diff}
	if err := g.journal.add(ctx, e); err != nil {
		return nil, holdBack{}, fmt.Errorf("%s changes nothing, because it cannot journal: %w", g.self, err)
	}
	g.leases.start(e, g.settings().Lease)

	began := time.Now()
	if err := g.write(ctx, gr.review.Task, diff); transient(err) || Code(err) == CodeKilled {
		g.leases.end(e.stamp)
		return nil, holdBack{}, cmp.Or(g.journal.drop(ctx, e), err)
	} else if err != nil {
		g.post(timed(e.event(KindStepFailed), began), newCallRecord(diff.Action, nil, err))
		_, undoErr := g.reverse(ctx, []entry{e}, reversal{as: reverted, by: g.self, why: err.Error()})
		return nil, holdBack{}, refuse(CodeFailed, "%v", errors.Join(err, undoErr))
	}
	gr.did(diff)
	return &e, holdBack{}, g.markLeased(ctx, &e, timed(e.event(KindStepApplied), began))
}

// maxStampLead is how far another node's clock may drag this node's stamps ahead.
const maxStampLead = time.Hour

// permit is the gate's decision on one step, on the device's state of this moment.
func (g *Gate) permit(ctx context.Context, gr *grant, id string) (d Diff, v Verdict, err error) {
	task := gr.review.Task
	reviewed, ok := gr.steps[id]
	if !ok {
		return d, v, refuse(CodeInvalidPlan, "the plan has no step %.60q on %s", id, g.self)
	}
	if expires := gr.review.Plan.Expires; !expires.IsZero() && time.Now().After(expires) {
		return d, v, expired(expires)
	}
	consent, err := g.admit(gr)
	if err := cmp.Or(g.orders.hold(task, true), err); err != nil {
		return d, v, err
	}
	tool, err := g.tool(reviewed.Tool)
	if err != nil {
		return d, v, err
	}
	if d, err = tool.diff(ctx, reviewed.Action); err != nil {
		return d, v, refuse(CodeFailed, "%v", err)
	}
	if object := gr.surprise(reviewed, d); object != "" {
		return d, v, g.stale(object)
	}
	now := shown(reviewed.Step, d)
	now.CutsOff = reviewed.CutsOff
	v = g.rate(Question{Review: &gr.review, Acting: true, Approvers: consent.approvers, hearsay: consent.hearsay}, &now)
	needs := v.Strictest(Verdict{Rule: gr.review.Verdict.Rule, Reason: gr.review.Verdict.Reason, Need: gr.review.Verdict.Need})
	return d, v, cmp.Or(v.refusal(BeforeWrite), consent.satisfies(needs, task, g.self))
}

// surprise returns an object that d would change from a state that neither the
// review nor an earlier step of the plan accounts for, or "".
func (gr *grant) surprise(reviewed ReviewedStep, d Diff) string {
	approved := byObject(reviewed.Changes)
	for _, c := range d.Changes {
		expected, known := gr.left[c.Object]
		if seen, ok := approved[c.Object]; ok && !known {
			expected, known = seen.Before, true
		}
		if !known || !expected.Equal(c.Before) {
			return c.Object
		}
	}
	return ""
}

// write applies a diff unless an order has come meanwhile, and checks its effect.
func (g *Gate) write(ctx context.Context, t Task, d Diff) error {
	tool, err := g.tool(d.Action.Tool)
	if err != nil || len(d.Changes) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, g.toolTimeout())
	defer cancel()
	err = g.device.do(ctx, func() error {
		if err := g.orders.hold(t, true); err != nil {
			return err
		}
		return tool.apply(ctx, d)
	})
	if err != nil {
		return err
	}
	standings, err := tool.verify(ctx, d.Changes)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(standings, func(s Standing) bool { return s != AsAfter }); i >= 0 {
		return fmt.Errorf("the device took the change, but %s is not as planned", d.Changes[i].Object)
	}
	return nil
}

// toolTimeout keeps a device that hangs from holding the gate for ever.
func (g *Gate) toolTimeout() time.Duration { return max(g.settings().Lease, 10*time.Second) }

func (g *Gate) markLeased(ctx context.Context, e *entry, applied eventlog.Event) error {
	e.state = leased
	return g.config.DB.Write(ctx, func(tx *store.Tx) error {
		err := errors.Join(g.journal.update(tx, *e), g.config.Log.Append(tx, applied, e.diff.Action))
		for _, c := range e.diff.Changes {
			changed := e.event(KindChanged)
			changed.Object = c.Object
			err = errors.Join(err, g.config.Log.Append(tx, changed, c.shown()))
		}
		return err
	})
}

// commit ends a step's lease and keeps its change. It writes nothing to the
// device, so neither a pause nor a lost lock holds it back.
func (g *Gate) commit(ctx context.Context, from string, r stepRequest) (nothing, error) {
	return nothing{}, g.turn.do(ctx, func() error {
		e, err := g.journal.entry(ctx, r.Ticket.Digest, r.Step)
		switch {
		case err != nil:
			return err
		case e == nil || e.state == intended || !g.runs(from, e.plan.Review.Task):
			return refuse(codeUnprepared, "%s has not applied this step", g.self)
		case e.state == reverted:
			return cmp.Or(g.orders.killed(e.plan.Review.Task), errLapsed(g.self))
		case e.state == leased:
			return g.keep(context.WithoutCancel(ctx), *e)
		case e.state == committed: // a crash may have come between the journal and the tool
			return g.tellCommitted(ctx, *e)
		}
		return nil
	})
}

func errLapsed(node string) error {
	return refuse(CodeFailed, "%s reverted it, because it was not committed within its lease", node)
}

// keep notes the commit before the tool hears of it, so that whatever becomes of
// the step after a crash, the tool is told to retract it.
func (g *Gate) keep(ctx context.Context, e entry) error {
	e.state, e.committed = committed, true
	err := g.config.DB.Write(ctx, func(tx *store.Tx) error {
		return errors.Join(g.journal.update(tx, e), g.config.Log.Append(tx, e.event(KindStepCommitted), nil))
	})
	if err != nil {
		return err
	}
	g.leases.end(e.stamp)
	return g.tellCommitted(ctx, e)
}

func (g *Gate) tellCommitted(ctx context.Context, e entry) error {
	if err := g.tools[e.diff.Action.Tool].commit(ctx, e.diff); err != nil {
		return refuse(CodeFailed, "%s could not commit it: %v", g.self, err)
	}
	return nil
}
