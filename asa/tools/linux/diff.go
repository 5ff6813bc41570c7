package linux

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon"
)

const (
	// maxChanges bounds one diff, all of which the gate must journal and show.
	maxChanges = 10_000
	// trafficSample is how long a link's traffic is measured for.
	trafficSample = 100 * time.Millisecond
)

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
		if slices.ContainsFunc(asked, func(a Change) bool { return a.Key() == c.Key() }) {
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

// impact gathers the facts for risk and blast radius (ICON CTL-1, CTL-2).
func impact(changes []Change, before, after Snapshot) (all icon.Impact) {
	routesBefore, routesAfter := indexRoutes(before.Routes), indexRoutes(after.Routes)
	for _, c := range changes {
		disrupts := true
		switch o := c.Object().(type) {
		case Link:
			disrupts = linkImpact(c.Before.(Link), o, &all)
		case Sysctl:
			disrupts = sysctlImpact(c, before, &all)
		case Address:
			all.Links = append(all.Links, o.Link)
			disrupts = c.Before != nil || o.Scope == "link"
		case Route:
			all.Prefixes = append(all.Prefixes, o.Destination)
			for _, side := range []Object{c.Before, c.After} {
				r, _ := side.(Route)
				for _, hop := range r.NextHops() {
					all.Links = append(all.Links, hop.Link)
				}
			}
			old, _ := c.Before.(Route)
			all.Irreversible = all.Irreversible || before.lingers(old)
			routed := routesBefore.leadsTo(o.Destination, o.Table)
			disrupts = routed || o.Type != Unicast && c.After != nil
			if routed && !routesAfter.leadsTo(o.Destination, o.Table) {
				all.Stranded = append(all.Stranded, o.Destination)
			}
		case Rule:
			all.Prefixes = append(all.Prefixes, o.To)
		case Neighbour:
			all.Links = append(all.Links, o.Link)
		case Filter:
			all.Irreversible = all.Irreversible || o.Partial
		case Qdisc:
			old, _ := c.Before.(Qdisc)
			all.Links = append(all.Links, o.Link)
			disrupts, all.Irreversible = c.After != nil, all.Irreversible || old.Nested
		}
		all.Disruptive = all.Disruptive || disrupts
	}
	all.Links, all.Downed = distinct(all.Links, strings.Compare), distinct(all.Downed, strings.Compare)
	all.Prefixes, all.Stranded = distinct(all.Prefixes, netip.Prefix.Compare), distinct(all.Stranded, netip.Prefix.Compare)
	return all
}

// lingers reports whether the kernel keeps a route that it would not take back:
// one with a dead path, or with a source that is gone.
func (s Snapshot) lingers(r Route) bool {
	_, ours := s.Owner(r.Source)
	return r.Source.IsValid() && !ours || slices.ContainsFunc(r.Multipath, func(h NextHop) bool { return h.Dead })
}

func linkImpact(old, now Link, all *icon.Impact) (disrupts bool) {
	all.Links = append(all.Links, now.Name)
	switch {
	case old.Up && (!now.Up || now.MTU < minMTU6 && old.MTU >= minMTU6):
		all.Downed = append(all.Downed, now.Name)
	case now.Up && (!old.Up || old.MTU < minMTU6 && now.MTU >= minMTU6):
		all.Raised = append(all.Raised, now.Name)
	}
	return old.Up && (!now.Up || now.MTU != old.MTU)
}

func sysctlImpact(c Change, before Snapshot, all *icon.Impact) (disrupts bool) {
	if c.Before == nil || c.After == nil {
		return false
	}
	set := c.After.(Sysctl)
	setting, name := set.Setting()
	if link, ok := before.Link(name); ok {
		all.Links = append(all.Links, name)
		// The control plane runs on IPv6 link-local addresses.
		if setting == DisableIPv6 && set.Value != 0 && link.Up {
			all.Downed = append(all.Downed, name)
		} else if setting == DisableIPv6 && link.Up {
			all.Raised = append(all.Raised, name)
		}
	}
	forwarding := setting == LinkForwarding4 || setting == LinkForwarding6
	return forwarding == (set.Value == 0)
}

// leadsTo reports whether a table has a route that forwards all of p.
func (x routeIndex) leadsTo(p netip.Prefix, table Table) bool {
	for _, d := range slices.Backward(x.covering(p.Addr())) {
		if r, ok := find(x[d], func(r Route) bool { return r.Table == table }); ok && d.Bits() <= p.Bits() {
			return r.Type == Unicast || r.Type == Local
		}
	}
	return false
}

func distinct[T comparable](items []T, order func(a, b T) int) []T {
	var zero T
	items = without(items, func(item T) bool { return item == zero })
	slices.SortFunc(items, order)
	return slices.Compact(items)
}

// measure fills in the traffic on the links that would go down.
func (t *Tool) measure(ctx context.Context, impact *icon.Impact) error {
	if len(impact.Downed) == 0 {
		return nil
	}
	start := time.Now()
	before, err := t.kernel.Snapshot(ctx, KindLink)
	if err != nil {
		return err
	}
	pause(ctx, trafficSample)
	after, err := t.kernel.Snapshot(ctx, KindLink)
	if err != nil {
		return err
	}
	for _, name := range impact.Downed {
		a, _ := before.Link(name)
		b, _ := after.Link(name)
		first, second := a.Counters.RxBytes+a.Counters.TxBytes, b.Counters.RxBytes+b.Counters.TxBytes
		impact.Traffic += uint64(8 * float64(second-min(first, second)) / max(time.Since(start), trafficSample).Seconds())
	}
	return ctx.Err()
}
