package rpc

import (
	"crypto/x509"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
)

// A Caller is the authenticated author of a request.
type Caller struct {
	pki.Identity
	// Serial is that of the caller's certificate, so that a node's word for
	// the caller lapses when the certificate is revoked.
	Serial string
	// Via is how the request came: a transport such as "socket", "https",
	// "acp" or "restconf", or "proof" if another node passed it on.
	Via string
	// Proof is the signed request. It is nil if TLS or SSH authenticated the caller.
	Proof Envelope

	// The rest is read from Proof.

	Signed   time.Time // by the signer's clock
	Target   string    // the node that the request was first sent to
	Voucher  string    // the node that signed in the caller's name, if the caller did not sign
	Delegate string    // the node that signed under the caller's [Delegation]
}

// Authenticate returns the caller that has proved to a transport, such as TLS
// or SSH, that it holds the key of chain[0]. A refusal is [Unauthorized].
func Authenticate(trust *pki.Trust, chain []*x509.Certificate, via string) (Caller, error) {
	id, err := trust.Verify(chain)
	if err != nil {
		return Caller{}, Errorf(Unauthorized, "%w", err)
	}
	return Caller{Identity: id, Serial: pki.Serial(chain[0]), Via: via}, nil
}

// Require returns a [Forbidden] error unless c holds one of the roles.
func (c Caller) Require(anyOf ...pki.Role) error {
	if slices.ContainsFunc(anyOf, c.Has) {
		return nil
	}
	needed := "the role"
	if len(anyOf) > 1 {
		needed = "one of the roles"
	}
	return Errorf(Forbidden, "this needs %s %s, which this credential of %s lacks", needed, pki.List(anyOf), c.Name)
}

// RequireRead returns a [Forbidden] error unless c [pki.Identity.MayRead].
func (c Caller) RequireRead() error {
	if c.MayRead() {
		return nil
	}
	return c.Require(pki.ReadOnly)
}

// RequireNoTenant returns a [Forbidden] error if the caller acts for one tenant
// only. what names something that concerns all of them, such as "policy".
func (c Caller) RequireNoTenant(what string) error {
	if c.Tenant != "" {
		return Errorf(Forbidden, "%s concerns every tenant, and %s acts only for %s", what, c.Name, c.Tenant)
	}
	return nil
}
