package acp

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"time"

	"github.com/quic-go/quic-go"
)

// This file is the link-local half of a join proxy (RFC 8995 §4): a byte stream
// between a member and a neighbour that has no certificate and no address.
// Neither end is authenticated, so users of the stream run TLS inside it.

const (
	joinProtocol = "tendril-join/1"
	maxPledges   = 32 // connected at once
	joinLifetime = time.Minute
	joinLinger   = time.Second // for the last bytes to arrive after Close
)

// ListenJoin offers this node as a join proxy on all its interfaces, until the
// listener is closed or another is made. The streams have a CloseWrite method.
func (n *Node) ListenJoin() net.Listener {
	l := &joinListener{node: n, streams: make(chan net.Conn), room: make(chan struct{}, maxPledges)}
	l.life, l.stop = context.WithCancel(n.life)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.joins != nil {
		n.joins.stop()
	}
	n.joins = l
	return l
}

type joinListener struct {
	node    *Node
	life    context.Context
	stop    context.CancelFunc
	streams chan net.Conn
	room    chan struct{}
}

func (l *joinListener) Accept() (net.Conn, error) {
	select {
	case s := <-l.streams:
		return s, nil
	case <-l.life.Done():
		return nil, net.ErrClosed
	}
}

func (l *joinListener) Close() error {
	l.stop()
	l.node.mu.Lock()
	defer l.node.mu.Unlock()
	if l.node.joins == l {
		l.node.joins = nil
	}
	return nil
}

func (l *joinListener) Addr() net.Addr { return net.UDPAddrFromAddrPort(l.node.Addr()) }

func (a *attachment) servePledge(conn *quic.Conn) {
	a.node.mu.Lock()
	l := a.node.joins
	a.node.mu.Unlock()
	if l == nil {
		hangUp(conn, errors.New("the node is not a join proxy"))
		return
	}
	select {
	case l.room <- struct{}{}:
		defer func() { <-l.room }()
	default:
		hangUp(conn, errors.New("the join proxy is busy"))
		return
	}
	ctx, cancel := context.WithTimeout(conn.Context(), joinLifetime)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	context.AfterFunc(ctx, func() { hangUp(conn, errors.New("the join proxy has closed")) })
	raw, err := conn.AcceptStream(ctx)
	if err != nil || answerGreeting(raw) != nil {
		return
	}
	select {
	case l.streams <- joinStream(conn, raw):
		<-ctx.Done()
	case <-l.life.Done():
	case <-ctx.Done():
	}
}

func joinStream(conn *quic.Conn, raw *quic.Stream) *stream {
	return &stream{Stream: raw, conn: conn, release: func() {
		time.AfterFunc(joinLinger, func() { hangUp(conn, errors.New("done")) })
	}}
}

// Proxy is a neighbour that offers to carry an enrolment.
type Proxy struct {
	attachment *attachment
	at         netip.AddrPort
}

// Proxies asks for join proxies on all the node's interfaces, over and over,
// and yields each answer until ctx ends. The same proxy comes up many times.
func (n *Node) Proxies(ctx context.Context) iter.Seq[Proxy] {
	return func(yield func(Proxy) bool) {
		found := make(chan Proxy, 16)
		n.mu.Lock()
		n.seekers[found] = struct{}{}
		n.mu.Unlock()
		defer func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.seekers, found)
		}()
		ask := time.NewTimer(0)
		defer ask.Stop()
		for period := 25 * time.Millisecond; ; {
			select {
			case <-ask.C:
				for _, a := range n.openAttachments() {
					a.solicitProxies()
				}
				period = min(2*period, time.Second)
				ask.Reset(period)
			case p := <-found:
				if !yield(p) {
					return
				}
			case <-ctx.Done():
				return
			case <-n.life.Done():
				return
			}
		}
	}
}

func (n *Node) openAttachments() (open []*attachment) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, a := range n.attachments {
		if a.open {
			open = append(open, a)
		}
	}
	return open
}

// foundProxy is called with the lock held.
func (n *Node) foundProxy(p Proxy) {
	for seeker := range n.seekers {
		select {
		case seeker <- p:
		default: // it will ask again
		}
	}
}

// Dial opens a stream to the proxy. The stream has a CloseWrite method.
func (p Proxy) Dial(ctx context.Context) (net.Conn, error) {
	config := linkConfig()
	config.KeepAlivePeriod = channelTimeout / 4
	conn, err := p.attachment.transport.Dial(ctx, net.UDPAddrFromAddrPort(p.at), p.attachment.node.linkTLS(joinProtocol), config)
	if err != nil {
		return nil, fmt.Errorf("dial join proxy %s: %w", p, explain(err))
	}
	defer context.AfterFunc(ctx, func() { hangUp(conn, ctx.Err()) })()
	raw, err := conn.OpenStream()
	if err == nil {
		err = greet(raw, greetAndWait)
	}
	if err != nil {
		hangUp(conn, err)
		return nil, fmt.Errorf("dial join proxy %s: %w", p, explain(err))
	}
	return joinStream(conn, raw), nil
}

// String gives the proxy's link-local address and the interface it is on.
func (p Proxy) String() string { return p.at.Addr().WithZone(p.attachment.Name).String() }
