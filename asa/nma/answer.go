package nma

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxAnswers bounds how long a task's questions can go on.
const maxAnswers = 20

// Resolve implements [a2u.Service].
func (e *Engine) Resolve(ctx context.Context, caller rpc.Caller, in a2u.ResolveInput) (out a2u.ResolveOutput, err error) {
	if err := authorise(caller, in.Metadata, pki.Approve); err != nil {
		return out, err
	}
	if holdsSecret(in.ModifiedParams) { // the signed request is stored whole
		return out, rpc.Errorf(rpc.UnprocessableContent, "a modified plan cannot bring a new secret: keep the plan's references, or submit a new intent").WithTarget("modified-params")
	}
	compared := in
	compared.PlanDigest = "" // the Go client adds it, so that a retry may differ in it
	call, err := recognise(ctx, e, a2u.OpResolve, caller, in.RequestID, compared)
	if err != nil {
		return out, err
	}
	defer call.release()
	r := call.earlier
	if r == nil {
		if r, err = e.resolve(ctx, caller, in, call.request); err != nil {
			return out, err
		}
	}
	confirmation, _ := r.confirmation(in.ConfirmationID)
	return a2u.ResolveOutput{ConfirmationID: confirmation.ID, TaskID: r.Task.ID, Status: confirmation.Status, TaskState: r.Task.State}, nil
}

func (e *Engine) resolve(ctx context.Context, caller rpc.Caller, in a2u.ResolveInput, request *request) (*record, error) {
	t := e.unfinished(taskOf(in.ConfirmationID))
	r, _, err := e.findConfirmation(ctx, caller, in.ConfirmationID)
	if err == nil {
		err = e.runsHere(r, t)
	}
	if err != nil {
		return nil, err
	}
	if err := r.mayResolve(caller, in, time.Now()); err != nil {
		return nil, err
	}
	in.PlanDigest = r.Review.Digest
	d := decision{ResolveInput: in, by: caller.Identity}
	if d.proof, err = a2u.OpResolve.Prove(e.cfg.Node, caller, in); err != nil {
		return nil, err
	}
	if in.Action == a2u.ModifyAndApprove {
		if d.modified, err = e.cfg.Gate.Modify(ctx, *r.Review, in.ModifiedParams); err != nil {
			return nil, rpc.Errorf(rpc.UnprocessableContent, "the modified plan: %w", err).WithCode(icon.Code(err)).WithTarget("modified-params")
		}
	}
	if e.cfg.Recheck != nil && in.Action == a2u.Approve {
		if err := e.cfg.Recheck(ctx, r.wanted(), *r.Review); err != nil {
			return nil, err
		}
	}
	err = t.update(func(c *change) error {
		if err := c.mayResolve(caller, in, c.now); err != nil { // someone else was quicker
			return err
		}
		c.actor, c.request, r = caller.Name, request, &c.record
		return c.decide(d)
	})
	return r, err
}

// Abort implements [a2u.Service]. It returns once what the task had begun is
// undone. For the task's delegator, that is so even if the task has ended.
func (e *Engine) Abort(ctx context.Context, caller rpc.Caller, in a2u.AbortInput) (out a2u.AbortOutput, err error) {
	t := e.unfinished(in.TaskID)
	if _, err := e.findOwn(ctx, caller, in.Metadata, in.TaskID, pki.Approve, pki.Intervene); err != nil {
		return out, err
	}
	in.Reason = redact.Text(in.Reason)
	call, err := recognise(ctx, e, a2u.OpAbort, caller, in.RequestID, in)
	if err != nil {
		return out, err
	}
	defer call.release()
	if call.earlier == nil {
		err = e.order(ctx, in.TaskID, caller.Identity, func(c *change) error {
			c.actor, c.request = caller.Name, call.request
			c.abort(cmp.Or(in.Reason, "no reason given") + " (by " + caller.Name + ")")
			return nil
		})
	}
	if err == nil && t != nil {
		_, err = t.await(ctx, func(r *record) bool { return r.Task.State.Final() })
	}
	if err != nil && !errors.Is(err, errEnded) {
		return out, err
	}
	r, err := e.findOwn(ctx, caller, in.Metadata, in.TaskID, pki.Approve, pki.Intervene)
	switch {
	case err != nil:
		return out, err
	case e.delegatedBy(caller, r):
		err = e.recall(ctx, r, caller.Name)
	case r.Task.State != a2u.Aborted:
		err = rpc.Errorf(rpc.Conflict, "task %s is already %s", in.TaskID, r.Task.State)
	}
	return a2u.AbortOutput{TaskID: in.TaskID, State: r.Task.State}, err
}

// Clarify implements [a2u.Service].
func (e *Engine) Clarify(ctx context.Context, caller rpc.Caller, in a2u.ClarifyInput) (out a2u.ClarifyOutput, err error) {
	t := e.unfinished(in.TaskID)
	r, err := e.findOwn(ctx, caller, in.Metadata, in.TaskID, pki.Intervene)
	if err != nil {
		return out, err
	}
	if in.Answer, err = e.cfg.Vault.Text(ctx, in.Answer); err != nil {
		return out, err
	}
	call, err := recognise(ctx, e, a2u.OpClarify, caller, in.RequestID, in)
	if err != nil {
		return out, err
	}
	defer call.release()
	if call.earlier != nil {
		return a2u.ClarifyOutput{TaskID: in.TaskID, State: call.earlier.Task.State}, nil
	}
	if t == nil {
		return out, noQuestion(r)
	}
	err = t.update(func(c *change) error {
		if c.Task.State != a2u.AwaitingClarification {
			return noQuestion(&c.record)
		}
		if len(c.Answers) >= maxAnswers {
			return rpc.Errorf(rpc.Conflict, "task %s has had %d answers, which is the limit: abort it and ask afresh", in.TaskID, maxAnswers)
		}
		c.actor, c.request, c.Answers = caller.Name, call.request, append(c.Answers, in.Answer)
		c.log(intentClarified, "", in)
		c.startOver(a2u.Pending)
		return nil
	})
	return a2u.ClarifyOutput{TaskID: in.TaskID, State: a2u.Pending}, err
}

func noQuestion(r *record) error {
	return rpc.Errorf(rpc.Conflict, "task %s is %s, and has no question open", r.Task.ID, r.Task.State)
}

// findOwn returns a task that the caller submitted or delegated, or any that it can see if
// it holds one of the overriding roles.
func (e *Engine) findOwn(ctx context.Context, caller rpc.Caller, meta a2u.Metadata, id string, overriding ...pki.Role) (*record, error) {
	if err := authorise(caller, meta, append(overriding, pki.Propose)...); err != nil {
		return nil, err
	}
	r, err := e.find(ctx, caller, id)
	if err == nil && r.Requester.Name != caller.Name && !e.delegatedBy(caller, r) && caller.Require(overriding...) != nil {
		return nil, rpc.Errorf(rpc.Forbidden, "task %s is not %s's own; that needs a role of %s", id, caller.Name, pki.List(overriding))
	}
	if err == nil {
		err = e.runsHere(r, e.unfinished(id))
	}
	return r, err
}
