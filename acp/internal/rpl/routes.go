package rpl

import (
	"fmt"
	"net/netip"
	"slices"
)

// This file keeps the downward routes (RFC 6550 §9, storing mode).

// maxTargets is how many prefixes one neighbour may report.
const maxTargets = 1 << 16

// PrefixOf returns the prefix that the node with this ACP address announces
// (RFC 8994 §6.12.1.11).
func PrefixOf(addr netip.Addr) netip.Prefix {
	b := addr.As16()
	bits := 127       // the Zone sub-scheme
	if b[6]>>6 == 1 { // Vlong, whose F bit picks the length (§6.11.5)
		bits = 120 - 8*int(b[12]>>7)
	}
	return netip.PrefixFrom(addr, bits).Masked()
}

// NextHop returns the link for a packet to dst. There is none for this node's
// own prefix, nor at a root for an unknown address.
func (r *Router) NextHop(dst netip.Addr) (Link, bool) {
	prefix := PrefixOf(dst)
	if prefix.Contains(r.self) {
		return 0, false
	}
	if l := r.direct[prefix]; l != nil {
		return l.id, true
	}
	if via := r.below[prefix]; len(via) > 0 {
		return via[len(via)-1].id, true
	}
	return r.Parent()
}

// Route is a way to a node below this one.
type Route struct {
	Prefix netip.Prefix
	Via    Link
	// Contested is set if two neighbours report the prefix, or if it is this
	// node's own. That is usual for a moment while the tree changes. If it lasts,
	// two nodes have one address.
	Contested bool
}

// Routes returns the downward routes, in order of address.
func (r *Router) Routes() []Route {
	routes := make([]Route, 0, len(r.below))
	for prefix, via := range r.below {
		routes = append(routes, Route{prefix, via[len(via)-1].id, len(via) > 1 || prefix.Contains(r.self)})
	}
	slices.SortFunc(routes, func(a, b Route) int { return a.Prefix.Compare(b.Prefix) })
	return routes
}

// findDirect picks the link to a neighbour, which may have several.
func (r *Router) findDirect(neighbour netip.Addr) {
	prefix := PrefixOf(neighbour)
	delete(r.direct, prefix)
	for _, l := range r.links {
		if best := r.direct[prefix]; l.Addr == neighbour && !l.silent && (best == nil || best.Slow || !l.Slow) {
			r.direct[prefix] = l
		}
	}
}

func (r *Router) learn(l *link, m dao) error {
	for _, target := range m.unreachable {
		delete(l.targets, target)
		r.setRoute(target, l, false)
	}
	for _, target := range m.reached {
		if len(l.targets) == maxTargets {
			return fmt.Errorf("more than %d routes from one neighbour", maxTargets)
		}
		l.targets[target] = struct{}{}
		r.setRoute(target, l, !l.silent)
	}
	return nil
}

// setRoute adds or removes the route to target over l. The latest report wins,
// since the branch that a node has left may not know it yet.
func (r *Router) setRoute(target netip.Prefix, l *link, present bool) {
	via := slices.DeleteFunc(r.below[target], func(other *link) bool { return other == l })
	if present {
		via = append(via, l)
	}
	if len(via) > 0 {
		r.below[target] = via
	} else {
		delete(r.below, target)
	}
	if r.parent != nil {
		r.report(r.parent, target)
		r.parent.Signal()
	}
}

// owes reports whether l should know that target lies behind this node.
func (r *Router) owes(l *link, target netip.Prefix) bool {
	return l == r.parent && (len(r.below[target]) > 0 || target == PrefixOf(r.self))
}

// report notes whether l's idea of target needs putting right.
func (r *Router) report(l *link, target netip.Prefix) {
	if _, told := l.toldTargets[target]; told != r.owes(l, target) {
		l.pending[target] = struct{}{}
	} else {
		delete(l.pending, target)
	}
}

// reportAll brings a new or former parent up to date.
func (r *Router) reportAll(l *link) {
	if l == nil {
		return
	}
	clear(l.pending)
	r.report(l, PrefixOf(r.self))
	for target := range r.below {
		r.report(l, target)
	}
	for target := range l.toldTargets {
		r.report(l, target)
	}
	l.Signal()
}

func (r *Router) nextDAO(l *link) []byte {
	if len(l.pending) == 0 {
		return nil
	}
	m := dao{sequence: l.daoSequence}
	l.daoSequence = l.daoSequence.next()
	for target := range l.pending {
		if len(m.reached)+len(m.unreachable) == targetsPerDAO {
			break
		}
		delete(l.pending, target)
		if r.owes(l, target) {
			l.toldTargets[target] = struct{}{}
			m.reached = append(m.reached, target)
		} else {
			delete(l.toldTargets, target)
			m.unreachable = append(m.unreachable, target)
		}
	}
	return m.encode()
}
