package linux

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From linux/if_addr.h: who made an address, since Linux 5.18.
const (
	ifaProto         = 11
	ifaProtoLoopback = 1
	ifaProtoLinkLoc  = 3
)

// links lists the links and remembers their names.
func (k *Netlink) links() ([]Link, error) {
	masters := map[int]uint32{}
	links, err := dump(k.routing, unix.RTM_GETLINK, make([]byte, unix.SizeofIfInfomsg), func(data []byte) (Link, bool) {
		masters[int(value(data).from(4).uint32())] = value(data).from(unix.SizeofIfInfomsg).get(unix.IFLA_MASTER).uint32()
		return decodeLink(data), true
	})
	if err != nil {
		return nil, fmt.Errorf("list each link: %w", err)
	}
	k.names, k.indexes = map[uint32]string{}, map[string]uint32{}
	for _, l := range links {
		k.names[uint32(l.Index)], k.indexes[l.Name] = l.Name, uint32(l.Index)
	}
	for i, l := range links {
		links[i].Master = k.names[masters[l.Index]]
	}
	return links, nil
}

func decodeLink(v value) Link {
	flags := v.from(8).uint32()
	l := Link{Index: int(v.from(4).uint32()), Up: flags&unix.IFF_UP != 0, Carrier: flags&unix.IFF_LOWER_UP != 0}
	for kind, a := range v.attributes(unix.SizeofIfInfomsg) {
		switch kind {
		case unix.IFLA_IFNAME:
			l.Name = strings.ToValidUTF8(a.text(), "?")
		case unix.IFLA_MTU:
			l.MTU = int(a.uint32())
		case unix.IFLA_ADDRESS:
			l.MAC = net.HardwareAddr(a).String()
		case unix.IFLA_LINKINFO:
			l.Type = a.get(unix.IFLA_INFO_KIND).text()
		case unix.IFLA_CARRIER_CHANGES:
			l.Counters.CarrierChanges = a.uint32()
		case unix.IFLA_STATS64:
			c := &l.Counters
			for i, counter := range []*uint64{&c.RxPackets, &c.TxPackets, &c.RxBytes, &c.TxBytes, &c.RxErrors, &c.TxErrors, &c.RxDropped, &c.TxDropped} {
				*counter = a.from(8 * i).uint64()
			}
		}
	}
	return l
}

// index returns the index of a link, or 0 for no name.
func (k *Netlink) index(name string) (uint32, error) {
	if index, ok := k.indexes[name]; ok || name == "" {
		return index, nil
	}
	links, err := k.links()
	if err != nil {
		return 0, err
	}
	l, err := Snapshot{Links: links}.link(name)
	return uint32(l.Index), err
}

// linkHeader starts a message whose header has a link's index at offset 4.
func (k *Netlink) linkHeader(size int, link string) (message, error) {
	index, err := k.index(link)
	m := make(message, size)
	native.PutUint32(m[4:], index)
	return m, err
}

func (k *Netlink) setLink(l Link) error {
	m, err := k.linkHeader(unix.SizeofIfInfomsg, l.Name)
	if err != nil {
		return err
	}
	native.PutUint32(m[8:], pick[uint32](l.Up, unix.IFF_UP, 0))
	native.PutUint32(m[12:], unix.IFF_UP)
	m.uint32(unix.IFLA_MTU, uint32(l.MTU))
	return k.write(unix.RTM_SETLINK, 0, m)
}

func (k *Netlink) decodeAddress(data []byte) (a Address, ok bool) {
	v := value(data)
	if len(v) < unix.SizeofIfAddrmsg || !isIP(v[0]) {
		return a, false
	}
	a.Link, a.Scope = k.names[v.from(4).uint32()], scopes.name(v[3])
	attrs := v.from(unix.SizeofIfAddrmsg)
	local, far := attrs.get(unix.IFA_LOCAL).addr(), attrs.get(unix.IFA_ADDRESS).addr()
	if !local.IsValid() {
		local = far
	} else if far != local {
		a.Peer = far
	}
	a.Prefix, a.Broadcast = netip.PrefixFrom(local, int(v[1])), attrs.get(unix.IFA_BROADCAST).addr()
	a.Metric = attrs.get(unix.IFA_RT_PRIORITY).uint32()
	if label := strings.ToValidUTF8(attrs.get(unix.IFA_LABEL).text(), "?"); label != a.Link {
		a.Label = label
	}
	flags := attrs.get(unix.IFA_FLAGS).uint32()
	a.NoDAD, a.NoPrefixRoute = flags&unix.IFA_F_NODAD != 0, flags&unix.IFA_F_NOPREFIXROUTE != 0
	a.Tentative, a.Duplicate = flags&unix.IFA_F_TENTATIVE != 0, flags&unix.IFA_F_DADFAILED != 0
	a.Secondary = local.Is4() && flags&unix.IFA_F_SECONDARY != 0
	maker := attrs.get(ifaProto).uint8()
	a.Automatic = flags&unix.IFA_F_PERMANENT == 0 || flags&unix.IFA_F_STABLE_PRIVACY != 0 ||
		maker >= ifaProtoLoopback && maker <= ifaProtoLinkLoc || kernelMade(a.Prefix)
	return a, a.Link != ""
}

