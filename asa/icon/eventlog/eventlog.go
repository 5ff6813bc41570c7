// Package eventlog is a node's one record of what happened: each intent, read,
// verdict, approval, change and intervention is an event in it. Notifications
// and a task's history are read from here.
//
// An event is appended in the same transaction as the state that it explains,
// so the two never disagree, and no reader sees it before it is on disk.
package eventlog

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/store"
)

// The log keeps its newest Retained events, and drops older ones in small runs.
const (
	Retained  = 2_000_000
	trimEvery = 1024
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

// Kind says what happened, as "area.what", such as "task.submitted".
type Kind string

// Event is one entry. The log fills in Seq, Time and Node.
type Event struct {
	Seq    uint64         `json:"seq,string"` // from 1, with no gaps
	Time   time.Time      `json:"time"`       // rises with Seq, even if the clock is set back
	Node   string         `json:"node"`
	Kind   Kind           `json:"kind"`
	Task   string         `json:"task-id,omitzero"`
	Step   string         `json:"step-id,omitzero"`
	Actor  string         `json:"actor,omitzero"`  // who did it
	Object string         `json:"object,omitzero"` // what it was done to
	Body   jsontext.Value `json:"body,omitzero"`
}

// Log is safe for concurrent use.
type Log struct {
	db     *store.DB
	node   string
	latest int64 // the newest event's time; only writes touch it, and they take turns
	tail   tail
	posted posted
}

// Open returns the log of the named node in db. Close it before db.
func Open(db *store.DB, node string) (*Log, error) {
	if err := db.Migrate("events", schema); err != nil {
		return nil, err
	}
	l := &Log{db: db, node: node, posted: posted{byTask: map[string][]Event{}}}
	// Beside max, SQLite takes a bare column from the row that holds the maximum.
	const newest = `SELECT coalesce(max(seq), 0), coalesce(time, 0) FROM events`
	if err := db.QueryRow(context.Background(), newest).Scan(&l.tail.last, &l.latest); err != nil {
		return nil, fmt.Errorf("read the event log: %w", err)
	}
	return l, nil
}

// Append adds e as part of tx. Unless body is nil, its JSON becomes e.Body.
// What was posted about the same task goes in before it.
func (l *Log) Append(tx *store.Tx, e Event, body any) error {
	if err := e.encode(body); err != nil {
		return err
	}
	if err := l.insertPosted(tx, e.Task); err != nil {
		return err
	}
	return l.insert(tx, e)
}

func (e *Event) encode(body any) (err error) {
	if body == nil {
		return nil
	}
	if e.Body, err = json.Marshal(body, jsontext.AllowInvalidUTF8(true)); err != nil {
		return fmt.Errorf("encode event %s: %w", e.Kind, err)
	}
	return nil
}

func (e *Event) size() int { return len(e.Body) + 256 }

func (l *Log) insert(tx *store.Tx, e Event) error {
	l.latest = max(l.latest+1, time.Now().UnixNano())
	result, err := tx.Exec(`INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)`,
		l.latest, string(e.Kind), e.Task, e.Step, e.Actor, e.Object, []byte(e.Body))
	if err != nil {
		return err
	}
	seq, err := result.LastInsertId()
	if err != nil {
		return err
	}
	e.Seq, e.Time, e.Node = uint64(seq), time.Unix(0, l.latest).UTC(), l.node
	tx.OnCommit(func() { l.tail.add(e) })
	if seq%trimEvery == 0 {
		_, err = tx.Exec(`DELETE FROM events WHERE seq <= ?`, seq-Retained)
	}
	return err
}

// Record is [Log.Append] in a transaction of its own.
func (l *Log) Record(ctx context.Context, e Event, body any) error {
	return l.db.Write(ctx, func(tx *store.Tx) error { return l.Append(tx, e, body) })
}

// Last returns the Seq of the newest event, or 0.
func (l *Log) Last() uint64 {
	l.tail.mu.Lock()
	defer l.tail.mu.Unlock()
	return l.tail.last
}
