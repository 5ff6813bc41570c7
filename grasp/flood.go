package grasp

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

const (
	maxFlooded      = 4096    // cached values
	maxFloodIDs     = 200_000 // remembered in one generation
	maxWatchBacklog = 16_384
)

// An Announcement is a value to flood. Receivers keep one value for each name
// and Locator, which may be zero.
type Announcement struct {
	Objective
	Value   any
	Locator Locator
}

// Flooded is a value that a node has flooded.
type Flooded struct {
	Name      string
	Value     Value
	Locator   Locator
	Initiator netip.Addr
	Link      Link      // that it came in on; zero if this node sent it
	Expires   time.Time // zero: never
}

type floodState struct {
	mu       sync.Mutex
	values   cache[Flooded]
	watchers map[string][]*queue[Flooded]
	seen     recent[uint64, struct{}] // hashes of session ids, which are smaller than the ids
	seed     maphash.Seed
	limit    relayLimit
}

func (f *floodState) init(rate int) {
	f.values.capacity = maxFlooded
	f.watchers = make(map[string][]*queue[Flooded])
	f.seen = recent[uint64, struct{}]{period: 2 * wire.DefaultTimeout, capacity: maxFloodIDs} // RFC 8990 §2.5.6.2
	f.seed = maphash.MakeSeed()
	f.limit = newRelayLimit(rate)
}

// Flood sends values to every node within the first one's LoopCount, this node
// included, where they last for ttl, or for ever if it is zero. They must fit
// one multicast together. A node that is away misses them, so repeat a flood
// from time to time.
func (e *Engine) Flood(ttl time.Duration, values ...Announcement) error {
	if len(values) == 0 {
		return errors.New("flood: need a value")
	}
	if err := e.flood(ttl, values); err != nil {
		return fmt.Errorf("flood %q: %w", values[0].Name, err)
	}
	return nil
}

func (e *Engine) flood(ttl time.Duration, values []Announcement) error {
	if e.life.Err() != nil {
		return ErrStopped
	}
	if err := wire.CheckDuration(ttl); err != nil {
		return fmt.Errorf("ttl: %w", err)
	}
	m := wire.Message{Type: wire.Flood, Session: rand.Uint32(), Initiator: e.initiator(), TTL: ttl}
	for _, a := range values {
		if err := a.check(); err != nil {
			return err
		}
		value, err := encode(a.Value)
		if err != nil {
			return err
		}
		if e.dull {
			a.LoopCount = 1
		}
		m.Flooded = append(m.Flooded, wire.Tagged{Objective: a.option(wire.FlagSynchronization, slices.Clone(value)), Locator: a.Locator})
	}
	f, now := &e.floods, time.Now()
	f.mu.Lock()
	for !f.firstSight(&m, now) { // or every relay would drop it as a repeat
		m.Session = rand.Uint32()
	}
	f.mu.Unlock()
	if err := e.multicast(m.Append(make([]byte, 0, 128)), 0); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.deliver(neighbour{}, &m, now)
	return nil
}

func (e *Engine) handleFlood(from neighbour, m wire.Message) {
	hops := &m.Flooded[0].Objective.LoopCount
	if *hops == 0 || *hops != 1 && (e.dull || m.Initiator.IsLinkLocalUnicast()) { // RFC 8990 §2.5.6.2
		return
	}
	f, now := &e.floods, time.Now()
	f.mu.Lock()
	if e.dull {
		m.Flooded = slices.DeleteFunc(m.Flooded, func(t wire.Tagged) bool { return f.watchers[t.Objective.Name] == nil })
	}
	first := f.firstSight(&m, now)
	if first {
		f.deliver(from, &m, now)
	}
	relay := first && *hops > 1 && !e.dull && e.mayRelay(&f.limit, from.link, now)
	f.mu.Unlock()
	if relay && e.hasOtherLink(from.link) {
		*hops--
		e.relay(&m, from.link)
	}
}

func (f *floodState) firstSight(m *wire.Message, now time.Time) bool {
	key := maphash.Comparable(f.seed, sessionOf(m))
	if _, seen := f.seen.get(key, now); seen {
		return false
	}
	f.seen.put(key, struct{}{}, now)
	return true
}

func (f *floodState) deliver(from neighbour, m *wire.Message, now time.Time) {
	for _, t := range m.Flooded {
		v := Flooded{Name: t.Objective.Name, Value: t.Objective.Value, Locator: t.Locator, Initiator: m.Initiator, Link: from.link}
		if from.link != 0 {
			v.Locator = from.scope(t.Locator)
		}
		if m.TTL > 0 {
			v.Expires = now.Add(m.TTL)
		}
		f.values.put(v.Name, v.Locator, v.Expires, v)
		for _, w := range f.watchers[v.Name] {
			w.push(v)
		}
	}
}

// Floods returns the flooded values of an objective that have not expired.
// The caller does not change their bytes.
func (e *Engine) Floods(name string) []Flooded {
	e.floods.mu.Lock()
	defer e.floods.mu.Unlock()
	var all []Flooded
	for _, c := range e.floods.values.live(name, time.Now()) {
		all = append(all, c.value)
	}
	return all
}

// latest returns the value that came last, or nil if none is held.
func (f *floodState) latest(name string) Value {
	f.mu.Lock()
	defer f.mu.Unlock()
	if c := f.values.newest(name, time.Now()); c != nil && len(c.value.Value) > 0 {
		return c.value.Value
	}
	return nil
}

// ExpireFlood drops a flooded value from this node's cache.
func (e *Engine) ExpireFlood(name string, l Locator) {
	e.floods.mu.Lock()
	defer e.floods.mu.Unlock()
	e.floods.values.remove(name, func(c *entry[Flooded]) bool { return c.locator == l })
}

// Watch yields what [Engine.Floods] returns, and then each flood of the
// objective as it arrives, until ctx ends. A loop that falls far behind gets
// [ErrOverrun], and may go on.
func (e *Engine) Watch(ctx context.Context, name string) iter.Seq2[Flooded, error] {
	return func(yield func(Flooded, error) bool) {
		f, w := &e.floods, newQueue[Flooded](maxWatchBacklog)
		f.mu.Lock()
		for _, c := range f.values.live(name, time.Now()) {
			w.push(c.value)
		}
		f.watchers[name] = append(f.watchers[name], w)
		f.mu.Unlock()
		defer f.unwatch(name, w)
		w.follow(ctx, e.life, yield)
	}
}

func (f *floodState) unwatch(name string, w *queue[Flooded]) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watchers[name] = slices.DeleteFunc(f.watchers[name], func(other *queue[Flooded]) bool { return other == w })
	if len(f.watchers[name]) == 0 {
		delete(f.watchers, name)
	}
}
