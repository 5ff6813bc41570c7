package linux

import (
	"context"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon"
)

// trafficSample is how long a link's traffic is measured for.
const trafficSample = 100 * time.Millisecond

// impact gathers the facts for risk and blast radius (ICON CTL-1, CTL-2).
func impact(changes []Change, before, after Snapshot) (all icon.Impact) {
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
			routed := before.leadsTo(o.Destination, o.Table)
			disrupts = routed || o.Type != Unicast && c.After != nil
			if routed && !after.leadsTo(o.Destination, o.Table) {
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
	all.Prefixes, all.Stranded = summarise(all.Prefixes), summarise(all.Stranded)
	return all
}

// summarise returns each prefix once. A daemon's table is too large to name in a
// review, so past maxChanges the longest prefixes give way to those that hold them.
func summarise(prefixes []netip.Prefix) []netip.Prefix {
	prefixes = distinct(prefixes, compareDestinations)
	for bits := 64; len(prefixes) > maxChanges; bits-- {
		for i, p := range prefixes {
			if longest := pick(p.Addr().Is4(), bits/2, bits); p.Bits() > longest {
				prefixes[i], _ = p.Addr().Prefix(longest)
			}
		}
		prefixes = slices.Compact(prefixes)
	}
	return distinct(prefixes, compareDestinations)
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

// leadsTo reports whether a table of a tidy snapshot has a route that forwards all of p.
func (s Snapshot) leadsTo(p netip.Prefix, table Table) bool {
	for bits := p.Bits(); bits >= 0; bits-- {
		d, _ := p.Addr().Prefix(bits)
		start := sort.Search(len(s.Routes), func(i int) bool { return compareDestinations(s.Routes[i].Destination, d) >= 0 })
		for _, r := range leading(s.Routes[start:], d) {
			if r.Table == table {
				return r.Type == Unicast || r.Type == Local
			}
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
