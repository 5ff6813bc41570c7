package pki_test

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
)

const day = 24 * time.Hour

func newAuthority() *pki.Authority { return must.Get(pki.NewAuthority("acp.example.com")) }

func chain(c pki.Credential) []*x509.Certificate { return []*x509.Certificate{c.Certificate} }

func person(name string, roles ...pki.Role) pki.Identity {
	return pki.Identity{Name: name, Kind: pki.Person, Roles: roles}
}

func wantError(t *testing.T, err, reason error, text string) {
	t.Helper()
	if err == nil || reason != nil && !errors.Is(err, reason) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, reason, text)
	}
}

func revoke(a *pki.Authority, name string) []byte {
	_, list, err := a.Revoke(name)
	return must.Get(list, err)
}

func TestNodeNames(t *testing.T) {
	const address = "fd89b714f3db00000200000064000000"
	for text, prefix := range map[string]string{
		address + "+area51.research@acp.example.com":                    "fd89:b714:f3db::/48", // RFC 8994 §6.2.2
		strings.ToUpper(address + "+area51.research+x@acp.example.com"): "fd89:b714:f3db::/48",
		"0@acp.example.com":       "fd73:9fc2:3c34::/48",
		"++other@acp.example.com": "fd73:9fc2:3c34::/48",
	} {
		name, err := pki.ParseNodeName(text)
		if err != nil || name.Prefix().String() != prefix || name.Address.IsValid() != (len(text) > 40) {
			t.Errorf("%s: %+v in %v, %v", text, name, name.Prefix(), err)
		}
	}
	for _, text := range []string{"", address, address[1:] + "@a.b", "x@a.b", "0@a..b", "0@a@b", "0+a_b@c"} {
		if name, err := pki.ParseNodeName(text); err == nil {
			t.Errorf("%q read as %+v", text, name)
		}
	}
}

func FuzzParseNodeName(f *testing.F) {
	f.Add("fd89b714f3db00000200000064000000+area51.research+x@acp.example.com")
	f.Fuzz(func(t *testing.T, text string) {
		if name, err := pki.ParseNodeName(text); err == nil && must.Get(pki.ParseNodeName(name.String())) != name {
			t.Errorf("%+v does not survive being written", name)
		}
	})
}

func TestIdentitySurvivesItsCertificate(t *testing.T) {
	a := newAuthority()
	want := pki.Identity{Name: "o.s-s_1@example.com", Kind: pki.System, Roles: []pki.Role{pki.Approve, pki.Propose}, Tenant: "blue|1"}
	credential := must.Get(a.Issue(want))
	if got := must.Get(a.Trust().Verify(chain(credential))); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	_, err := a.Trust().VerifyMember(chain(credential))
	wantError(t, err, pki.ErrNotMember, "o.s-s_1")
}

func TestNodeCertificates(t *testing.T) {
	a := newAuthority()
	used := map[netip.Prefix]bool{}
	for i, name := range []string{"r1", "leaf_2", "a|b"} {
		keyring := must.Get(a.IssueNode(name, i == 0))
		id := must.Get(a.Trust().VerifyMember(chain(keyring.Node())))
		own := netip.PrefixFrom(id.Address, 127)
		if id.Name != name || used[own] || own != own.Masked() || !netip.MustParsePrefix("fd73:9fc2:3c34::/64").Contains(id.Address) {
			t.Errorf("%s is %+v", name, id)
		}
		used[own] = true
		if id.MayRead() != (i == 0) || pki.IsRegistrar(keyring.Node().Certificate) != (i == 0) {
			t.Errorf("%s has the roles %v", name, id.Roles)
		}
		for _, host := range []string{"localhost", "127.0.0.1", "::1"} {
			must.Get(keyring.Node().Certificate.Verify(x509.VerifyOptions{Roots: a.Trust().Pool(), DNSName: host}))
		}
		if home, _ := must.Get(a.Trust().Verify(chain(keyring.Agent()))).Home(); home != name {
			t.Errorf("the agent of %s is at home on %q", name, home)
		}
	}
}

