// Package intent turns what an operator asks for, in plain words or as a
// structured A2U intent, into one typed [Request].
//
// Words are read with a lexicon and a few rules of position; there is no
// language model. Where the reading is in doubt the result is a [Question],
// never a guess. Chatter around a complaint is skipped, but an order that
// changes configuration must be understood to its last word.
//
// The package does no I/O, and its functions are safe for concurrent use.
package intent

import (
	"net/netip"
	"time"
)

// Kind is what a request asks the agent to do.
type Kind string

// The kinds of request. Query and Diagnose never lead to a plan.
const (
	Query    Kind = "query"
	Diagnose Kind = "diagnose"
	Repair   Kind = "repair"
	Change   Kind = "change"
	Path     Kind = "path"
	Assure   Kind = "assure"
	Optimize Kind = "optimize"
)

// Request is an understood intent. Its Kind says which other field is set.
type Request struct {
	Kind    Kind
	View    View    // Query
	Edits   []Edit  // Change
	Traffic Traffic // every other kind
}

// Topic is the subject of a query.
type Topic string

// The topics of a query. Summary is a line on the health of each node.
const (
	Interfaces Topic = "interfaces"
	Addresses  Topic = "addresses"
	Routes     Topic = "routes"
	Neighbours Topic = "neighbours"
	Counters   Topic = "counters"
	Rules      Topic = "rules"
	Filters    Topic = "filters"
	Sessions   Topic = "sessions"
	Topology   Topic = "topology"
	Changes    Topic = "changes"
	Summary    Topic = "summary"
)

// View is what a query wants to see.
type View struct {
	Topics    []Topic
	Nodes     []string // none: the node that was asked
	AllNodes  bool
	Interface string        // only what concerns this interface
	Prefix    netip.Prefix  // only what overlaps this prefix
	Family    int           // 4 or 6; 0 is both
	Routing   string        // only sessions of "bgp" or "ospf"
	Since     time.Duration // only changes this recent
}

// End is one end of some traffic: a node, an address, or neither.
type End struct {
	Node string
	Addr netip.Addr
}

// IsZero reports whether the end was left unnamed.
func (e End) IsZero() bool { return e == End{} }

func (e End) String() string {
	if e.Addr.IsValid() {
		return e.Addr.String()
	}
	return e.Node
}

// Traffic is the traffic that a request is about, and what is wanted of it.
type Traffic struct {
	From     End    // zero: the node that was asked, or every node if To is zero too
	To       End    // zero: everything that was reachable at the baseline
	Family   int    // 4 or 6; 0 is both
	Protocol string // "tcp" or "udp"; empty is ping
	Port     uint16
	Size     int // bytes that must pass unfragmented
	// Routing is "bgp", "ospf" or [AnyRouting] if the ends' routing sessions are in question too.
	Routing  string
	Avoid    []string
	Via      []string
	MaxLoss  float64       // percent
	MaxDelay time.Duration // round trip; 0 is any
}

// AnyRouting stands for the sessions of every routing protocol.
const AnyRouting = "sessions"

// Object is the kind of thing that an edit changes.
type Object string

// The objects that can be edited.
const (
	Address    Object = "address"
	Route      Object = "route"
	Link       Object = "link"
	Filter     Object = "filter"
	Forwarding Object = "forwarding"
)

// Verb is what an edit does to its object.
type Verb string

// The verbs of an edit.
const (
	Create Verb = "create"
	Modify Verb = "modify"
	Delete Verb = "delete"
)

// Edit is one change to one node's configuration.
type Edit struct {
	Verb      Verb
	Object    Object
	Node      string // empty: the node that was asked
	Interface string
	Peer      string       // the node at the far end of a link
	Prefix    netip.Prefix // the address, or the destination of a route or filter
	Source    netip.Prefix // of a filter
	Via       End          // a route's next hop
	Blackhole bool
	Metric    int
	State     string // "up" or "down", of a link or of forwarding
	MTU       int
	Family    int    // of forwarding
	Protocol  string // "tcp", "udp" or "icmp", of a filter
	Port      uint16
}

// Question is what must be asked before a request can be understood.
type Question struct {
	Text string
	// Unknown is the word that is no known node, if that is the trouble. The
	// caller may look for more nodes and try again.
	Unknown string

	suggestion string // the node that "yes" would choose
	slot       class  // the preposition that a bare answer belongs after
}

func (q *Question) Error() string { return q.Text }

// parsePrefix reads a prefix, or an address as the prefix that holds only it.
func parsePrefix(s string) (netip.Prefix, error) {
	if a, err := netip.ParseAddr(s); err == nil {
		return netip.PrefixFrom(a.Unmap(), a.Unmap().BitLen()), nil
	}
	return netip.ParsePrefix(s)
}

func defaultRoute(ipv6 bool) netip.Prefix {
	if ipv6 {
		return netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
}
