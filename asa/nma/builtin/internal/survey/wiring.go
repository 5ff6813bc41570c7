package survey

import (
	"cmp"
	"slices"

	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A Port is one link of one node. Link is empty if the node cannot be read.
type Port struct {
	Node string `json:"node"`
	Link string `json:"link,omitzero"`
}

func (p Port) String() string {
	if p.Link == "" {
		return p.Node
	}
	return p.Node + ":" + p.Link
}

// Compare orders ports by node, then by link.
func (p Port) Compare(q Port) int {
	return cmp.Or(cmp.Compare(p.Node, q.Node), cmp.Compare(p.Link, q.Link))
}

// Heard returns the far ends of a port's wire that the control plane hears
// now. They hold whatever is wrong with the addresses on it.
func (s *Survey) Heard(p Port) []Port {
	var names []string
	for _, a := range s.Router(p.Node).Adjacent {
		if a.Link == p.Link && !a.Lost {
			names = append(names, a.Node)
		}
	}
	s.Request(names...)
	return s.facing(p, names)
}

// Wired returns all the far ends of a port's wire: those that are heard, those
// that were, and those in one of its subnets. It may read every router.
func (s *Survey) Wired(p Port) []Port {
	near := s.Router(p.Node)
	all := s.All()
	var names []string
	var ends []Port
	for _, a := range near.Adjacent {
		if a.Link != p.Link {
			continue
		}
		if r := s.routers[a.Node]; r == nil || r.Err != nil {
			ends = append(ends, Port{Node: a.Node})
		} else {
			names = append(names, a.Node)
		}
	}
	ends = append(ends, s.facing(p, names)...)
	for _, far := range all {
		for _, l := range far.Now.Links {
			end := Port{far.Name, l.Name}
			// A link on which others are heard, but not this node, is another wire.
			elsewhere := slices.ContainsFunc(far.Adjacent, func(a nma.Adjacency) bool { return a.Link == l.Name && !a.Lost }) && near.hears(p.Link)
			if far != near && !elsewhere && !slices.Contains(ends, end) && shareSubnet(near, p.Link, far, l.Name) {
				ends = append(ends, end)
			}
		}
	}
	return ends
}

func (r *Router) hears(link string) bool {
	return slices.ContainsFunc(r.Adjacent, func(a nma.Adjacency) bool { return a.Link == link && !a.Lost })
}

// facing returns the named nodes' ends of a port's wire: their links in its
// subnet, which tells parallel links apart, or else those that hear its node.
func (s *Survey) facing(p Port, names []string) (ends []Port) {
	near := s.Router(p.Node)
	for _, name := range names {
		far := s.Router(name)
		var links, matching []Port
		for _, a := range far.Adjacent {
			if a.Node == p.Node {
				links = append(links, Port{name, a.Link})
			}
		}
		for _, l := range far.Now.Links {
			if shareSubnet(near, p.Link, far, l.Name) {
				matching = append(matching, Port{name, l.Name})
			}
		}
		switch {
		case far.Err != nil:
			ends = append(ends, Port{Node: name})
		case len(matching) > 0:
			ends = append(ends, matching...)
		default:
			ends = append(ends, links...)
		}
	}
	return ends
}

func shareSubnet(a *Router, aLink string, b *Router, bLink string) bool {
	if aLink == linux.Loopback || bLink == linux.Loopback {
		return false
	}
	for _, x := range a.Baseline.Addresses {
		for _, y := range b.Baseline.Addresses {
			if x.Link == aLink && y.Link == bLink && x.Scope == "" && x.Subnet().Contains(y.Prefix.Addr()) && y.Subnet().Contains(x.Prefix.Addr()) {
				return true
			}
		}
	}
	return false
}
