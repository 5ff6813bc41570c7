package acp

import (
	"runtime"
	"time"

	"github.com/tendril/tendril/acp/internal/rpl"
)

// This file notices a wire that drops everything but keeps its carrier.
//
// A channel that has been quiet for a while is probed, and the more that
// depends on it, the sooner. If the probes go unanswered it is silent: routes
// avoid it, but it stays open, and is used again the moment it answers.

const (
	// How long a channel may be quiet before it is probed.
	busyQuiet   = 100 * time.Millisecond // after sending, or when a flow stops
	parentQuiet = 650 * time.Millisecond // if it leads to the root
	idleQuiet   = 2 * time.Second

	// flowPackets tells a flow from a lone request, whose end needs no probe.
	flowPackets = 6

	probePeriod       = 80 * time.Millisecond
	silentProbePeriod = 200 * time.Millisecond
	// patience is how many probes in a row may go unanswered.
	patience = 5
	// channelTimeout is how long a channel may be silent before it is closed.
	channelTimeout = 8 * time.Second
)

func (c *channel) watchLiveness() {
	var lag lagMeter
	for prompted := false; c.Context().Err() == nil; {
		before := c.packetsHeard()
		// A packet heard early in a rest says little about its end. Where that
		// matters, the channel is probed all the same.
		vital := false
		if flowing := c.delivered.Swap(0) >= flowPackets; flowing || prompted {
			lag.pause(c, min(busyQuiet+4*c.slowness(&lag), idleQuiet), nil)
			prompted = false
		} else {
			c.node.mu.Lock()
			vital = c.leadsToParent()
			c.node.mu.Unlock()
			if prompted = c.rest(&lag, vital); prompted {
				continue
			}
		}
		if vital || c.packetsHeard() == before {
			c.probeUntilHeard(&lag)
		}
	}
}

// leadsToParent needs the node's lock.
func (c *channel) leadsToParent() bool {
	parent, ok := c.node.router.Parent()
	return ok && parent == rpl.Link(c.link)
}

// rest waits on an idle channel, and reports whether a packet sent cut it short.
func (c *channel) rest(lag *lagMeter, vital bool) (prompted bool) {
	quiet := idleQuiet
	if vital {
		quiet = min(parentQuiet+4*c.slowness(lag), idleQuiet)
	}
	c.resting.Store(true)
	lag.pause(c, quiet, c.woken)
	prompted = !c.resting.Swap(false)
	select {
	case <-c.woken: // raised just as the time ran out
	default:
	}
	return prompted
}

// expectAnswer is called for each packet sent.
func (c *channel) expectAnswer() {
	if c.resting.Load() && c.resting.Swap(false) {
		c.woken.raise()
	}
}

// slowness is how long an answer may honestly take. Waiting for a CPU here is a
// sign that the neighbour may be kept waiting too. Every interval grows with
// it, so that probes never add to an overload.
func (c *channel) slowness(lag *lagMeter) time.Duration {
	return c.ConnectionStats().SmoothedRTT + lag.worst()
}

func (c *channel) probeUntilHeard(lag *lagMeter) {
	before := c.packetsHeard()
	for sent := 0; c.packetsHeard() == before; sent++ {
		period := probePeriod
		if sent >= patience {
			c.setSilent(true)
			period = silentProbePeriod
		}
		// QUIC acknowledges an empty frame, and that is the answer.
		_ = c.lanes[urgentLane].write(make([]byte, frameHeader))
		if !lag.pause(c, period+c.slowness(lag), nil) {
			return
		}
		if c.packetsHeard() == before {
			lag.yield()
		}
	}
	c.setSilent(false)
}

func (c *channel) packetsHeard() uint64 { return c.ConnectionStats().PacketsReceived }

func (c *channel) setSilent(silent bool) {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.silent == silent {
		return
	}
	c.silent = silent
	n.router.SetSilent(rpl.Link(c.link), silent, time.Now())
	n.noteLinks()
	if silent {
		n.log.Warn("channel silent; routing round it", "peer", c.peer.Name, "interface", c.attachment.Name)
	} else {
		n.log.Info("channel answers again", "peer", c.peer.Name, "interface", c.attachment.Name)
	}
}

// A lagMeter measures how busy the machine is by how late this goroutine runs.
type lagMeter struct {
	lag time.Duration
	at  time.Time
}

// worst is the longest lag of late. It halves every two seconds.
func (m *lagMeter) worst() time.Duration { return m.lag >> (time.Since(m.at) / (2 * time.Second)) }

func (m *lagMeter) pause(c *channel, d time.Duration, early signal) bool {
	defer m.expected(time.Now().Add(d))
	return pause(c.Context(), d, early)
}

// yield times a turn at the back of the run queue. A goroutine woken by a timer
// skips that queue, but the one that would read an answer does not.
func (m *lagMeter) yield() {
	defer m.expected(time.Now())
	runtime.Gosched()
}

func (m *lagMeter) expected(due time.Time) {
	if lag := min(time.Since(due), time.Second); lag > m.worst() {
		m.lag, m.at = lag, time.Now()
	}
}
