package diagnosis

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// mend returns steps that get a packet past its stop where there is no earlier
// state to go back to: it removes the obstacle or else routes around it.
func mend(v survey.View, f Flow, trip Trip) []Step {
	leg := trip.last()
	if _, held := v.Of(cmp.Or(f.owner, f.From)).Owner(f.To); !held && f.owner != "" && v.Assigned(f.To) == f.owner {
		step := stepOf(f.owner, nil, linux.Address{Link: linux.Loopback, Prefix: host(f.To)})
		step.fault = Fault{Node: f.owner, Cause: fmt.Sprintf("%s lacks the address %s, which I was told is its own", f.owner, f.To)}
		return []Step{step}
	}
	if step, ok := unblock(v, leg); ok {
		step.fault = Fault{Node: step.Node, Cause: causeOf(v, step)}
		return []Step{step}
	}
	target, via := f.owner, f.Via
	if leg.Packet.Reply {
		target, via = f.From, slices.Clone(via)
		slices.Reverse(via)
	}
	if target == "" {
		return nil
	}
	way := cheapest(v, leg.Hops[0].Node, target, leg.Packet.To, f.Avoid, via, fewestChanges(v, leg))
	steps := steer(v, way, leg.Packet, f.pinned)
	for i := range steps {
		steps[i].fault = Fault{Node: leg.Stop.Node, Cause: leg.Stop.Text}
		if leg.Stop.Kind != survey.BadWire {
			steps[i].fault = Fault{Node: steps[i].Node, Cause: causeOf(v, steps[i])}
		}
	}
	return steps
}

// unblock returns the step that removes what stops a packet, if one can.
func unblock(v survey.View, leg survey.Path) (Step, bool) {
	stop := leg.Stop
	link := v.Link(stop.Port)
	wanted := link
	switch stop.Kind {
	case survey.Dropped:
		return undrop(v, leg)
	case survey.LinkDown:
		wanted.Up = true
		return stepOf(stop.Node, link, wanted), true
	case survey.Narrow:
		wanted.MTU = stop.Size
		return stepOf(stop.Node, link, wanted), true
	case survey.BadNeighbour, survey.Impaired:
		return stepOf(stop.Node, stop.Object, nil), true
	case survey.Duplicate:
		// Only an address that came after the baseline, or was said to be elsewhere, is known to be the wrong one.
		for _, node := range []string{stop.Node, stop.Far.Node} {
			_, meant := v.Baseline().Of(node).Owner(stop.Addr)
			if a, ok := v.Of(node).Owner(stop.Addr); ok && (!meant && v.Assigned(stop.Addr) == "" || cmp.Or(v.Assigned(stop.Addr), node) != node) {
				return stepOf(node, a, nil), true
			}
		}
	case survey.NoAnswer:
		return missingAddress(v, stop, leg.Packet.To)
	}
	return Step{}, false
}

// undrop returns the step that keeps a router from dropping a packet.
func undrop(v survey.View, leg survey.Path) (Step, bool) {
	h, p := leg.Last(), leg.Packet
	switch {
	case h.Sysctl != nil:
		wanted := linux.Sysctl{Name: h.Sysctl.Name}
		if h.Drop == linux.NotForwarding {
			wanted.Value = 1
		} else if h.Drop == linux.ReversePath && h.Sysctl.Value == 1 {
			wanted.Value = 2 // loose, which still refuses a source with no route
		}
		return stepOf(h.Node, *h.Sysctl, wanted), true
	case h.Drop == linux.BadSource && cmp.Or(v.Assigned(p.From), h.Node) != h.Node:
		duplicate, held := v.Of(h.Node).Owner(p.From)
		return stepOf(h.Node, duplicate, nil), held
	case h.Filter != nil:
		return stepOf(h.Node, *h.Filter, nil), true
	case h.Chain != nil: // its policy drops: let just this flow in
		accept := linux.Block(h.Chain.Hook, host(p.From), host(p.To), p.Protocol, p.Port)
		if p.Reply || p.Protocol == "" {
			accept = linux.Block(h.Chain.Hook, host(p.From), host(p.To), protocolOf(p), 0)
		}
		accept.ChainName, accept.Verdict = h.Chain.ChainName, "accept"
		return stepOf(h.Node, nil, accept), true
	case h.Drop == linux.Discarded && h.Route == nil:
		return stepOf(h.Node, *h.Rule, nil), true
	case h.Drop == linux.Discarded && h.Route.Destination.IsSingleIP():
		// A wider one guards other addresses too, and gets a route in front of it.
		return stepOf(h.Node, *h.Route, nil), true
	case h.Drop == linux.TooBig:
		link := v.Link(h.Out())
		wider := link
		wider.MTU = p.Size
		return stepOf(h.Node, link, wider), link.MTU < p.Size
	}
	return Step{}, false
}

func protocolOf(p linux.Packet) linux.Protocol {
	if p.Protocol == "" {
		return linux.ICMP
	}
	return p.Protocol
}

// missingAddress gives a neighbour the address that it is taken to have, if it
// has none in that subnet.
func missingAddress(v survey.View, stop *survey.Stop, destination netip.Addr) (Step, bool) {
	if stop.Far.Link == "" || stop.Addr == destination {
		return Step{}, false
	}
	for _, near := range survey.Global(v.Of(stop.Node)) {
		taken := slices.ContainsFunc(v.Of(stop.Far.Node).Addresses, func(a linux.Address) bool { return near.Subnet().Contains(a.Prefix.Addr()) })
		if near.Link == stop.Link && near.Subnet().Contains(stop.Addr) && !taken {
			return stepOf(stop.Far.Node, nil, linux.Address{Link: stop.Far.Link, Prefix: netip.PrefixFrom(stop.Addr, near.Prefix.Bits())}), true
		}
	}
	return Step{}, false
}

func host(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
