package linux

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

const (
	// settle lets a burst of kernel events be taken in, and stored, as one.
	settle = 20 * time.Millisecond
	// retryAfter is the pause after the kernel or the database has failed.
	retryAfter = time.Second
)

// Tool is the icon.Tool for one Linux router. It is safe for concurrent use.
//
// It answers from a mirror of the kernel. Every method first takes in the
// kernel's pending events, so that it acts on the present state.
type Tool struct {
	kernel Kernel
	db     *store.DB
	events *eventlog.Log

	mu      sync.Mutex
	mirror  mirror
	stale   []Kind // still to be read again
	acting  bool   // Apply or Undo is under way
	drift   map[string]Change
	history []Change
	unsaved []Change
	// missed counts the changes that fell out of unsaved.
	missed int
	// unsavedSignal wakes Run for changes that another method took in.
	unsavedSignal chan struct{}
}

// Open reads the router and returns its tool. The first time, it stores what it
// finds in db as the baseline; later, it compares what it finds with that.
// Changes that no task made are recorded in events.
func Open(ctx context.Context, kernel Kernel, db *store.DB, events *eventlog.Log) (*Tool, error) {
	if err := db.Migrate("linux", schema); err != nil {
		return nil, err
	}
	t := &Tool{kernel: kernel, db: db, events: events, drift: map[string]Change{}, unsavedSignal: make(chan struct{}, 1)}
	kernel.Events() // those so far are older than the snapshot
	now, err := kernel.Snapshot(ctx, Kinds()...)
	if err != nil {
		return nil, fmt.Errorf("read the router's configuration: %w", err)
	}
	now.tidy()
	t.mirror = mirrorOf(now)
	if err := t.load(ctx); err != nil {
		return nil, fmt.Errorf("load the router's baseline: %w", err)
	}
	return t, nil
}

// Name returns [Name].
func (t *Tool) Name() string { return Name }

// Run notes and stores each change as it happens, until ctx ends. It does
// nothing while nothing changes.
func (t *Tool) Run(ctx context.Context, log *slog.Logger) {
	// repeat does work each time that next returns, and once more at the end.
	repeat := func(next func(context.Context) error, work func(context.Context) error) {
		for ctx.Err() == nil {
			err := next(ctx)
			pause(ctx, settle)
			if err == nil || ctx.Err() != nil {
				err = work(context.WithoutCancel(ctx))
			}
			if err != nil {
				log.Warn("cannot record changes of the router", "error", err)
				pause(ctx, retryAfter)
			}
		}
	}
	var saver sync.WaitGroup
	saver.Go(func() { repeat(t.awaitUnsaved, t.save) })
	repeat(t.kernel.Wait, func(ctx context.Context) error { return t.synced(ctx, func() error { return nil }) })
	saver.Wait()
	if err := t.save(context.WithoutCancel(ctx)); err != nil {
		log.Warn("cannot record the last changes of the router", "error", err)
	}
}

func (t *Tool) awaitUnsaved(ctx context.Context) error {
	select {
	case <-t.unsavedSignal:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pause is for callers that look at ctx next.
func pause(ctx context.Context, d time.Duration) { _ = wait.For(ctx, d) }

// synced calls f with the lock held and the mirror up to date. The kinds in
// also are read again even if no event asks for it.
func (t *Tool) synced(ctx context.Context, f func() error, also ...Kind) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.sync(ctx, also...); err != nil {
		return err
	}
	return f()
}

func (t *Tool) sync(ctx context.Context, also ...Kind) error {
	events := t.kernel.Events()
	t.stale = slices.Concat(t.stale, events.Stale, also)
	slices.Sort(t.stale)
	t.stale = slices.Compact(t.stale)
	for _, e := range events.Routes {
		if slices.Contains(t.stale, KindRoute) {
			break
		}
		changes, ok := t.mirror.follow(e)
		if !ok {
			t.stale = append(t.stale, KindRoute)
		}
		t.note(changes)
	}
	if len(t.stale) == 0 {
		return nil
	}
	fresh, err := t.kernel.Snapshot(ctx, t.stale...)
	if err != nil {
		return fmt.Errorf("read the router's configuration: %w", err)
	}
	t.note(t.mirror.refresh(fresh, t.stale))
	t.stale = nil
	return nil
}

// silent returns the kinds to read again before judging objects of the given
// kind. The kernel sends no event for some sysctls, which also decide what goes
// with a link or an address, and it may send that of a new IPv6 address late.
func silent(kind Kind) []Kind {
	switch kind {
	case KindLink, KindAddress, KindSysctl:
		return []Kind{KindSysctl, KindAddress}
	case KindNeighbour:
		return []Kind{KindNeighbour}
	}
	return nil
}
