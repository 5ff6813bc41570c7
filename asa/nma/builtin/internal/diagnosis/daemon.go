package diagnosis

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A route that a routing daemon owns is never repaired in the kernel. The
// repair of the packet's path only says which routes the daemons must learn.
// This file follows each such route the other way, from where it is advertised
// and over one session after another, to find what keeps it from arriving.

// A cure is what it takes to get a route advertised, or over a session.
type cure struct {
	steps []Step
	// obstacles are the faults that no step can mend. With any, the cure is no use.
	obstacles []Fault
	// sessions are those that have yet to come up.
	sessions []*peering
}

func (c cure) plus(more cure) cure {
	c.steps = slices.Clip(c.steps)
	for _, step := range more.steps {
		if !slices.ContainsFunc(c.steps, step.same) {
			c.steps = append(c.steps, step)
		}
	}
	c.sessions = slices.Clip(c.sessions)
	for _, p := range more.sessions {
		if !slices.Contains(c.sessions, p) {
			c.sessions = append(c.sessions, p)
		}
	}
	c.obstacles = slices.Concat(c.obstacles, more.obstacles)
	return c
}

// cost prefers what needs no change, then what is put back, then what is new.
func (c cure) cost() int {
	const restoring, novel, impossible = 100, 1000, 1_000_000
	cost := len(c.sessions) + impossible*len(c.obstacles)
	for _, step := range c.steps {
		if cost += novel; step.Restores {
			cost -= novel - restoring
		}
	}
	return cost
}

func obstacle(node, format string, args ...any) cure {
	return cure{obstacles: []Fault{{Node: node, Cause: fmt.Sprintf(format, args...)}}}
}

// daemons is the routing daemons of a network, and the cures chosen for them so far.
type daemons struct {
	v        survey.View // after the steps in the kernels
	nodes    []string
	peerings []*peering
	chosen   cure
	guessed  bool // a step rests on a change alone, not on a model of its effect
}

func newDaemons(v survey.View) *daemons {
	d := &daemons{v: v}
	for _, r := range v.All() {
		d.nodes = append(d.nodes, r.Name)
	}
	v.ReadRouting(d.nodes...)
	d.peerings = slices.Concat(d.bgpPeerings(), d.ospfPeerings(frr.OSPF), d.ospfPeerings(frr.OSPF6))
	return d
}

// configure returns the cure of one change to a router's FRR.
func (d *daemons) configure(node string, change frr.Change, format string, args ...any) cure {
	step := Step{Node: node, Action: change.Action(), routing: change, fault: Fault{Node: node, Cause: fmt.Sprintf(format, args...)}}
	if err := change.Statement().Check(); err != nil {
		return obstacle(node, "%s; that is beyond what I can change in FRR", step.fault.Cause)
	}
	for _, c := range d.v.Routing(node).Drift {
		if c.Inverse() == change {
			step.Restores, step.fault.Evidence = true, []string{fmt.Sprintf("FRR on %s differs from its baseline: %s", node, c)}
		}
	}
	return cure{steps: []Step{step}}
}

// revert returns the cure that takes back some of a router's drift.
func (d *daemons) revert(node string, wanted func(frr.Statement) bool, cause string) (c cure) {
	for _, change := range d.v.Routing(node).Drift {
		if !wanted(change.Statement()) {
			continue
		}
		one := d.configure(node, change.Inverse(), "%s", cause)
		if change.Before.Line == "" { // what was added goes first, and the last of it first
			c = one.plus(c)
		} else {
			c = c.plus(one)
		}
	}
	return c
}

func protocolsFor(addr netip.Addr) []frr.Protocol {
	if addr.Is6() {
		return []frr.Protocol{frr.OSPF6, frr.BGP}
	}
	return []frr.Protocol{frr.OSPF, frr.BGP}
}

