package linux

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
)

// A Protocol is a transport protocol, by name or as a number.
type Protocol string

// The protocols that probes speak. ICMP stands for ICMPv6 too in a [Packet] or [Probe].
const (
	ICMP  Protocol = "icmp"
	TCP   Protocol = "tcp"
	UDP   Protocol = "udp"
	icmp6 Protocol = "ipv6-icmp"
)

func (p Protocol) hasPorts() bool { return p == TCP || p == UDP }

// A Packet is what a lookup asks about.
type Packet struct {
	// From may be zero for a packet that the router itself sends.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to"`
	// In is the link that it arrives on, or empty if the router sends it.
	In         string   `json:"in,omitzero"`
	Protocol   Protocol `json:"protocol,omitzero"` // empty is ICMP: a ping
	SourcePort uint16   `json:"source-port,omitzero"`
	Port       uint16   `json:"port,omitzero"`
	// Reply is set for an answer, which a stateful filter takes as established.
	Reply bool `json:"reply,omitzero"`
	// Size is the length of an IP packet that must not be fragmented, or zero.
	Size int `json:"size,omitzero"`
}

// Answer returns the packet that the destination of p sends back.
func (p Packet) Answer() Packet {
	return Packet{From: p.To, To: p.From, Protocol: p.Protocol, SourcePort: p.Port, Port: p.SourcePort, Reply: true, Size: p.Size}
}

func (p Packet) protocol() Protocol {
	if p.Protocol == "" || p.Protocol == ICMP {
		return pick(p.To.Is6(), icmp6, ICMP)
	}
	return p.Protocol
}

// A Decision is what a router does with a packet: it drops it, takes it as its
// own, or sends it out of a link.
type Decision struct {
	// Drop says why the packet is dropped. It is empty if it is not.
	Drop  Reason `json:"drop,omitzero"`
	Local bool   `json:"local,omitzero"`
	Link  string `json:"link,omitzero"`
	// Via is the next router, or zero if the destination is on the link.
	Via netip.Addr `json:"via,omitzero"`
	// Source is the packet's source, which the router chose if none was given.
	Source netip.Addr `json:"source,omitzero"`
	// MTU is the largest packet that the link and the route let through.
	MTU int `json:"mtu,omitzero"`

	// What decided, where it applies. Of a multipath route, Link and Via are
	// the first live path.
	Rule   *Rule   `json:"rule,omitzero"`
	Route  *Route  `json:"route,omitzero"`
	Sysctl *Sysctl `json:"sysctl,omitzero"`
	Chain  *Chain  `json:"chain,omitzero"`
	Filter *Filter `json:"filter,omitzero"` // nil with a Chain: its policy
	// Suspects are filters that might drop the packet, but cannot be evaluated.
	Suspects []Filter `json:"suspect,omitempty"`
}

// A Reason is why a router drops a packet.
type Reason string

// The reasons for a drop, each with the part of a [Decision] that tells more.
const (
	NoRoute       Reason = "no-route"       // no rule leads to a route
	Discarded     Reason = "discarded"      // Route is a blackhole, unreachable or prohibit; if nil, Rule is
	NotForwarding Reason = "not-forwarding" // Sysctl
	ReversePath   Reason = "reverse-path"   // Sysctl
	Ignored       Reason = "ignored"        // Sysctl: pings are ignored, or IPv6 is off on the link
	BadSource     Reason = "bad-source"     // the source is not the sender's, or is the receiver's own
	Filtered      Reason = "filtered"       // Chain and Filter
	TooBig        Reason = "too-big"        // Link and MTU
)

func (d Decision) String() string {
	switch {
	case d.Drop == "" && d.Local:
		return "delivered here"
	case d.Drop == "":
		w := words{"sent"}
		option(&w, "via", d.Via)
		option(&w, "dev", d.Link)
		return w.String()
	case d.Filter != nil:
		return "dropped by filter " + d.Filter.String()
	case d.Chain != nil:
		return "dropped by chain " + d.Chain.String()
	case d.Sysctl != nil:
		return "dropped because of " + d.Sysctl.String()
	case d.Drop == Discarded && d.Route != nil:
		return "dropped by route " + d.Route.String()
	case d.Drop == Discarded && d.Rule != nil:
		return "dropped by rule " + d.Rule.String()
	case d.Drop == TooBig:
		return fmt.Sprintf("dropped: larger than the MTU of %d on %s", d.MTU, d.Link)
	}
	return "dropped: " + string(d.Drop)
}

