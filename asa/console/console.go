// Package console is the web page from which people supervise a domain, and
// the server behind it.
//
// A browser cannot sign requests. So [Open] has the requester sign an
// [rpc.Delegation] to the node, and gets a link that works once. The node then
// signs the page's requests under that delegation and sends them as any client
// would: the page can do nothing that its person could not do with the CLI.
//
// The page is served over plain HTTP, and only on loopback: the node's own, or
// with a [Relay] that of the machine where the requester sits.
package console

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	opOpen    = rpc.Op[openInput, openOutput]("tendril-console:open")
	opConnect = rpc.Pipe[struct{}]("tendril-console:connect") // one HTTP connection
)

type openInput struct {
	Delegation rpc.Delegation `json:"delegation"`
	// Relayed says that the browser will come through opConnect.
	Relayed bool `json:"relayed"`
}

type openOutput struct {
	Token string `json:"token"`
	Port  uint16 `json:"port"` // on the node's loopback, unless it is relayed
}

// A Server is the console of one node. It listens nowhere until a link is asked for.
type Server struct {
	peers    *rpc.Peers
	sessions sessions
	web      *http.Server
	serving  sync.WaitGroup

	mu     sync.Mutex
	port   uint16
	closed bool
}

// Serve offers the console to the clients of mux.
func Serve(mux *rpc.Mux, peers *rpc.Peers) *Server {
	s := &Server{peers: peers}
	s.web = &http.Server{
		Handler:           s.handler(),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	opOpen.Handle(mux, s.open)
	opConnect.Handle(mux, s.connect)
	return s
}

// Close ends every connection. Sessions are kept only in memory, and end too.
func (s *Server) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	err := s.web.Close()
	s.serving.Wait()
	return err
}

func (s *Server) open(_ context.Context, caller rpc.Caller, in openInput) (out openOutput, err error) {
	if err := caller.RequireRead(); err != nil {
		return out, err
	}
	person, scope, err := in.Delegation.Check(s.peers)
	if err != nil {
		return out, err
	}
	if person.Serial != caller.Serial { // each node that got a request under it has a copy
		return out, rpc.Errorf(rpc.Forbidden, "the delegation is not from this credential of %s", caller.Name)
	}
	if !in.Relayed {
		if out.Port, err = s.listen(); err != nil {
			return out, err
		}
	}
	out.Token, err = s.sessions.invite(&session{person: person.Identity, delegation: in.Delegation, expires: scope.Expires})
	return out, err
}

// listen opens a port on loopback, the first time.
func (s *Server) listen() (uint16, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.port != 0 {
		return s.port, nil
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, fmt.Errorf("serve the console: %w", err)
	}
	s.port = l.Addr().(*net.TCPAddr).AddrPort().Port()
	return s.port, s.serve(l)
}

func (s *Server) connect(_ context.Context, caller rpc.Caller, _ struct{}) (io.ReadWriteCloser, error) {
	if err := caller.RequireRead(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	near, far := net.Pipe()
	return near, s.serve(&once{far, far.LocalAddr()})
}

// serve is called with mu held.
func (s *Server) serve(l net.Listener) error {
	if s.closed {
		l.Close()
		return net.ErrClosed
	}
	s.serving.Go(func() { _ = s.web.Serve(l) }) // it ends with its listener
	return nil
}

// once is a listener with one connection.
type once struct {
	conn net.Conn
	addr net.Addr
}

func (l *once) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *once) Addr() net.Addr { return l.addr }
func (l *once) Close() error   { return nil }
