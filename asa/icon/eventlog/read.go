package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tendril/tendril/internal/store"
)

const pageSize = 256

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

// Read yields the events stored so far, oldest first. An error is the last
// thing yielded.
func (l *Log) Read(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		l.replay(ctx, f, l.tail.view(), yield)
	}
}

// Follow is [Log.Read] that goes on with each new event until ctx ends. The
// reader sets the pace: a slow one holds up no writer.
func (l *Log) Follow(ctx context.Context, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for f := f; ; {
			end := l.tail.view()
			if !l.replay(ctx, f, end, yield) {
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

// replay yields what f picks up to end, and reports whether the reader wants more.
func (l *Log) replay(ctx context.Context, f Filter, end view, yield func(Event, error) bool) bool {
	onDisk := end.last - uint64(len(end.events)) // the newest event that is not in memory
	for f.After < end.last {
		var events []Event
		if f.After >= onDisk {
			events, f.After = end.events[f.After-onDisk:], end.last
		} else {
			var err error
			if events, err = l.page(ctx, f, onDisk); err != nil {
				yield(Event{}, fmt.Errorf("read the event log: %w", err))
				return false
			}
			if f.After = onDisk; len(events) == pageSize {
				f.After = events[pageSize-1].Seq
			}
		}
		for _, e := range events {
			if f.picks(e) && !yield(e, nil) {
				return false
			}
		}
	}
	return true
}

// page reads a bounded run of candidates, so that no connection is held while
// the reader works.
func (l *Log) page(ctx context.Context, f Filter, upTo uint64) ([]Event, error) {
	where, args := `seq > ? AND seq <= ?`, []any{f.After, upTo}
	switch { // each repeats the condition of its partial index, or SQLite would not use it
	case f.Task != "":
		where, args = where+` AND task != '' AND task = ?`, append(args, f.Task)
	case f.Object != "":
		where, args = where+` AND object != '' AND object = ?`, append(args, f.Object)
	case f.Since.After(time.Unix(0, 0)):
		where, args = where+` AND time / 1000000000 >= ?`, append(args, f.Since.Unix())
	}
	rows, err := l.db.Query(ctx, `SELECT * FROM events WHERE `+where+` ORDER BY seq LIMIT ?`, append(args, pageSize)...)
	if err != nil {
		return nil, err
	}
	return store.Collect(rows, func(row *sql.Rows) (Event, error) {
		e := Event{Node: l.node}
		var nanoseconds int64
		err := row.Scan(&e.Seq, &nanoseconds, &e.Kind, &e.Task, &e.Step, &e.Actor, &e.Object, (*[]byte)(&e.Body))
		e.Time = time.Unix(0, nanoseconds).UTC()
		return e, err
	})
}

// Oldest returns the time of the oldest event that is still kept, or the zero time.
func (l *Log) Oldest(ctx context.Context) (time.Time, error) {
	var nanoseconds int64
	err := l.db.QueryRow(ctx, `SELECT time FROM events ORDER BY seq LIMIT 1`).Scan(&nanoseconds)
	if errors.Is(err, sql.ErrNoRows) {
		return time.Time{}, nil
	}
	return time.Unix(0, nanoseconds).UTC(), err
}
