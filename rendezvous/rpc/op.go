package rpc

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/grasp"
)

// An Op is an operation with one answer, named "module:name".
type Op[In, Out any] string

// Handle registers the handler of op, once. Its context ends when the caller goes away.
func (op Op[In, Out]) Handle(m *Mux, handle func(context.Context, Caller, In) (Out, error)) {
	m.register(string(op), op.handler(withBeforeAnswer(m, handle)))
}

// Call sends the request, at most once, and waits for the answer. The error is
// an [*Error]; if ctx ended, it wraps the context's.
func (op Op[In, Out]) Call(ctx context.Context, c *Client, in In) (Out, error) {
	return op.call(ctx, c, request{}, grasp.Normal, in)
}

func (op Op[In, Out]) call(ctx context.Context, c *Client, r request, class grasp.Class, in In) (out Out, err error) {
	r.Operation = string(op)
	s, body, err := c.begin(ctx, r, class, in, kindData)
	if err != nil {
		return out, err
	}
	s.release()
	return decodeOutput[Out](string(op), body)
}

func (op Op[In, Out]) handler(handle func(context.Context, Caller, In) (Out, error)) handler {
	return handler{
		serve: func(ctx context.Context, c *serverConn, caller Caller, input []byte) error {
			in, err := decodeInput[In](string(op), input)
			if err != nil {
				return err
			}
			out, err := handle(ctx, caller, in)
			if err != nil {
				return err
			}
			return c.writeValue(kindData, out)
		},
		invoke: func(ctx context.Context, caller Caller, input jsontext.Value) (jsontext.Value, error) {
			var in In
			if len(input) > 0 {
				if err := json.Unmarshal(input, &in, json.RejectUnknownMembers(true)); err != nil {
					return nil, Errorf(InvalidRequest, "the input of %s: %w", op, err)
				}
			}
			out, err := handle(ctx, caller, in)
			if err != nil {
				return nil, err
			}
			return json.Marshal(out, json.Deterministic(true))
		},
	}
}

// An Urgent is an [Op] that travels as [grasp.Urgent] on connections of its
// own, is sent only on one that has just proved alive, and is served even when
// the server refuses other work.
type Urgent[In, Out any] string

// Handle is [Op.Handle].
func (op Urgent[In, Out]) Handle(m *Mux, handle func(context.Context, Caller, In) (Out, error)) {
	h := Op[In, Out](op).handler(withBeforeAnswer(m, handle))
	h.urgent = true
	m.register(string(op), h)
}

// Call is [Op.Call].
func (op Urgent[In, Out]) Call(ctx context.Context, c *Client, in In) (Out, error) {
	return Op[In, Out](op).call(ctx, c, request{}, grasp.Urgent, in)
}

// A Repeatable is an [Urgent] that does no harm if it is served twice. It takes
// one round trip and not two, since it is sent before its connection has proved
// alive, and again on a new one if that proves so first.
type Repeatable[In, Out any] string

// Handle is [Op.Handle].
func (op Repeatable[In, Out]) Handle(m *Mux, handle func(context.Context, Caller, In) (Out, error)) {
	Urgent[In, Out](op).Handle(m, handle)
}

// Call is [Op.Call], except that the request may arrive twice.
func (op Repeatable[In, Out]) Call(ctx context.Context, c *Client, in In) (Out, error) {
	return Op[In, Out](op).call(ctx, c, request{repeatable: true}, grasp.Urgent, in)
}
