package diagnosis

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// ospfPeerings returns a peering for each wire between two routers that run
// OSPF, if one end speaks it there or did, and neither was meant to be passive.
func (d *daemons) ospfPeerings(protocol frr.Protocol) (all []*peering) {
	for _, node := range d.nodes {
		if !d.v.Routing(node).Runs(protocol) {
			continue
		}
		for _, l := range d.v.Of(node).Links {
			near := survey.Port{Node: node, Link: l.Name}
			for _, far := range d.v.Wired(near) {
				if far.Link == "" || near.Compare(far) > 0 || !d.v.Routing(far.Node).Runs(protocol) {
					continue
				}
				p := &peering{protocol, [2]speaker{d.ospfEnd(protocol, near, far), d.ospfEnd(protocol, far, near)}, map[bool]cure{}}
				spoken, muted := false, false
				for _, end := range p.ends {
					r := d.v.Routing(end.Node)
					_, now := areaOf(r.Config, protocol, end.Link, end.addr)
					_, was := areaOf(r.Baseline, protocol, end.Link, end.addr)
					_, passive := r.Baseline.Find(frr.UnderInterface(end.Link), protocol.OnLink("passive"))
					spoken, muted = spoken || now+was != "", muted || passive
				}
				if spoken && (!muted || p.up()) {
					all = append(all, p)
				}
			}
		}
	}
	return all
}

func (d *daemons) ospfEnd(protocol frr.Protocol, near, far survey.Port) speaker {
	family := map[frr.Protocol]netip.Addr{frr.OSPF: netip.IPv4Unspecified(), frr.OSPF6: netip.IPv6Unspecified()}[protocol]
	end := speaker{Port: near, addr: addressOn(d.v.Baseline(), far, near, family), session: frr.Session{Protocol: protocol, Link: near.Link}}
	// On a LAN, only the far end's router ID tells which neighbour it is.
	id := d.v.Routing(far.Node).Config.Value(protocol.Router(), string(protocol)+" router-id")
	for _, s := range d.v.Routing(near.Node).Sessions {
		if s.Protocol == protocol && s.Link == near.Link && cmp.Or(id, s.Peer) == s.Peer && !end.session.Up {
			end.session = s
		}
	}
	return end
}

// areaOf returns the statement that puts a link in an area, and that area as a number.
func areaOf(c frr.Config, protocol frr.Protocol, link string, addr netip.Addr) (found frr.Statement, area string) {
	found, ok := c.Find(frr.UnderInterface(link), protocol.OnLink("area"))
	for _, s := range c {
		if !ok && s.Under == protocol.Router() && s.Prefix().Contains(addr) && s.Prefix().Bits() > found.Prefix().Bits() {
			found = s
		}
	}
	_, area, _ = strings.Cut(found.Line, " area ")
	if dotted, err := netip.ParseAddr(area); err == nil && dotted.Is4() {
		area = strconv.FormatUint(uint64(binary.BigEndian.Uint32(dotted.AsSlice())), 10)
	}
	return found, area
}

// homeArea returns the first area that a router is in, or else the backbone.
func homeArea(c frr.Config, protocol frr.Protocol) string {
	for _, s := range c {
		if _, area, ok := strings.Cut(s.Line, " area "); ok && (s.Under == protocol.Router() || strings.HasPrefix(s.Line, protocol.OnLink(""))) {
			return area
		}
	}
	return "0"
}

// joinArea returns a statement that puts an address's link in an area. FRR
// takes network statements or statements on links, but not both.
func joinArea(c frr.Config, protocol frr.Protocol, a linux.Address, area string) frr.Statement {
	if _, ok := c.Find(protocol.Router(), "network"); ok && a.Prefix.IsValid() {
		return frr.Statement{Under: protocol.Router(), Line: fmt.Sprintf("network %s area %s", a.Subnet(), area)}
	}
	return frr.Statement{Under: frr.UnderInterface(a.Link), Line: protocol.OnLink("area " + area)}
}

