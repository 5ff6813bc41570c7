package audit_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// The lab is a ring of five whole nodes with a chord from r2 to r4, on fake
// time. The link from rA to rB is "to-rB" and has 10.AB.0.A/24, lower number first.
func ring() *topology.Topology {
	setup := map[int][]string{}
	text := "name: ring\ntopology:\n  links:\n"
	for _, wire := range [][2]int{{1, 2}, {2, 3}, {3, 4}, {4, 5}, {1, 5}, {2, 4}} {
		text += fmt.Sprintf("    - endpoints: [\"r%d:to-r%d\", \"r%[2]d:to-r%[1]d\"]\n", wire[0], wire[1])
		for end, n := range wire {
			setup[n] = append(setup[n], fmt.Sprintf("ip address add 10.%d%d.0.%d/24 dev to-r%d", wire[0], wire[1], n, wire[1-end]))
		}
	}
	text += "  nodes:\n"
	for n := 1; n <= 5; n++ {
		text += fmt.Sprintf("    r%d: {kind: linux, exec: [%s]}\n", n, strings.Join(setup[n], ", "))
	}
	return must.Get(topology.Parse("ring", []byte(text)))
}

type lab struct {
	*testing.T
	*testnet.Memory
	plan               *topology.Topology
	authority          *pki.Authority
	ca                 *x509.Certificate
	alice, bob, reader pki.Credential

	mu        sync.Mutex
	scripts   []script
	offsets   map[string]time.Duration
	megabytes uint32
	logged    bytes.Buffer
}

func inLab(t *testing.T, test func(l *lab), prepare ...func(*lab)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{T: t, plan: ring(), offsets: map[string]time.Duration{}}
		for _, p := range prepare {
			p(l)
		}
		l.Memory = must.Get(testnet.UpInMemory(t.Context(), l.plan, testnet.MemoryOptions{Dir: t.TempDir(), Configure: l.configure}))
		t.Cleanup(func() { l.check(l.Close()) })
		l.authority = must.Get(must.Get(statedir.Open(l.StateDir("r1"))).Authority())
		l.ca = l.authority.Certificate()
		l.alice, l.bob, l.reader = l.issue("alice", "", operator...), l.issue("bob", "", operator...), l.issue("reader", "", pki.ReadOnly)
		test(l)
	})
}

var operator = []pki.Role{pki.Admin, pki.Approve, pki.Intervene, pki.Propose, pki.ReadOnly}

func (l *lab) configure(node string, cfg *asa.Config) {
	cfg.Agent.Agent, cfg.Audit.KeepMegabytes = l, l.megabytes
	cfg.Logger = slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
	cfg.Audit.Now = func() time.Time {
		l.mu.Lock()
		defer l.mu.Unlock()
		return time.Now().Add(l.offsets[node])
	}
}

func (l *lab) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.logged.Write(p)
}

func (l *lab) setClock(node string, offset time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.offsets[node] = offset
}

func (l *lab) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) issue(name, tenant string, roles ...pki.Role) pki.Credential {
	return must.Get(l.authority.Issue(pki.Identity{Name: name, Kind: pki.Person, Roles: roles, Tenant: tenant}))
}

func (l *lab) client(who pki.Credential, node string) *rpc.Client {
	client := l.Node(node).Client(who)
	l.Cleanup(func() { client.Close() })
	return client
}

// A script is what the agent does for one task.
type script func(context.Context, nma.Job) (nma.Outcome, error)

func (*lab) Skills() []a2u.Skill { return nil }

func (l *lab) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	var n int
	if _, err := fmt.Sscanf(job.Intent.NaturalLanguage.Text, "script %d", &n); err != nil {
		return nma.Outcome{}, err
	}
	l.mu.Lock()
	run := l.scripts[n]
	l.mu.Unlock()
	return run(ctx, job)
}

func (l *lab) intent(words string, s script) a2u.Intent {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scripts = append(l.scripts, s)
	return a2u.Words(fmt.Sprintf("script %d %s", len(l.scripts)-1, words))
}

type task struct {
	lab      *lab
	node, id string
}

func (l *lab) submit(who pki.Credential, node, words string, s script) task {
	time.Sleep(time.Millisecond) // a gate tells one requester's requests apart by when they were signed
	out := must.Get(a2u.NewClient(l.client(who, node)).Submit(l.Context(), a2u.SubmitInput{Intent: l.intent(words, s)}))
	return task{l, node, out.TaskID}
}

