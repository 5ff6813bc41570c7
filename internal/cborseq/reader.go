package cborseq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	firstBuffer = 256
	largeBuffer = 64 << 10 // buffers from this size up are shared between readers
)

var largeBuffers sync.Pool // of *[]byte

// A Reader splits a byte stream into items, however they are cut or joined on
// the way. Its buffer grows with the bytes that arrive, not with the length
// that a head claims.
type Reader struct {
	from       io.Reader
	buf        []byte
	start, end int      // the unread part of buf
	partial    *scanner // how far the item at start has been walked
}

// NewReader returns a Reader of the items in from.
func NewReader(from io.Reader) *Reader { return &Reader{from: from} }

// Next returns the next item, of at most limit bytes. The slice is valid until
// the next call of any method. Next returns io.EOF only between items, and
// loses nothing if the stream fails with a timeout.
func (r *Reader) Next(limit int) ([]byte, error) {
	var readErr error
	for {
		n, err := r.scan(limit)
		switch {
		case err == nil:
			r.start += n
			return r.buf[r.start-n : r.start : r.start], nil
		case errors.Is(err, ErrTooLarge), errors.Is(err, io.ErrUnexpectedEOF) && r.end-r.start >= limit:
			return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, limit)
		case !errors.Is(err, io.ErrUnexpectedEOF):
			return nil, err
		case errors.Is(readErr, io.EOF) && r.start < r.end:
			return nil, io.ErrUnexpectedEOF
		case readErr != nil:
			return nil, readErr
		}
		r.makeRoom(limit)
		n, readErr = r.from.Read(r.buf[r.end:])
		r.end += n
	}
}

// scan allocates a scanner only for an item that has arrived in part.
func (r *Reader) scan(limit int) (int, error) {
	if r.start == r.end {
		return 0, io.ErrUnexpectedEOF
	}
	var s scanner
	if r.partial != nil {
		s = *r.partial
	}
	n, err := s.scan(r.buf[r.start:r.end], limit)
	if r.partial = nil; errors.Is(err, io.ErrUnexpectedEOF) {
		r.partial = new(s)
	}
	return n, err
}

func (r *Reader) makeRoom(limit int) {
	if r.start == r.end {
		r.start, r.end = 0, 0
	}
	if r.end < len(r.buf) {
		return
	}
	unread := r.buf[r.start:r.end]
	if r.start == 0 || len(r.buf) < min(limit, largeBuffer/4) {
		r.buf = newBuffer(min(max(4*len(r.buf), firstBuffer), max(limit, len(r.buf))))
	}
	r.start, r.end = 0, copy(r.buf, unread)
}

func newBuffer(size int) []byte {
	if size >= largeBuffer {
		if b, ok := largeBuffers.Get().(*[]byte); ok && len(*b) >= size {
			return *b
		}
	}
	return make([]byte, size)
}

// Release gives up a large buffer that holds nothing unread, so that a stream
// which falls idle after a large item does not keep it.
func (r *Reader) Release() {
	if r.start == r.end && len(r.buf) >= largeBuffer {
		largeBuffers.Put(new(r.buf))
		r.buf, r.start, r.end = nil, 0, 0
	}
}

// IsNext reports whether these bytes have been read from the stream and come next.
func (r *Reader) IsNext(prefix string) bool {
	return r.end-r.start >= len(prefix) && string(r.buf[r.start:r.start+len(prefix)]) == prefix
}

// Rest takes the bytes that were read from the stream but not yet returned.
func (r *Reader) Rest() []byte {
	rest := bytes.Clone(r.buf[r.start:r.end])
	r.start, r.partial = r.end, nil
	return rest
}
