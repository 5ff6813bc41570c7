package linux

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// ownTable is the nftables table, of family inet, that holds the filters made
// by [Block]. Its chains are named after their hooks, and come and go with
// their filters.
const ownTable = "tendril"

// A Hook is the point on a packet's way at which a chain sees it.
type Hook string

// The hooks of IP packets.
const (
	Prerouting  Hook = "prerouting"
	Input       Hook = "input"
	Forward     Hook = "forward"
	Output      Hook = "output"
	Postrouting Hook = "postrouting"
)

var hooks = [...]Hook{Prerouting, Input, Forward, Output, Postrouting} // by the kernel's numbers

// hooksOf returns the hooks of a family, by number.
func hooksOf(family string) []Hook { return pick(family == ARP, []Hook{Input, Output}, hooks[:]) }

// A ChainName names an nftables chain.
type ChainName struct {
	Family string `json:"family"` // "ip", "ip6", "inet" or "arp"
	Table  string `json:"table"`
	Chain  string `json:"chain"`
}

func (n ChainName) String() string { return n.Family + " " + n.Table + " " + n.Chain }

// own returns the chain that is made on demand under this name, if one is.
func (n ChainName) own() (Chain, bool) {
	c := Chain{ChainName: n, Type: "filter", Hook: Hook(n.Chain)}
	return c, n.Family == "inet" && n.Table == ownTable && slices.Contains(hooks[:], c.Hook)
}

// A Chain is a list of filters. One without a Hook is reached only by a jump.
type Chain struct {
	ChainName
	Type     string `json:"type,omitzero"` // "filter", "nat" or "route"
	Hook     Hook   `json:"hook,omitzero"`
	Priority int32  `json:"priority,omitzero"`
	// Drop is the policy: whether a packet that no filter decides is dropped.
	Drop bool `json:"drop,omitzero"`
}

// Key implements [Object].
func (c Chain) Key() string { return "chain " + c.ChainName.String() }

func (c Chain) String() string {
	if c.Hook == "" {
		return c.ChainName.String()
	}
	policy := "accept"
	if c.Drop {
		policy = "drop"
	}
	return fmt.Sprintf("%s type %s hook %s priority %d policy %s", c.ChainName, c.Type, c.Hook, c.Priority, policy)
}

// A Filter is an nftables rule.
type Filter struct {
	ChainName
	// Position is the filter's place in its chain, from 0.
	Position int     `json:"position,omitzero"`
	Matches  []Match `json:"match,omitempty"`
	// Verdict is "accept", "drop", "reject", "return", "jump" or "goto", the
	// last two with a Target chain. It is empty if the filter decides nothing.
	Verdict string `json:"verdict,omitzero"`
	Target  string `json:"target,omitzero"`
	// Unknown names the filter's expressions that the model cannot evaluate,
	// such as "limit". A lookup reports such a filter as a suspect.
	Unknown []string `json:"unknown,omitempty"`
	// Raw is the kernel's own form of the filter, for an exact undo.
	Raw []byte `json:"raw,omitempty"`
	// Partial is set if Raw lacks a set of the filter's that is too large to keep.
	Partial bool `json:"partial,omitzero"`
	// Copy counts the identical filters that come earlier in the chain.
	Copy int `json:"copy,omitzero"`
}

// A Match is one condition of a filter.
type Match struct {
	// Field is as nft spells it: "iifname", "oifname", "ip saddr", "ip daddr",
	// "ip6 saddr", "ip6 daddr", "meta nfproto", "meta l4proto", "th sport",
	// "th dport", "icmp type", "icmpv6 type" or "ct state".
	Field string `json:"field"`
	Not   bool   `json:"not,omitzero"`
	// Values are alternatives: names, numbers, addresses, prefixes, or ranges
	// such as "1024-2047".
	Values []string `json:"value"`
}

func (m Match) String() string {
	w := words{m.Field}
	w.when(m.Not, "!=")
	if len(m.Values) == 1 {
		return append(w, m.Values[0]).String()
	}
	return append(w, "{", strings.Join(m.Values, ", "), "}").String()
}

// Key implements [Object]. A filter cannot be altered, so its key is all of it.
func (f Filter) Key() string {
	w := words{"filter", f.String()}
	option(&w, "copy", f.Copy)
	return w.String()
}

func (f Filter) String() string {
	w := words{f.ChainName.String()}
	for _, m := range f.Matches {
		w = append(w, m.String())
	}
	w.when(len(f.Unknown) > 0, "["+strings.Join(f.Unknown, " ")+"]")
	w.when(f.Verdict != "", f.Verdict)
	w.when(f.Target != "", f.Target)
	return w.String()
}

// Block returns a filter for ownTable that drops packets at a hook. Zero
// arguments match everything; a port needs [TCP] or [UDP].
func Block(hook Hook, from, to netip.Prefix, protocol Protocol, port uint16) Filter {
	f := Filter{ChainName: ChainName{"inet", ownTable, string(hook)}, Verdict: "drop"}
	match := func(field, value string) { f.Matches = append(f.Matches, Match{Field: field, Values: []string{value}}) }
	family := "ip"
	if from.Addr().Is6() || to.Addr().Is6() {
		family = "ip6"
		if protocol == ICMP {
			protocol = icmp6
		}
	}
	if from.IsValid() {
		match(family+" saddr", prefixText(from))
	}
	if to.IsValid() {
		match(family+" daddr", prefixText(to))
	}
	if protocol != "" {
		match("meta l4proto", string(protocol))
	}
	if port != 0 {
		match("th dport", strconv.Itoa(int(port)))
	}
	return f
}

