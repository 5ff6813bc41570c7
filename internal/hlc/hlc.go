// Package hlc is a hybrid logical clock (ICON OBS-8). Its stamps are close to
// the time of day, and yet an effect's is always above its cause's, whatever
// the clocks of the nodes say, as long as each message carries a stamp.
package hlc

import (
	"sync"
	"time"
)

// MaxLead is how far ahead of a node's clock a peer's stamp is still followed.
const MaxLead = 5 * time.Minute

// A Stamp counts nanoseconds since 1970. It stands still, but for one count at
// each use, until the node's clock has caught up with it.
type Stamp uint64

// At returns the stamp of a moment.
func At(t time.Time) Stamp { return Stamp(max(t.UnixNano(), 0)) }

// Time returns the moment that s stands for.
func (s Stamp) Time() time.Time { return time.Unix(0, int64(s)).UTC() }

// A Clock is safe for concurrent use.
type Clock struct {
	wall func() time.Time

	mu   sync.Mutex
	last Stamp
}

// New returns a clock that reads the time of day from wall. Nil is [time.Now].
func New(wall func() time.Time) *Clock {
	if wall == nil {
		wall = time.Now
	}
	return &Clock{wall: wall}
}

// Wall returns the time of day as this node has it.
func (c *Clock) Wall() time.Time { return c.wall() }

// Tick returns a stamp above every one that c has given out or followed.
func (c *Clock) Tick() Stamp {
	now := At(c.wall())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last+1, now)
	return c.last
}

// Resume goes on from a stamp that this node gave out before it restarted.
func (c *Clock) Resume(s Stamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.last = max(c.last, s)
}

// Observe takes in a peer's stamp, and returns how far that is ahead of this
// node's clock. A lead of more than [MaxLead] is not followed.
//
// A clock that was far ahead and has been put right would leave the node's
// stamps in the future. They come back, which Observe reports, once both the
// node's clock and a peer's put them more than a day out.
func (c *Clock) Observe(s Stamp) (lead time.Duration, reset bool) {
	now := c.wall()
	if lead = s.Time().Sub(now); lead.Abs() > MaxLead {
		return lead, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if reset = c.last > At(now.Add(24*time.Hour)); reset {
		c.last = 0
	}
	c.last = max(c.last, s)
	return lead, reset
}
