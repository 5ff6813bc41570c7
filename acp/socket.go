package acp

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/tendril/tendril/acp/media"
)

// A socket presents a port as the net.PacketConn that a QUIC transport wants.
// Close it before the transport, since it has no deadline to end a read.
type socket struct {
	media.Port
	last     netip.AddrPort // most datagrams come from the same place as the one before
	lastAddr *net.UDPAddr
}

func (s *socket) ReadFrom(p []byte) (int, net.Addr, error) {
	n, from, err := s.Receive(p)
	if err != nil {
		return 0, nil, net.ErrClosed
	}
	if from != s.last {
		s.last, s.lastAddr = from, net.UDPAddrFromAddrPort(from)
	}
	return n, s.lastAddr, nil
}

// WriteTo treats a failure as a lost packet. Reporting it would end the
// connection, though a full queue or a flapping link soon passes.
func (s *socket) WriteTo(p []byte, to net.Addr) (int, error) {
	_ = s.Send(p, addrPort(to))
	return len(p), nil
}

func (s *socket) LocalAddr() net.Addr            { return net.UDPAddrFromAddrPort(s.Addr()) }
func (*socket) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*socket) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*socket) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

// Ports size their own buffers. Without these two, quic-go prints a warning.
func (*socket) SetReadBuffer(int) error  { return nil }
func (*socket) SetWriteBuffer(int) error { return nil }

func addrPort(a net.Addr) netip.AddrPort { return a.(*net.UDPAddr).AddrPort() }
