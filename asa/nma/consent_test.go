package nma_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// withPlan runs a test on a task of alice's whose plan waits for what need says.
func withPlan(t *testing.T, need icon.Need, test func(t *testing.T, r *rig, id string)) {
	inBubble(t, proposes, nma.Settings{}, func(t *testing.T, r *rig) {
		r.gate.need = need
		id := r.ask(alice, "mend r3").ID
		r.expect(id, a2u.AwaitingConfirmation)
		test(t, r, id)
	})
}

var onePerson = icon.Need{Approvals: 1}

func TestNothingRunsUntilApproved(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		r.restart()
		refused(t, r.decide(person("carol", "", pki.Propose), id, a2u.Approve, ""), rpc.Forbidden)
		_, err := r.Resolve(t.Context(), alice, a2u.ResolveInput{ConfirmationID: r.look(id).ConfirmationID, Action: a2u.Approve, PlanDigest: "other"})
		refused(t, err, rpc.Conflict)
		equal(t, "applied", r.gate.applied(), "[]")

		check(t, r.decide(alice, id, a2u.Approve, ""))
		equal(t, "step", r.expect(id, a2u.Completed).Plan[0].Status, a2u.StepCompleted)
		refused(t, r.decide(bob, id, a2u.Reject, ""), rpc.Conflict)
		_, err = r.Abort(t.Context(), alice, a2u.AbortInput{TaskID: id})
		refused(t, err, rpc.Conflict)
		equal(t, "applied", r.gate.applied(), "[step-r3]")
		equal(t, "notifications", r.notifications(alice), "plan-generated confirmation-required step-completed task-completed")
	})
}

// notifications replays all that a caller may see.
func (r *rig) notifications(who rpc.Caller) string {
	events, err := r.Events(r.t.Context(), who, a2u.EventFilter{Since: time.Unix(1, 0)})
	check(r.t, err)
	var types []string
	for e, err := range events {
		if check(r.t, err); e.CaughtUp {
			break
		}
		if e.Notification != nil {
			types = append(types, string(e.Notification.Type))
		}
	}
	return strings.Join(types, " ")
}

func TestRejectionAborts(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		check(t, r.decide(bob, id, a2u.Reject, ""))
		equal(t, "step", r.expect(id, a2u.Aborted).Plan[0].Status, a2u.StepSkipped)
		equal(t, "applied", r.gate.applied(), "[]")
	})
}

func TestSilenceNeverApproves(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		time.Sleep(20 * time.Minute)
		r.restart()
		time.Sleep(10*time.Minute - time.Second)
		r.expect(id, a2u.AwaitingConfirmation)
		time.Sleep(time.Second)
		confirmation, err := r.Confirmation(t.Context(), alice, r.expect(id, a2u.Failed).ConfirmationID)
		check(t, err)
		equal(t, "status", confirmation.Status, a2u.ConfirmationExpired)
		refused(t, r.decide(alice, id, a2u.Approve, ""), rpc.Conflict)
	})
}

func TestTwoApprovalsNeedTwoPeople(t *testing.T) {
	withPlan(t, icon.Need{Approvals: 2}, func(t *testing.T, r *rig, id string) {
		check(t, r.decide(alice, id, a2u.Approve, ""))
		refused(t, r.decide(alice, id, a2u.Approve, ""), rpc.Forbidden)
		equal(t, "applied", r.gate.applied(), "[]")
		check(t, r.decide(bob, id, a2u.Approve, ""))
		r.expect(id, a2u.Completed)
	})
}

func TestEscalationNeedsSomeoneElse(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		check(t, r.decide(alice, id, a2u.Escalate, ""))
		refused(t, r.decide(alice, id, a2u.Approve, ""), rpc.Forbidden)
		refused(t, r.decide(bob, id, a2u.Escalate, ""), rpc.InvalidRequest)
		check(t, r.decide(bob, id, a2u.Approve, ""))
		r.expect(id, a2u.Completed)
	})
}

func TestChainAsksEachInTurnAndThenFails(t *testing.T) {
	chain := []icon.Stage{{Approver: "alice", Seconds: 2}, {Approver: "bob", Seconds: 3}}
	withPlan(t, icon.Need{Approvals: 1, Chain: chain}, func(t *testing.T, r *rig, id string) {
		first := r.look(id).ConfirmationID
		time.Sleep(4 * time.Second)
		if r.expect(id, a2u.AwaitingConfirmation).ConfirmationID == first {
			t.Error("the second in the chain was not asked")
		}
		time.Sleep(time.Second)
		r.expect(id, a2u.Failed)
	})
}

