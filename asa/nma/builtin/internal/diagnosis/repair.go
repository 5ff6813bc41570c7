package diagnosis

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A Step is one change of a repair.
type Step struct {
	Node   string
	Action icon.Action
	// Change leads from the object as it is to the object as it should be.
	Change linux.Change

	// Restores is set if it puts back what was there when the traffic flowed.
	Restores bool

	fault   Fault      // what it mends, unless it restores
	routing frr.Change // takes the place of Change in a step for FRR
	learnt  bool       // it stands for a route that a routing daemon is to learn
}

func (s Step) same(other Step) bool {
	return s.Node == other.Node && s.Action.Op == other.Action.Op && bytes.Equal(s.Action.Params, other.Action.Params)
}

// Why says what the step is for.
func (s Step) Why() string {
	route, isRoute := s.Change.After.(linux.Route)
	switch {
	case s.Action.Tool == frr.Name && s.routing.After.Line == "":
		return fmt.Sprintf("remove %q from FRR", s.routing.Before)
	case s.Action.Tool == frr.Name:
		return fmt.Sprintf("give FRR %q", s.routing.After)
	case s.Change.After == nil:
		return fmt.Sprintf("remove the %s that is in the way", s.Change.Kind())
	case s.Restores:
		return fmt.Sprintf("put the %s back as it was", s.Change.Kind())
	case isRoute:
		return fmt.Sprintf("send traffic for %s out of %s", route.Destination.Addr(), route.Link)
	}
	return s.fault.Cause
}

func stepOf(node string, now, wanted linux.Object) Step {
	return Step{Node: node, Change: linux.Change{Before: now, After: wanted}, Action: linux.Change{Before: wanted, After: now}.Revert()}
}

// byDaemon reports whether the change is a routing daemon's to make.
func (s Step) byDaemon() bool {
	r, ok := s.Change.Object().(linux.Route)
	return ok && (s.learnt || r.Origin.Daemon())
}

// apply returns a view after some steps. It skips those that the kernel would
// refuse, and returns the first refusal.
func apply(v survey.View, steps []Step) (_ survey.View, refusal error) {
	for _, s := range steps {
		var err error
		v, err = v.After(s.Node, s.Action)
		refusal = cmp.Or(refusal, err)
	}
	return v, refusal
}

const (
	// maxRounds is the most stops that are dealt with for one flow.
	maxRounds = 32
	// maxSteps bounds a repair, since showing that each step is needed replays the others.
	maxSteps = 100
)

// repair returns the fewest steps that bring the flows through a view, and the
// trips of those that nothing brings through.
func (sc Scope) repair(now survey.View) (steps []Step, mended []Flow, beyond []Trip) {
	for _, f := range sc.Flows {
		more, trip := sc.mendFlow(f, now, steps)
		if stop := trip.stop(); stop != nil && stop.Unfit { // with no way round it, a flapping link is better than none
			if tolerated, through := sc.mendFlow(f, now.Tolerant(), steps); through.stop() == nil {
				f.tolerant, more, trip = true, tolerated, through
			}
		}
		if after, _ := apply(now, more); trip.stop() != nil || !allWork(mended, after) && len(more) > len(steps) {
			if trip.stop() == nil {
				trip = f.Trip(now)
			}
			beyond = append(beyond, trip)
			continue
		}
		steps, mended = more, append(mended, f)
	}
	if steps, few := minimal(now, steps, mended); few {
		return steps, mended, beyond
	}
	for _, f := range mended {
		if trip := f.Trip(now); trip.stop() != nil {
			beyond = append(beyond, trip)
		}
	}
	return nil, nil, beyond
}

// mendFlow adds to the steps so far until a flow gets through or nothing more
// helps, and returns them with the flow's last trip.
func (sc Scope) mendFlow(f Flow, now survey.View, steps []Step) ([]Step, Trip) {
	steps = slices.Clip(steps)
	v, _ := apply(now, steps)
	trip := f.Trip(v)
	restored := map[string]bool{}
	for round := 0; trip.stop() != nil && round < maxRounds; round++ {
		var more []Step
		for _, node := range sc.involved(f, trip) {
			if !restored[node] {
				restored[node] = true
				more = append(more, sc.restore(v, node, f, steps)...)
			}
		}
		if len(more) == 0 {
			more = mend(v, f, trip)
		}
		next, err := apply(v, more)
		if len(more) == 0 || err != nil {
			break
		}
		steps, v = append(steps, more...), next
		trip = f.Trip(v)
	}
	return steps, trip
}

