package diagnosis

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

const (
	// maxMesh is the most routers of which every pair is checked. In a larger
	// network, "everything" is what the asked node reaches.
	maxMesh = 16
	// maxAddresses is the most addresses that stand for one node.
	maxAddresses = 4
	// maxFocus is the most addresses whose routes are read from a table too large to list.
	maxFocus = 512
	// maxRewind is how many changes back a state is sought in which traffic flowed.
	maxRewind = 64
)

// A Scope is the flows that some traffic stands for.
type Scope struct {
	Flows []Flow
	// good is the latest view in which the flows are known to have worked.
	good *survey.View
	// notes tell of flows that were left out.
	notes []string
	// silent names the nodes of a whole network that cannot be read.
	silent []string
	// sessions says which routing sessions to examine too, if any.
	sessions *sessionScope
}

// A sessionScope is the sessions of a protocol, or of any, with all the named nodes as ends.
type sessionScope struct {
	protocol frr.Protocol
	nodes    []string
}

// Pinned returns the scope with its traffic to be steered by host routes, even
// where routing daemons choose the way.
func (sc Scope) Pinned() Scope {
	sc.Flows = slices.Clone(sc.Flows)
	for i := range sc.Flows {
		sc.Flows[i].pinned = true
	}
	return sc
}

// FullSize returns the scope with its pings as large as their paths allow. An
// answer to one also makes the sender forget a smaller path MTU that it has learnt.
func (sc Scope) FullSize(s *survey.Survey) Scope {
	sc.Flows = slices.Clone(sc.Flows)
	for i, f := range sc.Flows {
		if trip := f.Trip(s.Now()); f.Protocol == "" && f.Size == 0 && trip.stop() == nil && trip.There.Last().Local {
			sc.Flows[i].Size = pathMTU(s.Now(), trip)
		}
	}
	return sc
}

// ScopeOf works out what is meant by traffic between nodes. A node has several
// addresses, and a sound network need not route them all, so the flows that
// count are those that worked at the baseline or, failing that, at any time.
func ScopeOf(s *survey.Survey, t intent.Traffic) (Scope, error) {
	baseline := s.Baseline()
	candidates, err := candidatesOf(s, t)
	if err != nil {
		return Scope{}, err
	}
	scope := Scope{Flows: working(candidates, baseline), good: &baseline}
	if len(scope.Flows) == 0 {
		scope = Scope{Flows: working(candidates, s.Now())}
	}
	for _, when := range changeTimes(s, len(scope.Flows) == 0) {
		if past := s.Before(when); len(scope.Flows) == 0 {
			scope = Scope{Flows: working(candidates, past), good: &past}
		}
	}
	switch {
	case len(scope.Flows) == 0 && t.To.IsZero() && len(s.Routing(candidates[0].From).Config) == 0:
		return scope, errors.New("no two nodes have reached each other, so there is nothing to compare with; name a source and a destination")
	case len(scope.Flows) == 0:
		scope = Scope{Flows: candidates[:1]}
		scope.Flows[0].owner = ownerOf(s, scope.Flows[0].To)
	case !t.To.IsZero() && t.Routing == "" && !t.From.Addr.IsValid() && scope.Flows[0].Packet.From.IsValid():
		f := scope.Flows[0]
		scope.notes = append(scope.notes, fmt.Sprintf("This is about traffic from %s. From the address that %s picks by itself, %s was never reachable; name that address as the source to have it routed.",
			f.Packet.From, f.From, f.To))
	}
	if t.To.IsZero() {
		scope.silent = s.Silent()
	}
	if t.To.IsZero() || t.Routing != "" {
		scope.sessions = &sessionScope{nodes: slices.DeleteFunc([]string{t.From.Node, t.To.Node}, func(n string) bool { return n == "" })}
		if t.Routing != intent.AnyRouting {
			scope.sessions.protocol = frr.Protocol(t.Routing)
		}
	}
	if t.Port == 0 && scope.good != nil {
		scope.Flows = append(scope.Flows, working(filtered(s, scope.Flows), *scope.good)...)
	}
	return scope, nil
}

