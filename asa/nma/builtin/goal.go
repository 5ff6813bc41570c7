package builtin

import (
	"context"
	"slices"
	"strconv"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/tools/linux"
)

// GoalOf returns the goal and the checks to which another thinker's plan for a
// job is held (ICON CTL-13). There are none unless the job asks, in words that
// this agent understands, for traffic to reach somewhere.
func (a *Agent) GoalOf(ctx context.Context, job nma.Job) (*icon.Goal, []icon.Step, error) {
	s := a.survey(ctx, job.Task)
	defer s.Close()
	request, unclear := a.understand(ctx, job, s)
	if unclear != nil || request.Traffic.To.IsZero() || !slices.Contains([]intent.Kind{intent.Path, intent.Repair}, request.Kind) {
		return nil, nil, nil // the other thinker may understand it
	}
	scope, err := diagnosis.ScopeOf(s, request.Traffic)
	if err != nil {
		return nil, nil, err
	}
	goal := &icon.Goal{Text: goalText(request, scope.Flows[0])}
	var checks []icon.Step
	for i, f := range scope.Flows {
		goal.Reach = append(goal.Reach, f.Reach())
		checks = append(checks, icon.Step{ID: "goal-" + strconv.Itoa(i+1), Node: f.From, Action: linux.ReadProbe(f.Probe()).Action, Why: goal.Text})
	}
	// A fault that is not in the configuration can be judged by the probes alone.
	if request.Kind == intent.Repair && diagnosis.CheckGoal(s, icon.Plan{Goal: goal}) == nil {
		goal.Reach = nil
	}
	return goal, checks, nil
}
