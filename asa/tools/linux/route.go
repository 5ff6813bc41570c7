package linux

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
)

// A Route is an entry of a routing table. Zero fields mean what `ip route add`
// takes them to mean when they are left out.
type Route struct {
	// Destination is 0.0.0.0/0 or ::/0 for a default route.
	Destination netip.Prefix `json:"destination"`
	From        netip.Prefix `json:"from,omitzero"` // IPv6 only
	Table       Table        `json:"table,omitzero"`
	Metric      uint32       `json:"metric,omitzero"`
	TOS         uint8        `json:"tos,omitzero"`
	Type        RouteType    `json:"type,omitzero"`

	// A route has either one next hop, here, or several in Multipath.
	Via       netip.Addr `json:"via,omitzero"`
	Link      string     `json:"link,omitzero"`
	OnLink    bool       `json:"onlink,omitzero"`
	Multipath []NextHop  `json:"multipath,omitempty"`
	// NextHopID names the kernel's nexthop object that holds them, if one does.
	NextHopID uint32 `json:"nhid,omitzero"`

	Origin     Origin     `json:"proto,omitzero"`
	Scope      Scope      `json:"scope,omitzero"`
	Source     netip.Addr `json:"source,omitzero"`
	MTU        int        `json:"mtu,omitzero"`
	Preference string     `json:"pref,omitzero"` // IPv6: "low" or "high"
	// Metrics and Extra keep the netlink attributes that have no field here,
	// such as a TCP window or an encapsulation, so that an undo restores them.
	Metrics []byte `json:"metrics,omitempty"`
	Extra   []byte `json:"extra,omitempty"`

	// Appended is set on a route that lies behind another with the same
	// destination, table and metric.
	Appended bool `json:"appended,omitzero"`
	// Automatic is set for a route that expires.
	Automatic bool `json:"automatic,omitzero"`
}

// A NextHop is one path of a route.
type NextHop struct {
	Via    netip.Addr `json:"via,omitzero"`
	Link   string     `json:"link,omitzero"`
	OnLink bool       `json:"onlink,omitzero"`
	Weight int        `json:"weight,omitzero"`
	Extra  []byte     `json:"extra,omitempty"`
	// Dead is set while the path's link cannot be used.
	Dead bool `json:"dead,omitzero"`
}

// A Table is the number of a routing table. Zero stands for the main table.
type Table uint32

// The tables that every router has.
const (
	MainTable    Table = 0
	DefaultTable Table = 253
	LocalTable   Table = 255

	mainTableNumber Table = 254
)

func (t Table) String() string {
	switch t {
	case MainTable:
		return "main"
	case DefaultTable:
		return "default"
	case LocalTable:
		return "local"
	}
	return strconv.FormatUint(uint64(t), 10)
}

// RouteType says what a route does with a packet.
type RouteType string

// The common types of route.
const (
	Unicast     RouteType = ""
	Local       RouteType = "local"
	Blackhole   RouteType = "blackhole"
	Unreachable RouteType = "unreachable"
	Prohibit    RouteType = "prohibit"
	Throw       RouteType = "throw"
)

// An Origin is what `ip route` calls a protocol: a name or a number that says
// who added a route. That of a plain `ip route add` is empty.
type Origin string

// OriginKernel marks the route to an address's own subnet.
const OriginKernel Origin = "kernel"

// Daemon reports whether a routing daemon looks after such routes.
func (o Origin) Daemon() bool {
	switch o {
	case "zebra", "bird", "babel", "bgp", "isis", "ospf", "rip", "eigrp", "ra", "196": // the last is FRR's staticd
		return true
	}
	return false
}

// A Scope is "host", "link", "site", "global" or a number. Empty is the usual
// one for the route or address.
type Scope string

// The metrics that the kernel gives IPv6 routes which have none.
const (
	userMetric6      = 1024
	connectedMetric6 = 256
)

// NextHops returns the route's paths, however many it has.
func (r Route) NextHops() []NextHop {
	if len(r.Multipath) > 0 || r.Link == "" && !r.Via.IsValid() {
		return r.Multipath
	}
	return []NextHop{{Via: r.Via, Link: r.Link, OnLink: r.OnLink}}
}

func (r *Route) setPaths(hops []NextHop) {
	if r.Multipath = hops; len(hops) == 1 {
		r.Via, r.Link, r.OnLink, r.Multipath = hops[0].Via, hops[0].Link, hops[0].OnLink, nil
	}
}

// Uses reports whether one of the route's paths leaves by link.
func (r Route) Uses(link string) bool {
	return r.Link == link || slices.ContainsFunc(r.Multipath, func(h NextHop) bool { return h.Link == link })
}

// usualScope is the scope that `ip route add` gives an IPv4 route like r.
func (r Route) usualScope() Scope {
	if r.Type == Local {
		return "host"
	}
	return pick[Scope](r.Type == Unicast && r.Link != "" && !r.Via.IsValid(), "link", "")
}

// identical compares every field. It spares most of a large table the comparison of texts.
func (r Route) identical(o Route) bool {
	return r.Destination == o.Destination && r.From == o.From && r.Table == o.Table && r.Metric == o.Metric && r.TOS == o.TOS &&
		r.Type == o.Type && r.Via == o.Via && r.Link == o.Link && r.OnLink == o.OnLink && r.NextHopID == o.NextHopID &&
		r.Origin == o.Origin && r.Scope == o.Scope && r.Source == o.Source && r.MTU == o.MTU && r.Preference == o.Preference &&
		r.Appended == o.Appended && r.Automatic == o.Automatic && bytes.Equal(r.Metrics, o.Metrics) && bytes.Equal(r.Extra, o.Extra) &&
		(len(r.Multipath)+len(o.Multipath) == 0 || reflect.DeepEqual(r.Multipath, o.Multipath))
}