// proposing thinks aloud, and then proposes the steps.
func proposing(inference string, steps ...icon.Step) script {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].ID, steps[i].Why = fmt.Sprint("s", i+1), fmt.Sprint("reason ", i+1)
	}
	return func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		job.Desk.Note(nma.Finding{Action: "think", Observation: "perhaps " + inference})
		return nma.Outcome{Summary: inference, Plan: &icon.Plan{Summary: inference, Steps: steps, Risk: icon.Low, Confidence: 0.8}}, nil
	}
}

// change has Alice ask a node for the steps, and Bob approve them.
func (l *lab) change(node, words string, steps ...icon.Step) task {
	l.Helper()
	return l.submit(l.alice, node, words, proposing("inferred from "+words, steps...)).approve().ends(a2u.Completed)
}

func route(node, prefix string) icon.Step {
	return icon.Step{Node: node, Action: linux.AddRoute(linux.Route{Destination: netip.MustParsePrefix(prefix), Link: linux.Loopback})}
}

func (t task) settled() a2u.Task {
	ctx, cancel := context.WithTimeout(t.lab.Context(), 3*time.Minute)
	defer cancel()
	return must.Get(a2u.NewClient(t.lab.client(t.lab.alice, t.node)).Wait(ctx, t.id))
}

func (t task) ends(state a2u.TaskState) task {
	t.lab.Helper()
	if got := t.settled(); got.State != state {
		t.lab.Fatalf("the task is %s (%s), want %s", got.State, got.Result.Summary, state)
	}
	return t
}

func (t task) approve() task {
	t.lab.Helper()
	in := a2u.ResolveInput{ConfirmationID: t.ends(a2u.AwaitingConfirmation).settled().ConfirmationID, Action: a2u.Approve}
	must.Get(a2u.NewClient(t.lab.client(t.lab.bob, t.node)).Resolve(t.lab.Context(), in))
	return t
}

func (l *lab) order(who pki.Credential, c icon.Command, o icon.Order) {
	l.Helper()
	time.Sleep(time.Millisecond) // only the clocks order what people do at different nodes
	defer time.Sleep(time.Millisecond)
	if report := must.Get(c.Send(l.Context(), l.client(who, "r1"), o)); !report.Applied {
		l.Fatalf("%s: %+v", c, report)
	}
}

func (t task) trajectory(who pki.Credential, at string) audit.Trajectory {
	return must.Get(audit.ReadTrajectory(t.lab.Context(), t.lab.client(who, at), audit.TrajectoryInput{Task: t.id}))
}

func story(t audit.Trajectory) string {
	var text strings.Builder
	for _, e := range t.Entries {
		fmt.Fprintf(&text, "%s: %s\n", e.Node, e.Text)
	}
	return text.String()
}

func source(t audit.Trajectory, node string) audit.Source {
	return t.Sources[slices.IndexFunc(t.Sources, func(s audit.Source) bool { return s.Node == node })]
}

// inOrder wants text to have the parts one after another.
func (l *lab) inOrder(text string, parts ...string) {
	l.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			l.Fatalf("%q is missing, or out of order, in:\n%s", part, text)
		}
	}
}

func (l *lab) verify(at string, nodes ...string) []audit.Report {
	return must.Get(audit.OpVerify.Call(l.Context(), l.client(l.alice, at), audit.Selection{Nodes: nodes})).Logs
}

func (l *lab) allIntact() {
	l.Helper()
	reports := l.verify("r3")
	if len(reports) != 5 || slices.ContainsFunc(reports, func(r audit.Report) bool { return len(r.Problems) > 0 }) {
		l.Fatalf("want five intact logs, got %+v", reports)
	}
}

func (l *lab) export(who pki.Credential, in audit.ExportInput) string {
	l.Helper()
	var bundle strings.Builder
	l.check(audit.Export(l.Context(), l.client(who, "r3"), in, &bundle))
	return bundle.String()
}

// events returns what a node holds of a kind, from any node.
func (l *lab) events(at string, kind eventlog.Kind) (all []eventlog.Event) {
	for _, h := range l.Node(at).Log().Histories() {
		for e, err := range h.Read(l.Context(), eventlog.Filter{Kind: kind}) {
			all = append(all, must.Get(e, err))
		}
	}
	return all
}

func (l *lab) record(node string, n int, body string) {
	for range n {
		l.check(l.Node(node).Log().Post(eventlog.Event{Kind: "test.filler"}, body))
	}
	l.check(l.Node(node).Log().Flush(l.Context()))
}

func (l *lab) restart(node string) {
	l.check(l.Restart(l.Context(), node))
	l.check(l.Converge(l.Context()))
}
