package linux

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/big"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// An nftables rule is a program: each match loads a field into a register, may
// mask it, and compares it. This file reads such programs.

const (
	verdictDrop   = 0
	verdictAccept = 1
)

func verdictCodes() map[string]int32 {
	return map[string]int32{"drop": verdictDrop, "accept": verdictAccept, "return": unix.NFT_RETURN, "jump": unix.NFT_JUMP, "goto": unix.NFT_GOTO}
}

// A field is somewhere that a match can load from.
type field struct {
	name string
	// expression is "meta" or "ct", with a key, or "payload", with a header as the key.
	expression   string
	key          uint32
	offset, size int
	// only is the family, or the transport protocol, in which the field lies there.
	only string
}

const (
	networkHeader   = unix.NFT_PAYLOAD_NETWORK_HEADER
	transportHeader = unix.NFT_PAYLOAD_TRANSPORT_HEADER
)

var fields = [...]field{
	{"iifname", "meta", unix.NFT_META_IIFNAME, 0, linkNameSize, ""},
	{"oifname", "meta", unix.NFT_META_OIFNAME, 0, linkNameSize, ""},
	{"iifname", "meta", unix.NFT_META_IIF, 0, 4, ""},
	{"oifname", "meta", unix.NFT_META_OIF, 0, 4, ""},
	{"meta nfproto", "meta", unix.NFT_META_NFPROTO, 0, 1, ""},
	{"meta l4proto", "meta", unix.NFT_META_L4PROTO, 0, 1, ""},
	{"ct state", "ct", unix.NFT_CT_STATE, 0, 4, ""},
	{"meta l4proto", "payload", networkHeader, 9, 1, "ip"},
	{"meta l4proto", "payload", networkHeader, 6, 1, "ip6"},
	{"ip saddr", "payload", networkHeader, 12, 4, "ip"},
	{"ip daddr", "payload", networkHeader, 16, 4, "ip"},
	{"ip6 saddr", "payload", networkHeader, 8, 16, "ip6"},
	{"ip6 daddr", "payload", networkHeader, 24, 16, "ip6"},
	{"icmp type", "payload", transportHeader, 0, 1, string(ICMP)},
	{"icmpv6 type", "payload", transportHeader, 0, 1, string(icmp6)},
	{"th sport", "payload", transportHeader, 0, 2, ""},
	{"th dport", "payload", transportHeader, 2, 2, ""},
}

var (
	nfProtocols = enum[string]{{unix.NFPROTO_IPV4, "ipv4"}, {unix.NFPROTO_IPV6, "ipv6"}}
	icmpTypes   = enum[string]{{8, "echo-request"}, {0, "echo-reply"}}
	icmp6Types  = enum[string]{{128, "echo-request"}, {129, "echo-reply"}}
	connStates  = enum[string]{{1, "invalid"}, {2, "established"}, {4, "related"}, {8, "new"}, {64, "untracked"}}
)

// A reading is the state of one pass over a rule's expressions.
type reading struct {
	Filter
	kernel           *Netlink
	family, protocol string // as far as earlier matches have fixed them
	loaded           *field // nil if the register holds something unknown
	mask             value
	from             value // the low end of a range whose high end may follow
	digest           uint32
}

func (k *Netlink) decodeFilter(name ChainName, raw message) Filter {
	r := reading{Filter: Filter{ChainName: name, Raw: raw}, kernel: k, family: name.Family}
	for _, e := range value(raw).get(rawRule).get(unix.NFTA_RULE_EXPRESSIONS).attributes(0) {
		kind := e.get(unix.NFTA_EXPR_NAME).text()
		if !r.read(kind, e.get(unix.NFTA_EXPR_DATA)) {
			r.loaded, r.digest = nil, crc32.Update(r.digest, crc32.IEEETable, e)
			if kind != "cmp" && kind != "bitwise" && kind != "byteorder" || len(r.Unknown) == 0 {
				r.Unknown = append(r.Unknown, kind)
			}
		}
	}
	if len(r.Unknown) > 0 {
		r.Unknown = append(r.Unknown, fmt.Sprintf("%08x", r.digest)) // tells such filters apart
	}
	// In an inet table, a match on an address comes with one on its family.
	if slices.ContainsFunc(r.Matches, func(m Match) bool { return strings.HasSuffix(m.Field, "addr") }) {
		r.Matches = without(r.Matches, func(m Match) bool { return m.Field == "meta nfproto" })
	}
	return r.Filter
}

