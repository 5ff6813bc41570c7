package grasp

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/grasp/wire"
)

// Synchronize fetches an objective's value from a peer (RFC 8990 §2.5.6.1).
// With the zero Locator it takes the latest flooded value if there is one, and
// otherwise asks the first responder that can be reached (RFC 8991 §2.3.6).
func (e *Engine) Synchronize(ctx context.Context, o Objective, peer Locator) (Value, error) {
	if peer.IsZero() {
		if value := e.floods.latest(o.Name); value != nil {
			return value, nil
		}
	}
	var value Value
	question := o.option(wire.FlagSynchronization, nil)
	err := e.withResponder(ctx, &o, peer, question, func(a answer) error {
		if value = a.value; value != nil {
			return nil
		}
		return e.converse(ctx, &o, a.Locator, func(s *session) (err error) {
			value, err = s.fetch(ctx, question)
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("synchronize %q: %w", o.Name, err)
	}
	return value, nil
}

func (s *session) fetch(ctx context.Context, question wire.Objective) (Value, error) {
	defer s.close()
	if err := s.send(ctx, wire.Message{Type: wire.RequestSynchronization, Objective: question}); err != nil {
		return nil, err
	}
	m, err := s.receive(ctx)
	if err != nil {
		return nil, err
	}
	if m.Type != wire.Synch || m.Objective.Name != question.Name {
		return nil, s.reject(m, fmt.Errorf("%v of %q does not answer the request", m.Type, m.Objective.Name))
	}
	s.finish()
	return m.Objective.Value, nil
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
		return
	}
	s.finish()
}

func (r *Registration) currentValue(request Request) (Value, error) {
	v, err := r.service.Synchronize(r.ctx, request)
	if err != nil {
		return nil, err
	}
	return encode(v)
}
