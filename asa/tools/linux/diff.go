package linux

import (
	"context"
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/icon"
)

// maxChanges bounds one diff, all of which the gate must journal and show.
const maxChanges = 10_000

// Diff works out what an action would change, side effects included.
func (t *Tool) Diff(ctx context.Context, a icon.Action) (d icon.Diff, err error) {
	r, err := parse(a)
	if err != nil {
		return d, err
	}
	err = t.synced(ctx, func() error {
		before := t.mirror.around(r.object)
		asked, err := before.resolve(r)
		if err != nil {
			return err
		}
		after := before
		for _, c := range asked {
			after = after.with(c)
		}
		d, err = describe(asked, before, after)
		return err
	}, silent(r.kind())...)
	if err != nil {
		return d, err
	}
	return d, t.measure(ctx, &d.Impact)
}

// Preview returns the diffs of actions that are to be applied in turn, each on
// what the earlier ones leave. Unlike Diff, it refuses what the kernel would.
func (t *Tool) Preview(ctx context.Context, actions []icon.Action) ([]icon.Diff, error) {
	var draft Draft
	if err := t.synced(ctx, func() error { draft.mirror = t.mirror.clone(); return nil }, KindSysctl, KindAddress, KindNeighbour); err != nil {
		return nil, err
	}
	diffs := make([]icon.Diff, len(actions))
	for i, a := range actions {
		r, err := parse(a)
		if err != nil {
			return nil, err
		}
		asked, before, after, err := draft.try(r)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.Op, err)
		}
		if diffs[i], err = describe(asked, before, after); err != nil {
			return nil, err
		}
		if err := t.measure(ctx, &diffs[i].Impact); err != nil {
			return nil, err
		}
	}
	return diffs, nil
}

// describe lists what was asked for first, and then its side effects.
func describe(asked []Change, before, after Snapshot) (d icon.Diff, err error) {
	var direct, side []Change
	all := before.Compare(after)
	for _, c := range all {
		if slices.ContainsFunc(asked, func(a Change) bool { return a.Kind() == c.Kind() && a.Key() == c.Key() }) {
			direct = append(direct, c)
		} else if !byDaemon(c) {
			side = append(side, c)
		}
	}
	if n := len(direct) + len(side); n > maxChanges {
		return d, fmt.Errorf("the action would change %d objects, and at most %d can be kept for an undo", n, maxChanges)
	}
	for _, c := range append(direct, side...) {
		change := icon.Change{Object: c.Key()}
		if change.Before, err = encodeState(c.Before); err != nil {
			return d, err
		}
		if change.After, err = encodeState(c.After); err != nil {
			return d, err
		}
		d.Changes = append(d.Changes, change)
	}
	d.Impact = impact(all, before, after)
	return d, nil
}

// Learnt reports whether the change is only to what a routing daemon has learnt.
func (c Change) Learnt() bool {
	before, _ := c.Before.(Route)
	after, _ := c.After.(Route)
	return (c.Before == nil || before.Origin.Daemon()) && (c.After == nil || after.Origin.Daemon())
}

// byDaemon reports whether c is about a route that a routing daemon withdraws
// and brings back by itself, so that an undo must leave it alone.
func byDaemon(c Change) bool {
	r, ok := c.Object().(Route)
	return ok && (r.Origin.Daemon() || r.NextHopID != 0)
}

func encodeState(o Object) (*icon.State, error) {
	if o == nil {
		return nil, nil
	}
	// Equal configurations must give equal data, whatever traffic has passed.
	switch v := o.(type) {
	case Link:
		o = Link{Name: v.Name, Up: v.Up, MTU: v.MTU}
	case Address:
		v.Tentative, v.Duplicate = false, false
		o = v
	case Qdisc:
		v.Dropped = 0
		o = v
	}
	data, err := encodeObject(o)
	return &icon.State{Text: o.String(), Data: data}, err
}

func decodeDiff(d icon.Diff) (changes []Change, err error) {
	changes = make([]Change, len(d.Changes))
	for i, c := range d.Changes {
		if c.Before != nil {
			if changes[i].Before, err = decodeObject(c.Object, c.Before.Data); err != nil {
				return nil, err
			}
		}
		if c.After != nil {
			if changes[i].After, err = decodeObject(c.Object, c.After.Data); err != nil {
				return nil, err
			}
		}
		if changes[i].Object() == nil {
			return nil, fmt.Errorf("the change of %s has no data", c.Object)
		}
	}
	return changes, nil
}
