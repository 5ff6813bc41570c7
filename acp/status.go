package acp

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
)

// Status is a node's view of the ACP at one moment.
type Status struct {
	Address netip.Addr `json:"address,omitzero"`
	// Root is the root of the routing tree, the same on all nodes that can
	// reach each other. Rank grows with the distance to it.
	Root       netip.Addr  `json:"root,omitzero"`
	Rank       uint16      `json:"rank"`
	Interfaces []Interface `json:"interface,omitempty"`
	Neighbours []Neighbour `json:"neighbour,omitempty"`
	// Routes lead to the nodes below this one, so the root has one to every
	// other node. Everything else goes to the neighbour that is the Parent.
	Routes []Route `json:"route,omitempty"`
	// Duplicates are addresses that two nodes claim.
	Duplicates []netip.Addr `json:"duplicate,omitempty"`
	// Unroutable counts the times that packets were dropped here for lack of a
	// route (RFC 8994 §6.12.1.14).
	Unroutable uint64 `json:"unroutable,string"`
	// Opened and Closed count the channels to neighbours since the node started.
	Opened uint64 `json:"channels-opened,string"`
	Closed uint64 `json:"channels-closed,string"`
}

// Interface is an interface that the node has been told to use.
type Interface struct {
	Name     string     `json:"name"`
	Address  netip.Addr `json:"link-local-address,omitzero"`
	Hardened bool       `json:"hardened"`
	Problem  string     `json:"problem,omitempty"` // what it waits for; empty if it works
}

// NeighbourState says how far a neighbour's channel has come.
type NeighbourState string

// The states of a neighbour.
const (
	Up         NeighbourState = "up"
	Silent     NeighbourState = "silent" // the channel is open but does not answer, and routes avoid it
	Connecting NeighbourState = "connecting"
	Failed     NeighbourState = "failed" // the last attempt did; there will be another
)

// Neighbour is a node that has been heard on an interface. Name, Address and
// the details of the channel are set only while it is Up or Silent.
type Neighbour struct {
	Interface string         `json:"interface"`
	LinkLocal netip.Addr     `json:"link-local-address"`
	State     NeighbourState `json:"state"`
	Hardened  bool           `json:"hardened"`
	Name      string         `json:"name,omitempty"`
	Address   netip.Addr     `json:"address,omitzero"`
	Parent    bool           `json:"parent,omitzero"`
	Since     time.Time      `json:"since,omitzero"`
	RTTMicros uint32         `json:"round-trip-microseconds,omitzero"`
	Problem   string         `json:"problem,omitempty"` // why it Failed
	Advice    string         `json:"advice,omitempty"`  // and what to do
}

// RTT returns the channel's smoothed round-trip time.
func (nb Neighbour) RTT() time.Duration { return time.Duration(nb.RTTMicros) * time.Microsecond }

// Route is the way to one node.
type Route struct {
	Prefix    netip.Prefix `json:"prefix"`
	Via       string       `json:"via"` // the neighbour's name
	Interface string       `json:"interface"`
}

// Status returns a snapshot, with each list in a stable order.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := Status{Address: n.self.Address, Root: n.router.Root(), Rank: n.router.Rank(), Unroutable: n.unroutable}
	s.Opened, s.Closed = uint64(n.lastLink), uint64(n.lastLink)-uint64(len(n.channels))
	for _, a := range n.attachments {
		if !a.standby {
			s.Interfaces = append(s.Interfaces, Interface{a.Name, a.Address, a.Hardened, a.waitsFor()})
		}
		for _, nb := range a.neighbours {
			// On a standby, a neighbour is most often one that is also heard hardened.
			if !nb.stale() && (!a.standby || nb.channel != nil || a.onlyOnStandby(nb)) {
				s.Neighbours = append(s.Neighbours, a.describe(nb))
			}
		}
	}
	for _, r := range n.router.Routes() {
		c := n.channels[grasp.Link(r.Via)]
		s.Routes = append(s.Routes, Route{r.Prefix, c.peer.Name, c.attachment.Name})
		if since, ok := n.contested[r.Prefix]; ok && r.Contested && time.Since(since) >= duplicateAfter {
			s.Duplicates = append(s.Duplicates, r.Prefix.Addr())
		}
	}
	slices.SortFunc(s.Interfaces, func(a, b Interface) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(s.Neighbours, func(a, b Neighbour) int {
		return cmp.Or(cmp.Compare(a.Interface, b.Interface), a.LinkLocal.Compare(b.LinkLocal))
	})
	return s
}

