package rpl

import (
	"cmp"
	"maps"
	"net/netip"
	"time"
)

// This file chooses the parent (RFC 6550 §8).
//
// The ACP's profile has no way to notice a loop, so none may form. Within one
// DODAG Version a node takes a new parent only from among neighbours ranked
// below its floor, the lowest rank that it has held there (§8.2.2.4 calls it L).
// No such neighbour can be its own descendant. That repairs most faults locally,
// and a dead root is forgotten without counting to infinity. Where the best way
// on is barred by the floor, the node asks the root for a new version, in which
// floors start afresh. This is Babel's feasibility rule (RFC 8966 §2.4, §2.6).

const (
	minHopRankIncrease = 16 // the default of 256 would allow only 51 slow hops
	slowRankFactor     = 5  // RFC 8994 §6.12.1.6
	rootRank           = minHopRankIncrease
	infiniteRank       = 0xffff

	// A floor must outlast the news of its DODAG that is still in flight.
	floorLifetime = time.Minute
	maxFloors     = 1024
)

type floor struct {
	version sequence
	rank    uint16
	held    time.Time // when this node was last in the DODAG
}

// through returns the place that this node would have below l (RFC 6552 §4.1).
func (l *link) through() dio {
	step := minHopRankIncrease
	if l.Slow {
		step *= slowRankFactor
	}
	place := l.offer
	place.rank = uint16(min(int(place.rank)+step, infiniteRank))
	return place
}

// better reports whether a is a better place than b. Versions do not count, so
// a new one spreads down the tree without reshaping it.
func better(a, b dio) bool {
	return cmp.Or(cmp.Compare(b.preference, a.preference), a.root.Compare(b.root), cmp.Compare(a.rank, b.rank)) < 0
}

// usable reports whether l offers a way to some other root.
func (r *Router) usable(l *link) bool {
	return !l.silent && l.offer.root != r.self && l.through().rank < infiniteRank
}

// feasible reports whether having l as parent cannot close a loop.
func (r *Router) feasible(l *link, now time.Time) bool {
	if l == r.parent && l.offer.root == r.place.root {
		return true
	}
	f, known := r.floors[l.offer.root]
	return !known || now.Sub(f.held) > floorLifetime || l.offer.version.after(f.version) ||
		l.offer.version == f.version && l.offer.rank < f.rank
}

// choose takes the best feasible parent, or else detaches and becomes a root
// (§8.2.2.6), and asks for a new version if that would allow a better parent.
func (r *Router) choose(now time.Time) {
	r.holdFloor(now)
	var parent *link
	place := dio{root: r.self, preference: r.preference, version: r.version, rank: rootRank}
	for _, l := range r.links {
		if !r.usable(l) || !r.feasible(l, now) {
			continue
		}
		if offer := l.through(); better(offer, place) || l == r.parent && !better(place, offer) {
			parent, place = l, offer
		}
	}
	if parent == nil && r.parent != nil {
		r.version = r.version.next() // others may have floors from this node's last time as root
		place.version = r.version
	}
	r.move(parent, place, now)

	for _, l := range r.links {
		l.want = dis{}
		switch {
		case r.usable(l) && better(l.through(), place):
			l.want = dis{l.offer.root, r.floors[l.offer.root].version}
		case l == parent:
			l.want = r.relayed
		}
		if l.toldPlace != place || l.want.root.IsValid() {
			l.Signal()
		}
	}
}

func (r *Router) move(parent *link, place dio, now time.Time) {
	if place.root != r.place.root || place.version != r.place.version {
		r.relayed = dis{}
	}
	former := r.parent
	r.parent, r.place = parent, place
	r.holdFloor(now)
	if former != parent {
		r.reportAll(former)
		r.reportAll(parent)
	}
}

// holdFloor records the node's present place.
func (r *Router) holdFloor(now time.Time) {
	if r.parent == nil {
		return
	}
	f, known := r.floors[r.place.root]
	if !known && len(r.floors) >= maxFloors {
		r.dropOldFloors()
	}
	if f.version != r.place.version || f.rank > r.place.rank || !known {
		f = floor{version: r.place.version, rank: r.place.rank}
	}
	f.held = now
	r.floors[r.place.root] = f
}

// dropOldFloors forgets the floors that were left longest ago.
func (r *Router) dropOldFloors() {
	var oldest time.Time
	for _, f := range r.floors {
		if oldest.IsZero() || f.held.Before(oldest) {
			oldest = f.held
		}
	}
	maps.DeleteFunc(r.floors, func(_ netip.Addr, f floor) bool { return f.held.Equal(oldest) })
}

// solicited answers a DIS, or passes it towards the root.
func (r *Router) solicited(from *link, m dis, now time.Time) {
	switch {
	case !m.root.IsValid():
		from.toldPlace = dio{}
	case m.root != r.place.root || r.place.version.after(m.version):
		return // the DIO that says so is already on its way
	case r.parent == nil:
		r.version = m.version.next()
	default:
		r.relayed = m
	}
	r.choose(now)
}
