package rpc

import (
	"context"
	"iter"

	"github.com/tendril/tendril/grasp"
)

// A Feed is an operation that answers with a sequence of items.
type Feed[In, Item any] string

// Handle registers the handler of f, once. The sequence is pulled as fast as
// the caller reads. It must end when its context does, which is when the
// caller goes away or its credential lapses.
func (f Feed[In, Item]) Handle(m *Mux, handle func(context.Context, Caller, In) (iter.Seq2[Item, error], error)) {
	m.register(string(f), handler{serve: func(ctx context.Context, c *serverConn, caller Caller, input []byte) error {
		in, err := decodeInput[In](string(f), input)
		if err != nil {
			return err
		}
		items, err := handle(ctx, caller, in)
		if err != nil {
			return err
		}
		if err := c.write(kindAccepted, nil); err != nil {
			return err
		}
		for item, err := range items {
			if err == nil && ctx.Err() == nil {
				err = c.writeValue(kindData, item)
			}
			if err != nil {
				return err
			}
			if ctx.Err() != nil {
				break
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return c.write(kindEnd, nil)
	}})
}

// Call returns once the handler has. The sequence can be ranged over once, and
// an error is its last element. It holds a connection until it is left or ctx ends.
func (f Feed[In, Item]) Call(ctx context.Context, c *Client, in In) (iter.Seq2[Item, error], error) {
	s, _, err := c.begin(ctx, request{Operation: string(f)}, grasp.Normal, in, kindAccepted)
	if err != nil {
		return nil, err
	}
	return func(yield func(Item, error) bool) {
		for {
			var item Item
			fr, err := s.read()
			switch {
			case err != nil:
				err = s.interrupted(ctx, err)
			case fr.Kind == kindEnd:
				s.release()
				return
			case fr.Kind == kindData:
				item, err = decodeOutput[Item](string(f), fr.Body)
			default:
				err = AsError(fr.failure())
			}
			if !yield(item, err) || err != nil {
				s.discard()
				return
			}
		}
	}, nil
}
