package eventlog

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/store"
)

const (
	postDelay    = 100 * time.Millisecond
	maxPostBytes = 64 << 20
)

// ErrBacklog is the refusal of [Log.Post] while too much waits to be written.
var ErrBacklog = errors.New("the event log cannot keep up, or cannot be written")

// posted holds the events that wait for a commit.
type posted struct {
	mu     sync.Mutex
	events []Event
	bytes  int
	timer  *time.Timer // set while a flush is due
	closed bool
}

// Post queues an event without waiting for the disk. It is stored ahead of the
// next event appended, or else within about 100 ms. It is for what changes
// nothing, such as a read, and for what must not wait, such as a stop.
func (l *Log) Post(e Event, body any) error {
	if err := e.prepare(body); err != nil {
		return err
	}
	p := &l.posted
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.bytes > maxPostBytes {
		return ErrBacklog
	}
	l.stamp(&e) // now, or what it causes on another node could get an earlier stamp
	p.events = append(p.events, e)
	p.bytes += e.size()
	l.flushSoon()
	return nil
}

// Close stores what was posted.
func (l *Log) Close() error {
	l.posted.mu.Lock()
	l.posted.closed = true
	if l.posted.timer != nil {
		l.posted.timer.Stop()
	}
	l.posted.mu.Unlock()
	return l.Flush(context.Background())
}

// flushSoon needs posted.mu held.
func (l *Log) flushSoon() {
	p := &l.posted
	if p.timer != nil || p.closed {
		return
	}
	p.timer = time.AfterFunc(postDelay, func() {
		_ = l.Flush(context.Background()) // what was not stored is still queued, and tried again
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer = nil; len(p.events) > 0 {
			l.flushSoon()
		}
	})
}

// Flush returns once all that was posted is stored.
func (l *Log) Flush(ctx context.Context) error {
	l.posted.mu.Lock()
	idle := l.posted.bytes == 0
	l.posted.mu.Unlock()
	if idle {
		return nil
	}
	return l.db.Write(ctx, func(tx *store.Tx) error {
		l.posted.mu.Lock()
		events := l.takePosted(tx)
		l.posted.mu.Unlock()
		return l.insert(tx, events)
	})
}

// takePosted empties the queue, which gets the events back if tx fails. It needs posted.mu held.
func (l *Log) takePosted(tx *store.Tx) []Event {
	p := &l.posted
	events := p.events
	if p.events = nil; len(events) == 0 {
		return nil
	}
	tx.OnCommit(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, e := range events {
			p.bytes -= e.size()
		}
	})
	tx.OnFailure(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.events = slices.Concat(events, p.events)
		slices.SortFunc(p.events, Compare) // other writes of the commit may have failed too
		for i := range p.events {
			p.events[i].Stamp = l.clock.Tick() // and others may have been stored
		}
		l.flushSoon()
	})
	return events
}
