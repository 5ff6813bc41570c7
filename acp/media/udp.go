package media

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// udpPort uses the host's IPv6 stack: one socket on the link-local address,
// and one that hears the multicast group.
type udpPort struct {
	addr    netip.AddrPort
	index   int
	raw     syscall.RawConn // of unicast
	unicast *net.UDPConn
	group   *net.UDPConn
	hearing sync.WaitGroup
}

func openUDP(ifc Interface, heard func(netip.AddrPort, []byte)) (Port, error) {
	// Go caches the index of a named zone for a minute, which is wrong as soon
	// as an interface is made again. A number is always right.
	p := &udpPort{index: ifc.Index}
	var err error
	p.unicast, err = net.ListenUDP("udp6", &net.UDPAddr{IP: ifc.Address.AsSlice(), Zone: strconv.Itoa(ifc.Index)})
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return nil, fmt.Errorf("waiting for duplicate address detection to pass %s", ifc.Address)
	}
	if err != nil {
		return nil, err
	}
	p.raw, _ = p.unicast.SyscallConn()        // it fails only on a nil connection
	_ = p.unicast.SetReadBuffer(socketBuffer) // the system's limit will do
	p.addr = withoutZone(p.unicast.LocalAddr().(*net.UDPAddr).AddrPort())
	if p.group, err = joinGroup(ifc.Index); err != nil {
		p.unicast.Close()
		return nil, fmt.Errorf("listen on %s: %w", AllNeighbours(), err)
	}
	p.hearing.Go(func() {
		buf := make([]byte, MaxDatagram)
		for {
			n, from, err := receive(p.group, buf)
			if err != nil {
				return
			}
			if from != p.addr {
				heard(from, buf[:n])
			}
		}
	})
	return p, nil
}

// socketBuffer is room for the bursts of a busy channel.
const socketBuffer = 2 << 20

// joinGroup binds to the group address itself, which package net cannot do. The
// socket then hears one link only, and takes nothing from plain GRASP on the
// same port.
func joinGroup(index int) (*net.UDPConn, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "group")
	defer file.Close()
	group := AllNeighbours().Addr().As16()
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.Bind(fd, &unix.SockaddrInet6{Addr: group, Port: int(AllNeighbours().Port()), ZoneId: uint32(index)}),
		unix.SetsockoptIPv6Mreq(fd, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP, &unix.IPv6Mreq{Multiaddr: group, Interface: uint32(index)}),
	)
	if err != nil {
		return nil, err
	}
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func (p *udpPort) Addr() netip.AddrPort { return p.addr }

// Send goes round package net, which would list all interfaces each time in the
// hope that the zone's number is a name.
func (p *udpPort) Send(b []byte, to netip.AddrPort) (err error) {
	dst := &unix.SockaddrInet6{Addr: to.Addr().As16(), Port: int(to.Port()), ZoneId: uint32(p.index)}
	closed := p.raw.Write(func(fd uintptr) bool {
		err = unix.Sendto(int(fd), b, 0, dst)
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(closed, err)
}

func (p *udpPort) Receive(b []byte) (int, netip.AddrPort, error) { return receive(p.unicast, b) }

func (p *udpPort) Close() error {
	defer p.hearing.Wait()
	return errors.Join(p.unicast.Close(), p.group.Close())
}

// receive returns the next datagram from a link-local address.
func receive(conn *net.UDPConn, b []byte) (int, netip.AddrPort, error) {
	for {
		n, from, err := conn.ReadFromUDPAddrPort(b)
		if err != nil || from.Addr().IsLinkLocalUnicast() {
			return n, withoutZone(from), err
		}
	}
}

func withoutZone(a netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr().WithZone(""), a.Port())
}
