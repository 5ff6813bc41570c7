package icon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// lease starts the clock on an uncommitted step. It needs the turn.
func (g *Gate) lease(e entry) {
	// The clock may have been set back since the deadline was stored.
	g.leases[e.stamp] = time.Now().Add(min(time.Until(e.deadline), g.settings().Lease))
	select {
	case g.leased <- struct{}{}:
	default:
	}
}

// keepLeases reverts each step that is not committed in time. It needs no other
// node, no lock and no leave from policy: this is what brings back a node that
// a change has cut off.
func (g *Gate) keepLeases(ctx context.Context) {
	const retry = time.Second
	for ctx.Err() == nil {
		next := time.Hour
		err := g.turn.do(ctx, func() error {
			var due []stamp
			for s, deadline := range g.leases {
				if left := time.Until(deadline); left > 0 {
					next = min(next, left)
				} else {
					due, next = append(due, s), min(next, retry)
				}
			}
			return g.lapse(context.WithoutCancel(ctx), due, "it was not committed within its lease", func(entry) bool { return true })
		})
		if err != nil && ctx.Err() == nil {
			g.config.Logger.Error("cannot revert a change whose lease ran out", "error", err)
		}
		select {
		case <-time.After(next):
		case <-g.leased:
		case <-ctx.Done():
		}
	}
}

// lapse reverts those of some uncommitted steps that which picks.
func (g *Gate) lapse(ctx context.Context, stamps []stamp, why string, which func(entry) bool) error {
	if len(stamps) == 0 {
		return nil
	}
	entries, err := g.journal.entriesAt(ctx, stamps)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !which(e) })
	_, err = g.reverse(ctx, entries, reversal{as: reverted, by: g.self, why: why, evenUnrecorded: true})
	return err
}

// risky reports whether a change could cut a node off.
func (i Impact) risky() bool { return i.Disruptive || len(i.Downed) > 0 }

// revertRisky runs at shutdown, after which no lease would run out.
func (g *Gate) revertRisky(ctx context.Context) error {
	return g.turn.do(ctx, func() error {
		return g.lapse(ctx, slices.Collect(maps.Keys(g.leases)), "its node shut down", func(e entry) bool { return e.diff.Impact.risky() })
	})
}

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
		} else if g.lease(e); e.state == intended {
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
	standings, err := verify(ctx, tool, e.diff.Changes)
	if err != nil {
		return nil, err
	}
	all := func(want Standing) bool {
		return !slices.ContainsFunc(standings, func(s Standing) bool { return s != want })
	}
	switch {
	case all(AsBefore):
		delete(g.leases, e.stamp)
		return nil, g.journal.drop(ctx, e)
	case all(AsAfter):
		if gr := g.grants[e.plan.Review.Digest]; gr != nil {
			gr.did(e.diff)
		}
		return &e, g.markLeased(ctx, &e)
	}
	_, err = g.reverse(ctx, []entry{e}, reversal{as: reverted, by: g.self, why: "it was interrupted halfway"})
	e.state = reverted
	return &e, err
}
