package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tendril/tendril/internal/hlc"
)

// A page ends with the event that reaches either limit.
const (
	pageEvents = 256
	pageBytes  = 256 << 10
)

// Filter picks events. Its zero value picks all.
type Filter struct {
	After  uint64    // only events with a greater Seq
	Since  time.Time // only events at or after this time
	Kind   Kind      // a prefix: "task." picks every event about tasks
	Task   string
	Object string
}

func (f Filter) picks(e Event) bool {
	return !e.Time.Before(f.Since) && strings.HasPrefix(string(e.Kind), string(f.Kind)) &&
		(f.Task == "" || f.Task == e.Task) && (f.Object == "" || f.Object == e.Object)
}

// Read yields this node's events stored so far, oldest first. An error is the
// last thing yielded.
func (l *Log) Read(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		l.own.replay(ctx, f, l.tail.view(), yield)
	}
}

// Follow is [Log.Read] that goes on with each new event until ctx ends. The
// reader sets the pace: a slow one holds up no writer.
func (l *Log) Follow(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for f := f; ; {
			end := l.tail.view()
			if !l.own.replay(ctx, f, end, yield) {
				return
			}
			f.After = max(f.After, end.last)
			select {
			case <-end.grown:
			case <-ctx.Done():
				yield(Event{}, ctx.Err())
				return
			}
		}
	}
}

// Grown returns a channel that is closed when this node next stores an event of its own.
func (l *Log) Grown() <-chan struct{} { return l.tail.grown.next() }

// Read is [Log.Read] for the history of any node.
func (h *History) Read(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) { h.replay(ctx, f, view{last: h.Size()}, yield) }
}

// replay yields what f picks up to end, and reports whether the reader wants more.
func (h *History) replay(ctx context.Context, f Filter, end view, yield func(Event, error) bool) bool {
	onDisk := end.last - uint64(len(end.events)) // the newest event that is not in memory
	for f.After < onDisk {
		page, err := h.page(ctx, f, onDisk)
		if err != nil {
			yield(Event{}, fmt.Errorf("read the event log: %w", err))
			return false
		}
		for _, r := range page.rows {
			if f.picks(r.Event) && !yield(r.Event, nil) {
				return false
			}
		}
		if f.After = onDisk; page.full {
			f.After = page.rows[len(page.rows)-1].Seq
		}
	}
	for _, e := range end.events[min(f.After, end.last)-onDisk:] {
		if f.picks(e) && !yield(e, nil) {
			return false
		}
	}
	return true
}

// A row is an event as it is stored.
type row struct {
	Event
	base   uint64 // of its history
	hashes []byte
}

// A page is a bounded run of rows, so that no connection is held while the reader works.
type page struct {
	rows []row
	full bool
}

const selectRows = `SELECT seq, time, kind, task, step, actor, object, body, root, took, stamp, hashes FROM events `

// page returns the candidates for f up to a Seq.
func (h *History) page(ctx context.Context, f Filter, upTo uint64) (page, error) {
	where, args := `WHERE seq > ? AND seq <= ?`, []any{h.base + f.After, h.base + upTo}
	switch { // each repeats the condition of its partial index, or SQLite would not use it
	case f.Task != "":
		where, args = where+` AND task != '' AND task = ?`, append(args, f.Task)
	case f.Object != "":
		where, args = where+` AND object != '' AND object = ?`, append(args, f.Object)
	case f.Since.After(time.Unix(0, 0)):
		where, args = where+` AND time / 1000000000 >= ?`, append(args, f.Since.Unix())
	}
	p, err := readPage(h.db.Query(ctx, selectRows+where+` ORDER BY seq`, args...))
	for i := range p.rows {
		p.rows[i].Node = h.node
	}
	return p, err
}

func readPage(rows *sql.Rows, err error) (p page, _ error) {
	if err != nil {
		return p, err
	}
	defer rows.Close()
	for bytes := 0; !p.full && rows.Next(); p.full = len(p.rows) == pageEvents || bytes >= pageBytes {
		var r row
		var key, nanoseconds, stamp int64
		if err := rows.Scan(&key, &nanoseconds, (*string)(&r.Kind), &r.Task, &r.Step, &r.Actor, &r.Object, (*[]byte)(&r.Body),
			&r.Root, (*int64)(&r.Took), &stamp, &r.hashes); err != nil {
			return p, err
		}
		r.Seq, r.Time, r.Stamp = uint64(key)%maxEvents, fromNanoseconds(nanoseconds), hlc.Stamp(stamp)
		r.base = uint64(key) - r.Seq
		p.rows, bytes = append(p.rows, r), bytes+len(r.Body)
	}
	return p, rows.Err()
}

// Oldest returns the time of this node's oldest event that is still kept, or the zero time.
func (l *Log) Oldest(ctx context.Context) (time.Time, error) {
	_, oldest, err := l.own.Oldest(ctx)
	return oldest, err
}

// Oldest returns the Seq and time of the oldest event that is still kept, or zeros.
func (h *History) Oldest(ctx context.Context) (seq uint64, _ time.Time, err error) {
	var nanoseconds int64
	err = h.db.QueryRow(ctx, `SELECT seq - ?1, time FROM events WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq LIMIT 1`, h.base, h.lastKey()).Scan(&seq, &nanoseconds)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, time.Time{}, nil
	}
	return seq, fromNanoseconds(nanoseconds), err
}