// Lookup works out what the router would do with a packet, and why. Like the
// kernel, it sends packets to a link that has no carrier.
func (s Snapshot) Lookup(p Packet) Decision {
	if p.In == "" {
		return s.send(p)
	}
	d := Decision{Source: p.From}
	if p.To.Is6() && s.blames(&d, Ignored, DisableIPv6.On(p.In), 1) {
		return d
	}
	if (screening{Snapshot: s, packet: p, decision: &d}).drops(Prerouting) {
		return d
	}
	s.route(p, &d)
	if !d.Local && s.forwardingOff(p, &d) || d.Drop != "" || s.refusesSource(p, &d) {
		return d
	}
	if d.Local {
		s.deliver(p, &d)
	} else {
		s.transmit(p, &d, Forward)
	}
	return d
}

func (s Snapshot) send(p Packet) (d Decision) {
	if p.From.IsValid() && !s.isLocal(p.From) {
		return Decision{Drop: BadSource, Source: p.From}
	}
	if s.route(p, &d); d.Drop != "" {
		return d
	}
	if d.Source = p.From; !p.From.IsValid() {
		// A socket looks the route up again once it has a source.
		if p.From = s.source(p.To, d); p.From.IsValid() {
			return s.send(p)
		}
		d.Drop = BadSource
		return d
	}
	if s.transmit(p, &d, Output); d.Drop == "" && d.Local {
		if p.In = Loopback; !(screening{Snapshot: s, packet: p, decision: &d}).drops(Prerouting) {
			s.deliver(p, &d)
		}
	}
	return d
}

func (s Snapshot) transmit(p Packet, d *Decision, hook Hook) {
	link, _ := s.Link(d.Link)
	if d.MTU = link.MTU; d.Route != nil && d.Route.MTU > 0 {
		d.MTU = min(d.MTU, d.Route.MTU)
	}
	if p.Size > d.MTU {
		d.Drop = TooBig
	} else if chains := (screening{Snapshot: s, packet: p, decision: d, out: d.Link}); !chains.drops(hook) {
		chains.drops(Postrouting)
	}
}

func (s Snapshot) deliver(p Packet, d *Decision) {
	if !(screening{Snapshot: s, packet: p, decision: d}).drops(Input) && !p.Reply && (p.protocol() == ICMP || p.protocol() == icmp6) {
		s.blames(d, Ignored, pick(p.To.Is6(), IgnoreEcho6, IgnoreEcho4), 1)
	}
}

// blames drops the packet for a reason if a setting has the bad value.
func (s Snapshot) blames(d *Decision, why Reason, name string, bad int) bool {
	if s.Sysctl(name) != bad {
		return false
	}
	d.Drop, d.Sysctl = why, &Sysctl{name, bad}
	return true
}

func (s Snapshot) forwardingOff(p Packet, d *Decision) bool {
	if p.To.Is6() {
		return s.blames(d, NotForwarding, Forwarding6, 0)
	}
	// Only the link's own setting counts, but it is usually a copy of the router's.
	own := LinkForwarding4.On(p.In)
	return s.Sysctl(own) == 0 && s.blames(d, NotForwarding, pick(s.Sysctl(Forwarding4) == 0, Forwarding4, own), 0)
}

// refusesSource makes IPv4's checks of a source address (RFC 3704 §2.2, §2.4).
func (s Snapshot) refusesSource(p Packet, d *Decision) bool {
	if p.To.Is6() {
		return false
	}
	if s.isLocal(p.From) {
		d.Drop = BadSource
		return true
	}
	name := ReversePathFilter.On("all")
	if own := ReversePathFilter.On(p.In); s.Sysctl(own) > s.Sysctl(name) {
		name = own
	}
	mode := s.Sysctl(name)
	if mode == 0 {
		return false
	}
	answer := p.Answer()
	answer.In = pick(d.Local, "", d.Link)
	var back Decision
	s.route(answer, &back)
	numbered := slices.ContainsFunc(s.Addresses, func(a Address) bool { return a.Link == p.In && a.Prefix.Addr().Is4() })
	if back.Drop == "" && (back.Route != nil && back.Route.Uses(p.In) || mode != 1 && numbered) {
		return false
	}
	return s.blames(d, ReversePath, name, mode)
}

