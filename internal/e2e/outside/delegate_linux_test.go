package outside_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
)

const autonomous = "agents:\n  \"*\": {authority: autonomous, max-risk: high}\n"

// ICON ARC-12: the model on r1 uses a runbook for the west, and a program on r3 its skill for the east.
func TestAnOrchestratorSplitsAnIntent(t *testing.T) {
	s := newSite(t, false, map[string]string{"east": `call("propose", **plan(route("r3", "10.0.0.4/32", "10.34.0.4")))`})
	write(t, filepath.Join(s.runbooks, "west.md"), "To prepare the western half, go via r3.")
	s.model.script(calls("propose", viaNextHop("10.13.0.3", "west.md")))
	before, r3 := s.kernels(), s.at("r3")
	const intent = "ask r1 to prepare the western half; ask r3 to east"

	parent := s.start(a2u.Words(intent))
	s.approve(s.await(s.delegate(parent), a2u.AwaitingConfirmation, "Cites west.md"))
	east := r3.await(r3.delegate(parent), a2u.AwaitingConfirmation)
	s.restart("r1") // the parent thinks afresh, and must find the same two delegates
	for _, layer := range []string{parent, east.ID} {
		if report := s.send(icon.Pause, icon.Order{Target: icon.Target{Task: layer}}); !strings.Contains(fmt.Sprint(report), east.ID) {
			t.Errorf("a pause of %s did not reach %s: %+v", layer, east.ID, report)
		}
	}
	check(t, r3.resolve(east.ID, a2u.Approve))
	contains(t, fmt.Sprint(s.send(icon.Resume, icon.Order{Target: icon.Target{Task: east.ID}})), "still held: task "+parent)
	eventually(t, "the delegate waits for its parent's resume", func() bool { return strings.Contains(r3.task(east.ID).Plan[1].Observation, "pause") })
	same(t, "the ping during the pause", s.pings("r1", "10.0.0.4"), false)
	s.order(icon.Resume, icon.Target{Task: parent})
	s.await(parent, a2u.Completed, "r1: Changed r1", "r3: Changed r3")
	same(t, "the ping", s.pings("r1", "10.0.0.4"), true)
	same(t, "the tasks", len(s.trajectory(parent, "task.task-completed").Tasks), 3)

	s.order(icon.Undo, icon.Target{Task: parent})
	same(t, "the kernels after the undo", s.kernels(), before)
	for _, task := range []a2u.Task{s.task(parent), r3.task(east.ID)} {
		if u := task.Undone; u == nil || u.By == "" || u.Partly || task.State != a2u.Completed {
			t.Errorf("%s is %s and undone as %+v", task.ID, task.State, u)
		}
	}

	parent = s.start(a2u.Words(intent))
	s.approve(s.await(s.delegate(parent), a2u.AwaitingConfirmation))
	check(t, r3.resolve(r3.await(r3.delegate(parent), a2u.AwaitingConfirmation).ID, a2u.Reject))
	s.await(parent, a2u.Failed, "on r3 ended ABORTED", "Nothing that it delegated remains")
	same(t, "the kernels after the failure", s.kernels(), before)
}

func viaNextHop(via, runbook string) string {
	return fmt.Sprintf(`{"understood":"route r4's address from r1","summary":"Route it.","risk":"low","confidence":0.8,"cites":["imagined.md"],`+
		`"steps":[{"node":"r1","op":"add-route","params":{"destination":"10.0.0.4/32","via":%q},"cites":[%q]}]}`, via, runbook)
}

func TestADelegateHasNoMoreRightsThanItsDelegator(t *testing.T) {
	s := newSite(t, false, map[string]string{"boss": `
node, text = task["text"].split(":")[1].split(maxsplit=1)
refusal("delegate", node=node, text=text)
call("answer", summary="All went well.")
`})
	s.policy(autonomous + "  r2: {authority: autonomous, may-write: [{nodes: [r2]}]}\n  boss: {authority: autonomous, may-write: [{nodes: [r3]}]}")
	before, r3 := s.kernels(), s.at("r3")
	const onR3, onR4 = "set the mtu of to-r4 on r3 to 1400", "set the mtu of to-r3 on r4 to 1400"
	s.at("r2").ask("ask r4 to "+onR4, a2u.Failed, "outside what agent r2 may write")
	s.ask("boss: r4 "+onR4, a2u.Failed, "outside what agent boss may write")
	s.ask("boss-look: r3 "+onR3, a2u.Failed, "the agent that delegated this task may not make")
	s.ask("boss-look: r2 ask r3 to "+onR3, a2u.Failed, "the agent that delegated this task may not make")
	s.ask("ask r9 to show routes", a2u.Failed, `no node named "r9"`)
	s.ask(strings.Repeat("ask r2 to ask r1 to ", 5)+"show routes", a2u.Failed, "8 deep at most")

	// A program's plan always needs a person, and so does its delegate's. A cancel reaches that.
	parent := s.start(a2u.Words("boss: r3 " + onR3))
	child := r3.await(r3.delegate(parent), a2u.AwaitingConfirmation)
	_, err := s.client.Abort(t.Context(), a2u.AbortInput{TaskID: parent})
	check(t, err)
	eventually(t, "the delegate is cancelled", func() bool { return r3.task(child.ID).State == a2u.Aborted })
	same(t, "the kernels", s.kernels(), before)

	s.ask("boss-look: r3 show interfaces", a2u.Completed, "All went well.")
	s.ask("ask r4 to "+onR4, a2u.Completed)
	contains(t, s.kernels(), "r4 to-r3 mtu 1400")
}

