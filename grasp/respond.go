package grasp

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

// A relayedDiscovery is the way back for a discovery's responses.
type relayedDiscovery struct {
	name string
	from neighbour
	own  bool // this node began it
}

// handleDiscovery answers for this node and from the cache, and relays too.
// RFC 8990 §2.5.4.4 asks for relaying only when there is no answer, but then
// one responder or one old cache would hide every responder behind it.
func (e *Engine) handleDiscovery(from neighbour, m wire.Message) (relayed bool) {
	name, hops := m.Objective.Name, m.Objective.LoopCount
	if hops == 0 || e.dull && hops != 1 || len(name) > maxNameSize {
		return false
	}
	d, now := &e.discoveries, time.Now()
	r := e.services.find(name)
	var cached []Found

	d.mu.Lock()
	_, repeat := d.relayed.get(sessionOf(&m), now)
	if !repeat {
		relayed = hops > 1 && e.hasOtherLink(from.link) && e.mayRelay(&d.limit, from.link, now)
		if relayed || r != nil {
			d.relayed.put(sessionOf(&m), relayedDiscovery{name: name, from: from}, now)
		}
		if relayed {
			cached = d.cached(name, now)
		}
	}
	d.mu.Unlock()
	if repeat {
		return false
	}

	if r != nil {
		e.answerDiscovery(r, from, m)
	}
	// RFC 8990 §2.5.4.3: a responder on the asker's side answers for itself.
	cached = slices.DeleteFunc(cached, func(f Found) bool { return f.Link == from.link && f.Link != 0 })
	e.passBack(from, wire.Message{Session: m.Session, Initiator: m.Initiator, Divert: true}, cached, now)
	if relayed {
		m.Objective.LoopCount--
		if m.Objective.Flags&wire.FlagNegotiation != 0 {
			m.Objective.Value = null // a rapid negotiation cannot continue through a relay
		}
		e.relay(&m, from.link)
	}
	return relayed
}

func (e *Engine) hasOtherLink(than Link) bool {
	links := e.network.Links()
	return len(links) > 1 || len(links) == 1 && links[0] != than
}

func (s *Service) ttl() time.Duration { return cmp.Or(s.TTL, wire.DefaultTimeout) }

func (e *Engine) answerDiscovery(r *Registration, from neighbour, m wire.Message) {
	response := wire.Message{Session: m.Session, Initiator: m.Initiator, TTL: r.service.ttl(), Locators: e.locators(&r.service, from.link)}
	if r.service.Rapid && !e.dull && e.answerRapidly(r, from, m.Objective, response) {
		return
	}
	e.respond(from, response)
}

// handleResponse caches a response, and gives it to whoever asked.
//
// A responder's own answer is passed back as it is, and only what comes from a
// cache is put in O_DIVERT. The initiator can then tell that a responder it
// took for gone is back.
func (e *Engine) handleResponse(from neighbour, m wire.Message) {
	if e.dull && (m.Divert || slices.ContainsFunc(m.Locators, func(l Locator) bool { return !l.Addr.IsLinkLocalUnicast() })) {
		return
	}
	d, now := &e.discoveries, time.Now()
	d.mu.Lock()
	asked, ok := d.relayed.get(sessionOf(&m), now)
	s := d.own[m.Session]
	if !ok && s != nil && m.Initiator == e.initiator() { // a storm has pushed it out
		asked, ok = relayedDiscovery{name: s.name, own: true}, true
	}
	if !ok {
		d.mu.Unlock()
		return
	}
	found, news := d.learn(asked.name, from, &m, now)
	rapid := s != nil && s.rapid == wire.FlagSynchronization
	d.mu.Unlock()

	switch {
	case !asked.own:
		// What was cached already went back with the cache.
		e.passBack(asked.from, m, news, now)
	case s != nil:
		var value Value
		if rapid && m.Objective.Name == s.name && !isNull(m.Objective.Value) {
			value = m.Objective.Value
		}
		for _, f := range found {
			s.answers.push(answer{Found: f, value: value})
		}
	}
}

// passBack responds with other nodes' locators. One ttl serves for them all,
// so it is the shortest.
func (e *Engine) passBack(to neighbour, response wire.Message, found []Found, now time.Time) {
	response.Locators, response.TTL = nil, 0
	for _, f := range found {
		ttl := f.Expires.Sub(now).Truncate(time.Millisecond)
		if ttl > 0 && divertible(f.Locator) {
			response.Locators = append(response.Locators, f.Locator)
			response.TTL = min(ttl, cmp.Or(response.TTL, ttl))
		}
	}
	e.respond(to, response)
}

// divertible reports whether a locator means the same on another link
// (RFC 8990 §2.9.5).
func divertible(l Locator) bool {
	host := l.FQDN
	if _, rest, ok := strings.Cut(l.URI, "://"); ok {
		host, _, _ = strings.Cut(rest, "/")
		host, _, _ = strings.Cut(host, ":")
	}
	return !l.Addr.IsLinkLocalUnicast() && !strings.HasSuffix(strings.ToLower(strings.TrimSuffix(host, ".")), ".local")
}

// respond sends as many responses as the locators need.
func (e *Engine) respond(to neighbour, m wire.Message) {
	if len(m.Locators) == 0 {
		return
	}
	m.Type = wire.Response
	msg := m.Append(make([]byte, 0, 128))
	// graspy stalls on anything longer than 1,200 bytes.
	if all := m.Locators; len(msg) > 1200 && len(all) > 1 {
		m.Locators = all[:len(all)/2]
		e.respond(to, m)
		m.Locators = all[len(all)/2:]
		e.respond(to, m)
		return
	}
	if len(msg) > wire.DefaultMaxSize { // the value must be asked for
		m.Objective = wire.Objective{}
		msg = m.Append(msg[:0])
	}
	if to.direct != nil {
		to.direct.push(msg)
		return
	}
	e.trace(Sent, to.link, to.addr, msg)
	if err := e.network.Respond(to.link, to.addr, msg); err != nil {
		e.log.Debug("did not respond to a GRASP discovery", "to", to.addr, "error", err)
	}
}

// serveDiscovery answers a unicast discovery on its own stream.
func (e *Engine) serveDiscovery(s *session, m wire.Message) {
	responses := newQueue[[]byte](256)
	defer responses.close() // the way back outlasts the stream
	wait := time.Duration(0)
	r := e.services.find(m.Objective.Name)
	if e.handleDiscovery(neighbour{link: e.linkOf(s.stream), addr: s.peer, direct: responses}, m) || r != nil && r.service.Rapid {
		wait = (&Objective{LoopCount: m.Objective.LoopCount}).discoveryTimeout()
	}
	end := time.NewTimer(wait)
	defer end.Stop()
	for last := false; !last; {
		select {
		case <-e.life.Done():
			return
		case <-end.C:
			last = true
		case <-responses.ready:
		}
		batch, _ := responses.take()
		for _, msg := range batch {
			if e.trace(Sent, 0, s.peer, msg); s.write(e.life, msg) != nil {
				return
			}
		}
	}
}

func (e *Engine) linkOf(s Stream) Link {
	if e.bare == nil {
		return 0
	}
	return e.bare.LinkOf(s)
}
