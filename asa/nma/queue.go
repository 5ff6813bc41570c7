package nma

import (
	"context"
	"slices"
	"sort"
	"sync"
)

// queue shares out the agent's attention: highest priority first, and within
// one priority in order of arrival.
type queue struct {
	mu      sync.Mutex
	free    int
	waiting []waiter
}

type waiter struct {
	priority uint8
	turn     chan struct{}
}

// enter waits for a turn. Calling leave again does nothing.
func (q *queue) enter(ctx context.Context, priority uint8) (leave func(), err error) {
	leave = sync.OnceFunc(q.pass)
	q.mu.Lock()
	if q.free > 0 {
		q.free--
		q.mu.Unlock()
		return leave, nil
	}
	w := waiter{priority, make(chan struct{})}
	place := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].priority < priority })
	q.waiting = slices.Insert(q.waiting, place, w)
	q.mu.Unlock()

	select {
	case <-w.turn:
		return leave, nil
	case <-ctx.Done():
	}
	q.mu.Lock()
	if place = slices.Index(q.waiting, w); place >= 0 {
		q.waiting = slices.Delete(q.waiting, place, place+1)
	}
	q.mu.Unlock()
	if place < 0 { // the turn came just then
		leave()
	}
	return nil, context.Cause(ctx)
}

func (q *queue) pass() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.free++
		return
	}
	close(q.waiting[0].turn)
	q.waiting = q.waiting[1:]
}