func working(flows []Flow, v survey.View) (kept []Flow) {
	for _, f := range flows {
		if f.expect(v) {
			kept = append(kept, f)
		}
	}
	return kept
}

// changeTimes returns, if wanted, when the latest changes were made, newest first.
func changeTimes(s *survey.Survey, wanted bool) (times []time.Time) {
	if !wanted {
		return nil
	}
	for _, r := range s.All() {
		for _, c := range r.History {
			times = append(times, c.Time)
		}
	}
	slices.SortFunc(times, func(a, b time.Time) int { return b.Compare(a) })
	times = slices.CompactFunc(times, time.Time.Equal)
	return times[:min(len(times), maxRewind)]
}

// candidatesOf returns every flow that the traffic could mean, the plainest first.
func candidatesOf(s *survey.Survey, t intent.Traffic) ([]Flow, error) {
	s.Request(slices.DeleteFunc([]string{t.From.Node, t.To.Node}, func(n string) bool { return n == "" })...)
	from := s.Router(cmp.Or(t.From.Node, s.Self()))
	if t.From.Node == "" && t.From.Addr.IsValid() {
		if from = s.Owner(t.From.Addr); from == nil {
			return nil, fmt.Errorf("no node that I can read has the address %s, so I cannot send from it; name the first router on its way instead", t.From.Addr)
		}
	}
	if from.Err != nil {
		return nil, &HiddenError{from.Name, from.Err}
	}
	if slices.Contains(t.Avoid, from.Name) && !t.To.IsZero() || slices.Contains(t.Avoid, t.To.Node) {
		return nil, errors.New("a path cannot avoid one of its own ends")
	}
	sources := []*survey.Router{from}
	var targets []Flow
	switch {
	case t.To.Addr.IsValid():
		if !t.To.Addr.IsGlobalUnicast() {
			return nil, fmt.Errorf("%s is not an address that routers forward to", t.To.Addr)
		}
		targets = []Flow{{Packet: linux.Packet{To: t.To.Addr}}}
	case t.To.Node != "":
		if to := s.Router(t.To.Node); to.Err != nil {
			return nil, &HiddenError{to.Name, to.Err}
		}
		targets = targetsOf(s.Router(t.To.Node), t.Family)
	default:
		all := s.All()
		for _, r := range all {
			targets = append(targets, targetsOf(r, t.Family)...)
		}
		if len(s.Silent()) > 0 {
			targets = append(targets, unseen(s, t.Family)...)
		}
	}
	if t.From.IsZero() && (t.To.IsZero() || t.Routing != "") && len(s.All()) <= maxMesh {
		sources = s.All()
	}
	flows := pair(sources, targets, t)
	if len(flows) == 0 {
		return nil, fmt.Errorf("%s and %s have no addresses of one family to talk with", from.Name, cmp.Or(t.To.String(), "the other nodes"))
	}
	var focus []netip.Addr
	for _, r := range sources {
		focus = append(focus, addressesOf(r, 0, false)...)
	}
	for _, f := range targets {
		focus = append(focus, f.To)
	}
	s.Focus(focus[:min(len(focus), maxFocus)]...)
	return flows, nil
}

// pair returns a flow from each source to each target: from the address that
// the kernel picks, and from each loopback address.
func pair(sources []*survey.Router, targets []Flow, t intent.Traffic) (flows []Flow) {
	for _, r := range sources {
		addrs := append([]netip.Addr{{}}, addressesOf(r, t.Family, true)...)
		if t.From.Addr.IsValid() {
			addrs = []netip.Addr{t.From.Addr}
		}
		for _, f := range targets {
			for _, addr := range addrs {
				if addr.IsValid() && addr.Is4() != f.To.Is4() || t.To.IsZero() && (f.owner == r.Name || slices.Contains(t.Avoid, r.Name) || slices.Contains(t.Avoid, f.owner)) {
					continue
				}
				f.From, f.Avoid, f.Via = r.Name, t.Avoid, t.Via
				f.Packet = linux.Packet{From: addr, To: f.To, Protocol: linux.Protocol(t.Protocol), Port: t.Port, Size: t.Size}
				flows = append(flows, withPorts(f))
			}
		}
	}
	return flows
}

