package intent

import (
	"slices"
	"strings"
	"time"
)

// view reads what a query wants to see.
func (r reader) view(s sentence) (View, error) {
	v := View{AllNodes: s.has(everywhere, network)}
	for i, t := range s {
		switch {
		case t.is(topic):
			v.addTopic(Topic(t.value))
		case t.is(mtu):
			v.addTopic(Interfaces)
		case t.is(node) && !slices.Contains(v.Nodes, t.value):
			v.Nodes = append(v.Nodes, t.value)
		case t.is(address):
			v.Prefix = t.prefix
		case t.is(family):
			v.Family = int(t.number)
		case t.is(duration):
			v.Since = time.Duration(t.number)
		case t.is(except, avoid):
			return v, ask("I cannot leave things out (%q). What should I show?", t.text)
		case t.is(unknown) && s.isInterfaceAt(i) && v.Interface == "":
			v.Interface = t.text
		case t.is(unknown) && t.says("isis", "is-is", "rip", "ldp", "bfd"):
			return v, ask("I read BGP and OSPF, not %s. What else should I show?", t.text)
		case t.is(unknown) && (looksLikeName(t.text) || !looksLikeProse(t.text) && !s.has(node, here, everywhere) && (s.at(i-1).is(on, from, to, topic, verb) || s.at(i+1).is(topic))):
			return v, r.unknownName(t.text)
		}
	}
	blames := s.at(0).says("who", "when") && slices.ContainsFunc(s, func(t token) bool { return t.says("deleted", "removed", "added", "modified") })
	if blames || slices.Contains(v.Topics, Changes) { // "which routes changed?"
		v.Topics = []Topic{Changes}
	}
	if s.asksForNeighbours() {
		v.addTopic(Neighbours)
	}
	if slices.Contains(v.Topics, Sessions) {
		v.Routing = strings.TrimPrefix(s.routing(), AnyRouting)
		if s.about(Routes) && !s.has(and) { // "BGP routes"
			v.Topics, v.Routing = []Topic{Routes}, ""
		}
		v.Topics = slices.DeleteFunc(v.Topics, func(t Topic) bool { return t == Neighbours || t == Topology }) // "BGP neighbours"
	}
	if len(v.Topics) > 1 && !s.has(and) && !s[:len(s)-1].has(stop) { // "the address of interface eth1"
		v.Topics = slices.DeleteFunc(v.Topics, func(t Topic) bool { return t == Interfaces || t == Topology })
	}
	if len(v.Topics) == 0 && v.Interface != "" {
		v.Topics = []Topic{Interfaces}
	} else if len(v.Topics) == 0 {
		v.Topics = []Topic{Summary}
	}
	wide := s.has(report) || v.Topics[0] == Topology || v.Topics[0] == Changes || v.Prefix.IsValid() && v.Topics[0] == Addresses
	v.AllNodes = len(v.Nodes) == 0 && (v.AllNodes || wide && !s.has(here))
	return v, nil
}

// asksForNeighbours reports whether a sentence is like "what is r2 connected to?".
func (s sentence) asksForNeighbours() bool {
	return s.at(0).says("who", "what", "whats", "which") && slices.ContainsFunc(s, func(t token) bool { return t.says("connected") }) && !s.has(not)
}

// routing returns the routing protocol that a sentence is about, [AnyRouting] or "".
func (s sentence) routing() (name string) {
	for _, t := range s {
		switch text := strings.ToLower(t.text); {
		case t.about(Sessions) && strings.HasSuffix(text, "bgp"):
			return "bgp"
		case t.about(Sessions) && strings.HasPrefix(text, "ospf"):
			return "ospf"
		case t.about(Sessions) && !s.has(protocol), t.is(advertise): // not an SSH session
			name = AnyRouting
		}
	}
	return name
}

func (v *View) addTopic(t Topic) {
	if !slices.Contains(v.Topics, t) {
		v.Topics = append(v.Topics, t)
	}
}

// withoutInterfaces leaves out the names of interfaces, as in "to the loopback of r4".
func (s sentence) withoutInterfaces() (rest sentence) {
	named := func(i int) bool { return s.at(i).is(unknown) && s.isInterfaceAt(i) }
	for i, t := range s {
		if !named(i) && (!t.is(on) || !named(i-1)) {
			rest = append(rest, t)
		}
	}
	return rest
}

// isInterfaceAt reports whether the unknown word at i names an interface:
// it is called one, or follows one of Linux's naming schemes.
func (s sentence) isInterfaceAt(i int) bool {
	if s.at(i-1).is(dev) || s.at(i-1).says("interface", "link") && (looksLikeName(s[i].text) || s.has(node)) {
		return true
	}
	word := strings.ToLower(s[i].text)
	stem := word[:max(0, strings.IndexAny(word, "0123456789"))]
	return word == "lo" || strings.HasPrefix(stem, "enp") || strings.HasPrefix(stem, "enx") ||
		slices.Contains([]string{"eth", "e", "en", "eno", "ens", "swp", "veth", "br", "bond", "vlan", "wg", "tun", "tap", "dummy", "wlan", "lo"}, stem)
}