func prefixText(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.Masked().String()
}

// ARP is the family of the chains that filter ARP. No IP packet passes them.
const ARP = "arp"

// maxJumps is the kernel's own limit on the depth of jumps.
const maxJumps = 16

// screening is a packet on its way through the chains.
type screening struct {
	Snapshot
	packet   Packet
	decision *Decision
	out      string
	// discovery is the ICMPv6 type, if the packet is one of neighbour discovery.
	discovery string
}

// DropsDiscovery returns the filter, or the chain by its policy, that keeps the
// router from exchanging IPv6 solicitations and advertisements (RFC 4861 §4.3,
// §4.4) with a neighbour on a link. It is nil if there is none.
func (s Snapshot) DropsDiscovery(link string, own, neighbour netip.Addr) Object {
	for _, kind := range []string{"135", "136"} {
		var d Decision
		in := screening{Snapshot: s, packet: Packet{From: neighbour, To: own, In: link}, decision: &d, discovery: kind}
		out := screening{Snapshot: s, packet: Packet{From: own, To: neighbour}, decision: &d, out: link, discovery: kind}
		switch {
		case !in.drops(Prerouting) && !in.drops(Input) && !out.drops(Output) && !out.drops(Postrouting):
		case d.Filter != nil:
			return *d.Filter
		default:
			return *d.Chain
		}
	}
	return nil
}

// drops runs the chains on a hook, and records in the decision what drops the packet.
func (s screening) drops(hook Hook) bool {
	var chains []Chain
	for _, c := range s.Chains {
		if c.Hook == hook && c.Family != ARP && (c.Family == "inet" || (c.Family == "ip6") == s.packet.To.Is6()) {
			chains = append(chains, c)
		}
	}
	slices.SortStableFunc(chains, func(a, b Chain) int { return cmp.Compare(a.Priority, b.Priority) })
	for _, c := range chains {
		f := s.decider(c.ChainName, 0)
		if f == nil && c.Drop || f != nil && f.Verdict != "accept" {
			s.decision.Drop, s.decision.Chain, s.decision.Filter = Filtered, &c, f
			return true
		}
	}
	return false
}

// decider returns the filter that accepts or drops the packet, if one does.
func (s screening) decider(chain ChainName, depth int) *Filter {
	for _, f := range s.Filters {
		if f.ChainName != chain || depth > maxJumps || slices.ContainsFunc(f.Matches, s.fails) {
			continue
		}
		if len(f.Unknown) > 0 {
			if f.Verdict != "" && f.Verdict != "accept" {
				s.decision.Suspects = append(s.decision.Suspects, f)
			}
			continue
		}
		switch f.Verdict {
		case "accept", "drop", "reject":
			return &f
		case "return":
			return nil
		case "jump", "goto":
			if found := s.decider(ChainName{chain.Family, chain.Table, f.Target}, depth+1); found != nil || f.Verdict == "goto" {
				return found
			}
		}
	}
	return nil
}

func (s screening) fails(m Match) bool {
	value, present := s.field(m.Field)
	return !present || slices.ContainsFunc(m.Values, func(v string) bool { return covers(v, value) }) == m.Not
}

// field returns a field of the packet as text, and whether the packet has it.
func (s screening) field(name string) (string, bool) {
	p := s.packet
	v6 := p.To.Is6()
	switch name {
	case "iifname":
		return p.In, true
	case "oifname":
		return s.out, true
	case "ip saddr", "ip6 saddr":
		return p.From.String(), v6 == (name == "ip6 saddr")
	case "ip daddr", "ip6 daddr":
		return p.To.String(), v6 == (name == "ip6 daddr")
	case "meta nfproto":
		return pick(v6, "ipv6", "ipv4"), true
	case "meta l4proto":
		return string(p.protocol()), true
	case "th sport":
		return strconv.Itoa(int(p.SourcePort)), p.Protocol.hasPorts()
	case "th dport":
		return strconv.Itoa(int(p.Port)), p.Protocol.hasPorts()
	case "icmp type":
		return pick(p.Reply, "echo-reply", "echo-request"), p.protocol() == ICMP
	case "icmpv6 type":
		return cmp.Or(s.discovery, pick(p.Reply, "echo-reply", "echo-request")), p.protocol() == icmp6
	case "ct state":
		if s.discovery != "" {
			return "untracked", true
		}
		return pick(p.Reply, "established", "new"), true
	}
	return "", false
}

// covers reports whether a value of a match holds a packet's value.
func covers(pattern, value string) bool {
	if stem, ok := strings.CutSuffix(pattern, "*"); ok {
		return strings.HasPrefix(value, stem)
	}
	low, high, isRange := strings.Cut(pattern, "-")
	if addr, err := netip.ParseAddr(value); err == nil {
		if prefix, err := netip.ParsePrefix(pattern); err == nil {
			return prefix.Contains(addr)
		}
		first, _ := netip.ParseAddr(low)
		last, _ := netip.ParseAddr(pick(isRange, high, low))
		return first.Compare(addr) <= 0 && addr.Compare(last) <= 0
	}
	if n, err := strconv.Atoi(value); err == nil && isRange {
		first, _ := strconv.Atoi(low)
		last, _ := strconv.Atoi(high)
		return first <= n && n <= last
	}
	return pattern == value
}

func pick[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
