package grasp

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

// A Negotiation is one side of a negotiation session (RFC 8990 §2.5.5). The
// sides take turns: whoever holds the other's Value answers with Propose,
// Accept or Decline, perhaps after Wait. Any error from the peer or the
// network ends the session. One goroutine uses it at a time.
type Negotiation struct {
	session   *session
	life      context.Context // bounds the sends that take no context
	objective wire.Objective  // with the latest value and loop count
	timeout   time.Duration
	peer      *x509.Certificate
	ownStream bool
	ourTurn   bool
	agreed    bool
}

// Negotiate asks a peer for a value, and waits for its answer. With the zero
// Locator it asks the first responder that can be reached. If the peer accepts
// the negotiation is Agreed; if it declines the error is a [*DeclinedError];
// otherwise Value is its counter-offer, and the caller must answer or Close.
func (e *Engine) Negotiate(ctx context.Context, o Objective, peer Locator, value any) (*Negotiation, error) {
	return e.request(ctx, &o, peer, value, true)
}

// Request is like Negotiate, but does not wait for the answer.
// [Negotiation.Await] does.
func (e *Engine) Request(ctx context.Context, o Objective, peer Locator, value any) (*Negotiation, error) {
	o.Rapid, o.OwnStream = false, true
	return e.request(ctx, &o, peer, value, false)
}

