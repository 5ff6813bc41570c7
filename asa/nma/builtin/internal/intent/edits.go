package intent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// edits reads orders to change configuration. Every word must find its place.
func (r reader) edits(s sentence) ([]Edit, error) {
	var orders []sentence
	for _, clause := range s.clauses() {
		// "On r1, add ..." and "add ..., on r1" are one order each.
		if n := len(orders) - 1; n >= 0 && (!slices.ContainsFunc(orders[n], token.isEdit) || !slices.ContainsFunc(clause, token.isEdit)) {
			orders[n] = slices.Concat(orders[n], clause)
		} else {
			orders = append(orders, clause)
		}
	}
	var edits []Edit
	for _, order := range orders {
		e, nodes, err := r.edit(order.without(stop, polite, wish, yes))
		if err != nil {
			return nil, err
		}
		if len(nodes) == 0 && len(orders) > 1 && s.has(node) {
			// "On r1, add A and add B" names one node for both; anything else is in doubt.
			if named := s.only(node); len(named) == 1 {
				nodes = []string{named[0].value}
			} else {
				return nil, ask("One of those changes names no node. Please repeat them, each with its node.")
			}
		}
		if len(nodes) == 0 {
			nodes = []string{""}
		}
		if e.Peer != "" {
			nodes = nodes[:1]
		}
		for _, e.Node = range nodes {
			edits = append(edits, e)
		}
	}
	return edits, nil
}

// edit reads one order, and the nodes that it is for.
func (r reader) edit(s sentence) (e Edit, nodes []string, err error) {
	e = Edit{Object: s.object(), Verb: Modify, Blackhole: s.has(blackhole)}
	switch {
	case e.Object == "":
		return e, nil, ask("I can change addresses, routes, link state and MTU, filters and forwarding. What should I change?")
	case e.Object == Link && s.has(add, remove) && !s.has(mtu):
		return e, nil, ask("I do not create or delete interfaces. What else should I do?")
	case e.Object == Link || e.Object == Forwarding:
		e.State = s.state()
	case s.has(remove, unblock), e.Object == Route && s.has(block):
		e.Verb = Delete
	case !s.has(set) || e.Object != Route:
		e.Verb = Create
	}
	for i, t := range s {
		switch {
		case t.is(node) && e.Object == Route && s[:i].last(to).is(via):
			e.Via.Node = t.value
		case t.is(node) && (e.Object == Filter && s.at(i-1).is(from, to) || e.Object == Route && s.at(i-1).is(to) && !s.has(address, fallback)):
			return e, nil, &Question{Text: fmt.Sprintf("Which address or prefix do you mean by %s?", t.text), Unknown: t.text, slot: stop}
		case t.is(node):
			nodes = append(nodes, t.value)
		case t.respelt && !t.is(topic):
			return e, nil, ask("I am not sure that you meant %q, and I change nothing that I am unsure of. Please repeat the order.", t.text)
		case t.is(unknown) && e.Interface == "" && (s.isInterfaceAt(i) || (e.Object == Link || e.Object == Address) && s.has(node) && looksLikeName(t.text) && !strings.ContainsAny(t.text, ":/")):
			e.Interface = t.text
		case t.is(unknown) && (looksLikeName(t.text) || s.at(i-1).is(on, via)):
			return e, nil, r.unknownName(t.text)
		default:
			if err := e.take(s, i); err != nil {
				return e, nil, err
			}
		}
	}
	if err := e.takePeer(s, nodes); err != nil {
		return e, nil, err
	}
	if s.has(fallback) && e.Object == Route && !e.Prefix.IsValid() {
		e.Prefix = defaultRoute(e.Family == 6 || e.Via.Addr.Is6())
	}
	if e.Object != Forwarding {
		e.Family = 0
	}
	if err := e.complete(); err != nil {
		if _, asks := errors.AsType[*Question](err); !asks {
			err = ask("%v. What should I do?", err)
		}
		return e, nil, err
	}
	return e, nodes, nil
}

// takePeer reads a link that is named by its ends, and puts the near one first in nodes.
func (e *Edit) takePeer(s sentence, nodes []string) error {
	if e.Object == Link && len(nodes) >= 2 && nodes[0] != nodes[1] && s[:slices.IndexFunc(s, func(t token) bool { return t.value == nodes[1] })].has(between, to) && s.about(Interfaces) {
		// "The link between r1 and r2". An answer may add one end again, with its interface.
		if e.Peer = nodes[1]; nodes[len(nodes)-1] == e.Peer && len(nodes) > 2 {
			e.Peer, nodes[0] = nodes[0], e.Peer
		}
		if slices.ContainsFunc(nodes[2:], func(n string) bool { return n != nodes[0] && n != e.Peer }) {
			return ask("A link has two ends. Please give one change at a time.")
		}
	}
	return nil
}

