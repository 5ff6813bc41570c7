// Package wait sleeps under a context.
package wait

import (
	"context"
	"time"
)

// For returns nil after d, or the context's cause if that ends first.
func For(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
