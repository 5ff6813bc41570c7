package acp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

const (
	sessionProtocol = "tendril/1"
	maxSessions     = 8192 // dialled, and as many accepted
	maxStreams      = 1024 // in one session
	streamWindow    = 256 << 10

	// A session with no open streams is left to time out.
	sessionTimeout   = 30 * time.Second
	sessionKeepAlive = sessionTimeout / 4 // with nothing heard for this long

	// If a session takes this long to open a stream, it may be deep in QUIC's
	// back-off from an outage that is over, and a new one is quicker.
	urgentStall = 200 * time.Millisecond
	normalStall = time.Second
	// An answer this recent spares the next stream the round trip of asking.
	answerFresh = 10 * time.Millisecond
)

// A session is an end-to-end connection, which carries the streams of one class
// that one node dials to another.
type session struct {
	ready chan struct{} // closed when one of the next two is set
	*member
	err      error
	streams  atomic.Int32
	answered atomic.Pointer[time.Time] // when the peer last answered a greeting
}

func sessionConfig() *quic.Config {
	return &quic.Config{
		InitialPacketSize:          maxDatagram,
		DisablePathMTUDiscovery:    true,
		MaxIdleTimeout:             sessionTimeout,
		MaxIncomingStreams:         maxStreams,
		MaxIncomingUniStreams:      4,
		InitialStreamReceiveWindow: streamWindow,
		MaxStreamReceiveWindow:     streamWindow,
		// Streams that nobody reads must not starve the others.
		InitialConnectionReceiveWindow: 256 * streamWindow,
		MaxConnectionReceiveWindow:     256 * streamWindow,
	}
}

// Dial implements [grasp.Network]. It returns once the other node is known to be
// there, which takes at most one round trip if the two have spoken lately.
func (n *Node) Dial(ctx context.Context, to netip.AddrPort, c grasp.Class) (grasp.Stream, error) {
	s, err := n.dial(ctx, to, c)
	if err != nil {
		return nil, fmt.Errorf("reach %s over the ACP: %w", to.Addr(), explain(err))
	}
	return s, nil
}

func (n *Node) dial(ctx context.Context, to netip.AddrPort, c grasp.Class) (*stream, error) {
	switch {
	case n.keyring == nil:
		return nil, errPledge
	case !to.Addr().Is6() || !to.Addr().IsPrivate():
		return nil, errors.New("that is not an ACP address")
	case to.Port() != wire.Port:
		return nil, fmt.Errorf("nodes listen on port %d, not %d", wire.Port, to.Port())
	case c > grasp.Bulk:
		return nil, fmt.Errorf("there is no stream class %d", c)
	}
	if _, err := await(ctx, n, n.started); err != nil {
		return nil, err
	}
	key := netip.AddrPortFrom(to.Addr().WithZone(""), classPort(c))
	stall := normalStall
	if c == grasp.Urgent {
		stall = urgentStall
	}
	for retried := false; ; retried = true {
		s, used := n.sessionTo(key)
		if _, err := await(ctx, n, s.ready); err != nil {
			return nil, err
		}
		if s.err != nil {
			return nil, s.err
		}
		// Only a session that was found ready can have gone stale unnoticed.
		if !used || retried {
			return s.open(ctx, sessionTimeout)
		}
		opened, err := s.open(ctx, stall+3*s.ConnectionStats().SmoothedRTT)
		if err == nil || ctx.Err() != nil || errors.As(err, new(*quic.StreamLimitReachedError)) {
			return opened, err
		}
		n.retire(key, s)
	}
}

// sessionTo returns the session for an address and class, dialling if need be,
// and whether it was ready before.
func (n *Node) sessionTo(key netip.AddrPort) (s *session, used bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := n.sessions[key]; s != nil {
		select {
		case <-s.ready:
			return s, true
		default:
			return s, false
		}
	}
	s = &session{ready: make(chan struct{})}
	switch {
	case n.life.Err() != nil:
		s.err = errStopped
	case len(n.sessions) >= maxSessions:
		s.err = fmt.Errorf("this node already has %d connections", maxSessions)
	default:
		n.sessions[key] = s
		n.tasks.Go(func() { n.runSession(key, s) })
		return s, false
	}
	close(s.ready)
	return s, false
}

// retire stops new streams from using a session. Its open ones carry on.
func (n *Node) retire(key netip.AddrPort, s *session) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.sessions[key] == s {
		delete(n.sessions, key)
	}
}

func (n *Node) runSession(key netip.AddrPort, s *session) {
	if s.member, s.err = n.connect(key); s.err != nil {
		n.retire(key, s)
		close(s.ready)
		return
	}
	close(s.ready)
	s.serve()
	n.retire(key, s)
}

