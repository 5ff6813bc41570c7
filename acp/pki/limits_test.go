package pki_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func TestInvitationsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority()
		invite := func() error { return a.Invite([]byte("secret"), "", "operator", time.Now().Add(time.Hour)) }
		for range 1000 {
			must.Do(invite())
		}
		wantError(t, invite(), pki.ErrConflict, "1000 invitations")
		time.Sleep(time.Hour + 1)
		must.Do(invite())
	})
}

func TestRenewalsAreBounded(t *testing.T) {
	a := newAuthority()
	cert := must.Get(a.IssueNode("r1", true)).Node().Certificate
	for range 31 {
		must.Get(a.Renew(cert))
	}
	_, err := a.Renew(cert)
	wantError(t, err, pki.ErrConflict, "32 certificates")
}

func TestAddressesRunOut(t *testing.T) {
	a, ledger := newAuthority(), new(pki.MemoryLedger)
	must.Do(ledger.Update(func(r *pki.Records) error { r.Nodes = 32_766; return nil }))
	a = must.Get(pki.OpenAuthority(a.Domain(), a.Certificate(), a.Key(), ledger))
	if last := must.Get(a.IssueNode("last", false)).Node().Address; !strings.HasSuffix(last.String(), ":fffe") {
		t.Errorf("the last address is %v", last)
	}
	_, err := a.IssueNode("more", false)
	wantError(t, err, pki.ErrConflict, "32767")
}
