package policy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// The lab is a ring of five whole nodes with a chord from r2 to r4, on fake
// time. The link from rA to rB is "to-rB" and has 10.AB.0.A/24, lower number
// first. r2 reaches both customers over the chord, and r3 one over r4.
const inventory = `
inventory:
  devices:
    r1: {role: edge, domain: west, neighbours: [r2, r5]}
    r2: {role: core, domain: west, neighbours: [r3, r4]}
    r3: {role: access, domain: east, neighbours: [r4]}
    r4: {role: core, domain: east, neighbours: [r5]}
    r5: {role: edge, domain: east}
  services:
    vpn-a: {customer: acme, prefixes: [198.51.100.0/24]}
    web-b: {customer: blue, prefixes: [203.0.113.0/24]}
`

const autonomous = `agents: {"*": {authority: autonomous, max-risk: high}}` + "\n"

func ring() *topology.Topology {
	setup := map[int][]string{
		2: {"ip route add 198.51.100.0/24 via 10.24.0.4", "ip route add 203.0.113.0/24 via 10.24.0.4"},
		3: {"ip route add 198.51.100.0/24 via 10.34.0.4"},
	}
	text := "name: ring\ntopology:\n  links:\n"
	for _, wire := range [][2]int{{1, 2}, {2, 3}, {3, 4}, {4, 5}, {1, 5}, {2, 4}} {
		text += fmt.Sprintf("    - endpoints: [\"r%d:to-r%d\", \"r%[2]d:to-r%[1]d\"]\n", wire[0], wire[1])
		for end, n := range wire {
			setup[n] = slices.Insert(setup[n], 0, fmt.Sprintf("ip address add 10.%d%d.0.%d/24 dev to-r%d", wire[0], wire[1], n, wire[1-end]))
		}
	}
	text += "  nodes:\n"
	for n := 1; n <= 5; n++ {
		text += fmt.Sprintf("    r%d: {kind: linux, exec: [%s]}\n", n, strings.Join(setup[n], ", "))
	}
	return must(topology.Parse("ring", []byte(text)))
}

type lab struct {
	*testing.T
	*testnet.Memory
	authority          *pki.Authority
	alice, bob, carol  pki.Credential
	extra              []icon.Tool
	mu                 sync.Mutex
	scripts            []script
	writes, allWritten []write
}

// A write is one change that a gate made to a kernel.
type write struct {
	node, text string
	at         time.Time
}

// inLab runs a test under the inventory and more of a policy.
func inLab(t *testing.T, document string, test func(l *lab), extra ...icon.Tool) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{T: t, extra: extra}
		l.Memory = must(testnet.UpInMemory(t.Context(), ring(), testnet.MemoryOptions{Dir: t.TempDir(), Configure: l.configure}))
		t.Cleanup(func() { l.check(l.Close()) })
		l.authority = must(must(statedir.Open(l.StateDir("r1"))).Authority())
		l.alice, l.bob, l.carol = l.issue("alice", pki.Person), l.issue("bob", pki.Person), l.issue("carol", pki.Person)
		if document != "" {
			l.apply(document)
		}
		test(l)
	})
}

func (l *lab) configure(node string, cfg *asa.Config) {
	cfg.Agent.Agent, cfg.Tools.Kernel, cfg.Tools.Extra = l, watched{cfg.Tools.Kernel, l, node}, l.extra
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (l *lab) check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) issue(name string, kind pki.Kind) pki.Credential {
	return must(l.authority.Issue(pki.Identity{Name: name, Kind: kind, Roles: []pki.Role{pki.Admin, pki.Approve, pki.Intervene, pki.Propose, pki.ReadOnly}}))
}

func (l *lab) client(who pki.Credential, node string) *rpc.Client {
	client := l.Node(node).Client(who)
	l.Cleanup(func() { client.Close() })
	return client
}

func (l *lab) apply(document string) policy.Publication {
	l.Helper()
	p, err := policy.OpApply.Call(l.Context(), l.client(l.alice, "r1"), policy.ApplyInput{Document: inventory + document})
	l.check(err)
	return p
}

func (l *lab) status(node string) policy.Status {
	return must(policy.OpShow.Call(l.Context(), l.client(l.alice, node), struct{}{}))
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

// A task is one that Alice asked of a node's agent.
type task struct {
	lab      *lab
	node, id string
}

func (l *lab) submit(node, words string, s script) (task, error) {
	l.mu.Lock()
	l.scripts = append(l.scripts, s)
	intent := a2u.Words(fmt.Sprintf("script %d %s", len(l.scripts)-1, words))
	l.mu.Unlock()
	out, err := a2u.NewClient(l.client(l.alice, node)).Submit(l.Context(), a2u.SubmitInput{Intent: intent})
	return task{l, node, out.TaskID}, err
}

func proposing(p icon.Plan) script {
	p.Steps = slices.Clone(p.Steps)
	for i := range p.Steps {
		p.Steps[i].ID = fmt.Sprint("s", i+1)
	}
	return func(context.Context, nma.Job) (nma.Outcome, error) { return nma.Outcome{Plan: &p}, nil }
}

func (l *lab) plan(node string, p icon.Plan) task { return must(l.submit(node, "", proposing(p))) }

func (l *lab) propose(node string, steps ...icon.Step) task {
	return l.plan(node, icon.Plan{Steps: steps, Risk: icon.Low})
}

func host(n byte) netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, n}), 32) }

func route(node string, n byte) icon.Step {
	return icon.Step{Node: node, Action: linux.AddRoute(linux.Route{Destination: host(n), Link: linux.Loopback})}
}

func unroute(node string, n byte) icon.Step {
	return icon.Step{Node: node, Action: linux.Delete(linux.Route{Destination: host(n)})}
}

