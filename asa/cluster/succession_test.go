package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/shared/etcd"
	"github.com/tendril/tendril/internal/shared/etcd/etcdtest"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// store returns the keys of the domain in etcd, with their prefix.
func (d *domain) store() *etcd.Store {
	return must.Get(etcd.Open(d.etcd.Endpoints, d.etcd.TLS, "/tendril/"))
}

func (d *domain) stored(part string) (entries []shared.Entry) {
	s := d.store()
	defer s.Close()
	d.retry("read etcd", func(ctx context.Context) (err error) {
		entries, err = s.List(ctx, "")
		return err
	})
	return slices.DeleteFunc(entries, func(e shared.Entry) bool { return !strings.Contains(e.Key, part) })
}

func (d *domain) issue(name string, role pki.Role) pki.Credential {
	in := membership.IssueInput{Identity: pki.Identity{Name: name, Kind: pki.Person, Roles: []pki.Role{role}}}
	files := must.Get(membership.Issue(d.Context(), d.clients["r1"], in, d.TempDir()))
	return must.Get(pki.ReadCredential(files.CertificateFile, files.KeyFile))
}

// ICON CTL-15 (f). The leader's wires are cut before its last answers, so that nothing can follow them.
func TestWhatTheLeaderAcknowledgedOutlivesIt(t *testing.T) {
	t.Parallel()
	const secret = "s3cr3t-of-the-test"
	d := newDomain(t)
	validator := d.issue("vera", pki.Validate)
	d.grow()
	earlier := d.propose("1")
	d.approve(earlier)
	d.wantState(d.leader(), earlier, a2u.Completed)
	d.atLeader("apply policy", func(ctx context.Context, c *rpc.Client) error {
		_, err := policy.OpApply.Call(ctx, c, policy.ApplyInput{Document: "rules: [{name: checked, need: {duties: [validate]}}]\n"})
		return err
	})
	task := d.propose("2 with password=" + secret)
	if len(d.stored("/secrets/"+task.ID)) != 1 || slices.ContainsFunc(d.stored(""), func(e shared.Entry) bool { return strings.Contains(string(e.Value), secret) }) {
		t.Error("etcd must hold the task's secret, and only sealed")
	}

	var old string
	var size uint64
	d.retry("a sign-off that only etcd can pass on", func(ctx context.Context) error {
		d.part()
		old = d.leader()
		digest := must.Get(a2u.NewClient(d.clients[old]).Confirmation(ctx, task.ConfirmationID)).PlanDigest
		vera := d.Node(old).Client(validator)
		defer vera.Close()
		d.part(old)
		_, err := icon.OpSignOff.Call(ctx, vera, icon.SignOff{Duty: icon.Validation, PlanDigest: digest})
		d.links[old].Cut(err == nil)
		return err
	})
	for e, err := range d.Node(old).Log().History(old).Read(t.Context(), eventlog.Filter{}) {
		if err != nil {
			t.Fatal(err)
		}
		if e.Kind == icon.KindSignedOff {
			size = e.Seq
		}
	}
	d.crash(old)
	next := d.leader(old)
	if held := d.Node(next).Log().Heads()[old]; size == 0 || held < size {
		t.Errorf("%s holds %d events of %s, and the sign-off was event %d", next, held, old, size)
	}

	d.approve(task) // which needs the sign-off, and the request that holds the secret
	d.wantState(next, task, a2u.Completed)
	d.wantWrites("+1 +2")
	if left := d.stored("/secrets/"); len(left) > 0 {
		t.Errorf("%s outlives its task", left[0].Key)
	}
	d.await("the new leader counts both plans", func() bool {
		var succeeded uint32
		for _, agent := range must.Get(trust.OpShow.Call(t.Context(), d.clients[next], trust.ShowInput{})).Agents {
			succeeded += agent.Succeeded
		}
		return succeeded == 2
	})
	for _, log := range must.Get(audit.OpVerify.Call(t.Context(), d.clients[next], audit.Selection{})).Logs {
		if len(log.Problems) > 0 {
			t.Errorf("the audit: %+v", log)
		}
	}
}

