package diagnosis

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// Reach states the flow as part of a plan's goal.
func (f Flow) Reach() icon.Reach {
	return icon.Reach{From: f.From, Source: f.Packet.From, To: f.To, Avoid: f.Avoid, Via: f.Via}
}

// CheckGoal returns an error unless a plan does what its goal asks and nothing
// else (ICON CTL-13). It judges only plans whose steps are all for Linux routers.
func CheckGoal(s *survey.Survey, plan icon.Plan) error {
	if plan.Goal == nil || len(plan.Goal.Reach) == 0 || slices.ContainsFunc(plan.Steps, func(s icon.Step) bool { return s.Tool != linux.Name }) {
		return nil
	}
	if len(plan.Steps) > maxSteps {
		return fmt.Errorf("the plan has %d steps, and at most %d are checked against a goal: split the work", len(plan.Steps), maxSteps)
	}
	var focus []netip.Addr
	for _, reach := range plan.Goal.Reach {
		focus = append(append(focus, reach.To), addressesOf(s.Router(reach.From), 0, false)...)
	}
	slices.SortFunc(focus, netip.Addr.Compare)
	s.Focus(slices.Compact(focus)...)
	steps := make([]Step, len(plan.Steps))
	for i, step := range plan.Steps {
		steps[i] = Step{Node: step.Node, Action: step.Action}
		s.Request(step.Node)
	}
	views, err := stages(s.Now(), steps)
	if err != nil {
		return fmt.Errorf("the plan cannot be carried out: %w", err)
	}
	after := views[len(steps)]
	var flows []Flow
	for _, reach := range plan.Goal.Reach {
		f := Flow{From: reach.From, Packet: linux.Packet{From: reach.Source, To: reach.To}, Avoid: reach.Avoid, Via: reach.Via, tolerant: true}
		if r := s.Router(f.From); r.Err != nil {
			return fmt.Errorf("the goal starts at %s, which cannot be read: %w", f.From, r.Err)
		}
		if !f.expect(s.Baseline()) {
			f.owner = ownerOf(s, f.To)
		}
		if trip := f.Trip(after); trip.stop() != nil {
			return fmt.Errorf("after the plan %s would not reach %s as asked: %s", f.From, f.To, trip)
		}
		flows = append(flows, f)
	}
	for i, step := range plan.Steps {
		without, err := apply(views[i], steps[i+1:])
		changes := without.Of(step.Node).Compare(after.Of(step.Node))
		if err == nil && len(changes) > 0 && asGood(without, after, step.Node, flows) {
			return fmt.Errorf("the goal does not need step %s on %s (%s)", step.ID, step.Node, changes[0])
		}
	}
	return nil
}
