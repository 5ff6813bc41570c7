package intent

import (
	"net/netip"
	"slices"

	"github.com/tendril/tendril/internal/words"
)

// A Fact is something that a supervisor says of the network (ICON INT-4). It
// is that Addr belongs to Node or, with no Addr, that something is to carry no
// traffic: the links of Node that Peer or Interface pick out, or else Node itself.
type Fact struct {
	Node, Peer, Interface string
	Addr                  netip.Addr
}

// Facts reads what a supervisor has said, oldest first, and returns what still
// holds. It also returns the statements that it does not understand in full.
func Facts(statements, nodes []string) (facts []Fact, unread []string) {
	for _, text := range statements {
		if len(text) > maxText {
			unread = append(unread, words.Shorten(text, 80))
			continue
		}
		understood := false
		for _, s := range scan(text, nodes).statements() {
			found, holds, ok := s.facts()
			if understood = ok; !ok {
				break
			}
			for _, f := range found {
				facts = slices.DeleteFunc(facts, func(old Fact) bool {
					return old == f || f.Addr.IsValid() && old.Addr == f.Addr && holds || old == Fact{Node: f.Peer, Peer: f.Node}
				})
				if holds {
					facts = append(facts, f)
				}
			}
		}
		if !understood {
			unread = append(unread, text)
		}
	}
	return facts, unread
}

// statements cuts a sentence wherever one whole statement ends and another that names a node begins.
func (s sentence) statements() (all []sentence) {
	start := 0
	for i, t := range s {
		if !t.is(stop, and) || !s[i:].has(node) {
			continue
		}
		_, _, whole := s[start:i].facts()
		if _, _, next := s[i+1:].facts(); whole && next && (!t.is(and) || !s[start:i].has(between) || len(s[start:i].only(node)) != 1) {
			all, start = append(all, s[start:i]), i+1
		}
	}
	return append(all, s[start:])
}

// facts reads one statement. It may also say that the facts no longer hold.
func (s sentence) facts() (facts []Fact, holds, ok bool) {
	var names []string
	var link string
	for i, t := range s {
		switch {
		case t.is(node) && !slices.Contains(names, t.value):
			names = append(names, t.value)
		case t.is(unknown) && s.isInterfaceAt(i):
			link = t.text
		case t.is(unknown) && looksLikeName(t.text):
			return nil, false, false
		}
	}
	negated, bad := s.has(not, dont), s.has(trouble, down, avoid, unfit, lower)
	if addresses := s.only(address); len(addresses) > 0 {
		// "10.0.0.4 is on r4, not on r3" and "it has moved from r3 to r4"
		if i := s.index(from); i >= 0 && len(names) == 2 && s.at(i+1).value == names[0] && s.at(i+2).is(to) {
			names = names[1:]
		}
		first := s.index(node)
		ok = len(addresses) == 1 && first >= 0 && !bad && !s.has(via, reach) && !s.about(Routes) && !s[:max(first, s.index(address))].has(not, dont) && (len(names) == 1 || negated)
		if !ok {
			return nil, false, false
		}
		return []Fact{{Node: names[0], Addr: addresses[0].prefix.Addr()}}, true, true
	}
	// "Not reliable" and "do not use" are as bad as "unreliable".
	good := s.has(works, up, reached) || slices.ContainsFunc(s, func(t token) bool { return t.says("use", "reliable", "stable", "usable", "available") })
	over := slices.ContainsFunc(s, func(t token) bool { return t.says("over", "finished", "done", "ended", "back") }) && !s.has(hedge)
	isLink := s.about(Interfaces) || s.has(between, to, traffic) && len(names) > 1
	holds = bad && !over && (!negated || good) || !bad && negated
	switch {
	case len(names) == 0 || !bad && !good && (!negated || !isLink):
		return nil, false, false
	case link != "":
		return []Fact{{Node: names[0], Interface: link}}, holds, true
	case isLink:
		return []Fact{{Node: names[0], Peer: names[len(names)-1]}}, holds, len(names) == 2
	}
	for _, name := range names {
		facts = append(facts, Fact{Node: name})
	}
	return facts, holds, true
}
