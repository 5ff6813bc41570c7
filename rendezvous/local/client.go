package local

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/quickio"
	"github.com/tendril/tendril/internal/unixsocket"
	"github.com/tendril/tendril/rendezvous"
)

// A Client uses a node's engines as a program in the node would use a
// [grasp.Engine], whose methods these follow. It connects when it needs to,
// and is safe for concurrent use.
type Client struct {
	dial    func(context.Context) (net.Conn, error)
	idle    chan *conn
	network string
}

// NewClient returns a client of the socket at path, such as [DefaultPath].
func NewClient(path string) *Client {
	return NewClientVia(func(ctx context.Context) (net.Conn, error) {
		conn, err := unixsocket.Dial(ctx, path)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
			return nil, fmt.Errorf("no node listens at %s: start one with `tendril run`, or set TENDRIL_GRASP_SOCKET", path)
		}
		return conn, err
	})
}

// NewClientVia returns a client that reaches [Server.ServeConn] some other
// way. What dial returns must have a CloseWrite method.
func NewClientVia(dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{dial: dial, idle: make(chan *conn, 16)}
}

// On returns a client that keeps to one network, [ACP] or [Plain]. Otherwise a
// client serves, floods and discovers on both, and asks whichever has the objective.
func (c *Client) On(network string) *Client {
	return &Client{dial: c.dial, idle: c.idle, network: network}
}

// Close closes the connections that are not in use. It always returns nil.
func (c *Client) Close() error {
	for {
		select {
		case conn := <-c.idle:
			conn.Close()
		default:
			return nil
		}
	}
}

// A conn carries one call at a time.
type conn struct{ *rendezvous.Channel }

// begin sends a call's request.
func (c *Client) begin(ctx context.Context, r request) (*conn, error) {
	r.Network = c.network
	select {
	case conn := <-c.idle:
		if conn.Send(ctx, &r) == nil {
			return conn, nil
		}
		conn.Close() // the node has restarted since
	default:
	}
	socket, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	conn := &conn{rendezvous.NewChannel(quickio.Unix(socket), maxMessageSize)}
	if err := conn.Send(ctx, &r); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// next returns the next event, or the error that it reports.
func (c *conn) next(ctx context.Context) (e event, err error) {
	if err := c.Receive(ctx, &e); err != nil {
		if ctx.Err() == nil {
			err = fmt.Errorf("%w: the node closed the connection", grasp.ErrStopped)
		}
		return e, err
	}
	return e, e.err()
}

// open begins a call and returns its first event.
func (c *Client) open(ctx context.Context, r request) (*conn, event, error) {
	conn, err := c.begin(ctx, r)
	if err != nil {
		return nil, event{}, err
	}
	e, err := conn.next(ctx)
	if err != nil {
		conn.Close()
		return nil, e, err
	}
	return conn, e, nil
}

// reuse keeps a connection whose call has ended.
func (c *Client) reuse(conn *conn) {
	select {
	case c.idle <- conn:
	default:
		conn.Close()
	}
}

// call makes a call that has one event.
func (c *Client) call(ctx context.Context, r request) (event, error) {
	conn, e, err := c.open(ctx, r)
	if err == nil {
		c.reuse(conn)
	}
	return e, err
}

// follow yields a call's events until it is done or ctx ends.
func follow[T any](ctx context.Context, c *Client, r request, convert func(event) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		conn, err := c.begin(ctx, r)
		if err != nil {
			if ctx.Err() == nil {
				yield(none, err)
			}
			return
		}
		defer conn.Close()
		for {
			switch e, err := conn.next(ctx); {
			case e.Event == "done", err != nil && ctx.Err() != nil:
				return
			case err != nil:
				if !yield(none, err) || !errors.Is(err, grasp.ErrOverrun) {
					return
				}
			case !yield(convert(e), nil):
				return
			}
		}
	}
}

// Found is a responder, and the network that it is on.
type Found struct {
	grasp.Found
	Network string
}

// Discover yields the responders for an objective.
func (c *Client) Discover(ctx context.Context, o grasp.Objective) iter.Seq2[Found, error] {
	return c.DiscoverAt(ctx, o, grasp.Locator{})
}

// DiscoverAt asks one node by unicast.
func (c *Client) DiscoverAt(ctx context.Context, o grasp.Objective, node grasp.Locator) iter.Seq2[Found, error] {
	return follow(ctx, c, requestFor("discover", o, node), func(e event) Found {
		return Found{grasp.Found{Locator: e.locator(), Link: e.Link, Expires: e.TTL.expiry(), Diverted: e.Diverted}, e.Network}
	})
}

// locator keeps as a URI what a peer sent that is no locator at all.
func (e *event) locator() grasp.Locator {
	l, err := locatorOf(e.Locator)
	if err != nil {
		return grasp.Locator{URI: e.Locator}
	}
	return l
}

