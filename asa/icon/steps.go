package icon

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/budget"
	"github.com/tendril/tendril/internal/fan"
)

// step applies one step, and commits it if it has cut no node off.
func (r *run) step(ctx context.Context, s ReviewedStep) error {
	if s.Impact.risky() && r.record.Witnesses == nil {
		if err := r.findWitnesses(ctx); err != nil {
			return err
		}
	}
	request := stepRequest{Ticket: r.tickets[s.Node], Step: s.ID, After: r.last}
	reply, err := r.apply(ctx, s, request)
	if err != nil {
		return err
	}
	lease := r.gate.settings().Lease
	if reply.State == leased && s.Impact.risky() {
		if _, lost := r.callRoll(ctx, r.record.Witnesses, lease*3/4); len(lost) > 0 {
			return refuse(CodeFailed, "%s stopped answering after it", strings.Join(lost, ", "))
		}
	}
	if _, err := insist(ctx, opCommit, r.client(s.Node), request, lease+callTimeout); err != nil {
		return err
	}
	r.last = reply.Stamp
	if reply.State == undone {
		r.progress(StepResult{s.ID, StepUndone, "undone by an order"})
	} else {
		r.progress(StepResult{s.ID, StepDone, reply.Detail})
	}
	return nil
}

// apply sends a step to its node as soon as every rate limit allows.
func (r *run) apply(ctx context.Context, s ReviewedStep, request stepRequest) (reply stepReply, err error) {
	paced := len(s.Changes) > 0 && slices.ContainsFunc(r.limits, func(l budget.Limit) bool { return l.Rate > 0 })
	for {
		if s.Node != r.gate.self { // which asks for itself, but cannot know of a correction
			r.gate.hearNews(ctx, false)
		}
		changed := r.gate.orders.changes()
		if err := r.gate.orders.hold(r.review.Task, true); err != nil {
			return reply, err
		}
		if reply = (stepReply{}); paced {
			reply.HoldBack, err = atSupervisor(ctx, r.gate, opSpend, spendRequest{r.limits})
		}
		if err == nil && reply.HoldBack.Wait == 0 {
			if err := r.confirm(); err != nil {
				return reply, err
			}
			if r.tried = max(r.tried, r.done+1); r.told != CodeLimited {
				r.progress(StepResult{Step: s.ID, State: StepRunning})
			}
			// A node that the step cuts off answers again when its lease has run out.
			reply, err = insist(ctx, opApply, r.client(s.Node), request, r.gate.settings().Lease+2*callTimeout)
		}
		if err != nil || reply.HoldBack.Wait == 0 {
			return reply, err
		}
		if err := r.wait(ctx, reply.HoldBack.refusal(), changed, reply.HoldBack.Wait); err != nil {
			return reply, err
		}
	}
}

// findWitnesses notes who answers now. They all must again after each risky step.
func (r *run) findWitnesses(ctx context.Context) error {
	members, err := r.gate.config.Peers.Nodes(ctx)
	if err != nil {
		return err
	}
	r.record.Witnesses, _ = r.callRoll(ctx, members, heartbeatTimeout)
	r.record.Witnesses = slices.Compact(slices.Sorted(slices.Values(append(r.record.Witnesses, r.review.Task.Nodes...))))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return r.save(ctx, "")
}

func (r *run) callRoll(ctx context.Context, nodes []string, patience time.Duration) (present, absent []string) {
	for i, err := range fan.Out(nodes, func(node string) error {
		_, err := insist(ctx, opPing, r.client(node), nothing{}, patience)
		return err
	}) {
		if err == nil {
			present = append(present, nodes[i])
		} else {
			absent = append(absent, nodes[i])
		}
	}
	return present, absent
}
