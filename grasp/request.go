package grasp

import (
	"context"
	"errors"

	"github.com/tendril/tendril/grasp/wire"
)

// withResponder calls try for the peer, or if that is zero for one responder
// after another, until one can be reached and listens.
func (e *Engine) withResponder(ctx context.Context, o *Objective, peer Locator, question wire.Objective, try func(answer) error) error {
	var last error
	failed := func(a answer) bool {
		last = try(a)
		gone := errors.Is(last, ErrUnreachable) || errors.Is(last, ErrRefused)
		if gone {
			e.Forget(o.Name, a.Locator)
		}
		return gone
	}
	if !peer.IsZero() {
		failed(answer{Found: Found{Locator: peer}})
		return last
	}
	if !o.Rapid {
		question = o.option(0, nil)
	}
	last = ErrNotFound
	if err := e.discover(ctx, o, question, failed); err != nil {
		return errors.Join(last, err)
	}
	return last
}
