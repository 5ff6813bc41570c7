package icon

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxOrders is how many orders a node remembers. The oldest spent one makes room.
const maxOrders = 10_000

// orders is the orders that a node knows. What is in force depends only on
// which those are, not on when they came, so nodes agree by exchanging them.
type orders struct {
	mu      sync.RWMutex
	byKey   map[string]*order
	history []*order // oldest first
	// live holds the stops in force, and the latest resumes, which a stop that
	// arrives late may yet meet.
	live map[Target][]*order
	// expected holds the corrections that have yet to reach their tasks.
	expected []*order
	changed  chan struct{} // closed and replaced by each new order
	shelved  bool          // some are on disk only
}

func newOrders() *orders {
	return &orders{byKey: map[string]*order{}, live: map[Target][]*order{}, changed: make(chan struct{})}
}

// add puts o in force and returns it, or returns the earlier order that it
// repeats. It also returns the key of an order that it forgot to make room.
func (s *orders) add(o *order) (known *order, forgot string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byKey[o.key()]; known != nil {
		if known.conflicts(o) {
			return nil, "", errReused(o)
		}
		known.added = time.Now()
		return known, "", nil
	}
	if len(s.history) >= maxOrders {
		if i := slices.IndexFunc(s.history, (*order).spent); i >= 0 {
			forgot = s.history[i].key()
			s.drop(s.history[i])
		} else if !o.Order.All && o.Signed.Command != Resume {
			return nil, "", rpc.Errorf(rpc.Conflict, "%d orders are in force: resume some, or stop the whole domain", maxOrders)
		}
	}
	s.byKey[o.key()], s.history, o.added = o, append(s.history, o), time.Now()
	o.holds = slices.Index(Running.Values(), o.mode())
	lifted := slices.ContainsFunc(s.live[o.target()], func(other *order) bool { return other.lifts(o) })
	if !lifted && (o.mode() != Running || o.Signed.Command == Resume) {
		s.unlist(o.target(), o.lifts)
		s.live[o.target()], o.live = append(s.live[o.target()], o), true
	}
	s.signal()
	return o, forgot, nil
}

func (s *orders) signal() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// wake has whatever waits look again.
func (s *orders) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signal()
}

func (s *orders) drop(some ...*order) {
	for _, o := range some {
		if s.byKey[o.key()] == o {
			delete(s.byKey, o.key())
		}
		s.unlist(o.target(), func(other *order) bool { return other == o })
	}
	s.history = slices.DeleteFunc(s.history, func(o *order) bool { return s.byKey[o.key()] != o })
}

// unlist takes some of a target's orders out of the live ones.
func (s *orders) unlist(t Target, which func(*order) bool) {
	s.live[t] = slices.DeleteFunc(s.live[t], func(o *order) bool {
		o.live = !which(o)
		return !o.live
	})
	if len(s.live[t]) == 0 {
		delete(s.live, t)
	}
}

// forget treats an order as never given.
func (s *orders) forget(o *order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(o)
	s.signal()
}

func (s *orders) find(key string) *order {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byKey[key]
}

// follow moves a new stop past every resume of its target that this node has seen.
func (s *orders) follow(o *order) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, earlier := range s.live[o.target()] {
		if o.mode() != Running && earlier.Signed.Command == Resume && earlier.lifts(o) {
			o.Signed.Time = earlier.Signed.Time.Add(time.Nanosecond)
		}
	}
}

// changes returns a channel that is closed at the next order.
func (s *orders) changes() <-chan struct{} {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.changed
}

func (s *orders) strictest(targets []Target, applies func(*order) bool) (hold *order) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, target := range targets {
		for _, o := range s.live[target] {
			if o.holds > 0 && (hold == nil || o.holds > hold.holds) && applies(o) {
				hold = o
			}
		}
	}
	return hold
}

// holding returns the strictest order in force on a task, or nil.
func (s *orders) holding(t Task, writing bool) *order {
	return s.strictest(t.targets(), func(o *order) bool { return o.binds(t, writing) })
}

