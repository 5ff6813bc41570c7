package icon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// leases holds the steps that are not committed yet. It has a lock of its own
// so that a stop can look at it without waiting for the turn.
type leases struct {
	mu    sync.Mutex
	steps map[stamp]entry
	added chan struct{}
}

// start sets the clock going on a step.
func (l *leases) start(e entry, most time.Duration) {
	// The clock may have been set back since the deadline was stored.
	e.deadline = time.Now().Add(min(time.Until(e.deadline), most))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.steps[e.stamp] = e
	select {
	case l.added <- struct{}{}:
	default:
	}
}

func (l *leases) end(s stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.steps, s)
}

func (l *leases) has(s stamp) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, ok := l.steps[s]
	return ok
}

func (l *leases) pick(which func(entry) bool) (stamps []stamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for s, e := range l.steps {
		if which(e) {
			stamps = append(stamps, s)
		}
	}
	return stamps
}

// next returns how long it is until a lease runs out. One that has done so
// already could not be reverted, and is tried again after a while.
func (l *leases) next() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	wait := time.Hour
	for _, e := range l.steps {
		left := time.Until(e.deadline)
		if left <= 0 {
			left = time.Second
		}
		wait = min(wait, left)
	}
	return wait
}

// keepLeases reverts each step that is not committed in time. It needs no other
// node, no lock and no leave from policy: this is what brings back a node that
// a change has cut off.
func (g *Gate) keepLeases(ctx context.Context) {
	for ctx.Err() == nil {
		err := g.lapse(ctx, "it was not committed within its lease", func(e entry) bool { return !e.deadline.After(time.Now()) })
		if err != nil && ctx.Err() == nil {
			g.config.Logger.Error("cannot revert a change whose lease ran out", "error", err)
		}
		select {
		case <-time.After(g.leases.next()):
		case <-g.leases.added:
		case <-ctx.Done():
		}
	}
}

// lapse ends the leases that which picks, by reverting their steps. A killed
// task's step is kept instead, if it can have cut nobody off: nothing may be
// written after a kill.
func (g *Gate) lapse(ctx context.Context, why string, which func(entry) bool) error {
	if len(g.leases.pick(which)) == 0 {
		return nil
	}
	return g.turn.do(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		entries, err := g.journal.entriesAt(ctx, g.leases.pick(which))
		if err != nil {
			return err
		}
		entries = slices.DeleteFunc(entries, func(e entry) bool {
			return e.state == leased && !e.risky() && g.orders.killed(e.plan.Review.Task) != nil && g.keep(ctx, e) == nil
		})
		_, err = g.reverse(ctx, entries, reversal{as: reverted, by: g.self, why: why, evenUnrecorded: true})
		return err
	})
}

// risky reports whether a change could cut a node off.
func (i Impact) risky() bool { return i.Disruptive || len(i.Downed) > 0 }

func (e entry) risky() bool { return e.diff.Impact.risky() }

// recoverSteps settles the steps that a crash left open.
func (g *Gate) recoverSteps(ctx context.Context) error {
	if err := g.config.DB.QueryRow(ctx, `SELECT coalesce(max(stamp), 0) FROM icon_steps`).Scan(&g.latest); err != nil {
		return err
	}
	entries, err := g.journal.entries(ctx, `(reversing OR state IN ('intended', 'leased'))`)
	if err != nil {
		return err
	}
	var failures error
	for _, e := range entries {
		if e.reversing {
			_, err = g.reverse(ctx, []entry{e}, reversal{as: e.state, by: g.self, why: "a crash interrupted its undoing"})
		} else if g.leases.start(e, g.settings().Lease); e.state == intended {
			_, err = g.settle(ctx, e)
		}
		failures = errors.Join(failures, err)
	}
	if failures != nil { // a device that is away must not keep the node from starting
		g.config.Logger.Error("cannot settle every change that a crash interrupted", "error", failures)
	}
	return nil
}

// settle asks the device what became of a step whose write was never recorded.
// It returns nil if the step left no trace, and so may yet be applied.
func (g *Gate) settle(ctx context.Context, e entry) (*entry, error) {
	tool, err := g.tool(e.diff.Action.Tool)
	if err != nil {
		return nil, err
	}
	standings, err := tool.verify(ctx, e.diff.Changes)
	if err != nil {
		return nil, err
	}
	all := func(want Standing) bool {
		return !slices.ContainsFunc(standings, func(s Standing) bool { return s != want })
	}
	switch {
	case all(AsBefore):
		g.leases.end(e.stamp)
		return nil, g.journal.drop(ctx, e)
	case all(AsAfter):
		if gr := g.grants[e.plan.Review.Digest]; gr != nil {
			gr.did(e.diff)
		}
		return &e, g.markLeased(ctx, &e, e.event(KindStepApplied))
	}
	_, err = g.reverse(ctx, []entry{e}, reversal{as: reverted, by: g.self, why: "it was interrupted halfway"})
	e.state = reverted
	return &e, err
}
