// Package scriptlab is a lab in memory for tests, whose agents do for each task
// whatever the test says.
package scriptlab

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

const patience = 3 * time.Minute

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

	mu     sync.Mutex
	writes []Write
	seen   int // by Wrote
}

// Up starts a line of nodes, in which the link from rA to rB is "to-rB". Configure may be nil.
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
	return UpOn(t, must.Get(topology.Parse("line", []byte(text))), configure)
}

// UpOn is [Up] for any topology.
func UpOn(t *testing.T, plan *topology.Topology, configure func(node string, cfg *asa.Config)) *Lab {
	t.Helper()
	l := &Lab{T: t}
	l.Memory = must.Get(testnet.UpInMemory(t.Context(), plan, testnet.MemoryOptions{
		Dir: t.TempDir(),
		Configure: func(node string, cfg *asa.Config) {
			cfg.Agent.Agent, cfg.Tools.Kernel = agent{l}, kernel{cfg.Tools.Kernel, l, node}
			if configure != nil {
				configure(node, cfg)
			}
		},
	}))
	t.Cleanup(func() { l.Check(l.Close()) })
	l.Alice = l.Empower("alice", pki.Person)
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
	return must.Get(must.Get(must.Get(statedir.Open(l.StateDir("r1"))).Authority()).Issue(id))
}

// Empower returns a new credential with the roles that Alice has.
func (l *Lab) Empower(name string, kind pki.Kind) pki.Credential {
	return l.Issue(pki.Identity{Name: name, Kind: kind, Roles: []pki.Role{pki.Admin, pki.Approve, pki.Intervene, pki.Propose, pki.ReadOnly}})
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
func (l *Lab) Apply(document string) policy.Publication {
	return must.Get(policy.OpApply.Call(l.Context(), l.As(l.Alice, "r1"), policy.ApplyInput{Document: document}))
}

// Order has Alice intervene, and requires that to be applied.
func (l *Lab) Order(c icon.Command, target icon.Target) icon.Report {
	l.Helper()
	report := must.Get(c.Send(l.Context(), l.As(l.Alice, "r1"), icon.Order{Target: target}))
	if !report.Applied {
		l.Fatalf("%s: %+v", c, report)
	}
	return report
}
