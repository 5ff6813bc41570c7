// Package cborseq finds the boundaries of CBOR items (RFC 8949) without
// decoding them. GRASP and rendezvous channels both send bare items back to
// back, with no length prefix (RFC 8742).
package cborseq

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
)

// MaxDepth is how deeply arrays, maps and tags may nest in one item.
const MaxDepth = 64

var (
	// ErrMalformed reports bytes that are not well-formed CBOR.
	ErrMalformed = errors.New("not well-formed CBOR")
	// ErrTooDeep reports an item that nests beyond MaxDepth.
	ErrTooDeep = errors.New("CBOR item nests more than 64 deep")
	// ErrTooLarge reports an item beyond the reader's limit.
	ErrTooLarge = errors.New("CBOR item too large")
)

// Major is a CBOR major type (RFC 8949 §3.1).
type Major byte

// The major types.
const (
	Uint Major = iota
	Negative
	Bytes
	Text
	Array
	Map
	Tag
	Simple
)

// Two items of one byte.
const (
	Null  = 0xf6
	Break = 0xff // ends an item of indefinite length
)

// A Head is the start of an item: its type, and its value or length.
type Head struct {
	Major      Major
	Arg        uint64
	Indefinite bool
	Size       int // of the head itself, in bytes
}

// ParseHead reads the head at the start of b. It returns io.ErrUnexpectedEOF
// if b ends first.
func ParseHead(b []byte) (Head, error) {
	if len(b) == 0 {
		return Head{}, io.ErrUnexpectedEOF
	}
	h := Head{Major: Major(b[0] >> 5), Size: 1}
	switch info := b[0] & 31; {
	case info < 24:
		h.Arg = uint64(info)
	case info < 28:
		h.Size += 1 << (info - 24)
		if len(b) < h.Size {
			return Head{}, io.ErrUnexpectedEOF
		}
		for _, c := range b[1:h.Size] {
			h.Arg = h.Arg<<8 | uint64(c)
		}
		if h.Major == Simple && info == 24 && h.Arg < 32 {
			return Head{}, ErrMalformed
		}
	case info == 31 && h.Major != Uint && h.Major != Negative && h.Major != Tag:
		h.Indefinite = true
	default:
		return Head{}, ErrMalformed
	}
	return h, nil
}

// AppendHead appends the shortest head for a type and its value or length.
func AppendHead(b []byte, major Major, arg uint64) []byte {
	first := byte(major) << 5
	switch {
	case arg < 24:
		return append(b, first|byte(arg))
	case arg <= math.MaxUint8:
		return append(b, first|24, byte(arg))
	case arg <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, first|25), uint16(arg))
	case arg <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(b, first|26), uint32(arg))
	}
	return binary.BigEndian.AppendUint64(append(b, first|27), arg)
}

// Len returns the length of the item at the start of b. It returns
// io.ErrUnexpectedEOF if b ends first.
func Len(b []byte) (int, error) {
	var s scanner
	n, err := s.scan(b, len(b))
	if errors.Is(err, ErrTooLarge) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// IsItem reports whether b is exactly one well-formed item.
func IsItem(b []byte) bool {
	n, err := Len(b)
	return err == nil && n == len(b)
}

// A scanner walks one item, and can resume when more of it has arrived, so
// that a large item is walked once however it is split.
type scanner struct {
	next  int // offset of the next head; may lie beyond the bytes seen so far
	done  bool
	depth int
	open  [MaxDepth]container
}

type container struct {
	count      uint32 // items still to come; if indefinite, items seen
	major      Major
	indefinite bool
}

// scan returns the length of the item at the start of b, which must begin
// with the bytes of the previous call.
func (s *scanner) scan(b []byte, limit int) (int, error) {
	for !s.done && s.next < len(b) {
		h, err := ParseHead(b[s.next:])
		if err != nil {
			return 0, err
		}
		if err := s.step(h, limit); err != nil {
			return 0, err
		}
	}
	if !s.done || s.next > len(b) {
		return 0, io.ErrUnexpectedEOF
	}
	return s.next, nil
}

func (s *scanner) step(h Head, limit int) error {
	s.next += h.Size
	hasLength := h.Major >= Bytes && h.Major <= Map
	if s.next > limit || hasLength && h.Arg > uint64(min(limit-s.next, math.MaxInt32)) {
		return ErrTooLarge
	}
	var parent container
	if s.depth > 0 {
		parent = s.open[s.depth-1]
	}
	switch {
	case h.Major == Simple && h.Indefinite: // a break
		if !parent.indefinite || parent.major == Map && parent.count%2 == 1 {
			return ErrMalformed
		}
		s.depth--
	case (parent.major == Bytes || parent.major == Text) && (h.Major != parent.major || h.Indefinite):
		return ErrMalformed // RFC 8949 §3.2.3
	case h.Indefinite:
		return s.enter(container{major: h.Major, indefinite: true})
	case h.Major == Bytes, h.Major == Text:
		s.next += int(h.Arg)
	case h.Major == Tag:
		return s.enter(container{major: Tag, count: 1})
	case h.Major == Array && h.Arg > 0:
		return s.enter(container{major: Array, count: uint32(h.Arg)})
	case h.Major == Map && h.Arg > 0:
		return s.enter(container{major: Map, count: 2 * uint32(h.Arg)})
	}
	s.countItem()
	return nil
}

func (s *scanner) enter(c container) error {
	if s.depth == MaxDepth {
		return ErrTooDeep
	}
	s.open[s.depth] = c
	s.depth++
	return nil
}

// countItem notes that an item has ended, and with it each container it fills.
func (s *scanner) countItem() {
	for ; s.depth > 0; s.depth-- {
		c := &s.open[s.depth-1]
		if c.indefinite {
			c.count++
			return
		}
		if c.count--; c.count > 0 {
			return
		}
	}
	s.done = true
}
