package eventlog

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
)

// A Cursor is a place in the domain's events: the last Seq seen of each node.
// It means the same on every supervisor. Nil is the beginning.
type Cursor map[string]uint64

// History returns what is held of a node, or nil.
func (l *Log) History(node string) *History {
	if node == l.own.node {
		return l.own
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.copies[node]
}

// Histories returns this node's history and each copy, by name. Those that
// were set aside are among them.
func (l *Log) Histories() []*History {
	l.mu.Lock()
	all := append(slices.Collect(maps.Values(l.copies)), l.own)
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b *History) int { return cmp.Compare(a.node, b.node) })
	return all
}

// current is [Log.Histories] in no order, and without those that were set aside.
func (l *Log) current() []*History {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := append(make([]*History, 0, len(l.copies)+1), l.own)
	for node, h := range l.copies {
		if !strings.Contains(node, asideMark) {
			all = append(all, h)
		}
	}
	return all
}

// Heads returns the place after every event that is held now.
func (l *Log) Heads() Cursor {
	heads := Cursor{}
	for _, h := range l.current() {
		heads[h.node] = h.Size()
	}
	return heads
}

// FollowDomain yields the events of every node that are held here, after from and
// in causal order, and goes on with each new one until ctx ends. Each comes once,
// and each node's come in order, but one that reaches this node late comes after
// its effects on other nodes. Only a supervisor holds the events of other nodes.
// The filter's After is not used.
func (l *Log) FollowDomain(ctx context.Context, from Cursor, f Filter) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		seen := map[*History]uint64{}
		for from := maps.Clone(from); ; {
			grown := l.grown.next()
			if !l.merge(ctx, from, seen, f, yield) {
				return
			}
			for h := range seen {
				delete(from, h.node) // a history that takes its place is read from its start
			}
			select {
			case <-grown:
			case <-ctx.Done():
				yield(Event{}, ctx.Err())
				return
			}
		}
	}
}

// merge yields what each history has after seen, or else after from, and moves seen on.
func (l *Log) merge(ctx context.Context, from Cursor, seen map[*History]uint64, f Filter, yield func(Event, error) bool) bool {
	type source struct {
		Event
		next func() (Event, error, bool)
	}
	var sources []source // the earliest is last
	advance := func(next func() (Event, error, bool)) bool {
		e, err, ok := next()
		if err != nil {
			yield(Event{}, err)
		} else if ok {
			i, _ := slices.BinarySearchFunc(sources, e, func(s source, e Event) int { return Compare(e, s.Event) })
			sources = slices.Insert(sources, i, source{e, next})
		}
		return err == nil
	}
	for _, h := range l.current() {
		f, end := f, view{last: h.Size()}
		if h == l.own {
			end = l.tail.view()
		}
		f.After = max(seen[h], from[h.node])
		if seen[h] = max(f.After, end.last); f.After >= end.last {
			continue
		}
		next, stop := iter.Pull2(func(yield func(Event, error) bool) { h.replay(ctx, f, end, yield) })
		defer stop()
		if !advance(next) {
			return false
		}
	}
	for len(sources) > 0 {
		earliest := sources[len(sources)-1]
		sources = sources[:len(sources)-1]
		if !yield(earliest.Event, nil) || !advance(earliest.next) {
			return false
		}
	}
	return true
}

// OfTask yields the events of a task that are held here, a node at a time.
func (l *Log) OfTask(ctx context.Context, task string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		histories := l.byBase()
		for after := uint64(0); ; {
			p, err := readPage(l.db.Query(ctx, selectRows+`WHERE task != '' AND task = ? AND seq > ? ORDER BY seq`, task, after))
			if err != nil {
				yield(Event{}, err)
				return
			}
			for _, r := range p.rows {
				if after = r.base + r.Seq; histories.claim(&r) && !yield(r.Event, nil) {
					return
				}
			}
			if !p.full {
				return
			}
		}
	}
}

type byBase map[uint64]*History

func (l *Log) byBase() byBase {
	histories := byBase{}
	for _, h := range l.current() {
		histories[h.base] = h
	}
	return histories
}

// claim names r's node, and reports whether r is in its tree. No hash vouches
// for a row that someone has put before or after that.
func (histories byBase) claim(r *row) bool {
	h := histories[r.base]
	if h == nil || r.Seq == 0 || r.Seq > h.Size() {
		return false
	}
	r.Node = h.node
	return true
}

// Objects yields, in order, each object with that prefix that an event held here names.
func (l *Log) Objects(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for from := prefix; ; {
			var object string
			err := l.db.QueryRow(ctx, `SELECT object FROM events WHERE object != '' AND object >= ? ORDER BY object LIMIT 1`, from).Scan(&object)
			if errors.Is(err, sql.ErrNoRows) || err == nil && !strings.HasPrefix(object, prefix) || !yield(object, err) || err != nil {
				return
			}
			from = object + "\x01"
		}
	}
}

// Latest yields the newest events about an object, up to n of each node, a node
// at a time and newest first.
func (l *Log) Latest(ctx context.Context, object string, n int) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		const query = selectRows + `WHERE object != '' AND object = ? AND seq < ? ORDER BY seq DESC LIMIT ?`
		histories := l.byBase()
		for before := uint64(math.MaxInt64); ; {
			p, err := readPage(l.db.Query(ctx, query, object, before, n))
			if err != nil {
				yield(Event{}, err)
			}
			if err != nil || len(p.rows) == 0 {
				return
			}
			before = p.rows[0].base
			for _, r := range p.rows {
				if r.base == before && histories.claim(&r) && !yield(r.Event, nil) {
					return
				}
			}
		}
	}
}
