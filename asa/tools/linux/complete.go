package linux

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

const (
	maxMTU      = 65536
	maxNextHops = 256
)

// complete checks the object of a request and fills it in. It returns nil for
// the deletion of something that is not there.
func (s Snapshot) complete(r request) (Object, error) {
	switch o := r.object.(type) {
	case nil:
		return s.completeLink(r.link)
	case Sysctl:
		return s.completeSysctl(o)
	case Address:
		return s.completeAddress(o, r.deletes())
	case Route:
		return s.completeRoute(o, r.deletes())
	case Rule:
		return s.completeRule(o, r.deletes())
	case Neighbour:
		return s.completeNeighbour(o, r.deletes())
	case Chain:
		if o.Hook != "" {
			o.Type = cmp.Or(o.Type, "filter")
		}
		return o, s.checkChain(o, r.deletes())
	case Filter:
		if r.deletes() || len(o.Raw) > 0 {
			return o, nil
		}
		return o, o.check()
	case Qdisc:
		if !r.deletes() && len(o.Options) == 0 && (o.Type != "tbf" || o.Rate < 8 || o.Rate%8 != 0 || o.Loss != 0 || o.Delay != 0) {
			return nil, errors.New("a new qdisc must be a tbf with a rate of whole bytes a second")
		}
		_, err := s.link(o.Link)
		return o, err
	}
	return r.object, nil
}

func (s Snapshot) completeLink(p setLinkParams) (Object, error) {
	l, err := s.link(p.Name)
	if p.Up != nil {
		l.Up = *p.Up
		l.Carrier = l.Up // the best guess, until the far end is known
	}
	if p.MTU != 0 && (p.MTU < minMTU4 || p.MTU > maxMTU) {
		return nil, fmt.Errorf("an MTU of %d is not between %d and %d", p.MTU, minMTU4, maxMTU)
	}
	l.MTU, l.Counters = cmp.Or(p.MTU, l.MTU), Counters{}
	return l, err
}

func (s Snapshot) completeSysctl(c Sysctl) (Object, error) {
	if c.Name == "net.ipv4.conf.all.forwarding" {
		c.Name = Forwarding4
	}
	if s.Find(c.Key()) == nil {
		return nil, fmt.Errorf("%q is not a forwarding, rp_filter, disable_ipv6 or echo setting of this node", c.Name)
	}
	setting, _ := c.Setting()
	if most := pick(setting == ReversePathFilter, 2, 1); c.Value < 0 || c.Value > most {
		return nil, fmt.Errorf("%s must be from 0 to %d, not %d", c.Name, most, c.Value)
	}
	return c, nil
}

func (s Snapshot) completeAddress(a Address, deletes bool) (Object, error) {
	addr := a.Prefix.Addr()
	if !a.Prefix.IsValid() || addr.IsUnspecified() || addr.IsMulticast() || addr.Is4In6() || a.Peer.IsValid() && a.Peer.Is6() != addr.Is6() {
		return nil, fmt.Errorf("%s is not an address for a link; give one such as 10.1.2.1/24", a.Prefix)
	}
	if err := scopes.spell("scope", &a.Scope); err != nil {
		return nil, err
	}
	switch {
	case addr.IsLoopback():
		a.Scope = "host"
	case addr.Is6():
		a.Scope = pick[Scope](addr.IsLinkLocalUnicast(), "link", "")
	}
	a.Automatic, a.Tentative, a.Duplicate = false, false, false
	if have, ok := s.Owner(addr); ok && !deletes && addr.Is6() && have.Link == a.Link && have.Key() != a.Key() {
		return nil, fmt.Errorf("%s already has %s; delete that first", a.Link, have.Prefix)
	}
	_, err := s.link(a.Link)
	return a, err
}

func (s Snapshot) completeRoute(r Route, deletes bool) (Object, error) {
	if !r.Destination.IsValid() {
		return nil, errors.New("a route needs a destination, such as 10.0.0.0/24 or ::/0")
	}
	if r.Destination != r.Destination.Masked() {
		return nil, fmt.Errorf("the destination %s has host bits set; did you mean %s?", r.Destination, r.Destination.Masked())
	}
	if r.Table == mainTableNumber {
		r.Table = MainTable
	}
	if deletes {
		return s.matchingRoute(r), nil
	}
	global := r.Scope == "global"
	if err := cmp.Or(r.check(), origins.spell("protocol", &r.Origin), scopes.spell("scope", &r.Scope), preferences.spell("preference", &r.Preference)); err != nil {
		return nil, err
	}
	hops := slices.Clone(r.NextHops())
	for i := range hops {
		h := &hops[i]
		h.Weight, h.Dead = max(h.Weight, 1), false
		if h.Link == "" {
			h.Link = s.linkTo(*h, r.Table)
		}
	}
	r.setPaths(hops)
	if r.ipv6() {
		r.Scope, r.Metric = "", cmp.Or(r.Metric, userMetric6)
	} else if usual := r.usualScope(); usual != "" {
		r.Scope = cmp.Or(r.Scope, pick(global, "global", usual))
	}
	r.Automatic = false
	return r, nil
}

