package grasp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

const (
	maxResponders  = 4096 // in the cache, and from one discovery
	maxLocatorSize = 512  // of an FQDN or URI
	maxRelayed     = 8192 // discoveries whose responses can still be passed back
)

// Found is a responder that discovery has found.
type Found struct {
	Locator  Locator
	Link     Link      // that it was learnt on; zero if it is this node, or was asked directly
	Expires  time.Time // when it leaves the cache
	Diverted bool      // a relay answered for it from a cache, so it may have gone since
}

type discoveryState struct {
	mu      sync.Mutex
	known   cache[responder]
	own     map[uint32]*search // by session id
	relayed recent[sessionID, relayedDiscovery]
	limit   relayLimit
}

// A responder that is gone stays in the cache, so that a relay which still
// knows it cannot bring it back. Only its own answer does.
type responder struct {
	link     Link
	diverted bool
	gone     bool
}

func (d *discoveryState) init(rate int) {
	d.known.capacity = maxResponders
	d.own = make(map[uint32]*search)
	// No initiator waits longer than 100 ms for each of 255 hops.
	d.relayed = recent[sessionID, relayedDiscovery]{period: 30 * time.Second, capacity: maxRelayed}
	d.limit = newRelayLimit(rate)
}

// Discover yields each responder for an objective once, as soon as it is
// known: this node, then the cache, then the answers from the network. It ends
// when the loop does, or at the objective's DiscoveryTimeout or the context's
// deadline. To find nothing is not an error.
func (e *Engine) Discover(ctx context.Context, o Objective) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		seen := make(map[Locator]bool)
		err := e.discover(ctx, &o, o.option(0, nil), func(a answer) bool {
			known := seen[a.Locator]
			seen[a.Locator] = true
			return known || yield(a.Found, nil)
		})
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			yield(Found{}, fmt.Errorf("discover %q: %w", o.Name, err))
		}
	}
}

// DiscoverAt is like Discover, but asks one node by unicast (RFC 8990 §2.5.4.2),
// which answers for itself and for the nodes that it can relay to.
func (e *Engine) DiscoverAt(ctx context.Context, o Objective, node Locator) iter.Seq2[Found, error] {
	return func(yield func(Found, error) bool) {
		if err := e.discoverAt(ctx, &o, node, yield); err != nil {
			yield(Found{}, fmt.Errorf("discover %q at %v: %w", o.Name, node, err))
		}
	}
}

func (e *Engine) discoverAt(ctx context.Context, o *Objective, node Locator, yield func(Found, error) bool) error {
	o.OwnStream = true
	s, err := e.dial(ctx, o, node)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.send(ctx, wire.Message{Type: wire.Discovery, Initiator: e.initiator(), Objective: o.option(0, nil)}); err != nil {
		return err
	}
	s.restartTimer(o.discoveryTimeout())
	seen := make(map[Locator]bool)
	for len(seen) < maxResponders {
		m, err := s.receive(ctx)
		if errors.Is(err, errHungUp) || errors.Is(err, ErrTimeout) || errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		e.discoveries.mu.Lock()
		found, _ := e.discoveries.learn(o.Name, neighbour{addr: s.peer}, &m, time.Now())
		e.discoveries.mu.Unlock()
		for _, f := range found {
			if !seen[f.Locator] && !yield(f, nil) {
				return nil
			}
			seen[f.Locator] = true
		}
	}
	return nil
}

// Cached returns the responders that earlier discoveries found and that have
// neither expired nor failed. It sends nothing.
func (e *Engine) Cached(name string) []Found {
	e.discoveries.mu.Lock()
	defer e.discoveries.mu.Unlock()
	return e.discoveries.cached(name, time.Now())
}

func (d *discoveryState) cached(name string, now time.Time) []Found {
	var found []Found
	for _, c := range d.known.live(name, now) {
		if !c.value.gone {
			found = append(found, Found{Locator: c.locator, Link: c.value.link, Expires: c.expires, Diverted: c.value.diverted})
		}
	}
	return found
}

// Flush drops the cached responders that have no more than minTTL left, or
// all of them if it is zero (RFC 8991 §2.3.4).
func (e *Engine) Flush(name string, minTTL time.Duration) {
	e.discoveries.mu.Lock()
	defer e.discoveries.mu.Unlock()
	e.discoveries.known.remove(name, func(c *entry[responder]) bool {
		return !c.value.gone && (minTTL == 0 || time.Until(c.expires) <= minTTL)
	})
}

// Forget stops offering a responder until it answers a discovery itself. The
// engine does this when a request to it fails; call it when a connection of
// your own does.
func (e *Engine) Forget(name string, l Locator) {
	d := &e.discoveries
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.known.find(name, l); c != nil {
		c.value.gone = true
		c.expires = later(c.expires, time.Now().Add(wire.DefaultTimeout))
	}
}