// involved returns the routers that a flow meets now or met when it worked.
func (sc Scope) involved(f Flow, trip Trip) []string {
	nodes := trip.nodes()
	if f.owner != "" {
		nodes = append(nodes, f.owner)
	}
	if sc.good != nil {
		f.Avoid, f.Via = nil, nil
		nodes = append(nodes, f.Trip(*sc.good).nodes()...)
	}
	return nodes
}

// restore returns the steps that take a router back to when the flow worked.
// If it never did, they only put back what has gone since the baseline. They
// leave alone what earlier steps have changed.
func (sc Scope) restore(v survey.View, node string, f Flow, earlier []Step) []Step {
	good := v.Baseline().Of(node)
	if sc.good != nil {
		good = sc.good.Of(node)
	}
	start, changed := v.Of(node), map[string]bool{}
	for _, s := range earlier {
		if s.Node == node {
			changed[s.Change.Key()] = true
		}
	}
	return putBack(node, start, good, func(c linux.Change) bool {
		if changed[c.Key()] || f.pinned && c.Learnt() || c.After == nil && sc.good == nil {
			return false
		}
		return concerns(v, f, c) || c.Before == nil && start.Find(c.Key()) != nil
	})
}

// putBack returns the steps that make the wanted changes of those between two states of a router.
func putBack(node string, state, good linux.Snapshot, wanted func(linux.Change) bool) (steps []Step) {
	// One step can make others needless, or needed: deleting an address takes
	// routes with it. So each is chosen by comparing afresh.
	for tried := map[string]bool{}; ; {
		changes := slices.DeleteFunc(state.Compare(good), func(c linux.Change) bool { return tried[c.Key()] || !wanted(c) })
		if len(changes) == 0 {
			return steps
		}
		c := changes[0]
		for _, other := range changes { // what is too much goes first, and dependants before what they depend on
			if other.After == nil {
				c = other
			}
		}
		tried[c.Key()] = true
		step := stepOf(node, c.Before, c.After)
		step.Restores = true
		if next, err := state.After(step.Action); err == nil {
			state, steps = next, append(steps, step)
		}
	}
}

// concerns reports whether a change can matter to a flow. Most routes cannot.
func concerns(v survey.View, f Flow, c linux.Change) bool {
	r, ok := c.Object().(linux.Route)
	if !ok || r.Destination.Contains(f.To) || r.Link != "" && !r.Via.IsValid() {
		return true
	}
	from := v.Router(f.From)
	return slices.ContainsFunc(slices.Concat(from.Baseline.Addresses, from.Now.Addresses), func(a linux.Address) bool {
		return r.Destination.Contains(a.Prefix.Addr())
	})
}

func allWork(flows []Flow, v survey.View) bool {
	return !slices.ContainsFunc(flows, func(f Flow) bool { return !f.works(v) })
}

// minimal drops steps for as long as the flows still work. It goes last first,
// so that each trial replays only the later steps that were kept. It gives up
// if more than [maxSteps] remain.
func minimal(now survey.View, steps []Step, flows []Flow) (kept []Step, few bool) {
	views, _ := stages(now, steps)
	with := views[len(steps)]
	for i, s := range slices.Backward(steps) {
		if without, err := apply(views[i], kept); err == nil && asGood(without, with, s.Node, flows) {
			with = without
		} else if kept = slices.Insert(kept, 0, s); len(kept) > maxSteps {
			return nil, false
		}
	}
	if len(kept) < len(steps) { // a step may have been kept only for one that has since gone
		return minimal(now, kept, flows)
	}
	return kept, true
}

// stages is [apply] that returns the view before each step too.
func stages(now survey.View, steps []Step) (views []survey.View, refusal error) {
	views = []survey.View{now}
	for i, s := range steps {
		next, err := views[i].After(s.Node, s.Action)
		views, refusal = append(views, next), cmp.Or(refusal, err)
	}
	return views, refusal
}

// asGood reports whether the flows work without a step on a node, and no more is lost.
func asGood(without, with survey.View, node string, flows []Flow) bool {
	return allWork(flows, without) && losses(without, node) <= losses(with, node)
}

// losses counts the objects that a router has and should have, but lacks in a view.
func losses(v survey.View, node string) (n int) {
	r := v.Router(node)
	for _, c := range r.Now.Compare(v.Of(node)) {
		if c.After == nil && r.Baseline.Find(c.Key()) != nil {
			n++
		}
	}
	return n
}
