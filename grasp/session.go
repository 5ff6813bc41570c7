package grasp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/internal/cborseq"
	"github.com/tendril/tendril/internal/interrupt"
)

const (
	dialTimeout        = 5 * time.Second
	maxSessions        = 8192 // that peers have opened
	maxSessionsPerPeer = 1024 // of each kind
)

// A session is a unicast exchange of GRASP messages on a stream of its own.
// One goroutine uses it at a time.
type session struct {
	engine  *Engine
	stream  Stream // nil once closed or detached
	reader  *cborseq.Reader
	peer    netip.AddrPort
	id      uint32
	maxSize int
	dialled bool
	class   Class // if dialled

	keep   bool     // the initiator has asked to keep the stream; see reuse.go
	reused bool     // the stream was kept from an earlier session
	next   *session // for a responder, the session to come on the kept stream
}

func (e *Engine) newSession(stream Stream, peer netip.AddrPort) *session {
	return &session{engine: e, stream: stream, reader: cborseq.NewReader(stream), peer: peer, maxSize: wire.DefaultMaxSize}
}

// dial opens a session with a new id, and starts its timer.
func (e *Engine) dial(ctx context.Context, o *Objective, to Locator) (*session, error) {
	switch err := o.check(); {
	case err != nil:
		return nil, err
	case e.life.Err() != nil:
		return nil, ErrStopped
	case e.dull:
		return nil, errors.New("a DULL instance only discovers and floods")
	}
	at, err := resolve(ctx, to)
	var s *session
	keep := false
	if err == nil && !o.OwnStream {
		s, keep = e.spares.take(route{at, o.Class})
	}
	if err == nil && s == nil {
		s, err = e.connect(ctx, at, o.Class)
	}
	if err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%w at %v: %w", ErrUnreachable, to, err)
	}
	s.id, s.maxSize, s.dialled, s.class, s.keep = e.sessions.begin(), o.maxSize(), true, o.Class, keep
	s.restartTimer(o.timeout())
	return s, nil
}

// converse dials and calls first, for the session's first exchange. The peer
// may have closed a kept stream meanwhile, so a failure on one is tried again.
func (e *Engine) converse(ctx context.Context, o *Objective, to Locator, first func(*session) error) error {
	s, err := e.dial(ctx, o, to)
	if err != nil {
		return err
	}
	if err = first(s); s.reused && errors.Is(err, ErrRefused) {
		afresh := *o
		afresh.OwnStream = true
		return e.converse(ctx, &afresh, to, first)
	}
	return err
}

func (e *Engine) connect(ctx context.Context, to netip.AddrPort, c Class) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stream, err := e.network.Dial(ctx, to, c)
	if err != nil {
		return nil, err
	}
	return e.newSession(stream, to), nil
}

