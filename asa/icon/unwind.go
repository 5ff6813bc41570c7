package icon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// end undoes the plan if it failed, records the result and frees its locks.
// Its error is a shutdown, after which the run goes on from here.
func (r *run) end(ctx context.Context) error {
	ctx, cancel := r.detach(ctx)
	defer cancel()
	kind := KindRunCompleted
	if r.record.Failure != nil {
		kind = KindRunFailed
		if err := r.unwind(ctx); err != nil {
			return err
		}
	}
	r.record.Ended = true
	if err := r.save(ctx, kind); errors.Is(err, shared.ErrDeposed) {
		return err
	} else if err != nil {
		r.gate.config.Logger.Error("cannot record the end of a plan", "task", r.review.Task.ID, "error", err)
	}
	r.release(ctx, true)
	return nil
}

// unwind takes back the steps of a failed plan, last first, and adds to the
// failure's message how that went.
func (r *run) unwind(ctx context.Context) error {
	failure := r.record.Failure
	if killed := r.gate.orders.killed(r.review.Task); killed != nil {
		r.record.Failure = rpc.AsError(killed)
		return nil
	}
	if failure.Code == CodeKilled || !r.record.Begun || r.tried == 0 {
		return nil
	}
	// If this is not stored, a run after a crash meets a reverted step and ends here again.
	_ = r.save(ctx, "")
	var left []string
	away := map[string]bool{}
	for steps := r.review.Steps[:r.tried]; len(steps) > 0; {
		node, request := steps[len(steps)-1].Node, revertRequest{Digest: r.review.Digest, Rank: r.record.CancelledBy}
		for ; len(steps) > 0 && steps[len(steps)-1].Node == node && len(request.Steps) < maxReverse; steps = steps[:len(steps)-1] {
			request.Steps = append(request.Steps, steps[len(steps)-1].ID)
		}
		if away[node] {
			continue
		}
		reply, err := r.revert(ctx, node, request)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case Code(err) == CodeKilled:
			r.record.Failure = rpc.AsError(err)
			return nil
		case err != nil:
			away[node], left = true, append(left, fmt.Sprintf("its steps on %s (%v)", node, err))
		}
		left = append(left, r.reportReversals(node, reply.Steps)...)
	}
	r.record.Failure = &rpc.Error{Type: failure.Type, Code: failure.Code, Target: failure.Target, Message: failure.Message + aftermath(r.review.Task, left)}
	return nil
}

// revert waits out a pause, and a node that must first come back by its lease.
func (r *run) revert(ctx context.Context, node string, request revertRequest) (reversals, error) {
	for {
		changed := r.gate.orders.changes()
		if err := r.confirm(); err != nil {
			return reversals{}, err
		}
		reply, err := insist(ctx, opRevert, r.client(node), request, r.gate.settings().Lease+2*callTimeout)
		if Code(err) != CodePaused && Code(err) != CodeIsolated {
			return reply, err
		}
		r.told = Code(err) // no step is waiting to be applied
		if err := r.wait(ctx, err, changed, 0); err != nil {
			return reply, err
		}
	}
}

func (r *run) reportReversals(node string, steps []Reversal) (left []string) {
	for _, s := range steps {
		for _, l := range s.Left {
			left = append(left, fmt.Sprintf("%s on %s (%s)", l.Object, node, l.Reason))
		}
		failedStep := r.done < len(r.review.Steps) && r.review.Steps[r.done].ID == s.Step && r.record.Failure.Code != codeCancelled
		if len(s.Left) == 0 && !failedStep {
			r.progress(StepResult{s.Step, StepUndone, describe(s.Undone)})
		}
	}
	return left
}

func aftermath(t Task, left []string) string {
	const most = 5
	switch {
	case len(left) == 0:
		return "; nothing of the plan remains"
	case len(left) > most:
		left = append(slices.Clip(left[:most]), fmt.Sprintf("%d more", len(left)-most))
	}
	return fmt.Sprintf("; the plan is only partly undone, and left %s; `tendril undo --task %s` tries again", strings.Join(left, ", "), t.ID)
}
