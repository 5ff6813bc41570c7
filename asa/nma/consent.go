package nma

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// reviewSchema is the context-schema of a confirmation whose context is an [icon.Review].
const reviewSchema = "urn:tendril:yang:tendril-icon"

// maxPasses is how often an agent's escalation can be passed further on.
const maxPasses = 8

// proceed runs the plan if it has all the approvals that it needs, and asks for one otherwise.
func (c *change) proceed() error {
	if c.Review.Verdict.Need.Missing(c.Review.Task, c.Consent.Approvers) > 0 {
		if len(c.Consent.Approvers) > 0 {
			return c.openConfirmation(c.confirmationType(), "approved by "+c.actor+"; someone else must approve it too")
		}
		return c.openConfirmation(c.confirmationType(), "")
	}
	c.enter(a2u.Executing)
	return nil
}

func (c *change) confirmationType() a2u.ConfirmationType {
	switch verdict := c.Review.Verdict; {
	case verdict.Need.Override:
		return a2u.PolicyViolation
	case verdict.Risk.Level() >= icon.High.Level():
		return a2u.DestructiveOperation
	}
	return a2u.Execution
}

// openConfirmation asks for a decision on the plan. Remark, if any, says why once more.
func (c *change) openConfirmation(kind a2u.ConfirmationType, remark string) error {
	context, err := json.Marshal(c.Review, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return fmt.Errorf("encode the plan: %w", err)
	}
	var stage icon.Stage
	chain := c.Review.Verdict.Need.Chain
	if c.Consent.Stage < len(chain) {
		stage = chain[c.Consent.Stage]
	}
	timeout := min(cmp.Or(time.Duration(stage.Seconds)*time.Second, c.settings.ConfirmationTimeout), c.settings.MaxTimeout)
	summary := cmp.Or(c.Review.Plan.Summary, c.Task.Result.Summary)
	if remark != "" {
		summary += " (" + remark + ")"
	}
	c.enter(a2u.AwaitingConfirmation)
	c.Deadline = c.now.Add(timeout)
	confirmation := a2u.Confirmation{
		ID: confirmationID(c.Task.ID, len(c.Confirmations)+1), TaskID: c.Task.ID, Type: kind, Priority: c.Intent.Priority(),
		TimeoutSeconds: seconds(timeout), ExpiresAt: c.Deadline, Status: a2u.ConfirmationPending,
		ContextSchema: reviewSchema, Context: context, Summary: a2u.Clean(summary), PlanDigest: c.Review.Digest,
		AllowedActions: []a2u.Action{a2u.Approve, a2u.Reject, a2u.ModifyAndApprove},
	}
	passed := c.Consent.passedBy()
	confirmation.PassedBy, confirmation.Escalation = passed, c.Escalation
	if len(passed) == 0 || c.Consent.Stage+1 < len(chain) || c.Escalation != nil && len(passed) < maxPasses { // there is someone to pass it to
		confirmation.AllowedActions = append(confirmation.AllowedActions, a2u.Escalate)
	}
	c.Confirmations, c.Task.ConfirmationID = append(c.Confirmations, confirmation), confirmation.ID
	c.log(confirmationOpened, stage.Approver, confirmation)
	c.announce(notice{Confirmation: confirmation.ID, Notification: c.Task.Notify(confirmation.Required())})
	return nil
}

func seconds(d time.Duration) uint32 { return uint32((d + time.Second - 1) / time.Second) }

// closeConfirmation does nothing if none is open.
func (c *change) closeConfirmation(status a2u.ConfirmationStatus, resolution a2u.Resolution) {
	open := c.pending()
	if open == nil {
		return
	}
	open.Status, open.Resolution = status, resolution
	closed := *open
	closed.Context = nil // logged when it opened
	c.log(confirmationClosed, "", closed)
	c.announce(notice{Confirmation: open.ID})
}

// nextStage moves along the approval chain, and reports whether there was further to go.
func (c *change) nextStage() bool {
	if c.Consent.Stage+1 >= len(c.Review.Verdict.Need.Chain) {
		return false
	}
	c.Consent.Stage++
	return true
}

// expire ends a wait that has run out. Silence never approves.
func (c *change) expire() error {
	open := c.pending()
	switch {
	case open == nil:
		c.fail("nobody answered in time: " + c.Task.Result.Summary)
	case c.nextStage():
		c.closeConfirmation(a2u.ConfirmationExpired, a2u.Resolution{})
		return c.openConfirmation(open.Type, "")
	default:
		c.fail(fmt.Sprintf("confirmation %s expired after %d s with no answer; %s", open.ID, open.TimeoutSeconds, c.unchanged()))
	}
	return nil
}

