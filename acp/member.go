package acp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/pki"
)

// A member is a connection, on a link or end to end, whose peer has passed the
// membership check (RFC 8994 §6.2.3).
type member struct {
	*quic.Conn
	node *Node
	peer pki.Identity
	cert atomic.Pointer[x509.Certificate]

	mu      sync.Mutex
	unwatch func()
	lapse   error // what ended the peer's membership
}

// A one-way stream starts with a byte that says what it carries: a lane of a
// channel, or one of these.
const (
	streamRenewal   = 0x80 // the sender's new certificate
	streamKeepAlive = 0x81 // only padding

	maxCertificate = 16 << 10
)

func (n *Node) admit(conn *quic.Conn) (*member, error) {
	chain := conn.ConnectionState().TLS.PeerCertificates
	peer, err := n.keyring.Trust().VerifyMember(chain)
	if err != nil {
		return nil, err
	}
	m := &member{Conn: conn, node: n, peer: peer}
	m.cert.Store(chain[0])
	return m, nil
}

// guard serves the peer's one-way streams until the connection ends, and ends
// it as soon as the peer's certificate lapses (RFC 8994 §6.8.2). It returns the
// reason. Lanes go to serveLane, if there is one.
func (m *member) guard(serveLane func(lane, io.Reader) error) error {
	n := m.node
	n.mu.Lock()
	n.members[m] = struct{}{}
	n.mu.Unlock()
	m.watch(m.cert.Load())

	var streams sync.WaitGroup
	for {
		s, err := m.AcceptUniStream(m.Context())
		if err != nil {
			break
		}
		streams.Go(func() {
			if err := m.serveOneWay(s, serveLane); err != nil {
				hangUp(m.Conn, err)
			}
		})
	}
	streams.Wait()
	<-m.Context().Done()

	n.mu.Lock()
	delete(n.members, m)
	n.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unwatch()
	if m.lapse != nil {
		return m.lapse
	}
	return context.Cause(m.Context())
}

func (m *member) serveOneWay(s io.Reader, serveLane func(lane, io.Reader) error) error {
	var kind [1]byte
	if _, err := io.ReadFull(s, kind[:]); err != nil {
		return err
	}
	if serveLane != nil && lane(kind[0]) < lanes {
		return serveLane(lane(kind[0]), s)
	}
	body, err := io.ReadAll(io.LimitReader(s, maxCertificate))
	if err == nil && kind[0] == streamRenewal {
		if err := m.renew(body); err != nil {
			// The old certificate stands until it expires.
			m.node.log.Warn("ignoring a peer's new certificate", "peer", m.peer.Name, "reason", err)
		}
	}
	return err
}

func (m *member) watch(cert *x509.Certificate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unwatch != nil {
		m.unwatch()
	}
	m.cert.Store(cert)
	m.unwatch = m.node.keyring.Trust().Watch(cert, func(why error) {
		m.mu.Lock()
		m.lapse = why
		m.mu.Unlock()
		hangUp(m.Conn, why)
	})
}

// renew lets the connection outlive the certificate that opened it. The
// handshake proved that the peer holds the key, so the key must be the same.
func (m *member) renew(der []byte) error {
	cert, id, err := m.node.keyring.Trust().VerifyDER(der)
	if err != nil {
		return err
	}
	old := m.cert.Load()
	if id.Address != m.peer.Address || id.Name != m.peer.Name || !bytes.Equal(cert.RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo) {
		return errors.New("it is for another key or node")
	}
	m.watch(cert)
	return nil
}

// shareRenewal shows this node's new certificate to everyone it is connected to.
func (n *Node) shareRenewal() {
	der := n.keyring.Node().Certificate.Raw
	n.mu.Lock()
	defer n.mu.Unlock()
	for m := range n.members {
		n.tasks.Go(func() { m.sendOneWay(streamRenewal, der) })
	}
}

// sendOneWay reports no error: a connection that cannot carry this is ending anyway.
func (m *member) sendOneWay(kind byte, body []byte) {
	ctx, cancel := context.WithTimeout(m.Context(), time.Minute)
	defer cancel()
	if s, err := m.OpenUniStreamSync(ctx); err == nil {
		_, _ = s.Write(append([]byte{kind}, body...))
		_ = s.Close()
	}
}

// resetKey is the same after a restart, so that the node can tell peers at once
// that their old connections are gone (RFC 9000 §10.3).
func resetKey(node pki.Credential) *quic.StatelessResetKey {
	secret, err := pki.EncodeKey(node.Key)
	if err != nil { // a key that cannot be exported; peers will time out instead
		return nil
	}
	key := quic.StatelessResetKey(sha256.Sum256(append([]byte("tendril stateless reset\x00"), secret...)))
	return &key
}