func (r Route) check() error {
	hops := r.NextHops()
	switch r.Type {
	case Unicast, Local:
		if len(hops) == 0 || len(hops) > maxNextHops || len(r.Multipath) > 0 && (r.Via.IsValid() || r.Link != "") {
			return fmt.Errorf("the route to %s needs either a next hop or link, or up to %d paths", r.Destination, maxNextHops)
		}
	case Blackhole, Unreachable, Prohibit, Throw:
		if len(hops) > 0 {
			return fmt.Errorf("a %s route has no next hop", r.Type)
		}
	default:
		return fmt.Errorf("%q is not a type of route; use blackhole, unreachable, prohibit, throw, local or none", r.Type)
	}
	for _, h := range hops {
		switch {
		case r.ipv6() && h.Via.Is4():
			return fmt.Errorf("the IPv6 route to %s cannot go via %s", r.Destination, h.Via)
		case h.Link == "" && (h.OnLink || !h.Via.IsValid() || h.Via.Is6() && h.Via.IsLinkLocalUnicast()), h.Via.Zone() != "":
			return fmt.Errorf("a path to %s needs its link, in a field of its own", r.Destination)
		case h.Weight < 0 || h.Weight > 256:
			return fmt.Errorf("a weight of %d is not between 1 and 256", h.Weight)
		}
	}
	if r.Source.IsValid() && r.Source.Is6() != r.ipv6() || r.From.Addr().Is4() || !r.ipv6() && (r.From.IsValid() || r.Preference != "") {
		return fmt.Errorf("the source or preference is of another family than the route to %s", r.Destination)
	}
	return nil
}

// matchingRoute returns the first route that has the fields which want sets.
func (s Snapshot) matchingRoute(want Route) Object {
	if have := s.sameRoute(want); same(have, want) {
		return have
	}
	r, ok := find(s.Routes, func(r Route) bool {
		return r.Destination == want.Destination && r.Table == want.Table && r.From == want.From && r.TOS == want.TOS &&
			unsetOr(want.Metric, r.Metric) && unsetOr(want.Type, r.Type) && unsetOr(want.Origin, r.Origin) &&
			unsetOr(want.Via, r.Via) && unsetOr(want.Link, r.Link) && unsetOr(want.Source, r.Source) &&
			(len(want.Multipath) == 0 || slices.EqualFunc(want.Multipath, r.Multipath, func(a, b NextHop) bool { return a.Via == b.Via }))
	})
	return pick[Object](ok, r, nil)
}

func unsetOr[T comparable](want, have T) bool { return cmp.Or(want, have) == have }

func (s Snapshot) completeRule(r Rule, deletes bool) (Object, error) {
	r.IPv6 = r.IPv6 || r.From.Addr().Is6() || r.To.Addr().Is6()
	for _, p := range []*netip.Prefix{&r.From, &r.To} {
		if p.IsValid() && p.Addr().Is6() != r.IPv6 {
			return nil, errors.New("a rule cannot mix IPv4 and IPv6")
		}
		if p.Bits() == 0 {
			*p = netip.Prefix{}
		}
	}
	if err := cmp.Or(ruleActions.spell("action", &r.Action), protocols.spell("IP protocol", &r.Protocol), origins.spell("protocol", &r.Origin)); err != nil {
		return nil, err
	}
	if r.Table == mainTableNumber || r.Action != "" {
		r.Table = MainTable
	}
	if r.Priority != 0 || r.Table == LocalTable {
		return r, nil
	}
	for _, have := range s.Rules {
		if r.Priority = have.Priority; same(have, r) {
			return have, nil
		}
	}
	first, _ := find(s.Rules, func(have Rule) bool { return have.IPv6 == r.IPv6 && have.Priority > 0 })
	r.Priority = max(first.Priority, 1) - 1
	return pick[Object](deletes, nil, r), nil
}

func (s Snapshot) completeNeighbour(n Neighbour, deletes bool) (Object, error) {
	if !n.Address.IsValid() || n.Address.Zone() != "" {
		return nil, errors.New("a neighbour needs an address, without a zone")
	}
	if !deletes {
		mac, err := net.ParseMAC(n.MAC)
		if err != nil {
			return nil, fmt.Errorf("neighbour %s: %w", n.Address, err)
		}
		n.MAC, n.State = mac.String(), ""
	}
	_, err := s.link(n.Link)
	return n, err
}

func (s Snapshot) checkChain(c Chain, deletes bool) error {
	have, exists := s.Find(c.Key()).(Chain)
	have.Drop = c.Drop
	switch {
	case !slices.Contains([]string{"ip", "ip6", "inet", ARP}, c.Family) || c.Table == "" || c.Chain == "":
		return errors.New("a chain needs a family (ip, ip6 or inet), a table and a name")
	case c.Table == ownTable:
		return fmt.Errorf("the chains of the table %s come and go with their filters", ownTable)
	case deletes:
		return nil
	case c.Hook != "" && !slices.Contains(hooksOf(c.Family), c.Hook), c.Hook == "" && c.Drop:
		return fmt.Errorf("%q is not a hook; use one of %v", c.Hook, hooksOf(c.Family))
	case exists && have != c:
		return fmt.Errorf("only the policy of %s can be changed", c.Key())
	}
	return nil
}
