package diagnosis

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
)

// bgpPeerings pairs the neighbours that each router has, or had at its baseline.
func (d *daemons) bgpPeerings() (all []*peering) {
	for _, node := range d.nodes {
		r := d.v.Routing(node)
		sessions := slices.DeleteFunc(slices.Clone(r.Sessions), func(s frr.Session) bool { return s.Protocol != frr.BGP })
		for _, c := range r.Drift {
			peer := c.Before.Peer()
			if strings.Contains(c.Before.Line, " remote-as ") && !slices.ContainsFunc(sessions, func(s frr.Session) bool { return s.Peer == peer }) {
				sessions = append(sessions, frr.Session{Protocol: frr.BGP, Peer: peer})
			}
		}
		for _, session := range sessions {
			near, far := d.bgpEnds(node, session)
			i := slices.IndexFunc(all, func(p *peering) bool {
				return far.Node != "" && p.ends[0].Port == far.Port && p.ends[1].Port == near.Port && p.ends[1].addr.Is6() == far.addr.Is6() &&
					p.ends[1].addr.IsValid() == far.addr.IsValid() && p.ends[1].session.State == ""
			})
			if i < 0 {
				all = append(all, &peering{frr.BGP, [2]speaker{near, far}, map[bool]cure{}})
			} else {
				all[i].ends[1].session, all[i].ends[0].addr = session, far.addr
			}
		}
	}
	return all
}

// bgpEnds finds the two ends of one router's session, and what the far end would call it.
func (d *daemons) bgpEnds(node string, session frr.Session) (near, far speaker) {
	near = speaker{Port: survey.Port{Node: node}, session: session}
	far.session.Protocol = frr.BGP
	addr, err := netip.ParseAddr(session.Peer)
	if err != nil { // a session over link-local addresses is named by its link
		near.Link = session.Peer
		if ends := d.v.Wired(near.Port); len(ends) == 1 && ends[0].Link != "" {
			far.Port, far.session.Peer = ends[0], ends[0].Link
		}
		return near, far
	}
	far.addr = addr
	own, direct := attachment(d.v.Baseline(), node, addr)
	if direct {
		near.Link, near.addr, far.session.Peer = own.Link, own.Prefix.Addr(), own.Prefix.Addr().String()
	}
	if owner := d.v.Owner(addr); owner != nil && d.v.Routing(owner.Name).Runs(frr.BGP) {
		far.Node = owner.Name
		if theirs, _ := attachment(d.v.Baseline(), owner.Name, addr); direct {
			far.Link = theirs.Link
		}
	}
	return near, far
}

// agreeBGP returns the cure that makes each end's configuration fit the other's.
func (d *daemons) agreeBGP(p *peering, ipv6 bool) (c cure) {
	for i, near := range p.ends {
		far, r, peer := p.ends[1-i], d.v.Routing(near.Node), near.session.Peer
		activate := frr.Statement{Under: frr.UnderFamily(ipv6), Line: "neighbor " + peer + " activate"}
		if near.session.State == "" {
			c = c.plus(d.addNeighbour(near, far, activate, ipv6))
			continue
		}
		if !p.up() {
			c = c.plus(d.agreeOnAS(near, far))
		}
		for _, line := range []string{"bgp shutdown", "neighbor " + peer + " shutdown", "neighbor " + groupOf(r.Config, peer) + " shutdown"} {
			if shut, ok := r.Config.Find(frr.UnderBGP, line); ok {
				c = c.plus(d.configure(near.Node, frr.Change{Before: shut}, "%s is shut down on %s", p, near.Node))
			}
		}
		if ipv6 && !near.session.IPv6 || !ipv6 && !near.session.IPv4 {
			change := frr.Change{After: activate}
			if off, ok := r.Config.Find(activate.Under, "no "+activate.Line); ok {
				change = frr.Change{Before: off}
			}
			c = c.plus(d.configure(near.Node, change, "%s has not activated its BGP neighbour %s (%s) for %s", near.Node, peer, far.Node, familyName(ipv6)))
		}
		if near.session.Authenticated && !far.session.Authenticated && far.session.State != "" {
			c = c.plus(obstacle(near.Node, "%s has a password on %s and none on %s, and I do not change passwords", p, near.Node, far.Node))
		}
	}
	return c
}

