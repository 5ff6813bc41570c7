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
		s.Routes = without(s.Routes, func(r Route) bool { return r.Destination != destination })
	}
	found, _ := find(s.Objects(kindOf(key)), func(o Object) bool { return o.Key() == key })
	return found
}

// Compare returns the changes of configuration that lead from s to next, with
// each kind before those that depend on it.
func (s Snapshot) Compare(next Snapshot) []Change {
	var changes []Change
	for _, kind := range Kinds() {
		if kind == KindRoute {
			changes = append(changes, indexRoutes(s.Routes).compare(indexRoutes(next.Routes))...)
		} else {
			changes = append(changes, compare(s.Objects(kind), next.Objects(kind))...)
		}
	}
	return changes
}

func compare(before, after []Object) (changes []Change) {
	unseen := make(map[string]Object, len(after))
	for _, o := range after {
		if configured(o) {
			unseen[o.Key()] = o
		}
	}
	for _, o := range before {
		if key := o.Key(); configured(o) {
			if !same(o, unseen[key]) {
				changes = append(changes, Change{Before: o, After: unseen[key]})
			}
			delete(unseen, key)
		}
	}
	for _, o := range after {
		if len(unseen) > 0 && configured(o) && unseen[o.Key()] != nil {
			changes = append(changes, Change{After: o})
		}
	}
	return changes
}

// swap carries out a change, with none of its side effects.
func (s *Snapshot) swap(c Change) {
	s.list(c.Kind()).swap(c)
}

// tidy puts routes, rules and filters in order and sets the fields that follow
// from their order.
func (s *Snapshot) tidy() {
	s.Routes = tidyRoutes(slices.Clone(s.Routes))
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

func tidyRoutes(routes []Route) []Route {
	if !slices.IsSortedFunc(routes, compareRoutes) {
		slices.SortStableFunc(routes, compareRoutes)
	}
	var first *Route
	for i := range routes {
		r := &routes[i]
		r.Appended = false
		if r.Origin != OriginKernel {
			if r.Appended = first != nil && compareRoutes(*first, *r) == 0; !r.Appended {
				first = r
			}
		}
	}
	return routes
}

// A list is one of a snapshot's slices, whatever its type.
type list interface {
	appendTo([]Object) []Object
	set(list)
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

// without returns a copy of items that lacks the unwanted ones.
func without[T any](items []T, unwanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), unwanted)
}
