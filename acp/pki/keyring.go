package pki

import (
	"crypto/tls"
	"sync"
)

// A Keyring holds a node's current credentials and its Trust. Ask it each time
// a credential is needed, because renewal replaces them in place.
type Keyring struct {
	trust *Trust

	mu          sync.RWMutex
	node, agent Credential
	renewed     chan struct{}
}

// NewKeyring returns the keyring of a node and its built-in agent.
func NewKeyring(trust *Trust, node, agent Credential) *Keyring {
	return &Keyring{trust: trust, node: node, agent: agent, renewed: make(chan struct{})}
}

// Trust returns the node's view of its domain.
func (k *Keyring) Trust() *Trust { return k.trust }

// Node returns the credential that proves membership. Its name and address never change.
func (k *Keyring) Node() Credential {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.node
}

// Agent returns the credential of the node's built-in agent.
func (k *Keyring) Agent() Credential {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.agent
}

// Renew replaces both credentials.
func (k *Keyring) Renew(node, agent Credential) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.node, k.agent = node, agent
	close(k.renewed)
	k.renewed = make(chan struct{})
}

// Renewed returns a channel that is closed at the next [Keyring.Renew].
func (k *Keyring) Renewed() <-chan struct{} {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.renewed
}

// Certificate returns the node's current certificate. It has the shape of
// [tls.Config.GetCertificate].
func (k *Keyring) Certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return new(k.Node().TLS()), nil
}

// MemberTLS returns a configuration, good for both client and server, in which
// each end must pass [Trust.VerifyMember]. No host name is checked (RFC 8994 §6.2.3).
func (k *Keyring) MemberTLS(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             protocols,
		SessionTicketsDisabled: true,
		GetCertificate:         k.Certificate,
		GetClientCertificate:   func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return k.Certificate(nil) },
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, //nolint:gosec // VerifyConnection does the whole check
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := k.trust.VerifyMember(state.PeerCertificates)
			return err
		},
	}
}
