package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/internal/cborseq"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/quickio"
	"github.com/tendril/tendril/internal/unixsocket"
	"github.com/tendril/tendril/rendezvous"
)

const maxConnections = 2048

// A Server offers a node's engines to agents in other processes. It passes
// nothing from one engine to the other.
type Server struct {
	networks networks
	decoding cbor.DecMode
	waiting  sync.Map // id to *incoming
	open     atomic.Int32
}

// NewServer returns a server of the engines in the ACP and on plain
// interfaces. One of them may be nil.
func NewServer(acp, plain *grasp.Engine) *Server {
	s := new(Server)
	for _, n := range []network{{ACP, acp}, {Plain, plain}} {
		if n.Engine != nil {
			s.networks = append(s.networks, n)
		}
	}
	s.decoding = must.Get(cbor.DecOptions{
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField, DupMapKey: cbor.DupMapKeyEnforcedAPF, MaxNestedLevels: cborseq.MaxDepth,
	}.DecMode())
	return s
}

// Listen opens a socket that its owner and group may use. It replaces a socket
// that a crash left behind, but not a live one, nor any other file.
func Listen(path string) (net.Listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if errors.Is(unixsocket.Probe(context.Background(), path), syscall.ECONNREFUSED) {
			_ = os.Remove(path) // if it stays, Listen says so
		}
	}
	return unixsocket.Listen(path, 0o660)
}

// Serve serves the listener's connections until ctx ends or the listener is
// closed. It closes them and the listener before it returns.
func (s *Server) Serve(ctx context.Context, l net.Listener) error {
	return accept.Serve(ctx, l, nil, s.ServeConn)
}

// ServeConn serves one connection until it or ctx ends, and closes it.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	a := &agent{server: s, channel: rendezvous.NewChannel(quickio.Unix(conn), maxMessageSize)}
	defer s.open.Add(-1)
	if s.open.Add(1) > maxConnections {
		_ = a.send(eventFor(fmt.Errorf("the GRASP socket has %d connections, which is the limit", maxConnections)))
		return
	}
	for {
		r, err := a.receive()
		if err == nil {
			err = a.call(ctx, &r)
		}
		if errors.Is(err, errHangUp) || err != nil && a.send(eventFor(err)) != nil {
			return
		}
	}
}

// errHangUp ends a connection with nothing more said.
var errHangUp = errors.New("hang up")

// An agent is one connection to the socket. Closing the connection ends its
// sends and receives, so they need no context.
type agent struct {
	server  *Server
	channel *rendezvous.Channel
}

func (a *agent) send(e event) error {
	if a.channel.Send(context.Background(), &e) != nil {
		return errHangUp
	}
	return nil
}

func (a *agent) done() error { return a.send(event{Event: "done"}) }

// last sends the error, if any, that ends a connection.
func (a *agent) last(err error) error {
	if err != nil && !errors.Is(err, errHangUp) {
		_ = a.send(eventFor(err)) // the connection ends either way
	}
	return errHangUp
}

func (a *agent) receive() (r request, err error) {
	var item cbor.RawMessage
	if err := a.channel.Receive(context.Background(), &item); err != nil {
		if errors.Is(err, cborseq.ErrMalformed) || errors.Is(err, cborseq.ErrTooLarge) || errors.Is(err, cborseq.ErrTooDeep) {
			return r, a.last(badRequest("this socket takes CBOR maps: %w", err))
		}
		return r, errHangUp
	}
	if err := a.server.decoding.Unmarshal(item, &r); err != nil {
		return r, badRequest("%w", err)
	}
	return r, nil
}

// call serves one request. It returns nil if the connection can take another.
func (a *agent) call(ctx context.Context, r *request) error {
	nets, err := a.server.networks.named(r.Network)
	if err != nil {
		return err
	}
	at, err := locatorOf(r.Locator)
	switch {
	case err != nil:
		return badRequest("%w", err)
	case r.Op == "take":
		return a.take(ctx, r.ID)
	case r.Op == "trace":
		return a.stream(ctx, nets, a.trace)
	case r.Name == "":
		return badRequest(`a request needs "op", and the "name" of an objective`)
	case r.Op == "discover":
		return a.discover(ctx, nets, r.objective(), at)
	case r.Op == "watch":
		return a.stream(ctx, nets, func(ctx context.Context, n network) error { return a.watch(ctx, n, r.Name) })
	case isReserved(r.Name):
		return fmt.Errorf("%q is %w", r.Name, ErrReserved)
	}
	switch r.Op {
	case "serve":
		return a.serve(nets, r)
	case "sync":
		return a.synchronize(ctx, nets, r.objective(), at)
	case "negotiate":
		return a.negotiate(ctx, nets, r, at)
	case "connect":
		return a.connect(ctx, nets, r.channel(), at)
	case "flood":
		return a.flood(nets, r, at)
	case "floods", "expire", "flush", "forget":
		return a.cache(nets, r, at)
	}
	return badRequest("there is no op %q", r.Op)
}

// isReserved covers the node's own objectives, and those by which nodes join
// and renew (RFC 8994, RFC 8995). An agent may not even request them, since a
// peer would take it for the node.
func isReserved(name string) bool {
	return strings.HasPrefix(name, rendezvous.Own) || slices.Contains([]string{"AN_ACP", "AN_Proxy", "AN_join_registrar", "SRV.est"}, name)
}