func (e *Engine) request(ctx context.Context, o *Objective, peer Locator, value any, await bool) (*Negotiation, error) {
	encoded, err := encode(value)
	if err != nil {
		return nil, err
	}
	var n *Negotiation
	question := o.option(wire.FlagNegotiation, encoded)
	err = e.withResponder(ctx, o, peer, question, func(a answer) error {
		if a.session != nil {
			a.session.maxSize = o.maxSize()
			n = newNegotiation(e.life, a.session, o, question)
			return n.awaitFrom(ctx, a.first)
		}
		return e.converse(ctx, o, a.Locator, func(s *session) error {
			n = newNegotiation(e.life, s, o, question)
			if err := s.send(ctx, wire.Message{Type: wire.RequestNegotiation, Objective: question}); err != nil || !await {
				return n.endIf(err)
			}
			return n.Await(ctx)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("negotiate %q: %w", o.Name, err)
	}
	return n, nil
}

func newNegotiation(life context.Context, s *session, o *Objective, asked wire.Objective) *Negotiation {
	return &Negotiation{session: s, life: life, objective: asked, timeout: o.timeout(), peer: s.stream.Peer(), ownStream: o.OwnStream}
}

func (r *Registration) negotiate(s *session, asked wire.Objective) {
	s.maxSize = r.service.maxSize()
	n := newNegotiation(r.ctx, s, &r.service.Objective, asked)
	n.ourTurn = true
	if n.DryRun() && !r.service.DryRun {
		_ = n.Decline("dry runs are not supported") // the session ends either way
		return
	}
	r.service.Negotiate(r.ctx, n)
}

// Value is the latest value that either side has proposed.
func (n *Negotiation) Value() Value { return n.objective.Value }

// Agreed reports whether either side has accepted Value.
func (n *Negotiation) Agreed() bool { return n.agreed }

// Ended reports whether the session is over, with or without agreement.
func (n *Negotiation) Ended() bool { return n.session.stream == nil }

// DryRun reports whether the negotiation is a trial, which must change nothing.
func (n *Negotiation) DryRun() bool { return n.objective.Flags&wire.FlagDryRun != 0 }

// LoopCount is one more than the number of proposals that may still be made.
func (n *Negotiation) LoopCount() uint8 { return n.objective.LoopCount }

// Peer is the other node's verified certificate, or nil without security.
func (n *Negotiation) Peer() *x509.Certificate { return n.peer }

// Propose makes a counter-offer and waits for the answer, as Negotiate does.
func (n *Negotiation) Propose(ctx context.Context, value any) error {
	if err := n.Offer(ctx, value); err != nil {
		return err
	}
	return n.Await(ctx)
}

// Offer is the first half of Propose: it sends the counter-offer. After
// [ErrLoopExhausted] or [ErrTooLarge] nothing has been sent, and this side may
// still accept or decline.
func (n *Negotiation) Offer(ctx context.Context, value any) (err error) {
	next := n.objective
	if next.Value, err = encode(value); err != nil {
		return err
	}
	if next.LoopCount <= 1 && !n.Ended() { // RFC 8990 §2.8.7
		return ErrLoopExhausted
	}
	next.LoopCount--
	if err := n.answer(ctx, wire.Message{Type: wire.Negotiate, Objective: next}); err != nil {
		return err
	}
	n.objective, n.ourTurn = next, false
	return nil
}

// Await is the second half of Propose: it waits for the peer's answer.
func (n *Negotiation) Await(ctx context.Context) error {
	if err := n.checkTurn(false); err != nil {
		return err
	}
	m, err := n.session.receive(ctx)
	if err != nil {
		return n.endIf(err)
	}
	return n.awaitFrom(ctx, m)
}

func (n *Negotiation) awaitFrom(ctx context.Context, m wire.Message) (err error) {
	for m.Type == wire.Wait {
		n.session.restartTimer(m.TTL) // RFC 8990 §2.8.9
		if m, err = n.session.receive(ctx); err != nil {
			return n.endIf(err)
		}
	}
	switch {
	case m.Type == wire.End:
		n.heardEnd()
		if n.agreed = m.Accept; !m.Accept {
			return &DeclinedError{Reason: m.Reason}
		}
	case m.Type != wire.Negotiate || m.Objective.Name != n.objective.Name:
		err = n.session.reject(m, fmt.Errorf("%v of %q is no step in this negotiation", m.Type, m.Objective.Name))
	case (m.Objective.Flags^n.objective.Flags)&wire.FlagDryRun != 0: // RFC 8990 §2.10.2
		err = n.session.reject(m, errors.New("a dry run and a live one cannot mix"))
	default:
		// A count that did not fall is let pass, as RFC 8990's own example has one.
		n.objective.LoopCount = min(n.objective.LoopCount, m.Objective.LoopCount)
		n.objective.Value, n.ourTurn = m.Objective.Value, true
	}
	return n.endIf(err)
}

// heardEnd keeps the stream only for an initiator: a responder's M_END says
// whether it may be kept, and an initiator's never does.
func (n *Negotiation) heardEnd() {
	n.session.keep = n.session.keep && n.session.dialled
	n.session.finish()
}

// Wait asks the peer to wait for up to d for this side's answer.
func (n *Negotiation) Wait(d time.Duration) error {
	return n.answer(n.life, wire.Message{Type: wire.Wait, TTL: d})
}

// Accept agrees to Value and ends the negotiation.
func (n *Negotiation) Accept() error {
	err := n.finish(wire.Message{Type: wire.End, Accept: true})
	n.agreed = n.agreed || err == nil
	return err
}

// Decline ends the negotiation without agreement. The reason may be empty.
func (n *Negotiation) Decline(reason string) error {
	return n.finish(wire.Message{Type: wire.End, Reason: strings.ToValidUTF8(reason, "?")})
}

// Invalid ends the negotiation by telling the peer that its message made no
// sense, with any value as the diagnosis.
func (n *Negotiation) Invalid(info any) error {
	encoded, err := encode(info)
	if err != nil {
		return err
	}
	return n.finish(wire.Message{Type: wire.Invalid, Info: encoded})
}

// Close ends the negotiation without a word, unless it has ended. It always
// returns nil.
func (n *Negotiation) Close() error {
	n.session.close()
	return nil
}

// Detach ends the negotiation but leaves its stream open, for the two sides to
// use as they have agreed. It also returns the bytes that have already been
// read from the stream past the last GRASP message. The initiator's objective
// must have OwnStream set.
func (n *Negotiation) Detach() (stream Stream, unread []byte, err error) {
	if n.session.dialled && !n.ownStream {
		return nil, nil, errors.New("only a negotiation whose objective has OwnStream can be detached")
	}
	if stream = n.session.detach(); stream == nil {
		return nil, nil, ErrEnded
	}
	_ = stream.SetDeadline(time.Time{}) // if the stream has failed, its next use says so
	return stream, n.session.reader.Rest(), nil
}

func (n *Negotiation) finish(m wire.Message) error {
	if err := n.answer(n.life, m); err != nil {
		return err
	}
	n.session.keep = n.session.keep && !n.session.dialled && m.Type == wire.End
	n.session.finish()
	return nil
}

func (n *Negotiation) answer(ctx context.Context, m wire.Message) error {
	if err := n.checkTurn(true); err != nil {
		return err
	}
	n.session.restartTimer(n.timeout)
	err := n.session.send(ctx, m)
	if errors.Is(err, ErrTooLarge) {
		return err
	}
	return n.endIf(err)
}

func (n *Negotiation) checkTurn(ours bool) error {
	switch {
	case n.Ended():
		return ErrEnded
	case n.ourTurn != ours:
		return errors.New("negotiation step out of turn")
	}
	return nil
}

func (n *Negotiation) endIf(err error) error {
	if err != nil {
		n.session.close()
	}
	return err
}