// agreeOSPF returns the cure for ends that drop each other's Hellos (RFC 2328 §8.2, §10.5).
func (d *daemons) agreeOSPF(p *peering) (c cure) {
	for _, end := range p.ends {
		if passive, ok := d.v.Routing(end.Node).Config.Find(frr.UnderInterface(end.Link), p.protocol.OnLink("passive")); ok {
			c = c.plus(d.configure(end.Node, frr.Change{Before: passive}, "%s is passive on %s, so it sends no Hellos", p.protocol.Title(), end.Port))
		}
	}
	c = c.plus(d.agreeOn(p, "area", func(config frr.Config, end speaker) (frr.Statement, string) {
		return areaOf(config, p.protocol, end.Link, end.addr)
	}))
	for _, setting := range []string{"hello-interval", "dead-interval", "network"} {
		c = c.plus(d.agreeOn(p, setting, func(config frr.Config, end speaker) (frr.Statement, string) {
			s, _ := config.Find(frr.UnderInterface(end.Link), p.protocol.OnLink(setting))
			return s, config.Value(s.Under, p.protocol.OnLink(setting))
		}))
	}
	return c
}

// agreeOn returns the cure that gives both ends one value of a setting. The
// end to change is the one that has left its baseline or, failing that, the one
// with no area, or with fewer sessions up, or outside the backbone.
func (d *daemons) agreeOn(p *peering, setting string, read func(frr.Config, speaker) (frr.Statement, string)) (c cure) {
	var statements, meant [2]frr.Statement
	var values, baseline [2]string
	var standing [2]int
	for i, end := range p.ends {
		r := d.v.Routing(end.Node)
		statements[i], values[i] = read(r.Config, end)
		meant[i], baseline[i] = read(r.Baseline, end)
		standing[i] = 2 * len(slices.DeleteFunc(slices.Clone(r.Sessions), func(s frr.Session) bool { return !s.Up }))
		if setting == "area" {
			standing[i] += map[string]int{"": -1000, "0": 1}[values[i]]
		}
	}
	if values[0] == values[1] && (values[0] != "" || setting != "area") {
		return c
	}
	cause := func(i int) string {
		if values[i] == "" && setting == "area" {
			return fmt.Sprintf("%s does not run %s on %s", p.ends[i].Node, p.protocol.Title(), p.ends[i].Link)
		}
		return fmt.Sprintf("%s %s mismatch: %s has %s, but %s has %s", p.protocol.Title(), setting,
			p.ends[i].Port, cmp.Or(values[i], "the default"), p.ends[1-i].Port, cmp.Or(values[1-i], "the default"))
	}
	for i, end := range p.ends {
		if baseline[0] == baseline[1] && values[i] != baseline[i] {
			c = c.plus(d.revert(end.Node, func(s frr.Statement) bool { return s.Key() == statements[i].Key() || s.Key() == meant[i].Key() }, cause(i)))
		}
	}
	if len(c.steps)+len(c.obstacles) > 0 {
		return c
	}
	i := 1
	if standing[0] < standing[1] {
		i = 0
	}
	end, change := p.ends[i], frr.Change{Before: statements[i]}
	switch {
	case setting == "area" && values[i] == "":
		a, _ := d.v.Of(end.Node).Owner(end.addr)
		a.Link = end.Link
		change.After = joinArea(d.v.Routing(end.Node).Config, p.protocol, a, values[1-i])
	case setting == "area":
		words, _, _ := strings.Cut(statements[i].Line, " area ")
		change.After = frr.Statement{Under: statements[i].Under, Line: words + " area " + values[1-i]}
	case values[1-i] != "":
		change.After = frr.Statement{Under: frr.UnderInterface(end.Link), Line: statements[1-i].Line}
	}
	return d.configure(end.Node, change, "%s", cause(i))
}
