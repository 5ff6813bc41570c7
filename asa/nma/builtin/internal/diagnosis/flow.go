// Package diagnosis finds why traffic is lost, and the smallest change that
// brings it through.
//
// It keeps no list of symptoms. It follows each packet there and back through a
// [survey.View], and where one is lost it tries repairs on the view: first
// putting back what differs from the last state in which the traffic flowed,
// then removing whatever stops it, then routing around. It follows the packet on
// through the repaired view, so one fault does not hide the next, and at the
// end drops every step that the others make needless. Probes confirm what the
// model says and find what it cannot see. Nothing here changes a router.
package diagnosis

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A Flow is a packet that should get from a node to its destination, and be answered.
type Flow struct {
	From string
	linux.Packet
	// Avoid and Via name routers that it must not and must cross, both ways.
	Avoid, Via []string

	owner string // the router that should take it, if one is known
	exit  exit   // where it should leave the known routers, if it did before
	// pinned is set if host routes are what was asked for, even where daemons route.
	pinned bool
	// tolerant is set if it has no way but over a wire that flaps.
	tolerant bool
}

// An exit is where a packet leaves the routers that can be read.
type exit struct {
	node string
	next netip.Addr
}

func exitOf(p survey.Path) exit {
	if last := p.Last(); !last.Local {
		return exit{last.Node, p.Next(last)}
	}
	return exit{}
}

// Destination names the flow's destination, with its port and size.
func (f Flow) Destination() string {
	text := f.To.String()
	if f.Port != 0 {
		text += fmt.Sprintf(" on %s port %d", f.Protocol, f.Port)
	}
	if f.Size != 0 {
		text += fmt.Sprintf(" with %d bytes", f.Size)
	}
	return text
}

// A Trip is a flow's way there and back. Back is empty if the packet does not arrive.
type Trip struct{ There, Back survey.Path }

// last returns the leg on which the trip ends.
func (t Trip) last() survey.Path {
	if t.Back.Hops == nil {
		return t.There
	}
	return t.Back
}

func (t Trip) stop() *survey.Stop { return t.last().Stop }

func (t Trip) hops() []survey.Hop { return slices.Concat(t.There.Hops, t.Back.Hops) }

// forks reports whether the trip meets a route of several paths, of which a probe takes only one.
func (t Trip) forks() bool { return slices.ContainsFunc(t.hops(), forks) }

func forks(h survey.Hop) bool { return h.Route != nil && len(h.Route.Multipath) > 0 }

// nodes returns every router that the trip meets.
func (t Trip) nodes() []string {
	var nodes []string
	for _, h := range t.hops() {
		nodes = append(nodes, h.Node)
		if h.Far.Link != "" {
			nodes = append(nodes, h.Far.Node)
		}
	}
	if s := t.stop(); s != nil && s.Far.Link != "" {
		nodes = append(nodes, s.Node, s.Far.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// String tells the story of a trip.
func (t Trip) String() string {
	leg, what := t.last(), "the packet"
	if leg.Packet.Reply {
		what = "the reply"
	}
	if leg.Stop == nil {
		return fmt.Sprintf("the packet goes %s and the reply %s", t.There, t.Back)
	}
	if len(leg.Hops) == 1 {
		return fmt.Sprintf("%s to %s gets no further than %s: %s", what, leg.Packet.To, leg, leg.Stop.Text)
	}
	return fmt.Sprintf("%s to %s goes %s, and %s", what, leg.Packet.To, leg, leg.Stop.Text)
}

// Trip follows the flow through a view.
func (f Flow) Trip(v survey.View) (t Trip) {
	if f.tolerant {
		v = v.Tolerant()
	}
	t.There = v.Follow(f.From, f.Packet)
	if f.judge(v, &t.There, f.owner); t.There.Stop != nil {
		return t
	}
	last, answer := t.There.Last(), t.There.Packet.Answer()
	switch {
	case last.Local:
		t.Back = v.Follow(last.Node, answer)
	case f.owner != "":
		t.Back = v.Follow(f.owner, answer)
	default: // the answer is taken to come back where the packet left
		answer.In = last.Link
		t.Back = v.Follow(last.Node, answer)
	}
	f.judge(v, &t.Back, f.From)
	return t
}

func (f Flow) works(v survey.View) bool { return f.Trip(v).stop() == nil }

// judge gives a path a stop if it ends or passes where it should not.
func (f Flow) judge(v survey.View, p *survey.Path, owner string) {
	last := p.Last()
	astray := func(node, format string, args ...any) {
		p.Stop = &survey.Stop{Kind: survey.Astray, Port: survey.Port{Node: node}, Text: fmt.Sprintf(format, args...)}
	}
	nodes := p.Nodes()
	crossed := slices.Concat(nodes, p.Beside)
	if i := slices.IndexFunc(crossed, func(n string) bool { return slices.Contains(f.Avoid, n) }); i >= 0 {
		astray(crossed[i], "it crosses %s", crossed[i])
	}
	// Past a route of several paths, no router but the last is sure to be crossed.
	if fork := slices.IndexFunc(p.Hops, forks); fork >= 0 {
		nodes = append(nodes[:fork+1], last.Node)
	}
	missed := slices.IndexFunc(f.Via, func(n string) bool { return !slices.Contains(nodes, n) })
	switch {
	case p.Stop != nil:
	case last.Local && owner != "" && last.Node != owner:
		p.Stop = &survey.Stop{Kind: survey.Duplicate, Port: survey.Port{Node: last.Node}, Far: survey.Port{Node: owner}, Addr: p.Packet.To,
			Text: fmt.Sprintf("%s takes it as its own, though %s belongs to %s", last.Node, p.Packet.To, owner)}
	case !last.Local && f.strays(v, *p):
		astray(last.Node, "%s sends it to %s, where it did not go before", last.Node, p.Next(last))
	case missed >= 0:
		astray(last.Node, "it does not cross %s", f.Via[missed])
	}
}

// strays reports whether a path that leaves the known routers should not, or not there.
func (f Flow) strays(v survey.View, p survey.Path) bool {
	switch {
	case p.Packet.Reply:
		return f.exit == exit{} && f.owner != "" && v.Baseline().Follow(p.Hops[0].Node, p.Packet).Last().Local
	case f.exit != exit{}:
		return exitOf(p) != f.exit
	}
	return f.owner != "" && v.Baseline().Follow(f.From, f.Packet).Last().Local
}

// expect records where the flow ends in a view in which it works, and reports whether it does.
func (f *Flow) expect(v survey.View) bool {
	there := v.Follow(f.From, f.Packet)
	if there.Stop != nil {
		return false
	}
	tried := *f
	tried.exit, tried.owner = exitOf(there), there.Last().Node
	// An address that has moved belongs where it is now.
	if _, still := v.Now().Of(tried.owner).Owner(f.To); !still || v.Assigned(f.To) != "" {
		tried.owner = ownerOf(v.Survey, f.To)
	}
	if there.Last().Local && tried.owner != there.Last().Node {
		return false
	}
	tried.Avoid, tried.Via = nil, nil
	if !tried.works(v) {
		return false
	}
	f.owner, f.exit = tried.owner, tried.exit
	return true
}

func ownerOf(s *survey.Survey, addr netip.Addr) string {
	if r := s.Owner(addr); r != nil {
		return r.Name
	}
	return ""
}
