package conformance_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// thinker is an agent made of one function.
type thinker func(context.Context, nma.Job) nma.Outcome

func (thinker) Skills() []a2u.Skill { return []a2u.Skill{{ID: "juggle", Name: "Juggle"}} }

func (f thinker) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	return f(ctx, job), nil
}

func (f thinker) install(cfg *asa.Config) { cfg.Agent.Agent = f }

func TestApprovalRunsThePlanInOrder(t *testing.T) {
	r := start(t)
	events := r.listen(stream)
	task, confirmation := r.propose(1)
	r.entry("confirmation", confirmation).has("task-id", task, "status", "pending", "type", "EXECUTION")
	r.resolve(confirmation, "approve", member("tendril-a2u:plan-digest", "another")).refused(409, "resource-denied")
	r.resolve(confirmation, "approve", member("resolved-by", "somebody")).ok().has("output/status", "approved", "output/task-state", "EXECUTING")
	r.resolve(confirmation, "reject").refused(409, "resource-denied")

	for kind := ""; kind != "task-completed"; {
		event := events.next().at("a2u-task-notification")
		kind = event.text("notification-type")
		if payload := event.at("payload/" + kind); payload.body == "" {
			t.Errorf("the payload is not that of %s", event)
		} else if step := payload.text("step-id"); step != "" { // it can be read before it is announced
			r.get(state+"/task="+task+"/plan="+escape(step)).ok().has("plan/0/status", "completed")
		}
	}
	done := r.entry("task", task).has("state", "COMPLETED")
	for i, step := range done.list("plan") {
		step.has("tendril-a2u:position", strconv.Itoa(i+1))
	}
	r.entry("intent", done.text("parent-intent-id")).has("state", "COMPLETED")
	r.entry("confirmation", confirmation).has("resolution/resolved-by", "operator", "resolution/tendril-a2u:claimed-by", "somebody")
	r.submit(words("show routes")).contains("192.0.2.1/32")
	r.abort(task).refused(409, "resource-denied")
	r.entry("task", task).equals(done.body)
}

func TestRejectionAborts(t *testing.T) {
	r := start(t)
	task, confirmation := r.propose(1)
	for range 2 {
		r.resolve(confirmation, "reject", member("request-id", "no")).ok().has("output/status", "rejected", "output/task-state", "ABORTED")
	}
	r.resolve(confirmation, "approve").refused(409, "resource-denied")
	r.entry("task", task).has("state", "ABORTED")
	r.submit(words("show routes")).lacks("192.0.2.1/32")
}

func TestAbortSkipsStepsAndExpiresTheConfirmation(t *testing.T) {
	r := start(t)
	task, confirmation := r.propose(1)
	events := r.listen(stream)
	for range 2 {
		r.abort(task).ok().has("output/state", "ABORTED")
	}
	events.await("task-failed").at("reason").contains(`"aborted`)
	r.entry("task", task).contains(`"skipped"`).lacks(`"pending"`)
	r.entry("confirmation", confirmation).has("status", "expired")
	r.call("abort-task", `{"ietf-nma-a2u:input":{}}`).refused(400, "missing-element")
	r.abort("nothing").refused(404, "invalid-value").has("error-info/error/error-type", "not-found")
}

func TestEscalationNeedsSomeoneElse(t *testing.T) {
	r := start(t)
	task, first := r.propose(1)
	events := r.listen(stream)
	r.resolve(first, "escalate-to-human").ok().has("output/status", "escalated", "output/task-state", "AWAITING_CONFIRMATION")
	second := events.await("confirmation-required").lacks("escalate-to-human").text("confirmation-id")
	r.resolve(second, "approve").refused(403, "access-denied")
	boss := r.as("boss", "", pki.Approve)
	boss.resolve(second, "escalate-to-human").refused(400, "invalid-value")
	boss.resolve(second, "approve").ok()
	r.await(task, a2u.Completed)
}

