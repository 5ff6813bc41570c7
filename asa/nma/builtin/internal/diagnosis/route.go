package diagnosis

import (
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// defaultMetric6 is the metric that Linux gives an IPv6 route without one.
const defaultMetric6 = 1024

// An edge is a way from one router to the next.
type edge struct {
	near, far survey.Port
	next      netip.Addr // far's address, as near would name it
}

// edgesOf returns the ways out of a router for packets to addresses like to.
func edgesOf(v survey.View, node string, to netip.Addr) (edges []edge) {
	for _, l := range v.Of(node).Links {
		near := survey.Port{Node: node, Link: l.Name}
		if l.Name == linux.Loopback {
			continue
		}
		for _, far := range v.Wired(near) {
			if far.Link == "" {
				continue
			}
			// A link that is only set down can be set up.
			if stop := v.Carries(near, far); stop != nil && stop.Kind != survey.LinkDown {
				continue
			}
			if next := addressOn(v, near, far, to); next.IsValid() {
				edges = append(edges, edge{near, far, next})
			}
		}
	}
	return edges
}

// NextHops returns each link and address by which a node can send packets for
// addresses like to through a neighbour. The link of from may be left empty.
func NextHops(v survey.View, from survey.Port, neighbour string, to netip.Addr) (hops []linux.NextHop) {
	for _, e := range edgesOf(v, from.Node, to) {
		if e.far.Node == neighbour && (from.Link == "" || from == e.near) {
			hops = append(hops, linux.NextHop{Link: e.near.Link, Via: e.next})
		}
	}
	return hops
}

// addressOn returns an address of far that is on near's link, if it has one of to's family.
func addressOn(v survey.View, near, far survey.Port, to netip.Addr) (next netip.Addr) {
	for _, theirs := range v.Of(far.Node).Addresses {
		addr := theirs.Prefix.Addr()
		if theirs.Link != far.Link || addr.Is4() != to.Is4() || theirs.Duplicate {
			continue
		}
		onLink := slices.ContainsFunc(v.Of(near.Node).Addresses, func(ours linux.Address) bool {
			return ours.Link == near.Link && ours.Subnet().Contains(addr) && ours.Prefix.Addr() != addr
		})
		if onLink && (!next.IsValid() || next.IsLinkLocalUnicast()) {
			next = addr
		}
	}
	return next
}

// fewestChanges prices an edge by the changes that a packet needs to take it, then by distance.
// Of two changes, the one on the router that loses the packet is the likelier repair.
func fewestChanges(v survey.View, leg survey.Path) func(edge) float64 {
	const change, elsewhere = 1000, 100
	return func(e edge) float64 {
		cost := 1.0
		if !takes(v, e, leg.Packet) {
			cost += change
			if e.near.Node != leg.Last().Node {
				cost += elsewhere
			}
		}
		if v.Carries(e.near, e.far) != nil {
			cost += 2 * change // someone may have meant it to be down
		}
		return cost
	}
}

// routed returns what a router's tables say of a destination, whatever its filters say.
func routed(v survey.View, node string, p linux.Packet) linux.Decision {
	return v.Of(node).Only(linux.KindLink, linux.KindAddress, linux.KindRoute, linux.KindRule).Lookup(linux.Packet{To: p.To})
}

// takes reports whether a router already sends a packet along an edge, and along no other.
func takes(v survey.View, e edge, p linux.Packet) bool {
	d := routed(v, e.near.Node, p)
	next := d.Via
	if !next.IsValid() {
		next = p.To
	}
	_, held := v.Of(e.far.Node).Owner(next)
	return d.Drop == "" && d.Link == e.near.Link && held && len(d.Route.Multipath) == 0
}

// cheapest returns the cheapest way from one router to another that passes
// those in via, in order, and none in avoid. It is nil if there is none.
func cheapest(v survey.View, from, target string, to netip.Addr, avoid, via []string, cost func(edge) float64) (way []edge) {
	stages := append(slices.Clone(via), target)
	for i, stage := range stages {
		closed := slices.Concat(avoid, stages[i+1:])
		for _, e := range way {
			closed = append(closed, e.near.Node)
		}
		if stage == from {
			continue
		}
		part := dijkstra(v, from, stage, to, closed, cost)
		if part == nil {
			return nil
		}
		way, from = append(way, part...), stage
	}
	return way
}

func dijkstra(v survey.View, from, target string, to netip.Addr, closed []string, cost func(edge) float64) []edge {
	type label struct {
		node string
		cost float64
		way  []edge
	}
	for open := []label{{node: from}}; len(open) > 0; {
		best := 0
		for i, l := range open {
			if l.cost < open[best].cost {
				best = i
			}
		}
		l := open[best]
		open = slices.Delete(open, best, best+1)
		switch {
		case slices.Contains(closed, l.node):
			continue
		case l.node == target:
			return l.way
		}
		closed = append(closed, l.node)
		for _, e := range edgesOf(v, l.node, to) {
			open = append(open, label{e.far.Node, l.cost + cost(e), append(slices.Clip(l.way), e)})
		}
	}
	return nil
}

// steer returns the steps that send a packet along a way. They start at its far
// end, so that no router sends traffic to one that is not ready for it.
func steer(v survey.View, way []edge, p linux.Packet, pinned bool) (steps []Step) {
	for _, e := range slices.Backward(way) {
		for _, end := range []survey.Port{e.far, e.near} {
			if link := v.Link(end); !link.Up {
				up := link
				up.Up = true
				steps = append(steps, stepOf(end.Node, link, up))
			}
		}
		if takes(v, e, p) {
			continue
		}
		// A host route moves no other traffic.
		route := linux.Route{Destination: host(p.To), Via: e.next, Link: e.near.Link}
		if p.To.Is6() {
			route.Metric = defaultMetric6
		}
		var replaced linux.Object
		r := routed(v, e.near.Node, p).Route
		if r != nil {
			route.Table = r.Table
		}
		switch {
		case r == nil || r.Destination != route.Destination:
		case pinned && r.Origin.Daemon():
			route.Metric = max(r.Metric, 2) - 1 // in front of the daemon's, which stays
		default:
			route.Metric, route.Source, replaced = r.Metric, r.Source, *r
		}
		step := stepOf(e.near.Node, replaced, route)
		// A route that a person added wins over whatever a daemon learns.
		byHand := r != nil && !r.Origin.Daemon() && r.Destination.Bits() > 0 && v.Now().Of(e.near.Node).Find(r.Key()) != nil
		step.learnt = !pinned && !byHand && learns(v, e.near.Node, p.To)
		steps = append(steps, step)
	}
	return steps
}
