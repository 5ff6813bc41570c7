package scriptlab

import (
	"context"
	"fmt"
	"net/netip"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

// A Script is what an agent does for one task.
type Script func(context.Context, nma.Job) (nma.Outcome, error)

// Intent returns an intent, with any further words, for which any node's agent follows the script.
func (l *Lab) Intent(s Script, words ...string) a2u.Intent {
	n := l.asked.Add(1)
	l.scripts.Store(n, s)
	return a2u.Words(strings.Join(append([]string{fmt.Sprint("script ", n)}, words...), " "))
}

type agent struct{ lab *Lab }

func (agent) Skills() []a2u.Skill { return nil }

// Think does not understand other words, which therefore go to the node's model if it has one.
func (a agent) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	var n int64
	_, _ = fmt.Sscanf(job.Intent.NaturalLanguage.Text, "script %d", &n) // no script has the number 0
	if s, ok := a.lab.scripts.Load(n); ok {
		return s.(Script)(ctx, job)
	}
	return nma.Outcome{Question: "What do you mean?"}, nil
}

// A Task is one that runs on a node of the lab.
type Task struct {
	ID, Node string
	lab      *Lab
}

// Task returns a task by its ID.
func (l *Lab) Task(node, id string) Task { return Task{id, node, l} }

// As returns a client of the task's node.
func (t Task) As(who pki.Credential) *a2u.Client { return a2u.NewClient(t.lab.As(who, t.Node)) }

// SubmitAs has someone send an intent to a node.
func (l *Lab) SubmitAs(who pki.Credential, node string, intent a2u.Intent) (Task, error) {
	out, err := a2u.NewClient(l.As(who, node)).Submit(l.Context(), a2u.SubmitInput{Intent: intent})
	return l.Task(node, out.TaskID), err
}

// Submit has Alice send an intent to a node.
func (l *Lab) Submit(node string, intent a2u.Intent) Task {
	return must.Get(l.SubmitAs(l.Alice, node, intent))
}

// Run has a node's agent follow a script.
func (l *Lab) Run(node string, s Script) Task { return l.Submit(node, l.Intent(s)) }

// Propose is [ProposePlan] for a plan of low risk and full confidence.
func Propose(steps ...icon.Step) Script {
	return ProposePlan(icon.Plan{Steps: steps, Risk: icon.Low, Confidence: 1})
}

// ProposePlan returns a script that proposes a plan and claims success. Its steps
// are named s1 and so on, and those that are probes become its checks.
func ProposePlan(plan icon.Plan) Script {
	steps := plan.Steps
	plan.Steps = nil
	for i, s := range steps {
		if s.ID = fmt.Sprint("s", i+1); s.Op == "probe" {
			plan.Checks = append(plan.Checks, s)
		} else {
			plan.Steps = append(plan.Steps, s)
		}
	}
	return func(context.Context, nma.Job) (nma.Outcome, error) {
		return nma.Outcome{Summary: "This works.", Plan: &plan}, nil
	}
}

// Ends waits until the task ends or needs a person, and requires a state and a summary.
func (t Task) Ends(state a2u.TaskState, saying ...string) a2u.Task {
	t.lab.Helper()
	ctx, cancel := context.WithTimeout(t.lab.Context(), patience)
	defer cancel()
	got, err := t.As(t.lab.Alice).Wait(ctx, t.ID)
	if err != nil || got.State != state {
		t.lab.Fatalf("the task is %s (%s; %v), want %s", got.State, got.Result.Summary, err, state)
	}
	t.lab.Says(got.Result.Summary, saying...)
	return got
}

// Review requires the task to wait for a person, and returns what that is asked to approve.
func (t Task) Review() (review icon.Review) {
	t.lab.Helper()
	id := t.Ends(a2u.AwaitingConfirmation).ConfirmationID
	t.lab.Check(json.Unmarshal(must.Get(t.As(t.lab.Alice).Confirmation(t.lab.Context(), id)).Context, &review))
	return review
}

// Waits requires the task to wait for a person, for a reason that says some things.
func (t Task) Waits(saying ...string) Task {
	t.lab.Helper()
	t.lab.Says(t.Review().Verdict.Reason, saying...)
	return t
}

// Resolve has someone answer the task's confirmation.
func (t Task) Resolve(who pki.Credential, in a2u.ResolveInput) error {
	t.lab.Helper()
	in.ConfirmationID = t.Ends(a2u.AwaitingConfirmation).ConfirmationID
	_, err := t.As(who).Resolve(t.lab.Context(), in)
	return err
}

// Approved has Alice approve the task's plan.
func (t Task) Approved() Task {
	t.lab.Helper()
	t.lab.Check(t.Resolve(t.lab.Alice, a2u.ResolveInput{Action: a2u.Approve}))
	return t
}

// Route is a step that adds a route to 192.0.2.host.
func Route(node string, host byte) icon.Step {
	to := netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, host}), 32)
	return icon.Step{Node: node, Action: linux.AddRoute(linux.Route{Destination: to, Link: linux.Loopback})}
}

// Probe is a check on the simulated kernel that passes or fails.
func Probe(node string, passes bool) icon.Step {
	params := map[bool]string{true: `{"to":"127.0.0.1"}`, false: `{"to":"198.51.100.1"}`}[passes]
	return icon.Step{Node: node, Action: icon.Action{Tool: "linux", Op: "probe", Params: []byte(params)}}
}
