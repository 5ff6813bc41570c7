package nma

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/wait"
)

// work takes a task through one stage after another. Each stage starts from the
// record alone, so it does the same after a restart. A stage returns an error
// only if its result could not be stored, and is then tried again.
func (t *task) work() {
	e, life := t.engine, t.life()
	defer t.orders.close()
	for life.Err() == nil {
		r := t.latest.Load()
		if r.Task.State.Final() || t.stored.Load().err != nil {
			e.forget(t)
			return
		}
		ctx, cancel := t.orders.watch(life)
		err := t.stage(ctx, r)
		cancel(nil)
		if err == nil && life.Err() == nil {
			err = t.obey()
		}
		if err != nil && life.Err() == nil {
			e.cfg.Logger.Error("cannot store a task", "task", t.id, "error", err)
			_ = wait.For(life, time.Second) // the loop sees the context end
		}
	}
	if t.term != nil { // the next leader goes on from what is stored
		e.forget(t)
		return
	}
	t.flush()
}

func (t *task) stage(ctx context.Context, r *record) error {
	switch {
	case r.Ending != nil:
		return t.windUp(ctx, r)
	case r.applying():
		return t.apply(ctx, r)
	case r.awaiting():
		return t.waitForPerson(ctx, r)
	case r.Proposed != nil:
		return t.review(ctx, r)
	}
	return t.think(ctx, r)
}

// refused ends a task for the error of its gate or agent, unless that came of
// the stage being interrupted.
func (t *task) refused(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // what interrupted the stage decides what comes next
	}
	return t.set(func(c *change) {
		if icon.Code(err) == icon.CodeKilled {
			c.kill(redact.Text(err.Error()))
		} else {
			c.fail(redact.Text(err.Error()))
		}
	})
}

func (t *task) review(ctx context.Context, r *record) error {
	e := t.engine
	review, err := e.cfg.Gate.Review(ctx, icon.Proposal{Task: r.supervised(e.node), Plan: *r.Proposed, Words: r.words()})
	if err != nil {
		return t.refused(ctx, err)
	}
	return t.update(func(c *change) error {
		if review.Empty() {
			c.planRan(joinSentences(c.Task.Result.Summary, "Nothing had to change: that is already so."))
			return nil
		}
		doubt := c.Doubt
		c.Doubt = ""
		c.adopt(review)
		if doubt == "" && c.Escalation != nil {
			doubt = "the agent escalates: " + string(c.Escalation.Kind) + ", " + c.Escalation.Reason
		}
		if doubt != "" || carriesIncident(c.wanted()) {
			return c.openConfirmation(c.confirmationType(), doubt)
		}
		return c.proceed()
	})
}

func (t *task) waitForPerson(ctx context.Context, r *record) error {
	limited, cancel := context.WithDeadline(ctx, r.Deadline)
	defer cancel()
	if _, err := t.await(limited, func(now *record) bool { return now != r }); !errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return t.update(func(c *change) error {
		if !c.awaiting() || c.now.Before(c.Deadline) { // answered at the last moment
			return nil
		}
		return c.expire()
	})
}

func (t *task) apply(ctx context.Context, r *record) error {
	e := t.engine
	proofs, err := e.proofs(ctx, r)
	if err != nil { // the plan may be under way, so it goes on, at an agent's rank
		e.cfg.Logger.Error("cannot show who asked for a task", "task", t.id, "error", err)
		proofs = r.Consent.Proofs
	}
	switch err := e.cfg.Gate.Run(ctx, *r.Review, proofs, t.progress); {
	case err == nil:
		return t.set(func(c *change) { c.planRan(applied(r.Review, c.Task.Result.Summary)) })
	case errors.Is(context.Cause(ctx), icon.ErrCancelled):
		if err.Error() != icon.ErrCancelled.Error() {
			t.draft(t.life(), func(c *change) { c.Leftover = err.Error() })
		}
		return nil
	case ctx.Err() == nil && icon.Code(err) == icon.CodeNeedsApproval:
		return t.set(func(c *change) {
			c.Proposed, c.Doubt = planOf(r.Review), err.Error()
			c.enter(a2u.Planning)
		})
	default:
		return t.refused(ctx, err)
	}
}

// applied sums up a plan that has run. What the agent found is no longer so, and is marked as past.
func applied(review *icon.Review, found string) string {
	summary := "Changed " + strings.Join(review.Task.Nodes, ", ")
	if len(review.Plan.Checks) > 0 {
		summary += ", and the checks passed"
	}
	switch plan := strings.TrimSuffix(review.Plan.Summary, "."); {
	case found == "":
		return summary + "."
	case plan != "" && strings.HasSuffix(strings.TrimSuffix(found, "."), plan) && !strings.Contains(found, "\n"): // it found nothing, and only told its plan
		return summary + ".\nThe plan: " + plan + "."
	}
	return summary + ".\nBefore the change: " + found
}

func joinSentences(first, second string) string {
	if first == "" {
		return second
	}
	return first + "\n" + second
}
