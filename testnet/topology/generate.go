package topology

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"strconv"
	"strings"
)

var shapes = []string{"ring", "line", "grid", "clos"}

const (
	maxLength = 256 // an IPv6 packet crosses 255 links
	maxSpines = 64  // the /30s in a leaf's /24
	// Up to this many nodes, each has its own routes, which are easier to read
	// and to break. Past it, neighbouring destinations share a prefix.
	aggregateAbove = 32
	defaultTTL     = 64
)

// Generate makes "ring:N", "line:N", "grid:WxH" (routers r1, r2 and so on, row
// by row) or "clos:SxL" (leaf1 to leafL, then spine1 to spineS).
//
// The Nth router has 10.0.0.N on its loopback, and a link is a /30 out of
// 10.1.N.0/24, for the N of its first end. Static routes along shortest paths
// lead from every router to every address, unless the shape ends in "+bgp" or
// "+ospf"; see [Topology.UseFRR].
func Generate(shape string) (*Topology, error) {
	if bare, protocol, ok := strings.Cut(strings.ToLower(shape), "+"); ok {
		t, err := Generate(bare)
		if err != nil {
			return nil, err
		}
		return t, t.UseFRR(protocol)
	}
	kind, size, _ := strings.Cut(strings.ToLower(shape), ":")
	first, second, twoSizes := strings.Cut(size, "x")
	m, n := count(first), count(second)
	var g graph
	switch {
	case kind != "clos" && m+n > maxLength:
		return nil, fmt.Errorf("cannot generate %q: the ACP spans %d hops, so a line or ring, or a grid's two sides, may have %d nodes", shape, maxLength-1, maxLength)
	case kind == "line" && !twoSizes && m >= 1:
		g = grid(m, 1)
	case kind == "ring" && !twoSizes && m >= 3:
		g = grid(m, 1)
		g.edges = append(g.edges, [2]int{m - 1, 0})
	case kind == "grid" && m >= 1 && n >= 1 && m*n <= MaxNodes:
		g = grid(m, n)
	case kind == "clos" && m >= 1 && n >= 1 && m <= maxSpines && m+n <= MaxNodes && m*n <= MaxLinks:
		g = clos(m, n)
	default:
		return nil, fmt.Errorf("cannot generate %q: use line:N, ring:N (3 or more), grid:WxH or clos:SxL (up to %d spines), within %d nodes and %d links",
			shape, maxSpines, MaxNodes, MaxLinks)
	}
	return g.topology(kind), nil
}

// count returns zero for anything but a number of nodes that a lab can hold.
func count(text string) int {
	if n, err := strconv.Atoi(text); err == nil && n <= MaxNodes {
		return n
	}
	return 0
}

type graph struct {
	names []string
	edges [][2]int
}

func (g *graph) add(prefix string, n int) {
	for i := range n {
		g.names = append(g.names, prefix+strconv.Itoa(i+1))
	}
}

func grid(width, height int) (g graph) {
	g.add("r", width*height)
	// Routes prefer earlier links. Columns come first, so that whole rows,
	// whose addresses are adjacent, share a next hop.
	for i := range width * (height - 1) {
		g.edges = append(g.edges, [2]int{i, i + width})
	}
	for i := range width * height {
		if (i+1)%width != 0 {
			g.edges = append(g.edges, [2]int{i, i + 1})
		}
	}
	return g
}

func clos(spines, leaves int) (g graph) {
	g.add("leaf", leaves)
	g.add("spine", spines)
	for leaf := range leaves {
		for spine := range spines {
			g.edges = append(g.edges, [2]int{leaf, leaves + spine})
		}
	}
	return g
}

// hop is a neighbour and its address on the link to it.
type hop struct {
	node int
	via  netip.Addr
}

const loopbacks, linkBlocks = 10 << 24, 10<<24 | 1<<16

func loopback(node int) uint32  { return loopbacks + uint32(node+1) }
func linkBlock(node int) uint32 { return linkBlocks + uint32(node+1)<<8 }

func ipv4(n uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
}

func (n *Node) setup(format string, args ...any) {
	n.Setup = append(n.Setup, Command{Args: strings.Fields(fmt.Sprintf(format, args...))})
}

func (g graph) topology(name string) *Topology {
	t := &Topology{Name: name, Nodes: make([]Node, len(g.names))}
	for i, name := range g.names {
		t.Nodes[i].Name = name
		t.Nodes[i].setup("ip address add %s/32 dev lo", ipv4(loopback(i)))
		if len(g.names) > defaultTTL {
			t.Nodes[i].setup("sysctl net.ipv4.ip_default_ttl=255")
		}
	}
	hops := make([][]hop, len(g.names))
	subnets := make([]uint32, len(g.names))
	for _, edge := range g.edges {
		subnet := linkBlock(edge[0]) + 4*subnets[edge[0]]
		subnets[edge[0]]++
		var ends [2]Endpoint
		for side, node := range edge {
			own, other := ipv4(subnet+1+uint32(side)), ipv4(subnet+2-uint32(side))
			hops[node] = append(hops[node], hop{edge[1-side], other})
			ends[side] = Endpoint{Node: g.names[node], Interface: "eth" + strconv.Itoa(len(hops[node]))}
			t.Nodes[node].setup("ip address add %s/30 dev %s", own, ends[side].Interface)
		}
		t.Links = append(t.Links, Link{ends[0], ends[1], DefaultMTU})
	}
	for i := range t.Nodes {
		next := nextHops(hops, i)
		t.Nodes[i].route(next, loopback, 32)
		for to := range next {
			if subnets[to] == 0 {
				next[to] = netip.Addr{}
			}
		}
		t.Nodes[i].route(next, linkBlock, 24)
	}
	return t
}

// nextHops returns, for every other node, the first hop of a shortest path to it.
func nextHops(hops [][]hop, from int) []netip.Addr {
	next := make([]netip.Addr, len(hops))
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, h := range hops[queue[0]] {
			if h.node == from || next[h.node].IsValid() {
				continue
			}
			next[h.node] = next[queue[0]]
			if queue[0] == from {
				next[h.node] = h.via
			}
			queue = append(queue, h.node)
		}
	}
	return next
}

// route adds routes to the prefix of each node that has a next hop.
func (n *Node) route(next []netip.Addr, prefixOf func(node int) uint32, length int) {
	for to := 0; to < len(next); {
		run := 1
		for len(next) > aggregateAbove && to+run < len(next) && next[to+run] == next[to] {
			run++
		}
		// The largest aligned block of nodes that the run holds.
		shift := min(bits.TrailingZeros(uint(to+1)), bits.Len(uint(run))-1)
		if next[to].IsValid() {
			n.setup("ip route add %s/%d via %s", ipv4(prefixOf(to)), length-shift, next[to])
		}
		to += 1 << shift
	}
}
