// Package lock is one node's table of locks on its configuration (ICON CTL-10,
// CTL-12). A lock has an owner, a scope, an expiry and a fencing token, and a
// higher rank takes it from a lower.
//
// The table does no I/O, reads no clock and is not safe for concurrent use.
package lock

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Everything is the scope that covers a whole node.
const Everything = "*"

// Max is how many locks a table holds, counting those that lapsed unreleased.
const Max = 1024

// Errors of a [Table].
var (
	ErrNotHeld = errors.New("the lock is not held")
	ErrFull    = fmt.Errorf("the node already holds %d locks", Max)
)

// A Lock keeps others from changing the objects in its scope.
type Lock struct {
	// ID tells locks apart. Acquiring the same ID again replaces the lock.
	ID    string `json:"id" yang:"key"`
	Owner string `json:"owner"`
	// Task is the task that holds the lock, if it was not taken by hand.
	Task string `json:"task-id,omitzero"`
	Rank uint8  `json:"rank"`
	// Scope lists objects, or the first words of some: "route" covers
	// "route 10.0.0.0/8".
	Scope   []string  `json:"scope,omitempty"`
	Expires time.Time `json:"expires"`
	Reason  string    `json:"reason,omitzero"`
	// Token is greater than that of every earlier lock.
	Token uint64 `json:"token,string"`
}

// String names the owner, the scope and the expiry.
func (l Lock) String() string {
	owner := l.Owner
	if l.Task != "" {
		owner += " (task " + l.Task + ")"
	}
	scope := strings.Join(l.Scope[:min(len(l.Scope), 3)], ", ")
	if slices.Contains(l.Scope, Everything) {
		scope = "the whole node"
	} else if len(l.Scope) > 3 {
		scope += fmt.Sprintf(" and %d more", len(l.Scope)-3)
	}
	return fmt.Sprintf("%s holds %s until %s", owner, scope, l.Expires.UTC().Format(time.RFC3339))
}

// A ConflictError names the lock that stands in the way.
type ConflictError struct{ Holder Lock }

func (e *ConflictError) Error() string { return e.Holder.String() }

// A LostError tells a former holder who took its lock.
type LostError struct {
	To Lock
	// Expired is set if the lock had run out, and clear if it was preempted.
	Expired bool
}

func (e *LostError) Error() string {
	if e.Expired {
		return "its lock ran out and went to " + e.To.Owner
	}
	return "it was preempted by " + e.To.Owner + ", who ranks higher"
}

// Table holds locks. Its zero value is empty.
type Table struct {
	locks map[string]*held
	token uint64
}

// Clone returns a table that changes to t do not reach.
func (t *Table) Clone() Table {
	clone := Table{locks: make(map[string]*held, len(t.locks)), token: t.token}
	for id, h := range t.locks {
		clone.locks[id] = new(*h)
	}
	return clone
}

// A held lock stays in the table after it expires or is lost, until it is
// released, so that its holder can be told what became of it.
type held struct {
	Lock
	scope map[string]bool
	lost  *LostError
}

func (h *held) live(now time.Time) bool { return h.lost == nil && now.Before(h.Expires) }

func (h *held) covers(object string) bool {
	for !h.scope[object] {
		end := strings.LastIndexByte(object, ' ')
		if end < 0 {
			return h.scope[Everything]
		}
		object = object[:end]
	}
	return true
}

func (h *held) overlaps(other *held) bool {
	return slices.ContainsFunc(other.Scope, h.covers) || slices.ContainsFunc(h.Scope, other.covers)
}

func newHeld(l Lock) *held {
	h := &held{Lock: l, scope: make(map[string]bool, len(l.Scope))}
	for _, object := range l.Scope {
		h.scope[object] = true
	}
	return h
}

// Admits returns the [*ConflictError] or [*LostError] that Acquire would, and
// changes nothing.
func (t *Table) Admits(l Lock, now time.Time, friends ...string) error {
	_, err := t.losers(newHeld(l), now, friends)
	return err
}

// losers returns the locks that want would take.
func (t *Table) losers(want *held, now time.Time, friends []string) (losers []*held, err error) {
	if lost := t.Lost(want.ID); lost != nil {
		return nil, lost
	}
	for _, h := range t.oldestFirst() {
		if h.ID == want.ID || h.lost != nil || h.yieldsTo(friends) || !h.overlaps(want) {
			continue
		}
		if h.live(now) && h.Rank >= want.Rank {
			return nil, &ConflictError{h.Lock}
		}
		losers = append(losers, h)
	}
	return losers, nil
}

// Acquire grants l and returns it with its token, and the live locks of lower
// rank that it took. Locks that one of friends took by hand do not stand in
// its way. The error is a [*ConflictError], a [*LostError] or [ErrFull].
func (t *Table) Acquire(l Lock, now time.Time, friends ...string) (granted Lock, preempted []Lock, err error) {
	want := newHeld(l)
	losers, err := t.losers(want, now, friends)
	if err != nil {
		return Lock{}, nil, err
	}
	if t.locks[l.ID] == nil && !t.makeRoom(now) {
		return Lock{}, nil, ErrFull
	}
	// Counting from the clock keeps tokens rising across a restart.
	t.token = max(t.token+1, uint64(now.UnixNano()))
	want.Token = t.token
	for _, h := range losers {
		if h.live(now) {
			preempted = append(preempted, h.Lock)
		}
		h.lost = &LostError{To: want.Lock, Expired: !h.live(now)}
	}
	t.locks[l.ID] = want
	return want.Lock, preempted, nil
}

func (h *held) yieldsTo(friends []string) bool {
	return h.Task == "" && slices.Contains(friends, h.Owner)
}

func (t *Table) oldestFirst() []*held {
	return slices.SortedFunc(maps.Values(t.locks), func(a, b *held) int { return cmp.Compare(a.Token, b.Token) })
}

func (t *Table) makeRoom(now time.Time) bool {
	if t.locks == nil {
		t.locks = map[string]*held{}
	}
	if len(t.locks) < Max {
		return true
	}
	for _, h := range t.oldestFirst() {
		if !h.live(now) {
			delete(t.locks, h.ID)
			return true
		}
	}
	return false
}

// Renew extends a lock, and is the check to make before each write. A lock
// that ran out can be renewed as long as nobody has taken any of its scope.
// The error is [ErrNotHeld] or a [*LostError].
func (t *Table) Renew(id string, token uint64, until time.Time) error {
	h := t.locks[id]
	switch {
	case h == nil || h.Token != token:
		return ErrNotHeld
	case h.lost != nil:
		return h.lost
	}
	h.Expires = until
	return nil
}

// Lost returns what became of a lock that was taken from its holder, or nil.
func (t *Table) Lost(id string) *LostError {
	if h := t.locks[id]; h != nil {
		return h.lost
	}
	return nil
}

// Release forgets a lock.
func (t *Table) Release(id string) { delete(t.locks, id) }

// Covering returns the live locks on an object, oldest first.
func (t *Table) Covering(object string, now time.Time) []Lock {
	return t.list(func(h *held) bool { return h.live(now) && h.covers(object) })
}

// Live returns the live locks, oldest first.
func (t *Table) Live(now time.Time) []Lock {
	return t.list(func(h *held) bool { return h.live(now) })
}

func (t *Table) list(keep func(*held) bool) []Lock {
	var locks []Lock
	for _, h := range t.oldestFirst() {
		if keep(h) {
			locks = append(locks, h.Lock)
		}
	}
	return locks
}
