package diagnosis

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A peering is a routing session that two routers have, or that one of them expects.
type peering struct {
	protocol frr.Protocol
	ends     [2]speaker // the second has no node if it cannot be read
	cures    map[bool]cure
}

// A speaker is one end of a peering. Its port has no link if the other end is further away.
type speaker struct {
	survey.Port
	addr    netip.Addr  // where the other end reaches it, if that is known
	session frr.Session // its State is empty if the daemon knows of none
}

func (p *peering) String() string {
	return fmt.Sprintf("the %s session between %s and %s", p.protocol.Title(), p.ends[0].Node, cmp.Or(p.ends[1].Node, p.ends[0].session.Peer))
}

func (p *peering) up() bool {
	return p.ends[0].session.Up && (p.ends[1].session.Up || p.ends[1].Node == "")
}

// beyond returns the other end's node, or "" if node is neither end.
func (p *peering) beyond(node string) string {
	for i, end := range p.ends {
		if end.Node == node {
			return p.ends[1-i].Node
		}
	}
	return ""
}

// carries reports whether the peering is one for routes of a family.
func (p *peering) carries(ipv6 bool) bool {
	return p.protocol != frr.BGP || slices.ContainsFunc(p.ends[:], func(end speaker) bool {
		return ipv6 && end.session.IPv6 || !ipv6 && end.session.IPv4 || end.addr.IsValid() && end.addr.Is6() == ipv6
	})
}

// states says how the session stands at each end.
func (p *peering) states() (lines []string) {
	for _, end := range p.ends {
		if end.session.State != "" {
			lines = append(lines, fmt.Sprintf("%s has %s", end.Node, end.session))
		} else if end.Node != "" {
			lines = append(lines, fmt.Sprintf("%s has no such %s neighbour", end.Node, p.protocol.Title()))
		}
	}
	return lines
}

// establish returns the cure that lets routes of a family pass a peering.
func (d *daemons) establish(p *peering, ipv6 bool) cure {
	if c, ok := p.cures[ipv6]; ok {
		return c
	}
	c := d.examine(p, ipv6)
	for i, step := range c.steps {
		c.steps[i].fault.Evidence = slices.Concat(p.states(), step.fault.Evidence)
	}
	for i := range c.obstacles {
		c.obstacles[i].Evidence = p.states()
	}
	if !p.up() || len(c.steps) > 0 {
		c.sessions = append(c.sessions, p)
	}
	p.cures[ipv6] = c
	return c
}

func (d *daemons) examine(p *peering, ipv6 bool) (c cure) {
	for _, end := range p.ends {
		if end.Node != "" {
			c = c.plus(d.stopped(p.protocol, end.Node))
		}
	}
	if len(c.obstacles) > 0 {
		return c
	}
	c, wasBlocked := d.connect(p)
	switch {
	case p.ends[1].Node == "":
	case p.protocol == frr.BGP:
		c = c.plus(d.agreeBGP(p, ipv6))
	case !p.up():
		c = c.plus(d.agreeOSPF(p))
	}
	if p.up() || wasBlocked || len(c.steps)+len(c.obstacles) > 0 {
		return c
	}
	// The model sees nothing wrong, so whatever has changed about the session is suspect.
	for _, end := range p.ends {
		if end.Node != "" {
			c = c.plus(d.suspects(p, end))
		}
	}
	if d.guessed = d.guessed || len(c.steps) > 0; len(c.steps)+len(c.obstacles) > 0 {
		return c
	}
	if p.ends[0].session.Authenticated {
		return obstacle(p.ends[0].Node, "%s is down, perhaps because its passwords differ; I cannot read them", p)
	}
	return obstacle(p.ends[0].Node, "%s is down, and I see nothing wrong with it; it may be about to come up", p)
}

func (d *daemons) suspects(p *peering, end speaker) cure {
	c := d.revert(end.Node, func(s frr.Statement) bool {
		if p.protocol == frr.BGP {
			return s.Peer() == end.session.Peer || s.Peer() == "" && s.Under == frr.UnderBGP
		}
		return s.Under == frr.UnderInterface(end.Link) || s.Under == p.protocol.Router()
	}, fmt.Sprintf("probably a change to FRR on %s keeps %s down", end.Node, p))
	for _, change := range d.v.Router(end.Node).Drift {
		if f, ok := change.After.(linux.Filter); ok && change.Before == nil && f.Verdict != "accept" && d.v.Of(end.Node).Find(f.Key()) != nil {
			step := stepOf(end.Node, f, nil)
			step.Restores, step.fault = true, Fault{Node: end.Node, Cause: fmt.Sprintf("probably the filter %q on %s blocks %s", f, end.Node, p)}
			c.steps = append(c.steps, step)
		}
	}
	return c
}

