package linux

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

const (
	nftHeaderSize = 4
	// anonymousSet is the name from which the kernel makes a fresh one.
	anonymousSet = "__set%d"
	// maxElements is the largest set that is read. A filter with a larger one is
	// not evaluated.
	maxElements = 512
	// setCount is NFTA_SET_COUNT, which only recent kernels send.
	setCount   = 20
	ackTimeout = 5 * time.Second
)

// A Filter's Raw holds these attributes: the rule without its place, and the
// anonymous sets that live and die with it.
const (
	rawRule = iota + 1
	rawSet
	rawElements
)

var nftFamilies = enum[string]{{unix.NFPROTO_INET, "inet"}, {unix.NFPROTO_IPV4, "ip"}, {unix.NFPROTO_IPV6, "ip6"}, {unix.NFPROTO_ARP, ARP}}

// Unlike the rest of netlink, nftables is big-endian.
func (v value) big32() uint32 { b := v.padded(); return binary.BigEndian.Uint32(b[:]) }

func (m *message) big32(kind uint16, v uint32) { m.bytes(kind, binary.BigEndian.AppendUint32(nil, v)) }

func (m *message) nested(kind uint16, data []byte) { m.bytes(kind|unix.NLA_F_NESTED, data) }

// except returns the attributes that are not of the given kinds.
func (v value) except(kinds ...uint16) (m message) {
	for kind, a := range v.attributes(0) {
		if !slices.Contains(kinds, kind) {
			m.bytes(kind, a)
		}
	}
	return m
}

func nftType(op int) netlink.HeaderType { return netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | op) }

// nftHeader starts a message. The table is attribute 1 in every one.
func nftHeader(n ChainName) message {
	m := message{nftFamilies.number(n.Family), unix.NFNETLINK_V0, 0, 0}
	m.optionalText(unix.NFTA_TABLE_NAME, n.Table)
	return m
}

// nftDump lists the attributes of objects in the IP and ARP families. A node that may
// not see them, or has no nftables, has none.
func (k *Netlink) nftDump(op int, request message) ([]value, error) {
	if k.filtering == nil {
		return nil, nil
	}
	all, err := dump(k.filtering, nftType(op), request, func(data []byte) (value, bool) {
		family := value(data).uint8()
		return data, isIP(family) || family == unix.NFPROTO_INET || family == unix.NFPROTO_ARP
	})
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	return all, err
}

func chainName(v value, chainAttribute uint16) ChainName {
	attrs := v.from(nftHeaderSize)
	text := func(kind uint16) string {
		return string(bytes.ToValidUTF8([]byte(attrs.get(kind).text()), []byte("?")))
	}
	return ChainName{nftFamilies.name(v.uint8()), text(unix.NFTA_TABLE_NAME), text(chainAttribute)}
}

func (k *Netlink) chains() (chains []Chain, _ error) {
	all, err := k.nftDump(unix.NFT_MSG_GETCHAIN, nftHeader(ChainName{}))
	for _, v := range all {
		c, attrs := Chain{ChainName: chainName(v, unix.NFTA_CHAIN_NAME)}, v.from(nftHeaderSize)
		if hook := attrs.get(unix.NFTA_CHAIN_HOOK); hook != nil {
			c.Hook = "ingress"
			if n := hook.get(unix.NFTA_HOOK_HOOKNUM).big32(); int(n) < len(hooksOf(c.Family)) {
				c.Hook = hooksOf(c.Family)[n]
			}
			c.Type, c.Priority = attrs.get(unix.NFTA_CHAIN_TYPE).text(), int32(hook.get(unix.NFTA_HOOK_PRIORITY).big32())
			c.Drop = attrs.get(unix.NFTA_CHAIN_POLICY).big32() == verdictDrop
		}
		chains = append(chains, c)
	}
	return chains, err
}

// filters lists the filters of one chain, or of all, with their handles.
func (k *Netlink) filters(only ChainName) (filters []Filter, handles []value, _ error) {
	request := nftHeader(only)
	request.optionalText(unix.NFTA_RULE_CHAIN, only.Chain)
	all, err := k.nftDump(unix.NFT_MSG_GETRULE, request)
	if err != nil {
		return nil, nil, err
	}
	for _, v := range all {
		name, attrs := chainName(v, unix.NFTA_RULE_CHAIN), v.from(nftHeaderSize)
		raw, partial, err := k.detach(name, attrs)
		if err != nil {
			return nil, nil, err
		}
		f := k.decodeFilter(name, raw)
		f.Partial = partial
		filters, handles = append(filters, f), append(handles, attrs.get(unix.NFTA_RULE_HANDLE))
	}
	s := Snapshot{Filters: filters}
	s.tidy()
	return s.Filters, handles, nil
}

