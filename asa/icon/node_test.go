package icon_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// A domain is a ring of five whole nodes, with their ACP and task engines, on
// fake time. Of its lab it uses only the policy and the record of writes.
type domain struct {
	*lab
	nodes *testnet.Memory
}

func inDomain(t *testing.T, test func(d domain)) {
	t.Helper()
	inShape(t, "ring:5", test)
}

func inShape(t *testing.T, shape string, test func(d domain)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := domain{lab: &lab{T: t, policy: &testPolicy{settings: icon.DefaultSettings()}}}
		d.nodes = must.Get(testnet.UpInMemory(t.Context(), must.Get(topology.Load(shape)), testnet.MemoryOptions{
			Configure: func(node string, cfg *asa.Config) {
				cfg.Tools.Kernel = watchedKernel{cfg.Tools.Kernel, &process{router: &router{lab: d.lab, name: node}}}
				cfg.Gate.Policy, cfg.Agent.Agent, cfg.Tasks.Concurrency = d.policy, scripted{}, 2
			},
		}))
		defer d.nodes.Close()
		d.authority = must.Get(must.Get(statedir.Open(d.nodes.StateDir("r1"))).Authority())
		time.Sleep(5 * time.Second) // until the ACP has its spare links too
		test(d)
	})
}

// scripted takes "r2:1 r3:5" to ask for route 1 on r2 and then route 5 on r3. It
// obeys "avoiding rN", believes "rN is now rM", and never answers "hang".
type scripted struct{}

func (scripted) Skills() []a2u.Skill { return nil }

func (scripted) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	text := job.Intent.NaturalLanguage.Text
	if text == "hang" {
		<-ctx.Done()
		return nma.Outcome{}, ctx.Err()
	}
	for _, fact := range job.Knowledge {
		was, is, _ := strings.Cut(fact, " is now ")
		text = strings.ReplaceAll(text, was, is)
	}
	var steps []icon.Step
	for word := range strings.FieldsSeq(text) {
		var node, n int
		must.Get(fmt.Sscanf(word, "r%d:%d", &node, &n))
		if !slices.Contains(job.Constraints, fmt.Sprint("avoiding r", node)) {
			steps = append(steps, add(fmt.Sprint("r", node), n))
		}
	}
	job.Desk.Note(nma.Finding{Action: "look", Observation: "the evidence"})
	return nma.Outcome{Plan: new(plan(steps...))}, nil
}

func (d domain) as(id pki.Identity, node string) *rpc.Client {
	client := d.nodes.Node(node).Client(must.Get(d.authority.Issue(id)))
	d.Cleanup(func() { client.Close() })
	return client
}

func (d domain) ask(node, text string) string {
	return must.Get(a2u.NewClient(d.as(alice, node)).Submit(d.Context(), a2u.SubmitInput{Intent: a2u.Words(text)})).TaskID
}

// want returns a task once it has settled, and checks its state.
func (d domain) want(node, id string, state a2u.TaskState) a2u.Task {
	d.Helper()
	task := must.Get(a2u.NewClient(d.as(alice, node)).Wait(d.Context(), id))
	if task.State != state {
		d.Fatalf("the task is %s (%s), want %s", task.State, task.Result.Summary, state)
	}
	return task
}

func (d domain) resolve(by pki.Identity, node string, task a2u.Task, action a2u.Action) error {
	_, err := a2u.NewClient(d.as(by, node)).Resolve(d.Context(), a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: action})
	return err
}

func (d domain) order(node string, c icon.Command, o icon.Order, want icon.Result) icon.Report {
	d.Helper()
	report := must.Get(c.Send(d.Context(), d.as(alice, node), o))
	if report.Result != want {
		d.Fatalf("%s gave %+v, want %s", c, report, want)
	}
	return report
}

