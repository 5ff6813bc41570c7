package pki

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// The reasons why an [Authority] refuses a request, for [errors.Is]. Any other
// error is the authority's own failure.
var (
	ErrInvalid  = errors.New("invalid request")
	ErrDenied   = errors.New("denied")
	ErrConflict = errors.New("conflicts with what was issued before")
	ErrUnknown  = errors.New("never issued")
)

type refusal struct {
	reason  error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.reason }

func refuse(reason error, format string, args ...any) error {
	return refusal{reason, fmt.Sprintf(format, args...)}
}

const maxReason = 1000

// A Grant is a request for the credential of a person, system or agent.
type Grant struct {
	Identity
	Lifetime time.Duration // zero: CredentialLifetime
	By       string        // who asks, for the record
	// AllDuties is the reason for letting the identity hold all five [Duties].
	// Without one, such a grant is refused.
	AllDuties string
}

// Certify issues a credential for a key that the requester keeps.
func (a *Authority) Certify(g Grant, key crypto.PublicKey) (cert *x509.Certificate, err error) {
	if err := g.Check(); err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	if g.Lifetime = cmp.Or(g.Lifetime, CredentialLifetime); g.Lifetime < time.Second {
		return nil, refuse(ErrInvalid, "a lifetime of %v is too short: the least is 1s", g.Lifetime)
	}
	g.Identity = Identity{Name: g.Name, Kind: g.Kind, Tenant: g.Tenant, Roles: slices.Compact(slices.Sorted(slices.Values(g.Roles)))}
	g.AllDuties = strings.TrimSpace(g.AllDuties)
	if len(g.AllDuties) > maxReason {
		return nil, refuse(ErrInvalid, "the reason is %d bytes and the limit is %d", len(g.AllDuties), maxReason)
	}
	err = a.ledger.Update(func(r *Records) (err error) {
		if err := r.checkGrant(g); err != nil {
			return err
		}
		cert, err = a.sign(r, g, key)
		return err
	})
	return cert, err
}

// checkGrant keeps one name to one holder, and that holder's duties apart
// across all of its credentials (ICON CTL-6c).
func (r *Records) checkGrant(g Grant) error {
	now := time.Now()
	held := slices.Clone(g.Roles)
	for _, old := range r.Issued {
		if !strings.EqualFold(old.Name, g.Name) || !old.Revoked.IsZero() || old.Kind != Node && now.After(old.Expires) {
			continue
		}
		if old.Name != g.Name || old.Kind != g.Kind {
			return refuse(ErrConflict, "the name %s belongs to the %s %s: choose another, or revoke that one first", g.Name, old.Kind, old.Name)
		}
		held = append(held, old.Roles...)
	}
	lacksOne := slices.ContainsFunc(Duties(), func(duty Role) bool { return !slices.Contains(held, duty) })
	switch {
	case lacksOne:
		return nil
	case g.AllDuties == "":
		return refuse(ErrDenied, "%s would hold all five duties (%s): give one to someone else, or authorise it with --all-duties REASON", g.Name, List(Duties()))
	case g.By == g.Name:
		return refuse(ErrDenied, "%s cannot authorise itself to hold all five duties: ask another administrator", g.Name)
	}
	return nil
}

// Revoke withdraws every certificate issued under a name, with the agent's if
// it names a node, or else the one with that serial number. It returns their
// records and the new revocation list. The invitations that their holder has
// made go too. Revoking twice does no harm.
func (a *Authority) Revoke(nameOrSerial string) (revoked []Record, list []byte, err error) {
	now := time.Now().UTC().Truncate(time.Second)
	err = a.ledger.Update(func(r *Records) (err error) {
		revoked = nil
		name := r.resolve(nameOrSerial)
		for i := range r.Issued {
			record := &r.Issued[i]
			if !strings.EqualFold(record.Name, name) && !strings.EqualFold(record.Name, agentPrefix+name) && !strings.EqualFold(record.Serial, nameOrSerial) {
				continue
			}
			if record.Has(Supervisor) && record.Revoked.IsZero() && !r.hasOtherSupervisor(record.Name, now) {
				return refuse(ErrConflict, "%s is the supervisor and holds the CA's key, so revoking it would protect nothing: start a new domain instead", record.Name)
			}
			if node, builtIn := record.Home(); builtIn && !strings.EqualFold(node, name) {
				return refuse(ErrConflict, "%s is renewed with its node: revoke %s, or stop the agent with `tendril isolate`", record.Name, node)
			}
			if record.Revoked.IsZero() {
				record.Revoked = now
				r.Invitations = slices.DeleteFunc(r.Invitations, func(i Invitation) bool { return i.By == record.Name })
			}
			revoked = append(revoked, *record)
		}
		if len(revoked) == 0 {
			return refuse(ErrUnknown, "no node or credential has the name or serial number %.80q: see `tendril credential list --all`", nameOrSerial)
		}
		list, err = a.signRevocations(r, now)
		r.Revocations = list
		return err
	})
	return revoked, list, err
}

// resolve turns the serial number of a node's certificate into its name: a
// node's certificates share one key, so they stand or fall together.
func (r *Records) resolve(nameOrSerial string) string {
	for _, record := range r.Issued {
		if record.Kind == Node && record.Revoked.IsZero() && strings.EqualFold(record.Serial, nameOrSerial) {
			return record.Name
		}
	}
	return nameOrSerial
}

func (a *Authority) signRevocations(r *Records, now time.Time) ([]byte, error) {
	// Numbered by the clock, so that a ledger restored from a backup still outnumbers what nodes hold.
	template := &x509.RevocationList{Number: big.NewInt(now.UnixMilli()), ThisUpdate: now, NextUpdate: a.cert.NotAfter}
	if last, err := x509.ParseRevocationList(r.Revocations); err == nil && last.Number.Cmp(template.Number) >= 0 {
		template.Number.Add(last.Number, big.NewInt(1))
	}
	for _, record := range r.Issued {
		serial, ok := new(big.Int).SetString(record.Serial, 16)
		if !ok {
			return nil, fmt.Errorf("the ledger's serial number %q for %s is damaged", record.Serial, record.Name)
		}
		if !record.Revoked.IsZero() {
			template.RevokedCertificateEntries = append(template.RevokedCertificateEntries,
				x509.RevocationListEntry{SerialNumber: serial, RevocationTime: record.Revoked})
		}
	}
	return x509.CreateRevocationList(rand.Reader, template, a.cert, a.key)
}