// Flush drops cached responders with no more than minTTL left, or all if it is zero.
func (c *Client) Flush(ctx context.Context, name string, minTTL time.Duration) error {
	_, err := c.call(ctx, request{Op: "flush", Name: name, TTL: millisOf(minTTL)})
	return err
}

// Forget reports a responder that could not be reached.
func (c *Client) Forget(ctx context.Context, name string, l grasp.Locator) error {
	_, err := c.call(ctx, request{Op: "forget", Name: name, Locator: textOf(l)})
	return err
}

// Synchronize fetches an objective's value.
func (c *Client) Synchronize(ctx context.Context, o grasp.Objective, peer grasp.Locator) (grasp.Value, error) {
	e, err := c.call(ctx, requestFor("sync", o, peer))
	if err != nil {
		return nil, err
	}
	return e.Value, nil
}

// Flood sends a value to every node in range.
func (c *Client) Flood(ctx context.Context, ttl time.Duration, a grasp.Announcement) (err error) {
	r := requestFor("flood", a.Objective, a.Locator)
	if r.TTL, err = ttlOf(ttl); err != nil {
		return err
	}
	if r.Value, err = wire.ValueOf(a.Value); err == nil {
		_, err = c.call(ctx, r)
	}
	return err
}

// Flooded is a flooded value, and the network that it came on.
type Flooded struct {
	grasp.Flooded
	Network string
}

// Floods yields the flooded values that the node holds.
func (c *Client) Floods(ctx context.Context, name string) iter.Seq2[Flooded, error] {
	return c.floods(ctx, "floods", name)
}

// Watch yields the flooded values that the node holds, then each new one, until ctx ends.
func (c *Client) Watch(ctx context.Context, name string) iter.Seq2[Flooded, error] {
	return c.floods(ctx, "watch", name)
}

func (c *Client) floods(ctx context.Context, op, name string) iter.Seq2[Flooded, error] {
	return follow(ctx, c, request{Op: op, Name: name}, func(e event) Flooded {
		initiator, _ := netip.ParseAddr(e.Initiator)
		return Flooded{grasp.Flooded{Name: name, Value: e.Value, Locator: e.locator(), Initiator: initiator, Link: e.Link, Expires: e.TTL.expiry()}, e.Network}
	})
}

// ExpireFlood drops a flooded value from the node's cache.
func (c *Client) ExpireFlood(ctx context.Context, name string, l grasp.Locator) error {
	_, err := c.call(ctx, request{Op: "expire", Name: name, Locator: textOf(l)})
	return err
}

// Traced is a GRASP message, and the network that it was on.
type Traced struct {
	grasp.Traced
	Network string
}

// Trace yields every GRASP message that the node sends or receives, until ctx ends.
func (c *Client) Trace(ctx context.Context) iter.Seq2[Traced, error] {
	return follow(ctx, c, request{Op: "trace"}, func(e event) Traced {
		peer, _ := netip.ParseAddrPort(e.Address)
		return Traced{grasp.Traced{Time: time.UnixMicro(e.Time), Direction: e.Direction, Link: e.Link, Peer: peer, Data: e.Data}, e.Network}
	})
}

// Dial opens a channel to the first listener that can be reached.
func (c *Client) Dial(ctx context.Context, o rendezvous.Objective) (*rendezvous.Channel, error) {
	return c.DialLocator(ctx, o, grasp.Locator{})
}

// DialLocator opens a channel to the listener at a locator.
func (c *Client) DialLocator(ctx context.Context, o rendezvous.Objective, at grasp.Locator) (*rendezvous.Channel, error) {
	r := requestFor("connect", o.GRASP(), at)
	r.NoHandshake = o.NoHandshake
	return c.channel(ctx, r, o)
}

func (c *Client) channel(ctx context.Context, r request, o rendezvous.Objective) (*rendezvous.Channel, error) {
	conn, e, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	remote, _ := netip.ParseAddrPort(e.Address)
	return rendezvous.NewChannel(&stream{Conn: conn.Conn(), channel: conn.Channel, peer: e.peer(), remote: remote}, o.MaxItemSize), nil
}

// peer is the certificate that the node has verified, or nil.
func (e *event) peer() *x509.Certificate {
	certificate, _ := x509.ParseCertificate(e.Certificate)
	return certificate
}

// A stream is a connection to the node that now leads to a peer.
type stream struct {
	net.Conn
	channel *rendezvous.Channel
	peer    *x509.Certificate
	remote  netip.AddrPort
}

func (s *stream) CloseWrite() error       { return s.channel.CloseWrite() }
func (s *stream) Peer() *x509.Certificate { return s.peer }
func (s *stream) RemoteAddr() net.Addr    { return net.TCPAddrFromAddrPort(s.remote) }