// read reports whether it understands an expression.
func (r *reading) read(kind string, e value) bool {
	data := func(attribute uint16) value { return e.get(attribute).get(unix.NFTA_DATA_VALUE) }
	switch kind {
	case "counter", "log":
		return true
	case "match": // from iptables
		return e.get(unix.NFTA_MATCH_NAME).text() == "comment"
	case "reject", "target":
		if kind == "target" && e.get(unix.NFTA_TARGET_NAME).text() != "REJECT" {
			return false
		}
		r.Verdict = "reject"
		return true
	case "immediate":
		verdict := e.get(unix.NFTA_IMMEDIATE_DATA).get(unix.NFTA_DATA_VERDICT)
		for name, code := range verdictCodes() {
			if verdict != nil && int32(verdict.get(unix.NFTA_VERDICT_CODE).big32()) == code {
				r.Verdict, r.Target = name, verdict.get(unix.NFTA_VERDICT_CHAIN).text()
			}
		}
		return verdict != nil
	case "meta", "ct", "payload":
		return r.load(kind, e)
	}
	if r.loaded == nil {
		return false
	}
	switch kind {
	case "bitwise":
		r.mask = data(unix.NFTA_BITWISE_MASK)
		return r.mask != nil && isZero(data(unix.NFTA_BITWISE_XOR))
	case "cmp":
		return r.compare(e.get(unix.NFTA_CMP_OP).big32(), data(unix.NFTA_CMP_DATA))
	case "range":
		return r.match(e.get(unix.NFTA_RANGE_OP).big32() == unix.NFT_RANGE_NEQ, r.span(data(unix.NFTA_RANGE_FROM_DATA), data(unix.NFTA_RANGE_TO_DATA)))
	case "lookup":
		return e.get(unix.NFTA_LOOKUP_DREG) == nil && r.match(e.get(unix.NFTA_LOOKUP_FLAGS).big32()&unix.NFT_LOOKUP_F_INV != 0, r.members(e)...)
	}
	return false
}

func isZero(v value) bool { return len(bytes.Trim(v, "\x00")) == 0 }

func (r *reading) load(kind string, e value) bool {
	key, offset, size := e.get(unix.NFTA_META_KEY).big32(), 0, 0 // also NFTA_CT_KEY and NFTA_PAYLOAD_BASE
	if kind == "payload" {
		offset, size = int(e.get(unix.NFTA_PAYLOAD_OFFSET).big32()), int(e.get(unix.NFTA_PAYLOAD_LEN).big32())
	}
	f, ok := find(fields[:], func(f field) bool {
		// Of an address, only the bytes of a prefix may be loaded.
		fits := size == 0 || size == f.size || size < f.size && strings.HasSuffix(f.name, "addr")
		return f.expression == kind && f.key == key && f.offset == offset && fits && (f.only == "" || f.only == r.family || f.only == r.protocol)
	})
	r.loaded, r.mask, r.from = &f, nil, nil
	return ok && e.get(unix.NFTA_META_DREG) != nil
}

func (r *reading) compare(op uint32, v value) bool {
	lowest, highest := make(value, len(v)), value(bytes.Repeat([]byte{0xff}, len(v)))
	switch op {
	case unix.NFT_CMP_GTE:
		r.from = v
		return r.match(false, r.span(v, highest))
	case unix.NFT_CMP_LTE:
		if r.from != nil {
			lowest, r.from, r.Matches = r.from, nil, r.Matches[:len(r.Matches)-1]
		}
		return r.match(false, r.span(lowest, v))
	case unix.NFT_CMP_GT:
		return r.match(true, r.span(lowest, v))
	case unix.NFT_CMP_LT:
		return r.match(true, r.span(v, highest))
	}
	if r.loaded.name == "ct state" && r.mask != nil && isZero(v) {
		var states []string
		for _, state := range connStates {
			if r.mask.uint32()&uint32(state.number) != 0 {
				states = append(states, state.name)
			}
		}
		return r.match(op == unix.NFT_CMP_EQ, states...)
	}
	text := r.text(v)
	if op == unix.NFT_CMP_EQ && r.loaded.name == "meta nfproto" {
		r.family = nftFamilies.name(v.uint8())
	} else if op == unix.NFT_CMP_EQ && r.loaded.name == "meta l4proto" {
		r.protocol = text
	}
	return r.match(op == unix.NFT_CMP_NEQ, text)
}