// connect first waits for a route. An echo is cheap to repeat often, where a
// lost handshake would back off and waste the moment when the route appears.
func (n *Node) connect(to netip.AddrPort) (*member, error) {
	ctx, cancel := context.WithTimeout(n.life, 5*time.Second)
	defer cancel()
	if _, err := n.Ping(ctx, to.Addr()); errors.Is(err, context.DeadlineExceeded) {
		return nil, errNoAnswer
	}
	conn, err := n.endToEnd.Dial(n.life, net.UDPAddrFromAddrPort(to), n.keyring.MemberTLS(sessionProtocol), sessionConfig())
	if err != nil {
		return nil, err
	}
	return n.admitAt(conn)
}

// admitAt also demands that the peer owns the address it speaks from.
func (n *Node) admitAt(conn *quic.Conn) (*member, error) {
	m, err := n.admit(conn)
	if at := addrPort(conn.RemoteAddr()).Addr(); err == nil && m.peer.Address != at {
		err = fmt.Errorf("%s speaks from %s, which is not its address", m.peer.Name, at)
	}
	if err != nil {
		hangUp(conn, err)
		return nil, err
	}
	return m, nil
}

// serve keeps the session alive while it has streams, and returns when it ends.
func (s *session) serve() {
	defer context.AfterFunc(s.node.life, func() { hangUp(s.Conn, errStopping) })()
	var keepAlive sync.WaitGroup
	defer keepAlive.Wait()
	keepAlive.Go(func() {
		var last uint64
		for pause(s.Context(), sessionKeepAlive, nil) {
			if heard := s.ConnectionStats().PacketsReceived; heard != last {
				last = heard
			} else if s.streams.Load() > 0 {
				s.sendOneWay(streamKeepAlive, make([]byte, greetingSize))
			}
		}
	})
	_ = s.guard(nil) // each stream reports the reason
}

func (s *session) open(ctx context.Context, timeout time.Duration) (*stream, error) {
	raw, err := s.OpenStream()
	if err != nil {
		return nil, err
	}
	if last := s.answered.Load(); last != nil && time.Since(*last) < answerFresh {
		if err := greet(raw, greetOnly); err != nil {
			return nil, err
		}
		return s.wrap(raw), nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errNoAnswer)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { abandon(raw) })
	err = greet(raw, greetAndWait)
	if !keep() {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		abandon(raw)
		return nil, err
	}
	s.answered.Store(new(time.Now()))
	return s.wrap(raw), nil
}

func (s *session) wrap(raw *quic.Stream) *stream {
	s.streams.Add(1)
	return &stream{Stream: raw, conn: s.Conn, cert: &s.cert, release: func() { s.streams.Add(-1) }}
}

// Accept implements [grasp.Network].
func (n *Node) Accept(ctx context.Context) (grasp.Stream, error) { return await(ctx, n, n.accepted) }

func (n *Node) listenEndToEnd() error {
	listener, err := n.endToEnd.Listen(n.keyring.MemberTLS(sessionProtocol), sessionConfig())
	if err != nil {
		return fmt.Errorf("listen on the overlay: %w", err)
	}
	n.tasks.Go(func() {
		room := make(chan struct{}, maxSessions)
		for {
			conn, err := listener.Accept(n.life)
			if err != nil {
				return
			}
			select {
			case room <- struct{}{}:
				n.tasks.Go(func() {
					n.acceptStreams(conn)
					<-room
				})
			default:
				hangUp(conn, fmt.Errorf("the node already has %d connections", maxSessions))
			}
		}
	})
	return nil
}

func (n *Node) acceptStreams(conn *quic.Conn) {
	m, err := n.admitAt(conn)
	if err != nil {
		return
	}
	s := &session{member: m}
	n.tasks.Go(s.serve)
	for {
		raw, err := conn.AcceptStream(conn.Context())
		if err != nil {
			return
		}
		n.tasks.Go(func() {
			if answerGreeting(raw) != nil {
				abandon(raw)
				return
			}
			select {
			case n.accepted <- s.wrap(raw):
			case <-conn.Context().Done():
			}
		})
	}
}

// closeEndToEnd runs once the node's life has ended, which hangs up each session.
func (n *Node) closeEndToEnd() {
	n.mu.Lock()
	others := len(n.channels) > 0 && len(n.members) > len(n.channels)
	n.mu.Unlock()
	if others {
		time.Sleep(20 * time.Millisecond) // for the news to leave
	}
	n.overlay.Close()
	n.endToEnd.Close()
}
