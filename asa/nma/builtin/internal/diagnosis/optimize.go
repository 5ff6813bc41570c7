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
	// A path is better only if it saves both this share and this much, so
	// that noise moves no traffic.
	worthShare = 0.2
	worthDelay = time.Millisecond
	// lossPrice is the delay that one percent of loss is taken to be worth.
	lossPrice = 10 * time.Millisecond
	// hopPrice makes the shorter of two equal paths the cheaper.
	hopPrice = 50 * time.Microsecond
)

// A Comparison sets the path that traffic takes beside the best one measured.
type Comparison struct {
	Present, Best string // each path with its measurements
	// Better is set if the best is worth moving to. Scope is then the same
	// traffic, held to that path.
	Better bool
	Scope  Scope
}

// Compare pings across every link and finds the best path for the scope's traffic.
func Compare(s *survey.Survey, scope Scope) (Comparison, error) {
	v, f := s.Now().Lenient(), scope.Flows[0]
	free := f
	free.Avoid, free.Via = nil, nil
	trip := free.Trip(v)
	if trip.stop() != nil || !trip.There.Last().Local {
		return Comparison{}, fmt.Errorf("only traffic that flows between two nodes can be moved, and %s", trip)
	}
	measured := measureEdges(v, f)
	cost := func(e edge) float64 {
		m, ok := measured[[2]survey.Port{e.near, e.far}]
		if !ok || m.Received == 0 {
			return float64(time.Hour)
		}
		return float64(m.Delay()+hopPrice) + m.Loss()*float64(lossPrice)
	}
	var present []edge
	for _, h := range trip.There.Hops[:len(trip.There.Hops)-1] {
		present = append(present, edge{near: h.Out(), far: h.Far})
	}
	best := cheapest(v, f.From, trip.There.Last().Node, f.To, f.Avoid, f.Via, cost)
	if best == nil {
		best = present
	}
	describe := func(way []edge) (text string, total float64) {
		text, passed, delay := f.From, 1.0, time.Duration(0)
		for _, e := range way {
			m := measured[[2]survey.Port{e.near, e.far}]
			text, total = text+" → "+e.far.Node, total+cost(e)
			passed, delay = passed*(1-m.Loss()/100), delay+m.Delay()
		}
		return fmt.Sprintf("%s (%s, %.0f%% loss)", text, delay.Round(10*time.Microsecond), 100-100*passed), total
	}
	var c Comparison
	var now, then float64
	c.Present, now = describe(present)
	c.Best, then = describe(best)
	if c.Better = now-then > max(worthShare*now, float64(worthDelay)); c.Better {
		c.Scope = scope.along(best, trip)
	}
	return c, nil
}

// along returns the scope with its flows held to a way and off the rest of their present trip.
func (sc Scope) along(way []edge, present Trip) Scope {
	on := []string{way[0].near.Node}
	for _, e := range way {
		on = append(on, e.far.Node)
	}
	sc.Flows = slices.Clone(sc.Flows)
	for i := range sc.Flows {
		f := &sc.Flows[i]
		f.Via = on[1 : len(on)-1]
		f.Avoid = slices.Concat(f.Avoid, slices.DeleteFunc(present.nodes(), func(n string) bool { return slices.Contains(on, n) }))
	}
	return sc
}

func measureEdges(v survey.View, f Flow) map[[2]survey.Port]Measurement {
	var edges []edge
	var trials []trial
	for _, r := range v.All() {
		for _, e := range edgesOf(v, r.Name, f.To) {
			if e.near.Compare(e.far) < 0 && v.Carries(e.near, e.far) == nil {
				delay := delayOf(v, Flow{From: r.Name, Packet: linux.Packet{To: e.next}}.Trip(v).hops()...)
				edges = append(edges, e)
				trials = append(trials, trial{node: r.Name, probe: linux.Probe{To: e.next}, delay: delay})
			}
		}
	}
	measured := map[[2]survey.Port]Measurement{}
	for i, m := range fan.Out(trials, func(t trial) Measurement { return Measure(v.Survey, t.node, t.probe, t.delay) }) {
		e := edges[i]
		measured[[2]survey.Port{e.near, e.far}], measured[[2]survey.Port{e.far, e.near}] = m, m
	}
	return measured
}
