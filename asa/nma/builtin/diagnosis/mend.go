package diagnosis

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// mend returns steps that get a packet past its stop where there is no earlier
// state to go back to: it removes the obstacle or else routes around it.
func mend(v survey.View, f Flow, trip Trip) []Step {
	leg := trip.last()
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
	steps := steer(v, way, leg.Packet)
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
		// Only an address that came after the baseline is known to be the wrong one.
		for _, node := range []string{stop.Node, stop.Far.Node} {
			_, meant := v.Baseline().Of(node).Owner(stop.Addr)
			if a, ok := v.Of(node).Owner(stop.Addr); ok && !meant {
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

// causeOf says what is wrong that a step puts right.
func causeOf(v survey.View, s Step) string {
	now, wanted := s.Change.Before, s.Change.After
	switch o := s.Change.Object().(type) {
	case linux.Link:
		if before, _ := now.(linux.Link); before.Up == o.Up {
			return fmt.Sprintf("the MTU of %s on %s is %d, not %d", o.Name, s.Node, before.MTU, o.MTU)
		} else if o.Up {
			return fmt.Sprintf("the link %s on %s is down", o.Name, s.Node)
		}
	case linux.Sysctl:
		return fmt.Sprintf("%s %s (%s)", s.Node, settingText(o), now)
	case linux.Address:
		return addressCause(v, s, o)
	case linux.Route:
		return routeCause(s)
	case linux.Rule:
		if wanted == nil {
			return fmt.Sprintf("the policy rule %q on %s diverts the traffic", o, s.Node)
		}
	case linux.Neighbour:
		if now != nil {
			return fmt.Sprintf("%s has a wrong neighbour entry, %s", s.Node, now)
		}
	case linux.Filter:
		if wanted == nil {
			return fmt.Sprintf("the filter %q on %s blocks the traffic", o, s.Node)
		}
		return fmt.Sprintf("no filter in %s on %s accepts the traffic", o.ChainName, s.Node)
	case linux.Chain:
		if now != nil {
			return fmt.Sprintf("the filter chain %q on %s blocks the traffic", now, s.Node)
		}
	case linux.Qdisc:
		if q, ok := now.(linux.Qdisc); ok {
			return fmt.Sprintf("%s %s on %s (%s)", s.Node, qdiscText(q), q.Link, q)
		}
	}
	if now == nil {
		return fmt.Sprintf("%s lacks the %s %s", s.Node, s.Change.Kind(), wanted)
	}
	return fmt.Sprintf("%s should not have the %s %s", s.Node, s.Change.Kind(), now)
}

func settingText(s linux.Sysctl) string {
	switch setting, _ := s.Setting(); setting {
	case linux.LinkForwarding4, linux.LinkForwarding6:
		return "has forwarding off"
	case linux.ReversePathFilter:
		return "drops the traffic in its reverse-path filter"
	case linux.DisableIPv6:
		return "has IPv6 disabled"
	}
	return "ignores pings"
}

func qdiscText(q linux.Qdisc) string {
	switch {
	case q.Loss > 0:
		return "causes packet loss"
	case q.Delay > 0:
		return "delays packets"
	}
	return "has a rate limit"
}

func addressCause(v survey.View, s Step, a linux.Address) string {
	// The address that has taken the place of the right one, or the other way round.
	r := v.Router(s.Node)
	others, mine := r.Now, r.Baseline
	if s.Change.After == nil {
		others, mine = mine, others
	}
	for _, other := range survey.Global(others) {
		if other.Link != a.Link || other.Prefix.Addr().Is4() != a.Prefix.Addr().Is4() || mine.Find(other.Key()) != nil {
			continue
		}
		wrong, right, what := other.Prefix, a.Prefix, "address"
		if s.Change.After == nil {
			wrong, right = right, wrong
		}
		if wrong.Addr() == right.Addr() {
			what = "mask"
		}
		return fmt.Sprintf("%s has the wrong %s on %s: %s, not %s", s.Node, what, a.Link, wrong, right)
	}
	if s.Change.After != nil {
		return fmt.Sprintf("%s is missing the address %s on %s", s.Node, a.Prefix, a.Link)
	}
	for _, other := range v.Seen() {
		if _, ok := other.Now.Owner(a.Prefix.Addr()); ok && other != r {
			return fmt.Sprintf("%s has a duplicate of %s's address %s, on %s", s.Node, other.Name, a.Prefix.Addr(), a.Link)
		}
	}
	return fmt.Sprintf("%s has a wrong address, %s on %s", s.Node, a.Prefix, a.Link)
}

func routeCause(s Step) string {
	now, there := s.Change.Before.(linux.Route)
	switch {
	case !there:
		return fmt.Sprintf("%s is missing the route %s", s.Node, s.Change.After)
	case now.Type != linux.Unicast:
		return fmt.Sprintf("%s discards the traffic by the route %s", s.Node, now)
	}
	return fmt.Sprintf("%s has a wrong route, %s", s.Node, now)
}
