package linux

import (
	"cmp"
	"net/netip"
	"slices"
)

// A Snapshot is the state of a router at one time. Its methods never alter it,
// and snapshots share their slices, so treat those as read-only.
//
// It leaves out the routes that only mirror the router's own addresses: the
// kernel's entries in the local table, and those for fe80::/64.
type Snapshot struct {
	Links      []Link      `json:"link,omitempty"`
	Sysctls    []Sysctl    `json:"sysctl,omitempty"`
	Addresses  []Address   `json:"address,omitempty"`
	Routes     []Route     `json:"route,omitempty"`
	Rules      []Rule      `json:"rule,omitempty"`
	Neighbours []Neighbour `json:"neighbour,omitempty"`
	Chains     []Chain     `json:"chain,omitempty"`
	Filters    []Filter    `json:"filter,omitempty"`
	Qdiscs     []Qdisc     `json:"qdisc,omitempty"`
}

// Link returns the link with that name.
func (s Snapshot) Link(name string) (Link, bool) {
	return find(s.Links, func(l Link) bool { return l.Name == name })
}

// Sysctl returns the value of a setting, or 0 if the router has no such setting.
func (s Snapshot) Sysctl(name string) int {
	found, _ := find(s.Sysctls, func(c Sysctl) bool { return c.Name == name })
	return found.Value
}

// Owner returns the router's own address that equals addr, if there is one.
func (s Snapshot) Owner(addr netip.Addr) (Address, bool) {
	return find(s.Addresses, func(a Address) bool { return a.Prefix.Addr() == addr })
}

// Objects returns the objects of the given kinds, or of all kinds if none is given.
func (s Snapshot) Objects(kinds ...Kind) []Object {
	if len(kinds) == 0 {
		kinds = Kinds()
	}
	var all []Object
	for _, kind := range kinds {
		all = s.list(kind).appendTo(all)
	}
	return all
}

// Only returns the part of the snapshot that is of the given kinds.
func (s Snapshot) Only(kinds ...Kind) (part Snapshot) {
	part.take(s, kinds...)
	return part
}

// take replaces the objects of the given kinds by those of other.
func (s *Snapshot) take(other Snapshot, kinds ...Kind) {
	for _, kind := range kinds {
		s.list(kind).set(other.list(kind))
	}
}

// Find returns the object with that key, or nil.
func (s Snapshot) Find(key string) Object {
	if destination, ok := routeDestination(key); ok {
		return s.findRoute(destination, key)
	}
	found, _ := find(s.Objects(kindOf(key)), func(o Object) bool { return o.Key() == key })
	return found
}

func (s Snapshot) findRoute(destination netip.Prefix, key string) Object {
	for i := range s.Routes {
		if r := &s.Routes[i]; r.Destination == destination && r.Key() == key {
			return *r
		}
	}
	return nil
}

// Compare returns the changes of configuration that lead from s to next, with
// each kind before those that depend on it.
func (s Snapshot) Compare(next Snapshot) []Change {
	var changes []Change
	for _, kind := range Kinds() {
		switch {
		case s.list(kind).shares(next.list(kind)):
		case kind == KindRoute:
			changes = append(changes, compareRouteLists(tidyRoutes(s.Routes), tidyRoutes(next.Routes))...)
		default:
			changes = append(changes, compare(s.Objects(kind), next.Objects(kind))...)
		}
	}
	return changes
}

// compare takes over both slices. It spells no key where one of them is empty.
func compare(before, after []Object) (changes []Change) {
	automatic := func(o Object) bool { return !configured(o) }
	before, after = slices.DeleteFunc(before, automatic), slices.DeleteFunc(after, automatic)
	var places map[string]int
	if len(before) > 0 && len(after) > 0 {
		places = make(map[string]int, len(after))
		for i, o := range after {
			places[o.Key()] = i
		}
	}
	for _, o := range before {
		var now Object
		if places != nil {
			if i, ok := places[o.Key()]; ok {
				now, after[i] = after[i], nil
			}
		}
		if !same(o, now) {
			changes = append(changes, Change{Before: o, After: now})
		}
	}
	for _, o := range after {
		if o != nil {
			changes = append(changes, Change{After: o})
		}
	}
	return changes
}

// compareRouteLists takes routes in a snapshot's order. It lists additions last.
func compareRouteLists(before, after []Route) []Change {
	var changes, added []Change
	for len(before)+len(after) > 0 {
		var was, now []Route
		if len(after) == 0 || len(before) > 0 && compareDestinations(before[0].Destination, after[0].Destination) < 0 {
			was = leading(before, before[0].Destination)
		} else {
			was, now = leading(before, after[0].Destination), leading(after, after[0].Destination)
		}
		if before, after = before[len(was):], after[len(now):]; slices.EqualFunc(was, now, Route.identical) {
			continue
		}
		for _, c := range compare(listOf[Route]{&was}.appendTo(nil), listOf[Route]{&now}.appendTo(nil)) {
			if c.Before == nil {
				added = append(added, c)
			} else {
				changes = append(changes, c)
			}
		}
	}
	return append(changes, added...)
}