func TestEachKindOfCorrection(t *testing.T) {
	for name, c := range map[string]struct {
		correction icon.Correction
		writes     []string
	}{
		"a new goal":   {icon.Correction{Goal: "r5:9"}, []string{"r5+9"}},
		"a constraint": {icon.Correction{Constraint: "avoiding r2"}, []string{"r3+2"}},
		"knowledge":    {icon.Correction{Knowledge: "r2 is now r4"}, []string{"r4+1", "r3+2"}},
		"edited steps": {icon.Correction{Steps: plan(add("r3", 2), put("r2", variant(7, 1400))).Steps}, []string{"r3+2", "r2+7"}},
	} {
		t.Run(name, func(t *testing.T) {
			inDomain(t, func(d domain) {
				id := d.ask("r2", "r2:1 r3:2")
				first := d.want("r2", id, a2u.AwaitingConfirmation)
				d.order("r4", icon.Correct, icon.Order{Target: icon.Target{Task: id}, Correction: c.correction}, icon.Completed)
				second := d.want("r2", id, a2u.AwaitingConfirmation)
				if err := d.resolve(alice, "r2", first, a2u.Approve); !rpc.Is(err, rpc.Conflict) {
					d.Errorf("approving the first plan gave %v", err)
				}
				d.wantWrites()
				d.check(d.resolve(alice, "r2", second, a2u.Approve))
				d.want("r2", id, a2u.Completed)
				d.wantWrites(c.writes...)
				if both := must.Get(a2u.NewClient(d.as(alice, "r2")).Confirmations(d.Context(), a2u.Page{TaskID: id})); len(both.Entries) != 2 {
					d.Errorf("%d plans are on record, want both", len(both.Entries))
				}
			})
		})
	}
}

func TestPauseThenRedirectEndsAtTheNewGoal(t *testing.T) {
	inDomain(t, func(d domain) {
		d.rule(slowly)
		id := d.ask("r1", "r1:1 r2:2 r3:3 r4:4")
		afterSteps(2)
		d.order("r3", icon.Pause, onTask(id), icon.Completed)
		d.check(d.nodes.Restart(d.Context(), "r1"))
		d.check(d.nodes.Converge(d.Context()))
		d.order("r3", icon.Correct, icon.Order{Target: icon.Target{Task: id}, Correction: icon.Correction{Goal: "r5:5"}}, icon.Completed)
		time.Sleep(time.Minute)
		d.wantWrites("r1+1", "r2+2", "r2-2", "r1-1")
		d.order("r3", icon.Resume, onTask(id), icon.Completed)
		d.want("r1", id, a2u.Completed)
		d.wantWrites("r1+1", "r2+2", "r2-2", "r1-1", "r5+5")
	})
}

func TestAnEscalationKeepsItsContext(t *testing.T) {
	inDomain(t, func(d domain) {
		d.rule(func(icon.Question) icon.Verdict {
			return icon.Verdict{Need: icon.Need{Approvals: 1, Chain: []icon.Stage{{Approver: "overseer"}, {Approver: "alice"}, {Approver: "bob"}}}}
		})
		id := d.ask("r2", "r3:1")
		shown := func() (a2u.Task, a2u.Confirmation) {
			task := d.want("r2", id, a2u.AwaitingConfirmation)
			return task, must.Get(a2u.NewClient(d.as(bob, "r2")).Confirmation(d.Context(), task.ConfirmationID))
		}
		task, first := shown()
		d.check(d.resolve(overseer, "r2", task, a2u.Escalate))
		task, _ = shown()
		d.check(d.resolve(alice, "r2", task, a2u.Escalate))
		d.check(d.nodes.Restart(d.Context(), "r2"))
		d.check(d.nodes.Converge(d.Context()))

		task, last := shown()
		if string(last.Context) != string(first.Context) {
			d.Errorf("Bob sees %s, want %s", last.Context, first.Context)
		}
		d.wantWords(last.Summary+task.Plan[0].Observation, "escalated by alice", "the evidence")
		d.wantWrites()
		d.check(d.resolve(bob, "r2", task, a2u.Approve))
		d.want("r2", id, a2u.Completed)
		d.wantWrites("r3+1")
	})
}