func (c *change) unchanged() string {
	if len(c.done()) > 0 {
		return "nothing more was changed"
	}
	return "nothing was changed"
}

// mayResolve returns an error unless the caller may give this answer now.
func (r *record) mayResolve(caller rpc.Caller, in a2u.ResolveInput, now time.Time) error {
	confirmation, _ := r.confirmation(in.ConfirmationID)
	switch {
	case confirmation.Status != a2u.ConfirmationPending:
		return rpc.Errorf(rpc.Conflict, "confirmation %s is already %s", confirmation.ID, confirmation.Status)
	case !now.Before(confirmation.ExpiresAt):
		return rpc.Errorf(rpc.Conflict, "confirmation %s is already %s", confirmation.ID, a2u.ConfirmationExpired)
	case !slices.Contains(confirmation.AllowedActions, in.Action):
		return rpc.Errorf(rpc.InvalidRequest, "confirmation %s does not offer %s", confirmation.ID, in.Action).WithTarget("action")
	case in.PlanDigest != "" && in.PlanDigest != confirmation.PlanDigest:
		return rpc.Errorf(rpc.Conflict, "confirmation %s is for another plan than the one named: read it again", confirmation.ID)
	case slices.Contains(r.Consent.passedBy(), caller.Name):
		return rpc.Errorf(rpc.Forbidden, "%s escalated this decision, so someone else must take it", caller.Name)
	case in.Action == a2u.Reject, in.Action == a2u.Escalate:
		return nil
	case slices.ContainsFunc(r.Consent.Approvers, func(id pki.Identity) bool { return id.Name == caller.Name }):
		return rpc.Errorf(rpc.Forbidden, "%s has approved this plan already, and it needs someone else too", caller.Name)
	}
	if err := r.Review.Verdict.Need.Admits(r.Review.Task, caller.Identity); err != nil {
		return rpc.Errorf(rpc.Forbidden, "%w", err)
	}
	return nil
}

// A decision is an answer to the open confirmation that mayResolve has passed.
type decision struct {
	a2u.ResolveInput
	by       pki.Identity
	proof    rpc.Envelope
	modified icon.Review // for modify-and-approve
}

func (c *change) decide(d decision) error {
	resolution := a2u.Resolution{
		Action: d.Action, ModifiedParamsSchema: d.ModifiedParamsSchema, ModifiedParams: d.ModifiedParams,
		ResolvedBy: d.by.Name, ResolvedAt: c.now,
	}
	if d.ResolvedBy != d.by.Name {
		resolution.ClaimedBy = d.ResolvedBy
	}
	switch d.Action {
	case a2u.Reject:
		c.closeConfirmation(a2u.ConfirmationRejected, resolution)
		c.abort("rejected by " + d.by.Name + "; " + c.unchanged())
		return nil
	case a2u.Escalate:
		kind := c.pending().Type
		c.closeConfirmation(a2u.ConfirmationEscalated, resolution)
		c.Consent.Earlier, c.Consent.Escalator = c.Consent.passedBy(), d.by.Name
		c.nextStage()
		return c.openConfirmation(kind, "escalated by "+d.by.Name)
	case a2u.ModifyAndApprove:
		wider, was := widens(*c.Review, d.modified), c.Consent
		c.closeConfirmation(a2u.ConfirmationModified, resolution)
		c.adopt(d.modified)
		c.Consent.Earlier, c.Consent.Escalator = was.Earlier, was.Escalator
		if wider {
			return c.openConfirmation(a2u.ParameterChange, "as modified by "+d.by.Name+", it reaches further or risks more")
		}
	default:
		c.closeConfirmation(a2u.ConfirmationApproved, resolution)
	}
	c.Consent.Approvers, c.Consent.Proofs = append(c.Consent.Approvers, d.by), append(c.Consent.Proofs, d.proof)
	c.nextStage()
	return c.proceed()
}

// widens reports whether a modified plan asks for more than the approver was shown.
func widens(shown, modified icon.Review) bool {
	isNew := func(node string) bool { return !slices.Contains(shown.Task.Nodes, node) }
	return slices.ContainsFunc(modified.Task.Nodes, isNew) ||
		modified.Verdict.Risk.Level() > shown.Verdict.Risk.Level() ||
		modified.Verdict.Need.Override && !shown.Verdict.Need.Override
}