// learns reports whether a router's way to an address is a routing daemon's to find.
func learns(v survey.View, node string, addr netip.Addr) bool {
	if r := routed(v.Baseline(), node, linux.Packet{To: addr}).Route; r != nil && r.Destination.Bits() > 0 {
		return r.Origin.Daemon()
	}
	return slices.ContainsFunc(protocolsFor(addr), func(p frr.Protocol) bool {
		return v.Routing(node).Runs(p) && slices.ContainsFunc(v.All(), func(r *survey.Router) bool {
			_, ok := attachment(v, r.Name, addr)
			return ok && v.Routing(r.Name).Runs(p)
		})
	})
}

// attachment returns the address by which a router is on the subnet of addr.
func attachment(v survey.View, node string, addr netip.Addr) (linux.Address, bool) {
	addresses := survey.Global(v.Of(node))
	if i := slices.IndexFunc(addresses, func(a linux.Address) bool { return a.Subnet().Contains(addr) }); i >= 0 {
		return addresses[i], true
	}
	return linux.Address{}, false
}

// bring returns the cure that has the daemons make a step, for packets to addr.
func (d *daemons) bring(step Step, addr netip.Addr, protocols []frr.Protocol) (c cure) {
	if wrong, ok := step.Change.Before.(linux.Route); ok {
		c = d.withdraw(wrong.Destination, addr)
	}
	route, wanted := step.Change.After.(linux.Route)
	if !wanted || len(c.steps)+len(c.obstacles) > 0 {
		return c
	}
	isStatic := func(s frr.Statement) bool { return s.Under == "" && s.Prefix() == route.Destination }
	if c = d.revert(step.Node, isStatic, fmt.Sprintf("FRR on %s has lost its static route to %s", step.Node, route.Destination)); len(c.steps) > 0 {
		return c
	}
	found := false
	for _, p := range protocols {
		if way, ok := d.propagate(p, step, addr); ok && (!found || way.cost() < c.cost()) {
			c, found = way, true
		}
	}
	return c
}

// withdraw returns the cure for routers that announce or discard a prefix that is not theirs.
func (d *daemons) withdraw(prefix netip.Prefix, addr netip.Addr) (c cure) {
	var subnet netip.Prefix
	for _, node := range d.nodes {
		if a, ok := attachment(d.v, node, addr); ok {
			subnet = a.Subnet()
		}
	}
	for _, node := range d.nodes {
		r := d.v.Routing(node)
		if _, holds := attachment(d.v, node, addr); holds {
			continue
		}
		for _, s := range r.Config {
			if s.Prefix() != prefix || s.Under == frr.OSPF.Router() {
				continue
			}
			// A shorter prefix that has always been there is an aggregate, and meant.
			if slices.Contains(r.Baseline, s) && (!subnet.IsValid() || prefix.Bits() < subnet.Bits()) {
				continue
			}
			cause := "%s advertises %s in BGP, which is not its own"
			if s.Under == "" {
				cause = "FRR on %s has a wrong static route to %s"
			}
			c = c.plus(d.configure(node, frr.Change{Before: s}, cause, node, prefix))
		}
	}
	return c
}

// propagate finds the cheapest way for a protocol to bring a route to a step's router.
func (d *daemons) propagate(protocol frr.Protocol, step Step, addr netip.Addr) (cure, bool) {
	type label struct {
		node string
		cure cure
	}
	var open []label
	for _, node := range d.nodes {
		if a, ok := attachment(d.v, node, addr); ok && d.v.Routing(node).Runs(protocol) {
			c := d.advertise(protocol, node, a)
			// An aggregate or a default route came from elsewhere, and is taken to be there still.
			if route := step.Change.After.(linux.Route); step.Restores && route.Destination != a.Subnet() {
				c = d.revert(node, func(s frr.Statement) bool { return s.Prefix() == route.Destination }, fmt.Sprintf("%s no longer advertises %s", node, route.Destination))
			}
			open = append(open, label{node, cure{steps: d.chosen.steps}.plus(c)})
		}
	}
	for closed := map[string]bool{}; len(open) > 0; {
		slices.SortStableFunc(open, func(a, b label) int { return a.cure.cost() - b.cure.cost() })
		l := open[0]
		if open = open[1:]; l.node == step.Node {
			l.cure.steps = l.cure.steps[len(d.chosen.steps):]
			return l.cure, true
		} else if closed[l.node] {
			continue
		}
		closed[l.node] = true
		for _, p := range d.peerings {
			if far := p.beyond(l.node); p.protocol == protocol && far != "" && !closed[far] && p.carries(addr.Is6()) {
				open = append(open, label{far, l.cure.plus(d.establish(p, addr.Is6()))})
			}
		}
	}
	return cure{}, false
}

