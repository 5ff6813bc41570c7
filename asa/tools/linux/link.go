package linux

import (
	"fmt"
	"net/netip"
	"strings"
)

// Loopback is the name of the loopback link.
const Loopback = "lo"

// A Link is a network interface. Up and MTU are its configuration; the rest is
// as the kernel found it.
type Link struct {
	Name     string   `json:"name"`
	Up       bool     `json:"up"`
	MTU      int      `json:"mtu"`
	Carrier  bool     `json:"carrier"`
	Index    int      `json:"index,omitzero"`
	Type     string   `json:"type,omitzero"` // such as "veth"; empty for hardware
	MAC      string   `json:"mac,omitzero"`
	Master   string   `json:"master,omitzero"` // the bridge or bond that it is a port of
	Counters Counters `json:"counters,omitzero"`
}

// Counters count from when the link was made.
type Counters struct {
	RxPackets      uint64 `json:"rx-packets,string"`
	TxPackets      uint64 `json:"tx-packets,string"`
	RxBytes        uint64 `json:"rx-bytes,string"`
	TxBytes        uint64 `json:"tx-bytes,string"`
	RxErrors       uint64 `json:"rx-errors,string"`
	TxErrors       uint64 `json:"tx-errors,string"`
	RxDropped      uint64 `json:"rx-dropped,string"`
	TxDropped      uint64 `json:"tx-dropped,string"`
	CarrierChanges uint32 `json:"carrier-changes"`
}

// Key implements [Object].
func (l Link) Key() string { return "link " + l.Name }

func (l Link) String() string {
	state := "down"
	if l.Up {
		state = "up"
	}
	return fmt.Sprintf("%s %s mtu %d", l.Name, state, l.MTU)
}

// An Address is an IP address of a link.
type Address struct {
	Link string `json:"link"`
	// Prefix is the address with the length of its subnet, as in 10.1.2.1/24.
	Prefix netip.Prefix `json:"prefix"`
	// Peer is the far end of a point-to-point address; the length is then its.
	Peer          netip.Addr `json:"peer,omitzero"`
	Broadcast     netip.Addr `json:"broadcast,omitzero"`
	Scope         Scope      `json:"scope,omitzero"`
	Label         string     `json:"label,omitzero"`
	Metric        uint32     `json:"metric,omitzero"` // of the subnet's route
	NoDAD         bool       `json:"nodad,omitzero"`
	NoPrefixRoute bool       `json:"noprefixroute,omitzero"`

	// Secondary is set on an IPv4 address that is not its link's first in the subnet.
	Secondary bool `json:"secondary,omitzero"`
	// Automatic is set for an address that the kernel made or that expires.
	Automatic bool `json:"automatic,omitzero"`
	// Tentative is set until duplicate address detection passes, and Duplicate
	// if it failed (RFC 4862 §5.4).
	Tentative bool `json:"tentative,omitzero"`
	Duplicate bool `json:"duplicate,omitzero"`
}

// Key implements [Object].
func (a Address) Key() string {
	w := words{"address", a.Prefix.String()}
	option(&w, "peer", a.Peer)
	option(&w, "dev", a.Link)
	return w.String()
}

func (a Address) String() string {
	w := words{strings.TrimPrefix(a.Key(), "address ")}
	option(&w, "brd", a.Broadcast)
	option(&w, "scope", a.Scope)
	option(&w, "label", a.Label)
	option(&w, "metric", a.Metric)
	w.when(a.NoDAD, "nodad")
	w.when(a.NoPrefixRoute, "noprefixroute")
	return w.String()
}

// Subnet returns the destinations that the address makes directly reachable.
func (a Address) Subnet() netip.Prefix {
	if a.Peer.IsValid() {
		return netip.PrefixFrom(a.Peer, a.Prefix.Bits()).Masked()
	}
	return a.Prefix.Masked()
}

// A Neighbour is an entry of the ARP or neighbour discovery cache.
type Neighbour struct {
	Link    string     `json:"link"`
	Address netip.Addr `json:"address"`
	MAC     string     `json:"mac,omitzero"`
	// State is empty for a permanent entry. That of a learnt one is
	// "reachable", "stale", "delay", "probe", "incomplete" or "failed".
	State string `json:"state,omitzero"`
}

// Permanent reports whether someone set the entry by hand.
func (n Neighbour) Permanent() bool { return n.State == "" }

// Key implements [Object].
func (n Neighbour) Key() string { return fmt.Sprintf("neighbour %s dev %s", n.Address, n.Link) }

func (n Neighbour) String() string {
	w := words{n.Address.String(), "dev", n.Link}
	option(&w, "lladdr", n.MAC)
	w.when(n.Permanent(), "permanent")
	w.when(!n.Permanent(), n.State)
	return w.String()
}

// A Qdisc is a queueing discipline that someone put at the root of a link.
type Qdisc struct {
	Link   string `json:"link"`
	Type   string `json:"type"` // such as "tbf" or "netem"
	Handle uint32 `json:"handle,omitzero"`
	// Rate, in bits a second, is read from tbf and netem; Loss, in percent, and
	// Delay from netem.
	Rate  uint64   `json:"rate,omitzero,string"`
	Loss  float64  `json:"loss,omitzero,string"`
	Delay Duration `json:"delay,omitzero"`
	// Options is the kernel's own form of the settings.
	Options []byte `json:"options,omitempty"`
	// Nested is set if classes or other qdiscs hang from this one. They go with
	// it, and an undo does not bring them back.
	Nested bool `json:"nested,omitzero"`
	// Dropped counts the packets that it has dropped.
	Dropped uint32 `json:"dropped,omitzero"`
}

// Key implements [Object].
func (q Qdisc) Key() string { return "qdisc " + q.Link }

func (q Qdisc) String() string {
	w := words{q.Type, "dev", q.Link, "root"}
	w.when(q.Rate > 0, fmt.Sprintf("rate %dbit", q.Rate))
	w.when(q.Loss > 0, fmt.Sprintf("loss %.3g%%", q.Loss))
	option(&w, "delay", q.Delay)
	return w.String()
}