// detach turns a rule into a Filter's Raw, which does not depend on the traffic
// that has passed or on what the kernel named the rule's sets.
func (k *Netlink) detach(name ChainName, rule value) (raw message, partial bool, _ error) {
	var expressions message
	var sets uint32
	for _, e := range rule.get(unix.NFTA_RULE_EXPRESSIONS).attributes(0) {
		kind, data := e.get(unix.NFTA_EXPR_NAME).text(), message(e.get(unix.NFTA_EXPR_DATA))
		switch kind {
		case "counter":
			data = nil
		case "lookup":
			set, elements, err := k.set(name, value(data).get(unix.NFTA_LOOKUP_SET).text())
			if err != nil {
				return nil, false, err
			}
			if anonymous := set.get(unix.NFTA_SET_FLAGS).big32()&unix.NFT_SET_ANONYMOUS != 0; !anonymous || elements == nil {
				partial = partial || anonymous
				break
			}
			sets++
			data = value(data).except(unix.NFTA_LOOKUP_SET)
			data.optionalText(unix.NFTA_LOOKUP_SET, anonymousSet)
			data.big32(unix.NFTA_LOOKUP_SET_ID, sets)
			var definition message
			for kind, a := range set.attributes(0) {
				if kind >= unix.NFTA_SET_FLAGS && kind <= unix.NFTA_SET_USERDATA {
					definition.bytes(kind, a)
				}
			}
			raw.bytes(rawSet, definition)
			raw.bytes(rawElements, elements)
		}
		expressions.expression(kind, data)
	}
	attrs := rule.except(unix.NFTA_RULE_TABLE, unix.NFTA_RULE_CHAIN, unix.NFTA_RULE_HANDLE, unix.NFTA_RULE_POSITION, unix.NFTA_RULE_PAD, unix.NFTA_RULE_EXPRESSIONS)
	attrs.nested(unix.NFTA_RULE_EXPRESSIONS, expressions)
	raw.bytes(rawRule, attrs)
	return raw, partial, nil
}

// set returns a set's attributes, and its elements in rising order. Those are
// nil if they are too many, or come and go with traffic.
func (k *Netlink) set(table ChainName, name string) (set value, elements message, _ error) {
	sets, err := k.nftDump(unix.NFT_MSG_GETSET, nftHeader(table))
	found, _ := find(sets, func(v value) bool { return v.from(nftHeaderSize).get(unix.NFTA_SET_NAME).text() == name })
	set = found.from(nftHeaderSize)
	if err != nil || found == nil || set.get(unix.NFTA_SET_FLAGS).big32()&(unix.NFT_SET_TIMEOUT|unix.NFT_SET_EVAL) != 0 {
		return set, nil, err
	}
	if set.get(setCount).big32() > maxElements { // the kernel takes quadratic time to list a set
		return set, nil, nil
	}
	request := nftHeader(table)
	request.optionalText(unix.NFTA_SET_ELEM_LIST_SET, name)
	pages, err := k.nftDump(unix.NFT_MSG_GETSETELEM, request)
	var all []value
	for _, page := range pages {
		for _, e := range page.from(nftHeaderSize).get(unix.NFTA_SET_ELEM_LIST_ELEMENTS).attributes(0) {
			all = append(all, e)
		}
	}
	if err != nil || len(all) > maxElements {
		return set, nil, err
	}
	// Where one interval ends as the next begins, the end comes first.
	slices.SortFunc(all, func(a, b value) int {
		return cmp.Or(bytes.Compare(elementKey(a), elementKey(b)), bytes.Compare(b.get(unix.NFTA_SET_ELEM_FLAGS), a.get(unix.NFTA_SET_ELEM_FLAGS)))
	})
	elements = message{}
	for _, e := range all {
		elements.nested(unix.NFTA_LIST_ELEM, e)
	}
	return set, elements, nil
}

func elementKey(e value) value { return e.get(unix.NFTA_SET_ELEM_KEY).get(unix.NFTA_DATA_VALUE) }

// A batch is changes that nftables makes all or not at all.
type batch []netlink.Message

func (b *batch) add(op int, flags netlink.HeaderFlags, m message) {
	*b = append(*b, netlink.Message{Header: netlink.Header{Type: nftType(op), Flags: netlink.Request | flags}, Data: m})
}

func (b *batch) putChain(c Chain) {
	m := nftHeader(c.ChainName)
	b.add(unix.NFT_MSG_NEWTABLE, netlink.Create, slices.Clone(m))
	m.optionalText(unix.NFTA_CHAIN_NAME, c.Chain)
	if c.Hook != "" {
		var hook message
		hook.big32(unix.NFTA_HOOK_HOOKNUM, uint32(slices.Index(hooksOf(c.Family), c.Hook)))
		hook.big32(unix.NFTA_HOOK_PRIORITY, uint32(c.Priority))
		m.nested(unix.NFTA_CHAIN_HOOK, hook)
		m.optionalText(unix.NFTA_CHAIN_TYPE, c.Type)
		m.big32(unix.NFTA_CHAIN_POLICY, pick[uint32](c.Drop, verdictDrop, verdictAccept))
	}
	b.add(unix.NFT_MSG_NEWCHAIN, netlink.Create, m)
}

