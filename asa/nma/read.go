package nma

import (
	"context"
	"iter"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Capabilities implements [a2u.Service].
func (e *Engine) Capabilities(ctx context.Context, caller rpc.Caller) (a2u.Capabilities, error) {
	if err := caller.RequireRead(); err != nil {
		return a2u.Capabilities{}, err
	}
	since, err := e.cfg.Log.Oldest(ctx)
	return a2u.Capabilities{
		AgentID: pki.AgentOf(e.node).Name, Version: e.cfg.Version, Skills: e.cfg.Agent.Skills(), HistorySince: since,
		Policies: a2u.Policies{HumanInTheLoop: true, MaxTimeoutSeconds: seconds(e.cfg.MaxTimeout)},
	}, err
}

// Task implements [a2u.Service].
func (e *Engine) Task(ctx context.Context, caller rpc.Caller, id string) (a2u.Task, error) {
	r, err := e.find(ctx, caller, id)
	if err != nil {
		return a2u.Task{}, err
	}
	return r.Task, nil
}

// Intent implements [a2u.Service].
func (e *Engine) Intent(ctx context.Context, caller rpc.Caller, id string) (a2u.Intent, error) {
	r, err := e.lookUp(ctx, caller, e.loadIntent, id)
	if err != nil {
		return a2u.Intent{}, err
	}
	if r == nil {
		return a2u.Intent{}, e.notFound("intent", id)
	}
	return r.Intent, nil
}

// Confirmation implements [a2u.Service].
func (e *Engine) Confirmation(ctx context.Context, caller rpc.Caller, id string) (a2u.Confirmation, error) {
	_, confirmation, err := e.findConfirmation(ctx, caller, id)
	return confirmation, err
}

func (e *Engine) find(ctx context.Context, caller rpc.Caller, id string) (*record, error) {
	r, err := e.lookUp(ctx, caller, e.loadTask, id)
	if err == nil && r == nil {
		err = e.notFound("task", id)
	}
	return r, err
}

func (e *Engine) findConfirmation(ctx context.Context, caller rpc.Caller, id string) (*record, a2u.Confirmation, error) {
	r, err := e.lookUp(ctx, caller, e.loadTask, taskOf(id))
	if err != nil {
		return nil, a2u.Confirmation{}, err
	}
	if r != nil {
		if confirmation, ok := r.confirmation(id); ok {
			return r, confirmation, nil
		}
	}
	return nil, a2u.Confirmation{}, e.notFound("confirmation", id)
}

// lookUp returns nil alike for what does not exist and for what is another tenant's.
func (e *Engine) lookUp(ctx context.Context, caller rpc.Caller, load func(context.Context, string) (*record, error), id string) (*record, error) {
	if err := caller.RequireRead(); err != nil {
		return nil, err
	}
	r, err := load(ctx, id)
	if r == nil || !r.visibleTo(caller) {
		return nil, err
	}
	return r, nil
}

func (e *Engine) notFound(what, id string) error {
	return rpc.Errorf(rpc.NotFound, "%s has no %s %.300q: one of another node needs --node, and `tendril queue --all` shows whose it is", e.node, what, id)
}

// Events implements [a2u.Service].
func (e *Engine) Events(ctx context.Context, caller rpc.Caller, f a2u.EventFilter) (iter.Seq2[a2u.Event, error], error) {
	if err := caller.RequireRead(); err != nil {
		return nil, err
	}
	log, now := e.cfg.Log, e.cfg.Log.Last()
	return func(yield func(a2u.Event, error) bool) {
		filter := eventlog.Filter{Kind: taskEvents, Task: f.TaskID, After: f.After, Since: f.Since}
		if f.Replay() {
			for stored, err := range log.Read(ctx, filter) {
				if stored.Seq > now {
					break
				}
				if !deliver(caller, stored, err, yield) {
					return
				}
			}
			if !yield(a2u.Event{CaughtUp: true}, nil) {
				return
			}
		}
		filter.After = now
		for live, err := range log.Follow(ctx, filter) {
			if ctx.Err() != nil || !deliver(caller, live, err, yield) {
				return
			}
		}
	}, nil
}

// deliver yields an event if the caller may see it, and reports whether to go on.
func deliver(caller rpc.Caller, event eventlog.Event, err error, yield func(a2u.Event, error) bool) bool {
	var n notice
	if err == nil {
		err = json.Unmarshal(event.Body, &n)
	}
	if err != nil {
		yield(a2u.Event{}, err)
		return false
	}
	return !sees(caller, n.Tenant) || yield(a2u.Event{
		Seq: event.Seq, Time: event.Time, TaskID: event.Task,
		ConfirmationID: n.Confirmation, Notification: n.Notification, Question: n.Question,
	}, nil)
}
