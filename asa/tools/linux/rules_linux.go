package linux

import (
	"math"
	"net/netip"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

func decodeRule(data []byte) (r Rule, ok bool) {
	v := value(data)
	if len(v) < unix.SizeofRtMsg || !isIP(v[0]) {
		return r, false
	}
	r = Rule{IPv6: v[0] == unix.AF_INET6, TOS: v[3], Action: ruleActions.name(v[7]), Not: v.from(8).uint32()&unix.FIB_RULE_INVERT != 0}
	for kind, a := range v.attributes(unix.SizeofRtMsg) {
		switch kind {
		case unix.FRA_DST:
			r.To = netip.PrefixFrom(a.addr(), int(v[1]))
		case unix.FRA_SRC:
			r.From = netip.PrefixFrom(a.addr(), int(v[2]))
		case unix.FRA_PRIORITY:
			r.Priority = a.uint32()
		case unix.FRA_IIFNAME:
			r.In = a.text()
		case unix.FRA_OIFNAME:
			r.Out = a.text()
		case unix.FRA_FWMARK:
			r.Mark = a.uint32()
		case unix.FRA_FWMASK:
			r.Mask = pick(a.uint32() == math.MaxUint32 && r.Mark != 0, 0, a.uint32())
		case unix.FRA_IP_PROTO:
			r.Protocol = protocols.name(a.uint8())
		case unix.FRA_SPORT_RANGE:
			r.SourcePorts = Ports{a.uint16(), a.from(2).uint16()}
		case unix.FRA_DPORT_RANGE:
			r.Ports = Ports{a.uint16(), a.from(2).uint16()}
		case unix.FRA_TABLE:
			r.Table = tableOf(a.uint32())
		case unix.FRA_GOTO:
			r.Goto = a.uint32()
		case unix.FRA_SUPPRESS_PREFIXLEN:
			r.MinPrefix = int(int32(a.uint32())) + 1
		case unix.FRA_PROTOCOL:
			r.Origin = pick(a.uint8() == 0, "", origins.name(a.uint8()))
		case fraSourcePortMask, fraPortMask:
			if a.uint16() != math.MaxUint16 { // implied by a single port
				(*message)(&r.Extra).bytes(kind, a)
			}
		default:
			(*message)(&r.Extra).bytes(kind, a)
		}
	}
	return r, true
}

// From linux/fib_rules.h, since Linux 6.15.
const (
	fraSourcePortMask = 28
	fraPortMask       = 29
)

func (k *Netlink) changeRule(c Change, r Rule) error {
	m := message{pick[byte](r.IPv6, unix.AF_INET6, unix.AF_INET), byte(max(r.To.Bits(), 0)), byte(max(r.From.Bits(), 0)), r.TOS,
		unix.RT_TABLE_UNSPEC, 0, 0, ruleActions.number(r.Action)}
	m = native.AppendUint32(m, pick[uint32](r.Not, unix.FIB_RULE_INVERT, 0))
	m.uint32(unix.FRA_PRIORITY, r.Priority)
	m.optionalAddr(unix.FRA_DST, r.To.Addr())
	m.optionalAddr(unix.FRA_SRC, r.From.Addr())
	m.optionalText(unix.FRA_IIFNAME, r.In)
	m.optionalText(unix.FRA_OIFNAME, r.Out)
	m.optionalUint32(unix.FRA_FWMARK, r.Mark)
	m.optionalUint32(unix.FRA_FWMASK, r.Mask)
	m.optionalUint32(unix.FRA_GOTO, r.Goto)
	m.bytes(unix.FRA_IP_PROTO, []byte{protocols.number(r.Protocol)})
	m.ports(unix.FRA_SPORT_RANGE, r.SourcePorts)
	m.ports(unix.FRA_DPORT_RANGE, r.Ports)
	if r.Action == "" && value(r.Extra).get(unix.FRA_L3MDEV) == nil {
		m.uint32(unix.FRA_TABLE, r.Table.number())
	}
	if r.MinPrefix > 0 {
		m.uint32(unix.FRA_SUPPRESS_PREFIXLEN, uint32(r.MinPrefix-1))
	}
	if r.Origin != "" {
		m.bytes(unix.FRA_PROTOCOL, []byte{origins.number(r.Origin)})
	}
	m = append(m, r.Extra...)
	encoded, _ := decodeRule(m)
	if err := faithful(r, encoded); err != nil {
		return err
	}
	if c.After == nil {
		return k.write(unix.RTM_DELRULE, 0, m)
	}
	return k.write(unix.RTM_NEWRULE, netlink.Create, m)
}

func (m *message) ports(kind uint16, p Ports) {
	if p != (Ports{}) {
		m.bytes(kind, native.AppendUint16(native.AppendUint16(nil, p.First), p.Last))
	}
}