func (s Snapshot) isLocal(addr netip.Addr) bool {
	return slices.ContainsFunc(s.Addresses, func(a Address) bool {
		return a.Prefix.Addr() == addr && !a.Duplicate || a.Link == Loopback && addr.Is4() && a.Prefix.Contains(addr)
	})
}

// route takes a packet through the rules and the tables that they name.
func (s Snapshot) route(p Packet, d *Decision) {
	var skipTo uint32
	for _, rule := range s.Rules {
		if rule.IPv6 != p.To.Is6() || rule.Priority < skipTo || rule.selects(p) == rule.Not || rule.Action == "nop" {
			continue
		}
		if rule.Action == "goto" {
			skipTo = rule.Goto
			continue
		}
		if rule.Action != "" {
			d.Drop, d.Rule = Discarded, &rule
			return
		}
		if rule.Table == LocalTable && s.isLocal(p.To) {
			d.Local, d.Link, d.Rule = true, Loopback, &rule
			return
		}
		r := s.best(rule.Table, p)
		if r == nil || r.Type == Throw || r.Type == Unicast && r.Destination.Bits() < rule.MinPrefix {
			continue
		}
		d.Rule, d.Route = &rule, r
		hop, _ := find(r.NextHops(), func(h NextHop) bool { return !h.Dead })
		switch r.Type {
		case Blackhole, Unreachable, Prohibit:
			d.Drop = Discarded
		case Local:
			d.Local, d.Link = true, Loopback
		default:
			d.Link, d.Via = hop.Link, hop.Via
		}
		return
	}
	d.Drop = NoRoute
}

func (r Rule) selects(p Packet) bool {
	from := cmp.Or(p.From, pick(p.To.Is6(), netip.IPv6Unspecified(), netip.IPv4Unspecified()))
	return (!r.From.IsValid() || r.From.Contains(from)) && (!r.To.IsValid() || r.To.Contains(p.To)) &&
		(r.In == "" || r.In == cmp.Or(p.In, Loopback)) && (r.Protocol == "" || r.Protocol == p.protocol()) &&
		r.SourcePorts.contains(p.SourcePort) && r.Ports.contains(p.Port) &&
		r.Out == "" && r.TOS == 0 && r.Mark == 0 && len(r.Extra) == 0
}

// best returns the route of a table with the longest prefix, then the lowest metric.
func (s Snapshot) best(table Table, p Packet) *Route {
	var best *Route
	for i := range s.Routes {
		r := &s.Routes[i]
		if r.Table != table || r.TOS != 0 || !r.Destination.Contains(p.To) || r.From.IsValid() && !r.From.Contains(p.From) {
			continue
		}
		if best == nil || cmp.Or(r.Destination.Bits()-best.Destination.Bits(), r.From.Bits()-best.From.Bits(), cmp.Compare(best.Metric, r.Metric)) > 0 {
			best = r
		}
	}
	return best
}

// source chooses the address that the router sends from (for IPv6, RFC 6724 §5
// rules 1, 5 and 8).
func (s Snapshot) source(to netip.Addr, d Decision) (best netip.Addr) {
	if d.Local {
		return to
	}
	if d.Route.Source.IsValid() {
		return d.Route.Source
	}
	bestScore := -1
	for _, a := range s.Addresses {
		addr := a.Prefix.Addr()
		if addr.Is6() != to.Is6() || a.Scope != "" || a.Duplicate {
			continue
		}
		score := pick(a.Link == d.Link, 256, 0)
		if to.Is6() {
			score += min(commonBits(addr, to), a.Prefix.Bits())
		} else if a.Link == d.Link && a.Subnet().Contains(d.Via) {
			score++
		}
		if score > bestScore {
			best, bestScore = addr, score
		}
	}
	return best
}

func commonBits(a, b netip.Addr) (n int) {
	for n < a.BitLen() && netip.PrefixFrom(a, n+1).Contains(b) {
		n++
	}
	return n
}
