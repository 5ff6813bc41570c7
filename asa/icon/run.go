package icon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/internal/budget"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Run carries out a reviewed plan: it has every gate verify the approvals and
// lock, applies and commits the steps in order, and runs the checks. It waits
// out pauses, locks and limits, and tells progress so.
//
// The proofs are the signed submit-intent that began the task, or the outermost
// task that delegated it, each [HandOver] since, and then the approvals. Without
// the first, the plan ranks no higher than an agent unless an approver does.
//
// If Run returns nil, the whole plan stands, even if ctx was cancelled meanwhile.
// After [CodeNeedsApproval] nothing was written, and Run may be called with more
// approvals. After [CodeKilled] the order decides what stays. If ctx ends with
// another cause than [ErrCancelled], call Run again after the restart: no step is
// applied twice. After any other error the plan has been undone, and the
// message names whatever could not be.
func (c *Coordinator) Run(ctx context.Context, review Review, proofs []rpc.Envelope, progress func(StepResult)) error {
	r := &run{Coordinator: c, review: review, approvals: proofs, progress: progress, began: time.Now(), waiting: time.Now()}
	stored, err := selectAll(context.WithoutCancel(ctx), c.gate.config.DB, scanJSON[runRecord], `SELECT body FROM icon_runs WHERE digest = ?`, review.Digest)
	if err != nil {
		return err
	}
	if len(stored) > 0 {
		r.record, r.tried = stored[0], len(review.Steps)
	}
	if err := r.inherit(ctx); err != nil {
		return err
	}
	if !r.record.Ended && r.record.Failure == nil {
		err := r.forward(ctx)
		switch cause := context.Cause(ctx); {
		case err == nil:
		case errors.Is(cause, ErrCancelled):
			by, _ := errors.AsType[cancelledBy](cause)
			r.record.Failure, r.record.CancelledBy = refuse(codeCancelled, "%v", cause), by.rank
		case cause != nil:
			return cause
		case Code(err) == CodeNeedsApproval && !r.record.Begun:
			return err
		case Code(err) == CodeNeedsApproval: // half a plan must not wait for a person
			r.record.Failure = refuse(CodeDenied, "%v", err)
		default:
			r.record.Failure = rpc.AsError(err)
		}
	}
	if !r.record.Ended {
		if err := r.end(ctx); err != nil {
			return err
		}
	}
	return r.record.result()
}

// A run is one call of [Coordinator.Run].
type run struct {
	*Coordinator
	review    Review
	approvals []rpc.Envelope
	progress  func(StepResult)
	record    runRecord
	began     time.Time
	term      *shared.Term // of a shared task

	done    int   // steps committed
	tried   int   // steps that may have reached their node
	last    stamp // of the last of those committed
	limits  []budget.Limit
	asked   int               // nodes that may have prepared the plan
	tickets map[string]ticket // by node
	waiting time.Time         // since the last progress
	told    string            // the code of the wait that progress last heard of
}

// A runRecord is what a run must know after a crash. The gates' journals have the rest.
type runRecord struct {
	Begun bool `json:"begun,omitzero"`
	// Witnesses are the nodes that answered before the first risky step.
	Witnesses   []string   `json:"witness,omitempty"`
	Failure     *rpc.Error `json:"failure,omitzero"`
	CancelledBy rank       `json:"cancelled-by,omitzero"`
	Ended       bool       `json:"ended,omitzero"`
}

const codeCancelled = "cancelled"

func (r runRecord) result() error {
	switch {
	case r.Failure == nil:
		return nil
	case r.Failure.Code == codeCancelled:
		return cancelled{r.Failure}
	}
	return r.Failure
}

// cancelled is a stored failure that is also [ErrCancelled].
type cancelled struct{ error }

func (cancelled) Is(target error) bool { return target == ErrCancelled }

