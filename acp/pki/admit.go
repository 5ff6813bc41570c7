package pki

import (
	"crypto"
	"crypto/x509"
	"slices"
	"strings"
)

// admit gives a new node its address and first certificate.
func (a *Authority) admit(r *Records, name string, supervisor bool, by string, key crypto.PublicKey) (*x509.Certificate, error) {
	if err := r.checkNodeName(name); err != nil {
		return nil, err
	}
	if r.Nodes == maxNodes {
		return nil, refuse(ErrConflict, "the domain has used all of its %d node addresses", maxNodes)
	}
	r.Nodes++
	id := Identity{Name: name, Kind: Node, Address: zoneAddress(a.domain, a.cert, r.Nodes)}
	if supervisor {
		id.Roles = []Role{Supervisor}
	}
	return a.sign(r, Grant{Identity: id, Lifetime: a.NodeLifetime, By: by}, key)
}

func (r *Records) checkNodeName(name string) error {
	if err := CheckName(name); err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	i := slices.IndexFunc(r.Issued, func(old Record) bool { return strings.EqualFold(old.Name, name) && old.Revoked.IsZero() })
	if i >= 0 {
		old := r.Issued[i]
		return refuse(ErrConflict, "the name %s belongs to the %s %s: choose another, or run `tendril revoke %[3]s` first", name, old.Kind, old.Name)
	}
	return nil
}
