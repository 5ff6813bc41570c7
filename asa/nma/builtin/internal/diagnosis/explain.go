package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// propose works out the repair, and the faults that it stands for.
func (r *Report) propose(v survey.View, scope Scope) {
	steps, mended, beyond := scope.repair(v)
	if slices.ContainsFunc(steps, Step.byDaemon) {
		steps, mended = r.relearn(v, steps, mended)
	}
	for i, step := range steps {
		if step.byDaemon() || slices.ContainsFunc(steps[:i], func(earlier Step) bool { return entails(earlier, step) }) {
			continue
		}
		fault := step.fault
		// The step may take the place of an object that a needless step would have removed.
		displaced := v.Of(step.Node).Find(step.Change.Key())
		if step.Change.Before == nil && displaced != nil {
			step.Change.Before, fault = displaced, Fault{}
		}
		if fault.Cause == "" {
			fault = Fault{Node: step.Node, Cause: causeOf(v, step)}
		}
		if !step.Restores {
			r.Confidence = min(r.Confidence, inferred)
		}
		// What the packet meets if everything but this is repaired.
		rest := slices.DeleteFunc(slices.Clone(steps), func(other Step) bool {
			return other.Node == step.Node && other.Change.Key() == step.Change.Key() || !step.Restores && other.fault.Cause == step.fault.Cause || entails(step, other)
		})
		without, _ := apply(v, rest)
		if j := slices.IndexFunc(mended, func(f Flow) bool { return !f.works(without) }); j >= 0 {
			fault.Evidence = append(fault.Evidence, mended[j].Trip(without).String())
		}
		if record := recordOf(v.Router(step.Node), step); record != "" {
			fault.Evidence = append(fault.Evidence, record)
		}
		r.addFault(fault)
	}
	for _, trip := range beyond {
		r.Confidence = min(r.Confidence, inferred)
		r.addFault(Fault{Node: trip.stop().Node, Cause: trip.stop().Text, Evidence: []string{trip.String()}})
		if to := trip.last().Packet.To; v.Owner(to) == nil {
			r.note("No node that I can read has or had the address %s.", to)
		}
	}
	r.Steps = append(r.Steps, slices.DeleteFunc(slices.Clone(steps), Step.byDaemon)...)
	after, _ := apply(v, steps)
	r.Mended, r.Unmended, r.Repaired = mended, len(scope.Flows)-len(mended), r.Flows[r.Broken[0]].Trip(after)
	r.check(v, after)
	met := r.Repaired.There.Nodes()
	slices.SortStableFunc(r.Faults, func(a, b Fault) int { return slices.Index(met, a.Node) - slices.Index(met, b.Node) })
}

func (r *Report) addFault(f Fault) {
	if !slices.ContainsFunc(r.Faults, func(other Fault) bool { return other.Cause == f.Cause }) {
		r.Faults = append(r.Faults, f)
	}
}

// entails reports whether step b only puts back what went with the object of step a.
func entails(a, b Step) bool {
	var link string
	switch o := a.Change.Object().(type) {
	case linux.Link:
		link = o.Name
	case linux.Address:
		link = o.Link
	case linux.Sysctl:
		if setting, l := o.Setting(); setting == linux.DisableIPv6 {
			link = l
		}
	}
	if link == "" || a.Node != b.Node || !a.Restores || b.Change.Before != nil {
		return false
	}
	switch o := b.Change.After.(type) {
	case linux.Route:
		return link == "all" || o.Uses(link)
	case linux.Address:
		return (link == "all" || o.Link == link) && a.Change.Kind() != linux.KindAddress
	}
	return false
}

// recordOf returns what a router's record of changes says of a step's object.
func recordOf(r *survey.Router, step Step) string {
	for _, c := range slices.Backward(slices.Concat(r.Drift, r.History)) {
		if c.Key() != step.Change.Key() {
			continue
		}
		by := "outside any task"
		if c.ByTask {
			by = "by a task"
		}
		if c.Time.IsZero() {
			return fmt.Sprintf("%s differs from its baseline: %s", r.Name, c)
		}
		return fmt.Sprintf("%s recorded at %s, %s: %s", r.Name, c.Time.UTC().Format("15:04:05 MST"), by, c)
	}
	if !step.Restores && step.Change.Before != nil && step.fault.Node == step.Node && r.Baseline.Find(step.Change.Key()) != nil {
		return fmt.Sprintf("the %s %s is part of the baseline of %s, so someone may have meant it", step.Change.Kind(), step.Change.Before, r.Name)
	}
	return ""
}

// maxChecks is the most probes that one plan ends with.
const maxChecks = 8

// convergence is how long a probe waits for routing daemons.
const convergence = 20 * time.Second

// check chooses the probes that show the repair to have worked.
func (r *Report) check(before, after survey.View) {
	widens := slices.ContainsFunc(r.Steps, func(s Step) bool {
		l, ok := s.Change.Before.(linux.Link)
		return ok && l.MTU < s.Change.After.(linux.Link).MTU
	})
	for _, f := range r.Mended {
		if f.works(before) || len(r.Checks) == maxChecks {
			continue
		}
		trip, probe := f.Trip(after), f.Probe()
		if !trip.There.Last().Local {
			r.Confidence = min(r.Confidence, outOfSight)
		}
		if widens && probe.Size == 0 && probe.Protocol == "" {
			probe.Size = pathMTU(after, trip)
		}
		if r.daemons != nil {
			probe.Patience = linux.Duration(convergence)
		}
		if c := probing(f.From, probe); !slices.ContainsFunc(r.Checks, func(o Check) bool { return o.Node == c.Node && o.Why == c.Why }) {
			r.Checks = append(r.Checks, c)
		}
	}
}

func pathMTU(v survey.View, trip Trip) (mtu int) {
	for _, h := range trip.hops() {
		if h.Local {
			continue
		}
		if mtu == 0 || h.MTU < mtu {
			mtu = h.MTU
		}
		if h.Far.Link != "" {
			mtu = min(mtu, v.Link(h.Far).MTU)
		}
	}
	return mtu
}
