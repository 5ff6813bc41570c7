package eventlog

import (
	"context"
	"errors"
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
	byTask map[string][]Event
	bytes  int
	timer  *time.Timer // set while a flush is due
	closed bool
}

// Post queues an event without waiting for the disk. It is stored ahead of the
// next event appended for its task, or else within about 100 ms. It is for
// what changes nothing, such as a read, and for what must not wait, such as a stop.
func (l *Log) Post(e Event, body any) error {
	if err := e.encode(body); err != nil {
		return err
	}
	p := &l.posted
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.bytes > maxPostBytes {
		return ErrBacklog
	}
	p.byTask[e.Task] = append(p.byTask[e.Task], e)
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
	return l.flush()
}

// flushSoon needs posted.mu held.
func (l *Log) flushSoon() {
	p := &l.posted
	if p.timer != nil || p.closed {
		return
	}
	p.timer = time.AfterFunc(postDelay, func() {
		_ = l.flush() // what was not stored is still queued, and tried again
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.timer = nil; len(p.byTask) > 0 {
			l.flushSoon()
		}
	})
}

func (l *Log) flush() error {
	var tasks []string
	l.posted.mu.Lock()
	for task := range l.posted.byTask {
		tasks = append(tasks, task)
	}
	l.posted.mu.Unlock()
	if len(tasks) == 0 {
		return nil
	}
	return l.db.Write(context.Background(), func(tx *store.Tx) error {
		for _, task := range tasks {
			if err := l.insertPosted(tx, task); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *Log) insertPosted(tx *store.Tx, task string) error {
	p := &l.posted
	p.mu.Lock()
	events := p.byTask[task]
	delete(p.byTask, task)
	p.mu.Unlock()
	if len(events) == 0 {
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
		p.byTask[task] = append(events, p.byTask[task]...)
		l.flushSoon()
	})
	for _, e := range events {
		if err := l.insert(tx, e); err != nil {
			return err
		}
	}
	return nil
}
