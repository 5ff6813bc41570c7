package intent

import (
	"slices"
	"strings"
)

// mood is what a request orders, as opposed to what it asks or complains of.
type mood struct {
	orders   sentence // the verbs of its imperative clauses
	question bool
	readOnly bool
}

// clauses cuts a sentence after each stop, and before an order that follows "and".
func (s sentence) clauses() []sentence {
	var clauses []sentence
	var courtesy sentence
	start, joined := 0, false
	for i, t := range s {
		// In "how do I find and fix it", both verbs belong to the question.
		joined = joined || t.says("how", "should", "shall", "did", "would")
		if t.is(stop) || i == len(s)-1 || t.is(and) && !joined && s[i+1:].first(polite).isOrder() {
			clauses = append(clauses, slices.Concat(courtesy, s[start:i+1]))
			if courtesy = nil; t.is(and) { // "could you look and fix it?"
				courtesy = clauses[len(clauses)-1].only(polite)
			}
			start, joined = i+1, false
		}
	}
	return clauses
}

// asksAt reports whether the token at i of a clause is part of a question.
// "Could you fix it?" is an order.
func (s sentence) asksAt(i int) bool {
	before := s[:i]
	if p := before.index(polite); p >= 0 && !before[p:].has(asks, show) && !s[0].says("how", "what", "when", "why") {
		return false
	}
	return before.has(asks, show) || s[0].is(verb) && s[0].after != "you" || s[0].says("should", "when") || s[len(s)-1].says("?") && !s.has(polite)
}

// moodOf finds the orders in a sentence, and asks about any that is negated,
// conditional or beyond the agent.
func moodOf(s sentence) (mood, error) {
	m := mood{readOnly: s.forbidsChanges()}
	for _, clause := range s.clauses() {
		m.question = m.question || clause.asksAt(len(clause)-1)
		if i := clause.negation(); i >= 0 && clause.narrates(i) {
			continue
		} else if i >= 0 {
			applies := slices.ContainsFunc(clause[i:], func(t token) bool { return t.is(repair) || t.says("apply", "touch", "change") })
			if !applies || !s.has(diagnose, asks) && !s.has(show) && (!s.has(reach) || s.index(not) >= s.index(dont)) {
				return m, ask("I do not act on a negation. What should I do? %s", examples)
			}
			m.readOnly = true // "find out why, but do not fix it"
			continue
		}
		for i, t := range clause {
			if !clause.ordersAt(i) || clause.asksAt(i) || clause.namesEventAt(i) {
				continue
			}
			if clause.curesAt(i, s.has(reach, to) && s.has(trouble, not) && !s.has(topic)) {
				t.class = repair
			}
			m.orders = append(m.orders, t)
		}
	}
	if i := m.orders.index(unsupported); i >= 0 {
		return m, ask("I cannot %q. What else should I do? %s", m.orders[i].text, examples)
	}
	if len(m.orders) > 0 && !m.readOnly {
		if t, ok := s.condition(len(m.orders.without(repair)) == 0); ok {
			return m, ask("I cannot honour a condition (%q). What should I do now, without it?", t.text)
		}
	}
	return m, nil
}

// forbidsChanges reports whether a sentence says to change nothing. "No changes
// were made; please repair it" only tells what has been.
func (s sentence) forbidsChanges() bool {
	for i, t := range s {
		if t.is(readOnly) && (!t.says("no changes") || !s[i:].has(repair)) {
			return true
		}
	}
	return false
}