func (r Route) ipv6() bool { return r.Destination.Addr().Is6() }

// Key implements [Object]. It leaves out the next hop, so that a new next hop
// is a change of the same route, except where only the next hop tells two apart.
func (r Route) Key() string {
	w := append(make(words, 0, 8), "route", r.Destination.String())
	r.place(&w)
	if r.Appended || r.Origin == OriginKernel {
		r.paths(&w)
	}
	return w.String()
}

func (r Route) String() string {
	w := make(words, 0, 16)
	w.when(r.Type != Unicast, string(r.Type))
	if r.Destination.Bits() == 0 && !r.ipv6() {
		w = append(w, "default")
	} else {
		w = append(w, r.Destination.String())
	}
	option(&w, "nhid", r.NextHopID)
	r.paths(&w)
	option(&w, "proto", r.Origin)
	option(&w, "scope", r.Scope)
	option(&w, "src", r.Source)
	r.place(&w)
	option(&w, "mtu", r.MTU)
	option(&w, "pref", r.Preference)
	w.opaque(r.Metrics, r.Extra)
	return w.String()
}

func (r Route) place(w *words) {
	option(w, "from", r.From)
	option(w, "tos", r.TOS)
	option(w, "table", r.Table)
	if !r.ipv6() || r.Metric != userMetric6 {
		option(w, "metric", r.Metric)
	}
}

func (r Route) paths(w *words) {
	for _, h := range r.NextHops() {
		w.when(len(r.Multipath) > 0, "nexthop")
		option(w, "via", h.Via)
		option(w, "dev", h.Link)
		option(w, "weight", h.Weight)
		w.when(h.OnLink, "onlink")
		w.opaque(h.Extra)
	}
}

// compareRoutes orders routes as a snapshot holds them. It returns 0 for
// routes that compete for one place in a table.
func compareRoutes(a, b Route) int {
	if a.Destination != b.Destination {
		return compareDestinations(a.Destination, b.Destination)
	}
	return cmp.Or(cmp.Compare(a.Table, b.Table), a.From.Compare(b.From), cmp.Compare(a.TOS, b.TOS), cmp.Compare(a.Metric, b.Metric))
}

// compareDestinations is [netip.Prefix.Compare] for prefixes that are masked already.
func compareDestinations(a, b netip.Prefix) int {
	return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
}

// A Rule is a policy routing rule. Zero selectors match every packet.
type Rule struct {
	IPv6 bool `json:"ipv6,omitzero"`
	// Priority may be left zero in an action: a new rule then goes first, and a
	// deletion takes the first that matches.
	Priority uint32 `json:"priority,omitzero"`

	Not         bool         `json:"not,omitzero"`
	From        netip.Prefix `json:"from,omitzero"`
	To          netip.Prefix `json:"to,omitzero"`
	In          string       `json:"iif,omitzero"`
	Out         string       `json:"oif,omitzero"`
	TOS         uint8        `json:"tos,omitzero"`
	Mark        uint32       `json:"fwmark,omitzero"`
	Mask        uint32       `json:"fwmask,omitzero"` // zero is all bits
	Protocol    Protocol     `json:"ipproto,omitzero"`
	SourcePorts Ports        `json:"sport,omitzero"`
	Ports       Ports        `json:"dport,omitzero"`

	// Action is empty to look in Table, or else "blackhole", "unreachable",
	// "prohibit", "nop", or "goto" with Goto.
	Action string `json:"action,omitzero"`
	Table  Table  `json:"table,omitzero"`
	Goto   uint32 `json:"goto,omitzero"`
	// MinPrefix is one more than suppress_prefixlength: the rule passes over a
	// route with a shorter prefix.
	MinPrefix int    `json:"min-prefix,omitzero"`
	Origin    Origin `json:"proto,omitzero"`
	// Extra keeps selectors that have no field here, such as a range of users.
	Extra []byte `json:"extra,omitempty"`
}

// Key implements [Object]. A rule cannot be altered, so its key is all of it.
func (r Rule) Key() string { return "rule " + r.String() }

func (r Rule) String() string {
	var w words
	w.when(r.IPv6, "inet6")
	w = append(w, fmt.Sprintf("%d:", r.Priority))
	w.when(r.Not, "not")
	w.when(!r.From.IsValid(), "from all")
	option(&w, "from", r.From)
	option(&w, "to", r.To)
	option(&w, "tos", r.TOS)
	option(&w, "fwmark", r.Mark)
	option(&w, "fwmask", r.Mask)
	option(&w, "iif", r.In)
	option(&w, "oif", r.Out)
	option(&w, "ipproto", r.Protocol)
	option(&w, "sport", r.SourcePorts)
	option(&w, "dport", r.Ports)
	w.opaque(r.Extra)
	w.when(r.Action == "", "lookup", r.Table.String())
	w.when(r.Action != "", r.Action)
	w.when(r.Goto != 0, fmt.Sprint(r.Goto))
	w.when(r.MinPrefix > 0, "suppress_prefixlength", fmt.Sprint(r.MinPrefix-1))
	return w.String()
}

// Ports is a range of ports. The zero range holds them all.
type Ports struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

func (p Ports) contains(port uint16) bool { return p == Ports{} || p.First <= port && port <= p.Last }

func (p Ports) String() string {
	if p.First == p.Last {
		return fmt.Sprint(p.First)
	}
	return fmt.Sprintf("%d-%d", p.First, p.Last)
}
