package linux

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// A routeIndex holds routes by destination, so that work on one route costs
// the same however many there are. Its slices are never altered in place.
type routeIndex map[netip.Prefix][]Route

// indexRoutes takes routes in a snapshot's order.
func indexRoutes(routes []Route) routeIndex {
	index := make(routeIndex, len(routes))
	for len(routes) > 0 {
		same := leading(routes, routes[0].Destination)
		index[routes[0].Destination], routes = same, routes[len(same):]
	}
	return index
}

func (x routeIndex) set(destination netip.Prefix, routes []Route) {
	if x[destination] = routes; len(routes) == 0 {
		delete(x, destination)
	}
}

// list returns the routes to some destinations, in a snapshot's order.
func (x routeIndex) list(destinations []netip.Prefix) []Route {
	slices.SortFunc(destinations, compareDestinations)
	routes := make([]Route, 0, min(len(destinations), len(x)))
	for _, d := range slices.Compact(destinations) {
		routes = append(routes, x[d]...)
	}
	return routes
}

// covering returns the destinations that hold one of the addresses.
func (x routeIndex) covering(addrs ...netip.Addr) (destinations []netip.Prefix) {
	for _, addr := range addrs {
		for bits := 0; addr.IsValid() && bits <= addr.BitLen(); bits++ {
			if p, _ := addr.Prefix(bits); x[p] != nil {
				destinations = append(destinations, p)
			}
		}
	}
	return destinations
}

// shortest returns the first n destinations by [shortestFirst], without sorting them all.
func (x routeIndex) shortest(n int) []netip.Prefix {
	kept, trimmed := make([]netip.Prefix, 0, min(len(x), 2*n)), false
	trim := func() {
		slices.SortFunc(kept, shortestFirst)
		kept, trimmed = kept[:min(len(kept), n)], true
	}
	for d := range x {
		if trimmed && shortestFirst(d, kept[n-1]) > 0 {
			continue
		}
		if kept = append(kept, d); len(kept) == 2*n {
			trim()
		}
	}
	trim()
	return kept
}

func shortestFirst(a, b netip.Prefix) int {
	return cmp.Or(a.Bits()-b.Bits(), a.Addr().Compare(b.Addr()))
}

func (x routeIndex) compare(next routeIndex) []Change {
	var differ []netip.Prefix
	for d, routes := range x {
		if !slices.EqualFunc(routes, next[d], Route.identical) {
			differ = append(differ, d)
		}
	}
	for d := range next {
		if x[d] == nil {
			differ = append(differ, d)
		}
	}
	return compareRouteLists(x.list(differ), next.list(differ))
}

func routeDestination(key string) (netip.Prefix, bool) {
	rest, isRoute := strings.CutPrefix(key, "route ")
	text, _, _ := strings.Cut(rest, " ")
	if !isRoute {
		return netip.Prefix{}, false
	}
	destination, err := netip.ParsePrefix(text)
	return destination, err == nil
}

// A mirror is a snapshot in a form that can be kept up to date cheaply.
type mirror struct {
	rest   Snapshot // all but the routes
	routes routeIndex
}

func mirrorOf(s Snapshot) mirror {
	routes := indexRoutes(s.Routes)
	s.Routes = nil
	return mirror{s, routes}
}

func (m mirror) clone() mirror { return mirror{m.rest, maps.Clone(m.routes)} }

// whole returns everything as a snapshot.
func (m mirror) whole() Snapshot { return m.part(slices.Collect(maps.Keys(m.routes))) }

// part returns a snapshot with only the routes to some destinations.
func (m mirror) part(destinations []netip.Prefix) Snapshot {
	s := m.rest
	s.Routes = m.routes.list(destinations)
	return s
}

// around returns as much as is needed to judge a change of o.
func (m mirror) around(o Object) Snapshot {
	switch o := o.(type) {
	case Route:
		addrs := []netip.Addr{o.Destination.Addr()}
		for _, hop := range o.NextHops() {
			addrs = append(addrs, hop.Via)
		}
		return m.part(m.routes.covering(addrs...))
	case Link: // a route through a router on another link is not touched
		var touched []netip.Addr
		for d, routes := range m.routes {
			if slices.ContainsFunc(routes, func(r Route) bool { return r.Link == o.Name || !r.Via.IsValid() || r.Source.IsValid() }) {
				touched = append(touched, d.Addr())
			}
		}
		if len(touched) <= len(m.routes)/32 { // or finding what covers them costs more than taking all
			return m.part(m.routes.covering(touched...))
		}
	case Rule, Neighbour, Chain, Filter, Qdisc:
		return m.rest
	}
	return m.whole()
}

// merge takes in what became of a part.
func (m *mirror) merge(part, next Snapshot) {
	for _, r := range part.Routes {
		delete(m.routes, r.Destination)
	}
	maps.Copy(m.routes, indexRoutes(next.Routes))
	m.rest, m.rest.Routes = next, nil
}

// find returns the configured object with that key, or nil.
func (m mirror) find(key string) Object {
	s := m.rest
	if destination, ok := routeDestination(key); ok {
		s.Routes = m.routes[destination]
	}
	if o := s.Find(key); o != nil && configured(o) {
		return o
	}
	return nil
}

// refresh takes in the kinds that were read again, and returns what changed.
func (m *mirror) refresh(fresh Snapshot, kinds []Kind) (changes []Change) {
	fresh.tidy()
	for _, kind := range Kinds() {
		switch {
		case !slices.Contains(kinds, kind):
		case kind == KindRoute:
			index := indexRoutes(fresh.Routes)
			changes = append(changes, m.routes.compare(index)...)
			m.routes = index
		default:
			if kind == KindLink {
				changes = append(changes, carrierChanges(m.rest, fresh)...)
			}
			changes = append(changes, compare(m.rest.Objects(kind), fresh.Objects(kind))...)
			m.rest.take(fresh, kind)
		}
	}
	return changes
}

func carrierChanges(before, after Snapshot) (changes []Change) {
	for _, l := range after.Links {
		if old, ok := before.Link(l.Name); ok && same(old, l) && old.Carrier != l.Carrier {
			changes = append(changes, Change{Before: old, After: l})
		}
	}
	return changes
}

// follow takes in one event. It gives up where the event alone does not say
// how the kernel has ordered or merged routes that compete for one place.
func (m *mirror) follow(e RouteEvent) (changes []Change, ok bool) {
	before := m.routes[e.Route.Destination]
	after := without(before, func(r Route) bool { return compareRoutes(r, e.Route) == 0 })
	rival, _ := find(before, func(r Route) bool { return compareRoutes(r, e.Route) == 0 })
	rivals := len(before) - len(after)
	if rivals > 1 || len(e.Route.Multipath) > 0 || rivals == 1 && !e.Replaces && !same(rival, e.Route) {
		return nil, false
	}
	if !e.Deleted {
		after = append(after, e.Route)
	}
	after = tidyRoutes(after)
	m.routes.set(e.Route.Destination, after)
	return compareRouteLists(before, after), true
}