// withPorts gives a TCP or UDP flow the ports that it lacks.
func withPorts(f Flow) Flow {
	const discard, ephemeral = 9, 49152 // RFC 863, RFC 6335 §6
	if f.Protocol != "" {
		f.Port, f.SourcePort = cmp.Or(f.Port, discard), ephemeral
	}
	return f
}

// targetsOf returns a flow to each address that stands for a router: its
// loopback addresses if it has any, or else those of its links.
func targetsOf(r *survey.Router, family int) (flows []Flow) {
	addrs := addressesOf(r, family, true)
	if len(addrs) == 0 {
		addrs = addressesOf(r, family, false)
	}
	for _, addr := range addrs[:min(len(addrs), maxAddresses)] {
		flows = append(flows, Flow{Packet: linux.Packet{To: addr}, owner: r.Name})
	}
	return flows
}

// unseen returns a flow to each host that some router should have a route to,
// and that is none of the routers that can be read.
func unseen(s *survey.Survey, family int) (flows []Flow) {
	for _, r := range s.All() {
		for _, route := range r.Baseline.Routes {
			to := route.Destination.Addr()
			listed := slices.ContainsFunc(flows, func(f Flow) bool { return f.To == to })
			if route.Destination.IsSingleIP() && !listed && len(flows) < maxMesh && (family == 0 || to.Is4() == (family == 4)) && s.Owner(to) == nil {
				flows = append(flows, Flow{Packet: linux.Packet{To: to}})
			}
		}
	}
	return flows
}

// addressesOf returns the addresses that a router should have, or else those that it has.
func addressesOf(r *survey.Router, family int, loopback bool) (addrs []netip.Addr) {
	for _, snapshot := range []linux.Snapshot{r.Baseline, r.Now} {
		for _, a := range survey.Global(snapshot) {
			addr := a.Prefix.Addr()
			if (family == 0 || addr.Is4() == (family == 4)) && (!loopback || a.Link == linux.Loopback && len(addrs) < maxAddresses) {
				addrs = append(addrs, addr)
			}
		}
		if len(addrs) > 0 {
			break
		}
	}
	return addrs
}

// filtered returns variants of the flows for the ports that filters and rules
// on their way have singled out since the baseline. A ping would miss those.
func filtered(s *survey.Survey, flows []Flow) (variants []Flow) {
	for _, f := range flows {
		seen := map[linux.Packet]bool{f.Packet: true}
		for _, node := range f.Trip(s.Baseline()).nodes() {
			for _, c := range s.Router(node).Drift {
				variant := f
				variant.Protocol, variant.Port = singledOut(c.Object())
				if variant = withPorts(variant); variant.Protocol != "" && !seen[variant.Packet] && len(seen) <= maxAddresses {
					seen[variant.Packet] = true
					variants = append(variants, variant)
				}
			}
		}
	}
	return variants
}

func singledOut(o linux.Object) (protocol linux.Protocol, port uint16) {
	switch o := o.(type) {
	case linux.Rule:
		protocol, port = o.Protocol, o.Ports.First
	case linux.Filter:
		for _, m := range o.Matches {
			if len(m.Values) > 0 && m.Field == "meta l4proto" {
				protocol = linux.Protocol(m.Values[0])
			} else if len(m.Values) > 0 && m.Field == "th dport" {
				n, _ := strconv.ParseUint(m.Values[0], 10, 16)
				port = uint16(n)
			}
		}
	}
	if protocol != linux.TCP && protocol != linux.UDP {
		return "", 0
	}
	return protocol, port
}
