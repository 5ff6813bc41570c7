package local

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// A Negotiation is a [grasp.Negotiation] that the node conducts for this agent.
type Negotiation struct {
	client   *Client
	conn     *conn // nil once it has ended
	standing event
}

// Negotiate asks a peer for a value, and waits for its answer.
func (c *Client) Negotiate(ctx context.Context, o grasp.Objective, peer grasp.Locator, value any) (_ *Negotiation, err error) {
	r := requestFor("negotiate", o, peer)
	if r.Value, err = wire.ValueOf(value); err != nil {
		return nil, err
	}
	return c.negotiation(ctx, r)
}

func (c *Client) negotiation(ctx context.Context, r request) (*Negotiation, error) {
	conn, e, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	n := &Negotiation{client: c, conn: conn, standing: e}
	if n.Agreed() {
		n.end()
	}
	return n, nil
}

// Value is the latest value that either side has proposed.
func (n *Negotiation) Value() grasp.Value { return n.standing.Value }

// Agreed reports whether either side has accepted Value.
func (n *Negotiation) Agreed() bool { return n.standing.Event == "agreed" }

// DryRun reports whether the negotiation is a trial, which must change nothing.
func (n *Negotiation) DryRun() bool { return n.standing.DryRun }

// Peer is the other node's verified certificate, or nil without security.
func (n *Negotiation) Peer() *x509.Certificate { return n.standing.peer() }

// Propose makes a counter-offer and waits for the answer.
func (n *Negotiation) Propose(ctx context.Context, value any) error {
	return n.step(ctx, request{Op: "propose"}, value)
}

// Wait asks the peer to wait for up to d for this side's answer.
func (n *Negotiation) Wait(ctx context.Context, d time.Duration) error {
	return n.step(ctx, request{Op: "wait", Timeout: millisOf(d)}, nil)
}

// Accept agrees to Value and ends the negotiation.
func (n *Negotiation) Accept(ctx context.Context) error {
	return n.step(ctx, request{Op: "accept"}, nil)
}

// Decline ends the negotiation without agreement.
func (n *Negotiation) Decline(ctx context.Context, reason string) error {
	return n.step(ctx, request{Op: "decline", Reason: reason}, nil)
}

// Invalid ends the negotiation by telling the peer that its message made no sense.
func (n *Negotiation) Invalid(ctx context.Context, info any) error {
	return n.step(ctx, request{Op: "invalid"}, info)
}

// Close ends the negotiation without a word, unless it has ended. It always returns nil.
func (n *Negotiation) Close() error {
	if n.conn != nil {
		n.conn.Close()
		n.conn = nil
	}
	return nil
}

func (n *Negotiation) step(ctx context.Context, r request, value any) (err error) {
	if n.conn == nil {
		return grasp.ErrEnded
	}
	if r.Value, err = wire.ValueOf(value); err != nil {
		return err
	}
	var e event
	if err = n.conn.Send(ctx, &r); err == nil {
		e, err = n.conn.next(ctx)
	}
	switch {
	case errors.Is(err, grasp.ErrLoopExhausted): // this side may still accept or decline
	case err != nil:
		n.Close()
	case e.Event != "done":
		if n.standing = e; n.Agreed() {
			n.end()
		}
	case r.Op != "wait":
		n.end()
	}
	return err
}

func (n *Negotiation) end() {
	n.client.reuse(n.conn)
	n.conn = nil
}
