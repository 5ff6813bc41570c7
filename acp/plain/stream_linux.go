package plain

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/interrupt"
	"github.com/tendril/tendril/internal/quickio"
)

// socketFlags make a socket that os.NewFile puts on the runtime's poller.
const socketFlags = unix.SOCK_STREAM | unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// A stream is a connected socket. It is not a net.TCPConn, whose making takes
// twice the system calls: in GRASP that is most of what a session costs.
type stream struct {
	*quickio.Socket
	file   *os.File
	raw    syscall.RawConn
	link   grasp.Link
	remote netip.AddrPort
}

func newStream(fd int, l grasp.Link, remote netip.AddrPort) *stream {
	s := &stream{file: os.NewFile(uintptr(fd), "TCP connection"), link: l, remote: remote}
	s.raw, _ = s.file.SyscallConn() // fails only for a nil file
	s.Socket = quickio.New(s.raw)
	return s
}

// tune sends each message at once, and makes a connection to a dead peer fail
// within a minute. The connections that a listener accepts inherit this.
func tune(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 5),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
	)
}

func dial(ctx context.Context, on *link, to netip.AddrPort) (grasp.Stream, error) {
	family, addr := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port()), ZoneId: uint32(on.index)})
	if to.Addr().Is4() {
		family, addr = unix.AF_INET, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}
	}
	fd, err := unix.Socket(family, socketFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	if err = tune(fd); err == nil {
		err = unix.Connect(fd, addr)
	}
	s := newStream(fd, on.id, onLink(to, on.name))
	if errors.Is(err, unix.EINPROGRESS) {
		err = interrupt.Do(ctx, s.SetWriteDeadline, func() (err error) {
			// Connecting again says how the first attempt stands.
			failed := s.raw.Write(func(fd uintptr) bool {
				err = unix.Connect(int(fd), addr)
				return !errors.Is(err, unix.EALREADY)
			})
			return cmp.Or(failed, err)
		})
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("connect: %w", err)
	}
	return s, nil
}

func (s *stream) CloseWrite() (err error) {
	failed := s.raw.Control(func(fd uintptr) { err = unix.Shutdown(int(fd), unix.SHUT_WR) })
	return cmp.Or(failed, err)
}

func (s *stream) LocalAddr() net.Addr {
	local := s.remote // of a stream to this node itself
	_ = s.raw.Control(func(fd uintptr) {
		if addr, err := unix.Getsockname(int(fd)); err == nil && s.link != 0 {
			local = onLink(addrPortOf(addr), s.remote.Addr().Zone())
		}
	})
	return net.TCPAddrFromAddrPort(local)
}

func (s *stream) RemoteAddr() net.Addr               { return net.TCPAddrFromAddrPort(s.remote) }
func (s *stream) Peer() *x509.Certificate            { return nil }
func (s *stream) Close() error                       { return s.file.Close() }
func (s *stream) SetDeadline(t time.Time) error      { return s.file.SetDeadline(t) }
func (s *stream) SetReadDeadline(t time.Time) error  { return s.file.SetReadDeadline(t) }
func (s *stream) SetWriteDeadline(t time.Time) error { return s.file.SetWriteDeadline(t) }

func addrPortOf(addr unix.Sockaddr) netip.AddrPort {
	switch addr := addr.(type) {
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(addr.Addr), uint16(addr.Port))
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port))
	}
	return netip.AddrPort{}
}

// onLink writes an address as this package does: IPv4 unmapped, and a
// link-local one with the interface's name.
func onLink(a netip.AddrPort, zone string) netip.AddrPort {
	addr := a.Addr().Unmap()
	if isLinkLocal(addr) {
		addr = addr.WithZone(zone)
	}
	return netip.AddrPortFrom(addr, a.Port())
}
