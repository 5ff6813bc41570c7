// Package rpl is the ACP's routing protocol: RPL (RFC 6550) in the profile of
// RFC 8994 §6.12.1, as a state machine with no I/O, clock or goroutines.
//
// The nodes elect a root and form a tree towards it. Each knows routes to the
// nodes below it and to its neighbours, and sends all else to its parent.
//
// The caller tells a [Router] of links with [Router.AddLink],
// [Router.SetSilent] and [Router.RemoveLink], and hands it what arrives with
// [Router.Receive]. When the router signals a link, the caller drains
// [Router.Next] for it, as slowly as it likes: messages are made from the state
// at that moment, so changes merge and nothing queues up. Links must deliver
// reliably and in order, which is why there are no DAO-ACKs, Trickle or refreshes.
//
// A Router is not safe for concurrent use.
package rpl

import (
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// Preference is a node's claim to be the root (RFC 8994 §6.12.1.12). Among
// equals the lowest address wins.
type Preference uint8

// The preferences that Tendril uses.
const (
	Ordinary  Preference = 1
	Registrar Preference = 3
)

// Link names the channel to one neighbour. The caller picks the numbers.
type Link uint32

// Neighbour describes the far end of a link.
type Neighbour struct {
	Addr netip.Addr
	Slow bool // the link runs at 100 Mbit/s or less
	// Signal is called, from within the router's methods, when Next may have
	// something for this link. It must not call the router.
	Signal func()
}

// Router is one node's routing state.
type Router struct {
	self       netip.Addr
	preference Preference
	links      []*link

	place   dio   // what this node advertises
	parent  *link // nil at a root
	version sequence
	floors  map[netip.Addr]floor
	relayed dis // a request from below, which stands until the version changes

	below  map[netip.Prefix][]*link // who reported each prefix, the latest last
	direct map[netip.Prefix]*link
}

type link struct {
	Neighbour
	id     Link
	silent bool

	offer   dio // the neighbour's last DIO
	targets map[netip.Prefix]struct{}

	toldPlace   dio
	want, asked dis
	toldTargets map[netip.Prefix]struct{}
	pending     map[netip.Prefix]struct{} // where toldTargets is out of date
	daoSequence sequence
}

// New returns the router of a node with no links, which is its own root.
func New(self netip.Addr, preference Preference) *Router {
	return &Router{
		self: self, preference: preference, version: firstSequence,
		place:  dio{root: self, preference: preference, version: firstSequence, rank: rootRank},
		floors: map[netip.Addr]floor{},
		below:  map[netip.Prefix][]*link{},
		direct: map[netip.Prefix]*link{},
	}
}

// AddLink starts routing over a new link.
func (r *Router) AddLink(id Link, n Neighbour) {
	r.links = append(r.links, &link{
		Neighbour: n, id: id, daoSequence: firstSequence,
		offer:       dio{rank: infiniteRank},
		targets:     map[netip.Prefix]struct{}{},
		toldTargets: map[netip.Prefix]struct{}{},
		pending:     map[netip.Prefix]struct{}{},
	})
	r.findDirect(n.Addr)
	n.Signal()
}

// SetSilent routes round a link that has stopped answering, or over it again.
// What the two ends have told each other is kept meanwhile.
func (r *Router) SetSilent(id Link, silent bool, now time.Time) {
	l := r.link(id)
	if l == nil || l.silent == silent {
		return
	}
	l.silent = silent
	for target := range l.targets {
		r.setRoute(target, l, !silent)
	}
	r.findDirect(l.Addr)
	r.choose(now)
}

// RemoveLink forgets a link.
func (r *Router) RemoveLink(id Link, now time.Time) {
	r.SetSilent(id, true, now)
	r.links = slices.DeleteFunc(r.links, func(l *link) bool { return l.id == id })
}

// Receive handles a message from a neighbour. After an error the link's state
// is in doubt, and the caller should close it.
func (r *Router) Receive(id Link, msg []byte, now time.Time) error {
	l := r.link(id)
	if l == nil {
		return nil
	}
	if len(msg) < 4 || msg[0] != icmpType {
		return errMalformed
	}
	switch body := msg[4:]; msg[1] {
	case codeDIO:
		m, err := parseDIO(body)
		if err != nil {
			return fmt.Errorf("DIO: %w", err)
		}
		l.offer, l.asked = m, dis{} // a neighbour that moves forgets what it was asked
		r.choose(now)
	case codeDIS:
		m, err := parseDIS(body)
		if err != nil {
			return fmt.Errorf("DIS: %w", err)
		}
		r.solicited(l, m, now)
	case codeDAO:
		m, err := parseDAO(body)
		if err != nil {
			return fmt.Errorf("DAO: %w", err)
		}
		return r.learn(l, m)
	}
	return nil // RFC 6550 §6: an unknown code is discarded
}

// Next returns the next message to send on a link, or nil if there is none.
func (r *Router) Next(id Link) []byte {
	l := r.link(id)
	switch {
	case l == nil:
		return nil
	case l.toldPlace != r.place:
		l.toldPlace = r.place
		return r.place.encode()
	case l.want.root.IsValid() && l.want != l.asked:
		l.asked = l.want
		return l.want.encode()
	}
	return r.nextDAO(l)
}

// Root returns the address of the root that this node follows.
func (r *Router) Root() netip.Addr { return r.place.root }

// RootPreference returns that root's claim to its place.
func (r *Router) RootPreference() Preference { return r.place.preference }

// Rank returns this node's rank, which grows with its distance from the root.
func (r *Router) Rank() uint16 { return r.place.rank }

// Parent returns the link towards the root. A root has none.
func (r *Router) Parent() (Link, bool) {
	if r.parent == nil {
		return 0, false
	}
	return r.parent.id, true
}

func (r *Router) link(id Link) *link {
	if i := slices.IndexFunc(r.links, func(l *link) bool { return l.id == id }); i >= 0 {
		return r.links[i]
	}
	return nil
}