func resolve(ctx context.Context, l Locator) (netip.AddrPort, error) {
	switch {
	case l.URI != "" || l.Protocol != wire.TCP:
		return netip.AddrPort{}, errors.New("a GRASP session needs a TCP locator with an address or a name")
	case l.Addr.IsValid():
		return l.AddrPort(), nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", l.FQDN) // RFC 8990 §2.8.6
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(addrs[0].Unmap(), l.Port), nil
}

func (s *session) restartTimer(d time.Duration) {
	_ = s.stream.SetDeadline(time.Now().Add(d)) // if the stream has failed, its next use says so
}

func (s *session) send(ctx context.Context, m wire.Message) error {
	m.Session = s.id
	msg := m.Append(make([]byte, 0, 32+len(m.Objective.Name)+len(m.Objective.Value)))
	if len(msg) > s.maxSize { // RFC 8990 §2.8.3
		return fmt.Errorf("%w: %d bytes, and the objective allows %d", ErrTooLarge, len(msg), s.maxSize)
	}
	s.engine.trace(Sent, 0, s.peer, msg)
	opens := m.Type == wire.RequestSynchronization || m.Type == wire.RequestNegotiation
	if ends := m.Type == wire.Synch || m.Type == wire.End; s.keep && (opens || ends && !s.dialled) {
		msg = append(msg, noop...)
		s.engine.trace(Sent, 0, s.peer, msg[len(msg)-len(noop):])
	}
	return s.write(ctx, msg)
}

// write sends a message in one piece, since graspy drops one that is split.
func (s *session) write(ctx context.Context, msg []byte) error {
	return streamError(ctx, interrupt.Do(ctx, s.stream.SetWriteDeadline, func() error {
		_, err := s.stream.Write(msg)
		return err
	}))
}

// receive returns the session's next message. An M_INVALID is an error.
func (s *session) receive(ctx context.Context) (m wire.Message, err error) {
	err = interrupt.Do(ctx, s.stream.SetReadDeadline, func() error {
		m, _, err = s.read()
		return err
	})
	switch {
	case err != nil:
		return m, streamError(ctx, err)
	case m.Type == wire.Invalid:
		return m, &InvalidError{Info: m.Info}
	case m.Session != s.id:
		return m, s.reject(m, errors.New("another session's id"))
	}
	return m, nil
}

// read returns the next message but M_NOOP, and its size.
func (s *session) read() (wire.Message, int, error) {
	for {
		item, err := s.reader.Next(s.maxSize)
		if err != nil {
			return wire.Message{}, 0, err
		}
		s.engine.trace(Received, 0, s.peer, item)
		m, err := wire.Parse(bytes.Clone(item))
		if err != nil {
			s.engine.counters.malformed.Add(1)
			return m, 0, s.reject(m, err)
		}
		if m.Type != wire.Noop {
			return m, len(item), nil
		}
	}
}

// reject answers a message with M_INVALID (RFC 8990 §2.8.12), unless it has no
// session id to copy, and returns the error for this side.
func (s *session) reject(m wire.Message, why error) error {
	if m.Type != wire.Noop && m.Type != wire.Invalid {
		info, _ := encode(why.Error())
		msg := wire.Message{Type: wire.Invalid, Session: m.Session, Info: info}.Append(nil)
		s.engine.trace(Sent, 0, s.peer, msg)
		_ = s.write(s.engine.life, msg) // a courtesy
	}
	return fmt.Errorf("%w from the peer: %w", ErrInvalid, why)
}

// streamError names a stream's failure in this package's terms.
func streamError(ctx context.Context, err error) error {
	switch {
	case err == nil, errors.Is(err, ErrInvalid), errors.Is(err, ctx.Err()):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return ErrTimeout
	case errors.Is(err, cborseq.ErrTooLarge):
		return fmt.Errorf("%w: %w", ErrTooLarge, err)
	case errors.Is(err, cborseq.ErrMalformed), errors.Is(err, cborseq.ErrTooDeep):
		return fmt.Errorf("%w from the peer: %w", ErrInvalid, err)
	case errors.Is(err, io.EOF):
		return errHungUp
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}

var errHungUp = fmt.Errorf("%w; it may not serve that objective, or not in that way", ErrRefused)

// detach ends the session and returns its stream, or nil if it had ended.
func (s *session) detach() Stream {
	stream := s.stream
	if stream != nil && s.dialled {
		s.engine.sessions.end(s.id)
	}
	s.stream = nil
	return stream
}

func (s *session) close() {
	if stream := s.detach(); stream != nil {
		stream.Close()
	}
}

// A sessionTable knows which session ids are active (RFC 8990 §2.7), and
// bounds the sessions that peers may open.
type sessionTable struct {
	mu       sync.Mutex
	dialled  map[uint32]bool
	accepted map[uint32]bool
	perPeer  map[ticket]int // by tickets with no id
}

// A ticket admits one session from a peer.
type ticket struct {
	id   uint32
	peer netip.Addr
	kind wire.Type
}

func (t *sessionTable) begin() uint32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dialled == nil {
		t.dialled = make(map[uint32]bool)
	}
	for {
		if id := rand.Uint32(); !t.dialled[id] && !t.accepted[id] {
			t.dialled[id] = true
			return id
		}
	}
}

func (t *sessionTable) end(id uint32) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.dialled, id)
}

// admit refuses an id that is active here (RFC 8990 §2.8.6). It is no clash
// when this node may be talking to itself.
func (t *sessionTable) admit(k ticket, maybeSelf bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	peer := ticket{peer: k.peer, kind: k.kind}
	if t.accepted[k.id] || t.dialled[k.id] && !maybeSelf || len(t.accepted) == maxSessions || t.perPeer[peer] == maxSessionsPerPeer {
		return false
	}
	if t.accepted == nil {
		t.accepted, t.perPeer = make(map[uint32]bool), make(map[ticket]int)
	}
	t.accepted[k.id] = true
	t.perPeer[peer]++
	return true
}

func (t *sessionTable) release(k ticket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.accepted, k.id)
	k.id = 0
	if t.perPeer[k]--; t.perPeer[k] == 0 {
		delete(t.perPeer, k)
	}
}
