package linux

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const rtaNextHopID = 30 // RTA_NH_ID

func tableOf(number uint32) Table {
	return pick(Table(number) == mainTableNumber, MainTable, Table(number))
}

func (t Table) number() uint32 { return uint32(cmp.Or(t, mainTableNumber)) }

// decodeListedRoute takes only the routes that a snapshot holds.
func (k *Netlink) decodeListedRoute(data []byte) (Route, bool) {
	v := value(data)
	if len(v) < unix.SizeofRtMsg || !isIP(v[0]) || v.from(8).uint32()&unix.RTM_F_CLONED != 0 {
		return Route{}, false
	}
	r := k.decodeRoute(v)
	to := r.Destination.Addr()
	mirrors := r.Table == LocalTable || r.ipv6() && (to.IsLinkLocalUnicast() || to.IsLoopback())
	return r, !mirrors || r.Origin != OriginKernel && r.Type != "multicast"
}

func (k *Netlink) decodeRoute(v value) Route {
	to := pick(v[0] == unix.AF_INET6, netip.IPv6Unspecified(), netip.IPv4Unspecified())
	r := Route{TOS: v[3], Origin: origins.name(v[5]), Scope: scopes.name(v[6]), Type: routeTypes.name(v[7])}
	r.OnLink = v.from(8).uint32()&unix.RTNH_F_ONLINK != 0
	for kind, a := range v.attributes(unix.SizeofRtMsg) {
		switch kind {
		case unix.RTA_DST:
			to = a.addr()
		case unix.RTA_SRC:
			r.From = netip.PrefixFrom(a.addr(), int(v[2]))
		case unix.RTA_TABLE:
			r.Table = tableOf(a.uint32())
		case unix.RTA_PRIORITY:
			r.Metric = a.uint32()
		case unix.RTA_OIF:
			r.Link = k.names[a.uint32()]
		case unix.RTA_GATEWAY:
			r.Via = a.addr()
		case unix.RTA_VIA:
			r.Via = a.from(2).addr()
		case unix.RTA_PREFSRC:
			r.Source = a.addr()
		case unix.RTA_PREF:
			r.Preference = preferences.name(a.uint8())
		case rtaNextHopID:
			r.NextHopID = a.uint32()
		case unix.RTA_MULTIPATH:
			r.Multipath = k.decodePaths(a)
		case unix.RTA_CACHEINFO:
			r.Automatic = a.from(8).uint32() != 0
		case unix.RTA_METRICS:
			for kind, metric := range a.attributes(0) {
				if kind == unix.RTAX_MTU {
					r.MTU = int(metric.uint32())
				} else {
					(*message)(&r.Metrics).bytes(kind, metric)
				}
			}
		default:
			(*message)(&r.Extra).bytes(kind, a)
		}
	}
	r.Destination = netip.PrefixFrom(to, int(v[1]))
	switch {
	case r.Type == Blackhole || r.Type == Unreachable || r.Type == Prohibit || r.Type == Throw:
		r.Link = "" // IPv6 hangs these on the loopback link
	case len(r.Multipath) > 0:
		r.OnLink = false
	case r.Scope == "" && !r.ipv6() && r.usualScope() != "":
		r.Scope = "global"
	}
	return r
}

func (k *Netlink) decodePaths(v value) (hops []NextHop) {
	for len(v) >= unix.SizeofRtNexthop {
		size := min(max(int(v.uint16()), unix.SizeofRtNexthop), len(v))
		h := NextHop{Link: k.names[v.from(4).uint32()], Weight: int(v[3]) + 1, OnLink: v[2]&unix.RTNH_F_ONLINK != 0, Dead: v[2]&unix.RTNH_F_DEAD != 0}
		for kind, a := range v[:size].attributes(unix.SizeofRtNexthop) {
			switch kind {
			case unix.RTA_GATEWAY:
				h.Via = a.addr()
			case unix.RTA_VIA:
				h.Via = a.from(2).addr()
			default:
				(*message)(&h.Extra).bytes(kind, a)
			}
		}
		hops, v = append(hops, h), v.from(aligned(size))
	}
	return hops
}

func (k *Netlink) changeRoute(c Change, r Route) error {
	m, err := k.encodeRoute(r)
	if err == nil && r.NextHopID == 0 {
		err = faithful(r, k.decodeRoute(value(m)))
	}
	switch {
	case err != nil:
		return err
	case c.After == nil:
		return k.write(unix.RTM_DELROUTE, 0, m)
	case c.Before == nil:
		return k.write(unix.RTM_NEWROUTE, netlink.Create|netlink.Append, m)
	}
	// The kernel replaces only the first route in a place. In IPv6 it also
	// passes over one that differs from the new in having a next hop.
	old := c.Before.(Route)
	if old.Appended || old.Origin == OriginKernel || r.ipv6() && (old.Via.IsValid() || len(old.Multipath) > 0) != (r.Via.IsValid() || len(r.Multipath) > 0) {
		if err := k.changeRoute(Change{Before: old}, old); err != nil {
			return err
		}
		if err = k.changeRoute(Change{After: r}, r); err != nil {
			err = errors.Join(err, k.changeRoute(Change{After: old}, old))
		}
		return err
	}
	return k.write(unix.RTM_NEWROUTE, netlink.Create|netlink.Replace, m)
}

