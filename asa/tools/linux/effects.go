package linux

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// The smallest MTUs that IPv4 (RFC 791) and IPv6 (RFC 8200 §5) run on.
const (
	minMTU4 = 68
	minMTU6 = 1280
)

// With returns the snapshot as the kernel leaves it after a change, side
// effects included, or the reason why the kernel would refuse the change.
func (s Snapshot) With(c Change) (Snapshot, error) {
	if err := s.refusal(c.After); err != nil {
		return s, err
	}
	return s.with(c), nil
}

func (s Snapshot) with(c Change) Snapshot {
	s.swap(c)
	switch o := c.Object().(type) {
	case Link:
		before, _ := c.Before.(Link)
		s.linkChanged(before, o)
	case Sysctl:
		s.sysctlChanged(o)
	case Address:
		if c.After == nil {
			s.addressRemoved(o)
		} else {
			primary, _ := find(s.Addresses, o.sharesSubnet)
			o.Secondary = o.Prefix.Addr().Is4() && primary.Key() != o.Key()
			s.swap(Change{Before: o, After: o})
			s.connect(o)
		}
	case Filter:
		if chain, ok := o.own(); ok {
			used := slices.ContainsFunc(s.Filters, func(f Filter) bool { return f.ChainName == o.ChainName })
			s.swap(Change{Before: chain, After: pick[Object](used, chain, nil)})
		}
	case Chain:
		if c.After == nil {
			s.Filters = without(s.Filters, func(f Filter) bool { return f.ChainName == o.ChainName })
		}
	}
	s.tidy()
	return s
}

func (s *Snapshot) linkChanged(before, l Link) {
	switch {
	case before.Up && !l.Up:
		s.flush(l.Name, netip.Addr.IsValid)
		if cmp.Or(s.Sysctl(KeepAddresses.On("all")), s.Sysctl(KeepAddresses.On(l.Name))) <= 0 {
			s.loseIPv6(l.Name)
		}
	case !before.Up && l.Up:
		s.revive(l.Name, netip.Addr.IsValid)
		for _, a := range s.Addresses {
			if a.Link == l.Name {
				s.connect(a)
			}
		}
	}
	// A link too small for IPv6 has no IPv6 settings, and gets the defaults back.
	switch {
	case l.MTU < minMTU6 && before.MTU >= minMTU6:
		s.loseIPv6(l.Name)
		s.prunePaths6(l.Name)
		s.Sysctls = without(s.Sysctls, func(c Sysctl) bool {
			return c.Name == LinkForwarding6.On(l.Name) || c.Name == DisableIPv6.On(l.Name) || c.Name == KeepAddresses.On(l.Name)
		})
	case l.MTU >= minMTU6 && before.MTU < minMTU6:
		for _, setting := range []LinkSetting{LinkForwarding6, DisableIPv6, KeepAddresses} {
			if fallback, ok := s.Find(Sysctl{Name: setting.On("default")}.Key()).(Sysctl); ok {
				s.swap(Change{After: Sysctl{setting.On(l.Name), fallback.Value}})
			}
		}
		if l.Up {
			s.revive(l.Name, netip.Addr.Is6)
		}
	}
}

func (s *Snapshot) sysctlChanged(c Sysctl) {
	setting, link := c.Setting()
	spreads := link == "all" && (setting == LinkForwarding4 || setting == LinkForwarding6 || setting == DisableIPv6)
	s.Sysctls = slices.Clone(s.Sysctls)
	for i, other := range s.Sysctls {
		otherSetting, otherLink := other.Setting()
		if otherSetting != setting || !spreads && otherLink != link || setting == "" {
			continue
		}
		s.Sysctls[i].Value = c.Value
		if l, ok := s.Link(otherLink); ok && setting == DisableIPv6 {
			if c.Value != 0 {
				s.loseIPv6(l.Name)
			} else if l.Up {
				s.revive(l.Name, netip.Addr.Is6)
			}
		}
	}
}

// loseIPv6 leaves alone the routes of other links that send from a lost address.
func (s *Snapshot) loseIPv6(link string) {
	s.flush(link, netip.Addr.Is6)
	s.Addresses = without(s.Addresses, func(a Address) bool { return a.Link == link && a.Prefix.Addr().Is6() })
}

