package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/fan"
)

const (
	// glance is how long to wait for a probe that the model says is lost.
	glance = 100 * time.Millisecond
	// patience is how long to wait for one that should be answered.
	patience = 500 * time.Millisecond
	// longestWait leaves another node time to answer the read that carries the probe.
	longestWait = 5 * time.Second
	// burst is how many pings measure loss.
	burst = 20
)

// Probe returns the probe that tests the flow. A UDP service need not answer,
// so only a ping can vouch for its path.
func (f Flow) Probe() linux.Probe {
	p := linux.Probe{From: f.Packet.From, To: f.To, Size: f.Size}
	if f.Protocol == linux.TCP {
		p.Protocol, p.Port, p.Size = f.Protocol, f.Port, 0
	}
	return p
}

// A Measurement is what came of a probe.
type Measurement struct {
	linux.ProbeResult
	Err error
}

func (m Measurement) clean() bool { return m.Err == nil && m.Received == m.Sent }

// Loss returns the percentage of probes that were not answered.
func (m Measurement) Loss() float64 { return 100 - 100*float64(m.Received)/float64(max(m.Sent, 1)) }

// Delay returns the least round trip, which is the one that queues and a busy host disturb least.
func (m Measurement) Delay() time.Duration {
	if len(m.RTTs) == 0 {
		return 0
	}
	return time.Duration(slices.Min(m.RTTs))
}

func (m Measurement) String() string {
	if m.Err != nil {
		return "not sent: " + m.Err.Error()
	}
	return m.ProbeResult.String()
}

// Measure sends a burst of probes from a node. If any is lost it sends a second
// and waits longer, since the first may have had to resolve neighbours.
func Measure(s *survey.Survey, node string, p linux.Probe, expected time.Duration) Measurement {
	if p.Count == 0 && p.Protocol == "" {
		p.Count = burst
	}
	m := send(s, node, p, patience+2*expected)
	if !m.clean() && m.Err == nil {
		m = send(s, node, p, 2*(patience+expected))
	}
	return m
}

func send(s *survey.Survey, node string, p linux.Probe, timeout time.Duration) (m Measurement) {
	p.Timeout = linux.Duration(min(timeout, longestWait))
	m.ProbeResult, m.Err = survey.Ask(s, node, linux.ReadProbe(p))
	return m
}

// delayOf returns the delay that queueing disciplines are set to add to some hops.
func delayOf(v survey.View, hops ...survey.Hop) (d time.Duration) {
	for _, h := range hops {
		q, _ := v.Qdisc(h.Out())
		d += time.Duration(q.Delay)
	}
	return d
}

// A trial is a probe with what the model expects of it. A view is not for
// concurrent use, so that is worked out before the probes are sent.
type trial struct {
	node  string
	probe linux.Probe
	delay time.Duration
	lost  bool
}

// measureTrips probes every flow, and waits only for those that should work.
func measureTrips(v survey.View, flows []Flow, trips []Trip) []Measurement {
	trials := make([]trial, len(flows))
	for i, f := range flows {
		trials[i] = trial{f.From, f.Probe(), delayOf(v, trips[i].hops()...), trips[i].stop() != nil}
	}
	return fan.Out(trials, func(t trial) Measurement {
		if t.lost {
			return send(v.Survey, t.node, t.probe, glance)
		}
		if len(flows) > 2*maxAddresses {
			t.probe.Count = 2 // a whole network is checked for reach, not for loss
		}
		return Measure(v.Survey, t.node, t.probe, t.delay)
	})
}

// locate pings across each wire of a trip, and returns the view with those
// that lose packets condemned.
func locate(v survey.View, trip Trip, size int) (_ survey.View, found bool) {
	var hops []survey.Hop
	var trials []trial
	for _, leg := range []survey.Path{trip.There, trip.Back} {
		for _, h := range leg.Hops {
			ping := Flow{From: h.Node, Packet: linux.Packet{To: leg.Next(h), Size: size}}
			crossed := slices.ContainsFunc(hops, func(o survey.Hop) bool { return o.Far == h.Out() && o.Out() == h.Far })
			// Silence proves nothing where the neighbour would not answer anyway.
			if h.Local || crossed || ping.To.IsLinkLocalUnicast() || !ping.works(v) {
				continue
			}
			hops = append(hops, h)
			trials = append(trials, trial{node: h.Node, probe: ping.Probe(), delay: delayOf(v, ping.Trip(v).hops()...)})
		}
	}
	measured := fan.Out(trials, func(t trial) Measurement {
		t.probe.Count = 2 * burst
		return send(v.Survey, t.node, t.probe, patience+2*t.delay)
	})
	for i, m := range measured {
		h := hops[i]
		switch {
		case m.clean() || m.Err != nil:
			continue
		case m.Received > 0:
			v = v.Condemn(h.Out(), fmt.Sprintf("loses packets (%d of %d pings across it)", m.Sent-m.Received, m.Sent))
		case h.Far.Node == "":
			v = v.Condemn(h.Out(), "leads to a neighbour that does not answer pings")
		case h.Far.Link == "":
			v = v.Condemn(h.Far, "is dead or cut off: it answers neither pings nor on the control plane")
		default:
			v = v.Condemn(h.Out(), "has carrier but loses every packet")
		}
		found = true
	}
	return v, found
}