func TestStrangersAreRefusedWithTheReason(t *testing.T) {
	a := newAuthority()
	_, err := a.Trust().Verify(chain(must.Get(newAuthority().Issue(pki.Operator()))))
	wantError(t, err, pki.ErrForeign, "Tendril CA of acp.example.com")

	sameCA := must.Get(pki.OpenAuthority("other.example.com", a.Certificate(), a.Key(), new(pki.MemoryLedger)))
	_, err = a.Trust().VerifyMember(chain(must.Get(sameCA.IssueNode("r1", true)).Node()))
	wantError(t, err, pki.ErrOtherDomain, "other.example.com")

	web := &x509.Certificate{Subject: pkix.Name{CommonName: "operator"}, NotAfter: time.Now().Add(day)}
	_, _, err = a.Trust().VerifyDER(must.Get(x509.CreateCertificate(rand.Reader, web, a.Certificate(), must.Get(pki.NewKey()).Public(), a.Key())))
	wantError(t, err, nil, "not a Tendril credential")

	_, err = a.Trust().Verify(nil)
	wantError(t, err, nil, "no certificate")
}

func TestWrongClockIsNamed(t *testing.T) {
	a := newAuthority() // today; a bubble's clock starts in 2000
	node := must.Get(a.IssueNode("r1", true)).Node()
	synctest.Test(t, func(t *testing.T) {
		trust := a.Trust()
		_, err := trust.Verify(chain(node))
		wantError(t, err, pki.ErrNotYetValid, "this machine's clock says 2000-01-01T00:00:00Z")
		time.Sleep(time.Until(node.Certificate.NotBefore))
		must.Get(trust.Verify(chain(node)))
		time.Sleep(91 * day)
		_, err = trust.Verify(chain(node))
		wantError(t, err, pki.ErrExpired, "check the clock")
	})
}

func TestOnlyANewerListOfThisCAIsAdopted(t *testing.T) {
	a, other := newAuthority(), newAuthority()
	must.Get(a.Issue(person("alice", pki.Approve)))
	bob := must.Get(a.Issue(person("bob", pki.Approve)))
	must.Get(other.Issue(person("bob", pki.Approve)))
	first, second := revoke(a, "alice"), revoke(a, "bob")
	trust := a.Trust()
	_, err := trust.SetRevocations(revoke(other, "bob"))
	wantError(t, err, nil, "did not sign")
	changed := trust.Changed()
	if !must.Get(trust.SetRevocations(second)) || must.Get(trust.SetRevocations(second)) || must.Get(trust.SetRevocations(first)) {
		t.Error("lists were adopted out of order")
	}
	<-changed
	_, err = trust.Verify(chain(bob))
	wantError(t, err, pki.ErrRevoked, "bob")
}

func TestWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority()
		trust, lapsed := a.Trust(), make(chan error, 10)
		report := func(err error) { lapsed <- err }
		alice := must.Get(a.Issue(person("alice", pki.Approve)))
		trust.Watch(alice.Certificate, report)
		trust.Watch(alice.Certificate, report)()
		trust.Watch(must.Get(a.Issue(person("bob", pki.Approve))).Certificate, report)

		must.Get(trust.SetRevocations(revoke(a, "alice")))
		wantError(t, <-lapsed, pki.ErrRevoked, "alice")
		trust.Watch(alice.Certificate, report)
		wantError(t, <-lapsed, pki.ErrRevoked, "alice")
		start := time.Now()
		wantError(t, <-lapsed, pki.ErrExpired, "bob")
		if waited := time.Since(start).Round(time.Second); waited != pki.CredentialLifetime {
			t.Errorf("told after %v", waited)
		}
		if synctest.Wait(); len(lapsed) > 0 {
			t.Errorf("also told %v", <-lapsed)
		}
	})
}

// FuzzIdentityOf holds that a name read from any certificate is safe to show.
func FuzzIdentityOf(f *testing.F) {
	f.Add(must.Get(newAuthority().IssueNode("r1", true)).Node().Certificate.Raw)
	f.Fuzz(func(t *testing.T, raw []byte) {
		cert, err := x509.ParseCertificate(raw)
		if err != nil {
			return
		}
		if id, err := pki.IdentityOf(cert); err == nil && strconv.QuoteToASCII(id.Name) != `"`+id.Name+`"` {
			t.Errorf("the name is %q", id.Name)
		}
	})
}
