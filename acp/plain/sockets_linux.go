package plain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// socketBuffer is room for a burst of multicasts. The system may allow less.
const socketBuffer = 4 << 20

// sockets are what is open on one interface.
type sockets struct {
	close  context.CancelFunc
	sender syscall.RawConn
	group  unix.SockaddrInet6
}

// listen opens a link's sockets, and reads from them until they or the network are closed.
func (n *Network) listen(l link) (_ *sockets, err error) {
	s := &sockets{group: unix.SockaddrInet6{Addr: netip.MustParseAddr(wire.AllNeighbors).As16(), Port: wire.Port, ZoneId: uint32(l.index)}}
	var ctx context.Context
	ctx, s.close = context.WithCancel(n.life)
	var opened []interface{ Close() error }
	defer func() {
		n.tasks.Go(func() {
			<-ctx.Done()
			for _, socket := range opened {
				socket.Close()
			}
		})
		if err != nil {
			s.close()
		}
	}()

	listener, err := listenTCP(l.index, n.port)
	if err != nil {
		return nil, err
	}
	opened = append(opened, listener)
	if n.port == 0 {
		n.port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	receiver, err := listenUDP(l.index, wire.Port, &unix.IPv6Mreq{Multiaddr: s.group.Addr, Interface: uint32(l.index)})
	if err != nil {
		return nil, err
	}
	opened = append(opened, receiver)
	sender := receiver
	if n.port != wire.Port {
		if sender, err = listenUDP(l.index, n.port, nil); err != nil {
			return nil, err
		}
		opened = append(opened, sender)
	}
	if s.sender, err = sender.SyscallConn(); err != nil {
		return nil, err
	}
	n.tasks.Go(func() { n.receive(ctx, l, receiver) })
	n.tasks.Go(func() { n.accept(ctx, l, listener) })
	return s, nil
}

// onInterface confines a socket to an interface before it is bound, and then
// sets whatever else it needs.
func onInterface(index int, setUp func(fd int) error) *net.ListenConfig {
	config := &net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, c syscall.RawConn) (err error) {
		return errors.Join(c.Control(func(fd uintptr) {
			err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, index), setUp(int(fd)))
		}), err)
	}}
	config.SetMultipathTCP(false)
	return config
}

func listenTCP(index int, port uint16) (*net.TCPListener, error) {
	l, err := onInterface(index, func(fd int) error {
		// The dialler speaks first, so the listener need not wake before it has.
		return errors.Join(keepAlive(fd), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1))
	}).Listen(context.Background(), "tcp", fmt.Sprintf("[::]:%d", port))
	if err != nil {
		return nil, err
	}
	return l.(*net.TCPListener), nil
}

// keepAlive makes a connection to a dead peer fail within a minute. Those that
// a listener accepts inherit it.
func keepAlive(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 15),
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_KEEPINTVL, 5),
	)
}

func listenUDP(index int, port uint16, group *unix.IPv6Mreq) (*net.UDPConn, error) {
	c, err := onInterface(index, func(fd int) error {
		if group == nil {
			return nil
		}
		return errors.Join(
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), // other instances, DULL among them, listen too
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer),
			unix.SetsockoptIPv6Mreq(fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, group),
		)
	}).ListenPacket(context.Background(), "udp6", fmt.Sprintf("[::]:%d", port))
	if err != nil {
		return nil, err
	}
	return c.(*net.UDPConn), nil
}

// multicast fails instead of waiting when the socket's buffer is full.
func (s *sockets) multicast(msg []byte) (err error) {
	group := s.group
	return errors.Join(s.sender.Control(func(fd uintptr) { err = unix.Sendto(int(fd), msg, 0, &group) }), err)
}

func (n *Network) receive(ctx context.Context, l link, conn *net.UDPConn) {
	buf := make([]byte, wire.DefaultMaxSize+1)
	for ctx.Err() == nil {
		size, from, err := conn.ReadFromUDPAddrPort(buf)
		from = onLink(from, l.name)
		if err != nil || size == len(buf) || from.Port() == n.port && n.view.Load().holder(from.Addr()) != nil {
			continue // closed, too long, or this node's own
		}
		select {
		case n.datagrams <- grasp.Datagram{Link: l.id, From: from, Data: bytes.Clone(buf[:size])}:
		case <-ctx.Done():
		}
	}
}

func (n *Network) accept(ctx context.Context, l link, listener *net.TCPListener) {
	for ctx.Err() == nil {
		conn, err := listener.AcceptTCP()
		if err != nil { // closed, or short of descriptors for a moment
			select {
			case <-time.After(50 * time.Millisecond):
			case <-ctx.Done():
			}
			continue
		}
		s := newStream(conn, l.id, addrOf(conn.LocalAddr(), l.name), addrOf(conn.RemoteAddr(), l.name))
		select {
		case n.streams <- s:
		case <-ctx.Done():
			s.Close()
		}
	}
}

func addrOf(a net.Addr, zone string) netip.AddrPort { return onLink(a.(*net.TCPAddr).AddrPort(), zone) }

// onLink writes an address as this package does: IPv4 unmapped, and a
// link-local one with the interface's name.
func onLink(a netip.AddrPort, zone string) netip.AddrPort {
	addr := a.Addr().Unmap()
	if isLinkLocal(addr) {
		addr = addr.WithZone(zone)
	}
	return netip.AddrPortFrom(addr, a.Port())
}