// prunePaths6 takes a link's paths out of the IPv6 multipath routes for good.
func (s *Snapshot) prunePaths6(link string) {
	s.Routes = slices.Clone(s.Routes)
	for i, r := range s.Routes {
		if r.ipv6() && r.Uses(link) {
			s.Routes[i].setPaths(without(r.Multipath, func(h NextHop) bool { return h.Link == link }))
		}
	}
}

// flush removes the neighbours and routes of a family that use a link. A
// multipath route stays as long as one of its paths lives.
func (s *Snapshot) flush(link string, family func(netip.Addr) bool) {
	s.Neighbours = without(s.Neighbours, func(n Neighbour) bool { return n.Link == link && family(n.Address) })
	s.markPaths(link, family, true)
	s.Routes = without(s.Routes, func(r Route) bool {
		// IPv6 hangs the routes that have no link, such as blackholes, on the loopback.
		uses := r.Uses(link) || link == Loopback && r.ipv6() && len(r.NextHops()) == 0
		return family(r.Destination.Addr()) && uses && !slices.ContainsFunc(r.Multipath, func(h NextHop) bool { return !h.Dead })
	})
}

func (s *Snapshot) revive(link string, family func(netip.Addr) bool) {
	s.markPaths(link, family, false)
}

func (s *Snapshot) markPaths(link string, family func(netip.Addr) bool, dead bool) {
	if !slices.ContainsFunc(s.Routes, func(r Route) bool { return len(r.Multipath) > 0 }) {
		return
	}
	s.Routes = slices.Clone(s.Routes)
	for i := range s.Routes {
		if r := &s.Routes[i]; family(r.Destination.Addr()) && r.Uses(link) {
			r.Multipath = slices.Clone(r.Multipath)
			for j := range r.Multipath {
				if r.Multipath[j].Link == link {
					r.Multipath[j].Dead = dead
				}
			}
		}
	}
}

// connected returns the route that the kernel makes for an address's subnet.
func (a Address) connected() (r Route, ok bool) {
	addr := a.Prefix.Addr()
	r = Route{Destination: a.Subnet(), Link: a.Link, Origin: OriginKernel, Metric: a.Metric, Automatic: a.Automatic && addr.Is6()}
	if addr.Is6() {
		r.Metric = cmp.Or(a.Metric, connectedMetric6)
		return r, !a.NoPrefixRoute && !addr.IsLinkLocalUnicast() && !addr.IsLoopback()
	}
	r.Scope, r.Source = "link", addr
	return r, !a.NoPrefixRoute && a.Link != Loopback && (a.Peer.IsValid() || !a.Prefix.IsSingleIP())
}

func (s *Snapshot) connect(a Address) {
	link, _ := s.Link(a.Link)
	if a.Prefix.Addr().Is4() && link.Up {
		s.revive(a.Link, netip.Addr.Is4)
	}
	if r, ok := a.connected(); ok && link.Up && !a.Secondary && s.sameRoute(r) == nil {
		s.Routes = append(slices.Clip(s.Routes), r)
	}
}

func (s Snapshot) sameRoute(r Route) Object { return s.findRoute(r.Destination, r.Key()) }

func (a Address) sharesSubnet(b Address) bool { return a.Link == b.Link && a.Subnet() == b.Subnet() }

// addressRemoved is called once a is gone from the addresses.
func (s *Snapshot) addressRemoved(a Address) {
	addr := a.Prefix.Addr()
	heir, shared := find(s.Addresses, a.sharesSubnet)
	if r, ok := a.connected(); ok && pick(addr.Is6(), !shared, !a.Secondary) {
		s.Routes = without(s.Routes, func(other Route) bool { return other.Destination == r.Destination && other.Key() == r.Key() })
	}
	if addr.Is4() && shared && !a.Secondary {
		s.succeed(a, heir)
	}
	if _, elsewhere := s.Owner(addr); !elsewhere {
		s.loseSource(addr)
	}
	if addr.Is4() && !slices.ContainsFunc(s.Addresses, func(b Address) bool { return b.Link == a.Link && b.Prefix.Addr().Is4() }) {
		s.flush(a.Link, netip.Addr.Is4)
	}
}

