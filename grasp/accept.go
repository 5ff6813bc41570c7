package grasp

import (
	"container/list"
	"fmt"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

const (
	maxSilentStreams = 1024
	firstMessageWait = 10 * time.Second
)

func (e *Engine) acceptStreams() error {
	for {
		stream, err := e.network.Accept(e.life)
		if err != nil {
			return err
		}
		place := e.lobby.enter(stream)
		e.tasks.Go(func() {
			s := e.serveSession(e.newSession(stream, addrPortOf(stream.RemoteAddr())), place)
			for s != nil {
				s = e.serveSession(s, e.lobby.enter(stream))
			}
		})
	}
}

// serveSession acts on a session's first message. It returns the next session,
// if the stream is kept for one.
func (e *Engine) serveSession(s *session, place *list.Element) (next *session) {
	s.maxSize = e.services.maxRequestSize()
	s.restartTimer(firstMessageWait)
	m, size, err := s.read()
	e.lobby.leave(place)
	s.id, s.keep = m.Session, s.reader.IsNext(noop)

	switch {
	case err != nil:
		e.log.Debug("dropped a GRASP stream", "from", s.peer, "error", err)
	case e.dull && (m.Type != wire.Response || !s.peer.Addr().IsLinkLocalUnicast()):
	case m.Type == wire.Response:
		if size <= wire.DefaultMaxSize {
			e.handleResponse(neighbour{link: e.linkOf(s.stream), addr: s.peer}, m)
		}
	case m.Type == wire.Discovery, m.Type == wire.RequestSynchronization, m.Type == wire.RequestNegotiation:
		e.serveRequest(s, m, size)
	case e.takeRapidAnswer(s, m):
		return nil
	case m.Type != wire.Synch:
		_ = s.reject(m, fmt.Errorf("%v does not open a session", m.Type))
	}
	s.close()
	return s.next
}

// serveRequest returns without an answer if nobody listens, so that the stream
// is closed at once (RFC 8990 §2.8.6).
func (e *Engine) serveRequest(s *session, m wire.Message, size int) {
	ticket := ticket{id: m.Session, peer: s.peer.Addr(), kind: m.Type}
	fromSelf := func() bool { return ticket.peer == addrPortOf(s.stream.LocalAddr()).Addr() }
	if !e.sessions.admit(ticket, false) && (!fromSelf() || !e.sessions.admit(ticket, true)) {
		e.log.Debug("refused a GRASP request: its id is active, or there are too many", "from", s.peer)
		return
	}
	defer e.sessions.release(ticket)
	if m.Type == wire.Discovery {
		e.serveDiscovery(s, m)
		return
	}
	r := e.services.find(m.Objective.Name)
	if r == nil || size > r.service.maxSize() || s.reused && r.service.OwnStream {
		return
	}
	switch {
	case m.Type == wire.RequestSynchronization && r.service.Synchronize != nil:
		r.synchronize(s, m.Objective)
	case m.Type == wire.RequestNegotiation && r.service.Negotiate != nil:
		r.negotiate(s, m.Objective)
	}
}

// The lobby holds the streams that have not sent a whole message yet. When it
// is full the one that has waited longest is closed, so that silent streams
// cannot keep out those that speak.
type lobby struct {
	mu      sync.Mutex
	waiting list.List // of Stream
	closed  bool
}

func (l *lobby) enter(s Stream) *list.Element {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		s.Close()
	}
	if l.waiting.Len() == maxSilentStreams {
		l.waiting.Remove(l.waiting.Front()).(Stream).Close()
	}
	return l.waiting.PushBack(s)
}

func (l *lobby) leave(place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting.Remove(place)
}

func (l *lobby) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for place := l.waiting.Front(); place != nil; place = place.Next() {
		place.Value.(Stream).Close()
	}
}