// match adds a match, unless one of its values could not be read.
func (r *reading) match(not bool, values ...string) bool {
	if len(values) == 0 || slices.Contains(values, "") {
		r.from = nil
		return false
	}
	r.Matches = append(r.Matches, Match{Field: r.loaded.name, Not: not, Values: values})
	return true
}

// text spells a value of the loaded field, or returns nothing.
func (r *reading) text(v value) string {
	f := r.loaded
	if strings.HasSuffix(f.name, "addr") {
		bits := 8 * len(v)
		if r.mask != nil {
			var size int
			if bits, size = net.IPMask(r.mask).Size(); size == 0 {
				return ""
			}
		}
		whole := make(value, f.size)
		copy(whole, v)
		return prefixText(netip.PrefixFrom(whole.addr(), bits))
	}
	if r.mask != nil {
		return ""
	}
	switch f.name {
	case "iifname", "oifname":
		if f.size != linkNameSize {
			return r.kernel.names[v.uint32()]
		}
		return strings.ToValidUTF8(v.text(), "?") + pick(bytes.Contains(v, []byte{0}), "", "*")
	case "meta nfproto":
		return nfProtocols.name(v.uint8())
	case "meta l4proto":
		return string(protocols.name(v.uint8()))
	case "icmp type":
		return icmpTypes.name(v.uint8())
	case "icmpv6 type":
		return icmp6Types.name(v.uint8())
	case "ct state":
		return connStates.name(uint8(v.uint32()))
	}
	return strconv.Itoa(int(v.big32() >> 16))
}

// span spells a range. Only ports and addresses have ranges that can be evaluated.
func (r *reading) span(low, high value) string {
	if bytes.Equal(low, high) {
		return r.text(low)
	}
	if name := r.loaded.name; r.mask != nil || !strings.HasSuffix(name, "addr") && !strings.HasSuffix(name, "port") {
		return ""
	}
	for bits := range 8 * len(low) {
		if p := netip.PrefixFrom(low.addr(), bits); p.IsValid() && p == p.Masked() && p.Contains(high.addr()) && !p.Contains(high.addr().Next()) {
			return p.String()
		}
	}
	return r.text(low) + "-" + r.text(high)
}

// members spells the elements of the set that a lookup names.
func (r *reading) members(lookup value) (values []string) {
	var set, elements value
	if id := lookup.get(unix.NFTA_LOOKUP_SET_ID).big32(); id == 0 {
		var list message
		set, list, _ = r.kernel.set(r.ChainName, lookup.get(unix.NFTA_LOOKUP_SET).text()) // unread, it is unknown
		elements = value(list)
	} else {
		for kind, a := range value(r.Raw).attributes(0) {
			if kind == rawSet && id > 0 {
				set = a
			} else if kind == rawElements && id > 0 {
				elements, id = a, id-1
			}
		}
	}
	if int(set.get(unix.NFTA_SET_KEY_LEN).big32()) != r.loaded.size {
		return nil // several fields in one key
	}
	intervals := set.get(unix.NFTA_SET_FLAGS).big32()&unix.NFT_SET_INTERVAL != 0
	var open value
	for _, e := range elements.attributes(0) {
		key := elementKey(e)
		switch ends := e.get(unix.NFTA_SET_ELEM_FLAGS).big32()&unix.NFT_SET_ELEM_INTERVAL_END != 0; {
		case !intervals:
			values = append(values, r.text(key))
		case !ends:
			open = key
		case open != nil && !isZero(key): // an interval ends before its last key
			last := new(big.Int).SetBytes(key)
			values, open = append(values, r.span(open, last.Sub(last, big.NewInt(1)).FillBytes(make([]byte, len(key))))), nil
		}
	}
	if open != nil {
		values = append(values, r.span(open, bytes.Repeat([]byte{0xff}, len(open))))
	}
	return values
}
