// Package faults makes random networks with random faults, and scores an
// agent's repair of them. One seed always gives the same [Scenario].
package faults

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/testnet/topology"
)

// A port is one end of a link, seen from its router.
type port struct {
	router, peer int
	name         string
	address      netip.Prefix
	far          *port
	core         bool // the network stays whole without this link
}

// A network is a ring with chords and spurs, with static routes along shortest paths.
type network struct {
	rng   *rand.Rand
	ipv6  bool
	names []string
	ports [][]*port
	// toward[a][b] is the port by which router a sends to router b.
	toward [][]*port
	plan   *topology.Topology
}

func newNetwork(rng *rand.Rand) *network {
	n := &network{rng: rng, ipv6: rng.IntN(3) == 0, plan: &topology.Topology{Name: "random"}}
	ring := 5 + rng.IntN(5)
	size := ring + rng.IntN(4)
	n.populate(size)
	for i := range ring {
		n.join(i, (i+1)%ring, true)
	}
	for range rng.IntN(3) {
		if a, b := rng.IntN(ring), rng.IntN(ring); a != b {
			n.join(a, b, true)
		}
	}
	for i := ring; i < size; i++ {
		n.join(i, rng.IntN(i), false)
	}
	n.route()
	return n
}

// populate names the routers, and gives each its loopback address.
func (n *network) populate(size int) {
	style := n.rng.IntN(3)
	cities := strings.Fields("oslo lima cairo delhi quito perth accra hanoi porto turin osaka dakar sofia")
	n.rng.Shuffle(len(cities), func(i, j int) { cities[i], cities[j] = cities[j], cities[i] })
	for i := range size {
		n.names = append(n.names, []string{fmt.Sprintf("r%d", i+1), fmt.Sprintf("core-%c", 'a'+i), cities[i]}[style])
		n.plan.Nodes = append(n.plan.Nodes, topology.Node{Name: n.names[i]})
		n.run(i, "ip address add %s dev lo", host(n.loopback(i)))
	}
	n.ports = make([][]*port, size)
}

func (n *network) run(router int, format string, args ...any) {
	node := &n.plan.Nodes[router]
	node.Setup = append(node.Setup, topology.Command{Args: strings.Fields(fmt.Sprintf(format, args...))})
}

func (n *network) loopback(router int) netip.Addr {
	if n.ipv6 {
		return netip.MustParseAddr(fmt.Sprintf("fd00::%x", router+1))
	}
	return netip.AddrFrom4([4]byte{10, 255, 0, byte(router + 1)})
}

func host(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

func (n *network) join(a, b int, core bool) {
	subnet := fmt.Sprintf("172.16.%d.%%d/%d", len(n.plan.Links), 24+5*n.rng.IntN(2))
	if n.ipv6 {
		subnet = fmt.Sprintf("fd01:%x::%%d/64", len(n.plan.Links)+1)
	}
	ends := [2]*port{{router: a, peer: b}, {router: b, peer: a}}
	for i, p := range ends {
		p.name, p.far, p.core = fmt.Sprintf("eth%d", len(n.ports[p.router])+1), ends[1-i], core
		p.address = netip.MustParsePrefix(fmt.Sprintf(subnet, i+1))
		n.ports[p.router] = append(n.ports[p.router], p)
		n.run(p.router, "ip address add %s dev %s", p.address, p.name)
	}
	n.plan.Links = append(n.plan.Links, topology.Link{
		A: topology.Endpoint{Node: n.names[a], Interface: ends[0].name}, B: topology.Endpoint{Node: n.names[b], Interface: ends[1].name}, MTU: 1500,
	})
}

// route gives every router a route to every loopback and link. Some get a
// default route too, so that a lost route does not always drop the packet.
func (n *network) route() {
	n.toward = make([][]*port, len(n.names))
	for from := range n.names {
		n.toward[from] = make([]*port, len(n.names))
		routed := map[netip.Prefix]bool{}
		for _, p := range n.ports[from] {
			routed[p.address.Masked()] = true
		}
		for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
			for _, p := range n.ports[queue[0]] {
				if p.peer == from || n.toward[from][p.peer] != nil {
					continue
				}
				first := n.toward[from][queue[0]]
				if first == nil {
					first = p
				}
				n.toward[from][p.peer], queue = first, append(queue, p.peer)
				n.run(from, "ip route add %s via %s", host(n.loopback(p.peer)), first.far.address.Addr())
				for _, q := range n.ports[p.peer] {
					if subnet := q.address.Masked(); !routed[subnet] {
						routed[subnet] = true
						n.run(from, "ip route add %s via %s", subnet, first.far.address.Addr())
					}
				}
			}
		}
		if n.rng.IntN(3) == 0 {
			n.run(from, "ip route add default via %s", pick(n.rng, n.ports[from]).far.address.Addr())
		}
	}
}

// path returns the ports by which a packet leaves each router on its way.
func (n *network) path(from, to int) (way []*port) {
	for at := from; at != to; at = way[len(way)-1].peer {
		way = append(way, n.toward[at][to])
	}
	return way
}

// farApart returns two routers with at least one between them.
func (n *network) farApart() (from, to int) {
	for {
		from, to = n.rng.IntN(len(n.names)), n.rng.IntN(len(n.names))
		if way := n.path(from, to); len(way) >= 2 && slices.ContainsFunc(way, func(p *port) bool { return p.core }) {
			return from, to
		}
	}
}

func pick[T any](rng *rand.Rand, items []T) T { return items[rng.IntN(len(items))] }
