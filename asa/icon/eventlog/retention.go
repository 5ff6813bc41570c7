package eventlog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// KindExpired records that retention removed the oldest of this node's events,
// so that their absence is not taken for an omission. Its body is an [Expiry].
const KindExpired Kind = "audit.expired"

// Expiry is the body of [KindExpired].
type Expiry struct {
	Through uint64 `json:"through,string"`
}

// expireEvents is how many events one write removes, so that others do not wait long.
const expireEvents = 4096

// Retention says what a log keeps. A zero field sets no limit.
type Retention struct {
	Age time.Duration
	// Bytes bounds all histories together. The largest loses its events first, so
	// a node that floods a supervisor does not push out those of the others.
	Bytes int64
	// Leaving, if set, is shown each of this node's own events in the write that removes it.
	Leaving func(*store.Tx, Event) error
}

// Keep calls [Log.Expire] as the log grows and ages, until ctx ends.
func (l *Log) Keep(ctx context.Context, r Retention, failed func(error)) {
	for {
		grown := l.grown.next()
		if err := l.Expire(ctx, r); err != nil && ctx.Err() == nil {
			failed(err)
		}
		aged := time.NewTimer(min(cmp.Or(r.Age, time.Hour), time.Hour))
		select {
		case <-grown:
		case <-aged.C:
		case <-ctx.Done():
		}
		aged.Stop()
		if wait.For(ctx, 5*time.Second) != nil {
			return
		}
	}
}

// extent is the part of a history that is kept, in the count of its column bytes.
type extent struct {
	*History
	from, to int64
	oldest   int64 // a time
}

// Expire removes the oldest events that are past r. A few hashes stay in their
// place, with which every later event and checkpoint still verifies.
func (l *Log) Expire(ctx context.Context, r Retention) error {
	var kept []extent
	var total int64
	for _, h := range l.Histories() {
		const query = `SELECT coalesce((SELECT max(bytes) FROM event_edges WHERE seq BETWEEN ?1 AND e.seq), 0),
			(SELECT bytes FROM events WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq DESC LIMIT 1), time
			FROM events e WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq LIMIT 1`
		x := extent{History: h}
		if err := l.db.QueryRow(ctx, query, h.base, h.lastKey()).Scan(&x.from, &x.to, &x.oldest); err == nil {
			kept, total = append(kept, x), total+x.to-x.from
		} else if !errors.Is(err, sql.ErrNoRows) {
			return err
		}
	}
	share, before := total, int64(0)
	if r.Bytes > 0 && total > r.Bytes {
		share = fairShare(kept, r.Bytes/10*9) // with room to grow, so that this is seldom
	}
	if r.Age > 0 {
		before = l.clock.Wall().Add(-r.Age).UnixNano()
	}
	for _, x := range kept {
		for more := x.to-x.from > share || x.oldest < before; more; {
			err := l.db.Write(ctx, func(tx *store.Tx) (err error) {
				more, err = l.expire(tx, x.History, x.to-share, before, r.Leaving)
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// fairShare returns the most that any one history may keep, for all to fit in room.
func fairShare(kept []extent, room int64) int64 {
	slices.SortFunc(kept, func(a, b extent) int { return cmp.Compare(a.to-a.from, b.to-b.from) })
	for i, x := range kept {
		if share := room / int64(len(kept)-i); x.to-x.from > share {
			return share
		}
		room -= x.to - x.from
	}
	return room
}

// expire removes some of the oldest events that end within bytes or are from
// before a time, and reports whether there may be more.
func (l *Log) expire(tx *store.Tx, h *History, bytes, before int64, leaving func(*store.Tx, Event) error) (more bool, err error) {
	const query = `WITH oldest AS MATERIALIZED (
			SELECT seq, bytes, bytes <= ?3 OR time < ?4 AS due, kind FROM events WHERE seq BETWEEN ?1 AND ?2 ORDER BY seq LIMIT ?5)
		SELECT count(*), coalesce(max(seq) - ?1, 0), coalesce(max(bytes), 0), coalesce(min(kind = ?6), 1) FROM oldest
		WHERE seq < coalesce((SELECT min(seq) FROM oldest WHERE NOT due), ?2)`
	var count, through uint64
	var onlyNotes bool // to replace a note of expiry by another frees nothing
	err = tx.QueryRow(query, h.base, h.lastKey(), bytes, before, expireEvents, string(KindExpired)).Scan(&count, &through, &bytes, &onlyNotes)
	if err != nil || onlyNotes {
		return false, err
	}
	edge, err := h.tree(tx, through)
	if err == nil && h == l.own {
		tx.OnCommit(func() { l.tail.forget(through) })
		err = errors.Join(l.showLeaving(tx, through, leaving), l.noteExpiry(tx, through))
	}
	if err != nil {
		return false, err
	}
	_, events := tx.Exec(`DELETE FROM events WHERE seq BETWEEN ? AND ?`, h.base, h.base+through)
	_, edges := tx.Exec(`DELETE FROM event_edges WHERE seq BETWEEN ? AND ?`, h.base, h.base+through)
	_, checkpoints := tx.Exec(`DELETE FROM event_checkpoints WHERE seq BETWEEN ? AND ?`, h.base, h.base+through)
	_, shrink := tx.Exec(`PRAGMA incremental_vacuum`)
	return count == expireEvents, errors.Join(events, edges, checkpoints, shrink, h.storeEdge(tx, edge, bytes))
}

func (l *Log) showLeaving(tx *store.Tx, through uint64, leaving func(*store.Tx, Event) error) error {
	for after, more := uint64(0), leaving != nil; more; {
		p, err := readPage(tx.Query(selectRows+`WHERE seq > ? AND seq <= ? ORDER BY seq`, after, through))
		if err != nil {
			return err
		}
		for _, r := range p.rows {
			after, r.Node = r.Seq, l.own.node
			if err := leaving(tx, r.Event); err != nil {
				return err
			}
		}
		more = p.full
	}
	return nil
}

func (l *Log) noteExpiry(tx *store.Tx, through uint64) error {
	return l.Append(tx, Event{Kind: KindExpired, Actor: l.own.node}, Expiry{through})
}
