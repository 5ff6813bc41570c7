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
	ctx, home := context.Background(), must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(home)
	dir := must(statedir.Init(filepath.Join(home, "state"), must(pki.NewAuthority("example.net")), "r1"))

	supervisor, done, err := membership.Connect(ctx, dir, nil)
	if err != nil {
		panic(err)
	}
	defer done()
	alice := pki.Identity{Name: "alice", Kind: pki.Person, Roles: []pki.Role{pki.Approve}}
	issued := must(membership.Issue(ctx, supervisor, membership.IssueInput{Identity: alice}, home))
	fmt.Println("wrote", filepath.Base(issued.CertificateFile), "and", filepath.Base(issued.KeyFile))

	for _, record := range must(membership.OpRevoke.Call(ctx, supervisor, membership.RevokeInput{Name: "alice"})).Certificates {
		fmt.Println("revoked", record.Name, record.Roles)
	}
	// Output:
	// wrote alice.pem and alice.key
	// revoked alice [approve]
}
