// Package rpctest is a domain of [rpc.Peers] in memory, for tests. It works
// under testing/synctest.
package rpctest

import (
	"context"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/grasptest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Domain is a CA and its nodes.
type Domain struct {
	grasptest.Domain
	Authority *pki.Authority
	Nodes     []*Node
	// Links[i] joins Nodes[i] and Nodes[i+1].
	Links []grasp.Link

	t testing.TB
}

// A Node serves its Mux until the test ends.
type Node struct {
	*rpc.Peers
	Mux     *rpc.Mux
	Server  *rpc.Server
	Engine  *grasp.Engine
	Network *grasptest.Node
}

// Line starts nodes in a row. The first is the supervisor.
func Line(t testing.TB, names ...string) *Domain {
	t.Helper()
	authority, err := pki.NewAuthority("example.net")
	if err != nil {
		t.Fatal(err)
	}
	d := &Domain{Authority: authority, t: t}
	for i, name := range names {
		keyring, err := authority.IssueNode(name, i == 0)
		if err != nil {
			t.Fatal(err)
		}
		d.Nodes = append(d.Nodes, d.start(keyring))
		if i > 0 {
			d.Links = append(d.Links, d.Link(d.Nodes[i-1].Network, d.Nodes[i].Network))
		}
	}
	return d
}

func (d *Domain) start(keyring *pki.Keyring) *Node {
	n := &Node{Mux: rpc.NewMux(), Network: d.AddAt(keyring.Node().Address, keyring.Node().Certificate)}
	n.Engine = n.Network.Start(d.t, grasp.Options{})
	n.Server = rpc.NewServer(n.Mux, keyring, nil)
	var err error
	if n.Peers, err = rpc.NewPeers(n.Engine, n.Server); err != nil {
		d.t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- n.Run(ctx) }()
	d.t.Cleanup(func() {
		stop()
		if err := <-stopped; err != nil {
			d.t.Error(err)
		}
		n.Server.Close()
	})
	return n
}

// Client issues a credential and returns a client that dials a node with it.
func (d *Domain) Client(n *Node, id pki.Identity) *rpc.Client {
	d.t.Helper()
	credential, err := d.Authority.Issue(id)
	if err != nil {
		d.t.Fatal(err)
	}
	client := rpc.NewClient(credential, n.Server.Dial)
	d.t.Cleanup(func() { client.Close() })
	return client
}
