// Package interrupt lets a context end a read or write that only knows deadlines.
package interrupt

import (
	"context"
	"time"
)

// Do runs op. If ctx ends first, Do makes op fail by moving its deadline into
// the past, clears the deadline again, and returns the context's error.
func Do(ctx context.Context, setDeadline func(time.Time) error, op func() error) error {
	if ctx.Done() == nil {
		return op()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	moved := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0)) // fails only on a closed connection, where op fails too
		close(moved)
	})
	err := op()
	if stop() {
		return err
	}
	<-moved
	_ = setDeadline(time.Time{})
	if err != nil {
		return ctx.Err()
	}
	return nil
}
