package diagnosis

import (
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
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
	// Sessions counts the routing sessions that were examined for their own sake.
	Sessions int

	daemons *daemons // if they play a part
}

// A Fault is one thing that is wrong.
type Fault struct {
	Node     string   `json:"node"`
	Cause    string   `json:"cause"`
	Evidence []string `json:"evidence,omitempty"`
}

// A Check is something that a node must find true after the repair.
type Check struct {
	Node   string
	Action icon.Action
	Why    string
}

func probing(node string, p linux.Probe) Check {
	text := "ping " + p.To.String()
	if p.Port != 0 {
		text = fmt.Sprintf("connect to %s on port %d", p.To, p.Port)
	}
	if p.From.IsValid() {
		text += " from " + p.From.String()
	}
	if p.Size != 0 {
		text += fmt.Sprintf(" with %d bytes", p.Size)
	}
	return Check{node, linux.ReadProbe(p).Action, text}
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
	r := Report{Flows: slices.Clone(scope.Flows), Notes: scope.notes, Confidence: recorded}
	for _, f := range r.Flows {
		r.Trips = append(r.Trips, f.Trip(v))
	}
	r.Probes = measureTrips(v, r.Flows, r.Trips)

	scope.Flows = nil
	for i, f := range r.Flows {
		stop, probe := r.Trips[i].stop(), r.Probes[i]
		switch {
		case stop != nil && !stop.Partial() && !r.Trips[i].forks() && probe.Received > 0 && f.Protocol != linux.UDP:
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
		case stop == nil && r.dropsLarge(v, i):
			r.Broken = append(r.Broken, i)
			continue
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
	if scope.sessions != nil {
		r.audit(v, scope)
	}
	if r.daemons != nil {
		r.adopt(r.daemons)
	}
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
	if !f.works(v) || r.RuledOut != nil || len(r.Steps) > 0 {
		return v // what was found for an earlier flow covers this one
	}
	if v, found := locate(v, trip, f.Size); found {
		return v
	}
	if r.suspect(v, f, trip) {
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

// dropsLarge tries the largest packet on a flow that meets a new filter which
// the model cannot evaluate. If that is lost, the filter is suspected.
func (r *Report) dropsLarge(v survey.View, i int) bool {
	f, trip := r.Flows[i], r.Trips[i]
	isNew := func(h survey.Hop) bool {
		return slices.ContainsFunc(h.Suspects, func(f linux.Filter) bool { return v.Baseline().Of(h.Node).Find(f.Key()) == nil })
	}
	if f.Size != 0 || f.Protocol != "" || len(r.Steps) > 0 || !slices.ContainsFunc(trip.hops(), isNew) {
		return false
	}
	f.Size = pathMTU(v, trip)
	large := Measure(v.Survey, f.From, f.Probe(), 0)
	if large.Err != nil || large.Received > 0 {
		return false
	}
	r.Flows[i], r.Probes[i] = f, large
	return r.suspect(v, f, trip)
}

// suspect proposes to remove the filters on a trip that the model cannot
// evaluate and that came after the baseline. It reports whether there are any.
func (r *Report) suspect(v survey.View, f Flow, trip Trip) bool {
	for _, h := range trip.hops() {
		for _, filter := range h.Suspects {
			step := stepOf(h.Node, filter, nil)
			step.Restores = true
			listed := slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Node == h.Node && s.Change.Key() == filter.Key() })
			if v.Baseline().Of(h.Node).Find(filter.Key()) == nil && !listed {
				r.Steps = append(r.Steps, step)
				r.addFault(Fault{h.Node, "probably " + causeOf(v, step), []string{
					"I cannot evaluate that filter, but it is new and nothing else on the path loses packets", recordOf(v.Router(h.Node), step),
				}})
				r.Checks, r.Confidence = []Check{probing(f.From, f.Probe())}, outOfSight
			}
		}
	}
	return len(r.Steps) > 0
}

// observe notes what is amiss on the paths but needs no step.
func (r *Report) observe(v survey.View) {
	after, _ := apply(v, r.Steps)
	var nodes []string
	for i, trip := range r.Trips {
		for _, h := range trip.hops() {
			if slices.Contains(r.Broken, i) && h.Far.Link != "" {
				r.findTwins(v, append(v.Heard(h.Out()), h.Out()))
			}
			if stop := v.Carries(h.Out(), h.Far); stop != nil && stop.Unfit {
				r.addFault(Fault{Node: stop.Node, Cause: stop.Text})
			}
		}
		nodes = append(nodes, r.Flows[i].Trip(after).nodes()...)
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		left := v.Baseline().Of(node).Compare(after.Of(node))
		left = slices.DeleteFunc(left, func(c linux.Change) bool {
			return c.Learnt() || slices.ContainsFunc(r.Steps, func(s Step) bool { return s.Node == node && s.Change.Key() == c.Key() }) ||
				!slices.ContainsFunc(v.Router(node).Drift, func(d linux.Change) bool { return d.Key() == c.Key() })
		})
		switch {
		case len(left) == 1:
			r.note("Also on %s, and left as it is: %s.", node, left[0])
		case len(left) > 1:
			r.note("Also on %s, and left as it is: %s, and %d more.", node, left[0], len(left)-1)
		}
	}
}

// findTwins reports routers on one wire that have the same MAC address.
func (r *Report) findTwins(v survey.View, ports []survey.Port) {
	slices.SortFunc(ports, survey.Port.Compare)
	for i, a := range ports {
		for _, b := range ports[:i] {
			if mac := v.Link(a).MAC; mac != "" && a.Node != b.Node && mac == v.Link(b).MAC {
				r.addFault(Fault{Node: a.Node, Cause: fmt.Sprintf("%s and %s have the same MAC address, %s", b, a, mac)})
			}
		}
	}
}
