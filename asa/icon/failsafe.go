package icon

import (
	"context"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/store"
)

// outages knows when fail-safe mode last began. A plan from before then that no
// person approved is over, even if the supervisor has since returned (ICON CTL-14).
type outages struct {
	mu    sync.Mutex
	last  time.Time
	next  context.Context // ends when the mode next begins
	begin context.CancelFunc
}

func (g *Gate) loadOutages(ctx context.Context) error {
	var last int64
	err := g.config.DB.QueryRow(ctx, `SELECT began FROM icon_fail_safe`).Scan(&last)
	g.outages.note(fromNanoseconds(last))
	return err
}

// fellBack is called when the node has lost its supervisor.
func (g *Gate) fellBack() {
	if g.settings().Fallback != FailSafe {
		return
	}
	now := time.Now()
	g.outages.note(now)
	err := g.config.DB.Write(context.Background(), func(tx *store.Tx) error {
		_, err := tx.Exec(`UPDATE icon_fail_safe SET began = ?`, now.UnixNano())
		return err
	})
	if err != nil {
		g.config.Logger.Error("cannot record the start of fail-safe mode", "error", err)
	}
}

func (o *outages) note(began time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.begin != nil {
		o.begin()
	}
	o.last = began
	o.next, o.begin = context.WithCancel(context.Background())
}

// since returns an error if the mode has begun since a time of this node's clock.
func (o *outages) since(t time.Time) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last.Before(t) || o.last.After(time.Now()) { // the clock was set back, and the two cannot be compared
		return nil
	}
	return errFailSafe()
}

// interrupt returns a context that ends once the mode has begun since t.
func (o *outages) interrupt(ctx context.Context, t time.Time) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	o.mu.Lock()
	unwatch := context.AfterFunc(o.next, func() { cancel(errFailSafe()) })
	o.mu.Unlock()
	if err := o.since(t); err != nil {
		cancel(err)
	}
	return ctx, func() {
		unwatch()
		cancel(nil)
	}
}

func errFailSafe() error {
	return refuse(CodeFallback, "the supervisor was lost, and %s mode ends every plan that no person has approved", FailSafe)
}
