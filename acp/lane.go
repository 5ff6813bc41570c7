package acp

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math"
	"sync"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/grasp"
)

// A lane is one of a channel's one-way streams. Each class of overlay packet has
// one, numbered as its class, and GRASP has another. All carry frames: a 16-bit
// length, then that many bytes.
type lane uint8

const (
	normalLane = lane(grasp.Normal)
	urgentLane = lane(grasp.Urgent)
	bulkLane   = lane(grasp.Bulk)
	graspLane  = lane(3)
	lanes      = lane(4)

	laneWindow  = 512 << 10
	frameHeader = 2
	maxFrame    = math.MaxUint16
)

// urgency orders the lanes; the lowest goes first. RPL has 0.
func (l lane) urgency() int8 {
	return [lanes]int8{urgentLane: 1, graspLane: 2, normalLane: 3, bulkLane: 4}[l]
}

var errLaneFull = errors.New("the queue to the neighbour is full")

// A laneWriter queues frames without ever waiting. A little at a time goes
// straight to QUIC. More gathers in a backlog, which a goroutine writes in large
// pieces that QUIC need not copy.
type laneWriter struct {
	stream  *quic.SendStream
	giveWay func() // if set, may delay each large piece

	mu       sync.Mutex
	backlog  []byte
	draining bool
}

// backlogs lends out buffers, so that an idle lane holds none.
var backlogs = sync.Pool{New: func() any { return new([2][]byte) }}

func (w *laneWriter) open(conn *quic.Conn, l lane) (err error) {
	if w.stream, err = conn.OpenUniStream(); err != nil {
		return err
	}
	w.stream.SetPriority(l.urgency(), false)
	return w.write([]byte{byte(l)})
}

// write queues whole frames, all or none.
func (w *laneWriter) write(frames []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.draining {
		if len(frames) < media.MaxDatagram {
			if err := w.stream.TryWriteAll(frames); !errors.Is(err, quic.ErrWouldBlock) {
				return err
			}
		}
		pair := backlogs.Get().(*[2][]byte)
		w.backlog, w.draining = pair[0][:0], true
		go w.drain(pair)
	}
	if len(w.backlog)+len(frames) > laneWindow {
		return errLaneFull
	}
	w.backlog = append(w.backlog, frames...)
	return nil
}

// drain writes one buffer of the pair while the other fills.
func (w *laneWriter) drain(pair *[2][]byte) {
	defer backlogs.Put(pair)
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.backlog) > 0 {
		if w.giveWay != nil {
			w.mu.Unlock()
			w.giveWay()
			w.mu.Lock()
		}
		pair[1], w.backlog = w.backlog, pair[1][:0]
		w.mu.Unlock()
		_, _ = w.stream.Write(pair[1]) // it fails only with the channel
		w.mu.Lock()
	}
	pair[0], w.backlog, w.draining = w.backlog, nil, false
}

func appendFrame(b, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(body))), body...)
}

// frames yields each whole frame at the start of b, header included.
func frames(b []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(b) >= frameHeader {
			end := frameHeader + int(binary.BigEndian.Uint16(b))
			if end > len(b) || !yield(b[:end]) {
				return
			}
			b = b[end:]
		}
	}
}

// readFrames hands over as many whole frames at a time as have arrived, until
// the stream or handle fails. Its buffer grows only on a busy stream.
func readFrames(r io.Reader, handle func(batch []byte) error) error {
	buf := make([]byte, 0, 256)
	for {
		n, err := r.Read(buf[len(buf):cap(buf)])
		if err != nil {
			return err
		}
		buf = buf[:len(buf)+n]
		whole := 0
		for frame := range frames(buf) {
			whole += len(frame)
		}
		if whole > 0 {
			if err := handle(buf[:whole]); err != nil {
				return err
			}
		}
		rest := buf[whole:]
		if len(buf) == cap(buf) && cap(buf) < frameHeader+maxFrame {
			buf = make([]byte, 0, min(4*cap(buf), frameHeader+maxFrame))
		}
		buf = append(buf[:0], rest...)
	}
}
