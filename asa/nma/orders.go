package nma

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// An order interrupts whatever a task is doing. Its change is made once that
// work has stopped and the gate has undone what it had begun.
type order struct {
	cause  error // is or wraps icon.ErrCancelled
	change func(*change) error
	done   chan error
}

// errEnded is the result of an order that came too late.
var errEnded = errors.New("the task has ended")

// orders has a lock of its own, so that giving one never waits for the disk.
type orders struct {
	mu        sync.Mutex
	waiting   []order
	interrupt context.CancelCauseFunc
	closed    bool
}

func (o *orders) give(cause error, change func(*change) error) <-chan error {
	done := make(chan error, 1)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		done <- errEnded
		return done
	}
	o.waiting = append(o.waiting, order{cause, change, done})
	if o.interrupt != nil {
		o.interrupt(cause)
	}
	return done
}

// watch returns a context that ends as soon as there is an order.
func (o *orders) watch(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.interrupt = cancel; len(o.waiting) > 0 {
		cancel(o.waiting[0].cause)
	}
	return ctx, cancel
}

func (o *orders) first() (order, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) == 0 {
		return order{}, false
	}
	return o.waiting[0], true
}

func (o *orders) finishFirst(result error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.waiting[0].done <- result
	o.waiting = o.waiting[1:]
}

func (o *orders) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, late := range o.waiting {
		late.done <- errEnded
	}
	o.waiting, o.closed = nil, true
}

// obey carries out the waiting orders. One that cannot be stored stays, and so
// keeps the task from doing anything else.
func (t *task) obey() error {
	for {
		next, ok := t.orders.first()
		if !ok {
			return nil
		}
		var refusal error
		err := t.update(func(c *change) error {
			if refusal = errEnded; !c.Task.State.Final() {
				refusal = next.change(c)
			}
			return refusal
		})
		if err != nil && refusal == nil {
			return err
		}
		t.orders.finishFirst(refusal)
	}
}

// order gives an order to a task and waits until it is carried out.
func (e *Engine) order(ctx context.Context, id string, by pki.Identity, change func(*change) error) error {
	t := e.unfinished(id)
	if t == nil {
		return errEnded
	}
	select {
	case err := <-t.orders.give(icon.CancelledBy(by), change):
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Active implements [icon.Engine].
func (e *Engine) Active() []icon.Activity {
	e.mu.Lock()
	defer e.mu.Unlock()
	var active []icon.Activity
	for _, t := range e.live {
		if r := t.latest.Load(); !r.Task.State.Final() {
			active = append(active, icon.Activity{Task: r.supervised(e.node), State: r.Task.State, Title: r.Task.Title})
		}
	}
	return active
}

// Stop implements [icon.Engine].
func (e *Engine) Stop(task, reason string) {
	if t := e.unfinished(task); t != nil {
		t.orders.give(icon.ErrCancelled, func(c *change) error {
			c.kill(redact.Text(reason))
			return nil
		})
	}
}

// Correct implements [icon.Engine].
func (e *Engine) Correct(ctx context.Context, task string, by pki.Identity, correction icon.Correction) error {
	noPlan := rpc.Errorf(rpc.Conflict, "task %s has no plan whose steps could be replaced", task)
	if t := e.unfinished(task); t != nil && len(correction.Steps) > 0 && t.latest.Load().Review == nil {
		return noPlan // before its work is interrupted for nothing
	}
	if err := e.concealCorrection(ctx, &correction); err != nil {
		return err
	}
	err := e.order(ctx, task, by, func(c *change) error {
		if c.Ending != nil {
			return errEnded
		} else if len(correction.Steps) > 0 && c.Review == nil {
			return noPlan
		}
		c.actor = by.Name
		c.correct(correction)
		c.Agent = e.cfg.AgentFor(c.wanted())
		return nil
	})
	if errors.Is(err, errEnded) {
		return rpc.Errorf(rpc.Conflict, "task %s is not running on %s", task, e.node)
	}
	return err
}

func (c *change) correct(correction icon.Correction) {
	old := c.Review
	c.startOver(a2u.Pending)
	c.Corrected, c.Round = true, c.Round+1
	if correction.Goal != "" {
		c.Goal, c.Answers, c.Task.Title = correction.Goal, nil, title(a2u.Words(correction.Goal))
	}
	if correction.Constraint != "" {
		c.Constraints = append(c.Constraints, correction.Constraint)
	}
	if correction.Knowledge != "" {
		c.Knowledge = append(c.Knowledge, correction.Knowledge)
	}
	if len(correction.Steps) > 0 {
		// The steps are now literally what a person asked for.
		c.Dictated, c.Proposed = true, &icon.Plan{
			Summary: "steps given by " + c.actor, Steps: correction.Steps, Checks: old.Plan.Checks,
			Risk: old.Plan.Risk, Confidence: old.Plan.Confidence,
		}
		c.enter(a2u.Planning)
	}
}

// Undone implements [icon.Engine]. It does nothing for a task that this node does not have.
func (e *Engine) Undone(ctx context.Context, id, by string, partly bool) error {
	release, err := e.claims.take(ctx, "task "+id)
	if err != nil {
		return err
	}
	defer release()
	t := e.unfinished(id)
	if t == nil {
		r, err := e.loadTask(ctx, id)
		if r == nil {
			return err
		}
		t = newTask(e, r)
		t.publish(r, nil)
	}
	return t.set(func(c *change) {
		c.actor, c.Task.Undone = by, &a2u.Undone{By: by, At: time.Now().UTC(), Partly: partly}
	})
}

// Repair implements [icon.Engine].
func (e *Engine) Repair(t icon.Task, plan icon.Plan) (id string, err error) {
	r := e.newRecord(t.Requester, a2u.Metadata{CorrelationID: t.Context, TenantID: t.Tenant}, a2u.Words(plan.Summary))
	r.Agent, r.Proposed, r.Doubt = "", &plan, "reject this and run `tendril drift accept` to keep the change"
	r.Task.State, r.Intent.State = a2u.Planning, a2u.Planning
	if _, err := e.start(r, nil); err != nil {
		return "", err
	}
	return r.Task.ID, nil
}