func TestModifiedPlansAreReviewedAgain(t *testing.T) {
	r := startLine(t, 2)
	task, confirmation := r.propose(1)
	params := func(node string) string {
		step := r.entry("confirmation", confirmation).at("context/step/0")
		return fmt.Sprintf(`"modified-params":{"step":[{"id":"s","node":%q,"tool":%q,"op":%q,"params":%s}]}`,
			node, step.text("tool"), step.text("op"), strings.ReplaceAll(step.text("params"), "192.0.2.1", "192.0.2.2"))
	}
	r.resolve(confirmation, "modify-and-approve").refused(400, "invalid-value")
	r.resolve(confirmation, "approve", params("r1")).refused(400, "invalid-value")
	r.resolve(confirmation, "modify-and-approve", `"modified-params":{"nonsense":1}`).refused(400, "invalid-value").
		has("error-info/error/error-type", "unprocessable-content")
	r.entry("confirmation", confirmation).has("status", "pending")

	r.resolve(confirmation, "modify-and-approve", params("r2")).ok().has("output/status", "modified", "output/task-state", "AWAITING_CONFIRMATION")
	confirmation = r.entry("task", task).text("confirmation-id")
	r.entry("confirmation", confirmation).has("type", "PARAMETER_CHANGE")
	r.resolve(confirmation, "modify-and-approve", params("r2")).ok().has("output/task-state", "EXECUTING")
	r.await(task, a2u.Completed)
	r.submit(words("show routes on r2")).contains("192.0.2.2/32")
}

func TestSilenceNeverApproves(t *testing.T) {
	r := start(t, func(cfg *asa.Config) { cfg.Tasks.MaxTimeout = time.Second })
	since := time.Now()
	task, confirmation := r.propose(1)
	unanswered := r.submit(words("frobnicate")).text("task-id")
	r.entry("confirmation", confirmation).has("timeout-seconds", "1")
	check(t, r.lab.Restart(t.Context(), "r1"))
	r.await(task, a2u.Failed)
	r.await(unanswered, a2u.Failed)
	r.entry("confirmation", confirmation).has("status", "expired")
	r.resolve(confirmation, "approve").refused(409, "resource-denied")
	r.subscribe(allEvents, replayFrom(since), taskFilter(task)).await("task-failed")
}

func TestClarification(t *testing.T) {
	r := start(t)
	events := r.listen(stream)
	task := r.submit(words("frobnicate")).has("state", "AWAITING_CLARIFICATION")
	id := member("task-id", task.text("task-id"))
	events.next().has("tendril-a2u:clarification-required/question", task.text("result/summary"))
	r.call("tendril-a2u:clarify-task", object(id, member("answer", " "))).refused(400, "invalid-value")
	r.call("tendril-a2u:clarify-task", object(id, member("answer", "show interfaces"))).ok()
	r.await(task.text("task-id"), a2u.Completed)
	r.call("tendril-a2u:clarify-task", object(id, member("answer", "show routes"))).refused(409, "resource-denied")
}

func TestOnlyADiagnosisOfAnIncidentMayProposeARepair(t *testing.T) {
	r := start(t, thinker(func(context.Context, nma.Job) nma.Outcome {
		return nma.Outcome{Plan: &icon.Plan{Risk: icon.Low, Steps: []icon.Step{{ID: "mtu", Node: "r1", Action: linux.SetMTU("lo", 1400)}}}}
	}).install)
	for _, kind := range []string{"QUERY", "REPORT", "DIAGNOSE"} {
		r.submit(strings.Replace(query, "QUERY", kind, 1)).has("confirmation-id", "").lacks("mtu")
	}
	r.submit(`"intent":{"mode":"structured","structured":{"type":"DIAGNOSE",`+
		`"constraints-schema":"urn:ietf:params:xml:ns:yang:ietf-incident","constraints":{"incident-no":7}}}`).has("state", "AWAITING_CONFIRMATION")
}

func TestAFailedCheckFailsTheTask(t *testing.T) {
	r := start(t, thinker(func(context.Context, nma.Job) nma.Outcome {
		return nma.Outcome{Summary: "it rang \a", Plan: &icon.Plan{
			Risk:   icon.High,
			Steps:  []icon.Step{{ID: "mtu", Node: "r1", Action: linux.SetMTU("lo", 1400)}},
			Checks: []icon.Step{{ID: "check", Node: "r1", Action: icon.Action{Tool: linux.Name, Op: "no-such-check"}}},
		}}
	}).install)
	events := r.listen(stream)
	task := r.submit(words("anything")).lacks(`\u0007`)
	confirmation := r.entry("confirmation", task.text("confirmation-id")).has("type", "DESTRUCTIVE_OPERATION")
	r.resolve(confirmation.text("confirmation-id"), "approve").ok()
	events.await("step-failed").has("step-id", "check")
	events.await("task-failed").has("failed-step-id", "check")
}

// overLimit is a policy under which every plan needs a limit overridden.
type overLimit struct{ icon.Policy }

func (p overLimit) Decide(q icon.Question) icon.Verdict {
	verdict := p.Policy.Decide(q)
	verdict.Need.Override = q.Point == icon.BeforePlan
	return verdict
}

