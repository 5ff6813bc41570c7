package wire

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/internal/cborseq"
)

const tagEmbedded = 24 // "encoded CBOR data item", RFC 8949 §3.4.5.1

// A Value is an objective's value: one CBOR item, as it is on the wire.
// An empty Value is one that is absent, and decodes as null.
type Value []byte

// ValueOf encodes a Go value by the rules of github.com/fxamacker/cbor.
// A Value stays as it is.
func ValueOf(v any) (Value, error) {
	if v, ok := v.(Value); ok {
		if len(v) > 0 && !cborseq.IsItem(v) {
			return nil, cborseq.ErrMalformed
		}
		return v, nil
	}
	return cbor.Marshal(v)
}

// Embed wraps CBOR that an agent encoded itself in tag 24 (RFC 8991 §2.3.2.4).
// The receiver's [Value.Item] and [Value.Decode] take the tag off again.
func Embed(item []byte) Value {
	v := cborseq.AppendHead(make([]byte, 0, len(item)+7), cborseq.Tag, tagEmbedded)
	return append(cborseq.AppendHead(v, cborseq.Bytes, uint64(len(item))), item...)
}

// Item returns the CBOR item that the sender meant: what tag 24 holds, or else
// the value itself. A tag 24 that holds no single item gives its byte string,
// because graspy puts that tag on any bytes that begin like CBOR.
func (v Value) Item() []byte {
	if len(v) == 0 {
		return []byte{cborseq.Null}
	}
	h, err := cborseq.ParseHead(v)
	if err != nil || h.Major != cborseq.Tag || h.Arg != tagEmbedded || !cborseq.IsItem(v) {
		return v
	}
	if inner, ok := stringOf(v[h.Size:], cborseq.Bytes); ok && cborseq.IsItem(inner) {
		return inner
	}
	return v[h.Size:]
}

// Decode stores the value in what into points to.
func (v Value) Decode(into any) error { return cbor.Unmarshal(v.Item(), into) }

// String returns the value in CBOR diagnostic notation, all in ASCII.
func (v Value) String() string {
	if len(v) == 0 {
		return "null"
	}
	s, err := cbor.Diagnose(v)
	if err != nil {
		return fmt.Sprintf("/ invalid / h'%x'", []byte(v))
	}
	return s
}

// MarshalCBOR lets a Value be part of a larger item.
func (v Value) MarshalCBOR() ([]byte, error) {
	if len(v) == 0 {
		return []byte{cborseq.Null}, nil
	}
	return v, nil
}

// UnmarshalCBOR keeps a copy of the item.
func (v *Value) UnmarshalCBOR(item []byte) error {
	*v = append(Value(nil), item...)
	return nil
}
