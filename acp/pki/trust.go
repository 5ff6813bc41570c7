package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"sync"
	"time"
)

// The reasons why a [Trust] refuses a certificate (RFC 8994 §9.1).
var (
	ErrForeign     = errors.New("issued by another certificate authority")
	ErrOtherDomain = errors.New("from another domain")
	ErrRevoked     = errors.New("revoked")
	ErrExpired     = errors.New("expired")
	ErrNotYetValid = errors.New("not yet valid")
	ErrNotMember   = errors.New("not a node's")
)

// maxVerified bounds the cache of certificates whose signature has been checked.
const maxVerified = 4096

// A Trust verifies certificates against one domain's CA and its latest
// revocation list. Signatures are checked once; dates and revocation, each time.
type Trust struct {
	domain string
	anchor *x509.Certificate
	roots  *x509.CertPool

	mu       sync.RWMutex
	verified map[string]verified // by DER
	list     *x509.RevocationList
	revoked  map[string]bool // by Serial
	changed  chan struct{}
	watches  map[*watch]struct{}
}

type verified struct {
	cert   *x509.Certificate
	id     Identity
	serial string
}

// NewTrust returns a Trust in the CA of a domain, with nothing revoked.
func NewTrust(domain string, anchor *x509.Certificate) *Trust {
	roots := x509.NewCertPool()
	roots.AddCert(anchor)
	return &Trust{
		domain: strings.ToLower(domain), anchor: anchor, roots: roots,
		verified: map[string]verified{}, changed: make(chan struct{}), watches: map[*watch]struct{}{},
	}
}

// Domain returns the domain's name, in lower case.
func (t *Trust) Domain() string { return t.domain }

// Anchor returns the CA's certificate.
func (t *Trust) Anchor() *x509.Certificate { return t.anchor }

// Pool returns the CA's certificate as a pool for crypto/tls, which knows
// nothing of revocation: call [Trust.Verify] as well.
func (t *Trust) Pool() *x509.CertPool { return t.roots }

// Verify returns the identity of a peer that has proved it holds the key of
// chain[0]. The rest of the chain is not needed.
func (t *Trust) Verify(chain []*x509.Certificate) (Identity, error) {
	if len(chain) == 0 {
		return Identity{}, errors.New("no certificate was presented")
	}
	_, id, err := t.VerifyDER(chain[0].Raw)
	return id, err
}

// VerifyMember is [Trust.Verify] for a peer that must be a node with an ACP
// address: the membership check of RFC 8994 §6.2.3.
func (t *Trust) VerifyMember(chain []*x509.Certificate) (Identity, error) {
	id, err := t.Verify(chain)
	if err != nil {
		return Identity{}, err
	}
	if id.Kind != Node || !id.Address.IsValid() {
		return Identity{}, fmt.Errorf("the certificate of %s is %w", id.Name, ErrNotMember)
	}
	return id, nil
}

// VerifyDER is [Trust.Verify] for a certificate that is still encoded. It
// parses each certificate only once.
func (t *Trust) VerifyDER(raw []byte) (*x509.Certificate, Identity, error) {
	t.mu.RLock()
	v, known := t.verified[string(raw)]
	t.mu.RUnlock()
	if !known {
		var err error
		if v, err = t.verifySignature(raw); err != nil {
			return nil, Identity{}, err
		}
	}
	if err := t.checkStanding(v.cert, v.id.Name, v.serial); err != nil {
		return nil, Identity{}, err
	}
	return v.cert, v.id, nil
}

func (t *Trust) verifySignature(raw []byte) (verified, error) {
	key := string(raw)
	cert, err := x509.ParseCertificate([]byte(key)) // a copy: the cache outlives the caller's buffer
	if err != nil {
		return verified{}, err
	}
	id, domain, err := describe(cert)
	if err != nil {
		return verified{}, err
	}
	if domain != t.domain {
		return verified{}, fmt.Errorf("the certificate of %s is %w, %q; this one is %q", id.Name, ErrOtherDomain, domain, t.domain)
	}
	if err := checkStrength(cert.PublicKey); err != nil {
		return verified{}, fmt.Errorf("the certificate of %s: %w", id.Name, err)
	}
	// Today's date is checked apart, so that the result can be cached and a wrong clock named.
	during := cert.NotBefore
	if t.anchor.NotBefore.After(during) {
		during = t.anchor.NotBefore
	}
	_, err = cert.Verify(x509.VerifyOptions{Roots: t.roots, CurrentTime: during, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}})
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return verified{}, fmt.Errorf("the certificate of %s was %w, %q", id.Name, ErrForeign, cert.Issuer.CommonName)
	}
	if err != nil {
		return verified{}, fmt.Errorf("the certificate of %s: %w", id.Name, err)
	}

	v := verified{cert, id, Serial(cert)}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.verified) >= maxVerified {
		clear(t.verified)
	}
	t.verified[key] = v
	return v, nil
}

func (t *Trust) checkStanding(cert *x509.Certificate, name, serial string) error {
	if t.IsRevoked(serial) {
		return fmt.Errorf("the certificate of %s has been %w", name, ErrRevoked)
	}
	now := time.Now()
	if err := checkDates(cert, name, now); err != nil {
		return err
	}
	return checkDates(t.anchor, "the domain's CA", now)
}

func checkDates(cert *x509.Certificate, name string, now time.Time) error {
	switch {
	case now.Before(cert.NotBefore):
		return fmt.Errorf("the certificate of %s is %w: it starts at %s and this machine's clock says %s; check the clock",
			name, ErrNotYetValid, stamp(cert.NotBefore), stamp(now))
	case now.After(cert.NotAfter):
		return fmt.Errorf("the certificate of %s %w at %s and this machine's clock says %s; check the clock, or get a new certificate",
			name, ErrExpired, stamp(cert.NotAfter), stamp(now))
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Serial returns a certificate's serial number as OpenSSL prints it.
func Serial(cert *x509.Certificate) string { return serialText(cert.SerialNumber) }

func serialText(n *big.Int) string { return fmt.Sprintf("%X", n.Bytes()) }
