package linux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/icon"
)

// Do makes one change to a kernel directly, with no gate and no undo. It is for
// setting up labs and tests.
func Do(ctx context.Context, k Kernel, a icon.Action) error {
	r, err := parse(a)
	if err != nil {
		return err
	}
	now, err := k.Snapshot(ctx, Kinds()...)
	if err != nil {
		return err
	}
	now.tidy()
	asked, _, err := now.carryOut(r)
	for _, c := range asked {
		if err = k.Change(ctx, c); err != nil {
			break
		}
	}
	return err
}

// Apply makes the changes of a diff.
func (t *Tool) Apply(ctx context.Context, d icon.Diff) error {
	changes, err := decodeDiff(d)
	if err != nil {
		return err
	}
	return t.synced(ctx, func() error {
		for _, goal := range inOrder(changes) {
			if err := t.reach(ctx, goal, t.kernel.Change); err != nil {
				return err
			}
		}
		return nil
	})
}

// Verify says how each object of a diff now stands.
func (t *Tool) Verify(ctx context.Context, d icon.Diff) ([]icon.Standing, error) {
	standings := make([]icon.Standing, len(d.Changes))
	var also []Kind
	for _, c := range d.Changes {
		also = append(also, silent(kindOf(c.Object))...)
	}
	err := t.synced(ctx, func() error {
		for i, c := range d.Changes {
			var now *icon.State
			if o := t.mirror.find(c.Object); o != nil {
				now = &icon.State{Text: o.String()}
			}
			standings[i] = c.Standing(now)
		}
		return nil
	}, also...)
	return standings, err
}

// Undo takes each change of a diff back. If that would destroy something that
// was added since, it changes nothing and says what.
func (t *Tool) Undo(ctx context.Context, d icon.Diff) error {
	goals, err := decodeDiff(d)
	if err != nil {
		return err
	}
	var also []Kind
	for i, c := range goals {
		goals[i].Before, goals[i].After = c.After, c.Before
		also = append(also, silent(c.Kind())...)
	}
	return t.synced(ctx, func() error {
		kept, err := t.bystanders(goals)
		if err != nil {
			return err
		}
		// One object that cannot come back is no reason to leave the others.
		for _, goal := range inOrder(append(goals, kept...)) {
			err = cmp.Or(err, t.reach(ctx, goal, t.restore))
		}
		return err
	}, also...)
}

// bystanders returns goals that keep as they are the objects which reaching the
// given goals would alter by the way, or an error if one cannot be kept.
func (t *Tool) bystanders(goals []Change) (kept []Change, _ error) {
	wide := without(goals, func(c Change) bool {
		return !slices.Contains([]Kind{KindLink, KindSysctl, KindAddress, KindChain}, c.Kind())
	})
	if len(wide) == 0 {
		return nil, nil
	}
	before := t.mirror.whole()
	after := before
	for _, goal := range inOrder(wide) {
		if have := after.Find(goal.Key()); !same(have, goal.After) {
			after = after.with(Change{Before: have, After: goal.After})
		}
	}
	ours := map[string]bool{}
	for _, goal := range goals {
		ours[goal.Key()] = true
	}
	// Putting one back may have side effects of its own.
	for settled := false; !settled; {
		settled = true
		for _, c := range before.Compare(after) {
			route, _ := c.Before.(Route)
			comesWithLink := c.Kind() == KindSysctl && (c.Before == nil || c.After == nil)
			if ours[c.Key()] || byDaemon(c) || route.Origin == OriginKernel || comesWithLink {
				continue
			}
			if after.refusal(c.Before) != nil {
				return nil, fmt.Errorf("the undo would also remove the %s %s, which came later; undo or remove that first", c.Kind(), c.Before)
			}
			keep := Change{Before: c.After, After: c.Before}
			kept, after, ours[c.Key()], settled = append(kept, keep), after.with(keep), true, false
		}
	}
	return kept, nil
}

// reach brings the object of a goal to the goal's After, unless the kernel has
// done so as a side effect of an earlier goal.
func (t *Tool) reach(ctx context.Context, goal Change, write func(context.Context, Change) error) error {
	c := Change{Before: t.mirror.find(goal.Key()), After: goal.After}
	if err := ctx.Err(); err != nil || same(c.Before, c.After) {
		return err
	}
	t.acting = true
	defer func() { t.acting = false }()
	if err := write(ctx, c); err != nil {
		return fmt.Errorf("%s: %w", c.Key(), err)
	}
	return t.sync(ctx, silent(c.Kind())...)
}

// inOrder sorts goals so that each comes after those that it depends on.
func inOrder(goals []Change) []Change {
	rank := func(c Change) int {
		switch o := c.After.(type) {
		case nil:
			return -1
		case Sysctl:
			_, link := o.Setting()
			return pick(link == "all", 0, 1)
		case Address:
			return pick(o.Secondary, 1, 0)
		case Route:
			return pick(o.Appended, 2, pick(o.Link != "" && !o.Via.IsValid(), 0, 1))
		case Filter:
			return o.Position
		}
		return 0
	}
	type ranked struct {
		Change
		kind, rank int
	}
	all := make([]ranked, len(goals))
	for i, c := range goals {
		all[i] = ranked{c, kindOrder(c.Key()), rank(c)}
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(a.kind-b.kind, a.rank-b.rank) })
	sorted := make([]Change, len(all))
	for i, r := range all {
		sorted[i] = r.Change
	}
	return sorted
}

// restore is Kernel.Change for an undo. The kernel keeps a route whose next
// hop's subnet is gone, but would not take it back, so for that moment the
// next hop gets a route of its own.
func (t *Tool) restore(ctx context.Context, c Change) (err error) {
	route, _ := c.After.(Route)
	now := t.mirror.around(route)
	for _, hop := range route.NextHops() {
		if !hop.Via.IsValid() || hop.OnLink || hop.Via.IsLinkLocalUnicast() || now.linkTo(hop, route.Table) != "" {
			continue
		}
		prop := Route{Destination: netip.PrefixFrom(hop.Via, hop.Via.BitLen()), Link: hop.Link, Table: route.Table, Metric: propMetric}
		prop.Scope = pick[Scope](hop.Via.Is4(), "link", "")
		if t.kernel.Change(ctx, Change{After: prop}) == nil {
			defer func() { err = errors.Join(err, t.kernel.Change(context.WithoutCancel(ctx), Change{Before: prop})) }()
		}
	}
	return t.kernel.Change(ctx, c)
}

// propMetric keeps that route out of the place of any other.
const propMetric = 1<<31 - 1

// Restore implements [icon.Restorer].
func (*Tool) Restore(c icon.Change) (icon.Action, error) {
	o, err := decodeObject(c.Object, c.After.Data)
	if err != nil {
		return icon.Action{}, err
	}
	return Put(o), nil
}
