package icon

import (
	"context"
	"slices"
	"sync"

	"github.com/tendril/tendril/asa/icon/budget"
	"github.com/tendril/tendril/internal/wait"
)

// prepare takes a seat under the domain's limits, then a ticket from each gate.
func (r *run) prepare(ctx context.Context) (err error) {
	g := r.gate
	r.tickets = map[string]ticket{}
	request := prepareRequest{Review: r.review, Approvals: r.approvals}
	if request.SignOffs, err = g.journal.signOffs(ctx, r.review.Task.ID); err != nil {
		return err
	}
	r.limits = g.decide(Question{Point: BeforePlan, Task: r.review.Task, Review: &r.review}).Limits
	if err := r.seat(ctx, r.limits); err != nil {
		return err
	}
	for i, node := range r.review.Task.Nodes { // sorted, so one of two rivals gets all that it needs
		r.asked = max(r.asked, i+1)
		t, err := insist(ctx, opPrepare, r.client(node), request, 2*callTimeout)
		if err != nil {
			return err
		}
		r.tickets[node] = t
	}
	if !r.record.Begun {
		// Stored before the orders are read again, so a stop finds every node of the plan.
		r.record.Begun = true
		return r.save(ctx, "")
	}
	return nil
}

func (r *run) seat(ctx context.Context, limits []budget.Limit) error {
	if !slices.ContainsFunc(r.limits, func(l budget.Limit) bool { return l.Tasks > 0 }) {
		return nil
	}
	_, err := atSupervisor(ctx, r.gate, opSeat, seatRequest{r.review.Digest, limits})
	return err
}

// atSupervisor asks the keeper of the domain's limits. While that is away, this
// node counts what it can see, and the fallback mode decides what may run.
func atSupervisor[In, Out any](ctx context.Context, g *Gate, op operation[In, Out], in In) (Out, error) {
	try, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	if name, err := g.config.Peers.Supervisor(try); err == nil {
		if out, err := op.Call(try, g.config.Peers.Client(name), in); err == nil || !silent(err) && try.Err() == nil {
			return out, err
		}
	}
	return op.Call(ctx, g.config.Peers.Client(g.self), in)
}

// keepRenewing renews the run's locks and seat until the returned function is called.
func (r *run) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		// A renewal that fails shows at the next step, which checks the token itself.
		for every := r.gate.settings().Lease / 3; wait.For(ctx, every) == nil; {
			_ = r.seat(ctx, r.limits)
			each(r.review.Task.Nodes, func(_ int, node string) error {
				_, err := insist(ctx, opRenew, r.client(node), r.tickets[node], every)
				return err
			})
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}
}

// release gives up the seat and the locks. One that is not reached runs out.
func (r *run) release(ctx context.Context, final bool) {
	_ = r.seat(ctx, nil)
	each(r.review.Task.Nodes, func(i int, node string) (err error) {
		if _, held := r.tickets[node]; held || final && (r.record.Begun || i < r.asked) {
			_, err = insist(ctx, opRelease, r.client(node), releaseRequest{r.review.Digest, final}, heartbeatTimeout)
		}
		return err
	})
	r.tickets = nil
}