// succeed deals with the secondary addresses of a primary that was removed:
// the first takes its place, or else they all go with it.
func (s *Snapshot) succeed(primary, heir Address) {
	if s.Sysctl(PromoteSecondaries.On("all"))+s.Sysctl(PromoteSecondaries.On(primary.Link)) > 0 {
		heir.Secondary = false
		s.swap(Change{Before: heir, After: heir})
		s.connect(heir)
		return
	}
	for _, a := range s.Addresses {
		if a.sharesSubnet(primary) {
			s.swap(Change{Before: a})
			s.addressRemoved(a)
		}
	}
}

// loseSource deals with the routes that send from an address that is gone:
// IPv6 keeps them without it, and IPv4 removes those of the main table.
func (s *Snapshot) loseSource(addr netip.Addr) {
	s.Routes = without(s.Routes, func(r Route) bool { return r.Source == addr && addr.Is4() && r.Table == MainTable })
	for i := range s.Routes {
		if s.Routes[i].Source == addr && addr.Is6() {
			s.Routes[i].Source = netip.Addr{}
		}
	}
}

// refusal returns why the kernel would not take o, if it would not.
func (s Snapshot) refusal(o Object) error {
	switch o := o.(type) {
	case Address:
		return s.carries(o.Link, o.Prefix.Addr())
	case Neighbour:
		return s.carries(o.Link, o.Address)
	case Filter:
		if _, own := o.own(); !own && s.Find(Chain{ChainName: o.ChainName}.Key()) == nil {
			return fmt.Errorf("there is no chain %s", o.ChainName)
		}
	case Route:
		if _, ours := s.Owner(o.Source); o.Source.IsValid() && !ours {
			return fmt.Errorf("the source %s is not an address of this node", o.Source)
		}
		for _, hop := range o.NextHops() {
			if err := s.refusePath(o, hop); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Snapshot) refusePath(r Route, hop NextHop) error {
	if hop.Via.IsValid() && !hop.OnLink && !hop.Via.IsLinkLocalUnicast() && s.linkTo(hop, r.Table) == "" {
		if l, ok := s.Link(hop.Link); !ok || l.Up {
			return fmt.Errorf("the next hop %s is not on a subnet of %s", hop.Via, cmp.Or(hop.Link, "any link that is up"))
		}
	}
	if _, ours := s.Owner(hop.Via); ours && (hop.Via.Is6() || hop.OnLink) {
		return fmt.Errorf("the next hop %s is this node's own address", hop.Via)
	}
	if err := s.carries(hop.Link, r.Destination.Addr()); err != nil {
		return err
	}
	if l, _ := s.Link(hop.Link); !l.Up {
		return fmt.Errorf("%s is down; set it up first", l.Name)
	}
	return nil
}

// linkTo returns the link on which a next hop is directly reachable, or nothing.
func (s Snapshot) linkTo(hop NextHop, table Table) string {
	direct := Snapshot{Routes: without(s.Routes, func(r Route) bool {
		return r.Type != Unicast || r.Link == "" || r.Via.IsValid() || hop.Link != "" && r.Link != hop.Link
	})}
	if r := cmp.Or(direct.best(table, Packet{To: hop.Via}), direct.best(MainTable, Packet{To: hop.Via})); r != nil {
		return r.Link
	}
	return ""
}

// carries returns an error unless the link can be used for addresses like addr.
func (s Snapshot) carries(name string, addr netip.Addr) error {
	l, err := s.link(name)
	switch {
	case err != nil || addr.Is4():
		return err
	case l.MTU < minMTU6:
		return fmt.Errorf("%s has an MTU of %d, and IPv6 needs %d", name, l.MTU, minMTU6)
	case s.Sysctl(DisableIPv6.On(name)) != 0:
		return fmt.Errorf("IPv6 is off on %s; set %s to 0 first", name, DisableIPv6.On(name))
	}
	return nil
}

func (s Snapshot) link(name string) (Link, error) {
	l, ok := s.Link(name)
	if !ok {
		var names words
		for _, l := range s.Links {
			names = append(names, l.Name)
		}
		return l, fmt.Errorf("there is no link %q; this node has: %s", name, names)
	}
	return l, nil
}