func (k *Netlink) encodeRoute(r Route) (message, error) {
	to := r.Destination.Addr()
	m := message{family(to), byte(r.Destination.Bits()), byte(max(r.From.Bits(), 0)), r.TOS,
		unix.RT_TABLE_UNSPEC, origins.number(r.Origin), scopes.number(r.Scope), routeTypes.number(r.Type), 0, 0, 0, 0}
	m.optionalAddr(unix.RTA_DST, to)
	m.optionalAddr(unix.RTA_SRC, r.From.Addr())
	m.uint32(unix.RTA_TABLE, r.Table.number())
	m.optionalUint32(unix.RTA_PRIORITY, r.Metric)
	m.optionalAddr(unix.RTA_PREFSRC, r.Source)
	if r.Preference != "" {
		m.bytes(unix.RTA_PREF, []byte{preferences.number(r.Preference)})
	}
	var metrics message
	metrics.optionalUint32(unix.RTAX_MTU, uint32(r.MTU))
	if metrics = append(metrics, r.Metrics...); len(metrics) > 0 {
		m.bytes(unix.RTA_METRICS, metrics)
	}
	if r.NextHopID != 0 {
		m.uint32(rtaNextHopID, r.NextHopID)
		return m, nil
	}
	var paths message
	for _, h := range r.NextHops() {
		index, err := k.index(h.Link)
		if err != nil {
			return nil, err
		}
		flags := pick[byte](h.OnLink, unix.RTNH_F_ONLINK, 0)
		if len(r.Multipath) == 0 {
			native.PutUint32(m[8:], uint32(flags))
			m.optionalUint32(unix.RTA_OIF, index)
			m.gateway(to, h.Via)
			break
		}
		path := message(native.AppendUint32([]byte{0, 0, flags, byte(max(h.Weight, 1) - 1)}, index))
		path.gateway(to, h.Via)
		path = append(path, h.Extra...)
		native.PutUint16(path, uint16(len(path)))
		paths = append(paths, path...)
	}
	if len(paths) > 0 {
		m.bytes(unix.RTA_MULTIPATH, paths)
	}
	return append(m, r.Extra...), nil
}

// gateway adds a next hop, which may be of another family (RFC 8950).
func (m *message) gateway(to, via netip.Addr) {
	if via.IsValid() && via.Is6() != to.Is6() {
		m.bytes(unix.RTA_VIA, append(native.AppendUint16(nil, uint16(family(via))), via.AsSlice()...))
	} else {
		m.optionalAddr(unix.RTA_GATEWAY, via)
	}
}

// Lookup implements [Kernel], as `ip route get` does.
func (k *Netlink) Lookup(_ context.Context, p Packet) (Decision, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	d, err := k.lookup(p)
	if p.From.IsValid() || !d.Source.IsValid() {
		return d, err
	}
	p.From = d.Source // a socket looks again once it has a source
	return k.lookup(p)
}

func (k *Netlink) lookup(p Packet) (Decision, error) {
	in, err := k.index(p.In)
	if err != nil {
		return Decision{}, err
	}
	m := make(message, unix.SizeofRtMsg)
	m[0], m[1], m[2] = family(p.To), byte(p.To.BitLen()), byte(p.From.BitLen())
	m.optionalAddr(unix.RTA_DST, p.To)
	m.optionalAddr(unix.RTA_SRC, p.From)
	m.optionalUint32(unix.RTA_IIF, in)
	m.bytes(unix.RTA_IP_PROTO, []byte{protocols.number(p.protocol())})
	m.bytes(unix.RTA_SPORT, binary.BigEndian.AppendUint16(nil, p.SourcePort))
	m.bytes(unix.RTA_DPORT, binary.BigEndian.AppendUint16(nil, p.Port))
	replies, err := k.routing.Execute(netlink.Message{Header: netlink.Header{Type: unix.RTM_GETROUTE, Flags: netlink.Request}, Data: m})
	switch {
	case errors.Is(err, unix.ENETUNREACH):
		return Decision{Drop: NoRoute}, nil
	case errors.Is(err, unix.EXDEV):
		return Decision{Drop: ReversePath}, nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.EHOSTUNREACH), errors.Is(err, unix.EACCES), errors.Is(err, unix.EAGAIN):
		return Decision{Drop: Discarded}, nil
	case err != nil:
		return Decision{}, explain(err)
	case len(replies) == 0 || len(replies[0].Data) < unix.SizeofRtMsg:
		return Decision{}, errors.New("the kernel did not answer a route lookup")
	}
	r := k.decodeRoute(replies[0].Data)
	return Decision{Local: r.Type == Local, Link: r.Link, Via: r.Via, Source: cmp.Or(p.From, r.Source), MTU: r.MTU}, nil
}
