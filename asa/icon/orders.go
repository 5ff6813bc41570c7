package icon

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// MaxOrders is how many orders a node remembers. The oldest spent one makes room.
const MaxOrders = 10_000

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
}

func (g *Gate) loadOrders(ctx context.Context) error {
	g.orders = &orders{byKey: map[string]*order{}, live: map[Target][]*order{}, changed: make(chan struct{})}
	stored, err := selectAll(ctx, g.config.DB, scanJSON[*order], `SELECT body FROM icon_orders ORDER BY rowid`)
	for _, o := range stored {
		_, _, failed := g.orders.add(o)
		err = errors.Join(err, failed)
	}
	return err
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
		return known, "", nil
	}
	if len(s.history) >= MaxOrders {
		if i := slices.IndexFunc(s.history, s.spent); i >= 0 {
			forgot = s.history[i].key()
			s.drop(s.history[i])
		} else if !o.Order.All && o.Signed.Command != Resume {
			return nil, "", rpc.Errorf(rpc.Conflict, "%d orders are in force: resume some, or stop the whole domain", MaxOrders)
		}
	}
	s.byKey[o.key()], s.history = o, append(s.history, o)
	live := s.live[o.target()]
	lifted := slices.ContainsFunc(live, func(other *order) bool { return other.lifts(o) })
	if !lifted && (o.mode() != Running || o.Signed.Command == Resume) {
		s.live[o.target()] = append(slices.DeleteFunc(live, o.lifts), o)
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

func (s *orders) spent(o *order) bool {
	return o.final() || !slices.Contains(s.live[o.target()], o) || o.Signed.Command == Resume && !o.target().wide()
}

func (s *orders) drop(o *order) {
	same := func(other *order) bool { return other == o }
	delete(s.byKey, o.key())
	s.history = slices.DeleteFunc(s.history, same)
	if s.live[o.target()] = slices.DeleteFunc(s.live[o.target()], same); len(s.live[o.target()]) == 0 {
		delete(s.live, o.target())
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
			if o.mode() != Running && applies(o) {
				hold = stricter(hold, o)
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

// patienceWithDisk is how long an order's answer waits for the order to be stored.
const patienceWithDisk = 100 * time.Millisecond

// save stores an order that is in force already. A disk that is slow or full
// does not hold the answer back; the returned note then says so.
func (g *Gate) save(o *order, forgot string) (note string) {
	g.orders.mu.RLock()
	record := *o
	g.orders.mu.RUnlock()
	stored := make(chan error, 1)
	g.later(func() {
		stored <- g.config.DB.Write(context.Background(), func(tx *store.Tx) error {
			_, err := tx.Exec(`DELETE FROM icon_orders WHERE key = ?`, forgot)
			e := eventlog.Event{Kind: KindOrderAccepted, Task: o.Order.Task, Actor: o.By.Name, Object: o.Order.String()}
			logged := record
			logged.Signed.Proof = nil // it holds the order's words where redaction cannot see them
			return errors.Join(err, execJSON(tx, `REPLACE INTO icon_orders (body, key) VALUES (?, ?)`, record, o.key()), g.config.Log.Append(tx, e, logged))
		})
	})
	select {
	case err := <-stored:
		if err != nil {
			return "in force, but a restart would lose it: " + err.Error()
		}
		return ""
	case <-time.After(patienceWithDisk):
		return "in force, and still being stored"
	}
}
