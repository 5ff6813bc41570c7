package icon

import (
	"context"
	"maps"
	"slices"

	"github.com/tendril/tendril/internal/fan"
)

// A Link is a working control-plane adjacency of a node.
type Link struct {
	Interface, Neighbour string
}

type linkList struct{ Links []Link }

func (g *Gate) links(context.Context, string, nothing) (l linkList, _ error) {
	if g.config.Links != nil {
		l.Links = g.config.Links()
	}
	return l, nil
}

// A topology holds each node's links.
type topology map[string][]Link

// markCutOffs sets CutsOff on each step that, with the steps before it, would
// part some node from the others.
func (g *Gate) markCutOffs(ctx context.Context, steps []ReviewedStep) {
	if !slices.ContainsFunc(steps, func(s ReviewedStep) bool { return len(s.Impact.Downed) > 0 }) {
		return
	}
	t := g.explore(ctx)
	for i, s := range steps {
		if len(s.Impact.Downed) == 0 {
			continue
		}
		before := len(t.reach(s.Node))
		t[s.Node] = without(t[s.Node], s.Impact.Downed)
		if len(t.reach(s.Node)) < before {
			steps[i].CutsOff, steps[i].Risk = true, Critical
		}
	}
}

// lifelines returns the steps among entries whose undoing would cut this node
// off from another, or from any for "". An undo has no lease that would bring
// the node back.
func (g *Gate) lifelines(ctx context.Context, entries []entry, other string) map[stamp]bool {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return len(e.diff.Impact.Raised) == 0 })
	if len(entries) == 0 || other == g.self {
		return nil
	}
	t, needed := g.explore(ctx), map[stamp]bool{}
	before := t.reach(g.self)
	if other != "" && !before[other] {
		return nil // the order came by a way that the topology does not show
	}
	for _, e := range entries {
		links := t[g.self]
		t[g.self] = without(links, e.diff.Impact.Raised)
		if after := t.reach(g.self); other == "" && len(after) < len(before) || other != "" && !after[other] {
			t[g.self], needed[e.stamp] = links, true
		}
	}
	return needed
}

func without(links []Link, interfaces []string) []Link {
	return slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return slices.Contains(interfaces, l.Interface) })
}

// explore asks outwards from this node. One that does not answer offers no path.
func (g *Gate) explore(ctx context.Context) topology {
	t := topology{}
	for ring := []string{g.self}; len(ring) > 0; {
		found := fan.Out(ring, func(node string) linkList {
			list, _ := insist(ctx, opLinks, g.config.Peers.Client(node), nothing{}, heartbeatTimeout)
			return list
		})
		next := map[string]bool{}
		for i, node := range ring {
			t[node] = found[i].Links
			for _, l := range found[i].Links {
				next[l.Neighbour] = true
			}
		}
		maps.DeleteFunc(next, func(node string, _ bool) bool { _, asked := t[node]; return asked })
		ring = slices.Collect(maps.Keys(next))
	}
	return t
}

// reach returns the nodes that can be reached over links that both ends have.
func (t topology) reach(from string) map[string]bool {
	seen := map[string]bool{from: true}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		back := func(l Link) bool { return l.Neighbour == queue[0] }
		for _, l := range t[queue[0]] {
			if !seen[l.Neighbour] && slices.ContainsFunc(t[l.Neighbour], back) {
				seen[l.Neighbour], queue = true, append(queue, l.Neighbour)
			}
		}
	}
	return seen
}
