package intent

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// mention is an end of the traffic, and the part that its place gives it.
type mention struct {
	End
	role class // from, to, on or unknown
}

// traffic reads which traffic a sentence is about.
func (r reader) traffic(s sentence, kind Kind) (Traffic, error) {
	t := Traffic{Routing: s.routing()}
	var mentions []mention
	for i, tok := range s {
		var err error
		switch role := s.roleAt(i); {
		case tok.is(unknown) && s.wantsNameAt(i):
			err = r.unknownName(tok.text)
		case tok.is(node) && role == avoid:
			t.Avoid = append(t.Avoid, tok.value)
		case tok.is(node) && role == via && s[max(0, slices.IndexFunc(s[:i], token.isOrder)):i].has(not, dont) && kind != Diagnose:
			err = ask("Should the traffic go via %s or avoid it? Please repeat the request with one of those words.", tok.text)
		case tok.is(node) && role == via:
			t.Via = append(t.Via, tok.value)
		case tok.is(address) && (role == avoid || role == via):
			err = &Question{Text: "A path goes through or around nodes. Which node has " + tok.text + "?", Unknown: tok.text, slot: stop}
		case tok.is(address) && !tok.prefix.IsSingleIP() && tok.prefix == tok.prefix.Masked():
			err = &Question{Text: tok.text + " is a whole network. Which address in it do you mean?", Unknown: tok.text, slot: stop}
		case tok.is(node, address, here):
			mentions = mentioned(mentions, mention{End{tok.value, tok.prefix.Addr()}, role}, s.at(i-1))
		default:
			err = t.qualify(s, i, kind)
		}
		if err != nil {
			return t, err
		}
	}
	if t.Port != 0 && t.Protocol == "" {
		t.Protocol = "tcp"
	}
	if s.has(avoid) && len(t.Avoid) == 0 {
		return t, askFor(avoid, "Which node should the traffic avoid?")
	}
	if err := t.setEnds(s.relevant(mentions)); err != nil {
		return t, err
	}
	// "Is anything wrong?" and "fix the network" name no destination and need none.
	whole := (s.has(network, everywhere) || s.has(asks, verb) && s.has(trouble, diagnose) && !s.has(reach, traffic)) && !s.has(unknown) ||
		t.Routing != "" || len(mentions) == 0 && !s.has(unknown) && slices.ContainsFunc(s, func(t token) bool { return t.says("faults", "problems", "issues") })
	if t.To.IsZero() && (!whole || kind != Diagnose && kind != Repair) {
		return t, askFor(to, `Which traffic do you mean? Name its destination, a node or an address, or say "from NODE to ADDRESS".`)
	}
	return t, nil
}

// relevant returns the mentions that are the ends of the traffic.
func (s sentence) relevant(mentions []mention) []mention {
	// Of many names, the pair is the one that a clause puts together; the rest is chatter.
	if len(mentions) > 2 {
		pairs := slices.DeleteFunc(s.clauses(), func(c sentence) bool { return len(c.ends()) < 2 })
		if len(pairs) == 1 && len(pairs[0].ends()) == 2 && !slices.ContainsFunc(s.clauses(), func(c sentence) bool { return len(c.ends()) == 1 && c.has(reach, to, from, and, repair) }) {
			mentions = slices.DeleteFunc(mentions, func(m mention) bool {
				return !slices.ContainsFunc(pairs[0], func(t token) bool {
					return t.is(node) && t.value == m.Node || t.is(address) && t.prefix.Addr() == m.Addr
				})
			})
		}
	}
	// In "r4 does not advertise 10.0.0.4 to r1", the traffic goes the other way.
	if i := s.index(advertise); i >= 0 && len(mentions) > 0 {
		mentions = s.advertised(i)
	}
	return mentions
}

// advertised returns the ends of the traffic that the advertisement at i would draw.
func (s sentence) advertised(i int) []mention {
	origin := mention{role: to}
	var listener []mention
	for j, t := range s {
		switch {
		case t.is(address):
			origin.End = End{Addr: t.prefix.Addr()}
		case t.is(node) && (j > i && s.at(j-1).is(to) || s.roleAt(j) == from && !s.at(j-1).is(from)):
			listener = []mention{{End{Node: t.value}, from}}
		case t.is(node) && origin.IsZero():
			origin.Node = t.value
		}
	}
	return append(listener, origin)
}

// mentioned adds an end, unless it repeats one or is the address of the node
// just named, as in "r4 (10.0.0.4)".
func mentioned(mentions []mention, m mention, previous token) []mention {
	if n := len(mentions) - 1; n >= 0 {
		last := &mentions[n]
		if previous.is(node) && m.Addr.IsValid() && !last.Addr.IsValid() && (last.role != unknown || n > 0) {
			last.Addr = m.Addr
			return mentions
		}
		if m.Node != "" && last.Node == "" && last.Addr.IsValid() && previous.is(address) && m.role != from && (last.role != unknown || n > 0) {
			last.Node = m.Node
			return mentions
		}
	}
	i := slices.IndexFunc(mentions, func(o mention) bool {
		return o.End == m.End || m.Node != "" && o.Node == m.Node || m.Addr.IsValid() && o.Addr == m.Addr
	})
	if i < 0 {
		return append(mentions, m)
	}
	mentions[i].role = cmp.Or(mentions[i].role, m.role)
	return mentions
}

