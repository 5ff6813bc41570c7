package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

var routedKinds = []string{
	"bgp neighbour's AS", "ospf area", "bgp advertisement", "ospf blocked", "bgp blocked", "ospf advertisement", "bgp own AS",
	"ospf timers", "bgp shutdown", "ospf passive", "bgp hijack", "bgp neighbour missing", "bgp policy", "ospf link missing",
}

// Routed returns the scenario of a seed for routers that run FRR. They form a
// tree of 3 to 5, so that the daemons cannot route around the one fault. Seeds
// take the kinds of fault in turn.
func Routed(seed uint64) Scenario {
	rng := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // the point is to repeat
	n := &network{rng: rng, ipv6: rng.IntN(2) == 0, plan: &topology.Topology{Name: "routed"}}
	n.populate(3 + rng.IntN(3))
	for i := 1; i < len(n.names); i++ {
		n.join(i, rng.IntN(i), true)
	}
	n.route()
	kind := routedKinds[seed%uint64(len(routedKinds))]
	protocol, _, _ := strings.Cut(kind, " ")
	_ = n.plan.UseFRR(protocol) // it knows both
	from, to := n.farApart()
	s := n.scenario(from, to)
	way := n.path(from, to)
	s.Faults = []Fault{n.routedFault(kind, way[1+rng.IntN(len(way)-1)], to)}
	return s
}

// routedFault returns a fault at a port on the way to a router, or on that router.
func (n *network) routedFault(kind string, out *port, to int) Fault {
	f := Fault{Kind: kind, Node: n.names[out.router]}
	bgp := func(router int) string { return fmt.Sprint("router bgp ", 65001+router) }
	family, ip, ospf, link := "address-family ipv4 unicast", "ip", "ip ospf ", "interface "+out.name
	if n.ipv6 {
		family, ip, ospf = "address-family ipv6 unicast", "ipv6", "ipv6 ospf6 "
	}
	neighbour, prefix := "neighbor "+out.far.address.Addr().String(), host(n.loopback(to)).String()
	block := func(protocol linux.Protocol, port uint16) {
		for _, hook := range []linux.Hook{linux.Input, linux.Output} {
			f.Actions = append(f.Actions, linux.Put(linux.Block(hook, netip.Prefix{}, netip.Prefix{}, protocol, port)))
		}
	}
	switch kind {
	case "bgp neighbour's AS":
		f.FRR = []string{bgp(out.router), neighbour + " remote-as 64999"}
	case "bgp own AS":
		config := strings.Split(strings.TrimSpace(n.plan.Nodes[out.router].FRR), "\n")
		f.FRR = slices.Concat([]string{"no " + bgp(out.router), "router bgp 64999"}, config[2:])
	case "bgp advertisement":
		f.Node, f.FRR = n.names[to], []string{bgp(to), family, "no network " + prefix}
	case "bgp shutdown":
		f.FRR = []string{bgp(out.router), neighbour + " shutdown"}
	case "bgp neighbour missing":
		f.FRR = []string{bgp(out.router), "no " + neighbour}
	case "bgp hijack":
		f.FRR = []string{ip + " route " + prefix + " blackhole", bgp(out.router), family, "network " + prefix}
	case "bgp policy":
		f.FRR = []string{ip + " prefix-list NONE seq 5 deny any", bgp(out.router), family, neighbour + " prefix-list NONE in"}
	case "bgp blocked":
		block(linux.TCP, 179)
	case "ospf blocked":
		block("ospf", 0)
	case "ospf area":
		f.FRR = []string{link, "no " + ospf + "area 0", ospf + "area 7"}
	case "ospf advertisement":
		f.Node, f.FRR = n.names[to], []string{"interface lo", "no " + ospf + "area 0"}
	case "ospf link missing":
		f.FRR = []string{link, "no " + ospf + "area 0"}
	case "ospf timers":
		f.FRR = []string{link, ospf + "hello-interval 3"}
	case "ospf passive":
		f.FRR = []string{link, ospf + "passive"}
	}
	return f
}

// TryRouted is [Scenario.Try] for a scenario of [Routed], which needs real daemons.
func (s Scenario) TryRouted(ctx context.Context, lab *testnet.Namespaces) (Result, error) {
	return s.try(ctx, lab.Lab, func(ctx context.Context) error {
		for _, f := range s.Faults {
			args := []string{"vtysh", "-c", "configure terminal"}
			for _, command := range f.FRR {
				args = append(args, "-c", command)
			}
			if output, err := lab.Output(ctx, f.Node, args...); err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
		}
		// A session that hears nothing lives on until its timer runs out.
		for deadline := time.Now().Add(time.Minute); s.pings(ctx, lab.Lab); {
			if time.Now().After(deadline) || wait.For(ctx, 100*time.Millisecond) != nil {
				return fmt.Errorf("the traffic flows in spite of %s", s.Faults[0].Kind)
			}
		}
		return nil
	})
}