func TestOneCommandStopsABusyDomain(t *testing.T) {
	inDomain(t, func(d domain) {
		d.rule(slowly)
		tasks := map[string]string{}
		for n := 1; n <= 5; n++ {
			node := fmt.Sprint("r", n)
			var steps []string
			for i := range 40 {
				steps = append(steps, fmt.Sprintf("%s:%d", node, i))
			}
			tasks[d.ask(node, strings.Join(steps, " "))] = node
			for range 4 { // two to hang, and two to queue behind them
				tasks[d.ask(node, "hang")] = node
			}
		}
		afterSteps(2)
		isolate := func(c testnet.Condition) {
			d.check(d.nodes.Impair(d.Context(), "r3", "r4", c))
			d.check(d.nodes.Impair(d.Context(), "r4", "r5", c))
			d.check(d.nodes.Converge(d.Context()))
		}
		isolate(testnet.Condition{Cut: true})
		began := time.Now()
		if r4 := outcome(d.order("r2", icon.Kill, onAll, icon.Partial), "r4"); r4.Result != icon.Unknown {
			d.Errorf("got %+v for the node that is cut off", r4)
		}
		isolate(testnet.Condition{})
		returned := time.Now()
		for id, node := range tasks {
			d.wantWords(d.want(node, id, a2u.Aborted).Result.Summary, "killed by alice")
		}
		for _, w := range d.written() {
			if w.at.After(began.Add(time.Second)) && w.node != "r4" || w.at.After(returned.Add(time.Second)) {
				d.Errorf("%s wrote %s after the stop", w.node, w.at.Sub(began))
			}
		}
	})
}

func TestAPlanThatCutsANodeOffTheACPReverts(t *testing.T) {
	inDomain(t, func(d domain) {
		id := d.ask("r1", "r3:1")
		d.want("r1", id, a2u.AwaitingConfirmation)
		both := plan(icon.Step{Node: "r3", Action: linux.SetLinkUp("eth1", false)}, icon.Step{Node: "r3", Action: linux.SetLinkUp("eth2", false)})
		before := must.Get(d.nodes.Kernel("r3").Snapshot(d.Context(), linux.Kinds()...))
		d.order("r1", icon.Correct, icon.Order{Target: icon.Target{Task: id}, Correction: icon.Correction{Steps: both.Steps}}, icon.Completed)
		for _, approver := range []pki.Identity{alice, bob} {
			d.check(d.resolve(approver, "r1", d.want("r1", id, a2u.AwaitingConfirmation), a2u.Approve))
		}
		d.wantWords(d.want("r1", id, a2u.Failed).Result.Summary, "step s2 on r3", "nothing of the plan remains")
		if changed := before.Compare(must.Get(d.nodes.Kernel("r3").Snapshot(d.Context(), linux.Kinds()...))); len(changed) > 0 {
			d.Errorf("r3 still differs by %v", changed)
		}
	})
}

func TestAStopIsRelayedThroughALargeDomain(t *testing.T) {
	inShape(t, "grid:5x4", func(d domain) {
		id := d.ask("r20", "hang")
		began := time.Now()
		report := d.order("r8", icon.Pause, onAll, icon.Completed)
		if far := outcome(report, "r20"); len(report.Nodes) != 20 || len(far.Tasks) != 1 || far.Before != icon.Running || far.After != icon.Paused {
			d.Errorf("got %d answers, and %+v from r20", len(report.Nodes), far)
		}
		if took := time.Since(began); took > time.Second {
			d.Errorf("the order took %s of fake time, so the relays failed", took)
		}

		// The ACP has yet to notice that r13 is gone, and still routes through it.
		d.check(d.nodes.Kill(d.Context(), "r13"))
		for _, o := range d.order("r8", icon.Kill, onAll, icon.Partial).Nodes {
			if o.Applied == (o.Node == "r13") {
				d.Errorf("got %+v", o)
			}
		}
		d.want("r20", id, a2u.Aborted)
	})
}