// object decides what an order is about.
func (s sentence) object() Object {
	switch {
	case s.has(forwarding):
		return Forwarding
	case s.about(Routes), s.has(blackhole, fallback):
		return Route
	case s.about(Filters), s.has(block, unblock):
		return Filter
	case s.about(Addresses), s.has(address) && s.has(add, remove) && !s.has(via):
		return Address
	case s.has(address) && s.has(via):
		return Route
	case s.has(mtu, up, down, raise, lower), s.about(Interfaces), s.at(0).says("turn"):
		return Link
	}
	return ""
}

func (s sentence) state() string {
	switch raised, lowered := s.has(up, raise), s.has(down, lower); {
	case raised && lowered:
		return ""
	case lowered:
		return "down"
	case raised, s.at(0).says("turn", "switch") && s.has(on):
		return "up"
	}
	return ""
}

// take puts the token at i in its place in the edit.
func (e *Edit) take(s sentence, i int) (err error) {
	t, before := s[i], s[:i].last(to, on)
	switch {
	case t.is(address):
		return e.takeAddress(s, i)
	case t.is(family):
		e.Family = int(t.number)
	case e.Object == Filter && (t.is(protocol) || t.says("ping", "pings")):
		e.Protocol, e.Port = cmp.Or(t.value, "icmp"), cmp.Or(e.Port, uint16(t.number))
	case t.is(number) && e.Object == Filter && before.is(port, protocol) && e.Port == 0:
		var n int
		n, err = whole(t, "port", 1, maxPort)
		e.Port, e.Protocol = uint16(n), cmp.Or(e.Protocol, "tcp")
	case t.is(number) && e.Object == Route && before.is(metric):
		e.Metric, err = whole(t, "metric", 0, maxCount)
	case t.is(number) && e.Object == Link && s.has(mtu) && e.MTU == 0:
		e.MTU, err = whole(t, "MTU", minMTU, maxMTU)
	case t.isEdit(), t.is(between) && e.Object == Link, t.is(topic, here, from, to, and, on, via, dev, port, mtu, bytes, metric, fallback, blackhole, forwarding, traffic),
		t.is(up, down, works) && (e.Object == Link || e.Object == Forwarding):
	default:
		return ask("I do not understand %q there, and I change nothing that I am unsure of. Please repeat the order without it.", t.text)
	}
	return err
}

func (e *Edit) takeAddress(s sentence, i int) error {
	t := s[i]
	switch {
	case e.Object == Route && s[:i].last(to).is(via) && t.prefix.IsSingleIP() && e.Via.IsZero():
		e.Via.Addr = t.prefix.Addr()
	case e.Object == Filter && s.at(i-1).is(from) && !e.Source.IsValid():
		e.Source = t.prefix
	case e.Object == Filter && !s.at(i-1).is(to):
		return ask("Is that traffic from %s or to it? Please repeat the order with one of those words.", t.text)
	case e.Object == Address && e.Verb == Create && !strings.Contains(t.text, "/") && !slices.ContainsFunc(s, func(t token) bool { return t.says("lo") }):
		return &Question{Text: fmt.Sprintf("How long is the prefix of %s? Write it like %[1]s/24.", t.text), Unknown: t.text, slot: stop}
	case e.Object != Link && e.Object != Forwarding && !e.Prefix.IsValid():
		e.Prefix = t.prefix
	default:
		return ask("I do not see what %s is for there. Please give one change at a time.", t.text)
	}
	return nil
}

// complete checks that an edit says all it must. What is merely missing is a [*Question].
func (e *Edit) complete() error {
	needsPrefix := e.Object == Address || e.Object == Route
	switch {
	case needsPrefix && !e.Prefix.IsValid():
		return askFor(to, fmt.Sprintf("Which prefix is the %s for?", e.Object))
	case e.Interface == "" && (e.Object == Link && e.Peer == "" || e.Object == Address && e.Verb == Create):
		return askFor(dev, "On which interface?")
	case e.Object == Link && e.State == "" && e.MTU == 0:
		return askFor(mtu, "What should change: its state (up or down) or its MTU (a number)?")
	case e.Object == Forwarding && e.State == "":
		return askFor(to, "Should forwarding be enabled or disabled?")
	case e.Object == Route && e.Verb != Delete && e.Via.IsZero() && e.Interface == "" && !e.Blackhole:
		return askFor(via, "Through which next hop?")
	case e.Object == Route && e.Prefix != e.Prefix.Masked():
		return fmt.Errorf("the prefix %s has host bits set; its network is %s", e.Prefix, e.Prefix.Masked())
	case e.Object == Filter && e.Protocol == "" && e.Prefix == (netip.Prefix{}) && !e.Source.IsValid():
		return askFor(to, "Which traffic? Name a source, a destination or a protocol and port.")
	case e.Object == Filter && e.Source.IsValid() && e.Prefix.IsValid() && e.Source.Addr().Is4() != e.Prefix.Addr().Is4():
		return errors.New("the source and the destination are of different address families")
	}
	return nil
}
