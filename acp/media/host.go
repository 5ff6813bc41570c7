package media

import (
	"fmt"
	"net"
	"net/netip"
)

// Host is the interfaces of this machine, apart from loopback.
//
// Every interface can be used through UDP on its link-local address, which
// needs no privilege. On Linux with CAP_NET_RAW, an Ethernet interface can also
// be used hardened: through a packet socket, beneath the IP stack.
type Host struct {
	// Unprivileged forgoes hardening even where it is possible.
	Unprivileged bool
}

// Interfaces implements [Media].
func (h Host) Interfaces(match func(name string) bool) ([]Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list interfaces: %w", err)
	}
	harden := !h.Unprivileged && mayHarden()
	var list []Interface
	for _, found := range all {
		if found.Flags&net.FlagLoopback != 0 || !match(found.Name) {
			continue
		}
		const up = net.FlagUp | net.FlagRunning
		ifc := Interface{Name: found.Name, Index: found.Index, Up: found.Flags&up == up, Slow: isSlow(found.Name)}
		if harden && len(found.HardwareAddr) == len(mac{}) {
			hardened := ifc
			hardened.Hardened, hardened.Address = true, mac(found.HardwareAddr).linkLocal()
			list = append(list, hardened)
		}
		ifc.Address = linkLocalOf(found)
		list = append(list, ifc)
	}
	return list, nil
}

// Open implements [Media].
func (Host) Open(ifc Interface, heard func(netip.AddrPort, []byte)) (Port, error) {
	if ifc.Hardened {
		return openPacket(ifc, heard)
	}
	return openUDP(ifc, heard)
}

// linkLocalOf returns the lowest link-local address of ifc, so that the choice
// does not depend on the order of the kernel's list.
func linkLocalOf(ifc net.Interface) (lowest netip.Addr) {
	addrs, _ := ifc.Addrs() // an interface that has just gone has none
	for _, a := range addrs {
		prefix, err := netip.ParsePrefix(a.String())
		if ip := prefix.Addr(); err == nil && ip.Is6() && ip.IsLinkLocalUnicast() && (!lowest.IsValid() || ip.Less(lowest)) {
			lowest = ip
		}
	}
	return lowest
}

// A mac is an Ethernet address.
type mac [6]byte

// linkLocal returns the modified EUI-64 address (RFC 4291 appendix A). It can
// be turned back, so a hardened port needs no neighbour cache.
func (m mac) linkLocal() netip.Addr {
	return netip.AddrFrom16([16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
}