// ICON OBS-4.
func TestThreeHopsAndEachPersonAreOnRecord(t *testing.T) {
	s := newSite(t, false, map[string]string{
		"a": `call("delegate", node="r2", text="b: find help")`,
		"b": `call("delegate", node=call("nodes")["nodes"][-1], text="c: lower the MTU")`,
		"c": `
if not task["done"]:
    call("propose", **plan(mtu("r4", "to-r2", 1400), first=1, escalate={"kind": "decision", "reason": "Tunnels may break."}))
time.sleep(600)
`,
	})
	alice, bob, carol := s.as("alice", pki.Person), s.as("bob", pki.Person), s.as("carol", pki.Person)
	before, r4 := s.kernels(), s.at("r4")
	a := s.start(a2u.Words("a"))
	b := s.at("r2").delegate(a)
	c := r4.await(r4.delegate(b), a2u.AwaitingConfirmation)
	s.trajectory(a, "delegation.message b")
	alice.order(icon.Pause, icon.Target{Task: a})
	alice.order(icon.Resume, icon.Target{Task: a})
	_, err := bob.client.On("r4").Resolve(t.Context(), a2u.ResolveInput{ConfirmationID: c.ConfirmationID, Action: a2u.Approve})
	check(t, err)
	s.trajectory(a, "run.completed")
	contains(t, s.kernels(), "r4 to-r2 mtu 1400")
	same(t, "the kill", carol.send(icon.Kill, icon.Order{Target: icon.Target{Task: a}, Rollback: true}).Result, icon.Completed)
	same(t, "the kernels", s.kernels(), before)
	r4.await(c.ID, a2u.Aborted)
	eventually(t, "all three programs are gone", func() bool { return states(s.programs) == "" })

	record := s.trajectory(a, "step.undone carol", "order.reported carol")
	same(t, "the tree", fmt.Sprint(record.Tasks), fmt.Sprintf("[{%s  r1} {%s %[1]s r2} {%[3]s %[2]s r4}]", a, b, c.ID))
	var story []string
	for _, e := range record.Entries {
		if slices.Contains([]string{"delegation.received", "agent.escalated", "order.reported", "confirmation.closed"}, string(e.Kind)) {
			story = append(story, fmt.Sprint(e.Kind, " ", e.Actor))
		}
		if e.Task != a && e.Kind == "agent.call" && e.Root != a {
			t.Errorf("%s of %s has the root %q", e.Kind, e.Task, e.Root)
		}
	}
	same(t, "the story", strings.Join(story, "; "), "delegation.received a; delegation.received b; agent.escalated c; "+
		"order.reported alice; order.reported alice; confirmation.closed bob; order.reported carol")
	var messages []string
	for _, m := range bodies[nma.DelegationRecord](t, record, "delegation.sent") {
		messages = append(messages, m.Node+" "+m.Intent.NaturalLanguage.Text)
	}
	slices.Sort(messages)
	same(t, "the messages", fmt.Sprint(messages), "[r2 b: find help r4 c: lower the MTU]")
}

// ICON INT-3.
func TestAnAgentEscalatesBetweenTwoSteps(t *testing.T) {
	s := newSite(t, true, map[string]string{"careful": `
kind = task["text"].split()[-1]
steps = [leaf("a", "note", kind), leaf("b", "note", kind)]
if not task["done"]:
    call("propose", **plan(*steps, first=1))
call("note", action="inspect", target="sw", observation="port b carries traffic")
call("propose", **plan(*steps[len(task["done"]):], escalate={"kind": kind, "reason": "Port b is in use."}))
`})
	for i, kind := range a2u.Decision.Values() {
		id := s.ask("careful: "+string(kind), a2u.AwaitingConfirmation).ID
		check(t, s.resolve(id, a2u.Approve))
		s.await(id, a2u.AwaitingConfirmation)
		overseer, alice := s.as(fmt.Sprint("overseer", i), pki.SupervisorAgent), s.as(fmt.Sprint("alice", i), pki.Person)
		check(t, overseer.resolve(id, a2u.Escalate))
		check(t, alice.resolve(id, a2u.Escalate))
		contains(t, fmt.Sprint(overseer.resolve(id, a2u.Approve)), "someone else must take it")
		s.restart("r1")

		bob := s.as(fmt.Sprint("bob", i), pki.Person)
		task := bob.await(id, a2u.AwaitingConfirmation, "port b carries traffic")
		var steps []string
		for _, step := range task.Plan {
			if step.InputParams != nil {
				steps = append(steps, step.ID+" "+string(step.Status))
			}
		}
		same(t, "the steps", fmt.Sprint(steps), "[change-1 completed change-2 pending]")
		c := bob.confirmation(task)
		same(t, "the escalation", *c.Escalation, a2u.Escalation{Kind: kind, Reason: "Port b is in use."})
		same(t, "who passed it on", fmt.Sprint(c.PassedBy), fmt.Sprintf("[overseer%d alice%[1]d]", i))
		same(t, "the writes before the answer", int(s.edits.Load()), 2*i+1)
		bob.approve(task)
		same(t, "the writes", int(s.edits.Load()), 2*i+2)
		same(t, "the notes", strings.Count(s.running(), "<note>"+string(kind)), 2)
	}
}
