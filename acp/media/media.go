// Package media gives the ACP its links: the interfaces of a host, and on each
// a port that exchanges datagrams with the neighbours there.
//
// [Host] is this machine. Package memnet is the same in memory.
package media

import (
	"context"
	"net/netip"
)

// MaxDatagram is the largest datagram that every medium carries: the smallest
// IPv6 MTU less the IPv6 and UDP headers.
const MaxDatagram = 1280 - 40 - 8

// AllNeighbours returns ALL_GRASP_NEIGHBORS with GRASP_LISTEN_PORT
// (RFC 8990 §2.6). What is sent there is heard by every other port on the link.
func AllNeighbours() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte{0: 0xff, 1: 0x02, 15: 0x13}), 7017)
}

// Media is a set of interfaces. Its methods are safe for concurrent use.
type Media interface {
	// Interfaces lists the interfaces whose names match.
	Interfaces(match func(name string) bool) ([]Interface, error)
	// Watch calls changed once it is watching, and again whenever the list may
	// have changed, until ctx ends. changed must not block.
	Watch(ctx context.Context, changed func()) error
	// Open opens a port. While the port is being read, heard is called with
	// each multicast from a neighbour; it must not block or keep msg.
	Open(ifc Interface, heard func(from netip.AddrPort, msg []byte)) (Port, error)
}

// Interface is one way to use a network interface. An interface that can be
// used both hardened and through the host's IPv6 stack is listed twice. When
// any field changes, ports opened on the old value are stale.
type Interface struct {
	Name     string
	Index    int        // differs when an interface is made again under its old name
	Up       bool       // enabled, with carrier
	Address  netip.Addr // link-local, without a zone; zero if there is none
	Hardened bool       // independent of the host's addresses, routes and IP filters
	Slow     bool       // 100 Mbit/s or less
}

// Port sends and receives datagrams on one link. Delivery is not assured.
// Send is safe for concurrent use; Receive is for one goroutine.
type Port interface {
	// Addr is where neighbours send to reach this port.
	Addr() netip.AddrPort
	// Send sends to a neighbour or to [AllNeighbours].
	Send(p []byte, to netip.AddrPort) error
	// Receive waits for a datagram sent to Addr. It fails only after Close.
	Receive(p []byte) (n int, from netip.AddrPort, err error)
	Close() error
}
