// Package scriptlab is a lab in memory for tests, whose agents do for each task
// whatever the test says. The nodes are in a line, and the link from rA to rB is "to-rB".
package scriptlab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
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

const patience = time.Minute

// Refused is the host of [Route] that every kernel of the lab refuses.
const Refused = 255

// A Lab belongs to one test. Its supervisor is r1.
type Lab struct {
	*testing.T
	*testnet.Memory
	// Alice is a person with every right.
	Alice pki.Credential
	// Writes counts the changes that gates have made to kernels.
	Writes atomic.Int64

	clients sync.Map
	scripts sync.Map // by number
	asked   atomic.Int64
}

// Must returns v, and panics on an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Up starts a lab of some nodes. Configure may be nil.
func Up(t *testing.T, nodes int, configure func(node string, cfg *asa.Config)) *Lab {
	t.Helper()
	var routers, links []string
	for n := 1; n <= nodes; n++ {
		routers = append(routers, fmt.Sprintf("r%d: {kind: linux}", n))
		if n > 1 {
			links = append(links, fmt.Sprintf(`{endpoints: ["r%d:to-r%d", "r%[2]d:to-r%[1]d"]}`, n-1, n))
		}
	}
	text := fmt.Sprintf("name: line\ntopology:\n  nodes: {%s}\n  links: [%s]\n", strings.Join(routers, ", "), strings.Join(links, ", "))
	l := &Lab{T: t}
	l.Memory = Must(testnet.UpInMemory(t.Context(), Must(topology.Parse("line", []byte(text))), testnet.MemoryOptions{
		Dir: t.TempDir(),
		Configure: func(node string, cfg *asa.Config) {
			cfg.Agent.Agent, cfg.Tools.Kernel = agent{l}, kernel{cfg.Tools.Kernel, l}
			if configure != nil {
				configure(node, cfg)
			}
		},
	}))
	t.Cleanup(func() { l.Check(l.Close()) })
	l.Alice = l.Issue(pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.Admin, pki.Approve, pki.Intervene, pki.Propose, pki.ReadOnly}})
	return l
}

// Check ends the test on an error.
func (l *Lab) Check(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

// Says fails the test unless a text has all the parts.
func (l *Lab) Says(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.Errorf("%q does not say %q", text, part)
		}
	}
}

// Await waits for a condition.
func (l *Lab) Await(what string, holds func() bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("waited in vain for %s", what)
		}
	}
}

// Issue returns a new credential.
func (l *Lab) Issue(id pki.Identity) pki.Credential {
	return Must(Must(Must(statedir.Open(l.StateDir("r1"))).Authority()).Issue(id))
}

// As returns a client of a node, the same one until the node restarts.
func (l *Lab) As(who pki.Credential, node string) *rpc.Client {
	type key struct {
		who  string
		node *asa.Node
	}
	fresh := l.Node(node).Client(who) // it dials at its first call
	client, known := l.clients.LoadOrStore(key{who.Name, l.Node(node)}, fresh)
	if !known {
		l.Cleanup(func() { fresh.Close() })
	}
	return client.(*rpc.Client)
}

// Apply puts a policy in force.
func (l *Lab) Apply(document string) {
	Must(policy.OpApply.Call(l.Context(), l.As(l.Alice, "r1"), policy.ApplyInput{Document: document}))
}

// Order has Alice intervene, and requires that to be applied.
func (l *Lab) Order(c icon.Command, target icon.Target) {
	l.Helper()
	if report := Must(c.Send(l.Context(), l.As(l.Alice, "r1"), icon.Order{Target: target})); !report.Applied {
		l.Fatalf("%s: %+v", c, report)
	}
}

// A Script is what an agent does for one task.
type Script func(context.Context, nma.Job) (nma.Outcome, error)

// Intent returns an intent for which any node's agent follows the script.
func (l *Lab) Intent(s Script) a2u.Intent {
	n := l.asked.Add(1)
	l.scripts.Store(n, s)
	return a2u.Words(fmt.Sprint("script ", n))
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

// A Task is one that Alice asked for.
type Task struct {
	ID     string
	lab    *Lab
	client *a2u.Client
}

// Submit has Alice send an intent to a node.
func (l *Lab) Submit(node string, intent a2u.Intent) Task {
	client := a2u.NewClient(l.As(l.Alice, node))
	return Task{Must(client.Submit(l.Context(), a2u.SubmitInput{Intent: intent})).TaskID, l, client}
}

// Run has a node's agent follow a script.
func (l *Lab) Run(node string, s Script) Task { return l.Submit(node, l.Intent(s)) }

// Propose returns a script that proposes steps, named s1 and so on, and claims
// success. Those that are probes become the plan's checks.
func Propose(steps ...icon.Step) Script {
	plan := icon.Plan{Risk: icon.Low, Confidence: 1}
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
	got, err := t.client.Wait(ctx, t.ID)
	if err != nil || got.State != state {
		t.lab.Fatalf("the task is %s (%s; %v), want %s", got.State, got.Result.Summary, err, state)
	}
	t.lab.Says(got.Result.Summary, saying...)
	return got
}

// Waits requires the task to wait for a person, for a reason that says some things.
func (t Task) Waits(saying ...string) Task {
	t.lab.Helper()
	var review icon.Review
	id := t.Ends(a2u.AwaitingConfirmation).ConfirmationID
	t.lab.Check(json.Unmarshal(Must(t.client.Confirmation(t.lab.Context(), id)).Context, &review))
	t.lab.Says(review.Verdict.Reason, saying...)
	return t
}

// Approved has Alice approve the task's plan.
func (t Task) Approved() Task {
	t.lab.Helper()
	Must(t.client.Resolve(t.lab.Context(), a2u.ResolveInput{ConfirmationID: t.Ends(a2u.AwaitingConfirmation).ConfirmationID, Action: a2u.Approve}))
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

type kernel struct {
	linux.Kernel
	lab *Lab
}

func (k kernel) Change(ctx context.Context, c linux.Change) error {
	if route, ok := c.After.(linux.Route); ok && route.Destination.Addr() == netip.AddrFrom4([4]byte{192, 0, 2, Refused}) {
		return errors.New("no buffer space available")
	}
	k.lab.Writes.Add(1)
	return k.Kernel.Change(ctx, c)
}