// connect returns the cure that lets a peering's own packets through, and
// reports whether they are lost as things stand.
func (d *daemons) connect(p *peering) (c cure, blocked bool) {
	const bgpPort = 179 // RFC 4271 §8.2.1
	a, b := p.ends[0], p.ends[1]
	if a.Link != "" {
		blocked = d.v.Now().Carries(a.Port, b.Port) != nil
		if stop := d.v.Carries(a.Port, b.Port); stop != nil && stop.Kind == survey.BadWire {
			return obstacle(stop.Node, "%s", stop.Text), true
		}
	}
	baseline := d.v.Baseline()
	scope := Scope{good: &baseline}
	for i, end := range p.ends {
		far := p.ends[1-i]
		f := Flow{From: end.Node, Packet: linux.Packet{From: end.addr, To: far.addr, Protocol: "ospf"}, owner: far.Node}
		if p.protocol == frr.BGP {
			f.Protocol, f.Port = linux.TCP, bgpPort
			f = withPorts(f)
		}
		if end.Node != "" && far.addr.IsGlobalUnicast() && (!p.up() || !f.works(d.v.Lenient())) {
			scope.Flows, blocked = append(scope.Flows, f), blocked || !f.works(d.v.Now())
		}
	}
	steps, _, beyond := scope.repair(d.v)
	for _, trip := range beyond {
		c = c.plus(obstacle(trip.stop().Node, "%s is blocked: %s", p, trip.stop().Text))
	}
	for _, step := range steps {
		route, isRoute := step.Change.Object().(linux.Route)
		switch {
		case step.byDaemon() && p.protocol == frr.BGP && a.Link == "": // it peers over what OSPF has learnt
			to := map[bool]netip.Addr{true: a.addr, false: b.addr}[route.Destination.Contains(a.addr)]
			c = c.plus(d.bring(step, to, protocolsFor(to)[:1]))
		case step.byDaemon():
		case isRoute && !step.Restores:
			return obstacle(step.Node, "%s is blocked: %s", p, scope.Flows[0].Trip(d.v)), true
		default:
			step.fault = Fault{Node: step.Node, Cause: fmt.Sprintf("%s is blocked: %s", p, causeOf(d.v, step))}
			if record := recordOf(d.v.Router(step.Node), step); record != "" {
				step.fault.Evidence = []string{record}
			}
			c.steps = append(c.steps, step)
		}
	}
	return c, blocked
}

// drain returns the cure that has the daemons prefer any other way to the one out of a port.
func (d *daemons) drain(out survey.Port, fault Fault) (c cure) {
	const highestCost = "65535" // RFC 6987 §2
	for _, p := range d.peerings {
		for i, end := range p.ends {
			switch {
			case p.protocol == frr.BGP && end.Port == out && end.session.State != "":
				shut := frr.Statement{Under: frr.UnderBGP, Line: "neighbor " + end.session.Peer + " shutdown"}
				c = c.plus(d.configure(end.Node, frr.Change{After: shut}, ""))
			case p.protocol != frr.BGP && (end.Port == out || p.ends[1-i].Port == out):
				was, _ := d.v.Routing(end.Node).Config.Find(frr.UnderInterface(end.Link), p.protocol.OnLink("cost"))
				costly := frr.Statement{Under: frr.UnderInterface(end.Link), Line: p.protocol.OnLink("cost " + highestCost)}
				c = c.plus(d.configure(end.Node, frr.Change{Before: was, After: costly}, ""))
			}
		}
	}
	for i := range c.steps {
		c.steps[i].fault = fault
	}
	return c
}

// checks returns the checks that see a cure's sessions come up.
func (c cure) checks() (checks []Check) {
	for _, p := range c.sessions {
		for i, end := range p.ends {
			if end.Node != "" && (i == 0 || p.protocol == frr.BGP) {
				checks = append(checks, Check{end.Node, frr.Hurry(end.session), "give " + p.String() + " a start"})
			}
		}
	}
	for _, p := range c.sessions {
		checks = append(checks, Check{p.ends[0].Node, frr.CheckUp(p.ends[0].session), "see that " + p.String() + " is up"})
	}
	return checks
}
