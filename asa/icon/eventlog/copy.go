package eventlog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/internal/store"
)

const (
	runBytes = 1 << 20
	// asideMark is in the name of a history that was set aside, and in that of no node.
	asideMark = "~"
)

// ErrForked means that a node's history is not what that node told before.
var ErrForked = errors.New("the history differs from what its node sent before")

// A Run is consecutive events of one node, on their way to a copy.
type Run struct {
	After  uint64  `json:"after,string"` // the Seq before the first
	Events []Event `json:"event,omitempty"`
	// Edge is that of the tree at After. It is given if the events that were
	// asked for are not kept, so that a copy can go on without them.
	Edge []tlog.Hash `json:"edge,omitempty"`
}

// End returns the Seq of the run's last event.
func (r Run) End() uint64 { return r.After + uint64(len(r.Events)) }

// RunAfter returns about a megabyte of the events that follow a Seq.
func (h *History) RunAfter(ctx context.Context, after uint64) (Run, error) {
	run, bytes := Run{After: after}, 0
	for e, err := range h.Read(ctx, Filter{After: after}) {
		if err != nil {
			return run, err
		}
		if len(run.Events) == 0 && e.Seq != after+1 {
			before, err := h.Tree(ctx, e.Seq-1)
			if err != nil {
				return run, err
			}
			run.After, run.Edge = before.Size, before.Edge
		}
		if e.Seq != run.End()+1 || bytes > runBytes {
			break
		}
		run.Events, bytes = append(run.Events, e), bytes+e.size()
	}
	return run, nil
}

func (r Run) check() error {
	if r.End() >= maxEvents || r.After >= maxEvents || r.Edge != nil && !(Tree{r.After, r.Edge}).Valid() {
		return errors.New("the run's place in its tree is impossible")
	}
	for i, e := range r.Events {
		texts := string(e.Kind) + " " + e.Task + " " + e.Root + " " + e.Step + " " + e.Actor + " " + e.Object
		if e.Seq != r.After+uint64(i)+1 || e.Stamp > math.MaxInt64 || len(e.Body) > MaxBody || len(texts) > 20*maxField ||
			!utf8.ValidString(texts) || len(e.Body) > 0 && !e.Body.IsValid() {
			return fmt.Errorf("event %d is malformed or out of place", e.Seq)
		}
	}
	return nil
}

// Copy adds a run to the copy of another node's history, provided that the tree
// at its end has the root that checkpoint states; the caller has verified that.
// It returns the size of the copy, from which the sender goes on. Events that
// are held already are skipped, and so is a run that begins too late.
func (l *Log) Copy(ctx context.Context, node string, run Run, root tlog.Hash, checkpoint []byte) (held uint64, err error) {
	if err := run.check(); err != nil {
		return 0, err
	}
	h, err := l.copyOf(ctx, node)
	if err != nil {
		return 0, err
	}
	err = l.db.Write(ctx, func(tx *store.Tx) error {
		at, err := h.readEnd(tx)
		if held = at.Size; err != nil || run.After > held && run.Edge == nil {
			return err
		}
		if run.End() <= held {
			earlier, err := h.tree(tx, run.End())
			if errors.Is(err, ErrNotKept) {
				return nil
			} else if err == nil && earlier.Root() != root {
				err = ErrForked
			}
			return err
		}
		before := at
		if err := h.extend(tx, &at, run); err != nil {
			return err
		}
		if at.Root() != root {
			return ErrForked
		}
		held = at.Size
		tx.OnCommit(func() {
			h.size.Store(at.Size)
			l.grown.raise()
		})
		return h.storeCheckpoint(tx, before, at, run.After > before.Size, checkpoint)
	})
	return held, err
}

