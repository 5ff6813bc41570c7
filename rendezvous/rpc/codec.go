package rpc

import (
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/internal/must"
)

var encoding = sync.OnceValue(func() cbor.EncMode {
	return must.Get(cbor.EncOptions{Time: cbor.TimeRFC3339Nano, TextMarshaler: cbor.TextMarshalerTextString}.EncMode())
})

// A request is decoded strictly, since a member that is ignored may be a
// condition that the caller relies on. An answer may come from a newer node.
var (
	strict  = sync.OnceValue(func() cbor.DecMode { return decoding(cbor.ExtraDecErrorUnknownField, cbor.UTF8RejectInvalid) })
	lenient = sync.OnceValue(func() cbor.DecMode { return decoding(cbor.ExtraDecErrorNone, cbor.UTF8DecodeInvalid) })
)

func decoding(unknown cbor.ExtraDecErrorCond, text cbor.UTF8Mode) cbor.DecMode {
	return must.Get(cbor.DecOptions{
		DupMapKey: cbor.DupMapKeyEnforcedAPF, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler: cbor.TextUnmarshalerTextString, MaxNestedLevels: 64,
		ExtraReturnErrors: unknown, UTF8: text,
	}.DecMode())
}

func decodeInput[In any](operation string, raw []byte) (in In, err error) {
	if err := strict().Unmarshal(raw, &in); err != nil {
		return in, Errorf(InvalidRequest, "the input of %s: %w", operation, err)
	}
	return in, nil
}

func decodeOutput[Out any](operation string, raw []byte) (out Out, err error) {
	if err := lenient().Unmarshal(raw, &out); err != nil {
		return out, Errorf(InternalError, "the answer to %s: %w", operation, err)
	}
	return out, nil
}
