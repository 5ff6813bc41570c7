package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// NodeLifetime is how long the certificates of a node and its agent last
	// unless [Authority.SetNodeLifetime] says otherwise.
	NodeLifetime = 90 * 24 * time.Hour
	// CredentialLifetime is how long other credentials last unless a [Grant] says.
	CredentialLifetime = 365 * 24 * time.Hour

	minNodeLifetime = 5 * time.Second
	caLifetime      = 20 * CredentialLifetime
	// backdate lets a peer whose clock is a little behind accept a new certificate.
	backdate = 5 * time.Minute
)

// An Authority is a domain's certificate authority.
type Authority struct {
	domain string
	cert   *x509.Certificate
	key    crypto.Signer
	ledger Ledger
}

// NewAuthority makes a new CA whose ledger is in memory.
func NewAuthority(domain string) (*Authority, error) {
	if err := checkDomain(domain); err != nil {
		return nil, err
	}
	key, err := NewKey()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("Tendril CA of %.50s", domain)},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	cert, err := create(template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return OpenAuthority(domain, cert, key, new(MemoryLedger))
}

// OpenAuthority returns the authority that signs with an existing CA.
func OpenAuthority(domain string, cert *x509.Certificate, key crypto.Signer, ledger Ledger) (*Authority, error) {
	const usage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	if err := checkDomain(domain); err != nil {
		return nil, err
	}
	switch name := cert.Subject.CommonName; {
	case !cert.IsCA:
		return nil, fmt.Errorf("the certificate of %q is not a CA's: it needs basicConstraints CA:TRUE", name)
	case cert.KeyUsage&usage != usage || len(cert.SubjectKeyId) == 0:
		return nil, fmt.Errorf("the CA %q could not revoke what it signs: it needs keyUsage keyCertSign and cRLSign, and a subjectKeyIdentifier", name)
	case !sameKey(cert.PublicKey, key.Public()):
		return nil, fmt.Errorf("the key does not belong to the CA %q", name)
	}
	if err := checkStrength(cert.PublicKey); err != nil {
		return nil, fmt.Errorf("CA: %w", err)
	}
	return &Authority{domain: strings.ToLower(domain), cert: cert, key: key, ledger: ledger}, nil
}

func checkDomain(domain string) error {
	if !isHostName(domain) {
		return fmt.Errorf("%.80q is not a domain name: use one such as acp.example.net (it is never looked up)", domain)
	}
	return nil
}

// Domain returns the domain's name, in lower case.
func (a *Authority) Domain() string { return a.domain }

// Certificate returns the CA's certificate.
func (a *Authority) Certificate() *x509.Certificate { return a.cert }

// Key returns the CA's private key, for storing.
func (a *Authority) Key() crypto.Signer { return a.key }

// Records returns a copy of what the authority has issued and revoked.
func (a *Authority) Records() (Records, error) { return a.ledger.Read() }

// SetNodeLifetime sets how long the certificates issued to nodes from now on last.
func (a *Authority) SetNodeLifetime(d time.Duration) error {
	if d < minNodeLifetime {
		return refuse(ErrInvalid, "a node's certificate cannot be renewed within %v: use %v or more", d, minNodeLifetime)
	}
	return a.ledger.Update(func(r *Records) error {
		r.NodeSeconds = int64(d / time.Second)
		return nil
	})
}

// Trust returns a new Trust in this CA. It knows of no revocation until it is
// given the list that [Authority.Revoke] returns.
func (a *Authority) Trust() *Trust { return NewTrust(a.domain, a.cert) }

// IssueNode makes the keys and certificates of a new node and of its agent.
func (a *Authority) IssueNode(name string, supervisor bool) (*Keyring, error) {
	nodeKey, err := NewKey()
	if err != nil {
		return nil, err
	}
	agentKey, err := NewKey()
	if err != nil {
		return nil, err
	}
	var nodeCert, agentCert *x509.Certificate
	err = a.ledger.Update(func(r *Records) (err error) {
		if nodeCert, err = a.admit(r, name, supervisor, "", nodeKey.Public()); err != nil {
			return err
		}
		agentCert, err = a.sign(r, Grant{Identity: AgentOf(name), Lifetime: r.nodeLifetime()}, agentKey.Public())
		return err
	})
	if err != nil {
		return nil, err
	}
	node, nodeErr := NewCredential(nodeCert, nodeKey)
	agent, agentErr := NewCredential(agentCert, agentKey)
	return NewKeyring(a.Trust(), node, agent), errors.Join(nodeErr, agentErr)
}

// Issue makes a key and a certificate for a person, system or agent.
func (a *Authority) Issue(id Identity) (Credential, error) {
	key, err := NewKey()
	if err != nil {
		return Credential{}, err
	}
	cert, err := a.Certify(Grant{Identity: id}, key.Public())
	if err != nil {
		return Credential{}, err
	}
	return NewCredential(cert, key)
}

// sign issues a certificate and records it.
func (a *Authority) sign(r *Records, g Grant, key crypto.PublicKey) (*x509.Certificate, error) {
	if err := checkStrength(key); err != nil {
		return nil, refuse(ErrInvalid, "%v", err)
	}
	now := time.Now().Truncate(time.Second)
	if err := checkDates(a.cert, "the domain's CA", now); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: g.Name},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(min(g.Lifetime, a.cert.NotAfter.Sub(now))),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
		ExtraExtensions:       []pkix.Extension{subjectAltName(g.Identity, a.domain)},
	}
	if g.Kind == Node {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	if g.Has(Supervisor) {
		template.UnknownExtKeyUsage = append(template.UnknownExtKeyUsage, oidRegistrar)
	}
	cert, err := create(template, a.cert, key, a.key)
	if err != nil {
		return nil, err
	}
	r.prune(now)
	r.Issued = append(r.Issued, Record{
		Identity: g.Identity, Serial: Serial(cert), Issued: now.UTC(), IssuedBy: g.By, Expires: cert.NotAfter, AllDuties: g.AllDuties,
	})
	return cert, nil
}

func create(template, issuer *x509.Certificate, subjectKey crypto.PublicKey, issuerKey crypto.Signer) (*x509.Certificate, error) {
	raw, err := x509.CreateCertificate(rand.Reader, template, issuer, subjectKey, issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return x509.ParseCertificate(raw)
}
