// Package budget counts work against named limits on rate and concurrency
// (ICON CTL-3).
package budget

import (
	"maps"
	"slices"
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

func (l Limit) period() time.Duration { return time.Duration(float64(time.Second) / l.Rate) }

// A Book records what has been spent. Its zero value is empty, and it is safe
// for concurrent use. It forgets what no longer holds anything back. Its fields
// are exported only so that it can be stored.
type Book struct {
	mu    sync.Mutex
	Next  map[string]time.Time `json:"next,omitempty"`  // when each rate allows its next write
	Seats map[string]seat      `json:"seats,omitempty"` // by run
}

// A seat lapses unless it is renewed, so that a dead run frees it.
type seat struct {
	Limits map[string]bool `json:"limits"`
	Until  time.Time       `json:"until"`
}

// maxRates bounds what a node that invents limits can make a book remember. Those
// that reach furthest into the future are forgotten.
const maxRates = 4096

// Spend counts one write against every limit, or against none: then it returns
// the limit that is furthest from allowing it, and how long that will take.
func (b *Book) Spend(limits []Limit, now time.Time) (full Limit, wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.Next, func(_ string, next time.Time) bool { return !next.After(now) })
	for _, l := range limits {
		// More than a whole period is left only if the clock was set back, or the rate raised.
		if left := b.Next[l.Name].Sub(now); l.Rate > 0 && left > wait && left <= l.period() {
			full, wait = l, left
		}
	}
	if wait > 0 {
		return full, wait
	}
	if b.Next == nil {
		b.Next = map[string]time.Time{}
	}
	for _, l := range limits {
		if l.Rate > 0 {
			b.Next[l.Name] = now.Add(l.period())
		}
	}
	if len(b.Next) > maxRates {
		byTime := slices.SortedFunc(maps.Keys(b.Next), func(x, y string) int { return b.Next[x].Compare(b.Next[y]) })
		for _, name := range byTime[maxRates:] {
			delete(b.Next, name)
		}
	}
	return Limit{}, 0
}

// Enter gives a run a seat under every limit until a time, or returns a limit
// that has none left. Entering again renews the seat.
func (b *Book) Enter(run string, limits []Limit, now, until time.Time) (full Limit, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.Seats, func(_ string, s seat) bool { return !s.Until.After(now) })
	taken := seat{Limits: map[string]bool{}, Until: until}
	for _, l := range limits {
		if l.Tasks == 0 {
			continue
		}
		if !b.Seats[run].Limits[l.Name] && b.seated(l.Name) >= l.Tasks {
			return l, false
		}
		taken.Limits[l.Name] = true
	}
	if b.Seats == nil {
		b.Seats = map[string]seat{}
	}
	b.Seats[run] = taken
	return Limit{}, true
}

func (b *Book) seated(limit string) (n int) {
	for _, s := range b.Seats {
		if s.Limits[limit] {
			n++
		}
	}
	return n
}

// Leave frees a run's seat.
func (b *Book) Leave(run string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.Seats, run)
}
