package grasp

import (
	"bytes"

	"github.com/tendril/tendril/grasp/wire"
)

// Rapid mode (RFC 8990 §2.5.4.5) answers the request inside a discovery.
//
// A value for synchronization rides in the M_RESPONSE, as graspy sends it, and
// so crosses relays. A negotiation starts on a stream that the responder dials
// to the discovery's source, and so works between neighbours.

func isNull(v Value) bool { return len(v) == 0 || bytes.Equal(v, null) }

// answerRapidly reports whether it has taken on the answer. The handler runs
// in a goroutine of its own, since the engine must not wait for it.
func (e *Engine) answerRapidly(r *Registration, from neighbour, asked wire.Objective, response wire.Message) bool {
	s := &r.service
	synchronize := asked.Flags&wire.FlagSynchronization != 0 && s.Synchronize != nil
	negotiate := asked.Flags&wire.FlagNegotiation != 0 && s.Negotiate != nil && !isNull(asked.Value) && from.direct == nil
	ticket := ticket{id: response.Session, peer: from.addr.Addr(), kind: wire.Discovery}
	if !synchronize && !negotiate || !e.sessions.admit(ticket, true) {
		return false
	}
	e.tasks.Go(func() {
		defer e.sessions.release(ticket)
		if synchronize {
			if value, err := r.currentValue(Request{Value: asked.Value}); err == nil {
				response.Objective = asked
				response.Objective.Value = value
			}
		} else if session, err := e.connect(r.ctx, from.addr, s.Class); err == nil {
			session.id = response.Session
			defer session.close()
			r.negotiate(session, asked)
			return
		}
		e.respond(from, response)
	})
	return true
}

// takeRapidAnswer gives a stream that opens with an answer to the discovery
// that asked for it, and reports whether there is one.
func (e *Engine) takeRapidAnswer(s *session, m wire.Message) bool {
	d := &e.discoveries
	d.mu.Lock()
	defer d.mu.Unlock()
	search := d.own[m.Session]
	switch {
	case search == nil:
		return false
	case m.Type == wire.Synch:
		if search.rapid == wire.FlagSynchronization && m.Objective.Name == search.name {
			search.answers.push(answer{value: m.Objective.Value})
		}
		return false
	case search.rapid&wire.FlagNegotiation == 0:
		return false
	}
	search.rapid = 0 // the first responder has it; others find their stream closed
	search.answers.push(answer{session: s, first: m})
	return true
}
