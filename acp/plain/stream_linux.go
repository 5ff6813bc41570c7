package plain

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/grasp"
)

type conn interface {
	net.Conn
	CloseWrite() error
}

type stream struct {
	conn
	link          grasp.Link
	local, remote netip.AddrPort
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
	return &stream{conn: c, link: on.id, local: addrOf(c.LocalAddr(), on.name), remote: onLink(to, on.name)}, nil
}

// socketPair joins this node to itself, whatever state its interfaces are in.
func socketPair(at netip.AddrPort) (near, far *stream, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	var ends []*stream
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "self")
		c, failed := net.FileConn(file)
		if err = errors.Join(err, failed, file.Close()); failed == nil {
			ends = append(ends, &stream{conn: c.(*net.UnixConn), local: at, remote: at})
		}
	}
	if err != nil {
		for _, end := range ends {
			end.Close()
		}
		return nil, nil, err
	}
	return ends[0], ends[1], nil
}
