package nma_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/vault"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func person(name, tenant string, roles ...pki.Role) rpc.Caller {
	return rpc.Caller{Identity: pki.Identity{Name: name, Kind: pki.Person, Tenant: tenant, Roles: roles}}
}

var (
	alice = person("alice", "", pki.Propose, pki.Approve)
	bob   = person("bob", "", pki.Approve)
)

type thought func(context.Context, nma.Job) (nma.Outcome, error)

func (thought) Skills() []a2u.Skill { return []a2u.Skill{{ID: "any", Name: "Anything"}} }

func (f thought) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) { return f(ctx, job) }

func answers(_ context.Context, job nma.Job) (nma.Outcome, error) {
	job.Desk.Note(nma.Finding{Action: "read", Target: "r1", Observation: "2 links"})
	return nma.Outcome{Summary: "all up", Data: jsontext.Value(`{"links":2}`)}, nil
}

func stepOn(node string) icon.Step {
	return icon.Step{ID: "step-" + node, Node: node, Action: icon.Action{Tool: "test", Op: "mend"}}
}

func proposes(context.Context, nma.Job) (nma.Outcome, error) {
	return nma.Outcome{Summary: "r3 is broken", Plan: &icon.Plan{Summary: "mend r3", Steps: []icon.Step{stepOn("r3")}, Risk: icon.Low}}, nil
}

// scriptedGate stands in for the gates of a domain. The real ones meet the
// engine in the tests of package asa.
type scriptedGate struct {
	need   icon.Need
	screen func(string) error
	pause  atomic.Bool                 // for an hour
	during func(context.Context) error // what happens while a plan runs

	mu  sync.Mutex
	ran []string // the steps that were applied
}

func (*scriptedGate) Admit(icon.Task, a2u.Intent) error { return nil }

func (g *scriptedGate) Wait(ctx context.Context, _ icon.Task) error {
	if !g.pause.Load() {
		return nil
	}
	select {
	case <-time.After(time.Hour):
		g.pause.Store(false)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *scriptedGate) Screen(_ icon.Task, text string) error {
	if g.screen == nil {
		return nil
	}
	return g.screen(text)
}

func (g *scriptedGate) Review(_ context.Context, p icon.Proposal) (icon.Review, error) {
	r := icon.Review{Task: p.Task, Plan: p.Plan, Verdict: icon.Verdict{Risk: icon.Low, Need: g.need}}
	r.Plan.Steps, r.Task.Nodes = nil, nil
	for _, s := range p.Plan.Steps {
		r.Steps = append(r.Steps, icon.ReviewedStep{Step: s, Changes: []icon.Change{{Object: s.ID, After: &icon.State{Text: "mended"}}}})
		r.Task.Nodes = append(r.Task.Nodes, s.Node)
		r.Digest += s.ID
	}
	return r, nil
}

func (g *scriptedGate) Modify(ctx context.Context, old icon.Review, params jsontext.Value) (icon.Review, error) {
	plan := old.Plan
	if err := json.Unmarshal(params, &plan, json.RejectUnknownMembers(true)); err != nil {
		return icon.Review{}, err
	}
	return g.Review(ctx, icon.Proposal{Task: old.Task, Plan: plan})
}

func (g *scriptedGate) Run(ctx context.Context, r icon.Review, approvals []rpc.Envelope, progress func(icon.StepResult)) error {
	approvals = slices.DeleteFunc(slices.Clone(approvals), func(e rpc.Envelope) bool { return e.Operation() == string(a2u.OpSubmit) })
	if len(approvals) < r.Verdict.Need.Approvals {
		return fmt.Errorf("run with %d approvals", len(approvals))
	}
	if g.during != nil {
		if err := g.during(ctx); err != nil {
			return err
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, s := range r.Steps {
		g.ran = append(g.ran, s.ID)
		progress(icon.StepResult{Step: s.ID, State: icon.StepDone})
	}
	return nil
}

func (*scriptedGate) Recall(context.Context, string) (bool, error) { return false, nil }

func (g *scriptedGate) applied() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return fmt.Sprint(g.ran)
}

// A rig is an engine on a real database.
type rig struct {
	*nma.Engine
	t    testing.TB
	cfg  nma.Config
	path string
	gate *scriptedGate
	stop func()
}

func newRig(t testing.TB, agent thought, settings nma.Settings) *rig {
	t.Helper()
	authority, err := pki.NewAuthority("example.net")
	check(t, err)
	keyring, err := authority.IssueNode("r1", true)
	check(t, err)
	server := rpc.NewServer(rpc.NewMux(), keyring, nil)
	t.Cleanup(func() { server.Close() })
	r := &rig{t: t, path: filepath.Join(t.TempDir(), "db"), gate: &scriptedGate{need: icon.Need{Approvals: 1}}}
	r.cfg = nma.Config{Node: server, Gate: r.gate, Agent: agent, Logger: slog.New(slog.DiscardHandler), Settings: settings}
	r.start()
	t.Cleanup(func() { r.stop() })
	return r
}

type keyDir string

func (d keyDir) File(name string) string { return filepath.Join(string(d), name) }

func (d keyDir) WriteFile(name string, data []byte) error {
	return os.WriteFile(d.File(name), data, 0o600)
}

func (r *rig) start() {
	var err error
	r.cfg.DB, err = store.Open(r.path)
	check(r.t, err)
	r.cfg.Log, err = eventlog.Open(r.cfg.DB, "r1")
	check(r.t, err)
	r.cfg.Vault, err = vault.Open(r.cfg.DB, keyDir(filepath.Dir(r.path)))
	check(r.t, err)
	r.Engine, err = nma.Open(r.cfg)
	check(r.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- r.Run(ctx) }()
	r.stop = func() {
		cancel()
		check(r.t, <-stopped)
		r.cfg.Log.Close()
		r.cfg.DB.Close()
	}
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

// inBubble runs a test on fake time.
func inBubble(t *testing.T, agent thought, settings nma.Settings, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t, agent, settings)) })
}

