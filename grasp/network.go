package grasp

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
)

// A Network is the security and transport substrate that an [Engine] runs on
// (RFC 8990 §2.5.1). Its methods are safe for concurrent use.
type Network interface {
	// Addr is where peers dial this node. Its address is the GRASP initiator.
	Addr() netip.AddrPort

	// Links lists the links that are up. The caller does not change the slice.
	Links() []Link

	// Multicast sends msg to every neighbour on l. It never blocks, and does
	// not keep msg: a full queue is an error.
	Multicast(l Link, msg []byte) error

	// Respond sends msg to the one neighbour that a [Datagram] came from.
	// Like Multicast, it never blocks and does not keep msg.
	Respond(l Link, to netip.AddrPort, msg []byte) error

	// Receive waits for what a neighbour sent with Multicast or Respond.
	// Any error is final.
	Receive(ctx context.Context) (Datagram, error)

	// Dial opens a stream to a node. Dialling Addr works, with no neighbours too.
	// The context bounds the dialling, not the stream.
	Dial(ctx context.Context, to netip.AddrPort, c Class) (Stream, error)

	// Accept waits for a stream that a node has dialled. Any error is final.
	Accept(ctx context.Context) (Stream, error)
}

// A Link is one neighbourhood to multicast on: an interface, or in the ACP the
// channel to one neighbour. A Network numbers its links from 1 and never
// reuses a number.
type Link uint32

// A Datagram is one GRASP message from a neighbour: a multicast, or a response
// on its way back hop by hop. Data belongs to the receiver.
type Datagram struct {
	Link Link
	From netip.AddrPort
	Data []byte
}

// A Class says how a stream shares the network. Streams of different classes
// never queue behind each other.
type Class uint8

// The classes of stream.
const (
	Normal Class = iota
	Urgent       // small and pressing, such as an order to stop
	Bulk         // large and patient
)

// A Stream is a reliable byte stream between two nodes. Close delivers what
// was written before it.
type Stream interface {
	net.Conn

	// CloseWrite ends this side's half: the peer reads io.EOF and may still write.
	CloseWrite() error

	// Peer is the other node's verified certificate, or nil on a network
	// without security.
	Peer() *x509.Certificate
}

// A BareNetwork is a Network of ordinary interfaces without security, where
// multicasts are UDP packets that may be lost and each answer comes on a TCP
// connection of its own (RFC 8990 §2.8.4). Accept returns those connections too.
type BareNetwork interface {
	Network

	// LinkAddr is where the neighbours on l best dial this node.
	LinkAddr(l Link) netip.AddrPort

	// LinkLocalAddr is like LinkAddr, with a link-local address.
	LinkLocalAddr(l Link) netip.AddrPort

	// LinkOf is the link that an accepted stream came in on.
	LinkOf(s Stream) Link
}

// addrPortOf returns the zero value for an address that is not IP.
func addrPortOf(a net.Addr) netip.AddrPort {
	if a, ok := a.(interface{ AddrPort() netip.AddrPort }); ok {
		return a.AddrPort()
	}
	at, _ := netip.ParseAddrPort(a.String())
	return at
}