// The leader gets it all while it is parted from the other supervisors, and dies
// before the wires heal. So only etcd can have passed it on.
func TestEachKindOfSharedStateOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	const rules = "limits: {global: {rate: 0.001}}\n"
	d := newDomain(t)
	ctx, mallory := t.Context(), d.issue("mallory", pki.ReadOnly)
	d.grow()
	must.Get(icon.OpLock.Call(ctx, d.clients[router], icon.LockInput{Scope: []string{"link eth1"}}))
	var old string
	d.await("the leader has only the router", func() bool {
		d.part()
		old = d.leader()
		for _, name := range supervisors { // so that it wins any further term
			d.links[name].Cut(name != old)
		}
		d.part(old, router)
		return d.status(old).Leading
	})
	ask := func(what string, call func(context.Context, *rpc.Client) (any, error)) {
		d.atLeader(what, func(ctx context.Context, c *rpc.Client) error {
			_, err := call(ctx, c)
			return err
		})
	}
	ask("apply policy", func(ctx context.Context, c *rpc.Client) (any, error) {
		return policy.OpApply.Call(ctx, c, policy.ApplyInput{Document: rules})
	})
	ask("issue", func(ctx context.Context, c *rpc.Client) (any, error) {
		return membership.Issue(ctx, c, membership.IssueInput{Identity: pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.ReadOnly}}}, t.TempDir())
	})
	ask("revoke", func(ctx context.Context, c *rpc.Client) (any, error) {
		return membership.OpRevoke.Call(ctx, c, membership.RevokeInput{Name: "mallory"})
	})
	ask("invite", func(ctx context.Context, c *rpc.Client) (any, error) {
		return membership.OpInvite.Call(ctx, c, membership.InviteInput{Node: "r9", Seconds: 3600})
	})
	spender, pending := d.propose("1"), d.propose("2")
	d.approve(spender)
	d.wantState(old, spender, a2u.Completed)
	d.order(old, icon.Pause, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 1})
	d.await("etcd has the stop, and a checkpoint of the router", func() bool {
		return slices.ContainsFunc(d.stored("/orders"), func(e shared.Entry) bool { return strings.Contains(string(e.Value), "pause") }) &&
			len(d.stored("/checkpoints/"+router)) > 0
	})
	d.links[old].Cut(true)
	must.Do(d.Kill(ctx, old))

	var next string
	d.await("another leads", func() bool {
		return slices.ContainsFunc(supervisors, func(name string) bool {
			next = name
			d.links[name].Cut(name == old)
			return d.status(name).Leading
		})
	})
	d.wantPolicy(next, rules)
	ledger := must.Get(must.Get(statedir.Open(d.StateDir(next))).Ledger().Read())
	if !slices.ContainsFunc(ledger.Issued, func(r pki.Record) bool { return r.Name == "alice" }) || len(ledger.Invitations) == 0 || ledger.Invitations[0].Node != "r9" {
		t.Errorf("the credential or the invitation is missing from %+v", ledger)
	}
	revoked := d.Node(next).Client(mallory)
	defer revoked.Close()
	if _, err := policy.OpShow.Call(ctx, revoked, struct{}{}); err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("a revoked credential gave %v", err)
	}
	if holds := d.Node(next).Gate().Holds(pki.Identity{}); len(holds) != 1 || !holds[0].All {
		t.Errorf("the stops in force are %+v", holds)
	}
	d.await("the checkpoint is found", func() bool {
		held, _ := audit.OpCheckpoints.Call(ctx, d.clients[next], audit.Selection{})
		return slices.ContainsFunc(held.Held, func(h audit.Held) bool { return h.Node == router && h.Holder == "the shared store" })
	})

	d.part()
	d.order(d.leader(old), icon.Resume, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 1})
	d.approve(pending)
	d.await("the rate that was spent holds the approved plan back", func() bool {
		task, _ := a2u.NewClient(d.clients[d.leader()]).Task(ctx, pending.ID)
		return strings.Contains(fmt.Sprint(task), `the limit "global"`)
	})
	d.wantWrites("+1")
	must.Get(icon.OpUnlock.Call(ctx, d.clients[router], icon.UnlockInput{})) // which fails if there is no lock
}

