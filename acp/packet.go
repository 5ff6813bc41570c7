package acp

import (
	"encoding/binary"
	"net/netip"
)

// A packet is an IPv6 packet (RFC 8200 §3) with no extension headers, holding
// UDP or an ICMPv6 echo. Checksums are zero: every hop is authenticated.
type packet []byte

const (
	ipv6Header   = 40
	upperHeader  = 8 // of UDP, and of an echo
	maxHops      = 255
	protocolUDP  = 17
	protocolICMP = 58
	echoRequest  = 128
	echoReply    = 129

	// maxDatagram is the most UDP data in one packet. A lane is a stream, so the
	// wire's MTU does not matter, and this is the most that quic-go will send.
	maxDatagram = 1452
	maxPacket   = ipv6Header + upperHeader + maxDatagram
)

func (p packet) valid() bool {
	return len(p) >= ipv6Header+upperHeader && len(p) <= maxPacket && p[0]>>4 == 6 &&
		int(binary.BigEndian.Uint16(p[4:])) == len(p)-ipv6Header
}

func (p packet) protocol() byte          { return p[6] }
func (p packet) source() netip.Addr      { return netip.AddrFrom16([16]byte(p[8:])) }
func (p packet) destination() netip.Addr { return netip.AddrFrom16([16]byte(p[24:])) }
func (p packet) sourcePort() uint16      { return binary.BigEndian.Uint16(p[ipv6Header:]) }
func (p packet) icmpType() byte          { return p[ipv6Header] }
func (p packet) data() []byte            { return p[ipv6Header+upperHeader:] }

// spendHop lowers the hop limit, and reports whether the packet may go on.
func (p packet) spendHop() bool {
	if p[7] <= 1 {
		return false
	}
	p[7]--
	return true
}

// appendPacket appends a packet as a frame, ready for a lane.
func appendPacket(b []byte, from, to netip.Addr, protocol byte, upper [upperHeader]byte, data []byte) []byte {
	src, dst := from.As16(), to.As16()
	b = binary.BigEndian.AppendUint16(b, uint16(ipv6Header+upperHeader+len(data)))
	b = append(b, 6<<4, 0, 0, 0)
	b = binary.BigEndian.AppendUint16(b, uint16(upperHeader+len(data)))
	b = append(b, protocol, maxHops)
	b = append(append(b, src[:]...), dst[:]...)
	return append(append(b, upper[:]...), data...)
}

// udpHeader uses one port number at both ends.
func udpHeader(port uint16, size int) (h [upperHeader]byte) {
	binary.BigEndian.PutUint16(h[0:], port)
	binary.BigEndian.PutUint16(h[2:], port)
	binary.BigEndian.PutUint16(h[4:], uint16(upperHeader+size))
	return h
}
