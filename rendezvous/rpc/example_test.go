package rpc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func Example() {
	authority, err := pki.NewAuthority("example.net")
	if err != nil {
		log.Fatal(err)
	}
	keyring, err := authority.IssueNode("r1", true)
	if err != nil {
		log.Fatal(err)
	}

	const drain = rpc.Op[string, string]("example:drain")
	mux := rpc.NewMux()
	drain.Handle(mux, func(_ context.Context, caller rpc.Caller, link string) (string, error) {
		if err := caller.Require(pki.Execute); err != nil {
			return "", err
		}
		return caller.Name + " drained " + link, nil
	})
	server := rpc.NewServer(mux, keyring, nil)

	for _, id := range []pki.Identity{
		{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.Execute}},
		{Name: "bob", Kind: pki.Person, Roles: []pki.Role{pki.ReadOnly}},
	} {
		credential, err := authority.Issue(id)
		if err != nil {
			log.Fatal(err)
		}
		client := rpc.NewClient(credential, server.Dial)
		if answer, err := drain.Call(context.Background(), client, "eth1"); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(answer)
		}
		client.Close()
	}
	server.Close()
	// Output:
	// alice drained eth1
	// this needs the role execute, which this credential of bob lacks
}
