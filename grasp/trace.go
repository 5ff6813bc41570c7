package grasp

import (
	"bytes"
	"context"
	"iter"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// A Direction says whether a traced message was sent or received.
type Direction string

// The directions.
const (
	Sent     Direction = "sent"
	Received Direction = "received"
)

// Traced is one message that the engine sent or received.
type Traced struct {
	Time      time.Time
	Direction Direction
	Link      Link           // zero on a stream
	Peer      netip.AddrPort // zero for a multicast that was sent
	Data      []byte         // for wire.Parse; from a peer it may be anything
}

type tracers struct {
	count  atomic.Int32 // spares the lock while nobody traces
	queues sync.Map     // of *queue[Traced]
}

// Trace yields every GRASP message from now until ctx ends. It never slows the
// engine down: a loop that falls behind gets [ErrOverrun], and may go on.
func (e *Engine) Trace(ctx context.Context) iter.Seq2[Traced, error] {
	return func(yield func(Traced, error) bool) {
		q := newQueue[Traced](4096)
		e.tracers.queues.Store(q, nil)
		e.tracers.count.Add(1)
		defer e.tracers.count.Add(-1)
		defer e.tracers.queues.Delete(q)
		q.follow(ctx, e.life, yield)
	}
}

// trace counts a message, and shows it to whoever traces. It comes before the
// sending, so that an answer is never shown ahead of its question.
func (e *Engine) trace(d Direction, l Link, peer netip.AddrPort, msg []byte) {
	if d == Sent {
		e.counters.sent.add(msg)
	} else {
		e.counters.received.add(msg)
	}
	if e.tracers.count.Load() == 0 {
		return
	}
	t := Traced{Time: time.Now(), Direction: d, Link: l, Peer: peer, Data: bytes.Clone(msg)}
	for q := range e.tracers.queues.Range {
		q.(*queue[Traced]).push(t)
	}
}
