package pki_test

import (
	"fmt"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func TestSupervisorsAreBounded(t *testing.T) {
	a := newAuthority()
	for n := 1; n <= 10; n++ {
		must.Get(a.IssueNode(fmt.Sprint("r", n), n == 1))
	}
	for n := 2; n <= 9; n++ {
		must.Get(a.Appoint(fmt.Sprint("r", n)))
	}
	_, err := a.Appoint("r10")
	wantError(t, err, pki.ErrConflict, "9 supervisors")
	must.Get(a.Appoint("r9"))

	_, _, err = a.Revoke("r9")
	must.Do(err)
	must.Get(a.Appoint("r10"))
}
