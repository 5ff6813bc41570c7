package linux

import (
	"encoding/binary"
	"iter"
	"net/netip"

	"golang.org/x/sys/unix"
)

var native = binary.NativeEndian

// A message is a netlink header of fixed size, if any, followed by attributes.
type message []byte

func (m *message) bytes(kind uint16, data []byte) {
	*m = native.AppendUint16(native.AppendUint16(*m, uint16(unix.SizeofNlAttr+len(data))), kind)
	*m = append(append(*m, data...), make([]byte, aligned(len(data))-len(data))...)
}

func (m *message) uint32(kind uint16, v uint32) { m.bytes(kind, native.AppendUint32(nil, v)) }

// The optional forms leave a zero value out.

func (m *message) optionalUint32(kind uint16, v uint32) {
	if v != 0 {
		m.uint32(kind, v)
	}
}

func (m *message) optionalText(kind uint16, s string) {
	if s != "" {
		m.bytes(kind, append([]byte(s), 0))
	}
}

func (m *message) optionalAddr(kind uint16, addr netip.Addr) {
	if addr.IsValid() {
		m.bytes(kind, addr.AsSlice())
	}
}

func aligned(n int) int { return (n + 3) &^ 3 }

// A value is the data of an attribute. Its methods return zero if it is too short.
type value []byte

// attributes yields the attributes that follow a header of some size.
func (v value) attributes(header int) iter.Seq2[uint16, value] {
	return func(yield func(uint16, value) bool) {
		for rest := v.from(header); len(rest) >= unix.SizeofNlAttr; {
			size := int(native.Uint16(rest))
			kind := native.Uint16(rest[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if size < unix.SizeofNlAttr || size > len(rest) || !yield(kind, rest[unix.SizeofNlAttr:size]) {
				return
			}
			rest = rest.from(aligned(size))
		}
	}
}

// get returns a nested attribute, or nil.
func (v value) get(kind uint16) value {
	for k, data := range v.attributes(0) {
		if k == kind {
			return data
		}
	}
	return nil
}

func (v value) from(offset int) value { return v[min(offset, len(v)):] }

func (v value) padded() (b [8]byte) {
	copy(b[:], v)
	return b
}

func (v value) uint8() uint8   { return v.padded()[0] }
func (v value) uint16() uint16 { b := v.padded(); return native.Uint16(b[:]) }
func (v value) uint32() uint32 { b := v.padded(); return native.Uint32(b[:]) }
func (v value) uint64() uint64 { b := v.padded(); return native.Uint64(b[:]) }
func (v value) text() string   { return unix.ByteSliceToString(v) }

func (v value) addr() netip.Addr {
	addr, _ := netip.AddrFromSlice(v)
	return addr
}

func family(addr netip.Addr) byte { return pick[byte](addr.Is6(), unix.AF_INET6, unix.AF_INET) }

func isIP(family byte) bool { return family == unix.AF_INET || family == unix.AF_INET6 }
