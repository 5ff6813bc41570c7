package icon

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A mutex is a lock that can be waited for under a context.
type mutex chan struct{}

func newMutex() mutex { return make(mutex, 1) }

// do runs f under the lock.
func (m mutex) do(ctx context.Context, f func() error) error {
	select {
	case m <- struct{}{}:
		defer func() { <-m }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// backoff returns how long to wait before the next try. It grows with the time
// since the first, and is jittered so that rivals take turns.
func backoff(first time.Time) time.Duration {
	d := min(max(time.Since(first)/4, 10*time.Millisecond), 250*time.Millisecond)
	return d/2 + rand.N(d/2)
}

// transient reports whether err says "not yet" and not "no".
func transient(err error) bool {
	switch Code(err) {
	case CodePaused, CodeIsolated, CodeLocked, CodeLimited, CodeUnsigned, codeUnprepared:
		return true
	}
	return false
}

// callTimeout is how long one try of a call between gates may take.
const callTimeout = 5 * time.Second

type operation[In, Out any] interface {
	Call(context.Context, *rpc.Client, In) (Out, error)
}

// insist repeats a call that is safe to repeat until the node answers or
// patience runs out.
func insist[In, Out any](ctx context.Context, op operation[In, Out], node *rpc.Client, in In, patience time.Duration) (Out, error) {
	first := time.Now()
	for {
		try, cancel := context.WithTimeout(ctx, min(callTimeout, patience))
		out, err := op.Call(try, node, in)
		again := err != nil && (silent(err) || try.Err() != nil)
		cancel()
		if !again || time.Since(first) >= patience {
			return out, err
		}
		if wait.For(ctx, backoff(first)) != nil {
			return out, err
		}
	}
}

// silent reports whether a call failed without the node's having judged it.
func silent(err error) bool { return rpc.Unanswered(err) || Code(err) == rpc.CodeBusy }
