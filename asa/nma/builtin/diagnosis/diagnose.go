package diagnosis

import (
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/nma/builtin/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A Report is what a diagnosis found.
type Report struct {
	// Flows are those examined, with their Trips and Probes as things stand.
	Flows  []Flow
	Trips  []Trip
	Probes []Measurement
	// Broken indexes the flows that do not work.
	Broken []int
	Faults []Fault
	// Steps are the repair. After them the Mended flows work, and Checks show it.
	Steps  []Step
	Mended []Flow
	Checks []Check
	// Repaired is the first broken flow's trip after the repair, and Unmended
	// counts the flows that stay broken.
	Repaired Trip
	Unmended int
	// RuledOut is what was found sound, if traffic is lost and no fault explains it.
	RuledOut []string
	Notes    []string
	// Confidence, from 0 to 1, is how sure the finding is.
	Confidence float64
}

// A Fault is one thing that is wrong.
type Fault struct {
	Node     string   `json:"node"`
	Cause    string   `json:"cause"`
	Evidence []string `json:"evidence,omitempty"`
}

// A Check is a probe from a node.
type Check struct {
	Node  string
	Probe linux.Probe
}

func (c Check) String() string {
	text := "ping " + c.Probe.To.String()
	if c.Probe.Port != 0 {
		text = fmt.Sprintf("connect to %s on port %d", c.Probe.To, c.Probe.Port)
	}
	if c.Probe.From.IsValid() {
		text += " from " + c.Probe.From.String()
	}
	if c.Probe.Size != 0 {
		text += fmt.Sprintf(" with %d bytes", c.Probe.Size)
	}
	return text
}

// How sure a finding is, by what it rests on.
const (
	recorded    = 0.95 // the model, a probe and a recorded change agree
	inferred    = 0.8  // the model and a probe agree, but the traffic is not known to have flowed this way
	outOfSight  = 0.6  // the path goes on beyond the routers that can be read
	unexplained = 0.2
)

// Diagnose examines the flows of a scope, and works out a repair for those that fail.
func Diagnose(s *survey.Survey, scope Scope) Report {
	v := s.Now()
	r := Report{Flows: scope.Flows, Notes: scope.notes, Confidence: recorded}
	for _, f := range r.Flows {
		r.Trips = append(r.Trips, f.Trip(v))
	}
	r.Probes = measureTrips(v, r.Flows, r.Trips)

	scope.Flows = nil
	for i, f := range r.Flows {
		stop, probe := r.Trips[i].stop(), r.Probes[i]
		switch {
		case stop != nil && !stop.Partial() && probe.Received > 0 && f.Protocol != linux.UDP:
			// Real packets outrank the model, which knows nothing of NAT or tunnels.
			r.note("A probe to %s is answered, although by the configuration %s.", f.Destination(), r.Trips[i])
			r.Confidence = outOfSight
			continue
		case stop == nil && probe.Err != nil:
			r.note("This rests on the configuration alone; a probe from %s was %s.", f.From, probe)
			r.Confidence = outOfSight
		case stop == nil && !probe.clean():
			r.Broken = append(r.Broken, i)
			if v = r.investigate(v, i); f.works(v) {
				continue
			}
		case stop != nil:
			r.Broken = append(r.Broken, i)
		}
		scope.Flows = append(scope.Flows, f)
	}
	if len(r.Broken) > 0 {
		r.propose(v, scope)
	}
	for _, node := range scope.silent {
		if len(r.Steps) > 0 || slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Node == node }) {
			r.note("%s does not answer on the control plane, so I could not examine it.", node)
		} else {
			r.addFault(Fault{Node: node, Cause: node + " does not answer on the control plane"})
		}
	}
	r.observe(v)
	return r
}

func (r *Report) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, text) && len(r.Notes) < maxNotes {
		r.Notes = append(r.Notes, text)
	}
}

const maxNotes = 8

// investigate looks into a flow that loses packets although the model lets them through.
func (r *Report) investigate(v survey.View, i int) survey.View {
	f, trip := r.Flows[i], r.Trips[i]
	if !f.works(v) || r.RuledOut != nil {
		return v // what was found for an earlier flow covers this one
	}
	if v, found := locate(v, trip, f.Size); found {
		return v
	}
	r.Confidence = unexplained
	r.RuledOut = []string{
		"routes and policy rules: " + trip.String(),
		"link state, addresses, neighbour entries, MTU, forwarding, reverse-path filters and rate limits on those routers",
		"loss on a single link: no ping between neighbours was lost",
	}
	for _, h := range trip.hops() {
		for _, suspect := range h.Suspects {
			r.note("I cannot evaluate the filter %q on %s, and it may be the cause.", suspect, h.Node)
		}
	}
	if last := trip.There.Last(); !last.Local {
		r.note("The packet leaves the nodes that I can read at %s, for %s; the fault may lie beyond.", last.Out(), trip.There.Next(last))
	}
	return v
}

// propose works out the repair, and the faults that it stands for.
func (r *Report) propose(v survey.View, scope Scope) {
	steps, mended, beyond := scope.repair(v)
	for i, step := range steps {
		if slices.ContainsFunc(steps[:i], func(earlier Step) bool { return entails(earlier, step) }) {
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
	r.Steps = slices.DeleteFunc(slices.Clone(steps), Step.byDaemon)
	if len(r.Steps) < len(steps) {
		r.note("Routes that a routing daemon learnt are left for the daemon to put back.")
	}
	after, _ := apply(v, steps)
	r.Mended, r.Unmended, r.Repaired = mended, len(beyond), r.Flows[r.Broken[0]].Trip(after)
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
		if c := (Check{f.From, probe}); !slices.Contains(r.Checks, c) {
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

// A link flaps if it has gone down flapCount times within flapWindow.
const (
	flapCount  = 3
	flapWindow = 30 * time.Second
)

// observe notes what is amiss on the paths but needs no step.
func (r *Report) observe(v survey.View) {
	after, _ := apply(v, r.Steps)
	var nodes []string
	for i, trip := range r.Trips {
		for _, h := range trip.hops() {
			if n := flaps(v.Router(h.Node), h.Link); n >= flapCount && !slices.ContainsFunc(r.Faults, func(f Fault) bool { return f.Node == h.Far.Node }) {
				r.addFault(Fault{Node: h.Node, Cause: fmt.Sprintf("the link %s on %s is flapping", h.Link, h.Node),
					Evidence: []string{fmt.Sprintf("it went down %d times in the last %s", n, flapWindow)}})
			}
		}
		nodes = append(nodes, r.Flows[i].Trip(after).nodes()...)
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		left := v.Baseline().Of(node).Compare(after.Of(node))
		left = slices.DeleteFunc(left, func(c linux.Change) bool {
			return slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Node == node && s.Change.Key() == c.Key() }) ||
				!slices.ContainsFunc(v.Router(node).Drift, func(d linux.Change) bool { return d.Key() == c.Key() })
		})
		switch {
		case len(left) == 1:
			r.note("Also on %s, but harmless to this traffic: %s.", node, left[0])
		case len(left) > 1:
			r.note("Also on %s, but harmless to this traffic: %s, and %d more.", node, left[0], len(left)-1)
		}
	}
}

func flaps(r *survey.Router, link string) (n int) {
	for _, c := range r.History {
		before, _ := c.Before.(linux.Link)
		after, _ := c.After.(linux.Link)
		if before.Name == link && before.Carrier && !after.Carrier && !c.ByTask && time.Since(c.Time) < flapWindow {
			n++
		}
	}
	return n
}