// storeCheckpoint replaces the checkpoint of a copy that has grown. Where it has
// grown past a multiple of runBytes, or over a gap, those of both ends are kept,
// so that [History.RunAfter] reaches from each one that is kept to the next.
func (h *History) storeCheckpoint(tx *store.Tx, from, to end, gap bool, checkpoint []byte) error {
	const keep = `INSERT OR IGNORE INTO event_checkpoints SELECT ?, checkpoint FROM event_histories WHERE id = ? AND checkpoint NOTNULL`
	id, crossed := h.base/maxEvents, gap || from.bytes/runBytes != to.bytes/runBytes
	if crossed {
		if _, err := tx.Exec(keep, h.base+from.Size, id); err != nil {
			return err
		}
	}
	_, err := tx.Exec(`UPDATE event_histories SET checkpoint = ? WHERE id = ?`, checkpoint, id)
	if err == nil && crossed {
		_, err = tx.Exec(keep, h.base+to.Size, id)
	}
	return err
}

func (h *History) extend(tx *store.Tx, at *end, run Run) error {
	if run.After > at.Size {
		at.Tree = Tree{run.After, run.Edge}
		if err := h.storeEdge(tx, at.Tree, at.bytes); err != nil {
			return err
		}
	}
	for _, e := range run.Events[at.Size-run.After:] {
		if err := h.insert(tx, at, &e); err != nil {
			return err
		}
	}
	return nil
}

// Checkpoint returns what came with the newest events of a copy, or nil.
func (h *History) Checkpoint(ctx context.Context) ([]byte, error) {
	return h.CheckpointAfter(ctx, maxEvents)
}

// CheckpointAfter returns the first checkpoint that a copy has kept of more than
// seq events, or else its newest.
func (h *History) CheckpointAfter(ctx context.Context, seq uint64) (checkpoint []byte, err error) {
	const query = `SELECT coalesce((SELECT checkpoint FROM event_checkpoints WHERE seq > ?1 AND seq <= ?2 ORDER BY seq LIMIT 1),
		(SELECT checkpoint FROM event_histories WHERE id = ?3))`
	err = h.db.QueryRow(ctx, query, h.base+min(seq, maxEvents), h.lastKey(), h.base/maxEvents).Scan(&checkpoint)
	return checkpoint, err
}

func (l *Log) copyOf(ctx context.Context, node string) (h *History, err error) {
	if h = l.History(node); h == l.own {
		return nil, fmt.Errorf("%s holds no copy of its own history", node)
	} else if h != nil {
		return h, nil
	}
	err = l.db.Write(ctx, func(tx *store.Tx) error {
		var id uint64
		const add = `INSERT INTO event_histories (node) VALUES (?) ON CONFLICT DO UPDATE SET node = node RETURNING id`
		tx.OnCommit(func() { h = l.adopt(node, id*maxEvents) })
		return tx.QueryRow(add, node).Scan(&id)
	})
	return h, err
}

func (l *Log) adopt(node string, base uint64) *History {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.copies[node] == nil {
		l.copies[node] = &History{db: l.db, node: node, base: base}
	}
	return l.copies[node]
}

func (l *Log) loadCopies(ctx context.Context) error {
	rows, err := l.db.Query(ctx, `SELECT node, id FROM event_histories`)
	if err != nil {
		return err
	}
	copies, err := store.Collect(rows, func(rows *sql.Rows) (*History, error) {
		var node string
		var id uint64
		err := rows.Scan(&node, &id)
		return l.adopt(node, id*maxEvents), err
	})
	for _, h := range copies {
		err = errors.Join(err, h.loadSize(ctx))
	}
	return err
}

// SetAside keeps the copy of a node's history under a new name, which it
// returns, so that the node can send another.
func (l *Log) SetAside(ctx context.Context, node string) (name string, err error) {
	h := l.History(node)
	if h == nil || h == l.own || strings.Contains(node, asideMark) {
		return "", nil
	}
	name = fmt.Sprint(node, asideMark, h.base/maxEvents)
	return name, l.db.Write(ctx, func(tx *store.Tx) error {
		tx.OnCommit(func() {
			l.adopt(name, h.base).size.Store(h.Size())
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.copies, node)
		})
		_, err := tx.Exec(`UPDATE event_histories SET node = ? WHERE id = ?`, name, h.base/maxEvents)
		return err
	})
}

// Author returns the node that wrote the history of that name, which may have been set aside.
func Author(history string) string {
	node, _, _ := strings.Cut(history, asideMark)
	return node
}