// learn caches a response. It returns the responders in it that are not known
// to be gone, and those of them that were not cached before.
func (d *discoveryState) learn(name string, from neighbour, m *wire.Message, now time.Time) (found, news []Found) {
	expires := now.Add(cmp.Or(m.TTL, 10*wire.DefaultTimeout)) // RFC 8990 §2.8.5
	for _, l := range m.Locators {
		if m.Divert && !divertible(l) {
			continue
		}
		f := Found{Locator: from.scope(l), Link: from.link, Expires: expires, Diverted: m.Divert}
		c := d.known.find(name, f.Locator)
		switch {
		case !m.Divert || c == nil || !c.live(now):
			d.known.put(name, f.Locator, expires, responder{link: from.link, diverted: m.Divert})
			news = append(news, f)
		case c.value.gone:
			c.expires = later(c.expires, expires)
			continue
		}
		found = append(found, f)
	}
	return found, news
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// An answer is a responder, or in rapid mode what it said.
type answer struct {
	Found
	value   Value        // a rapid synchronization
	session *session     // a rapid negotiation,
	first   wire.Message // and its first message
}

// A search is one call's discovery. Each round has a session id of its own.
type search struct {
	name    string
	answers *queue[answer]
	ids     []uint32
	rapid   wire.Flags // what its first round asked for, beyond discovery
}

// discover calls each for every responder until that returns false: once if a
// cache names it, and once when it answers itself, which shows that it is back
// if it had failed. The question goes out only in the first round, so that no
// responder acts on it twice.
func (e *Engine) discover(ctx context.Context, o *Objective, question wire.Objective, each func(answer) bool) error {
	if err := o.check(); err != nil {
		return err
	}
	known := e.alreadyKnown(o)
	for _, f := range known {
		if !each(answer{Found: f}) {
			return nil
		}
	}
	hasAnswered := make(map[Locator]bool) // false for those that only a cache has named
	for _, f := range known {
		hasAnswered[f.Locator] = false
	}

	s := &search{name: o.Name, answers: newQueue[answer](maxResponders), rapid: question.Flags &^ wire.FlagDiscovery}
	defer e.discoveries.end(s)
	// Multicasts on a bare network get lost, and a graspy relay answers only
	// from its cache, so each one on the path takes one more round.
	pause := 250 * time.Millisecond
	if e.bare != nil {
		pause = 40 * time.Millisecond
	}
	round, end := time.NewTimer(pause), time.NewTimer(o.discoveryTimeout())
	defer round.Stop()
	defer end.Stop()
	if err := e.ask(s, question); err != nil {
		return err
	}
	for last := false; !last; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
			return ErrStopped
		case <-end.C:
			last = true
		case <-round.C:
			pause *= 2
			round.Reset(pause)
			_ = e.ask(s, o.option(0, nil)) // no larger than the first round, which went out
		case <-s.answers.ready:
			if e.bare == nil {
				round.Stop()
			}
		}
		if !s.deliver(hasAnswered, each) {
			break
		}
	}
	return nil
}

func (e *Engine) alreadyKnown(o *Objective) []Found {
	var found []Found
	if r := e.services.find(o.Name); r != nil {
		for _, l := range e.locators(&r.service, 0) {
			found = append(found, Found{Locator: l, Expires: time.Now().Add(r.service.ttl())})
		}
	}
	if o.loopCount() == 1 { // the cache does not know what is on the link
		return found
	}
	return append(found, e.Cached(o.Name)...)
}

// deliver hands over the answers that have come, and reports whether to go on.
func (s *search) deliver(hasAnswered map[Locator]bool, each func(answer) bool) bool {
	answers, _ := s.answers.take()
	for i, a := range answers {
		answered, named := hasAnswered[a.Locator]
		if answered || named && a.Diverted || len(hasAnswered) >= maxResponders {
			a.discard()
			continue
		}
		if hasAnswered[a.Locator] = !a.Diverted; !each(a) {
			for _, a := range answers[i+1:] {
				a.discard()
			}
			return false
		}
	}
	return true
}

func (a *answer) discard() {
	if a.session != nil {
		a.session.close()
	}
}

// ask sends one round. A link that is down or full is left to the next round.
func (e *Engine) ask(s *search, question wire.Objective) error {
	if e.dull {
		question.LoopCount = 1
	}
	m := wire.Message{Type: wire.Discovery, Initiator: e.initiator(), Objective: question}
	d := &e.discoveries
	d.mu.Lock()
	for m.Session = rand.Uint32(); d.own[m.Session] != nil; {
		m.Session = rand.Uint32()
	}
	d.own[m.Session] = s
	s.ids = append(s.ids, m.Session)
	// Late responses still go into the cache, and the discovery is not relayed
	// if it comes round again.
	d.relayed.put(sessionOf(&m), relayedDiscovery{name: s.name, own: true}, time.Now())
	d.mu.Unlock()
	if err := e.multicast(m.Append(nil), 0); errors.Is(err, ErrTooLarge) {
		return err
	}
	return nil
}

func (d *discoveryState) end(s *search) {
	d.mu.Lock()
	for _, id := range s.ids {
		delete(d.own, id)
	}
	d.mu.Unlock()
	left, _ := s.answers.take()
	for _, a := range left {
		a.discard()
	}
}
