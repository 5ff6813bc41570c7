package cluster_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/shared/etcd/etcdtest"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// oneAtATime makes a plan that is taken over need the very seat that it had.
const oneAtATime = "limits: {global: {tasks: 1}}\n"

func (d *domain) wantPolicy(node, document string) {
	d.Helper()
	if got := must.Get(policy.OpShow.Call(d.Context(), d.clients[node], struct{}{})).Document; got != document {
		d.Errorf("%s has the policy %q, want %q", node, got, document)
	}
}

func (d *domain) order(node string, command icon.Command, o icon.Order) icon.Report {
	return must.Get(command.Op().Call(d.Context(), d.clients[node], o))
}

// prepareAs asks the router's gate for leave to run a plan, with a supervisor's own certificate.
func (d *domain) prepareAs(node string, review icon.Review) error {
	type request struct{ Review icon.Review }
	client := d.Node(router).Client(must.Get(must.Get(statedir.Open(d.StateDir(node))).Keyring()).Node())
	defer client.Close()
	_, err := rpc.Op[request, struct{}]("tendril-gate:prepare").Call(d.Context(), client, request{review})
	return err
}

// ICON CTL-15.
func TestTheLeaderDiesAfterAStepIsAppliedAndBeforeItIsRecorded(t *testing.T) {
	t.Parallel()
	d := newDomain(t).grow()
	running, waiting, paused := d.propose("1 2 3"), d.propose("4"), d.propose("5")
	d.atLeader("apply policy", func(ctx context.Context, c *rpc.Client) error {
		_, err := policy.OpApply.Call(ctx, c, policy.ApplyInput{Document: oneAtATime})
		return err
	})
	d.order(d.leader(), icon.Pause, icon.Order{Target: icon.Target{Task: paused.ID}})
	written, release := d.holdNextWrite()
	d.approve(running)
	<-written

	old, began := d.leader(), time.Now()
	must.Do(d.etcd.Freeze(0, true)) // a member of etcd goes with it, and the one that all were using
	d.crash(old)
	next := d.leader(old)
	t.Logf("%s took over from %s in %v", next, old, time.Since(began))
	release()
	d.wantState(next, running, a2u.Completed)
	d.wantWrites("+1 +2 +3")
	d.wantPolicy(next, oneAtATime)

	d.approve(paused)
	if again := d.propose("4"); again.ID != waiting.ID || again.ConfirmationID != waiting.ConfirmationID {
		t.Errorf("a repeated request gave %s, and at first %s", again.ConfirmationID, waiting.ConfirmationID)
	}
	d.approve(waiting)
	d.wantState(next, waiting, a2u.Completed)
	d.wantWrites("+1 +2 +3 +4")
	d.order(d.leader(), icon.Resume, icon.Order{Target: icon.Target{Task: paused.ID}})
	d.wantState(next, paused, a2u.Completed)

	if report := d.order(d.leader(), icon.Undo, icon.Order{Target: icon.Target{Task: running.ID}}); !report.Applied {
		t.Errorf("the undo of an inherited task: %+v", report)
	}
	d.links[old].Cut(false)
	d.part()
	d.restart(old)
	d.wantState(old, running, a2u.Completed)
	d.wantWrites("+1 +2 +3 +4 +5 -3 -2 -1")
}

// The router stays on the old leader's side, so it hears of no later term.
func TestALeaderThatIsCutOffCausesNoWrite(t *testing.T) {
	t.Parallel()
	d := newDomain(t).grow()
	running, waiting := d.propose("1 2 3"), d.propose("4")
	written, release := d.holdNextWrite()
	d.approve(running)
	<-written

	old := d.leader()
	d.links[old].Cut(true)
	d.part(old, router)
	release()
	d.await("another leads, and the old one has given up", func() bool {
		return !d.status(old).Leading && slices.ContainsFunc(supervisors, func(name string) bool { return d.status(name).Leading })
	})
	if err := approve(t.Context(), d.clients[old], waiting); err == nil {
		t.Error("the deposed leader took an approval")
	}
	if _, err := policy.OpApply.Call(t.Context(), d.clients[old], policy.ApplyInput{Document: oneAtATime}); err == nil {
		t.Error("the deposed leader took a policy")
	}
	d.wantWrites("+1")
	d.wantPolicy(router, "")

	d.links[old].Cut(false)
	d.part()
	d.wantState(old, running, a2u.Completed)
	d.wantWrites("+1 +2 +3")

	// One that can reach etcd but no node makes way too.
	old = d.leader()
	d.part(old)
	next := d.leader(old)

	// A gate that knows the new term takes the task from nobody else. The leader lacks only an approval.
	d.part()
	var review icon.Review
	must.Do(json.Unmarshal(must.Get(a2u.NewClient(d.clients[next]).Confirmation(t.Context(), waiting.ConfirmationID)).Context, &review))
	d.await("the gate tells the leader from the others", func() bool {
		leader := d.leader()
		return !slices.ContainsFunc(supervisors, func(name string) bool {
			err := d.prepareAs(name, review)
			return (name == leader) != (icon.Code(err) == icon.CodeNeedsApproval) || (name != leader) != strings.Contains(err.Error(), "follows another")
		})
	})
	d.approve(waiting)
	d.wantState(d.leader(), waiting, a2u.Completed)
	d.wantWrites("+1 +2 +3 +4")
}