// roleAt says what part a name at i would play.
func (s sentence) roleAt(i int) class {
	before, after := s.at(i-1), s[i+1:].first(verb, not, dont, wish)
	if before.is(topic) && !before.about(Sessions) { // "to address 10.0.0.4"
		before = s.at(i - 2)
	}
	switch {
	case before.is(from) && s.at(i-2).says("isolated", "disconnected", "is cut off", "are cut off"):
		return to
	case before.says("answer", "answering"):
		return from
	case before.is(from, via, avoid):
		return before.class
	case before.is(between):
		return from
	case before.is(and, stop, node) && !before.says(".", ";", "?") && i > 1 && s[:i].last(and, stop, node).is(via, avoid) && after.is(stop, and, node, via, avoid):
		return s[:i].last(and, stop, node).class
	case before.is(reach) && s.at(i+1).is(to) && s.at(i+2).is(node, address): // "pings r3 to r1 fail"
		return from
	case before.is(to, reach) && !before.says("for"):
		return to
	case s.at(i - 1).is(and): // the second of a pair
		return unknown
	case after.is(reach, to), s.at(i+1).says("cant", "cannot", "unable to") && !after.is(reached) && s[i].is(node):
		return from
	case before.is(on):
		return on
	}
	return unknown
}

// wantsNameAt reports whether the unknown word at i stands where a name belongs.
func (s sentence) wantsNameAt(i int) bool {
	word := s[i].text
	role, bothNamed := s.roleAt(i), len(s.only(node, address, here)) >= 2
	if looksLikeName(word) { // unless it is an aside, such as a ticket's number
		aside := !s.at(i-1).is(and, node, address) && !s.at(i+1).is(and) && (role == unknown || i < s.index(node, address) && s.at(i+1).is(stop))
		return !bothNamed && !isPriority(word) || !aside
	}
	if looksLikeProse(word) {
		return false
	}
	if role == via || role == avoid {
		return true
	}
	if bothNamed || s.at(i+1).is(node, address) {
		return false // both ends are named, or this is an adjective
	}
	predicate := s[i+1:].first(verb, not)
	return role != unknown || s.at(i-1).is(and, connect) && s.has(between, connect, node) || s.at(i+1).is(and) && s.at(i+2).is(node) ||
		predicate.is(reached, trouble, down, connect) && !s.has(node, address)
}

// isPriority reports whether a word is like a ticket's "P2".
func isPriority(word string) bool { return len(word) == 2 && word[0] == 'P' && word[1] <= '5' }

// qualify reads the token at i as a protocol, a port, a size or a limit.
func (t *Traffic) qualify(s sentence, i int, kind Kind) error {
	tok := s[i]
	switch {
	case tok.is(family):
		t.Family = int(tok.number)
	case tok.says("ping6"):
		t.Family = 6
	case tok.is(protocol) && tok.value != "icmp":
		t.Protocol, t.Port = tok.value, cmp.Or(t.Port, uint16(tok.number))
	case tok.is(number) && s.at(i-1).is(port, protocol):
		n, err := whole(tok, "port", 1, maxPort)
		t.Port = uint16(n)
		return err
	case tok.is(number) && (s.at(i+1).is(bytes) || s.at(i-1).is(bytes, mtu)):
		n, err := whole(tok, "packet size", minMTU, maxMTU)
		t.Size = n
		return err
	case tok.is(percent) && kind == Assure:
		t.MaxLoss = tok.number
	case tok.is(duration) && kind == Assure && s[:i].has(limit):
		t.MaxDelay = time.Duration(tok.number)
	case tok.is(number, duration) && kind != Diagnose && (kind == Assure || s.at(i-1).is(on) && s.lastClauseBefore(i).has(repair, connect, optimize)):
		return ask("I cannot honour a time or an amount (%q). What should I do now, without it?", tok.text)
	}
	return nil
}

func (s sentence) lastClauseBefore(i int) sentence {
	clauses := s[:i+1].clauses()
	return clauses[len(clauses)-1]
}

// The ranges of the numbers in a request.
const (
	minMTU   = 68 // RFC 791 §3.2
	maxMTU   = math.MaxUint16
	maxPort  = math.MaxUint16
	maxCount = math.MaxInt32
)

func whole(t token, what string, low, high int) (int, error) {
	if t.number != math.Trunc(t.number) || t.number < float64(low) || t.number > float64(high) {
		return 0, ask("%s is no %s: that is a whole number from %d to %d. What should I do?", t.text, what, low, high)
	}
	return int(t.number), nil
}

// setEnds decides which mention is the source and which the destination.
func (t *Traffic) setEnds(mentions []mention) error {
	if len(mentions) > 2 { // "fix r1 to r4, the fault is on r3"
		mentions = slices.DeleteFunc(mentions, func(m mention) bool { return m.role == on })
	}
	switch len(mentions) {
	case 0:
	case 1:
		if m := mentions[0]; m.role == from || m.role == on {
			t.From = m.End
		} else {
			t.To = m.End
		}
	case 2:
		a, b := mentions[0], mentions[1]
		if a.role == b.role && a.role != unknown {
			return ask("I follow one flow at a time. From where to where?")
		}
		if a.role == to || a.role != from && (b.role == from || b.role == on && (b.Node != "" || a.Addr.IsValid())) {
			a, b = b, a
		}
		t.From, t.To = a.End, b.End
	default:
		return ask("I follow one flow at a time. From where to where?")
	}
	return nil
}
