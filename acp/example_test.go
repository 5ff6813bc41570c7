package acp_test

import (
	"context"
	"fmt"
	"io"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
)

// Three nodes in a line. The ends share no wire, and nobody has an address or a
// route, yet they open a stream to each other.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	authority, err := pki.NewAuthority("example.net")
	if err != nil {
		panic(err)
	}

	network := memnet.New(1)
	wire := network.NewWire()
	var nodes []*acp.Node
	for i, name := range []string{"r1", "r2", "r3"} {
		host := network.NewHost()
		host.Plug("eth1", wire)
		wire = network.NewWire()
		host.Plug("eth2", wire)

		keyring, err := authority.IssueNode(name, i == 0)
		if err != nil {
			panic(err)
		}
		node, err := acp.New(acp.Config{Keyring: keyring, Media: host, Interfaces: []string{"eth*"}})
		if err != nil {
			panic(err)
		}
		go node.Run(ctx) //nolint:errcheck // it fails only on a real host
		nodes = append(nodes, node)
	}

	out, err := nodes[0].Dial(ctx, nodes[2].Addr(), grasp.Normal)
	if err != nil {
		panic(err)
	}
	fmt.Fprint(out, "hello")
	out.Close()

	in, err := nodes[2].Accept(ctx)
	if err != nil {
		panic(err)
	}
	defer in.Close()
	text, _ := io.ReadAll(in)
	sender, _ := pki.IdentityOf(in.Peer())
	fmt.Printf("%s from %s\n", text, sender.Name)
	// Output: hello from r1
}
