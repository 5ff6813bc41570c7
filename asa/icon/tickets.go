package icon

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tendril/tendril/asa/icon/internal/budget"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// prepare takes a seat under the domain's limits, then a ticket from each gate.
func (r *run) prepare(ctx context.Context) (err error) {
	g := r.gate
	r.tickets = map[string]ticket{}
	request := prepareRequest{Review: r.review, Approvals: r.approvals}
	if request.SignOffs, err = r.signOffs(ctx); err != nil {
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

// sharedSeat marks the seat of a shared task, which passes from leader to leader.
const sharedSeat = "*"

func (r *run) seat(ctx context.Context, limits []budget.Limit) error {
	if !slices.ContainsFunc(r.limits, func(l budget.Limit) bool { return l.Tasks > 0 }) {
		return nil
	}
	name := r.review.Digest
	if r.term != nil {
		name = sharedSeat + name
	}
	_, err := atSupervisor(ctx, r.gate, opSeat, seatRequest{name, limits})
	return err
}

// atSupervisor asks the keeper of the domain's limits. While that is away, this
// node counts what it can see, and the fallback mode decides what may run.
func atSupervisor[In, Out any](ctx context.Context, g *Gate, op operation[In, Out], in In) (Out, error) {
	for first := time.Now(); ; {
		out, answered, err := askLeader(ctx, g, op, in)
		if answered {
			return out, err
		}
		if !g.contact.several.Load() || time.Since(first) > failover || wait.For(ctx, backoff(first)) != nil {
			return op.Call(ctx, g.config.Peers.Client(g.self), in)
		}
	}
}

// failover is how long another supervisor may need to take over.
const failover = 3 * time.Second

func askLeader[In, Out any](ctx context.Context, g *Gate, op operation[In, Out], in In) (out Out, answered bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	name, err := g.config.Peers.Supervisor(ctx)
	if err != nil || name == g.self && !g.contact.supervises() {
		return out, false, err
	}
	out, err = op.Call(ctx, g.config.Peers.Client(name), in)
	return out, err == nil || !silent(err) && ctx.Err() == nil, err
}

const limitsKey = "limits"

// book lets change work on the domain's limits, and stores them if it returns
// true. A node that does not lead keeps a book only for itself.
func (g *Gate) book(from string, change func(*budget.Book) bool) error {
	term := g.config.Election.Term()
	if term == nil {
		if from != g.self {
			return refuse(rpc.CodeBusy, "%s does not lead", g.self)
		}
		change(&g.budget)
		return nil
	}
	err := g.sharing.do(g.life, func() error {
		book, _, err := shared.Load[*budget.Book](term, limitsKey)
		if book = cmp.Or(book, new(budget.Book)); err == nil && change(book) {
			err = term.Put(limitsKey, book)
		}
		return err
	})
	if err != nil && from == g.self {
		change(&g.budget)
	} else if err != nil {
		return refuse(rpc.CodeBusy, "%s cannot keep the domain's limits: %v", g.self, err)
	}
	return nil
}

func (g *Gate) seat(_ context.Context, from string, r seatRequest) (nothing, error) {
	var full error
	err := g.book(from, func(b *budget.Book) bool {
		run, now := from+" "+r.Run, time.Now()
		if strings.HasPrefix(r.Run, sharedSeat) && from == g.self {
			run = r.Run
		}
		if full = nil; len(r.Limits) == 0 {
			b.Leave(run)
		} else if limit, ok := b.Enter(run, r.Limits, now, now.Add(g.settings().Lease)); !ok {
			full = refuse(CodeLimited, "the limit %q allows %d tasks at once", limit.Name, limit.Tasks)
		}
		return full == nil
	})
	return nothing{}, cmp.Or(err, full)
}

func (g *Gate) spend(_ context.Context, from string, r spendRequest) (h holdBack, err error) {
	err = g.book(from, func(b *budget.Book) bool {
		h.Limit, h.Wait = b.Spend(r.Limits, time.Now())
		return h.Wait == 0
	})
	return h, err
}

// keepRenewing renews the run's locks and seat until the returned function is called.
func (r *run) keepRenewing(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		// A renewal that fails shows at the next step, which checks the token itself.
		for every := r.gate.settings().Lease / 3; wait.For(ctx, every) == nil; {
			_ = r.seat(ctx, r.limits)
			fan.Out(r.review.Task.Nodes, func(node string) error {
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
	fan.Out(r.review.Task.Nodes, func(node string) (err error) {
		if _, held := r.tickets[node]; held || final && (r.record.Begun || slices.Contains(r.review.Task.Nodes[:r.asked], node)) {
			_, err = insist(ctx, opRelease, r.client(node), releaseRequest{r.review.Digest, final}, heartbeatTimeout)
		}
		return err
	})
	r.tickets = nil
}
