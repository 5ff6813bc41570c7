// Package cborjson turns JSON into CBOR and back, for people who type and read
// values at a terminal. It keeps the order of members and the exact value of
// integers. What JSON lacks is written as an object:
//
//	{"hex": "00ff"}            a byte string, in both directions
//	{"tag": 1, "value": 0}     a tagged item, to JSON only
//	{"diagnostic": "NaN"}      anything else, to JSON only
package cborjson

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"strconv"
	"unicode"
	"unicode/utf16"

	"github.com/fxamacker/cbor/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/cborseq"
)

// FromJSON returns the CBOR item for one JSON value.
func FromJSON(text []byte) ([]byte, error) {
	d := jsontext.NewDecoder(bytes.NewBuffer(text))
	item, err := appendItem(nil, d)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("no value")
	} else if err != nil {
		return nil, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the value")
	}
	return item, nil
}

func appendItem(b []byte, d *jsontext.Decoder) ([]byte, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '"':
		s := token.String()
		return append(cborseq.AppendHead(b, cborseq.Text, uint64(len(s))), s...), nil
	case '0':
		return appendNumber(b, token.String())
	case '[', '{':
		return appendContainer(b, d, token.Kind() == '{')
	case 'f':
		return append(b, 0xf4), nil
	case 't':
		return append(b, 0xf5), nil
	}
	return append(b, cborseq.Null), nil
}

func appendNumber(b []byte, text string) ([]byte, error) {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return cborseq.AppendHead(b, cborseq.Uint, n), nil
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, fmt.Errorf("the number %.20s is too large", text)
	}
	var number any = f
	if n, ok := new(big.Int).SetString(text, 10); ok {
		number = n
	}
	item, err := cbor.Marshal(number)
	return append(b, item...), err
}

func appendContainer(b []byte, d *jsontext.Decoder, isObject bool) (_ []byte, err error) {
	if d.StackDepth() > cborseq.MaxDepth {
		return nil, cborseq.ErrTooDeep
	}
	var content []byte
	count := uint64(0)
	for ; d.PeekKind() != ']' && d.PeekKind() != '}'; count++ {
		if content, err = appendItem(content, d); err != nil {
			return nil, err
		}
	}
	if _, err := d.ReadToken(); err != nil {
		return nil, err
	}
	if !isObject {
		return append(cborseq.AppendHead(b, cborseq.Array, count), content...), nil
	}
	if digits, ok := bytes.CutPrefix(content, []byte("\x63hex")); ok && count == 2 {
		if h, _ := cborseq.ParseHead(digits); h.Major == cborseq.Text {
			if data, err := hex.AppendDecode(nil, digits[h.Size:]); err == nil {
				return append(cborseq.AppendHead(b, cborseq.Bytes, uint64(len(data))), data...), nil
			}
		}
	}
	return append(cborseq.AppendHead(b, cborseq.Map, count/2), content...), nil
}

// ToJSON returns one line of JSON for a CBOR item, with nothing in it that a
// terminal would act on.
func ToJSON(item []byte) (jsontext.Value, error) {
	if !cborseq.IsItem(item) {
		return nil, cborseq.ErrMalformed
	}
	w := writer{rest: item}
	w.value()
	return w.out, nil
}

// A writer turns well-formed CBOR into JSON.
type writer struct{ rest, out []byte }

func (w *writer) head() cborseq.Head {
	h, _ := cborseq.ParseHead(w.rest)
	w.rest = w.rest[h.Size:]
	return h
}

// more reports whether a container has an element after its first n.
func (w *writer) more(h cborseq.Head, n uint64) bool {
	if h.Indefinite && w.rest[0] == cborseq.Break {
		w.rest = w.rest[1:]
		return false
	}
	return h.Indefinite || n < h.Arg
}

func (w *writer) value() {
	item := w.rest
	switch h := w.head(); h.Major {
	case cborseq.Uint:
		w.out = strconv.AppendUint(w.out, h.Arg, 10)
	case cborseq.Negative:
		n := new(big.Int).SetUint64(h.Arg)
		w.out = n.Not(n).Append(w.out, 10)
	case cborseq.Bytes:
		w.out = append(hex.AppendEncode(append(w.out, `{"hex":"`...), w.content(h)), `"}`...)
	case cborseq.Text:
		w.quote(string(w.content(h)))
	case cborseq.Array, cborseq.Map:
		w.container(h)
	case cborseq.Tag:
		w.tagged(h, item)
	default:
		w.simple(item[:h.Size])
	}
}

func (w *writer) content(h cborseq.Head) (s []byte) {
	if !h.Indefinite {
		s, w.rest = w.rest[:h.Arg], w.rest[h.Arg:]
		return s
	}
	for w.more(h, 0) {
		s = append(s, w.content(w.head())...)
	}
	return s
}

func (w *writer) container(h cborseq.Head) {
	brackets := "[]"
	if h.Major == cborseq.Map {
		brackets = "{}"
	}
	w.out = append(w.out, brackets[0])
	for n := uint64(0); w.more(h, n); n++ {
		if n > 0 {
			w.out = append(w.out, ',')
		}
		if h.Major == cborseq.Map {
			w.key()
		}
		w.value()
	}
	w.out = append(w.out, brackets[1])
}

// key writes a key that is not text in diagnostic notation.
func (w *writer) key() {
	if cborseq.Major(w.rest[0]>>5) == cborseq.Text {
		w.value()
	} else {
		size, _ := cborseq.Len(w.rest)
		w.quote(diagnose(w.rest[:size]))
		w.rest = w.rest[size:]
	}
	w.out = append(w.out, ':')
}

func (w *writer) tagged(h cborseq.Head, item []byte) {
	const longestNumber = 256 // bytes; printing takes quadratic time
	var n big.Int
	if size, _ := cborseq.Len(item); (h.Arg == 2 || h.Arg == 3) && size <= longestNumber && cbor.Unmarshal(item[:size], &n) == nil {
		w.out, w.rest = n.Append(w.out, 10), item[size:]
		return
	}
	w.out = fmt.Appendf(w.out, `{"tag":%d,"value":`, h.Arg)
	w.value()
	w.out = append(w.out, '}')
}

func (w *writer) simple(item []byte) {
	var f float64
	switch text := diagnose(item); {
	case text == "true", text == "false", text == "null",
		len(item) > 2 && cbor.Unmarshal(item, &f) == nil && !math.IsNaN(f) && !math.IsInf(f, 0):
		w.out = append(w.out, text...)
	default:
		w.out = fmt.Appendf(w.out, `{"diagnostic":%q}`, text)
	}
}

func diagnose(item []byte) string {
	text, err := cbor.Diagnose(item)
	if err != nil {
		return hex.EncodeToString(item)
	}
	return text
}

func (w *writer) quote(s string) {
	w.out = append(w.out, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			w.out = append(w.out, '\\', byte(r))
		case r == '\n':
			w.out = append(w.out, `\n`...)
		case unicode.IsPrint(r):
			w.out = append(w.out, string(r)...)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				w.out = fmt.Appendf(w.out, `\u%04x`, unit)
			}
		}
	}
	w.out = append(w.out, '"')
}
