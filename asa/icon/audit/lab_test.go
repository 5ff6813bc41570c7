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
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/statedir"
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
	*scriptlab.Lab
	plan        *topology.Topology
	ca          *x509.Certificate
	bob, reader pki.Credential

	mu        sync.Mutex
	offsets   map[string]time.Duration
	megabytes uint32
	logged    bytes.Buffer
}

func inLab(t *testing.T, test func(l *lab), prepare ...func(*lab)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{plan: ring(), offsets: map[string]time.Duration{}}
		for _, p := range prepare {
			p(l)
		}
		l.Lab = scriptlab.UpOn(t, l.plan, l.configure)
		l.ca, l.bob, l.reader = l.authority().Certificate(), l.Empower("bob", pki.Person), l.issue("reader", "", pki.ReadOnly)
		test(l)
	})
}

func (l *lab) configure(node string, cfg *asa.Config) {
	cfg.Audit.KeepMegabytes = l.megabytes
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

func (l *lab) authority() *pki.Authority {
	return must.Get(must.Get(statedir.Open(l.StateDir("r1"))).Authority())
}

func (l *lab) issue(name, tenant string, roles ...pki.Role) pki.Credential {
	return l.Issue(pki.Identity{Name: name, Kind: pki.Person, Roles: roles, Tenant: tenant})
}

type task struct {
	scriptlab.Task
	lab *lab
}

func (l *lab) submit(who pki.Credential, node, words string, s scriptlab.Script) task {
	time.Sleep(time.Millisecond) // a gate tells one requester's requests apart by when they were signed
	return task{must.Get(l.SubmitAs(who, node, l.Intent(s, words))), l}
}

// proposing thinks aloud, and then proposes the steps.
func proposing(inference string, steps ...icon.Step) scriptlab.Script {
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
	return l.submit(l.Alice, node, words, proposing("inferred from "+words, steps...)).approve().ends(a2u.Completed)
}

func route(node, prefix string) icon.Step {
	return icon.Step{Node: node, Action: linux.AddRoute(linux.Route{Destination: netip.MustParsePrefix(prefix), Link: linux.Loopback})}
}

func (t task) ends(state a2u.TaskState) task {
	t.lab.Helper()
	t.Ends(state)
	return t
}

func (t task) approve() task {
	t.lab.Helper()
	t.lab.Check(t.Resolve(t.lab.bob, a2u.ResolveInput{Action: a2u.Approve}))
	return t
}

func (l *lab) order(who pki.Credential, c icon.Command, o icon.Order) {
	l.Helper()
	time.Sleep(time.Millisecond) // only the clocks order what people do at different nodes
	defer time.Sleep(time.Millisecond)
	if report := must.Get(c.Send(l.Context(), l.As(who, "r1"), o)); !report.Applied {
		l.Fatalf("%s: %+v", c, report)
	}
}

func (t task) trajectory(who pki.Credential, at string) audit.Trajectory {
	return must.Get(audit.ReadTrajectory(t.lab.Context(), t.lab.As(who, at), audit.TrajectoryInput{Task: t.ID}))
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
	return must.Get(audit.OpVerify.Call(l.Context(), l.As(l.Alice, at), audit.Selection{Nodes: nodes})).Logs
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
	l.Check(audit.Export(l.Context(), l.As(who, "r3"), in, &bundle))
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
		l.Check(l.Node(node).Log().Post(eventlog.Event{Kind: "test.filler"}, body))
	}
	l.Check(l.Node(node).Log().Flush(l.Context()))
}

func (l *lab) restart(node string) {
	l.Check(l.Restart(l.Context(), node))
	l.Check(l.Converge(l.Context()))
}
