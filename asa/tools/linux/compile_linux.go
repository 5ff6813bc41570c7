package linux

import (
	"bytes"

	"golang.org/x/sys/unix"
)

func (m *message) expression(name string, data message) {
	var e message
	e.optionalText(unix.NFTA_EXPR_NAME, name)
	e.nested(unix.NFTA_EXPR_DATA, data)
	m.nested(unix.NFTA_LIST_ELEM, e)
}

func (m *message) data(kind uint16, v []byte) {
	var d message
	d.bytes(unix.NFTA_DATA_VALUE, v)
	m.nested(kind, d)
}

// compile returns the Raw of a filter that has only its fields.
func compile(f Filter) (value, error) {
	var program message
	for _, m := range f.Matches {
		o, err := m.operand()
		if err != nil {
			return nil, err
		}
		loaded := fieldNamed(m.Field)
		if loaded.only != "" && f.Family == "inet" {
			family := []byte{nftFamilies.number(loaded.only)}
			program.match(fieldNamed("meta nfproto"), operand{low: family, high: family}, false)
		}
		program.match(loaded, o, m.Not)
	}
	program.verdict(f)
	var rule, raw message
	rule.nested(unix.NFTA_RULE_EXPRESSIONS, program)
	raw.bytes(rawRule, rule)
	return value(raw), nil
}

func fieldNamed(name string) field {
	f, _ := find(fields[:], func(f field) bool { return f.name == name })
	return f
}

func (m *message) match(f field, o operand, not bool) {
	const register = unix.NFT_REG_1
	var load, mask, test message
	load.big32(unix.NFTA_META_DREG, register) // also NFTA_PAYLOAD_DREG
	load.big32(unix.NFTA_META_KEY, f.key)     // and NFTA_PAYLOAD_BASE
	if f.expression == "payload" {
		load.big32(unix.NFTA_PAYLOAD_OFFSET, uint32(f.offset))
		load.big32(unix.NFTA_PAYLOAD_LEN, uint32(f.size))
	}
	m.expression(f.expression, load)
	if len(o.mask) > 0 && o.mask[len(o.mask)-1] != 0xff {
		mask.big32(unix.NFTA_BITWISE_SREG, register)
		mask.big32(unix.NFTA_BITWISE_DREG, register)
		mask.big32(unix.NFTA_BITWISE_LEN, uint32(f.size))
		mask.data(unix.NFTA_BITWISE_MASK, o.mask)
		mask.data(unix.NFTA_BITWISE_XOR, make([]byte, f.size))
		m.expression("bitwise", mask)
	}
	test.big32(unix.NFTA_CMP_SREG, register)                                           // also NFTA_RANGE_SREG,
	test.big32(unix.NFTA_CMP_OP, pick[uint32](not, unix.NFT_CMP_NEQ, unix.NFT_CMP_EQ)) // NFTA_RANGE_OP
	test.data(unix.NFTA_CMP_DATA, o.low)                                               // and NFTA_RANGE_FROM_DATA
	if bytes.Equal(o.low, o.high) {
		m.expression("cmp", test)
		return
	}
	test.data(unix.NFTA_RANGE_TO_DATA, o.high)
	m.expression("range", test)
}

func (m *message) verdict(f Filter) {
	var e message
	if f.Verdict == "reject" {
		// Each family has its own number for "port unreachable".
		code := map[string]byte{"inet": unix.NFT_REJECT_ICMPX_PORT_UNREACH, "ip": 3, "ip6": 4}[f.Family]
		e.big32(unix.NFTA_REJECT_TYPE, pick[uint32](f.Family == "inet", unix.NFT_REJECT_ICMPX_UNREACH, unix.NFT_REJECT_ICMP_UNREACH))
		e.bytes(unix.NFTA_REJECT_ICMP_CODE, []byte{code})
		m.expression("reject", e)
		return
	}
	var verdict, data message
	verdict.big32(unix.NFTA_VERDICT_CODE, uint32(verdictCodes()[f.Verdict]))
	verdict.optionalText(unix.NFTA_VERDICT_CHAIN, f.Target)
	data.nested(unix.NFTA_DATA_VERDICT, verdict)
	e.big32(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_VERDICT)
	e.nested(unix.NFTA_IMMEDIATE_DATA, data)
	m.expression("immediate", e)
}
