package a2u

import (
	"context"
	"iter"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Service is an agent, as every transport sees it. It enforces the caller's
// roles and tenant: what belongs to another tenant is not found, and is absent
// from lists and events. It refuses with an [*rpc.Error]. Inputs reach it
// already checked against the model.
type Service interface {
	Capabilities(context.Context, rpc.Caller) (Capabilities, error)

	Submit(context.Context, rpc.Caller, SubmitInput) (SubmitOutput, error)
	Resolve(context.Context, rpc.Caller, ResolveInput) (ResolveOutput, error)
	Abort(context.Context, rpc.Caller, AbortInput) (AbortOutput, error)
	Clarify(context.Context, rpc.Caller, ClarifyInput) (ClarifyOutput, error)

	Intent(ctx context.Context, caller rpc.Caller, id string) (Intent, error)
	Task(ctx context.Context, caller rpc.Caller, id string) (Task, error)
	Confirmation(ctx context.Context, caller rpc.Caller, id string) (Confirmation, error)

	Intents(context.Context, rpc.Caller, Page) (List[Intent], error)
	Tasks(context.Context, rpc.Caller, Page) (List[Task], error)
	Confirmations(context.Context, rpc.Caller, Page) (List[Confirmation], error)

	// Events returns the selected events in order, until the context ends.
	// Live events start from the call, however much later they are read. A
	// reader that falls behind holds up nothing and misses nothing.
	Events(context.Context, rpc.Caller, EventFilter) (iter.Seq2[Event, error], error)
}

// The RPCs of ietf-nma-a2u and tendril-a2u.
const (
	OpSubmit        rpc.Op[SubmitInput, SubmitOutput]   = "ietf-nma-a2u:submit-intent"
	OpResolve       rpc.Op[ResolveInput, ResolveOutput] = "ietf-nma-a2u:resolve-confirmation"
	OpAbort         rpc.Urgent[AbortInput, AbortOutput] = "ietf-nma-a2u:abort-task"
	OpClarify       rpc.Op[ClarifyInput, ClarifyOutput] = "tendril-a2u:clarify-task"
	OpIntents       rpc.Op[Page, List[Intent]]          = "tendril-a2u:list-intents"
	OpTasks         rpc.Op[Page, List[Task]]            = "tendril-a2u:list-tasks"
	OpConfirmations rpc.Op[Page, List[Confirmation]]    = "tendril-a2u:list-confirmations"
)

// On the CBOR channel these stand in for reading the datastore and subscribing.
const (
	opCapabilities rpc.Op[struct{}, Capabilities] = "a2u:get-capabilities"
	opIntent       rpc.Op[key, Intent]            = "a2u:get-intent"
	opTask         rpc.Op[key, Task]              = "a2u:get-task"
	opConfirmation rpc.Op[key, Confirmation]      = "a2u:get-confirmation"
	feedEvents     rpc.Feed[EventFilter, Event]   = "a2u:events"
)

type key struct {
	ID string `json:"id"`
}

// Register offers s on mux. Every input is checked before s sees it.
func Register(mux *rpc.Mux, s Service) {
	OpSubmit.Handle(mux, checked(s.Submit))
	OpResolve.Handle(mux, checked(s.Resolve))
	OpAbort.Handle(mux, checked(s.Abort))
	OpClarify.Handle(mux, checked(s.Clarify))
	OpIntents.Handle(mux, checked(s.Intents))
	OpTasks.Handle(mux, checked(s.Tasks))
	OpConfirmations.Handle(mux, checked(s.Confirmations))

	opCapabilities.Handle(mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) (Capabilities, error) {
		return s.Capabilities(ctx, caller)
	})
	opIntent.Handle(mux, byKey(s.Intent))
	opTask.Handle(mux, byKey(s.Task))
	opConfirmation.Handle(mux, byKey(s.Confirmation))
	feedEvents.Handle(mux, s.Events)
}

type handler[In, Out any] = func(context.Context, rpc.Caller, In) (Out, error)

func checked[In interface{ Validate() error }, Out any](serve handler[In, Out]) handler[In, Out] {
	return func(ctx context.Context, caller rpc.Caller, in In) (out Out, err error) {
		if err := in.Validate(); err != nil {
			return out, err
		}
		return serve(ctx, caller, in)
	}
}

func byKey[T any](get handler[string, T]) handler[key, T] {
	return func(ctx context.Context, caller rpc.Caller, k key) (T, error) { return get(ctx, caller, k.ID) }
}
