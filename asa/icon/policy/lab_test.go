package policy_test

import (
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

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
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
	return must.Get(topology.Parse("ring", []byte(text)))
}

type lab struct {
	*scriptlab.Lab
	bob, carol pki.Credential
}

// inLab runs a test under the inventory and more of a policy.
func inLab(t *testing.T, document string, test func(l *lab), extra ...icon.Tool) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{Lab: scriptlab.UpOn(t, ring(), func(_ string, cfg *asa.Config) { cfg.Tools.Extra = extra })}
		l.bob, l.carol = l.Empower("bob", pki.Person), l.Empower("carol", pki.Person)
		if document != "" {
			l.apply(document)
		}
		test(l)
	})
}

func (l *lab) apply(document string) policy.Publication { return l.Apply(inventory + document) }

func (l *lab) status(node string) policy.Status {
	return must.Get(policy.OpShow.Call(l.Context(), l.As(l.Alice, node), struct{}{}))
}

// A task is judged by the rule that decided on it.
type task struct {
	scriptlab.Task
	lab *lab
}

func (l *lab) submit(node, words string, s scriptlab.Script) (task, error) {
	t, err := l.SubmitAs(l.Alice, node, l.Intent(s, words))
	return task{t, l}, err
}

func (l *lab) plan(node string, p icon.Plan) task {
	return task{l.Run(node, scriptlab.ProposePlan(p)), l}
}

func (l *lab) propose(node string, steps ...icon.Step) task {
	return l.plan(node, icon.Plan{Steps: steps, Risk: icon.Low})
}

func host(n byte) netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, n}), 32) }

var route = scriptlab.Route

func unroute(node string, n byte) icon.Step {
	return icon.Step{Node: node, Action: linux.Delete(linux.Route{Destination: host(n)})}
}

func shut(node, peer string) icon.Step {
	return icon.Step{Node: node, Action: linux.SetLinkUp("to-"+peer, false)}
}

func (t task) runs() { t.lab.Helper(); t.Ends(a2u.Completed) }

func (t task) isRefused(rule string, saying ...string) {
	t.lab.Helper()
	t.Ends(a2u.Failed, append(saying, "(rule "+rule+")")...)
}

// waits returns the review that the task wants approved because of a rule.
func (t task) waits(rule string, saying ...string) icon.Review {
	t.lab.Helper()
	r := t.Waits(saying...).Review()
	if r.Verdict.Rule != rule {
		t.lab.Fatalf("the task waits because of %s (%s), want %s", r.Verdict.Rule, r.Verdict.Reason, rule)
	}
	return r
}

func (t task) approvedBy(people ...pki.Credential) task {
	t.lab.Helper()
	for _, who := range people {
		t.lab.Check(t.Resolve(who, a2u.ResolveInput{Action: a2u.Approve}))
	}
	return t
}

func (t task) undo() {
	t.lab.Helper()
	t.lab.Order(icon.Undo, icon.Target{Task: t.ID})
	t.lab.Check(t.lab.Converge(t.lab.Context()))
}

func (l *lab) wantError(err error, kind rpc.Type, saying ...string) {
	l.Helper()
	if !rpc.Is(err, kind) {
		l.Fatalf("got %v, want %s", err, kind)
	}
	l.Says(err.Error(), saying...)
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
	return must.Get(must.Get(statedir.Open(l.StateDir(node))).Keyring())
}

func (l *lab) draft(words string) policy.Draft {
	return must.Get(policy.OpDraft.Call(l.Context(), l.As(l.Alice, "r1"), policy.DraftInput{Text: words}))
}

// say has Alice state a rule and confirm it.
func (l *lab) say(words string) {
	l.Helper()
	draft := l.draft(words)
	if draft.Question != "" {
		l.Fatal(draft.Question)
	}
	l.Check(second(policy.OpApply.Call(l.Context(), l.As(l.Alice, "r1"), policy.ApplyInput{Document: draft.Document, Replaces: draft.Replaces})))
}
