package enrol_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	// The supervisor runs a registrar, and its operator invites a node.
	authority := must.Get(pki.NewAuthority("example.net"))
	registrar := enrol.Registrar{Authority: authority, Keyring: must.Get(authority.IssueNode("r1", true))}
	l := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		if err := registrar.Serve(ctx, l); err != nil {
			log.Fatal(err)
		}
	}()
	token := must.Get(enrol.Invite(authority, "", "operator", time.Now().Add(time.Hour)))

	// The new node needs only the token and some stream to the registrar.
	dial := func(context.Context) (net.Conn, error) { return net.Dial("tcp", l.Addr().String()) }
	keyring := must.Get(enrol.Join(ctx, dial, token, "r2", must.Get(pki.NewKey())))
	fmt.Println(keyring.Node().Name, "and", keyring.Agent().Name, "are in", keyring.Trust().Domain())
	// Output: r2 and agent@r2 are in example.net
}