// binds reports whether an order whose target picks a task does hold it.
func (o *order) binds(t Task, writing bool) bool {
	// Whoever has stopped everything can still ask what is going on, and a
	// context that was undone is open for new work.
	looking := !writing && t.Requester.Kind == pki.Person && (o.Order.All || o.Order.Touching != "")
	exempt := t.Created.After(o.Received) && (looking || o.Order.Context != "")
	return o.sees(t.Tenant) && !exempt
}

// above returns the error for an order on a task that came from a higher rank than r, or nil.
func (s *orders) above(r rank, t Task) error {
	return s.strictest(t.targets(), func(o *order) bool { return rankOf(o.By) > r && o.binds(t, true) }).refusal()
}

// hold returns the error for the strictest order in force on a task, or nil.
func (s *orders) hold(t Task, writing bool) error {
	if err := s.holding(t, writing).refusal(); err != nil || !writing {
		return err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := slices.IndexFunc(s.expected, func(o *order) bool { return o.concerns(t) }); i >= 0 {
		return refuse(CodePaused, "%s has corrected %s", s.expected[i].By.Name, s.expected[i].Order.Target)
	}
	return nil
}

// expect holds back the writes of the tasks that a correction is for, until done is called.
func (s *orders) expect(o *order) (done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expected = append(s.expected, o)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expected = slices.DeleteFunc(s.expected, func(other *order) bool { return other == o })
		s.signal()
	}
}

func (s *orders) mode(t Task) Mode { return modeOf(s.holding(t, true)) }

func (s *orders) killed(t Task) error {
	if err := s.hold(t, true); Code(err) == CodeKilled {
		return err
	}
	return nil
}

// await waits while a task is paused, and returns the error for any other hold.
func (s *orders) await(ctx context.Context, t Task) error {
	for {
		changed := s.changes()
		if err := s.hold(t, false); Code(err) != CodePaused {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// list returns the live orders that keep picks, oldest first.
func (s *orders) list(keep func(*order) bool) (picked []*order) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, live := range s.live {
		for _, o := range live {
			if keep(o) {
				picked = append(picked, o)
			}
		}
	}
	slices.SortFunc(picked, func(a, b *order) int { return a.Signed.Time.Compare(b.Signed.Time) })
	return picked
}

// standing returns the orders that every node must know.
func (s *orders) standing() []*order { return s.list(func(o *order) bool { return o.target().wide() }) }

// stop notes that o ended some tasks, and returns all that it has.
func (s *orders) stop(o *order, tasks []string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, task := range tasks {
		if !slices.Contains(o.Stopped, task) {
			o.Stopped = append(o.Stopped, task)
		}
	}
	return slices.Clone(o.Stopped)
}

// ender returns an order that has ended a task, or nil.
func (s *orders) ender(task string) *order {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if i := slices.IndexFunc(s.history, func(o *order) bool { return slices.Contains(o.Stopped, task) }); i >= 0 {
		return s.history[i]
	}
	return nil
}

// snapshot returns a copy of an order that nothing changes.
func (s *orders) snapshot(o *order) *order {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return new(*o)
}

// resting returns the spent orders that were added before a time and have no
// unfinished task left to end. Those of one task rest together or not at all,
// since a stop must not stay behind without its resume.
func (s *orders) resting(since time.Time, activities func() []Activity) (resting []*order) {
	s.mu.RLock()
	history := slices.Clone(s.history)
	s.mu.RUnlock()
	busy, active := map[string]bool{}, sync.OnceValue(activities)
	for _, o := range history {
		now := s.snapshot(o)
		ending := func(a Activity) bool {
			return slices.Contains(now.Stopped, a.Task.ID) || o.final() && o.concerns(a.Task)
		}
		if now.spent() && now.added.Before(since) && !slices.ContainsFunc(active(), ending) {
			resting = append(resting, o)
		} else if !o.target().wide() {
			busy[o.target().shelf()] = true
		}
	}
	return slices.DeleteFunc(resting, func(o *order) bool { return busy[o.target().shelf()] })
}

// shelve lets go of orders that are on disk, unless one has been needed meanwhile.
func (s *orders) shelve(resting []*order, since time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shelved = true
	s.drop(slices.DeleteFunc(resting, func(o *order) bool { return !o.added.Before(since) })...)
}

func (s *orders) anyShelved() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.shelved
}