func TestAPersonStopsAndUndoesWithEtcdAndEverySupervisorDown(t *testing.T) {
	t.Parallel()
	d := newDomain(t).grow()
	done, waiting := d.propose("1 2"), d.propose("3")
	d.approve(done)
	d.wantState(d.leader(), done, a2u.Completed)
	for _, name := range supervisors {
		d.crash(name)
	}
	for _, o := range []struct {
		icon.Command
		icon.Target
	}{{icon.Undo, icon.Target{Task: done.ID}}, {icon.Pause, icon.Target{All: true}}} {
		report := d.order(router, o.Command, icon.Order{Target: o.Target, TimeoutSeconds: 1})
		if !slices.ContainsFunc(report.Nodes, func(n icon.Outcome) bool { return n.Node == router && n.Applied }) {
			t.Errorf("%s: %+v", o.Command, report)
		}
	}
	d.wantWrites("+1 +2 -2 -1")

	// A supervisor starts with etcd still away, and says so.
	d.part()
	d.restart("r2")
	d.await("r2 names its trouble", func() bool { return strings.Contains(d.status("r2").Trouble, "etcd") })
	d.links["r2"].Cut(false)
	d.approve(waiting)
	d.await("the stop holds the plan", func() bool {
		task := must.Get(a2u.NewClient(d.clients["r2"]).Task(t.Context(), waiting.ID))
		return strings.Contains(string(must.Get(json.Marshal(task))), "paused")
	})
	d.wantWrites("+1 +2 -2 -1")
	d.order("r2", icon.Resume, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 1})
	d.wantState("r2", waiting, a2u.Completed)
}

func TestFromOneSupervisorToThreeAndBack(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	ctx := t.Context()
	revoke := func(name string) func(context.Context, *rpc.Client) error {
		return func(ctx context.Context, c *rpc.Client) error {
			_, err := membership.OpRevoke.Call(ctx, c, membership.RevokeInput{Name: name})
			return err
		}
	}
	must.Get(policy.OpApply.Call(ctx, d.clients["r1"], policy.ApplyInput{Document: oneAtATime}))
	alice := must.Get(membership.Issue(ctx, d.clients["r1"], membership.IssueInput{Identity: pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.ReadOnly}}}, t.TempDir()))
	if _, err := membership.OpAddSupervisor.Call(ctx, d.clients["r1"], membership.AddSupervisorInput{Node: "r2"}); err == nil || !strings.Contains(err.Error(), "need etcd") {
		t.Errorf("a second supervisor with no etcd: %v", err)
	}
	d.grow()

	// What the first supervisor knew outlives it, and another signs in its place.
	d.crash("r1")
	leader := d.leader("r1")
	d.wantPolicy(leader, oneAtATime)
	d.atLeader("revoke alice", revoke("alice"))
	asAlice := d.Node(router).Client(must.Get(pki.ReadCredential(alice.CertificateFile, alice.KeyFile)))
	defer asAlice.Close()
	d.await("the router refuses alice", func() bool {
		_, err := policy.OpShow.Call(ctx, asAlice, struct{}{})
		return err != nil && strings.Contains(err.Error(), "revoked")
	})
	if _, _, err := must.Get(must.Get(statedir.Open(d.StateDir("r1"))).Authority()).Revoke("operator"); err == nil {
		t.Error("a stopped supervisor changed its copy of the ledger")
	}
	if err := revoke(leader)(ctx, d.clients[leader]); err == nil {
		t.Error("the leader revoked itself")
	}
	d.atLeader("revoke r1", revoke("r1"))

	// Without etcd, one of two must not lead. The last one may.
	copied := d.propose("2")
	d.wantState("r3", copied, a2u.AwaitingConfirmation)
	links := d.links["r3"]
	delete(d.links, "r3")
	d.restart("r3")
	if s := d.status("r3"); s.Leading || !strings.Contains(s.Trouble, "etcd.endpoints") {
		t.Errorf("with no etcd: %+v", s)
	}
	if err := approve(ctx, d.clients["r3"], copied); err == nil || !strings.Contains(err.Error(), "supervisor that leads") {
		t.Errorf("an approval of its copy of a task gave %v", err)
	}
	d.links["r3"] = links
	d.restart("r3")
	must.Do(d.Kill(ctx, "r2"))
	d.leader("r2")
	d.atLeader("revoke r2", revoke("r2"))
	task := d.propose("1")
	delete(d.links, "r3")
	d.etcd.Close()
	d.restart("r3")
	d.approve(task)
	d.wantState("r3", task, a2u.Completed)
	d.wantPolicy("r3", oneAtATime)
	if err := revoke("r3")(ctx, d.clients["r3"]); err == nil {
		t.Errorf("the last supervisor was revoked: %v", err)
	}
}

func TestASupervisorFillsAnEmptyEtcd(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	onEtcd := func() {
		d.links["r1"] = must.Get(d.etcd.NewLink(delay))
		t.Cleanup(d.links["r1"].Close)
		d.restart("r1")
	}
	onEtcd()
	d.atLeader("apply policy", func(ctx context.Context, c *rpc.Client) error {
		_, err := policy.OpApply.Call(ctx, c, policy.ApplyInput{Document: oneAtATime})
		return err
	})
	lost, before := d.propose("1"), d.status("r1").Term

	d.etcd.Close()
	d.etcd = must.Get(etcdtest.Start(t.Context(), need.Program(t, "etcd"), t.TempDir()))
	t.Cleanup(d.etcd.Close)
	onEtcd()
	d.await("the router follows a later term", func() bool { return d.status(router).Term > before })
	d.wantState("r1", lost, a2u.Failed)
	d.wantPolicy("r1", oneAtATime)
	d.atLeader("the CA knows its members", func(ctx context.Context, c *rpc.Client) error {
		_, err := membership.OpRevoke.Call(ctx, c, membership.RevokeInput{Name: "r3"})
		return err
	})
}
