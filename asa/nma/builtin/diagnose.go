package builtin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/internal/words"
)

// Finding is the data of a diagnosis, a repair or a path.
type Finding struct {
	// Healthy is set if the traffic flows as asked, and no fault was found.
	Healthy    bool              `json:"healthy"`
	Faults     []diagnosis.Fault `json:"fault,omitempty"`
	RuledOut   []string          `json:"ruled-out,omitempty"`
	Notes      []string          `json:"note,omitempty"`
	Path       []string          `json:"path,omitempty"` // as it is now
	Confidence float64           `json:"confidence,string"`
}

// diagnose examines some traffic. Unless that is all that was asked, it also
// proposes what makes the traffic flow.
func diagnose(s *survey.Survey, desk nma.Desk, request intent.Request, scope diagnosis.Scope) (nma.Outcome, error) {
	steering := request.Kind == intent.Path || request.Kind == intent.Optimize
	if steering {
		scope = scope.Pinned()
	}
	r := diagnosis.Diagnose(s, scope)
	shown := 0
	if len(r.Broken) > 0 {
		shown = r.Broken[0]
	}
	flow := r.Flows[shown]
	desk.Note(nma.Finding{Action: "probe", Target: flow.From, Observation: fmt.Sprintf("%s: %s", flow.Destination(), r.Probes[shown])})

	if steering && len(r.Steps) > 0 {
		r.Faults = nil // another way is wanted, which is no fault of the present one
	}
	lines := []string{verdict(r, request.Traffic, shown)}
	if steering && len(r.Steps) > 0 {
		lines[0] = fmt.Sprintf("With %s, %s reaches %s by %s.", words.Count(len(r.Steps), "change"), flow.From, flow.Destination(), r.Repaired.There)
	}
	lines = append(lines, grounds(r)...)
	unmet := (len(r.Broken) > 0 || len(r.Faults) > 0 && request.Traffic.Routing != "") && len(r.Steps) == 0
	switch {
	case unmet && steering:
		lines = append(lines, "I found no such path, and propose nothing.")
	case unmet && len(r.Faults) > 0:
		lines = append(lines, "I found no change that would repair it.")
	case request.Kind == intent.Diagnose && len(r.Steps) > 0:
		lines = append(lines, offer(r))
	case len(r.Steps) > 0 && r.Unmended > 0:
		lines = append(lines, fmt.Sprintf("The plan leaves %s broken.", words.Count(r.Unmended, "flow")))
	}
	if request.Kind != intent.Diagnose && slices.ContainsFunc(r.Steps, func(s diagnosis.Step) bool { return s.Action.Tool == frr.Name }) {
		lines = append(lines, "This changes FRR's running configuration only. If frr.conf has the fault too, run `vtysh -c write` afterwards.")
	}
	o, err := report(lines, Finding{
		Healthy: len(r.Broken)+len(r.Faults) == 0, Faults: r.Faults, RuledOut: r.RuledOut, Notes: r.Notes,
		Path: r.Trips[shown].There.Nodes(), Confidence: r.Confidence,
	})
	if request.Kind != intent.Diagnose {
		if o.Failed = unmet; len(r.Steps) > 0 {
			propose(&o, s, r, goalText(request, flow))
		}
	}
	return o, err
}

// report returns the answer for a finding.
func report(lines []string, finding Finding) (nma.Outcome, error) {
	o, err := answer(strings.Join(lines, "\n"), finding)
	for _, f := range finding.Faults {
		if !slices.Contains(o.Affected, f.Node) {
			o.Affected = append(o.Affected, f.Node)
		}
	}
	return o, err
}

func offer(r diagnosis.Report) string {
	return fmt.Sprintf("I changed nothing. Ask me to fix it, and I will propose %s.", words.Count(len(r.Steps), "change"))
}