// NextHop names the neighbour, and the interface, that packets for an address
// go to. Both are empty if they go nowhere.
func (n *Node) NextHop(to netip.Addr) (neighbour, iface string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	link, ok := n.router.NextHop(to)
	if !ok {
		return "", ""
	}
	c := n.channels[grasp.Link(link)]
	return c.peer.Name, c.attachment.Name
}

// Neighbour returns the member of that name if this node has a channel to it.
func (n *Node) Neighbour(name string) (m pki.Member, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.channels {
		if c.peer.Name == name {
			return c.peer.Member(pki.Serial(c.cert.Load())), true
		}
	}
	return m, false
}

// onlyOnStandby reports whether nb is unknown to the hardened attachment of the
// same interface.
func (a *attachment) onlyOnStandby(nb *neighbour) bool {
	for _, other := range a.node.attachments {
		if other.Index == a.Index && other.Hardened && other.neighbours[nb.at.Addr()] != nil {
			return false
		}
	}
	return !a.connected(nb)
}

const linkDown = "the link is down or has no carrier"

func (a *attachment) waitsFor() string {
	switch {
	case !a.Up:
		return linkDown
	case !a.Address.IsValid():
		return "it has no IPv6 link-local address"
	case a.problem != nil:
		return a.problem.Error()
	case !a.open:
		return "it is starting"
	}
	return ""
}

func (a *attachment) describe(nb *neighbour) Neighbour {
	d := Neighbour{Interface: a.Name, LinkLocal: nb.at.Addr(), Hardened: a.Hardened, State: Connecting}
	c := nb.channel
	if c == nil {
		if nb.problem != nil {
			d.State, d.Problem, d.Advice = Failed, nb.problem.Error(), adviceFor(nb.problem)
		}
		return d
	}
	d.State = Up
	if c.silent {
		d.State = Silent
	}
	d.Name, d.Address, d.Parent, d.Since = c.peer.Name, c.peer.Address, c.leadsToParent(), c.since
	d.RTTMicros = uint32(c.ConnectionStats().SmoothedRTT.Microseconds())
	return d
}

// Weakness says what the node's channels will not survive that hardened ones
// would. It is empty if all are hardened.
func (s Status) Weakness() string {
	var names []string
	for _, ifc := range s.Interfaces {
		if !ifc.Hardened {
			names = append(names, ifc.Name)
		}
	}
	for _, nb := range s.Neighbours {
		if !nb.Hardened && nb.State == Up && !slices.Contains(names, nb.Interface) {
			names = append(names, nb.Interface)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "on " + strings.Join(names, ", ") + " the ACP uses the host's IPv6 stack, so it will not survive " +
		"flushed link-local addresses or routes, disabled IPv6 or a firewall that drops its UDP"
}

// duplicateAfter is longer than any repair leaves two routes to one address.
const duplicateAfter = 6 * time.Second

// findDuplicates notes since when each contested route has been so.
func (n *Node) findDuplicates() {
	n.mu.Lock()
	defer n.mu.Unlock()
	contested := map[netip.Prefix]time.Time{}
	for _, r := range n.router.Routes() {
		if !r.Contested {
			continue
		}
		since := cmp.Or(n.contested[r.Prefix], time.Now())
		contested[r.Prefix] = since
		if age := time.Since(since); age >= duplicateAfter && age < duplicateAfter+housePeriod {
			n.log.Warn("two nodes have the same ACP address", "address", r.Prefix.Addr(), "advice", cloneAdvice)
		}
	}
	n.contested = contested
}