func (r *rig) ask(who rpc.Caller, text string) a2u.Task {
	r.t.Helper()
	out, err := r.Submit(r.t.Context(), who, a2u.SubmitInput{Intent: a2u.Words(text)})
	check(r.t, err)
	return r.look(out.TaskID)
}

// look returns a task once the engine has nothing more to do.
func (r *rig) look(id string) a2u.Task {
	r.t.Helper()
	synctest.Wait()
	task, err := r.Task(r.t.Context(), alice, id)
	check(r.t, err)
	return task
}

func (r *rig) expect(id string, state a2u.TaskState) a2u.Task {
	r.t.Helper()
	task := r.look(id)
	if task.State != state {
		r.t.Fatalf("task is %s (%s), want %s", task.State, task.Result.Summary, state)
	}
	return task
}

func (r *rig) decide(who rpc.Caller, id string, action a2u.Action, params string) error {
	r.t.Helper()
	in := a2u.ResolveInput{ConfirmationID: r.look(id).ConfirmationID, Action: action, ModifiedParams: jsontext.Value(params)}
	if params == "" {
		in.ModifiedParams = nil
	}
	_, err := r.Resolve(r.t.Context(), who, in)
	return err
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t testing.TB, err error, want rpc.Type) {
	t.Helper()
	if !rpc.Is(err, want) {
		t.Fatalf("got %v, want a refusal of type %s", err, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func BenchmarkReadOnlyTask(b *testing.B) {
	r := newRig(b, answers, nma.Settings{})
	b.ReportAllocs()
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			out, err := r.Submit(b.Context(), alice, a2u.SubmitInput{Intent: a2u.Goal(a2u.Query, "interfaces"), WaitSeconds: 10})
			if err != nil || out.State != a2u.Completed {
				b.Error(out.State, err)
			}
		}
	})
}
