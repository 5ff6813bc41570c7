package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/internal/store"
)

// maxEvents is how many keys of the table each history has.
const maxEvents = 1 << 44

// ErrNotKept means that an answer needs events that have expired or are missing.
var ErrNotKept = errors.New("the events are not kept")

// A History is the events of one node, as far as this node holds them.
type History struct {
	db   *store.DB
	node string
	base uint64 // an event's key is base + Seq
	size atomic.Uint64
}

// Inspect returns the history of the node whose database db is, and writes nothing.
func Inspect(ctx context.Context, db *store.DB, node string) (*History, error) {
	h := &History{db: db, node: node}
	return h, h.loadSize(ctx)
}

func (h *History) loadSize(ctx context.Context) error {
	const newest = `SELECT max(
		coalesce((SELECT max(seq) FROM events WHERE seq BETWEEN ?1 AND ?2), ?1),
		coalesce((SELECT max(seq) FROM event_edges WHERE seq BETWEEN ?1 AND ?2), ?1)) - ?1`
	var size uint64
	err := h.db.QueryRow(ctx, newest, h.base, h.lastKey()).Scan(&size)
	h.size.Store(size)
	return err
}

func (h *History) lastKey() uint64 { return h.base + maxEvents - 1 }

// Node returns whose history it is.
func (h *History) Node() string { return h.node }

// Size returns the Seq of the newest event.
func (h *History) Size() uint64 { return h.size.Load() }

// A querier is a transaction, or a [reading].
type querier interface {
	QueryRow(query string, args ...any) store.Row
}

// reading reads what is committed.
type reading struct {
	ctx context.Context
	db  *store.DB
}

func (r reading) QueryRow(query string, args ...any) store.Row {
	return r.db.QueryRow(r.ctx, query, args...)
}

// end is what the next event of a history builds on.
type end struct {
	Tree
	time, bytes int64
	stamp       hlc.Stamp
}

func (h *History) readEnd(q querier) (e end, err error) {
	const newest = `SELECT seq - ?1, bytes, time, stamp FROM (
		SELECT * FROM (SELECT seq, bytes, time, stamp FROM events WHERE seq BETWEEN ?1 AND ?2 AND hashes NOTNULL ORDER BY seq DESC LIMIT 1)
		UNION ALL SELECT seq, bytes, 0, 0 FROM event_edges WHERE seq BETWEEN ?1 AND ?2) ORDER BY seq DESC LIMIT 1`
	err = q.QueryRow(newest, h.base, h.lastKey()).Scan(&e.Size, &e.bytes, &e.time, &e.stamp)
	if errors.Is(err, sql.ErrNoRows) {
		return end{}, nil
	} else if err != nil {
		return e, err
	}
	for _, index := range edgeIndexes(e.Size) {
		// A log that someone has damaged must not stop the node. It fails to verify.
		hash, err := h.hash(q, index)
		if err != nil && !errors.Is(err, ErrNotKept) {
			return e, err
		}
		e.Edge = append(e.Edge, hash)
	}
	return e, nil
}

// insert stores e after at, and moves at on.
func (h *History) insert(tx *store.Tx, at *end, e *Event) error {
	hashes := joinHashes(at.Add(e.Hash()))
	at.time, at.stamp, at.bytes = e.Time.UnixNano(), e.Stamp, at.bytes+int64(e.size())
	_, err := tx.Exec(`INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, int64(h.base+e.Seq), at.time,
		string(e.Kind), e.Task, e.Step, e.Actor, e.Object, []byte(e.Body), e.Root, int64(e.Took), int64(e.Stamp), at.bytes, hashes)
	return err
}

func (h *History) storeEdge(tx *store.Tx, t Tree, bytes int64) error {
	_, err := tx.Exec(`REPLACE INTO event_edges VALUES (?, ?, ?)`, h.base+t.Size, bytes, joinHashes(t.Edge))
	return err
}

// edgeFrom returns the first stored edge at or after seq, or the empty tree.
func (h *History) edgeFrom(q querier, seq uint64) (t Tree, err error) {
	var edge []byte
	err = q.QueryRow(`SELECT seq - ?1, edge FROM event_edges WHERE seq BETWEEN ?1 + ?2 AND ?3 ORDER BY seq LIMIT 1`,
		h.base, seq, h.lastKey()).Scan(&t.Size, &edge)
	if t.Edge = splitHashes(edge); errors.Is(err, sql.ErrNoRows) || err == nil && !t.Valid() {
		return Tree{}, nil
	}
	return t, err
}

// hash returns the root of the subtree that tlog stores at index.
func (h *History) hash(q querier, index int64) (tlog.Hash, error) {
	level, n := tlog.SplitStoredHashIndex(index)
	seq := uint64(n+1) << level // the event that completed it
	var joined []byte
	err := q.QueryRow(`SELECT hashes FROM events WHERE seq = ?`, h.base+seq).Scan(&joined)
	if hashes := splitHashes(joined); level < len(hashes) {
		return hashes[level], nil
	} else if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return tlog.Hash{}, err
	}
	t, err := h.edgeFrom(q, seq)
	if err != nil {
		return tlog.Hash{}, err
	}
	if i := slices.Index(edgeIndexes(t.Size), index); i >= 0 {
		return t.Edge[i], nil
	}
	return tlog.Hash{}, fmt.Errorf("event %d of %s: %w", seq, h.node, ErrNotKept)
}

func (h *History) hashes(q querier) tlog.HashReaderFunc {
	return func(indexes []int64) (hashes []tlog.Hash, err error) {
		hashes = make([]tlog.Hash, len(indexes))
		for i, index := range indexes {
			if hashes[i], err = h.hash(q, index); err != nil {
				return nil, err
			}
		}
		return hashes, nil
	}
}

func (h *History) tree(q querier, size uint64) (Tree, error) {
	edge, err := h.hashes(q)(edgeIndexes(size))
	return Tree{size, edge}, err
}

// Tree returns the tree as it was when it had size events.
func (h *History) Tree(ctx context.Context, size uint64) (Tree, error) {
	return h.tree(reading{ctx, h.db}, size)
}

// ProveEvent proves that event seq is in the tree of size events.
func (h *History) ProveEvent(ctx context.Context, size, seq uint64) (tlog.RecordProof, error) {
	return tlog.ProveRecord(int64(size), int64(seq)-1, h.hashes(reading{ctx, h.db}))
}

// ProveGrowth proves that the tree of size events extends that of earlier events.
func (h *History) ProveGrowth(ctx context.Context, size, earlier uint64) (tlog.TreeProof, error) {
	return tlog.ProveTree(int64(size), int64(earlier), h.hashes(reading{ctx, h.db}))
}
