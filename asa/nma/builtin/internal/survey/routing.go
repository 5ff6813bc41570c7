package survey

import (
	"slices"
	"sync"

	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// Routing is what a router's FRR says. It is empty if the router has none.
type Routing struct {
	frr.State
	Baseline frr.Config
	// Err is why FRR could not be read.
	Err error
}

// Runs reports whether the router speaks a protocol, or is meant to.
func (r *Routing) Runs(p frr.Protocol) bool {
	_, now := r.Config.Find("", p.Router())
	_, meant := r.Baseline.Find("", p.Router())
	return now || meant || slices.Contains(r.Stopped, p.Daemon())
}

// Routing returns a router's FRR, and reads it first if need be.
func (s *Survey) Routing(node string) *Routing {
	s.ReadRouting(node)
	return s.routing[node]
}

// ReadRouting reads the FRR of several routers at once.
func (s *Survey) ReadRouting(nodes ...string) {
	var reads sync.WaitGroup
	for _, node := range nodes {
		if s.routing[node] != nil {
			continue
		}
		r := &Routing{}
		s.routing[node] = r
		reads.Go(func() {
			r.State, r.Err = Ask(s, node, linux.Query[frr.State]{Action: frr.ReadState()})
			if r.Truncated && len(s.toward) > 0 {
				r.State, r.Err = Ask(s, node, linux.Query[frr.State]{Action: frr.ReadStateToward(s.toward...)})
			}
			r.Baseline = r.State.Baseline()
		})
	}
	reads.Wait()
}

// baselineOf returns the state that a router is meant to have. If the baseline
// dates from before its routing daemon had learnt anything, the routes that the
// daemon has, or has lately lost, count as part of it.
func baselineOf(s linux.State) linux.Snapshot {
	learnt := func(r linux.Route) bool { return r.Origin.Daemon() }
	baseline := s.Baseline()
	if slices.ContainsFunc(baseline.Routes, learnt) {
		return baseline
	}
	routes := slices.Clone(s.Now.Routes)
	for _, c := range slices.Backward(s.History) {
		if r, ok := c.Before.(linux.Route); ok {
			routes = append(routes, r)
		}
	}
	listed := map[string]bool{}
	for _, r := range routes {
		if learnt(r) && r.Type == linux.Unicast && !listed[r.Key()] {
			listed[r.Key()], baseline.Routes = true, append(baseline.Routes, r)
		}
	}
	return baseline
}
