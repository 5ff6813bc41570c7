package grasp

import (
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

// Stats counts what an engine has done since it was made.
type Stats struct {
	// Sent and Received count messages. A multicast counts once for each link that it is offered to.
	Sent, Received map[wire.Type]uint64
	// Malformed counts received messages that were too long or did not parse.
	Malformed uint64
	// Throttled counts discoveries and floods that the rate limit kept from being relayed.
	Throttled uint64
	// Sessions is the number of negotiations and synchronizations under way.
	Sessions int
}

type counters struct {
	sent, received       tally
	malformed, throttled atomic.Uint64
}

// A tally counts messages by type. The last place is that of M_INVALID.
type tally [wire.Flood + 2]atomic.Uint64

// add reads only the type, which follows the head of the message's array.
func (t *tally) add(msg []byte) {
	const oneByteFollows = 0x18 // RFC 8949 §3
	const array = 0x80
	if len(msg) > 0 && msg[0] == array|oneByteFollows {
		msg = msg[1:]
	}
	switch {
	case len(msg) > 1 && wire.Type(msg[1]) <= wire.Flood:
		t[msg[1]].Add(1)
	case len(msg) > 2 && msg[1] == oneByteFollows && wire.Type(msg[2]) == wire.Invalid:
		t[len(t)-1].Add(1)
	}
}

func (t *tally) byType() map[wire.Type]uint64 {
	counts := map[wire.Type]uint64{wire.Invalid: t[len(t)-1].Load()}
	for kind := range wire.Flood + 1 {
		counts[kind] = t[kind].Load()
	}
	return counts
}

// Stats returns the engine's counters.
func (e *Engine) Stats() Stats {
	c := &e.counters
	e.sessions.mu.Lock()
	defer e.sessions.mu.Unlock()
	return Stats{
		Sent: c.sent.byType(), Received: c.received.byType(), Malformed: c.malformed.Load(), Throttled: c.throttled.Load(),
		Sessions: len(e.sessions.dialled) + len(e.sessions.accepted),
	}
}

// mayRelay charges one message to a link's limit.
func (e *Engine) mayRelay(limit *relayLimit, l Link, now time.Time) bool {
	allowed := limit.allow(l, now)
	if !allowed {
		e.counters.throttled.Add(1)
	}
	return allowed
}
