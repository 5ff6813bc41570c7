package survey

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/tools/linux"
)

// cross takes a packet over the wire from a port to the holder of the address
// next. The far end is zero if the packet leaves the routers that can be read.
func (v View) cross(near Port, next netip.Addr, p linux.Packet) (Port, *Stop) {
	ends := v.Heard(near)
	holders := v.holders(ends, next)
	if len(holders) == 0 {
		ends = v.Wired(near)
		holders = v.holders(ends, next)
	}
	var far Port
	switch {
	case len(holders) > 0:
		far = holders[0]
	case len(ends) == 1:
		far = ends[0]
	}
	if stop := v.Carries(near, far); stop != nil {
		return far, stop
	}
	entry := v.neighbour(near, next)
	if stop := cmp.Or(v.mutesARP(near, entry), v.mutesARP(far, entry)); stop != nil && next.Is4() {
		return far, stop
	}
	if stop := v.mutesDiscovery(near, far, entry, next); stop != nil {
		return far, stop
	}
	switch {
	case len(holders) > 1 && !v.past:
		return far, &Stop{Kind: Duplicate, Port: holders[0], Far: holders[1], Addr: next,
			Text: fmt.Sprintf("%s and %s both answer for %s", holders[0], holders[1], next)}
	case len(holders) > 0:
		return far, cmp.Or(v.misaddressed(near, far, entry), v.degraded(near, far, p))
	case len(ends) == 0, slices.ContainsFunc(ends, func(end Port) bool { return end.Link == "" }), v.isStranger(entry, ends):
		return Port{Node: only(ends).Node}, v.degraded(near, Port{}, p)
	}
	return far, &Stop{Kind: NoAnswer, Port: near, Far: far, Addr: next, Text: fmt.Sprintf("nobody on %s answers for %s", near, next)}
}

// only returns the silent node at the far end of a wire, if that is all there is.
func only(ends []Port) Port {
	if len(ends) == 1 && ends[0].Link == "" {
		return ends[0]
	}
	return Port{}
}

// holders returns the ends that would answer ARP or neighbour discovery for an address.
func (v View) holders(ends []Port, addr netip.Addr) []Port {
	return slices.DeleteFunc(slices.Clone(ends), func(end Port) bool {
		if end.Link == "" {
			return true
		}
		hasLinkLocal := false
		for _, a := range v.Of(end.Node).Addresses {
			onLink := a.Link == end.Link || a.Link == v.Link(end).Master
			// IPv4 answers on any link for any address of the node.
			if a.Prefix.Addr() == addr && !a.Duplicate && (onLink || addr.Is4()) {
				return false
			}
			hasLinkLocal = hasLinkLocal || onLink && a.Prefix.Addr().IsLinkLocalUnicast()
		}
		// A link that is down has lost its own link-local address, and gets it back
		// when it is up. One that someone configured does not come back.
		was, known := v.Router(end.Node).Baseline.Owner(addr)
		return !addr.Is6() || !addr.IsLinkLocalUnicast() || hasLinkLocal || len(ends) > 1 || known && !was.Automatic
	})
}

// Carries returns why the wire between two ports carries nothing, or nil if it
// does. The far port may be unknown.
func (v View) Carries(near, far Port) *Stop {
	known := far.Link != ""
	wire := "the link on " + near.String()
	if far.Node != "" {
		pair := []Port{near, far}
		slices.SortFunc(pair, Port.Compare)
		wire = fmt.Sprintf("the link between %s and %s", pair[0], pair[1])
	}
	// The carrier of a link tells nothing while either end is set down.
	actual := v.Now()
	unplugged := !actual.Link(near).Carrier && actual.Link(near).Up && (!known || actual.Link(far).Up)
	if reason := v.unfit(near, far); reason != "" && !v.past {
		return &Stop{Kind: BadWire, Port: near, Far: far, Text: wire + " " + reason, Unfit: true}
	}
	switch {
	case !v.Link(near).Up:
		return &Stop{Kind: LinkDown, Port: near, Far: far, Text: near.String() + " is set down"}
	case known && !v.Link(far).Up:
		return &Stop{Kind: LinkDown, Port: far, Far: near, Text: far.String() + " is set down"}
	case v.past:
		return nil
	case unplugged, known && !actual.Link(far).Carrier && actual.Link(far).Up && actual.Link(near).Up:
		return &Stop{Kind: BadWire, Port: near, Far: far, Text: wire + " has no carrier"}
	}
	if evidence := v.bad[Port{Node: far.Node}]; evidence != "" {
		return &Stop{Kind: BadWire, Port: Port{Node: far.Node}, Text: far.Node + " " + evidence}
	}
	if evidence := cmp.Or(v.bad[near], v.bad[far]); evidence != "" {
		return &Stop{Kind: BadWire, Port: near, Far: far, Text: wire + " " + evidence}
	}
	return nil
}

