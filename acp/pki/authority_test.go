package pki_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

func TestRefusedGrants(t *testing.T) {
	a := newAuthority()
	must.Get(a.IssueNode("r1", true))
	must.Get(a.Issue(person("alice", pki.Approve)))
	read := []pki.Role{pki.ReadOnly}
	for text, c := range map[string]struct {
		id     pki.Identity
		reason error
	}{
		"not a valid name":            {person("../x", pki.ReadOnly), pki.ErrInvalid},
		"1 to 58":                     {person(strings.Repeat("a", 59), pki.ReadOnly), pki.ErrInvalid},
		"own agents":                  {person("Agent@r1", pki.ReadOnly), pki.ErrInvalid},
		"at least one role":           {person("bob"), pki.ErrInvalid},
		`unknown role "supervisor"`:   {person("bob", pki.Supervisor), pki.ErrInvalid},
		`unknown kind "node"`:         {pki.Identity{Name: "bob", Kind: pki.Node, Roles: read}, pki.ErrInvalid},
		"tenant: ":                    {pki.Identity{Name: "bob", Kind: pki.Person, Roles: read, Tenant: "a&role=admin"}, pki.ErrInvalid},
		"within tenant":               {pki.Identity{Name: "bob", Kind: pki.Person, Roles: []pki.Role{pki.Admin}, Tenant: "blue"}, pki.ErrInvalid},
		"belongs to the node r1":      {person("r1", pki.ReadOnly), pki.ErrConflict},
		"Alice belongs to the person": {person("Alice", pki.ReadOnly), pki.ErrConflict},
		"alice belongs to the person": {pki.Identity{Name: "alice", Kind: pki.Agent, Roles: read}, pki.ErrConflict},
	} {
		_, err := a.Issue(c.id)
		wantError(t, err, c.reason, text)
	}
	_, err := a.Certify(pki.Grant{Identity: pki.Operator()}, must.Get(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)).Public())
	wantError(t, err, pki.ErrInvalid, "too weak")
	if issued := must.Get(a.Records()).Issued; len(issued) != 3 {
		t.Errorf("refusals left %d records", len(issued))
	}
}

func TestNobodyHoldsAllDutiesUnlessAuthorised(t *testing.T) {
	a, key := newAuthority(), must.Get(pki.NewKey()).Public()
	_, err := a.Issue(person("alice", pki.Duties()...))
	wantError(t, err, pki.ErrDenied, "all five duties")
	for _, duty := range pki.Duties()[:4] {
		must.Get(a.Issue(person("alice", duty)))
	}
	fifth := pki.Grant{Identity: person("alice", pki.Execute), By: "operator", AllDuties: " "}
	_, err = a.Certify(fifth, key)
	wantError(t, err, pki.ErrDenied, "all five duties")

	fifth.By, fifth.AllDuties = "alice", "night shift"
	_, err = a.Certify(fifth, key)
	wantError(t, err, pki.ErrDenied, "cannot authorise itself")

	fifth.By = "operator"
	cert := must.Get(a.Certify(fifth, key))
	if last := must.Get(a.Records()).Issued[4]; last.AllDuties != "night shift" || last.IssuedBy != "operator" {
		t.Errorf("recorded %+v", last)
	}

	if revoked, _, err := a.Revoke(strings.ToLower(pki.Serial(cert))); err != nil || len(revoked) != 1 {
		t.Errorf("revoked %v, %v", revoked, err)
	}
	_, err = a.Issue(person("alice", pki.Execute))
	wantError(t, err, pki.ErrDenied, "all five duties")
}