func TestAPlanOverALimitIsAPolicyViolation(t *testing.T) {
	r := start(t, func(cfg *asa.Config) { cfg.Gate.Policy = overLimit{policy.Default()} })
	_, confirmation := r.propose(1)
	r.entry("confirmation", confirmation).has("type", "POLICY_VIOLATION")
}

func TestSupervisionIsServedOnBothProtocols(t *testing.T) {
	r := startLine(t, 2)
	done := func(n int) string { // on the other node, which has only r1's word for who approved
		task := r.submit(strings.Replace(change(n), `"r1"`, `"r2"`, 1))
		r.resolve(task.text("confirmation-id"), "approve").ok()
		return r.await(task.text("task-id"), a2u.Completed).text("task-id")
	}
	first, second := done(1), done(2)
	r.as("reader", "", pki.ReadOnly).call("tendril-icon:undo", object(member("task-id", first))).refused(403, "access-denied")
	r.call("tendril-icon:undo", `{"tendril-icon:input":`+object(member("task-id", first))+`}`).ok().contains("tendril-icon:output")
	r.submit(words("show routes on r2")).lacks("192.0.2.1/32").contains("192.0.2.2/32")
	r.netconf().call(`<undo xmlns="urn:tendril:yang:tendril-icon"><task-id>` + second + `</task-id></undo>`).lacks("rpc-error")
	r.submit(words("show routes on r2")).lacks("192.0.2.2/32")
}

func TestPriorityOrdersTheQueue(t *testing.T) {
	began, release := make(chan uint8, 4), make(chan struct{})
	r := start(t, func(cfg *asa.Config) { cfg.Tasks.Concurrency = 1 }, thinker(func(_ context.Context, job nma.Job) nma.Outcome {
		began <- job.Intent.Priority()
		<-release
		return nma.Outcome{Summary: "done"}
	}).install)
	first := r.call("submit-intent", object(query)).ok().at("output")
	r.await(first.text("task-id"), a2u.Analyzing)
	r.get(state + "/intent=" + first.text("intent-id") + "/structured/priority").ok().equals(`{"ietf-nma-a2u:priority":5}`)
	for _, priority := range []string{"1", "10", "6"} {
		r.call("submit-intent", object(strings.Replace(query, `"type"`, `"priority":`+priority+`,"type"`, 1))).ok().has("output/state", "PENDING")
	}
	close(release)
	if order := []uint8{<-began, <-began, <-began, <-began}; !slices.Equal(order, []uint8{5, 10, 6, 1}) {
		t.Errorf("the tasks ran in the order %v", order)
	}
}

func TestRetentionDropsOnlyTheOldestFinishedWork(t *testing.T) {
	r := start(t, func(cfg *asa.Config) { cfg.Tasks.KeepTasks = 2 })
	waiting, _ := r.propose(1)
	oldest := r.submit(member("request-id", "old"), query)
	r.submit(query)
	newest := r.submit(query)
	eventually(t, func() bool { return r.tasks() == 3 })
	r.get(state+"/intent="+oldest.text("parent-intent-id")).refused(404, "invalid-value")
	r.entry("task", waiting)
	r.entry("task", newest.text("task-id"))
	r.submit(member("request-id", "old"), words("show routes"))
}

func TestAnyAgentIsReachedFromAnyNode(t *testing.T) {
	r := startLine(t, 3, thinker(func(context.Context, nma.Job) nma.Outcome { return nma.Outcome{Summary: "juggled"} }).install)
	connection := must.Get(r.lab.Client("r3"))
	defer connection.Close()
	far, ctx := a2u.NewClient(connection), t.Context()
	for skill, want := range map[string]string{"Juggle": "r1", "diagnose": "r3"} {
		if node, err := far.Find(ctx, skill); node != want {
			t.Errorf("%s is found on %q, want %s: %v", skill, node, want, err)
		}
	}
	if _, err := far.Find(ctx, "fly"); !rpc.Is(err, rpc.NotFound) {
		t.Errorf("a skill that nobody has: %v", err)
	}
	out := must.Get(far.On("r1").Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("go on")}))
	if task := must.Get(far.On("r1").Wait(ctx, out.TaskID)); task.Result.Summary != "juggled" {
		t.Errorf("got %+v", task)
	}
	check(t, r.lab.Kill(ctx, "r3"))
	if agents := must.Get(r.cbor().Agents(ctx)); len(agents) != 3 || !agents[0].Local || !agents[1].Has("query") || agents[2].Error == "" {
		t.Errorf("with r3 down the agents are %+v", agents)
	}
}
