package grasp

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/grasp/wire"
)

// Synchronize fetches an objective's value from a peer (RFC 8990 §2.5.6.1).
// With the zero Locator it takes a flooded value if there is one, and
// otherwise asks the first responder that can be reached (RFC 8991 §2.3.6).
func (e *Engine) Synchronize(ctx context.Context, o Objective, peer Locator) (Value, error) {
	if peer.IsZero() {
		if flooded := e.Floods(o.Name); len(flooded) > 0 {
			return flooded[len(flooded)-1].Value, nil
		}
	}
	var value Value
	question := o.option(wire.FlagSynchronization, nil)
	err := e.withResponder(ctx, &o, peer, question, func(a answer) (err error) {
		if value = a.value; value == nil {
			value, err = e.fetch(ctx, &o, a.Locator, question)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("synchronize %q: %w", o.Name, err)
	}
	return value, nil
}

func (e *Engine) fetch(ctx context.Context, o *Objective, peer Locator, question wire.Objective) (Value, error) {
	s, err := e.dial(ctx, o, peer)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.send(ctx, wire.Message{Type: wire.RequestSynchronization, Objective: question}); err != nil {
		return nil, err
	}
	m, err := s.receive(ctx)
	if err == nil && (m.Type != wire.Synch || m.Objective.Name != o.Name) {
		err = s.reject(m, fmt.Errorf("%v of %q does not answer the request", m.Type, m.Objective.Name))
	}
	return m.Objective.Value, err
}

func (r *Registration) synchronize(s *session, asked wire.Objective) {
	var err error
	s.maxSize = r.service.maxSize()
	if asked.Value, err = r.currentValue(Request{Value: asked.Value, Peer: s.stream.Peer()}); err == nil {
		s.restartTimer(r.service.timeout())
		err = s.send(r.ctx, wire.Message{Type: wire.Synch, Objective: asked})
	}
	if err != nil {
		s.engine.log.Debug("did not answer a GRASP synchronization", "objective", asked.Name, "error", err)
	}
}

func (r *Registration) currentValue(request Request) (Value, error) {
	v, err := r.service.Synchronize(r.ctx, request)
	if err != nil {
		return nil, err
	}
	return encode(v)
}
