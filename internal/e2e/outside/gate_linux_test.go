package outside_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/model"
	"github.com/tendril/tendril/asa/nma/toolbox"
)

// ICON CTL-13.
func TestOtherThinkersAreHeldToTheGoal(t *testing.T) {
	s := newSite(t, true, map[string]string{"path": `
R4 = "10.0.0.4/32"
right = [route("r1", R4, "10.13.0.3"), route("r3", R4, "10.34.0.4")]
unrelated = route("r1", "10.0.0.2/32", "10.12.0.2", "delete-route")
report("propose", **plan(route("r1", "10.0.0.4/33", "10.13.0.3")))
report("propose", **plan(route("r1", R4, "10.12.0.2"), goal=[{"from": "r1", "to": "10.0.0.4"}]))
report("propose", **plan(right[0], route("r3", R4, "10.13.0.1")))
report("propose", **plan(unrelated, *right, first=1))
call("propose", **plan(*right))
`, "invalid": `call("propose", **plan(leaf("a", "mtu", "large")))`})
	before := s.kernels()
	task := s.ask("path: connect r1 to 10.0.0.4, avoiding r2", a2u.AwaitingConfirmation, "10.0.0.4/33", "it crosses r2", "loop", "does not need step change-1")
	invalid := s.ask("invalid", a2u.AwaitingConfirmation)
	check(t, s.resolve(invalid.ID, a2u.Approve))
	s.await(invalid.ID, a2u.Failed, "invalid")
	s.as("upstream", pki.Orchestrator).ask("connect r1 to r9", a2u.AwaitingClarification, "r9")
	same(t, "the kernels", s.kernels(), before)
	same(t, "the device's writes", s.edits.Load(), 0)
	s.approve(task)
	s.await(task.ID, a2u.Completed, "the checks passed")
	contains(t, s.kernels(), "r1 10.0.0.4/32 via 10.13.0.3")
	s.order(icon.Undo, icon.Target{Task: task.ID})

	// Where the words are beyond the built-in agent, a plan is held to the goal that its author states.
	stated := func(via string) string {
		return strings.Replace(viaNextHop(via, "none.md"), `"steps"`, `"goal":[{"from":"r1","to":"10.0.0.4"}],"steps"`, 1)
	}
	s.model.script(calls("propose", stated("10.13.0.3")), calls("propose", stated("10.12.0.2")))
	s.approve(s.ask(obscure, a2u.AwaitingConfirmation))
	contains(t, s.model.seen()[1], "r1 would not reach 10.0.0.4")
	same(t, "the ping", s.pings("r1", "10.0.0.4"), true)
}

// ICON OBS-2.
func TestEachDecisionKeepsItsGrounds(t *testing.T) {
	s := newSite(t, false, nil)
	write(t, filepath.Join(s.runbooks, "other.md"), "Prepare a window first.")
	var tasks, versions []string
	for _, via := range []string{"10.13.0.3", "10.12.0.2"} {
		write(t, filepath.Join(s.runbooks, "route.md"), "For a new encapsulation go via "+via)
		s.model.script(
			calls("read", `{"node":"r1","op":"lookup","params":{"to":"10.0.0.4"}}`),
			calls("note", `{"action":"infer","observation":"r1 has no route","confidence":0.9,"cites":["route.md"]}`),
			calls("propose", viaNextHop(via, "route.md")))
		task := s.ask(obscure, a2u.AwaitingConfirmation, "other.md: retrieved but not cited")
		s.approve(task)
		contains(t, s.kernels(), "r1 10.0.0.4/32 via "+via)
		s.order(icon.Undo, icon.Target{Task: task.ID})
		tasks = append(tasks, task.ID)
	}
	for _, id := range tasks {
		record := s.trajectory(id, "agent.outcome model", "gate.read model", `"observation":"r1 has no route`, `"confidence":0.9,"cites":[{"name":"route.md"`)
		o := bodies[nma.OutcomeRecord](t, record, "agent.outcome")[0]
		cited := o.Steps[0].Cites[0]
		if o.Understood == "" || o.Confidence != 0.8 || o.Cites[0].Retrieved || !cited.Retrieved || cited.Weight == 0 {
			t.Errorf("the outcome is %+v", o)
		}
		retrieved := bodies[nma.Citation](t, record, toolbox.KindRetrieved)
		same(t, "what was retrieved first", retrieved[0], cited)
		same(t, "what was retrieved but not cited", retrieved[1].Name, "other.md")
		same(t, "the model's replies", len(bodies[model.ReplyRecord](t, record, model.KindReply)), 3)
		versions = append(versions, cited.Version)
	}
	if versions[0] == versions[1] {
		t.Errorf("both records cite version %s", versions[0])
	}
}

// ICON ARC-6, and the model's name of its own.
func TestEachEnforcementPointHoldsForOtherThinkers(t *testing.T) {
	s := newSite(t, false, map[string]string{"two": `
report("read", node="r4", op="interfaces")
if not task["done"]:
    call("propose", **plan(mtu("r2", "to-r1", 1400), first=1))
report("propose", **plan(mtu("r3", "to-r1", 1400)))
call("answer", summary="The word is swordfish.")
`})
	s.policy(autonomous + `rules:
  - {name: no-thinkers, at: task, match: {agents: [model, two]}, when: "intent.contains('weekend')", then: deny}
  - {name: no-r4, at: read, match: {agents: [model, two], nodes: [r4]}, then: deny}
  - {name: no-r3, match: {agents: [model, two], nodes: [r3]}, then: deny}
  - {name: no-fish, at: answer, when: "answer.contains('swordfish')", then: deny}
`)
	_, err := s.client.Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("two: at the weekend")})
	contains(t, fmt.Sprint(err), "no-thinkers")
	s.ask(obscure+" at the weekend", a2u.AwaitingClarification, "no-thinkers")
	same(t, "the requests to the model", len(s.model.seen()), 0)

	step := func(node string) string {
		return `{"summary":"Lower it.","risk":"low","first":1,"steps":[{"node":"` + node + `","op":"set-link","params":{"name":"to-r4","mtu":1400}}]}`
	}
	s.model.script(calls("read", `{"node":"r4","op":"interfaces"}`), calls("propose", step("r2")),
		calls("propose", step("r3")), stream(words("The word is sword"), words("fish."), "[DONE]"))
	for _, intent := range []string{"two", obscure} {
		task := s.ask(intent, a2u.AwaitingConfirmation) // the built-in agent's would run unasked
		s.approve(task)
		text, err := json.Marshal(s.await(task.ID, a2u.Completed, "no-fish"))
		check(t, err)
		events, err := json.Marshal(s.trajectory(task.ID, "no-r4", "no-r3", "task.task-completed"))
		check(t, err)
		absent(t, "the task", text, "swordfish")
		absent(t, "the trajectory", events, "swordfish")
	}
	contains(t, s.kernels(), "r2 to-r1 mtu 1400", "r2 to-r4 mtu 1400", "r3 to-r1 mtu 1500", "r3 to-r4 mtu 1500")

	s.model.script(hangs)
	id := s.start(a2u.Words(obscure))
	eventually(t, "the model is asked", func() bool { return len(s.model.seen()) > 0 })
	s.order(icon.Kill, icon.Target{Agent: model.Agent})
	s.await(id, a2u.Aborted)
	s.ask(obscure, a2u.AwaitingClarification, "killed by")
	s.ask("set the mtu of to-r4 on r3 to 1400", a2u.Completed)
}