func TestTheLeadPassesToTheSideWithMostNodes(t *testing.T) {
	t.Parallel()
	d := newDomainOf(t, strings.Replace(mesh, "r4: {}", "r4: {}, r5: {}", 1)+`    - endpoints: ["r5:eth1", "r1:eth5"]
    - endpoints: ["r5:eth2", "r2:eth5"]
    - endpoints: ["r5:eth3", "r3:eth5"]
`).grow()
	task, old := d.propose("1"), d.leader()
	d.part(old, "r5") // it still has etcd and a neighbour
	next := d.leader(old)
	d.approve(task)
	d.wantState(next, task, a2u.Completed)
	d.await("the smaller side says that it has no leader", func() bool { return d.status("r5").Silent && d.status(old).Silent })
	d.part()
	d.await("it hears one again", func() bool { return !d.status("r5").Silent })
}

func TestAnOldCopyOfEtcdTakesBackNoRevocation(t *testing.T) {
	t.Parallel()
	d := newDomain(t)
	alice := d.issue("alice", pki.ReadOnly)
	d.links["r1"] = must.Get(d.etcd.NewLink(delay))
	t.Cleanup(d.links["r1"].Close)
	d.restart("r1")
	d.atLeader("add r2", func(ctx context.Context, c *rpc.Client) error {
		_, err := membership.OpAddSupervisor.Call(ctx, c, membership.AddSupervisorInput{Node: "r2"})
		return err
	})
	if s := d.status("r2"); !strings.Contains(s.Trouble, "restart") {
		t.Errorf("a supervisor that was added and not restarted: %+v", s)
	}
	before := d.stored("/ledger")[0]
	d.atLeader("revoke alice", func(ctx context.Context, c *rpc.Client) error {
		_, err := membership.OpRevoke.Call(ctx, c, membership.RevokeInput{Name: "alice"})
		return err
	})
	must.Do(d.Kill(t.Context(), "r1"))
	store := d.store()
	defer store.Close()
	must.Do(store.Commit(t.Context(), nil, shared.Write{Key: before.Key, Value: before.Value}))
	d.restart("r1")
	d.await("r1 leads", func() bool { return d.status("r1").Leading })
	records := must.Get(must.Get(statedir.Open(d.StateDir("r1"))).Ledger().Read())
	if !slices.ContainsFunc(records.Issued, func(r pki.Record) bool { return r.Serial == pki.Serial(alice.Certificate) && !r.Revoked.IsZero() }) {
		t.Error("alice is no longer revoked")
	}
	if string(d.stored("/ledger")[0].Value) == string(before.Value) {
		t.Error("etcd still has the old ledger")
	}
}

func TestTheQueueHasTheLeadersTaskOnceAndEveryCopyEndsIfEtcdIsLost(t *testing.T) {
	t.Parallel()
	d := newDomain(t).grow()
	task := d.propose("1")
	for _, name := range supervisors {
		d.wantState(name, task, a2u.AwaitingConfirmation)
	}
	d.atLeader("the queue", func(ctx context.Context, _ *rpc.Client) error {
		o, err := overview.OpGet.Call(ctx, d.clients[router], overview.Input{Waiting: true})
		o.Tasks = slices.DeleteFunc(o.Tasks, func(t overview.Task) bool { return t.ID != task.ID })
		if err == nil && (len(o.Tasks) != 1 || o.Tasks[0].Node != d.leader()) {
			err = fmt.Errorf("it holds %+v", o.Tasks)
		}
		return err
	})

	for _, name := range supervisors {
		must.Do(d.Kill(t.Context(), name))
	}
	d.etcd.Close()
	d.etcd = must.Get(etcdtest.Start(t.Context(), need.Program(t, "etcd"), t.TempDir()))
	t.Cleanup(d.etcd.Close)
	for _, name := range supervisors {
		d.links[name] = must.Get(d.etcd.NewLink(delay))
		t.Cleanup(d.links[name].Close)
		d.restart(name)
	}
	for _, name := range supervisors {
		d.wantState(name, task, a2u.Failed)
	}
}
