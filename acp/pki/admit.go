package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"slices"
	"strings"
	"time"
)

const (
	maxInvitations = 1000
	// maxRenewals bounds the unexpired certificates of one name, so that a member cannot fill the ledger.
	maxRenewals = 32
)

// Invite records that whoever shows the secret before it expires may enrol one
// node. If node is not empty, it is that node's name.
func (a *Authority) Invite(secret []byte, node, by string, expires time.Time) error {
	digest := sha256.Sum256(secret)
	return a.ledger.Update(func(r *Records) error {
		if node != "" {
			if err := r.checkNodeName(node); err != nil {
				return err
			}
		}
		r.Invitations = slices.DeleteFunc(r.Invitations, func(i Invitation) bool { return time.Now().After(i.Expires) })
		if len(r.Invitations) >= maxInvitations {
			return refuse(ErrConflict, "there are already %d invitations: wait for some to expire", maxInvitations)
		}
		r.Invitations = append(r.Invitations, Invitation{Digest: digest[:], Node: node, By: by, Expires: expires.UTC()})
		return nil
	})
}

// Enrol spends an invitation on a new node's first certificate. The node gets
// the name it asks for unless the invitation has one. Asking again with the
// same key gives the same certificate, so a lost answer costs nothing.
func (a *Authority) Enrol(secret []byte, name string, key crypto.PublicKey) (cert *x509.Certificate, err error) {
	digest := sha256.Sum256(secret)
	err = a.ledger.Update(func(r *Records) (err error) {
		i := slices.IndexFunc(r.Invitations, func(i Invitation) bool { return bytes.Equal(i.Digest, digest[:]) })
		if i < 0 {
			return refuse(ErrDenied, "the token is unknown, has expired or was revoked with its maker: get a new one with `tendril invite`")
		}
		invitation := &r.Invitations[i]
		if now := time.Now(); now.After(invitation.Expires) {
			return refuse(ErrDenied, "the token expired at %s and the supervisor's clock says %s: get a new one with `tendril invite`", stamp(invitation.Expires), stamp(now))
		}
		if invitation.Certificate != nil {
			if cert, err = x509.ParseCertificate(invitation.Certificate); err != nil || sameKey(cert.PublicKey, key) {
				return err
			}
			return refuse(ErrDenied, "the token has already been used, by %s: get a new one with `tendril invite`", cert.Subject.CommonName)
		}
		if cert, err = a.admit(r, cmp.Or(invitation.Node, name), false, invitation.By, key); err != nil {
			return err
		}
		invitation.Certificate = cert.Raw
		return nil
	})
	if err != nil {
		return nil, err
	}
	return cert, nil
}

// Renew issues the successor of a certificate, with the same key, name and
// address (RFC 8994 §6.11.7.4). The caller has seen proof of that key. A node's
// certificate is honoured after it has expired, unless revoked (§6.2.5.5).
func (a *Authority) Renew(old *x509.Certificate) (*x509.Certificate, error) {
	return a.reissue(old, old.PublicKey, func(g Grant) Grant { return g })
}

// CertifyAgent issues the certificate of the built-in agent of a node that has
// proved it holds the key of its own.
func (a *Authority) CertifyAgent(node *x509.Certificate, key crypto.PublicKey) (*x509.Certificate, error) {
	if id, err := IdentityOf(node); err != nil || id.Kind != Node {
		return nil, refuse(ErrDenied, "only a node has a built-in agent")
	}
	return a.reissue(node, key, func(g Grant) Grant { return Grant{Identity: AgentOf(g.Name), Lifetime: g.Lifetime, By: g.Name} })
}

// reissue signs what derive makes of the grant behind a certificate that still stands.
func (a *Authority) reissue(old *x509.Certificate, key crypto.PublicKey, derive func(Grant) Grant) (cert *x509.Certificate, err error) {
	id, domain, err := describe(old)
	if err != nil || domain != a.domain || old.CheckSignatureFrom(a.cert) != nil {
		return nil, refuse(ErrDenied, "the certificate was not issued by the CA of %s", a.domain)
	}
	serial, now := Serial(old), time.Now()
	err = a.ledger.Update(func(r *Records) (err error) {
		i := slices.IndexFunc(r.Issued, func(record Record) bool {
			return record.Serial == serial || id.Kind == Node && record.Address == id.Address && record.Name == id.Name
		})
		if i < 0 || !r.Issued[i].Revoked.IsZero() {
			return refuse(ErrDenied, "the certificate of %s has been revoked", id.Name)
		}
		record := r.Issued[i]
		g := Grant{Identity: id, Lifetime: record.Expires.Sub(record.Issued), By: record.IssuedBy, AllDuties: record.AllDuties}
		if id.Kind == Node {
			g.Lifetime = r.nodeLifetime()
			if slices.Contains(r.Appointed, id.Address) {
				g.Roles = []Role{Supervisor}
			}
		} else if err := r.checkGrant(g); err != nil {
			return err
		}
		if g = derive(g); r.unexpired(g.Name, now) >= maxRenewals {
			return refuse(ErrConflict, "%s already has %d certificates: wait for one to expire", g.Name, maxRenewals)
		}
		cert, err = a.sign(r, g, key)
		return err
	})
	return cert, err
}

func (r *Records) unexpired(name string, now time.Time) (n int) {
	for _, record := range r.Issued {
		if record.Name == name && record.Revoked.IsZero() && record.Expires.After(now) {
			n++
		}
	}
	return n
}

// RenewalTime returns when to replace a certificate: before half of its life
// has passed (RFC 8994 §6.2.5).
func RenewalTime(cert *x509.Certificate) time.Time {
	issued := cert.NotBefore.Add(backdate)
	return issued.Add(cert.NotAfter.Sub(issued) / 5 * 2)
}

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
	return a.sign(r, Grant{Identity: id, Lifetime: r.nodeLifetime(), By: by}, key)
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
