package media

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A hardened frame is Ethernet with a type of its own, so the host's IP stack,
// filters and connection tracking never see it:
//
//	destination MAC, source MAC, EtherType, source port, destination port, length, datagram
const (
	etherType   = 0x88b5 // IEEE 802 Local Experimental EtherType 1
	frameHeader = 6 + 6 + 2 + 2 + 2 + 2
)

// groupMAC is the Ethernet address of AllNeighbours (RFC 2464 §7).
var groupMAC = mac{0x33, 0x33, 0, 0, 0, 0x13}

// macOf undoes [mac.linkLocal].
func macOf(ip netip.Addr) mac {
	if ip.IsMulticast() {
		return groupMAC
	}
	b := ip.As16()
	return mac{b[8] ^ 2, b[9], b[10], b[13], b[14], b[15]}
}

// packetPort is a hardened port: a packet socket on one interface.
type packetPort struct {
	addr   netip.AddrPort
	heard  func(netip.AddrPort, []byte)
	socket *os.File
	frame  []byte // Receive's buffer
}

func openPacket(ifc Interface, heard func(netip.AddrPort, []byte)) (Port, error) {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	if err := bindPacket(fd, ifc.Index); err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("bind a packet socket: %w", err)
	}
	// A new port number each time tells neighbours that old channels are dead.
	const firstDynamicPort = 49152
	number := firstDynamicPort + rand.N[uint16](1<<16-firstDynamicPort)
	return &packetPort{
		addr:   netip.AddrPortFrom(ifc.Address, number),
		heard:  heard,
		socket: os.NewFile(uintptr(fd), ifc.Name),
		frame:  make([]byte, frameHeader+MaxDatagram),
	}, nil
}

// bindPacket taps every frame and filters for ours. A socket bound to our
// EtherType alone would go deaf when the interface is put in a bridge or bond.
func bindPacket(fd, index int) error {
	const vlanTag = 0xfffff000 + 44 // SKF_AD_OFF + SKF_AD_VLAN_TAG
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_ABS, K: 12},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: etherType, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: vlanTag},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: 0xfff, Jt: 1}, // a VLAN is another link
		{Code: unix.BPF_RET | unix.BPF_K, K: 1 << 16},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	}
	group := unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_MULTICAST, Alen: uint16(len(groupMAC))}
	copy(group.Address[:], groupMAC[:])
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, socketBuffer) // the system's limit will do
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	return errors.Join(
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &group),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: index}),
	)
}

func (p *packetPort) Addr() netip.AddrPort { return p.addr }

func (p *packetPort) Send(b []byte, to netip.AddrPort) error {
	dst, src := macOf(to.Addr()), macOf(p.addr.Addr())
	frame := make([]byte, 0, frameHeader+MaxDatagram)
	frame = append(append(frame, dst[:]...), src[:]...)
	for _, field := range [...]uint16{etherType, p.addr.Port(), to.Port(), uint16(len(b))} {
		frame = binary.BigEndian.AppendUint16(frame, field)
	}
	_, err := p.socket.Write(append(frame, b...))
	return err
}

func (p *packetPort) Receive(b []byte) (int, netip.AddrPort, error) {
	for {
		n, err := p.socket.Read(p.frame)
		if errors.Is(err, syscall.ENETDOWN) { // said once; frames flow again when the link is back
			continue
		}
		if err != nil {
			return 0, netip.AddrPort{}, err
		}
		if n < frameHeader {
			continue
		}
		dst, src := mac(p.frame[0:]), mac(p.frame[6:])
		from := netip.AddrPortFrom(src.linkLocal(), binary.BigEndian.Uint16(p.frame[14:]))
		port, end := binary.BigEndian.Uint16(p.frame[16:]), frameHeader+int(binary.BigEndian.Uint16(p.frame[18:]))
		switch {
		case end > n:
		case dst == groupMAC && port == AllNeighbours().Port():
			p.heard(from, p.frame[frameHeader:end])
		case dst == macOf(p.addr.Addr()) && port == p.addr.Port():
			return copy(b, p.frame[frameHeader:end]), from, nil
		}
	}
}

func (p *packetPort) Close() error { return p.socket.Close() }
