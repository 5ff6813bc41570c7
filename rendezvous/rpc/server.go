package rpc

import (
	"context"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/accept"
)

// The limits apply to each source (the control socket, an HTTPS client, another
// node), so that one cannot shut out the rest. There are more connections than
// calls so that an urgent call always finds room.
const (
	maxConnections = 4096
	maxCalls       = 2048
)

const viaSocket = "socket"

// A Server checks the envelope of each request and hands it to a [Mux].
type Server struct {
	mux     *Mux
	keyring *pki.Keyring
	log     *slog.Logger
	clock   Clock
	ctx     context.Context
	stop    context.CancelCauseFunc
	conns   sync.WaitGroup

	mu      sync.Mutex
	sources map[string]*load
}

type load struct{ connections, calls int }

// NewServer returns the server of the node that keyring belongs to. A nil logger discards.
func NewServer(mux *Mux, keyring *pki.Keyring, logger *slog.Logger) *Server {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{mux: mux, keyring: keyring, log: logger, sources: map[string]*load{}}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s
}

// Serve accepts connections on a control socket until ctx ends or the server
// is closed, and then closes it and returns nil.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	return accept.Each(ctx, l, s.log, func(conn net.Conn) { s.start(conn, viaSocket, "") })
}

// Dial connects to the server within this process. It suits [NewClient].
func (s *Server) Dial(context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	s.start(far, "local", "")
	return near, nil
}

// Close ends every connection and returns when their handlers have.
func (s *Server) Close() error {
	s.mu.Lock()
	s.stop(transient(CodeInterrupted, s.name(), "%s is shutting down", s.name()))
	s.mu.Unlock()
	s.conns.Wait()
	return nil
}

func (s *Server) name() string { return s.keyring.Node().Name }

// start serves conn in the background, and closes it.
func (s *Server) start(conn io.ReadWriteCloser, via, peer string) {
	source := via + " " + peer
	s.mu.Lock()
	used := s.sources[source]
	if used == nil {
		used = new(load)
	}
	if s.ctx.Err() != nil || used.connections == maxConnections {
		s.mu.Unlock()
		conn.Close()
		return
	}
	defer s.mu.Unlock()
	used.connections++
	s.sources[source] = used
	s.conns.Go(func() {
		c := &serverConn{framer: newFramer(conn), server: s, via: via, load: used}
		c.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		if used.connections--; used.connections == 0 {
			delete(s.sources, source)
		}
	})
}

func (s *Server) admit(used *load) (done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if used.calls == maxCalls {
		return nil, transient(CodeBusy, s.name(), "%s already has %d calls open from here: try again shortly", s.name(), maxCalls)
	}
	used.calls++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		used.calls--
	}, nil
}
