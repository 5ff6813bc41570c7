package rpc

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tendril/tendril/internal/cborseq"
)

// MaxMessage is the size in bytes of the largest request, answer or item of a feed.
const MaxMessage = 16 << 20

type kind uint8

const (
	kindHello    kind = iota // the server's first frame: a hello
	kindPing                 // echoed by the server
	kindRequest              // an Envelope
	kindAccepted             // a feed or pipe has begun
	kindData                 // an answer, an item of a feed, or bytes of a pipe
	kindEnd                  // of a feed, or of one direction of a pipe
	kindError                // an Error, which ends the call
	kindStamp                // of the server's Clock, for the frame that follows
)

type frame struct {
	_    struct{} `cbor:",toarray"`
	Kind kind
	Body []byte
}

type hello struct {
	Node      string `cbor:"1,keyasint"`
	Challenge []byte `cbor:"2,keyasint"`
}

// A framer reads and writes frames. One goroutine may read while another writes.
type framer struct {
	io.WriteCloser
	items *cborseq.Reader
	clock Clock // stamps each value written, if set
}

func newFramer(conn io.ReadWriteCloser) *framer {
	return &framer{WriteCloser: conn, items: cborseq.NewReader(conn)}
}

// frameOverhead is the most that a frame adds to its body.
const frameOverhead = 7

func (f *framer) read() (fr frame, err error) {
	defer f.items.Release()
	item, err := f.items.Next(MaxMessage + frameOverhead)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // only kindEnd is a clean end
	}
	if err == nil {
		err = strict().Unmarshal(item, &fr)
	}
	return fr, err
}

func (f *framer) write(k kind, body []byte) error {
	_, err := f.Write(appendFrame(nil, k, body))
	return err
}

func appendFrame(to []byte, k kind, body []byte) []byte {
	to = cborseq.AppendHead(slices.Grow(to, len(body)+frameOverhead), cborseq.Array, 2)
	to = cborseq.AppendHead(to, cborseq.Uint, uint64(k))
	to = cborseq.AppendHead(to, cborseq.Bytes, uint64(len(body)))
	return append(to, body...)
}

// writeValue sends v, or returns an *Error without having written anything.
func (f *framer) writeValue(k kind, v any) error {
	body, err := encoding().Marshal(v)
	if err != nil {
		return Errorf(InternalError, "encode the answer: %w", err)
	}
	if len(body) > MaxMessage {
		return Errorf(UnprocessableContent, "the answer is %d bytes and the limit is %d: ask for less at a time", len(body), MaxMessage)
	}
	var frames []byte
	if f.clock != nil {
		frames = appendFrame(nil, kindStamp, cborseq.AppendHead(nil, cborseq.Uint, f.clock.Stamp()))
	}
	_, err = f.Write(appendFrame(frames, k, body))
	return err
}

// failure returns what a frame of a kind that the reader did not want amounts to.
func (fr frame) failure() error {
	if fr.Kind != kindError {
		return fmt.Errorf("unexpected frame of kind %d", fr.Kind)
	}
	remote := new(Error)
	if err := lenient().Unmarshal(fr.Body, remote); err != nil {
		return err
	}
	return remote
}