// advertise returns the cure that has a router advertise the subnet of one of its addresses.
func (d *daemons) advertise(protocol frr.Protocol, node string, a linux.Address) cure {
	r, subnet := d.v.Routing(node), a.Subnet()
	if c := d.stopped(protocol, node); len(c.obstacles) > 0 {
		return c
	}
	under, wanted := protocol.Router(), frr.Statement{}
	if protocol == frr.BGP {
		under = frr.UnderFamily(subnet.Addr().Is6())
		wanted = frr.Statement{Under: under, Line: "network " + subnet.String()}
	}
	advertises := func(c frr.Config) (frr.Statement, bool) {
		s, ok := c.Find(under, "redistribute connected")
		if !ok && protocol == frr.BGP {
			return c.Find(under, wanted.Line)
		} else if !ok {
			s, _ = areaOf(c, protocol, a.Link, a.Prefix.Addr())
		}
		return s, s.Line != ""
	}
	if _, ok := advertises(r.Config); ok {
		return cure{}
	}
	if was, ok := advertises(r.Baseline); ok {
		wanted = was
	} else if protocol != frr.BGP {
		wanted = joinArea(r.Config, protocol, a, homeArea(r.Config, protocol))
	}
	return d.configure(node, frr.Change{After: wanted}, "%s does not advertise %s in %s", node, subnet, protocol.Title())
}

// stopped returns an obstacle if a daemon that a protocol needs is not running.
func (d *daemons) stopped(protocol frr.Protocol, node string) cure {
	r := d.v.Routing(node)
	for _, daemon := range []frr.Daemon{protocol.Daemon(), frr.Zebra} {
		if slices.Contains(r.Stopped, daemon) {
			return obstacle(node, "FRR's %s is not running on %s, and I cannot start it", daemon, node)
		}
	}
	if _, ok := r.Config.Find("", protocol.Router()); !ok {
		return obstacle(node, "%s is no longer configured on %s", protocol.Title(), node)
	}
	return cure{}
}

// unfilter returns the cure that takes back what has changed in routing policy.
// It is for a route that is advertised, has sessions to pass, and does not arrive.
func (d *daemons) unfilter(addr netip.Addr) (c cure) {
	isPolicy := func(s frr.Statement) bool {
		text := s.String()
		if strings.Contains(text, map[bool]string{true: "ipv4 unicast", false: "ipv6 unicast"}[addr.Is6()]) {
			return false
		}
		return s.Prefix().Contains(addr) || slices.ContainsFunc([]string{"route-map", "-list", "policy", "redistribute", "next-hop-self", "reflector", "originate", "aggregate"},
			func(word string) bool { return strings.Contains(text, word) })
	}
	for _, node := range d.nodes {
		cause := fmt.Sprintf("probably a change of routing policy on %s holds back the route to %s", node, addr)
		// Taking a new map or list off its neighbour is enough.
		more := d.revert(node, func(s frr.Statement) bool { return isPolicy(s) && s.Peer() != "" }, cause)
		if len(more.steps) == 0 {
			more = d.revert(node, isPolicy, cause)
		}
		c = c.plus(more)
	}
	d.guessed = d.guessed || len(c.steps) > 0
	return c
}
