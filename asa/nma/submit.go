package nma

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Submit implements [a2u.Service].
func (e *Engine) Submit(ctx context.Context, caller rpc.Caller, in a2u.SubmitInput) (a2u.SubmitOutput, error) {
	if err := authorise(caller, in.Metadata, pki.Propose); err != nil {
		return a2u.SubmitOutput{}, err
	}
	wait := time.Duration(in.WaitSeconds) * time.Second
	in.WaitSeconds, in.Intent.State, in.Intent.TaskID, in.Intent.EstimatedCompletion = 0, "", "", 0
	r, err := e.accept(ctx, caller, in, wait > 0 || isQuery(in.Intent))
	if err != nil {
		return a2u.SubmitOutput{}, err
	}
	if wait > 0 && !r.Task.State.Settled() {
		if r, err = e.settled(ctx, r, wait); err != nil {
			return a2u.SubmitOutput{}, err
		}
	}
	in.TenantID = r.Task.TenantID
	return a2u.SubmitOutput{
		Metadata: in.Metadata, Accepted: true, IntentID: r.Intent.ID, TaskID: r.Task.ID, State: r.Task.State, Task: r.Task,
	}, nil
}

func isQuery(intent a2u.Intent) bool {
	return intent.Structured != nil && intent.Structured.Type == a2u.Query
}

// accept returns the intent's task once that is on disk. If patient, it lets
// the first write wait a moment, in the hope that it is also the last.
func (e *Engine) accept(ctx context.Context, caller rpc.Caller, in a2u.SubmitInput, patient bool) (*record, error) {
	given := in
	var err error
	if in.Intent, err = e.concealIntent(ctx, in.Intent); err != nil {
		return nil, err
	}
	call, err := recognise(ctx, e, a2u.OpSubmit, caller, in.RequestID, in)
	if err != nil {
		return nil, err
	}
	defer call.release()
	if call.earlier != nil {
		return call.earlier, nil
	}
	if id := in.Intent.ID; id != "" {
		release, err := e.claims.take(ctx, "intent "+id)
		if err != nil {
			return nil, err
		}
		defer release()
		if holder, err := e.loadIntent(ctx, id); err != nil {
			return nil, err
		} else if holder != nil {
			return nil, rpc.Errorf(rpc.Conflict, "intent-id %q is already in use", id).WithTarget("intent-id")
		}
	}
	r := e.newRecord(caller.Identity, in.Metadata, in.Intent)
	if r.Request, err = e.prove(ctx, caller, given, in.Intent); err != nil {
		return nil, err
	}
	t, err := e.start(r, call.request)
	if err != nil {
		return nil, err
	}
	if !patient {
		t.flush()
	}
	// The claims must stand until the write is over, even if the caller has gone.
	return t.await(context.WithoutCancel(ctx), func(*record) bool { return true })
}

// settled returns a task when it has settled, or as it is after the wait.
func (e *Engine) settled(ctx context.Context, r *record, wait time.Duration) (*record, error) {
	if t := e.unfinished(r.Task.ID); t != nil {
		limited, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		_, _ = t.await(limited, func(r *record) bool { return r.Task.State.Settled() })
		return t.stored.Load().record, nil
	}
	now, err := e.loadTask(ctx, r.Task.ID)
	return cmp.Or(now, r), err
}

func (e *Engine) newRecord(requester pki.Identity, meta a2u.Metadata, intent a2u.Intent) *record {
	now := time.Now().UTC()
	taskID, intentID := e.ids.next()
	intent.ID, intent.TaskID, intent.State = cmp.Or(intent.ID, intentID), taskID, a2u.Pending
	if intent.Timestamp.IsZero() {
		intent.Timestamp = now
	}
	claimed := intent.Submitter.ID
	intent.Submitter = a2u.Submitter{Type: a2u.SubmitterSystem, ID: requester.Name}
	if requester.Kind == pki.Person {
		intent.Submitter.Type = a2u.SubmitterUser
	}
	if claimed != requester.Name {
		intent.Submitter.ClaimedID = claimed
	}
	return &record{
		Intent: intent, Requester: requester, Agent: e.cfg.AgentFor(intent),
		Task: a2u.Task{
			ID: taskID, IntentID: intent.ID, State: a2u.Pending, CreatedAt: now, UpdatedAt: now, Title: title(intent),
			TenantID: cmp.Or(meta.TenantID, requester.Tenant), CorrelationID: meta.CorrelationID,
		},
	}
}

// start sets a new task going. It is stored within draftDelay.
func (e *Engine) start(r *record, request *request, entries ...entry) (*task, error) {
	if err := e.cfg.Gate.Admit(r.supervised(e.node), r.Intent); err != nil {
		return nil, err
	}
	t := newTask(e, r)
	t.bind(r)
	t.request, t.unsaved = request, entries
	t.mu.Lock() // the task does nothing until its intent is in the log
	defer t.mu.Unlock()
	if err := e.admit(t); err != nil {
		return nil, err
	}
	if err := e.cfg.Log.Post(r.entryBy(t.requester, intentReceived, nil).Event, &r.Intent); err != nil {
		err = busy("%w", err)
		t.publish(nil, err)
		return nil, err
	}
	t.due = time.AfterFunc(draftDelay, t.flush)
	return t, nil
}

// title returns an intent in one short line.
func title(intent a2u.Intent) string {
	if s := intent.Structured; s != nil {
		return shorten(string(s.Type) + " " + s.Target)
	}
	return shorten(intent.NaturalLanguage.Text)
}

func shorten(text string) string {
	const most = 100
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > most {
		return string(line[:most-1]) + "…"
	}
	return string(line)
}

// authorise checks that the caller holds one of the roles and names no other tenant than its own.
func authorise(caller rpc.Caller, meta a2u.Metadata, anyOf ...pki.Role) error {
	if err := caller.Require(anyOf...); err != nil {
		return err
	}
	return mayName(caller, meta.TenantID)
}

func mayName(caller rpc.Caller, tenant string) error {
	if tenant != "" && !sees(caller, tenant) {
		return rpc.Errorf(rpc.Forbidden, "this credential of %s is for tenant %s only", caller.Name, caller.Tenant).WithTarget("tenant-id")
	}
	return nil
}
