// Package eventlog is a node's one record of what happened: each intent, read,
// verdict, approval, change and intervention is an event in it. Notifications,
// traces and a task's history are read from here.
//
// An event is appended in the same transaction as the state that it explains,
// so the two never disagree, and no reader sees it before it is on disk. The
// log redacts it first (ICON OBS-6), stamps it with a hybrid logical clock
// (OBS-8) and makes it a leaf of a Merkle tree (OBS-5, RFC 6962 §2.1).
//
// A supervisor's log also holds copies of the other nodes' events. Each node's,
// its own included, are one [History].
package eventlog

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/internal/store"
)

const schema = `
CREATE TABLE events (
	seq    INTEGER PRIMARY KEY,
	time   INTEGER NOT NULL,
	kind   TEXT NOT NULL,
	task   TEXT NOT NULL,
	step   TEXT NOT NULL,
	actor  TEXT NOT NULL,
	object TEXT NOT NULL,
	body   BLOB
);
CREATE INDEX events_by_task ON events (task) WHERE task != '';
CREATE INDEX events_by_object ON events (object) WHERE object != '';`

const treeSchema = `
-- From here on, the high bits of seq number the history. The node's own is 0.
ALTER TABLE events ADD COLUMN root TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN took INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN stamp INTEGER NOT NULL DEFAULT 0;
-- The size of the history up to and with this event, expired ones included.
ALTER TABLE events ADD COLUMN bytes INTEGER NOT NULL DEFAULT 0;
-- The event's hash, then that of each subtree that it completes.
ALTER TABLE events ADD COLUMN hashes BLOB;

CREATE TABLE event_histories (id INTEGER PRIMARY KEY, node TEXT NOT NULL UNIQUE, checkpoint BLOB);
-- The edge of a tree at an event that is not kept, from which the next goes on.
CREATE TABLE event_edges (seq INTEGER PRIMARY KEY, bytes INTEGER NOT NULL, edge BLOB NOT NULL);`

const checkpointSchema = `
-- Earlier checkpoints of a copy, at most one run apart, with which it can be passed on.
CREATE TABLE event_checkpoints (seq INTEGER PRIMARY KEY, checkpoint BLOB NOT NULL);`

// Log is safe for concurrent use.
type Log struct {
	db    *store.DB
	clock *hlc.Clock
	own   *History
	// end is where the next event goes, unless a write has failed since, which
	// none has while sure is set. Only writes touch them, and they take turns.
	end    end
	sure   bool
	latest *appended
	tail   tail
	posted posted

	mu     sync.Mutex
	copies map[string]*History
	grown  signal // by any history
}

// Open returns the log of the named node in db. Close it before db.
func Open(db *store.DB, node string) (*Log, error) { return OpenWithClock(db, node, time.Now) }

// OpenWithClock is [Open] for a node whose clock is not simply the machine's.
func OpenWithClock(db *store.DB, node string, now func() time.Time) (*Log, error) {
	if err := db.Migrate("events", schema, treeSchema, checkpointSchema); err != nil {
		return nil, err
	}
	l := &Log{db: db, clock: hlc.New(now), own: &History{db: db, node: node}, copies: map[string]*History{}}
	if err := l.load(context.Background()); err != nil {
		return nil, fmt.Errorf("read the event log: %w", err)
	}
	return l, nil
}

func (l *Log) load(ctx context.Context) (err error) {
	if err := l.sealEarlierEvents(ctx); err != nil {
		return err
	}
	if l.end, err = l.own.readEnd(reading{ctx, l.db}); err != nil {
		return err
	}
	l.clock.Resume(l.end.stamp)
	l.tail.last = l.end.Size
	l.own.size.Store(l.end.Size)
	return l.loadCopies(ctx)
}

// Clock returns the clock that stamps the log's events.
func (l *Log) Clock() *hlc.Clock { return l.clock }

// Append adds e as part of tx. Unless body is nil, its JSON becomes e.Body.
// What was posted goes in before it.
func (l *Log) Append(tx *store.Tx, e Event, body any) error {
	if err := e.prepare(body); err != nil {
		return err
	}
	return l.append(tx, e)
}

// Record is [Log.Append] in a transaction of its own.
func (l *Log) Record(ctx context.Context, e Event, body any) error {
	if err := e.prepare(body); err != nil {
		return err
	}
	return l.db.Write(ctx, func(tx *store.Tx) error {
		err := l.append(tx, e)
		l.sure = err == nil // only a failure of the whole commit can now take it back
		tx.OnFailure(func() { l.sure = false })
		return err
	})
}

func (l *Log) append(tx *store.Tx, e Event) error {
	l.posted.mu.Lock()
	events := l.takePosted(tx)
	l.stamp(&e)
	l.posted.mu.Unlock()
	return l.insert(tx, append(slices.Clip(events), e))
}

// stamp needs posted.mu held, so that events are stored in the order of their stamps.
func (l *Log) stamp(e *Event) { e.Node, e.Time, e.Stamp = l.own.node, l.clock.Wall(), l.clock.Tick() }

func (l *Log) insert(tx *store.Tx, events []Event) error {
	if len(events) == 0 {
		return nil
	}
	if err := l.findEnd(tx); err != nil {
		return err
	}
	for i := range events {
		e := &events[i]
		e.Seq, e.Time = l.end.Size+1, fromNanoseconds(max(l.end.time+1, e.Time.UnixNano()))
		if err := l.own.insert(tx, &l.end, e); err != nil {
			return err
		}
	}
	l.showOnCommit(tx, events)
	return nil
}

// appended is what one write has added.
type appended struct {
	tx     *store.Tx
	events []Event
}

// showOnCommit lets readers see all the events of a write at one moment, so
// that whoever is woken by the first finds the last.
func (l *Log) showOnCommit(tx *store.Tx, events []Event) {
	if l.latest != nil && l.latest.tx == tx {
		l.latest.events = append(l.latest.events, events...)
		return
	}
	a := &appended{tx, slices.Clip(events)}
	l.latest = a
	tx.OnCommit(func() {
		l.own.size.Store(a.events[len(a.events)-1].Seq)
		l.tail.add(a.events)
		l.grown.raise()
	})
}

// findEnd reads the end of the log again if a write was rolled back.
func (l *Log) findEnd(tx *store.Tx) error {
	if l.sure {
		l.sure = false
		return nil
	}
	var stored bool
	err := tx.QueryRow(`SELECT count(*) FROM events WHERE seq = ?`, l.end.Size).Scan(&stored)
	if err != nil || stored {
		return err
	}
	end, err := l.own.readEnd(tx)
	if err == nil {
		l.end = end
	}
	return err
}

// Last returns the Seq of the newest event, or 0.
func (l *Log) Last() uint64 {
	l.tail.mu.Lock()
	defer l.tail.mu.Unlock()
	return l.tail.last
}
