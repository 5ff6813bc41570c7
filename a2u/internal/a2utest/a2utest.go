// Package a2utest stands in for a node's agent in the tests of A2U's transports.
package a2utest

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Service has so many finished tasks, named "0" and up, and takes no new work.
// Each subscriber is told at once that they have all completed.
type Service int

// Server returns a server of s.
func (s Service) Server() *northbound.Server {
	mux := rpc.NewMux()
	a2u.Register(mux, s)
	return must.Get(northbound.New(northbound.Config{Service: s, Mux: mux}))
}

func task(n int) a2u.Task {
	return a2u.Task{ID: strconv.Itoa(n), IntentID: "i", State: a2u.Completed, CreatedAt: time.Unix(0, 0), UpdatedAt: time.Unix(0, 0)}
}

func notFound[T any]() (none T, _ error) { return none, rpc.Errorf(rpc.NotFound, "there is none") }

// Capabilities implements [a2u.Service].
func (Service) Capabilities(context.Context, rpc.Caller) (a2u.Capabilities, error) {
	return a2u.Capabilities{AgentID: "r1", Version: "1"}, nil
}

// Submit implements [a2u.Service].
func (Service) Submit(_ context.Context, _ rpc.Caller, in a2u.SubmitInput) (a2u.SubmitOutput, error) {
	return a2u.SubmitOutput{Metadata: in.Metadata, Accepted: true, State: a2u.Completed, Task: task(0)}, nil
}

// Resolve implements [a2u.Service].
func (Service) Resolve(context.Context, rpc.Caller, a2u.ResolveInput) (a2u.ResolveOutput, error) {
	return notFound[a2u.ResolveOutput]()
}

// Abort implements [a2u.Service].
func (Service) Abort(context.Context, rpc.Caller, a2u.AbortInput) (a2u.AbortOutput, error) {
	return notFound[a2u.AbortOutput]()
}

// Clarify implements [a2u.Service].
func (Service) Clarify(context.Context, rpc.Caller, a2u.ClarifyInput) (a2u.ClarifyOutput, error) {
	return notFound[a2u.ClarifyOutput]()
}

// Intent implements [a2u.Service].
func (Service) Intent(context.Context, rpc.Caller, string) (a2u.Intent, error) {
	return notFound[a2u.Intent]()
}

// Task implements [a2u.Service].
func (s Service) Task(_ context.Context, _ rpc.Caller, id string) (a2u.Task, error) {
	if n, err := strconv.Atoi(id); err == nil && n < int(s) {
		return task(n), nil
	}
	return notFound[a2u.Task]()
}

// Confirmation implements [a2u.Service].
func (Service) Confirmation(context.Context, rpc.Caller, string) (a2u.Confirmation, error) {
	return notFound[a2u.Confirmation]()
}

// Intents implements [a2u.Service].
func (Service) Intents(context.Context, rpc.Caller, a2u.Page) (none a2u.List[a2u.Intent], _ error) {
	return none, nil
}

// Tasks implements [a2u.Service].
func (s Service) Tasks(_ context.Context, _ rpc.Caller, p a2u.Page) (list a2u.List[a2u.Task], _ error) {
	n, _ := strconv.Atoi(p.Cursor) // the first page has none
	for ; n < int(s) && len(list.Entries) < p.Size(); n++ {
		list.Entries = append(list.Entries, task(n))
	}
	if n < int(s) {
		list.Next = strconv.Itoa(n)
	}
	return list, nil
}

// Confirmations implements [a2u.Service].
func (Service) Confirmations(context.Context, rpc.Caller, a2u.Page) (none a2u.List[a2u.Confirmation], _ error) {
	return none, nil
}

// Events implements [a2u.Service].
func (s Service) Events(ctx context.Context, _ rpc.Caller, _ a2u.EventFilter) (iter.Seq2[a2u.Event, error], error) {
	return func(yield func(a2u.Event, error) bool) {
		for n := range int(s) {
			done := task(n).Notify(a2u.Payload{TaskCompleted: &a2u.TaskCompletion{Summary: "done"}})
			if !yield(a2u.Event{Time: time.Now(), TaskID: done.TaskID, Notification: done}, nil) {
				return
			}
		}
		if yield(a2u.Event{CaughtUp: true}, nil) {
			<-ctx.Done()
		}
	}, nil
}
