package grasp

import (
	"net/netip"
	"sync"
	"time"
)

// A connection for each request costs several times what the request does, and
// at a high rate uses up the ports. So two Tendril nodes that are busy with
// each other keep a stream for the next session, and say so with M_NOOP, which
// every other implementation ignores (RFC 8990 §2.8.13):
//
//	M_REQ_SYN, M_NOOP  →           "keep this stream"
//	               ←  M_SYNCH, M_NOOP   "I will"
//
// The same goes for a negotiation that the responder ends. Without both
// M_NOOPs the stream is closed, as RFC 8990 §2.5.5 and §2.5.6.1 advise.
const (
	noop = "\x81\x00"

	busySessions = 16          // with one peer in a period, before this node asks
	sparePeriod  = time.Second // spare streams are closed after each
	maxSpares    = 256
)

// spares holds the streams that this node dialled and may use again.
type spares struct {
	mu     sync.Mutex
	routes map[route]*spareStreams // nil until the next period starts
	count  int
	timer  *time.Timer
}

type route struct {
	to    netip.AddrPort
	class Class
}

type spareStreams struct {
	sessions int
	idle     []*session
}

// take returns a spare stream if there is one, and reports whether the route
// is busy enough to keep one.
func (p *spares) take(r route) (spare *session, busy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.routes == nil {
		p.routes, p.timer = make(map[route]*spareStreams), time.AfterFunc(sparePeriod, p.clear)
	}
	s := p.routes[r]
	if s == nil {
		s = new(spareStreams)
		p.routes[r] = s
	}
	if last := len(s.idle) - 1; last >= 0 {
		spare, s.idle = s.idle[last], s.idle[:last]
		p.count--
	}
	s.sessions++
	return spare, s.sessions > busySessions
}

// put reports whether it has kept the stream.
func (p *spares) put(r route, spare *session) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.routes[r]
	if s == nil || p.count == maxSpares {
		return false
	}
	s.idle = append(s.idle, spare)
	p.count++
	return true
}

func (p *spares) clear() {
	p.mu.Lock()
	routes := p.routes
	if p.routes, p.count = nil, 0; routes != nil {
		p.timer.Stop()
	}
	p.mu.Unlock()
	for _, s := range routes {
		for _, spare := range s.idle {
			spare.stream.Close()
		}
	}
}

// finish ends a session whose last message has been sent or received, and
// keeps its stream if both sides have said so.
func (s *session) finish() {
	if !s.keep || s.dialled && !s.reader.IsNext(noop) {
		s.close()
		return
	}
	next := s.engine.newSession(s.detach(), s.peer)
	next.reader, next.reused = s.reader, true
	if !s.dialled {
		s.next = next
	} else if !s.engine.spares.put(route{s.peer, s.class}, next) {
		next.close()
	}
}