func TestRevokingANodeTakesAllThatIsIts(t *testing.T) {
	a := newAuthority()
	must.Get(a.IssueNode("r1", true))
	r2 := must.Get(a.IssueNode("r2", false))
	renewed := must.Get(a.Renew(r2.Node().Certificate))
	for name, text := range map[string]string{"r1": "is the supervisor", "agent@r2": "revoke r2", "r9": "no node or credential", "": "no node or credential"} {
		_, _, err := a.Revoke(name)
		wantError(t, err, nil, text)
	}

	trust := a.Trust()
	must.Get(trust.SetRevocations(revoke(a, pki.Serial(renewed))))
	for _, raw := range [][]byte{r2.Node().Certificate.Raw, r2.Agent().Certificate.Raw, renewed.Raw} {
		_, _, err := trust.VerifyDER(raw)
		wantError(t, err, pki.ErrRevoked, "r2")
	}

	successor := must.Get(a.IssueNode("r2", false)).Node()
	if must.Get(trust.VerifyMember(chain(successor))).Address == r2.Node().Address {
		t.Error("an address was given twice")
	}
	_, err := a.Renew(renewed)
	wantError(t, err, pki.ErrDenied, "revoked")
	_, err = a.CertifyAgent(renewed, r2.Agent().Key.Public())
	wantError(t, err, pki.ErrDenied, "revoked")
}

func TestLedgerStaysSmallAndRemembersWhoIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority()
		must.Do(a.SetNodeLifetime(time.Hour))
		busy, away := must.Get(a.IssueNode("r1", true)).Node().Certificate, must.Get(a.IssueNode("r2", false)).Node()
		for range 50 {
			time.Sleep(time.Until(pki.RenewalTime(busy)))
			if left := time.Until(busy.NotAfter); left < time.Hour/2 {
				t.Fatalf("renewal is due with %v left", left)
			}
			busy = must.Get(a.Renew(busy))
		}
		if n := len(must.Get(a.Records()).Issued); n > 9 {
			t.Errorf("%d records", n)
		}
		if _, id, err := a.Trust().VerifyDER(must.Get(a.Renew(away.Certificate)).Raw); err != nil || id.Address != away.Address {
			t.Errorf("came back as %+v, %v", id, err)
		}

		var err error
		for i := 0; err == nil && i < 100; i++ {
			_, err = a.Renew(busy)
		}
		wantError(t, err, pki.ErrConflict, "already has 32")
	})
}

func TestInvitations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority()
		must.Get(a.IssueNode("r1", true))
		for secret, node := range map[string]string{"open": "", "named": "r3", "late": ""} {
			if err := a.Invite([]byte(secret), node, "operator", time.Now().Add(time.Hour)); err != nil {
				t.Fatal(err)
			}
		}
		wantError(t, a.Invite([]byte("x"), "r1", "operator", time.Now()), pki.ErrConflict, "r1")
		key, other := must.Get(pki.NewKey()).Public(), must.Get(pki.NewKey()).Public()

		_, err := a.Enrol([]byte("open"), "R1", key)
		wantError(t, err, pki.ErrConflict, "belongs to the node r1")
		first := must.Get(a.Enrol([]byte("open"), "r2", key))
		if again := must.Get(a.Enrol([]byte("open"), "r2", key)); !again.Equal(first) {
			t.Error("a retry got another certificate")
		}
		_, err = a.Enrol([]byte("open"), "r4", other)
		wantError(t, err, pki.ErrDenied, "already been used, by r2")
		if id := must.Get(pki.IdentityOf(must.Get(a.Enrol([]byte("named"), "r4", other)))); id.Name != "r3" || len(id.Roles) > 0 {
			t.Errorf("enrolled %+v", id)
		}
		_, err = a.Enrol([]byte("guess"), "r4", other)
		wantError(t, err, pki.ErrDenied, "unknown")
		time.Sleep(time.Hour + time.Second)
		_, err = a.Enrol([]byte("late"), "r4", other)
		wantError(t, err, pki.ErrDenied, "expired at")
	})
}

func TestRevokingAnAdministratorWithdrawsTheirInvitations(t *testing.T) {
	a := newAuthority()
	for _, name := range []string{"alice", "bob"} {
		must.Get(a.Issue(person(name, pki.Admin)))
		must.Do(a.Invite([]byte(name), "", name, time.Now().Add(time.Hour)))
	}
	revoke(a, "Alice")
	_, err := a.Enrol([]byte("alice"), "r1", must.Get(pki.NewKey()).Public())
	wantError(t, err, pki.ErrDenied, "revoked")
	must.Get(a.Enrol([]byte("bob"), "r1", must.Get(pki.NewKey()).Public()))
}
