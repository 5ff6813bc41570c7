// Package byhand plays the part of a GRASP agent for a person at a terminal: it
// bargains by a simple rule, and carries a rendezvous channel as lines of JSON.
package byhand

import (
	"bytes"
	"context"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/rendezvous/local"
)

// JSON returns a value as JSON.
func JSON(v grasp.Value) jsontext.Value {
	text, _ := cborjson.ToJSON(v.Item()) // the engine lets only well-formed CBOR through
	return text
}

// Bargain meets each counter-offer with the next value, and accepts or declines the one
// after the last. It tells of each offer, and of the value that was accepted.
func Bargain(ctx context.Context, n *local.Negotiation, then []grasp.Value, decline bool, tell func(event string, n *local.Negotiation) error) error {
	for !n.Agreed() {
		err := tell("offered", n)
		switch {
		case err != nil:
		case len(then) > 0:
			err, then = n.Propose(ctx, then[0]), then[1:]
		case decline:
			return errors.Join(errors.New("declined the offer"), n.Decline(ctx, ""))
		default:
			err = n.Accept(ctx)
		}
		if err != nil {
			return err
		}
	}
	return tell("accepted", n)
}

// HoldOut offers the limit until the peer asks for no more than that.
func HoldOut(ctx context.Context, n *local.Negotiation, limit grasp.Value) (err error) {
	// A rendezvous asks for null, and would take any offer as the start of its channel.
	if limit != nil && isNull(n.Value()) && !isNull(limit) {
		const reason = "it is served for negotiation of a value, not as a channel"
		return errors.Join(errors.New("the peer asked for no value"), n.Decline(ctx, reason))
	}
	for err == nil && !n.Agreed() {
		var asked, most *float64
		numbers := n.Value().Decode(&asked) == nil && limit.Decode(&most) == nil && asked != nil && most != nil
		if limit == nil || numbers && *asked <= *most || bytes.Equal(JSON(n.Value()), JSON(limit)) {
			return n.Accept(ctx)
		}
		err = n.Propose(ctx, limit)
	}
	if errors.Is(err, grasp.ErrLoopExhausted) {
		return errors.Join(err, n.Decline(ctx, "no steps left"))
	}
	return err
}

func isNull(v grasp.Value) bool { return JSON(v).Kind() == 'n' }
