package linux

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const linkNameSize = 16 // IFNAMSIZ

// An operand is what a match compares a packet's field with.
type operand struct {
	low, high []byte // equal, except in a range
	mask      []byte // nil, except for a prefix
}

// operand reads the value of a match that is to be added. It takes only the
// spelling that the kernel's filter will be read back with.
func (m Match) operand() (o operand, err error) {
	if len(m.Values) != 1 {
		return o, fmt.Errorf("%s: a new filter takes one value for each field", m.Field)
	}
	text := m.Values[0]
	spelt := ""
	switch m.Field {
	case "iifname", "oifname":
		o.low = make([]byte, linkNameSize)
		copy(o.low[:linkNameSize-1], text)
		spelt, _, _ = strings.Cut(strings.ReplaceAll(string(o.low), "*", ""), "\x00")
	case "ip saddr", "ip daddr", "ip6 saddr", "ip6 daddr":
		p, err := netip.ParsePrefix(text)
		if addr, _ := netip.ParseAddr(text); err != nil {
			p = netip.PrefixFrom(addr, addr.BitLen())
		}
		if p.IsValid() && p.Addr().Is6() == strings.HasPrefix(m.Field, "ip6") {
			o.low, o.mask, spelt = p.Masked().Addr().AsSlice(), net.CIDRMask(p.Bits(), p.Addr().BitLen()), prefixText(p)
		}
	case "meta l4proto":
		number := protocols.number(Protocol(text))
		o.low, spelt = []byte{number}, string(protocols.name(number))
	case "th sport", "th dport":
		low, high, isRange := strings.Cut(text, "-")
		first, _ := strconv.ParseUint(low, 10, 16)
		last, _ := strconv.ParseUint(pick(isRange, high, low), 10, 16)
		o.low, o.high = binary.BigEndian.AppendUint16(nil, uint16(first)), binary.BigEndian.AppendUint16(nil, uint16(last))
		spelt = Ports{uint16(first), uint16(max(first, last))}.String()
	default:
		return o, fmt.Errorf("a new filter can match on links, addresses, meta l4proto and ports, not on %q", m.Field)
	}
	if spelt != text || text == "" {
		return o, fmt.Errorf("%q is not a value for %s", text, m.Field)
	}
	if o.high == nil {
		o.high = o.low
	}
	return o, nil
}

// check refuses a filter that cannot be built from its fields.
func (f Filter) check() error {
	jumps := f.Verdict == "jump" || f.Verdict == "goto"
	if jumps != (f.Target != "") || !jumps && !slices.Contains([]string{"accept", "drop", "reject", "return"}, f.Verdict) || len(f.Unknown) > 0 {
		return fmt.Errorf("%q is not a verdict; use accept, drop, reject, return, or jump or goto with a target", f.Verdict)
	}
	for _, m := range f.Matches {
		if _, err := m.operand(); err != nil {
			return err
		}
		if family, _, _ := strings.Cut(m.Field, " "); strings.HasPrefix(family, "ip") && f.Family != "inet" && f.Family != family {
			return fmt.Errorf("a table of family %s cannot match on %s", f.Family, m.Field)
		}
	}
	return nil
}
