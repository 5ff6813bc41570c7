package shared

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/wait"
)

// ErrDeposed is the cause of a term's end, and the error of its writes after that.
var ErrDeposed = errors.New("this supervisor no longer leads")

// Timeout is how long a supervisor waits for the store before it gives up.
const Timeout = 3 * time.Second

// A Term is one supervisor's unbroken time in the lead. Until it ends, no other
// supervisor's term can write.
type Term struct {
	// Number is higher than that of any earlier term. It is zero for a supervisor that is alone.
	Number uint64
	// Store is for reading.
	Store Store

	ctx   context.Context
	end   context.CancelCauseFunc
	fence Revisions // nil for a supervisor that is alone

	mu      sync.Mutex
	mirrors []chan chan struct{}
}

// NextTerm numbers a term by the clock, so that a store that was lost or
// restored still outnumbers what the nodes hold.
func NextTerm(last uint64) uint64 { return max(last+1, uint64(max(time.Now().Unix(), 0))) }

// Context ends with the term.
func (t *Term) Context() context.Context { return t.ctx }

// Write commits unless the term has ended. Among several supervisors, a write
// whose fate is unknown ends the term: that keeps it from landing later on top
// of a newer one, and the next term starts from what the store really holds.
func (t *Term) Write(writes ...Write) error {
	if t.fence == nil {
		return t.Store.Commit(context.Background(), nil, writes...)
	}
	err := t.commit(Timeout, writes...)
	if err == nil || errors.Is(err, ErrTooLarge) {
		return err
	}
	t.Resign(err)
	return context.Cause(t.ctx)
}

// Put is [Term.Write] for one value, as JSON.
func (t *Term) Put(key string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return t.Write(Write{key, text})
}

// Load is [Read] within a term, which a failure ends as it would for a write.
func Load[T any](t *Term, key string) (value T, found bool, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, Timeout)
	defer cancel()
	value, revision, err := Read[T](ctx, t.Store, key)
	if err != nil && t.fence != nil {
		t.Resign(err)
		err = context.Cause(t.ctx)
	}
	return value, revision != 0, err
}

// Confirm asks the store whether the term still stands. Call it before acting
// on the world outside.
func (t *Term) Confirm() error {
	if t.fence == nil {
		return nil
	}
	return t.Write()
}

func (t *Term) commit(timeout time.Duration, writes ...Write) error {
	if t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	ctx, cancel := context.WithTimeout(t.ctx, timeout)
	defer cancel()
	return t.Store.Commit(ctx, t.fence, writes...)
}

// Resign ends the term. The next starts from what the store holds.
func (t *Term) Resign(why error) { t.end(fmt.Errorf("%w: %v", ErrDeposed, why)) } //nolint:errorlint // why may be a context's error, which callers must not take for their own

// keepAlive shows the other supervisors that this one works, until the term ends.
func (t *Term) keepAlive(fit func() error) {
	for heard := time.Now(); wait.For(t.ctx, pulsePeriod) == nil; {
		err := fit()
		if err == nil {
			err = t.commit(attemptTimeout, Write{pulseKey, []byte("alive")})
		}
		switch {
		case err == nil:
			heard = time.Now()
		case errors.Is(err, ErrChanged), time.Since(heard) > 2*patience:
			t.Resign(err)
		}
	}
}