// leading returns the routes to a destination with which a list begins.
func leading(routes []Route, destination netip.Prefix) []Route {
	n := 0
	for n < len(routes) && routes[n].Destination == destination {
		n++
	}
	return routes[:n:n]
}

// swap carries out a change, with none of its side effects.
func (s *Snapshot) swap(c Change) {
	s.list(c.Kind()).swap(c)
}

// tidy puts routes, rules and filters in order and sets the fields that follow
// from their order.
func (s *Snapshot) tidy() {
	s.Routes = tidyRoutes(s.Routes)
	s.Rules = slices.Clone(s.Rules)
	slices.SortStableFunc(s.Rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(pick(a.IPv6, 1, 0), pick(b.IPv6, 1, 0)), cmp.Compare(a.Priority, b.Priority))
	})
	s.Filters = slices.Clone(s.Filters)
	positions, copies := map[ChainName]int{}, map[string]int{}
	for i := range s.Filters {
		f := &s.Filters[i]
		text := f.String()
		f.Position, f.Copy = positions[f.ChainName], copies[text]
		positions[f.ChainName]++
		copies[text]++
	}
}

// tidyRoutes copies the routes only if it must alter them.
func tidyRoutes(routes []Route) []Route {
	own := !slices.IsSortedFunc(routes, compareRoutes)
	if own {
		routes = slices.Clone(routes)
		slices.SortStableFunc(routes, compareRoutes)
	}
	first := -1
	for i := range routes {
		byKernel := routes[i].Origin == OriginKernel
		appended := !byKernel && first >= 0 && compareRoutes(routes[first], routes[i]) == 0
		if !byKernel && !appended {
			first = i
		}
		if routes[i].Appended != appended {
			if !own {
				routes, own = slices.Clone(routes), true
			}
			routes[i].Appended = appended
		}
	}
	return routes
}

// A list is one of a snapshot's slices, whatever its type.
type list interface {
	appendTo([]Object) []Object
	set(list)
	shares(list) bool
	swap(Change)
}

func (s *Snapshot) list(kind Kind) list {
	switch kind {
	case KindLink:
		return listOf[Link]{&s.Links}
	case KindSysctl:
		return listOf[Sysctl]{&s.Sysctls}
	case KindAddress:
		return listOf[Address]{&s.Addresses}
	case KindRoute:
		return listOf[Route]{&s.Routes}
	case KindRule:
		return listOf[Rule]{&s.Rules}
	case KindNeighbour:
		return listOf[Neighbour]{&s.Neighbours}
	case KindChain:
		return listOf[Chain]{&s.Chains}
	case KindFilter:
		return listOf[Filter]{&s.Filters}
	case KindQdisc:
		return listOf[Qdisc]{&s.Qdiscs}
	}
	return listOf[Object]{new([]Object)}
}

type listOf[T Object] struct{ items *[]T }

func (l listOf[T]) appendTo(all []Object) []Object {
	for _, o := range *l.items {
		all = append(all, o)
	}
	return all
}

func (l listOf[T]) set(other list) { *l.items = *other.(listOf[T]).items }

// shares reports whether two snapshots hold the very same slice.
func (l listOf[T]) shares(other list) bool {
	a, b := *l.items, *other.(listOf[T]).items
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}

func (l listOf[T]) swap(c Change) {
	items, key := *l.items, c.Key()
	destination, _ := routeDestination(key)
	start, end := len(items), len(items)
	i := slices.IndexFunc(items, func(o T) bool {
		r, _ := Object(o).(Route) // its key is costly, and routes are many
		return r.Destination == destination && o.Key() == key
	})
	if i >= 0 {
		start, end = i, i+1
	} else if f, ok := c.After.(Filter); ok {
		start = slices.IndexFunc(items, func(o T) bool {
			other := Object(o).(Filter)
			return other.ChainName == f.ChainName && other.Position >= f.Position
		})
		start = pick(start < 0, len(items), start)
		end = start
	}
	var added []T
	if c.After != nil {
		added = []T{c.After.(T)}
	}
	*l.items = slices.Concat(items[:start], added, items[end:])
}

func find[T any](items []T, wanted func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, wanted); i >= 0 {
		return items[i], true
	}
	return found, false
}

// without returns a copy of items that lacks the unwanted ones, and takes no room for those.
func without[T any](items []T, unwanted func(T) bool) (kept []T) {
	for start, i := 0, 0; i <= len(items); i++ {
		if i == len(items) || unwanted(items[i]) {
			kept, start = append(kept, items[start:i]...), i+1
		}
	}
	return kept
}