// ordersAt reports whether the token at i of a clause is a verb that calls
// for a change. Most such verbs are also nouns or parts of complaints ("since
// the reboot", "packets drop"), so they count only at the head of the clause.
func (s sentence) ordersAt(i int) bool {
	t := s[i]
	lead := s[:i].without(polite, on, node, here, and, wish, yes, family)
	switch {
	case t.told && t.isOrder():
		return false
	case t.is(repair) && s.at(i-1).says("to"): // "I want you to fix it", but not "the vendor is going to"
		return s[:i].has(wish, polite, diagnose) || slices.ContainsFunc(s[:i], func(t token) bool {
			return t.says("time", "approval", "permission", "free", "authorized", "authorised")
		})
	case t.says("better", "best", "faster", "fastest", "quickest", "lowest"): // not "best regards"
		return s[i:].has(traffic, topic, trouble) && !s.has(repair) || s[:i].has(wish)
	case t.says("keep", "monitor") && (strings.HasSuffix(s.at(i+1).text, "ing") && !s.at(i+1).is(diagnose, reach) || s.at(i+1).says("posted", "updated", "informed", "shows", "says")):
		return false
	case t.is(repair) && (t.isNoun() || s.at(i-1).is(verb) || s.at(i-1).says("should") && i > 1):
		return false // "the fix failed", "Bob will fix it"
	case t.is(repair) && (strings.HasSuffix(strings.ToLower(t.text), "ing") && !strings.Contains(t.text, " ") || t.says("a fix", "remediation")):
		return s[:i].has(polite, wish) || t.says("remediation") && i == 0 // "would you mind fixing", but not "we are fixing"
	case t.says("correct", "handle", "recover", "heal", "resolve", "sort", "stabilise", "stabilize", "normalise", "normalize"):
		return len(lead) == 0 || s.at(i-1).is(polite, and, to, wish) // not "looks correct" or "names resolve"
	case t.says("fixed", "repaired", "restored", "resolved", "sorted"):
		// "I need it fixed" and "it needs to be fixed", but not "it should be fixed by now".
		wanted := s[:i].has(wish, polite) && !s[:i].has(verb) || t.after == "be" && (s.has(polite) || !s[:i].has(verb, unknown))
		return wanted && !s[:i].has(diagnose, show, asks, not) && !s.at(i-1).says("should")
	case t.is(repair, optimize):
		return true
	case t.says("stays", "stay", "remains", "remain"):
		return s[:i].has(wish)
	case t.is(wish):
		// "Make r1 reach r4" and "I need r1 to reach r4", but not "I need the routes".
		return !t.says("so") && !s[:i].has(not, diagnose) && s[i:].has(reach, reached, works) && !s[i:].has(not, trouble, show, diagnose, asks, topic)
	case t.is(reach):
		return t.says("reach") && i == 0
	case t.about(Routes):
		return t.says("route") && len(lead) == 0 && s[i:].has(via, avoid) && !s.has(trouble, not, verb)
	case t.is(blackhole):
		return len(lead) == 0
	case t.is(advertise):
		return t.says("advertise", "announce") && len(lead) == 0
	case t.isEdit():
		return len(lead.without(topic)) == 0 // "ip route add"
	}
	return t.is(assure, connect, unsupported) && len(lead) == 0
}

// namesEventAt reports whether the verb at i is only the subject of a tale or a
// label, as in "restart of r2 didn't help" and "Update: r1 is down".
func (s sentence) namesEventAt(i int) bool {
	next := s[i+1:].first(on, node, number)
	return next.says("didnt", "did", "was", "has", "hasnt", "failed", "broke", "caused") && (i == 0 || !s[i].is(repair)) && (!s[i].is(repair) || !next.says("failed")) ||
		s[i].is(set, add) && s.at(i+1).says(":")
}

// curesAt reports whether the verb at i is aimed at the trouble itself, as in
// "stop the packet loss", or in "unblock it" after a complaint.
func (s sentence) curesAt(i int, afterComplaint bool) bool {
	if s[i].is(unblock) || s[i].says("bring") && s[i:].has(up) {
		return afterComplaint && len(s[i+1:].without(traffic, polite, up, works, stop)) == 0
	}
	object := s[i+1:].first(traffic, polite)
	cures := object.is(trouble) || afterComplaint && object.is(stop) && !s[i].says("stop", "kill")
	return s[i].says("stop", "eliminate", "clear", "remove", "get rid of", "kill", "undo") && cures && !s.has(topic)
}

