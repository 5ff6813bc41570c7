// Package budget counts work against named limits on rate and concurrency
// (ICON CTL-3).
package budget

import (
	"maps"
	"sync"
	"time"
)

// A Limit is a budget that all work naming it shares.
type Limit struct {
	// Name is shown to whoever must wait, as in "operator alice".
	Name string `json:"name"`
	// Rate is the most writes a second, evenly spaced. Zero is no limit.
	Rate float64 `json:"rate,omitzero,string"`
	// Tasks is the most plans that run at once. Zero is no limit.
	Tasks int `json:"tasks,omitzero"`
}

// A Book records what has been spent. Its zero value is empty, and it is safe
// for concurrent use. It forgets what no longer holds anything back.
type Book struct {
	mu    sync.Mutex
	next  map[string]time.Time // when each rate allows its next write
	seats map[string]seat      // by run
}

// A seat lapses unless it is renewed, so that a dead run frees it.
type seat struct {
	limits map[string]bool
	until  time.Time
}

// Spend counts one write against every limit, or against none: then it returns
// the limit that is furthest from allowing it, and how long that will take.
func (b *Book) Spend(limits []Limit, now time.Time) (full Limit, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.next, func(_ string, next time.Time) bool { return !next.After(now) })
	for _, l := range limits {
		if next, ok := b.next[l.Name]; ok && l.Rate > 0 && next.Sub(now) > wait {
			full, wait = l, next.Sub(now)
		}
	}
	if wait > 0 {
		return full, wait
	}
	if b.next == nil {
		b.next = map[string]time.Time{}
	}
	for _, l := range limits {
		if l.Rate > 0 {
			b.next[l.Name] = now.Add(time.Duration(float64(time.Second) / l.Rate))
		}
	}
	return Limit{}, 0
}

// Enter gives a run a seat under every limit until a time, or returns a limit
// that has none left. Entering again renews the seat.
func (b *Book) Enter(run string, limits []Limit, now, until time.Time) (full Limit, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.seats, func(_ string, s seat) bool { return !s.until.After(now) })
	taken := seat{limits: map[string]bool{}, until: until}
	for _, l := range limits {
		if l.Tasks == 0 {
			continue
		}
		if !b.seats[run].limits[l.Name] && b.seated(l.Name) >= l.Tasks {
			return l, false
		}
		taken.limits[l.Name] = true
	}
	if b.seats == nil {
		b.seats = map[string]seat{}
	}
	b.seats[run] = taken
	return Limit{}, true
}

func (b *Book) seated(limit string) (n int) {
	for _, s := range b.seats {
		if s.limits[limit] {
			n++
		}
	}
	return n
}

// Leave frees a run's seat.
func (b *Book) Leave(run string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.seats, run)
}
