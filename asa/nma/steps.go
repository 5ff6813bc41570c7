package nma

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

// A task's steps are the agent's findings, then the plan's steps, then its
// checks, and so again for each further plan.
const (
	findingPrefix = "finding-"
	maxFindings   = 200 // older ones stay in the log alone
)

func findingID(n int) string { return findingPrefix + strconv.Itoa(n) }

func isFinding(s a2u.Step) bool { return strings.HasPrefix(s.ID, findingPrefix) }

func (c *change) addFinding(f Finding) {
	if c.Findings++; len(c.Task.Plan)-c.Kept >= maxFindings {
		c.Task.Plan = slices.Delete(c.Task.Plan, c.Kept, c.Kept+1)
	}
	c.Task.Plan = append(c.Task.Plan, a2u.Step{
		ID: findingID(c.Findings), Action: cmp.Or(f.Action, "note"), Target: f.Target,
		Status: a2u.StepCompleted, Observation: f.Observation, CompletedAt: c.now,
	})
	c.number()
}

// adopt makes a reviewed plan the task's. Earlier approvals lapse.
func (c *change) adopt(review icon.Review) {
	c.Review, c.Proposed, c.Consent = &review, nil, consent{}
	findings := slices.DeleteFunc(c.Task.Plan[c.Kept:], func(s a2u.Step) bool { return !isFinding(s) })
	c.Task.Plan = c.Task.Plan[:c.Kept+len(findings)]
	for _, s := range slices.Concat(planOf(&review).Steps, review.Plan.Checks) {
		c.Task.Plan = append(c.Task.Plan, a2u.Step{
			ID: s.ID, Action: s.Op, Target: s.Node, InputParams: s.Params, Status: a2u.StepPending, Observation: a2u.Clean(s.Why),
		})
	}
	c.number()
	c.notify(a2u.Payload{PlanGenerated: &a2u.PlanGenerated{StepCount: uint32(len(c.Task.Plan))}})
}

func (c *change) number() {
	for i := range c.Task.Plan {
		c.Task.Plan[i].Position = uint32(i + 1)
	}
}

// A report is what the gate said of a step, and when.
type report struct {
	icon.StepResult
	at time.Time
}

// advance notes the gate's report on a step. After a restart the gate repeats
// its reports, and those are not announced again.
func (c *change) advance(result report) {
	i := slices.IndexFunc(c.Task.Plan[c.Kept:], func(s a2u.Step) bool { return s.ID == result.Step })
	if i < 0 {
		return
	}
	step, detail := &c.Task.Plan[c.Kept+i], a2u.Clean(result.Detail)
	was := step.Status
	step.Observation = cmp.Or(detail, step.Observation)
	switch {
	case result.State == icon.StepRunning && was == a2u.StepPending:
		step.Status, step.StartedAt = a2u.StepRunning, result.at
	case result.State == icon.StepDone && was != a2u.StepCompleted:
		step.Status, step.CompletedAt = a2u.StepCompleted, result.at
		c.notify(a2u.Payload{StepCompleted: &a2u.StepCompletion{StepID: step.ID, Observation: step.Observation}})
	case result.State == icon.StepFailed && was != a2u.StepFailed:
		step.Status, step.CompletedAt = a2u.StepFailed, result.at
		c.notify(a2u.Payload{StepFailed: &a2u.StepFailure{StepID: step.ID, ExceptionType: icon.CodeFailed, AffectedScope: step.Target}})
	case result.State == icon.StepUndone && was != a2u.StepFailed:
		step.Status, step.Observation = a2u.StepSkipped, strings.TrimSuffix("undone: "+detail, ": ")
	}
}
