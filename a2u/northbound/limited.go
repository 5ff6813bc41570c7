package northbound

import (
	"context"
	"iter"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Limit returns the service for transports that do not call [Shares.Admit]
// themselves, so that an identity has one share whichever way it comes in.
func (s *Shares) Limit(service a2u.Service) a2u.Service { return limited{s, service} }

// admitted marks the context of a request that its transport has counted.
type admitted struct{}

type limited struct {
	shares  *Shares
	service a2u.Service
}

// An urgency says whether a request is exempt from the limit.
type urgency bool

const ordinary, urgent urgency = false, true

func within[In, Out any](ctx context.Context, l limited, u urgency, caller rpc.Caller, in In,
	serve func(context.Context, rpc.Caller, In) (Out, error),
) (out Out, err error) {
	if ctx.Value(admitted{}) == nil {
		done, refusal := l.shares.Admit(ctx, caller, u == urgent)
		if refusal != nil {
			return out, refusal
		}
		defer func() { done(err) }()
	}
	return serve(ctx, caller, in)
}

func (l limited) Capabilities(ctx context.Context, c rpc.Caller) (a2u.Capabilities, error) {
	return within(ctx, l, ordinary, c, struct{}{}, func(ctx context.Context, c rpc.Caller, _ struct{}) (a2u.Capabilities, error) {
		return l.service.Capabilities(ctx, c)
	})
}

func (l limited) Submit(ctx context.Context, c rpc.Caller, in a2u.SubmitInput) (a2u.SubmitOutput, error) {
	return within(ctx, l, ordinary, c, in, l.service.Submit)
}

func (l limited) Resolve(ctx context.Context, c rpc.Caller, in a2u.ResolveInput) (a2u.ResolveOutput, error) {
	return within(ctx, l, ordinary, c, in, l.service.Resolve)
}

func (l limited) Abort(ctx context.Context, c rpc.Caller, in a2u.AbortInput) (a2u.AbortOutput, error) {
	return within(ctx, l, urgent, c, in, l.service.Abort)
}

func (l limited) Clarify(ctx context.Context, c rpc.Caller, in a2u.ClarifyInput) (a2u.ClarifyOutput, error) {
	return within(ctx, l, ordinary, c, in, l.service.Clarify)
}

func (l limited) Intent(ctx context.Context, c rpc.Caller, id string) (a2u.Intent, error) {
	return within(ctx, l, ordinary, c, id, l.service.Intent)
}

func (l limited) Task(ctx context.Context, c rpc.Caller, id string) (a2u.Task, error) {
	return within(ctx, l, ordinary, c, id, l.service.Task)
}

func (l limited) Confirmation(ctx context.Context, c rpc.Caller, id string) (a2u.Confirmation, error) {
	return within(ctx, l, ordinary, c, id, l.service.Confirmation)
}

func (l limited) Intents(ctx context.Context, c rpc.Caller, p a2u.Page) (a2u.List[a2u.Intent], error) {
	return within(ctx, l, ordinary, c, p, l.service.Intents)
}

func (l limited) Tasks(ctx context.Context, c rpc.Caller, p a2u.Page) (a2u.List[a2u.Task], error) {
	return within(ctx, l, ordinary, c, p, l.service.Tasks)
}

func (l limited) Confirmations(ctx context.Context, c rpc.Caller, p a2u.Page) (a2u.List[a2u.Confirmation], error) {
	return within(ctx, l, ordinary, c, p, l.service.Confirmations)
}

// Events counts the request, and not the time for which the events are read.
func (l limited) Events(ctx context.Context, c rpc.Caller, f a2u.EventFilter) (iter.Seq2[a2u.Event, error], error) {
	return within(ctx, l, ordinary, c, f, l.service.Events)
}
