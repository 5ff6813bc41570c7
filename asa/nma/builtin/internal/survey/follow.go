package survey

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/tools/linux"
)

// A Path is the way that one packet takes.
type Path struct {
	// Packet has the source address that the first router chose.
	Packet linux.Packet
	Hops   []Hop
	// Beside names the routers on the other paths, where a route has several.
	Beside []string
	// Stop is what keeps the packet from arriving. If it is nil, the last hop
	// either takes the packet or sends it beyond the routers that can be read.
	Stop *Stop
}

// A Hop is what one router does with a packet.
type Hop struct {
	Node string
	linux.Decision
	// Far is the port that the packet goes to next, as far as it is known.
	Far Port
}

// Out returns the port that the packet leaves by.
func (h Hop) Out() Port { return Port{h.Node, h.Link} }

// Last returns the last hop. Every path has one.
func (p Path) Last() Hop { return p.Hops[len(p.Hops)-1] }

// Next returns the address that a hop of the path sends the packet to.
func (p Path) Next(h Hop) netip.Addr { return cmp.Or(h.Via, p.Packet.To) }

// Nodes returns the names of the routers on the path, in order.
func (p Path) Nodes() []string {
	nodes := make([]string, len(p.Hops))
	for i, h := range p.Hops {
		nodes[i] = h.Node
	}
	return nodes
}

func (p Path) String() string { return strings.Join(p.Nodes(), " → ") }

// A Stop is the place and reason at which a packet is lost.
type Stop struct {
	Kind StopKind
	// Port is where; its Link is empty if the router itself stops the packet.
	Port
	Text string

	// What else is known, where it applies.
	Far    Port
	Addr   netip.Addr
	Object linux.Object
	Size   int
	// Unfit is set for a wire that may carry packets now, but is not to be relied on.
	Unfit bool
}

// A StopKind is a way to lose a packet.
type StopKind int

// The kinds of stop.
const (
	Dropped      StopKind = iota + 1 // the last hop's decision says why
	Loop                             // the last hop sends it to a router that it has passed
	LinkDown                         // Port is set down
	BadWire                          // the wire has no carrier, or probes condemned it
	NoAnswer                         // nobody on the wire has Addr
	BadNeighbour                     // Object is the entry
	Duplicate                        // Port and Far both have Addr
	Impaired                         // Object is the queueing discipline, or what drops ARP or neighbour discovery
	Narrow                           // Port's MTU is below Size
	Astray                           // the packet takes a way that it should not
)

// Partial reports whether a small probe may get past the stop.
func (s *Stop) Partial() bool {
	return s.Unfit || s.Kind == Duplicate || s.Kind == Impaired || s.Kind == Narrow || s.Kind == Astray
}

// Follow takes a packet from a node to wherever it ends. Where a route has
// several paths it tries each, and returns one that fails if any does.
func (v View) Follow(node string, p linux.Packet) Path {
	return v.follow(Path{Packet: p}, Port{node, p.In}, map[Port]bool{})
}

// follow continues a path at a port. From those in cleared, the packet is known to arrive.
func (v View) follow(path Path, at Port, cleared map[Port]bool) Path {
	p := path.Packet
	p.In = at.Link
	if at.Link != "" {
		p.In = cmp.Or(v.Link(at).Master, at.Link)
	}
	d := v.Of(at.Node).Lookup(p)
	path.Packet.From = cmp.Or(p.From, d.Source)
	if d.Drop != "" || d.Local {
		path.Hops = append(slices.Clip(path.Hops), Hop{Node: at.Node, Decision: d})
		if d.Drop != "" {
			path.Stop = &Stop{Kind: Dropped, Port: Port{Node: at.Node}, Text: dropText(at.Node, d, path.Packet)}
		}
		return path
	}
	var first Path
	for _, way := range ways(d) {
		hop := Hop{Node: at.Node, Decision: way}
		branch := path
		hop.Far, branch.Stop = v.cross(hop.Out(), path.Next(hop), p)
		branch.Hops = append(slices.Clip(path.Hops), hop)
		switch {
		case branch.Stop != nil || hop.Far.Link == "" || cleared[hop.Far]:
		case slices.Contains(branch.Nodes(), hop.Far.Node) && !has(v.Of(hop.Far.Node), p.To):
			branch.Stop = &Stop{Kind: Loop, Port: Port{Node: at.Node},
				Text: fmt.Sprintf("%s sends it back to %s by the route %s, so it loops", at.Node, hop.Far.Node, d.Route)}
		case len(branch.Hops) < maxHops:
			branch = v.follow(branch, hop.Far, cleared)
		default:
			branch.Stop = &Stop{Kind: Loop, Port: Port{Node: at.Node}, Text: "its hop limit runs out on " + at.Node}
		}
		if branch.Stop != nil {
			return branch
		}
		if first.Hops == nil {
			first = branch
		} else {
			first.Beside = slices.Concat(first.Beside, branch.Nodes()[len(path.Hops)+1:], branch.Beside)
		}
	}
	cleared[at] = true
	return first
}

// maxHops is the largest hop limit that a packet can have.
const maxHops = 255

// ways returns one decision for each live path of the route that d chose.
func ways(d linux.Decision) []linux.Decision {
	all := []linux.Decision{d}
	for _, h := range d.Route.Multipath {
		if !h.Dead && (h.Link != d.Link || h.Via != d.Via) {
			other := d
			other.Link, other.Via = h.Link, h.Via
			all = append(all, other)
		}
	}
	return all
}

func dropText(node string, d linux.Decision, p linux.Packet) string {
	switch {
	case d.Drop == linux.NoRoute:
		return fmt.Sprintf("%s has no route to %s", node, p.To)
	case d.Drop == linux.BadSource && !p.From.IsValid():
		return node + " has no address to send from"
	case d.Drop == linux.BadSource:
		return fmt.Sprintf("%s refuses the source address %s", node, p.From)
	}
	return fmt.Sprintf("on %s it is %s", node, d)
}