// save stores the record, and logs an event if kind is set.
func (r *run) save(ctx context.Context, kind eventlog.Kind) error {
	if err := r.share(); err != nil {
		return err
	}
	g, task := r.gate, r.trailed()
	return g.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		err := errors.Join(
			execJSON(tx, `REPLACE INTO icon_runs (body, digest, time) VALUES (?, ?, ?)`, r.record, r.review.Digest, time.Now().UnixNano()),
			g.journal.involve(tx, task, task.Nodes...))
		if kind != "" {
			err = errors.Join(err, g.config.Log.Append(tx, timed(event(kind, task, ""), r.began), r.record.Failure))
		}
		return err
	})
}

// forward runs the plan. Unless a person has approved it, the start of fail-safe
// mode ends it, whatever it is doing or waiting for.
func (r *run) forward(ctx context.Context) error {
	g := r.gate
	if !g.verifyApprovals(r.review, sortProofs(r.approvals).approvals).byPerson() {
		var stop func()
		ctx, stop = g.outages.interrupt(ctx, r.review.Time)
		defer stop()
	}
	if err := r.persist(ctx); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// persist tries the plan until it is done or cannot be. While it waits it holds
// no lock and no seat, so a paused plan is in nobody's way and two plans cannot
// wait for each other.
func (r *run) persist(ctx context.Context) error {
	for {
		changed := r.gate.orders.changes()
		err := r.attempt(ctx)
		if ctx.Err() == nil && (transient(err) || Code(err) == CodeNeedsApproval && !r.record.Begun) {
			r.release(ctx, false)
		}
		if !transient(err) {
			return err
		}
		if err := r.wait(ctx, err, changed, 0); err != nil {
			return err
		}
	}
}

// wait reports why the plan cannot go on, and returns when it is worth another try.
func (r *run) wait(ctx context.Context, why error, changed <-chan struct{}, atLeast time.Duration) error {
	delay := backoff(r.waiting)
	if atLeast > 0 {
		delay = atLeast + rand.N(time.Millisecond)
	}
	switch code, limit := Code(why), r.gate.settings().QueueTimeout; {
	case code == CodePaused || code == CodeIsolated: // a pause lasts as long as it likes
		r.waiting, r.record.Witnesses, delay = time.Now(), nil, 250*time.Millisecond
		if r.gate.orders.hold(r.review.Task, true) != nil {
			delay = time.Hour
		}
	case code == CodeUnsigned: // until the review is too old
		r.waiting, delay = time.Now(), time.Minute
	case time.Since(r.waiting) >= limit:
		return refuse(code, "gave up after waiting %s: %v", limit, why)
	}
	if (Code(why) != r.told || r.told == CodeUnsigned) && Code(why) != codeUnprepared && r.done < len(r.review.Steps) {
		r.told = Code(why)
		r.progress(StepResult{r.review.Steps[r.done].ID, StepWaiting, why.Error()})
	}
	select {
	case <-time.After(delay):
	case <-changed:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (r *run) attempt(ctx context.Context) error {
	if err := cmp.Or(context.Cause(ctx), r.gate.orders.hold(r.review.Task, true)); err != nil {
		return err
	}
	if r.done < len(r.review.Steps) {
		if err := r.prepare(ctx); err != nil {
			return err
		}
		defer r.keepRenewing(ctx)()
	}
	for r.done < len(r.review.Steps) {
		s := r.review.Steps[r.done]
		if err := r.step(ctx, s); err != nil {
			return r.failed(ctx, s.Step, "step", err)
		}
		r.done, r.waiting, r.told = r.done+1, time.Now(), ""
	}
	for _, s := range r.review.Plan.Checks {
		r.progress(StepResult{Step: s.ID, State: StepRunning})
		try, cancel := context.WithTimeout(ctx, r.gate.toolTimeout())
		_, err := opCheck.Call(try, r.client(s.Node), checkRequest{r.review.Task, s.Action})
		if cancel(); err != nil {
			return r.failed(ctx, s, "check", err)
		}
		r.progress(StepResult{s.ID, StepDone, "passed"})
	}
	return nil
}

func (r *run) failed(ctx context.Context, s Step, what string, err error) error {
	if transient(err) || ctx.Err() != nil || Code(err) == CodeKilled {
		return err
	}
	r.progress(StepResult{s.ID, StepFailed, err.Error()})
	return fmt.Errorf("%s %s on %s: %w", what, s.ID, s.Node, err)
}