func shut(node, peer string) icon.Step {
	return icon.Step{Node: node, Action: linux.SetLinkUp("to-"+peer, false)}
}

func (t task) agent(who pki.Credential) *a2u.Client { return a2u.NewClient(t.lab.client(who, t.node)) }

// ends waits for the task to settle in a state, with a summary that says some things.
func (t task) ends(state a2u.TaskState, saying ...string) a2u.Task {
	t.lab.Helper()
	ctx, cancel := context.WithTimeout(t.lab.Context(), 3*time.Minute)
	defer cancel()
	got, err := t.agent(t.lab.alice).Wait(ctx, t.id)
	if err != nil || got.State != state {
		t.lab.Fatalf("the task is %s (%s; %v), want %s", got.State, got.Result.Summary, err, state)
	}
	wantText(t.lab.T, got.Result.Summary, saying...)
	return got
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

func (t task) runs() { t.lab.Helper(); t.ends(a2u.Completed) }

func (t task) isRefused(rule string, saying ...string) {
	t.lab.Helper()
	t.ends(a2u.Failed, append(saying, "(rule "+rule+")")...)
}

// waits returns the review that the task wants approved because of a rule.
func (t task) waits(rule string, saying ...string) (r icon.Review) {
	t.lab.Helper()
	id := t.ends(a2u.AwaitingConfirmation).ConfirmationID
	t.lab.check(json.Unmarshal(must(t.agent(t.lab.alice).Confirmation(t.lab.Context(), id)).Context, &r))
	if r.Verdict.Rule != rule {
		t.lab.Fatalf("the task waits because of %s (%s), want %s", r.Verdict.Rule, r.Verdict.Reason, rule)
	}
	wantText(t.lab.T, r.Verdict.Reason, saying...)
	return r
}

func (t task) resolve(who pki.Credential, in a2u.ResolveInput) error {
	t.lab.Helper()
	in.ConfirmationID = t.ends(a2u.AwaitingConfirmation).ConfirmationID
	_, err := t.agent(who).Resolve(t.lab.Context(), in)
	return err
}

func (t task) approvedBy(people ...pki.Credential) task {
	t.lab.Helper()
	for _, who := range people {
		t.lab.check(t.resolve(who, a2u.ResolveInput{Action: a2u.Approve}))
	}
	return t
}

func (t task) undo() {
	t.lab.Helper()
	t.lab.order(icon.Undo, icon.Target{Task: t.id})
	t.lab.check(t.lab.Converge(t.lab.Context()))
}

func (l *lab) order(c icon.Command, target icon.Target) icon.Report {
	l.Helper()
	report, err := c.Send(l.Context(), l.client(l.alice, "r1"), icon.Order{Target: target})
	if l.check(err); !report.Applied {
		l.Fatalf("%s: %+v", c, report)
	}
	return report
}

func (l *lab) wantError(err error, kind rpc.Type, saying ...string) {
	l.Helper()
	if !rpc.Is(err, kind) {
		l.Fatalf("got %v, want %s", err, kind)
	}
	wantText(l.T, err.Error(), saying...)
}

type watched struct {
	linux.Kernel
	lab  *lab
	node string
}

func (k watched) Change(ctx context.Context, c linux.Change) error {
	if err := k.Kernel.Change(ctx, c); err != nil {
		return err
	}
	text := fmt.Sprint(" ", c.Object())
	switch o := c.Object().(type) {
	case linux.Route:
		text = fmt.Sprint(map[bool]string{true: "+", false: "-"}[c.After != nil], o.Destination.Addr().As4()[3])
	case linux.Link:
		text = " " + o.Name + map[bool]string{true: " up", false: " down"}[c.After.(linux.Link).Up]
	}
	k.lab.mu.Lock()
	defer k.lab.mu.Unlock()
	w := write{k.node, text, time.Now()}
	k.lab.writes, k.lab.allWritten = append(k.lab.writes, w), append(k.lab.allWritten, w)
	return nil
}

// wrote returns the writes since it was last called: "r2+5" is r2 adding route 5.
func (l *lab) wrote() (texts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.writes {
		texts = append(texts, w.node+w.text)
	}
	l.writes = nil
	return texts
}

func (l *lab) wantWrites(want ...string) {
	l.Helper()
	if got := l.wrote(); !slices.Equal(got, want) {
		l.Fatalf("the gates wrote %q, want %q", got, want)
	}
}

// webhooks stands in for the network, so that no test can call out. It has a handler for each host.
var webhooks hosts

type hosts struct{ sync.Map }

func init() { http.DefaultTransport = &webhooks }

func (h *hosts) RoundTrip(r *http.Request) (*http.Response, error) {
	handler, ok := h.Load(r.URL.Host)
	if !ok {
		return nil, errors.New("no such host")
	}
	answer := httptest.NewRecorder()
	handler.(http.HandlerFunc)(answer, r)
	return answer.Result(), nil
}

func (l *lab) keyring(node string) *pki.Keyring {
	return must(must(statedir.Open(l.StateDir(node))).Keyring())
}

func (l *lab) draft(words string) policy.Draft {
	return must(policy.OpDraft.Call(l.Context(), l.client(l.alice, "r1"), policy.DraftInput{Text: words}))
}

// say has Alice state a rule and confirm it.
func (l *lab) say(words string) {
	l.Helper()
	draft := l.draft(words)
	if draft.Question != "" {
		l.Fatal(draft.Question)
	}
	l.check(second(policy.OpApply.Call(l.Context(), l.client(l.alice, "r1"), policy.ApplyInput{Document: draft.Document, Replaces: draft.Replaces})))
}