func familyName(ipv6 bool) string { return map[bool]string{false: "IPv4", true: "IPv6"}[ipv6] }

func groupOf(c frr.Config, peer string) string {
	return cmp.Or(c.Value(frr.UnderBGP, "neighbor "+peer+" peer-group"), c.Value(frr.UnderBGP, "neighbor "+peer+" interface peer-group"), peer)
}

// remoteAS returns the statement that gives a neighbour's AS, and that AS.
func remoteAS(c frr.Config, peer string) (frr.Statement, string) {
	for _, name := range []string{peer, peer + " interface", groupOf(c, peer)} {
		words := "neighbor " + name + " remote-as"
		if s, ok := c.Find(frr.UnderBGP, words); ok {
			return s, c.Value(frr.UnderBGP, words)
		}
	}
	return frr.Statement{}, ""
}

func (d *daemons) addNeighbour(near, far speaker, activate frr.Statement, ipv6 bool) cure {
	peer, config := near.session.Peer, d.v.Routing(near.Node).Config
	cause := fmt.Sprintf("%s does not have %s as a BGP neighbour", near.Node, far.Node)
	if peer == "" {
		return obstacle(near.Node, "%s", cause)
	}
	if c := d.revert(near.Node, func(s frr.Statement) bool { return s.Peer() == peer }, cause); len(c.steps)+len(c.obstacles) > 0 {
		return c
	}
	if !far.addr.IsValid() {
		peer += " interface"
	}
	line := fmt.Sprintf("neighbor %s remote-as %s", peer, d.v.Routing(far.Node).Config.Value("", frr.UnderBGP))
	c := d.configure(near.Node, frr.Change{After: frr.Statement{Under: frr.UnderBGP, Line: line}}, "%s", cause)
	if _, explicit := config.Find(frr.UnderBGP, "no bgp default ipv4-unicast"); explicit || ipv6 {
		c = c.plus(d.configure(near.Node, frr.Change{After: activate}, "%s", cause))
	}
	return c
}

// agreeOnAS returns the cure for a router that expects another AS than its neighbour has (RFC 4271 §6.2).
func (d *daemons) agreeOnAS(near, far speaker) cure {
	ours, theirs := d.v.Routing(near.Node), d.v.Routing(far.Node)
	statement, expected := remoteAS(ours.Config, near.session.Peer)
	own, actual := ours.Config.Value("", frr.UnderBGP), theirs.Config.Value("", frr.UnderBGP)
	if far.session.LocalAS != 0 {
		actual = fmt.Sprint(far.session.LocalAS)
	}
	if expected == "" || expected == actual || expected == map[bool]string{true: "internal", false: "external"}[own == actual] {
		return cure{}
	}
	if meant := theirs.Baseline.Value("", frr.UnderBGP); expected == meant || slices.Contains(ours.Baseline, statement) && d.allExpect(far.Node, expected) {
		renumber := frr.Change{Before: frr.Statement{Line: frr.UnderBGP + " " + actual}, After: frr.Statement{Line: frr.UnderBGP + " " + expected}}
		return d.configure(far.Node, renumber, "BGP AS mismatch: %s runs as AS %s, but its neighbours expect AS %s", far.Node, actual, expected)
	}
	right := statement
	if right.Line = strings.TrimSuffix(statement.Line, expected) + actual; !slices.Contains(ours.Baseline, right) {
		// It may have said "external", or the like.
		if was, as := remoteAS(ours.Baseline, near.session.Peer); was.Key() == statement.Key() && as != expected && strings.HasSuffix(as, "ternal") {
			right = was
		}
	}
	return d.configure(near.Node, frr.Change{Before: statement, After: right},
		"BGP AS mismatch: %s expects AS %s of its neighbour %s, but %s is AS %s", near.Node, expected, near.session.Peer, far.Node, actual)
}

// allExpect reports whether a router has several BGP neighbours, and they all take it for one AS.
func (d *daemons) allExpect(node, as string) bool {
	n := 0
	for _, p := range d.peerings {
		for i, end := range p.ends {
			if p.protocol != frr.BGP || p.ends[1-i].Node != node || end.Node == "" {
				continue
			}
			if _, expected := remoteAS(d.v.Routing(end.Node).Config, end.session.Peer); expected != as {
				return false
			}
			n++
		}
	}
	return n > 1
}
