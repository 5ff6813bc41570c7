package membership_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/statedir"
)

func Example() {
	ctx := context.Background()
	home, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	authority, err := pki.NewAuthority("example.net")
	if err != nil {
		panic(err)
	}
	dir, err := statedir.Init(filepath.Join(home, "state"), authority, "r1")
	if err != nil {
		panic(err)
	}

	supervisor, done, err := membership.Connect(ctx, dir, nil)
	if err != nil {
		panic(err)
	}
	defer done()
	alice := pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.Approve}}
	issued, err := membership.Issue(ctx, supervisor, membership.IssueInput{Identity: alice}, home)
	if err != nil {
		panic(err)
	}
	fmt.Println("wrote", filepath.Base(issued.CertificateFile), "and", filepath.Base(issued.KeyFile))

	revoked, err := membership.OpRevoke.Call(ctx, supervisor, membership.RevokeInput{Name: "alice"})
	if err != nil {
		panic(err)
	}
	for _, record := range revoked.Certificates {
		fmt.Println("revoked", record.Name, record.Roles)
	}
	// Output:
	// wrote alice.pem and alice.key
	// revoked alice [approve]
}
