package plain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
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

	listener, port, err := listenTCP(l.index, n.port)
	if err != nil {
		return nil, err
	}
	opened = append(opened, listener)
	if n.port == 0 {
		n.port = port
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
	config := &net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) (err error) {
		failed := c.Control(func(fd uintptr) {
			err = errors.Join(unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, index), setUp(int(fd)))
		})
		return errors.Join(failed, err)
	}}
	config.SetMultipathTCP(false)
	return config
}

// listenTCP returns the listening socket and its port.
func listenTCP(index int, port uint16) (*os.File, uint16, error) {
	l, err := onInterface(index, func(fd int) error {
		// The dialler speaks first, so the listener need not wake before it has.
		return errors.Join(tune(fd), unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_DEFER_ACCEPT, 1))
	}).Listen(context.Background(), "tcp", fmt.Sprintf("[::]:%d", port))
	if err != nil {
		return nil, 0, err
	}
	defer l.Close()
	file, err := l.(*net.TCPListener).File()
	return file, l.Addr().(*net.TCPAddr).AddrPort().Port(), err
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
	failed := s.sender.Control(func(fd uintptr) { err = unix.Sendto(int(fd), msg, 0, &group) })
	return errors.Join(failed, err)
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

func (n *Network) accept(ctx context.Context, l link, listener *os.File) {
	raw, _ := listener.SyscallConn() // fails only for a nil file
	for ctx.Err() == nil {
		var fd int
		var from unix.Sockaddr
		var err error
		closed := raw.Read(func(listening uintptr) bool {
			fd, from, err = unix.Accept4(int(listening), socketFlags&^unix.SOCK_STREAM)
			return !errors.Is(err, unix.EAGAIN)
		})
		if closed != nil {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond) // short of descriptors for a moment
			continue
		}
		s := newStream(fd, l.id, onLink(addrPortOf(from), l.name))
		select {
		case n.streams <- s:
		case <-ctx.Done():
			s.Close()
		}
	}
}
