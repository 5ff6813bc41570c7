package asa

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/socketpair"
	"github.com/tendril/tendril/rendezvous/local"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// graspPipe is a connection to the GRASP socket for an administrator, who may be on another node.
const graspPipe = rpc.Pipe[struct{}]("tendril-grasp:socket")

func (n *Node) serveGRASPPipe(server *local.Server) {
	graspPipe.Handle(n.mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) (io.ReadWriteCloser, error) {
		if err := caller.Require(pki.Admin); err != nil {
			return nil, err
		}
		near, far, err := socketpair.New()
		if err != nil {
			return nil, err
		}
		// It ends when the pipe closes near, and first passes on what was written before.
		go server.ServeConn(context.WithoutCancel(ctx), far)
		return near, nil
	})
}

// GRASPClient returns a client of the GRASP engines of the node that c reaches.
// It needs the role admin. Its channels take no deadline: setting one closes them.
func GRASPClient(c *rpc.Client) *local.Client {
	return local.NewClientVia(func(ctx context.Context) (net.Conn, error) {
		stream, err := graspPipe.Call(ctx, c, struct{}{})
		if err != nil {
			return nil, err
		}
		return pipeConn{stream, sync.OnceValue(stream.CloseWrite)}, nil
	})
}

// A pipeConn lets a pipe carry a channel. A channel sets a deadline only when
// its context has ended.
type pipeConn struct {
	*rpc.Stream
	closeWrite func() error
}

func (p pipeConn) CloseWrite() error { return p.closeWrite() }

// Close delivers what was written, as a socket does, unless the peer stalls.
func (p pipeConn) Close() error {
	defer time.AfterFunc(10*time.Second, func() { p.Stream.Close() }).Stop()
	_ = p.closeWrite() // if the pipe has failed, nothing can be delivered
	return p.Stream.Close()
}

func (p pipeConn) SetDeadline(time.Time) error      { return p.Stream.Close() }
func (p pipeConn) SetReadDeadline(time.Time) error  { return p.Stream.Close() }
func (p pipeConn) SetWriteDeadline(time.Time) error { return p.Stream.Close() }
func (pipeConn) LocalAddr() net.Addr                { return new(net.UnixAddr) }
func (pipeConn) RemoteAddr() net.Addr               { return new(net.UnixAddr) }
