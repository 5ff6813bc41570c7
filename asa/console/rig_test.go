package console_test

import (
	"context"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type rig struct {
	*testnet.Memory
	t *testing.T
}

func start(t *testing.T, shape string) rig {
	lab := must.Get(testnet.UpInMemory(t.Context(), must.Get(topology.Generate(shape)), testnet.MemoryOptions{}))
	t.Cleanup(func() { check(t, lab.Close()) })
	return rig{lab, t}
}

func (r rig) operator(node string) *rpc.Client {
	c := must.Get(r.Client(node))
	r.t.Cleanup(func() { c.Close() })
	return c
}

// person returns a client of the node for a new person.
func (r rig) person(node, name, tenant string, roles ...pki.Role) *rpc.Client {
	id := pki.Identity{Name: name, Kind: pki.Person, Tenant: tenant, Roles: roles}
	issued := must.Get(membership.Issue(r.t.Context(), r.operator("r1"), membership.IssueInput{Identity: id}, r.t.TempDir()))
	c := r.Node(node).Client(must.Get(pki.ReadCredential(issued.CertificateFile, issued.KeyFile)))
	r.t.Cleanup(func() { c.Close() })
	return c
}

// ask returns the task once it has ended or waits for a person.
func (r rig) ask(c *rpc.Client, words string) a2u.Task {
	agent := a2u.NewClient(c)
	return must.Get(agent.Wait(r.t.Context(), must.Get(agent.Submit(r.t.Context(), a2u.SubmitInput{Intent: a2u.Words(words)})).TaskID))
}

func (r rig) link(c *rpc.Client) string {
	return must.Get(console.Open(r.t.Context(), c, time.Hour)).URL
}

// relay brings the console to a port until stop is called.
func (r rig) relay(c *rpc.Client, port uint16) (_ *console.Relay, stop func()) {
	relay := must.Get(console.NewRelay(c, port))
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := relay.Run(ctx); err != nil {
			r.t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-ended
	}
	r.t.Cleanup(stop)
	return relay, stop
}
