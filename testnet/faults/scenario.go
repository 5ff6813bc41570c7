package faults

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/testnet/topology"
)

// A Scenario is a sound network, faults to put into it, and a complaint.
type Scenario struct {
	Topology *topology.Topology
	Faults   []Fault
	// The traffic that the faults are aimed at.
	From string
	To   netip.Addr
	// Asked is the node that gets the Complaint, which is in words.
	Asked, Complaint string
}

// A Fault is something done to one router behind Tendril's back.
type Fault struct {
	Kind, Node string
	Actions    []icon.Action
	// FRR holds commands for vtysh, in configuration mode.
	FRR []string
	// Cut is the port, as NODE:INTERFACE, of a cable to pull, and its far end.
	Cut [2]string
	// Subtle is set if the fault does harm although a ping gets through.
	Subtle bool
}

func (s Scenario) String() string {
	var faults []string
	for _, f := range s.Faults {
		faults = append(faults, f.Kind+" on "+f.Node)
	}
	return fmt.Sprintf("%s, %q, with %s", s.Topology.Size(), s.Complaint, strings.Join(faults, " and "))
}

// Random returns the scenario of a seed. It has 5 to 12 routers, IPv4 or IPv6,
// and one to three faults, each on another router of the traffic's path.
func Random(seed uint64) Scenario {
	rng := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // the point is to repeat
	n := newNetwork(rng)
	from, to := n.farApart()
	s := n.scenario(from, to)

	// The reply to the first router's loopback comes back by its own path.
	var sites []site
	for _, p := range n.path(from, to) {
		sites = append(sites, site{n, p, s.To, p.router != from, true})
	}
	for _, p := range n.path(to, from) {
		sites = append(sites, site{n, p, n.loopback(from), p.router != to, false})
	}
	severed := false
	for wanted, tries := pick(rng, []int{1, 1, 1, 2, 3}), 0; len(s.Faults) < wanted && tries < 100; tries++ {
		at, kind := pick(rng, sites), pick(rng, kinds)
		f, ok := at.fault(kind)
		severs := kind == "link down" || kind == "cable cut"
		// A second dead link could cut the control plane in two.
		if ok && (!severs || !severed) && !slices.ContainsFunc(s.Faults, func(other Fault) bool { return other.Node == f.Node }) {
			s.Faults, severed = append(s.Faults, f), severed || severs
		}
	}
	return s
}

// scenario returns a complaint about the traffic between two routers, with no fault yet.
func (n *network) scenario(from, to int) Scenario {
	s := Scenario{Topology: n.plan, From: n.names[from], To: n.loopback(to), Asked: pick(n.rng, n.names)}
	s.Complaint = fmt.Sprintf(pick(n.rng, complaints), s.From, pick(n.rng, []string{n.names[to], s.To.String()}))
	return s
}

var complaints = []string{
	"fix connectivity from %s to %s",
	"%s can't ping %s any more, please fix it",
	"Could you restore reachability between %s and %s?",
	"%[2]s is unreachable from %[1]s. Sort it out",
	"users on %s are seeing timeouts to %s; find out why and repair it",
	"get %s talking to %s again",
}

var kinds = []string{
	"link down", "cable cut", "missing address", "wrong address", "wrong mask", "duplicate address",
	"missing route", "wrong next hop", "looping route", "blackhole route", "policy rule", "forwarding off",
	"bad neighbour entry", "filter", "port filter", "small MTU",
}

// A site is a place for a fault: a port that packets for a destination leave by.
type site struct {
	*network
	out         *port
	destination netip.Addr
	transit     bool // the router forwards the packet, and does not send it
	outbound    bool // the packet is the request, and not the reply
}

// fault returns a fault of a kind, if the site can have one.
func (s site) fault(kind string) (f Fault, ok bool) {
	f = Fault{Kind: kind, Node: s.names[s.out.router]}
	own := linux.Address{Link: s.out.name, Prefix: s.out.address}
	next := s.out.far.address.Addr()
	route := linux.Route{Destination: host(s.destination)}
	do := func(actions ...icon.Action) { f.Actions = actions }
	ok = true
	switch kind {
	case "link down":
		do(linux.SetLinkUp(s.out.name, false))
		ok = s.out.core
	case "cable cut":
		f.Cut, ok = [2]string{f.Node + ":" + s.out.name, s.names[s.out.peer] + ":" + s.out.far.name}, s.out.core
	case "missing address":
		do(linux.Delete(own))
		ok = !s.ipv6 // IPv6 keeps its routes, and forwards without an address
	case "wrong address":
		f.Node, own = s.names[s.out.peer], linux.Address{Link: s.out.far.name, Prefix: s.out.far.address}
		do(linux.Delete(own), linux.AddAddress(own.Link, netip.PrefixFrom(next.Next().Next(), own.Prefix.Bits())))
	case "wrong mask":
		do(linux.Delete(own), linux.AddAddress(own.Link, host(own.Prefix.Addr())))
		ok = !s.ipv6
	case "duplicate address":
		do(linux.AddAddress(linux.Loopback, host(s.destination)))
		f.Subtle, ok = true, s.transit
	case "missing route":
		do(linux.Delete(route))
	case "wrong next hop":
		route.Via = next.Next().Next().Next()
		do(linux.Put(route))
	case "looping route":
		// Any neighbour that would send the packet straight back.
		i := slices.IndexFunc(s.ports[s.out.router], s.sendsBack)
		if ok = i >= 0; ok {
			route.Via = s.ports[s.out.router][i].far.address.Addr()
			do(linux.Put(route))
		}
	case "blackhole route":
		route.Type = pick(s.rng, []linux.RouteType{linux.Blackhole, linux.Unreachable, linux.Prohibit})
		do(linux.Put(route))
	case "policy rule":
		do(linux.Put(linux.Rule{Priority: 100, To: route.Destination, Action: "blackhole"}))
	case "forwarding off":
		do(linux.SetSysctl(map[bool]string{false: linux.Forwarding4, true: linux.Forwarding6}[s.ipv6], 0))
		ok = s.transit
	case "bad neighbour entry":
		do(linux.Put(linux.Neighbour{Link: s.out.name, Address: next, MAC: "02:00:00:00:0b:ad"}))
	case "filter":
		do(linux.Put(linux.Block(linux.Forward, netip.Prefix{}, route.Destination, "", 0)))
		ok = s.transit
	case "port filter":
		do(linux.Put(linux.Block(linux.Forward, netip.Prefix{}, netip.Prefix{}, linux.TCP, 443)))
		f.Subtle, ok = true, s.transit && s.outbound
	case "small MTU":
		do(linux.SetMTU(s.out.name, 1300))
		f.Subtle = true
	}
	return f, ok
}

// sendsBack reports whether the router beyond a port would return the site's packets to this one.
func (s site) sendsBack(p *port) bool {
	for router := range s.names {
		if s.loopback(router) == s.destination {
			back := s.toward[p.peer][router]
			return back != nil && back.peer == p.router
		}
	}
	return false
}
