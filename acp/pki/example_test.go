package pki_test

import (
	"crypto/x509"
	"fmt"
	"log"

	"github.com/tendril/tendril/acp/pki"
)

func Example() {
	authority, err := pki.NewAuthority("acp.example.com")
	if err != nil {
		log.Fatal(err)
	}
	alice, err := authority.Issue(pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.Approve}})
	if err != nil {
		log.Fatal(err)
	}
	trust := authority.Trust()
	id, err := trust.Verify([]*x509.Certificate{alice.Certificate})
	fmt.Println(id.Name, id.Roles, err)

	_, list, err := authority.Revoke("alice")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := trust.SetRevocations(list); err != nil {
		log.Fatal(err)
	}
	_, err = trust.Verify([]*x509.Certificate{alice.Certificate})
	fmt.Println(err)
	// Output:
	// alice [approve] <nil>
	// the certificate of alice has been revoked
}