func (b *batch) deleteChain(n ChainName) {
	m := nftHeader(n)
	m.optionalText(unix.NFTA_CHAIN_NAME, n.Chain)
	b.add(unix.NFT_MSG_DELCHAIN, 0, m)
}

// commit sends a batch on a socket of its own, since a failed one leaves an
// unknown number of replies behind.
func (k *Netlink) commit(b batch) error {
	var conn *netlink.Conn
	err := k.inside(func() (err error) {
		conn, err = dial(unix.NETLINK_NETFILTER)
		return err
	})
	if err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
	defer conn.Close()
	bracket := func(kind netlink.HeaderType) batch {
		return batch{{Header: netlink.Header{Type: kind, Flags: netlink.Request}, Data: []byte{0, unix.NFNETLINK_V0, 0, unix.NFNL_SUBSYS_NFTABLES}}}
	}
	// Errors come first, so the first reply is the outcome.
	b[len(b)-1].Header.Flags |= netlink.Acknowledge
	if _, err := conn.SendMessages(slices.Concat(bracket(unix.NFNL_MSG_BATCH_BEGIN), b, bracket(unix.NFNL_MSG_BATCH_END))); err != nil {
		return err
	}
	if err := conn.SetReadDeadline(time.Now().Add(ackTimeout)); err != nil {
		return err
	}
	_, err = conn.Receive()
	return err
}

func (k *Netlink) changeChain(c Change, chain Chain) error {
	var b batch
	if c.After == nil {
		b.deleteChain(chain.ChainName)
	} else {
		b.putChain(chain)
	}
	return k.commit(b)
}

func (k *Netlink) changeFilter(c Change, f Filter) error {
	filters, handles, err := k.filters(f.ChainName)
	if err != nil {
		return err
	}
	rule := nftHeader(f.ChainName)
	rule.optionalText(unix.NFTA_RULE_CHAIN, f.Chain)
	var b batch
	chain, own := f.own()
	if c.After == nil {
		i := slices.IndexFunc(filters, func(other Filter) bool { return other.Key() == f.Key() })
		if i < 0 {
			return unix.ENOENT
		}
		rule.bytes(unix.NFTA_RULE_HANDLE, handles[i])
		if b.add(unix.NFT_MSG_DELRULE, 0, rule); own && len(filters) == 1 {
			return k.commitWithoutChain(b, f.ChainName)
		}
		return k.commit(b)
	}
	if own {
		b.putChain(chain)
	}
	raw := value(f.Raw)
	if len(raw) == 0 {
		if raw, err = compile(f); err != nil {
			return err
		}
	}
	if err := faithful(f, k.decodeFilter(f.ChainName, message(raw))); err != nil {
		return err
	}
	b.addSets(f.ChainName, raw)
	flags := netlink.Create | netlink.Append
	if position := max(f.Position, 0); position < len(handles) {
		rule.bytes(unix.NFTA_RULE_POSITION, handles[position])
		flags = netlink.Create // before that rule
	}
	attrs := raw.get(rawRule).except(unix.NFTA_RULE_TABLE, unix.NFTA_RULE_CHAIN, unix.NFTA_RULE_HANDLE, unix.NFTA_RULE_POSITION)
	b.add(unix.NFT_MSG_NEWRULE, flags, append(rule, attrs...))
	return k.commit(b)
}

// commitWithoutChain also removes an emptied chain of ours, and our table with
// its last chain.
func (k *Netlink) commitWithoutChain(b batch, n ChainName) error {
	chains, err := k.chains()
	if err != nil {
		return err
	}
	b.deleteChain(n)
	if !slices.ContainsFunc(chains, func(c Chain) bool { return c.Family == n.Family && c.Table == n.Table && c.Chain != n.Chain }) {
		b.add(unix.NFT_MSG_DELTABLE, 0, nftHeader(n))
	}
	return k.commit(b)
}

func (b *batch) addSets(table ChainName, raw value) {
	var id uint32
	for kind, a := range raw.attributes(0) {
		m := nftHeader(table)
		m.optionalText(unix.NFTA_SET_NAME, anonymousSet) // also NFTA_SET_ELEM_LIST_SET
		switch kind {
		case rawSet:
			id++
			m = append(m, a.except(unix.NFTA_SET_TABLE, unix.NFTA_SET_NAME, unix.NFTA_SET_ID)...)
			m.big32(unix.NFTA_SET_ID, id)
			b.add(unix.NFT_MSG_NEWSET, netlink.Create, m)
		case rawElements:
			m.big32(unix.NFTA_SET_ELEM_LIST_SET_ID, id)
			m.nested(unix.NFTA_SET_ELEM_LIST_ELEMENTS, a)
			b.add(unix.NFT_MSG_NEWSETELEM, netlink.Create, m)
		}
	}
}