// negation returns the index of a negative word that is not a complaint, or -1.
func (s sentence) negation() int {
	for i, t := range s {
		if !t.is(not, dont) {
			continue
		}
		before, after := s[:i], s[i+1:]
		complaint := after.index(reach, reached, traffic, works, connect, up, topic, protocol, from, to)
		order := slices.IndexFunc(after, func(t token) bool { return t.isOrder() && !t.is(connect) })
		if before.last().is(node, address) && t.is(not) && !after.at(0).isOrder() && after.has(node, address) {
			complaint = 0 // "r1 can't ... r4", whatever the verb
		}
		// "Make sure that r1 cannot", but not "r1 should reach r4 but cannot".
		wanted := slices.IndexFunc(before, func(t token) bool {
			return t.is(assure, wish) && !t.says("get") && !before.at(before.index(wish)+1).says("a fix") && (!t.says("so") || before.has(repair))
		})
		switch {
		case t.says("shouldnt", "mustnt", "no need to", "rather not", "hold off"),
			t.is(dont) && len(before.without(polite, and)) == 0,
			wanted >= 0 && !before[wanted:].has(reach, reached, diagnose, asks),
			order >= 0 && (complaint < 0 || order < complaint),
			complaint < 0 && before.has(repair),
			len(s.without(stop, unknown, polite, hedge)) == 1 && t.says("no", "not"): // "no, wait"
			return i
		}
	}
	return -1
}

// narrates reports whether the negation at i tells what has happened, as in "I
// didn't change anything". Such a clause orders nothing, and forbids nothing.
func (s sentence) narrates(i int) bool {
	told := s[i].says("didnt", "havent", "hasnt", "wasnt", "couldnt", "nothing", "nobody") || s[i].says("not") && s.at(i-1).says("did", "have", "has", "was", "could")
	told = told || s[i].says("no") && s.at(i+1).says("change") && !s.has(polite) // "rebooted it, no change"
	return told && !s[:i].has(wish, assure, polite, repair) && !s.at(i-1).says("rather") && !slices.ContainsFunc(s[i:], func(t token) bool { return t.is(polite, wish) || t.says("ask", "say", "tell") })
}

// condition finds a word that limits an order. A time or cause in a
// complaint ("after the upgrade r1 lost r4") limits nothing.
// Nor does the fault itself limit a repair ("if r1 cannot reach r4, fix it").
func (s sentence) condition(repairing bool) (token, bool) {
	for n, clause := range s.clauses() {
		if i := clause.index(except); i >= 0 && !clause.belittlesAt(i) {
			return clause[i], true
		}
		i := clause.index(hedge)
		if i < 0 {
			continue
		}
		indirect := clause[i].says("if") && clause[:i].has(diagnose, show)
		ordering := slices.ContainsFunc(clause, func(t token) bool { return t.isOrder() && !t.is(unsupported, set) })
		// The clause is a complaint, or leads up to one.
		complains := clause.has(trouble, not, down, works) && clause.has(node, address, reach) || n == 0 && s.has(trouble, not, down)
		history := !ordering && complains && !clause[i].says("if", "once", "wait", "tomorrow", "tonight", "later")
		rest := clause[i+1:]
		// Now is before anything, and a courtesy is no condition.
		met := clause[i].says("before") && !slices.ContainsFunc(rest, token.isOrder) && clause[:i].has(repair, wish) && !rest.has(number, hedge, node) ||
			rest.at(0).after == "you" && slices.ContainsFunc(rest, func(t token) bool { return t.says("chance", "time", "moment", "minute", "sec", "second", "free") }) ||
			repairing && clause[i].says("if") && rest.has(trouble, not, down) && !rest.has(hedge, unknown) && len(s.ends()) <= 2 && len(rest.ends()) != 1
		if !indirect && !history && !met {
			return clause[i], true
		}
	}
	return token{}, false
}