// kernelMade knows the loopback addresses, and the link-local ones that come
// from a MAC (RFC 4291 appendix A), where the kernel does not name their maker.
func kernelMade(p netip.Prefix) bool {
	addr := p.Addr()
	b := addr.As16()
	return addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) && p.Bits() == 8 ||
		addr.Is6() && addr.IsLinkLocalUnicast() && b[11] == 0xff && b[12] == 0xfe
}

func (k *Netlink) changeAddress(c Change, a Address) error {
	m, err := k.linkHeader(unix.SizeofIfAddrmsg, a.Link)
	if err != nil {
		return err
	}
	addr := a.Prefix.Addr()
	m[0], m[1], m[3] = family(addr), byte(a.Prefix.Bits()), scopes.number(a.Scope)
	m.optionalAddr(unix.IFA_LOCAL, addr)
	m.optionalAddr(unix.IFA_ADDRESS, pick(a.Peer.IsValid(), a.Peer, addr))
	if c.After == nil {
		return k.write(unix.RTM_DELADDR, 0, m)
	}
	m.optionalAddr(unix.IFA_BROADCAST, a.Broadcast)
	m.optionalText(unix.IFA_LABEL, a.Label)
	m.optionalUint32(unix.IFA_RT_PRIORITY, a.Metric)
	m.optionalUint32(unix.IFA_FLAGS, pick[uint32](a.NoDAD, unix.IFA_F_NODAD, 0)|pick[uint32](a.NoPrefixRoute, unix.IFA_F_NOPREFIXROUTE, 0))
	return k.write(unix.RTM_NEWADDR, netlink.Create|pick(c.Before == nil, netlink.Excl, netlink.Replace), m)
}

// awaitAddress gives duplicate address detection time to pass, since the kernel
// refuses a route whose source is still tentative.
func (k *Netlink) awaitAddress(ctx context.Context, addr netip.Addr) {
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	for ; ctx.Err() == nil; pause(ctx, 10*time.Millisecond) {
		s, _ := k.Snapshot(ctx, KindAddress)
		if a, _ := s.Owner(addr); !a.Tentative || a.Duplicate {
			return
		}
	}
}

func (k *Netlink) decodeNeighbour(data []byte) (n Neighbour, ok bool) {
	v := value(data)
	attrs := v.from(unix.SizeofNdMsg)
	n = Neighbour{Link: k.names[v.from(4).uint32()], Address: attrs.get(unix.NDA_DST).addr(), MAC: net.HardwareAddr(attrs.get(unix.NDA_LLADDR)).String()}
	switch v.from(8).uint16() {
	case unix.NUD_PERMANENT:
	case unix.NUD_REACHABLE:
		n.State = "reachable"
	case unix.NUD_STALE:
		n.State = "stale"
	case unix.NUD_DELAY:
		n.State = "delay"
	case unix.NUD_PROBE:
		n.State = "probe"
	case unix.NUD_INCOMPLETE:
		n.State = "incomplete"
	case unix.NUD_FAILED:
		n.State = "failed"
	default:
		return n, false
	}
	return n, isIP(v.uint8()) && n.Link != ""
}

func (k *Netlink) changeNeighbour(c Change, n Neighbour) error {
	m, err := k.linkHeader(unix.SizeofNdMsg, n.Link)
	if err != nil {
		return err
	}
	m[0] = family(n.Address)
	native.PutUint16(m[8:], unix.NUD_PERMANENT)
	m.optionalAddr(unix.NDA_DST, n.Address)
	if c.After == nil {
		return k.write(unix.RTM_DELNEIGH, 0, m)
	}
	mac, err := net.ParseMAC(n.MAC)
	if err != nil {
		return err
	}
	m.bytes(unix.NDA_LLADDR, mac)
	return k.write(unix.RTM_NEWNEIGH, netlink.Create|netlink.Replace, m)
}