func (v View) neighbour(p Port, addr netip.Addr) linux.Neighbour {
	for _, n := range v.Of(p.Node).Neighbours {
		if n.Link == p.Link && n.Address == addr {
			return n
		}
	}
	return linux.Neighbour{State: "none"}
}

// mutesARP finds what has dropped ARP on a port's router since the baseline. One
// with conditions is blamed only if the neighbour's entry bears that out.
func (v View) mutesARP(p Port, entry linux.Neighbour) *Stop {
	if p.Link == "" || v.lenient || entry.Permanent() {
		return nil
	}
	for _, o := range v.Of(p.Node).Objects(linux.KindChain, linux.KindFilter) {
		var drops bool
		switch o := o.(type) {
		case linux.Chain:
			drops = o.Family == linux.ARP && o.Drop
		case linux.Filter:
			drops = o.Family == linux.ARP && o.Verdict == "drop" && (len(o.Matches)+len(o.Unknown) == 0 || entry.MAC == "" || entry.State == "failed")
		}
		if drops && v.Router(p.Node).Baseline.Find(o.Key()) == nil {
			return &Stop{Kind: Impaired, Port: p, Object: o, Text: fmt.Sprintf("%s drops ARP by %q", p.Node, o)}
		}
	}
	return nil
}

// mutesDiscovery finds what has dropped IPv6 neighbour discovery at either end of
// a wire since the baseline, unless the neighbour's entry shows that it works.
func (v View) mutesDiscovery(near, far Port, entry linux.Neighbour, next netip.Addr) *Stop {
	if !next.Is6() || v.lenient || entry.MAC != "" && entry.State != "failed" {
		return nil
	}
	own := netip.IPv6Unspecified()
	for _, a := range v.Of(near.Node).Addresses {
		if a.Link == near.Link && a.Subnet().Contains(next) {
			own = a.Prefix.Addr()
		}
	}
	at := func(p Port, own, neighbour netip.Addr) *Stop {
		if p.Link == "" {
			return nil
		}
		o := v.Of(p.Node).DropsDiscovery(p.Link, own, neighbour)
		if o == nil || v.Router(p.Node).Baseline.DropsDiscovery(p.Link, own, neighbour) != nil {
			return nil
		}
		return &Stop{Kind: Impaired, Port: p, Object: o, Text: fmt.Sprintf("%s drops neighbour discovery by %q", p.Node, o)}
	}
	return cmp.Or(at(near, own, next), at(far, next, own))
}

// isStranger reports whether a neighbour entry is that of a host with no agent.
func (v View) isStranger(n linux.Neighbour, ends []Port) bool {
	return n.MAC != "" && n.State != "failed" && !n.Permanent() &&
		!slices.ContainsFunc(ends, func(end Port) bool { return v.Link(end).MAC == n.MAC })
}

// misaddressed finds a neighbour entry that sends frames to the wrong place.
func (v View) misaddressed(near, far Port, n linux.Neighbour) *Stop {
	link := v.Link(far)
	if !n.Permanent() || n.MAC == link.MAC || link.MAC == "" || link.Master != "" {
		return nil
	}
	return &Stop{Kind: BadNeighbour, Port: near, Far: far, Object: n,
		Text: fmt.Sprintf("%s sends frames for %s to %s, but %s is %s", near.Node, n.Address, n.MAC, far, link.MAC)}
}

// degraded finds what makes a wire worse than it was at the baseline, or too
// narrow for the packet.
func (v View) degraded(near, far Port, p linux.Packet) *Stop {
	if q, ok := v.Qdisc(near); ok {
		was, _ := v.Baseline().Qdisc(near)
		slower := q.Rate > 0 && (was.Rate == 0 || q.Rate < was.Rate)
		if q.Loss >= 100 || !v.lenient && (q.Loss > was.Loss || q.Delay > was.Delay || slower || q.Type == "netem" && was.Type != q.Type) {
			return &Stop{Kind: Impaired, Port: near, Object: q, Text: fmt.Sprintf("%s queues it in %s", near.Node, q)}
		}
	}
	for _, end := range []Port{near, far} {
		if end.Link == "" {
			continue
		}
		mtu, was := v.Link(end).MTU, v.Baseline().Link(end).MTU
		if p.Size > mtu || mtu < was && !v.lenient {
			return &Stop{Kind: Narrow, Port: end, Size: max(was, p.Size), Text: fmt.Sprintf("%s passes no packet over %d bytes", end, mtu)}
		}
	}
	return nil
}