// belittlesAt reports whether the word at i is the "only" of a complaint, as in
// "r1 can only reach r4 now and then".
func (s sentence) belittlesAt(i int) bool {
	return s[i].says("only") && s.at(i-1).is(verb) && s.at(i-2).is(node, address) && len(s.ends()) == 2 &&
		!s.has(via, avoid, hedge) && !s[i+1:].has(except) && !slices.ContainsFunc(s, token.isOrder) && s[i:].has(reach, reached, works, number)
}

// ends returns the nodes and addresses that a sentence names, each once.
func (s sentence) ends() (names []string) {
	for _, t := range s.only(node, address) {
		names = append(names, strings.ToLower(t.text))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// kind decides what a sentence asks for; it is empty if nothing is clear.
func (m mood) kind(s sentence) Kind {
	orders := m.orders
	if m.readOnly {
		orders = nil
	}
	editing := slices.ContainsFunc(orders, token.isEdit) || orders.has(blackhole)
	ends := len(s.only(node, address, here))
	steered := s.has(avoid) || s.has(via) && s.at(s.index(via)+1).is(node, unknown)
	isPath := s.has(traffic) || s.about(Routes) && (s.has(between, avoid) || s.has(from) && s.has(to) && !orders.has(remove))
	switch {
	case orders.has(assure):
		return Assure
	case orders.has(optimize):
		return Optimize
	case orders.has(repair) && editing:
		return ""
	case editing && s.about(Sessions) && s.has(works, up) && orders.at(0).says("bring"):
		return Repair // "bring the BGP session back up"
	case editing && s.about(Sessions):
		return ""
	case editing && s.has(works) && (s.has(traffic, reach) || ends == 2 && !s.has(unknown)) && orders.at(0).says("bring"):
		return Repair // "bring connectivity to r4 back"
	case editing && (!isPath || !orders.has(add, set) || s.has(mtu) || s.about(Filters)):
		return Change
	case orders.has(topic) && !s.has(traffic, from, between, avoid):
		return Change // "route 10.9.0.0/24 via r2"
	case editing, orders.has(connect, topic), len(orders) > 0 && steered, !m.question && !m.readOnly && s.at(0).says("get") && steered:
		return Path
	case len(orders) > 0:
		return Repair
	}
	return m.enquiry(s, ends)
}

// enquiry decides what a sentence with no order asks about.
func (m mood) enquiry(s sentence, ends int) Kind {
	complaint := s.has(trouble, not, dont, reached, repair) || s.has(reach) && !s.has(topic) || s.has(block) && s.has(traffic, reach)
	listing := s.has(topic, report, mtu, forwarding) || len(s.withoutInterfaces()) < len(s) && ends < 2 && !s.has(diagnose)
	onlyNodes := len(s) > 1 && s.has(node, everywhere) && len(s.without(node, everywhere, show, asks, verb, on, and, stop, polite)) == 0
	switch {
	case s.has(add, remove, raise, lower, block, unblock, unsupported) && !complaint && !s.about(Changes):
		return "" // "should I shut eth1?"
	case s.about(Sessions) && s.has(down, advertise, diagnose) && !s.has(show):
		return Diagnose
	case ends == 1 && s.asksForNeighbours(), s.about(Counters) && ends < 2 && !s.has(traffic, reach, not):
		return Query
	case onlyNodes && (ends < 2 || s.has(show)), s.about(Topology) && ends == 0 && !s.has(trouble, not, down):
		return Query
	case s.about(Changes) && !s.has(not, reach), listing && !complaint && !s.has(traffic, between) && (ends < 2 || !s.has(from, diagnose)):
		return Query
	case listing && s.has(show, report) && ends < 2 && !s.has(asks, not):
		return Query
	case complaint, s.has(diagnose, traffic, connect), s.has(down, up, works, network) && (ends > 0 || m.question), ends == 2 && s.has(to, from):
		return Diagnose
	}
	return ""
}
