// Package netconf serves A2U over NETCONF (RFC 6241) on SSH (RFC 6242), with
// notifications (RFC 5277) and dynamic subscriptions (RFC 8640).
//
// A client logs in under the name on its credential, with that credential's
// private key, and has the same roles and tenant as over RESTCONF. All data is
// state: get reads it, and the operations that edit configuration are refused.
package netconf

import (
	"bytes"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/netutil"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	maxConnections  = 1024
	maxSessionsEach = 128
	// loginTimeout bounds the time from connecting to the client's hello.
	loginTimeout = 30 * time.Second
)

// A Server serves NETCONF sessions. Set its exported fields, then call Serve.
type Server struct {
	API     *northbound.Server
	HostKey ssh.Signer
	Trust   *pki.Trust

	// Certificates returns those whose keys may log in. It is asked at each
	// login, and Trust then has the last word.
	Certificates func() []*x509.Certificate

	// Logger is told why a connection ended.
	Logger *slog.Logger

	mu       sync.Mutex
	sessions map[uint32]*session
	lastID   uint32
}

// Serve accepts connections until ctx ends. It then closes l, and returns once
// every session has ended.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	return accept.Serve(ctx, netutil.LimitListener(l, maxConnections), s.Logger, func(ctx context.Context, conn net.Conn) {
		err := s.serveConn(ctx, conn)
		s.Logger.Debug("NETCONF connection ended", "client", conn.RemoteAddr(), "cause", err)
	})
}

// certificateExtension carries the client's certificate out of the handshake.
const certificateExtension = "certificate"

// authenticate finds the certificate that was issued to the user for the key.
func (s *Server) authenticate(conn ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
	for _, cert := range s.Certificates() {
		certified, err := ssh.NewPublicKey(cert.PublicKey)
		if err != nil || !bytes.Equal(certified.Marshal(), key.Marshal()) {
			continue
		}
		if _, id, err := s.Trust.VerifyDER(cert.Raw); err == nil && id.Name == conn.User() {
			return &ssh.Permissions{Extensions: map[string]string{certificateExtension: string(cert.Raw)}}, nil
		}
	}
	return nil, fmt.Errorf("no valid certificate of %.80q has this key", conn.User())
}

func (s *Server) serveConn(ctx context.Context, conn net.Conn) error {
	var channels sync.WaitGroup
	defer channels.Wait()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	login := time.AfterFunc(loginTimeout, hangUp)
	defer login.Stop()

	config := &ssh.ServerConfig{PublicKeyCallback: s.authenticate, ServerVersion: "SSH-2.0-Tendril"}
	config.AddHostKey(s.HostKey)
	client, offers, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return err
	}
	channels.Go(func() { ssh.DiscardRequests(requests) })
	cert, id, err := s.Trust.VerifyDER([]byte(client.Permissions.Extensions[certificateExtension]))
	if err != nil {
		return err
	}
	defer s.Trust.Watch(cert, func(error) { hangUp() })()

	for offer := range offers {
		session := &session{server: s, hangUp: hangUp, greeted: login.Stop}
		session.Caller, session.XML = rpc.Caller{Identity: id, Serial: pki.Serial(cert), Via: "netconf"}, true
		channels.Go(func() { s.serveChannel(ctx, offer, session) })
	}
	return client.Wait()
}

// serveChannel runs a session once the client asks for the subsystem (RFC 6242 §3).
// Errors are dropped where they only mean that the client has gone.
func (s *Server) serveChannel(ctx context.Context, offer ssh.NewChannel, session *session) {
	if offer.ChannelType() != "session" {
		_ = offer.Reject(ssh.UnknownChannelType, "this server offers only NETCONF")
		return
	}
	ctx, session.end = context.WithCancel(ctx)
	defer session.end()
	if !s.add(session) {
		_ = offer.Reject(ssh.ResourceShortage, fmt.Sprintf("a client may have %d sessions; close one first", maxSessionsEach))
		return
	}
	defer s.remove(session)
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { channel.Close() })

	var running sync.WaitGroup
	started := false
	for request := range requests {
		var subsystem struct{ Name string }
		start := !started && request.Type == "subsystem" && ssh.Unmarshal(request.Payload, &subsystem) == nil && subsystem.Name == "netconf"
		_ = request.Reply(start, nil)
		if start {
			started = true
			running.Go(func() {
				defer session.end()
				var exit struct{ Status uint32 }
				if err := session.run(ctx, channel); err != nil {
					s.Logger.Debug("NETCONF session failed", "user", session.Caller.Name, "error", err)
					exit.Status = 1
				}
				_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(exit))
			})
		}
	}
	session.end()
	running.Wait()
}

func (s *Server) add(next *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := 0
	for _, other := range s.sessions {
		if other.Caller.Name == next.Caller.Name {
			own++
		}
	}
	if own >= maxSessionsEach {
		return false
	}
	for next.ID == 0 || s.sessions[next.ID] != nil {
		s.lastID++
		next.ID = s.lastID
	}
	if s.sessions == nil {
		s.sessions = map[uint32]*session{}
	}
	s.sessions[next.ID] = next
	return true
}

func (s *Server) remove(session *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session.ID)
}

func (s *Server) find(id uint32) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sessions[id]
}