// verdict says in one sentence how the traffic fares.
func verdict(r diagnosis.Report, t intent.Traffic, shown int) string {
	flow, probe := r.Flows[shown], r.Probes[shown]
	subject := fmt.Sprintf("%s reaches %s", flow.From, flow.Destination())
	switch {
	case len(r.Broken) == 0 && t.To.IsZero():
		subject = fmt.Sprintf("Traffic gets through (%s checked)", words.Count(len(r.Flows), "flow"))
	case len(r.Broken) == 0:
		subject += fmt.Sprintf(" (%s, %s)", r.Trips[shown].There, probe)
	case t.To.IsZero():
		subject = fmt.Sprintf("%d of %s fail", len(r.Broken), words.Count(len(r.Flows), "flow"))
	case probe.Received > 0:
		subject += ", but not as it should"
	case flow.Packet.From.IsValid():
		subject = fmt.Sprintf("%s cannot reach %s from %s", flow.From, flow.Destination(), flow.Packet.From)
	default:
		subject = fmt.Sprintf("%s cannot reach %s", flow.From, flow.Destination())
	}
	switch {
	case len(r.Faults) == 0 && len(r.Broken) == 0 && r.Sessions > 0:
		return fmt.Sprintf("%s, I checked %s, and nothing is wrong.", subject, words.Count(r.Sessions, "routing session"))
	case len(r.Faults) == 0 && len(r.Broken) == 0 && t.Routing != "":
		return subject + ", and nothing is wrong. I know of no such routing session."
	case len(r.Faults) == 0 && len(r.Broken) == 0:
		return subject + ", and nothing is wrong."
	case len(r.Faults) == 0:
		return fmt.Sprintf("%s (%s), and I cannot explain it.", subject, probe)
	case len(r.Broken) == 0:
		return fmt.Sprintf("%s, but %s.", subject, r.Faults[0].Cause)
	case len(r.Faults) == 1:
		return fmt.Sprintf("%s: %s.", subject, r.Faults[0].Cause)
	}
	return fmt.Sprintf("%s. There are %d faults.", subject, len(r.Faults))
}

// maxTold is the most faults or changes that a summary spells out.
const maxTold = 5

// grounds returns the lines that support a verdict.
func grounds(r diagnosis.Report) (lines []string) {
	for i, f := range r.Faults {
		if i == maxTold {
			lines = append(lines, fmt.Sprintf("… and %d more, which are in the task's data.", len(r.Faults)-i))
			break
		}
		if len(r.Faults) > 1 {
			lines = append(lines, fmt.Sprintf("%d. %s.", i+1, f.Cause))
		}
		for _, evidence := range f.Evidence {
			lines = append(lines, "  - "+evidence)
		}
	}
	if len(r.RuledOut) > 0 {
		lines = append(lines, "Ruled out:")
	}
	for _, sound := range r.RuledOut {
		lines = append(lines, "  - "+sound)
	}
	return append(lines, r.Notes...)
}

func goalText(request intent.Request, flow diagnosis.Flow) string {
	t := request.Traffic
	text := fmt.Sprintf("%s reaches %s", flow.From, flow.Destination())
	if t.To.IsZero() {
		text = "every node reaches what it did"
	}
	if t.Routing != "" {
		text += ", with the routing sessions up"
	}
	if len(flow.Via) > 0 {
		text += " via " + strings.Join(flow.Via, ", ")
	}
	if len(t.Avoid) > 0 {
		text += ", avoiding " + strings.Join(t.Avoid, ", ")
	}
	return text
}

// propose gives an outcome the plan for a report's repair.
func propose(o *nma.Outcome, s *survey.Survey, r diagnosis.Report, goal string) {
	o.Plan = &icon.Plan{Summary: "make sure that " + goal, Risk: icon.Low, Confidence: r.Confidence, Goal: &icon.Goal{Text: goal}}
	for _, step := range r.Steps {
		addStep(o, step.Node, step.Action, step.Why())
		if !step.Restores {
			o.Plan.Risk = icon.Medium // the network has not run this way before
		}
	}
	for i, c := range r.Checks {
		o.Plan.Checks = append(o.Plan.Checks, icon.Step{
			ID: "check-" + strconv.Itoa(i+1), Node: c.Node, Action: c.Action, Why: c.Why,
		})
	}
	for _, f := range r.Mended {
		o.Plan.Goal.Reach = append(o.Plan.Goal.Reach, f.Reach())
	}
	// A goal speaks of configuration alone. It cannot justify a step that rests
	// on measurement, a routing daemon or a supervisor's word; there the checks stand alone.
	if s.Told() || diagnosis.CheckGoal(s, *o.Plan) != nil {
		o.Plan.Goal.Reach = nil
	}
}

// optimize proposes to move traffic to the path that measures best.
func optimize(s *survey.Survey, desk nma.Desk, request intent.Request, scope diagnosis.Scope) (nma.Outcome, error) {
	c, err := diagnosis.Compare(s, scope)
	if err != nil {
		return nma.Outcome{}, err
	}
	if !c.Better {
		return nma.Outcome{Summary: fmt.Sprintf("The traffic takes %s, and no other path measures clearly better.", c.Present)}, nil
	}
	o, err := diagnose(s, desk, request, c.Scope)
	o.Summary = fmt.Sprintf("The traffic takes %s, and %s measures better.\n%s", c.Present, c.Best, o.Summary)
	return o, err
}
