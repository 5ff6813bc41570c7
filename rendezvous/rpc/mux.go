package rpc

import (
	"context"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A Mux is a node's table of operations, shared by every transport. Its zero
// value is empty and ready.
type Mux struct {
	mu       sync.RWMutex
	handlers map[string]handler

	// BeforeAnswer, if set before the Mux serves, is called after the handler of
	// an [Op] or an [Urgent] has succeeded. The answer waits for it.
	BeforeAnswer func(context.Context, Caller)
}

type handler struct {
	urgent bool
	// serve answers on c. An error that it returns is sent in place of the last frame.
	serve func(ctx context.Context, c *serverConn, caller Caller, input []byte) error
	// invoke is set for an Op.
	invoke func(ctx context.Context, caller Caller, input jsontext.Value) (jsontext.Value, error)
}

// NewMux returns an empty Mux.
func NewMux() *Mux { return new(Mux) }

func (m *Mux) register(operation string, h handler) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, taken := m.handlers[operation]; taken {
		panic("rpc: two handlers for " + operation)
	}
	if m.handlers == nil {
		m.handlers = map[string]handler{}
	}
	m.handlers[operation] = h
}

func withBeforeAnswer[In, Out any](m *Mux, handle func(context.Context, Caller, In) (Out, error)) func(context.Context, Caller, In) (Out, error) {
	return func(ctx context.Context, caller Caller, in In) (Out, error) {
		out, err := handle(ctx, caller, in)
		if err == nil && m.BeforeAnswer != nil {
			m.BeforeAnswer(ctx, caller)
		}
		return out, err
	}
}

func (m *Mux) lookup(operation string) (handler, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	h, ok := m.handlers[operation]
	if !ok {
		return h, Errorf(NotFound, "this node has no operation %.100q", operation).WithCode(CodeUnknownOperation)
	}
	return h, nil
}

// InvokeJSON calls an [Op] or an [Urgent] for a transport that has
// authenticated the caller by itself. An empty input is the zero value.
func (m *Mux) InvokeJSON(ctx context.Context, caller Caller, operation string, input jsontext.Value) (jsontext.Value, error) {
	h, err := m.lookup(operation)
	if err != nil {
		return nil, err
	}
	if h.invoke == nil {
		return nil, Errorf(InvalidRequest, "%s answers with a stream, which this transport cannot carry", operation)
	}
	return h.invoke(ctx, caller, input)
}
