package plain

import (
	"context"
	"crypto/x509"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tendril/tendril/grasp"
)

type conn interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

type stream struct {
	conn
	link          grasp.Link
	local, remote netip.AddrPort

	raw     syscall.RawConn
	spoke   atomic.Bool // since the last read
	reading sync.Mutex
	poller  poller
}

func newStream(c conn, l grasp.Link, local, remote netip.AddrPort) *stream {
	raw, _ := c.SyscallConn() // fails only for a nil connection
	return &stream{conn: c, raw: raw, link: l, local: local, remote: remote}
}

func (s *stream) Peer() *x509.Certificate { return nil }
func (s *stream) LocalAddr() net.Addr     { return net.TCPAddrFromAddrPort(s.local) }
func (s *stream) RemoteAddr() net.Addr    { return net.TCPAddrFromAddrPort(s.remote) }

func dial(ctx context.Context, on *link, to netip.AddrPort) (grasp.Stream, error) {
	target := to
	if isLinkLocal(to.Addr()) { // by number, since Go remembers a name's for a minute
		target = netip.AddrPortFrom(to.Addr().WithZone(strconv.Itoa(on.index)), to.Port())
	}
	c, err := new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, target)
	if err != nil {
		return nil, err
	}
	return newStream(c, on.id, addrOf(c.LocalAddr(), on.name), onLink(to, on.name)), nil
}
