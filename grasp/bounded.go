package grasp

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"sync"
	"time"
)

// A cache holds values by objective name and locator until they expire. When
// it is full, the entry written longest ago makes way. The caller locks it.
type cache[V any] struct {
	capacity int
	byName   map[string][]*entry[V] // in order of first arrival
	byAge    list.List              // of *entry[V]
	writes   uint64
}

type entry[V any] struct {
	name    string
	locator Locator
	expires time.Time // zero: never
	value   V
	age     *list.Element
	written uint64 // the cache's writes at the time
}

func (e *entry[V]) live(now time.Time) bool { return e.expires.IsZero() || e.expires.After(now) }

func (c *cache[V]) find(name string, l Locator) *entry[V] {
	for _, e := range c.byName[name] {
		if e.locator == l {
			return e
		}
	}
	return nil
}

func (c *cache[V]) put(name string, l Locator, expires time.Time, value V) {
	e := c.find(name, l)
	if e == nil {
		if c.byAge.Len() == c.capacity {
			oldest := c.byAge.Front().Value.(*entry[V])
			c.remove(oldest.name, func(e *entry[V]) bool { return e == oldest })
		}
		if c.byName == nil {
			c.byName = make(map[string][]*entry[V])
		}
		e = &entry[V]{name: name, locator: l}
		e.age = c.byAge.PushBack(e)
		c.byName[name] = append(c.byName[name], e)
	}
	c.writes++
	e.expires, e.value, e.written = expires, value, c.writes
	c.byAge.MoveToBack(e.age)
}

// newest returns the name's live entry that was written last, or nil.
func (c *cache[V]) newest(name string, now time.Time) *entry[V] {
	live := c.live(name, now)
	if len(live) == 0 {
		return nil
	}
	return slices.MaxFunc(live, func(a, b *entry[V]) int { return cmp.Compare(a.written, b.written) })
}

// live returns a name's entries that have not expired, and drops the others.
func (c *cache[V]) live(name string, now time.Time) []*entry[V] {
	c.remove(name, func(e *entry[V]) bool { return !e.live(now) })
	return c.byName[name]
}

func (c *cache[V]) remove(name string, unwanted func(*entry[V]) bool) {
	kept := slices.DeleteFunc(c.byName[name], func(e *entry[V]) bool {
		if !unwanted(e) {
			return false
		}
		c.byAge.Remove(e.age)
		return true
	})
	if len(kept) == 0 {
		delete(c.byName, name)
	} else {
		c.byName[name] = kept
	}
}

// A recent map remembers each key for at least its period, unless more than
// its capacity arrive in that time. It forgets a whole generation at once, so
// it needs no timer and no work for each key. The caller locks it.
type recent[K comparable, V any] struct {
	period     time.Duration
	capacity   int
	young, old map[K]V
	born       time.Time // of young
}

func (r *recent[K, V]) get(k K, now time.Time) (V, bool) {
	r.age(now)
	v, ok := r.young[k]
	if !ok {
		v, ok = r.old[k]
	}
	return v, ok
}

func (r *recent[K, V]) put(k K, v V, now time.Time) {
	r.age(now)
	r.young[k] = v
}

func (r *recent[K, V]) age(now time.Time) {
	age := now.Sub(r.born)
	if age < r.period && len(r.young) < r.capacity {
		return
	}
	r.young, r.old, r.born = make(map[K]V), r.young, now
	if age >= 2*r.period {
		r.old = nil
	}
}

// A queue carries items from the engine, which never waits, to one reader.
// It takes memory only while the reader is behind; when full it drops items.
type queue[T any] struct {
	ready chan struct{} // holds a token if there may be items

	mu       sync.Mutex
	capacity int
	items    []T
	overrun  bool
}

func newQueue[T any](capacity int) *queue[T] {
	return &queue[T]{ready: make(chan struct{}, 1), capacity: capacity}
}

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	if len(q.items) < q.capacity {
		q.items = append(q.items, item)
	} else {
		q.overrun = true
	}
	q.mu.Unlock()
	select {
	case q.ready <- struct{}{}:
	default:
	}
}

// close drops the items, and all that come later.
func (q *queue[T]) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items, q.capacity = nil, 0
}

// take empties the queue, and reports whether anything was dropped.
func (q *queue[T]) take() (items []T, overrun bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	items, overrun = q.items, q.overrun
	q.items, q.overrun = nil, false
	return items, overrun
}

// follow yields items as they come, and ErrOverrun where some are missing,
// until ctx ends or the engine, whose life it is given, stops.
func (q *queue[T]) follow(ctx, life context.Context, yield func(T, error) bool) {
	var none T
	for {
		select {
		case <-ctx.Done():
			return
		case <-life.Done():
			yield(none, ErrStopped)
			return
		case <-q.ready:
		}
		items, overrun := q.take()
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
		if overrun && !yield(none, ErrOverrun) {
			return
		}
	}
}