func TestModifiedPlanThatReachesFurtherAsksAgain(t *testing.T) {
	steps := func(id, node string) string {
		return fmt.Sprintf(`{"step":[{"id":%q,"node":%q,"tool":"test","op":"mend"}]}`, id, node)
	}
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		refused(t, r.decide(alice, id, a2u.ModifyAndApprove, `{"stpe":[]}`), rpc.UnprocessableContent)
		check(t, r.decide(alice, id, a2u.ModifyAndApprove, steps("wider", "r4")))
		r.expect(id, a2u.AwaitingConfirmation)
		check(t, r.decide(alice, id, a2u.ModifyAndApprove, steps("edited", "r4")))
		r.expect(id, a2u.Completed)
		equal(t, "applied", r.gate.applied(), "[edited]")
	})
}

func TestApprovalThatAGateDoubtsIsAskedForAgain(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		r.gate.during = func(context.Context) error {
			r.gate.during = nil
			return rpc.Errorf(rpc.Forbidden, "r3 cannot verify it").WithCode(icon.CodeNeedsApproval)
		}
		check(t, r.decide(alice, id, a2u.Approve, ""))
		confirmation, err := r.Confirmation(t.Context(), alice, r.expect(id, a2u.AwaitingConfirmation).ConfirmationID)
		check(t, err)
		equal(t, "summary", confirmation.Summary, "mend r3 (r3 cannot verify it)")
		check(t, r.decide(alice, id, a2u.Approve, ""))
		r.expect(id, a2u.Completed)
	})
}

func TestAbortWaitsForTheUndo(t *testing.T) {
	withPlan(t, onePerson, func(t *testing.T, r *rig, id string) {
		r.gate.during = func(ctx context.Context) error {
			if <-ctx.Done(); errors.Is(context.Cause(ctx), icon.ErrCancelled) {
				time.Sleep(time.Second)
			}
			return fmt.Errorf("%w; r3 kept a route", context.Cause(ctx))
		}
		check(t, r.decide(alice, id, a2u.Approve, ""))
		r.restart()
		r.expect(id, a2u.Executing)
		_, err := r.Abort(t.Context(), person("carol", "", pki.Propose), a2u.AbortInput{TaskID: id})
		refused(t, err, rpc.Forbidden)

		began := time.Now()
		for range 2 {
			_, err = r.Abort(t.Context(), bob, a2u.AbortInput{TaskID: id, Reason: "wrong router"})
			check(t, err)
		}
		equal(t, "time to abort", time.Since(began), time.Second)
		equal(t, "reason", r.expect(id, a2u.Aborted).Result.Summary, "aborted: wrong router (by bob) (the task was cancelled; r3 kept a route)")
	})
}

func TestStopNeedsNoHelpFromTheAgent(t *testing.T) {
	agent := func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		time.Sleep(time.Minute) // deaf to its context
		job.Desk.Note(nma.Finding{Action: "late"})
		return nma.Outcome{Summary: "done"}, nil
	}
	inBubble(t, agent, nma.Settings{}, func(t *testing.T, r *rig) {
		id := r.ask(alice, "think hard").ID
		r.Stop(id, "killed")
		r.expect(id, a2u.Aborted)
		time.Sleep(2 * time.Minute)
		equal(t, "steps", len(r.expect(id, a2u.Aborted).Plan), 0)
	})
}

func TestCorrectionLetsApprovalsLapse(t *testing.T) {
	withPlan(t, icon.Need{Approvals: 2}, func(t *testing.T, r *rig, id string) {
		check(t, r.decide(alice, id, a2u.Approve, ""))
		check(t, r.Correct(t.Context(), id, bob.Identity, icon.Correction{Steps: []icon.Step{stepOn("r5"), stepOn("r4")}}))
		check(t, r.decide(bob, id, a2u.Approve, ""))
		r.expect(id, a2u.AwaitingConfirmation)
		check(t, r.decide(alice, id, a2u.Approve, ""))
		r.expect(id, a2u.Completed)
		equal(t, "applied", r.gate.applied(), "[step-r5 step-r4]")
	})
}
