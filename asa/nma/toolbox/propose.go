package toolbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma"
)

const proposeHelp = `Propose changes, to be made all or not at all. A plan that the gate refuses comes back with the reason. One that it accepts ends your turn, and waits for the approval that policy asks. The ops of the tool linux, with params:
add-route, replace-route, delete-route {"destination":"10.0.0.4/32","via":"10.3.4.4","link","metric"}
add-address, delete-address {"link":"eth1","prefix":"10.1.2.1/24"}
set-link {"name":"eth1","up":true,"mtu":1500}
set-sysctl {"name":"net.ipv4.ip_forward","value":1}
add-rule, delete-rule, set-neighbour, delete-neighbour, set-chain, delete-chain, add-filter, delete-filter, set-qdisc, delete-qdisc: the object as the read state shows it.
checks run last, and undo the plan if one fails: probe {"to":"10.0.0.4"}.
A reference such as [REDACTED:mfrggzdfmztwq2lk] may be given as it is: the device gets the secret that it stands for.`

const (
	stepsSchema = `{"type":"array","items":{"type":"object","properties":{` + actionSchema + `,"why":{"type":"string"},` + citesSchema + `},"required":["node","op"]}}`
	namesSchema = `{"type":"array","items":{"type":"string"}}`

	proposeSchema = `"summary":{"type":"string"},"risk":{"type":"string","enum":["low","medium","high","critical"]},` +
		confidenceSchema + `,"steps":` + stepsSchema + `,"checks":` + stepsSchema + `,` + groundsSchema + `,` +
		`"goal":{"type":"array","description":"the traffic that is to flow; the gate refuses a plan that falls short of it or does more",` +
		`"items":{"type":"object","properties":{"from":{"type":"string","description":"a node"},"to":{"type":"string","description":"an address"},` +
		`"avoid":` + namesSchema + `,"via":` + namesSchema + `},"required":["from","to"]}},` +
		`"first":{"type":"integer","minimum":1,"description":"run only this many steps, and give you another turn after them"},` +
		`"escalate":{"type":"object","description":"put the steps to a higher authority, since you cannot or should not settle this",` +
		`"properties":{"kind":{"type":"string","enum":["decision","anomaly","conflict"]},"reason":{"type":"string"}},"required":["kind","reason"]}`
)

type plannedStep struct {
	step
	Cites []string `json:"cites"`
}

type proposeInput struct {
	reason
	grounds
	Summary    string          `json:"summary"`
	Risk       icon.Risk       `json:"risk"`
	Confidence float64         `json:"confidence"`
	Steps      []plannedStep   `json:"steps"`
	Checks     []plannedStep   `json:"checks"`
	Goal       []icon.Reach    `json:"goal"`
	First      int             `json:"first"`
	Escalate   *a2u.Escalation `json:"escalate"`
}

func (in proposeInput) check() error {
	switch e := in.Escalate; {
	case strings.TrimSpace(in.Summary) == "" || len(in.Steps) == 0 || in.Risk.Level() == 0:
		return errors.New("a summary, at least one step, and a risk of low, medium, high or critical are required")
	case in.First < 0 || in.First > len(in.Steps):
		return fmt.Errorf("first must be from 1 to %d, the number of steps", len(in.Steps))
	case e != nil && (!slices.Contains(e.Kind.Values(), e.Kind) || strings.TrimSpace(e.Reason) == ""):
		return errors.New("escalate needs a reason, and a kind of decision, anomaly or conflict")
	case slices.ContainsFunc(in.Goal, func(r icon.Reach) bool { return r.From == "" || !r.To.IsValid() }):
		return errors.New("each part of the goal needs from, a node, and to, an address")
	}
	return nil
}

func (s *Session) propose(ctx context.Context, in proposeInput) (_ any, err error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	plan := icon.Plan{Summary: redact.Text(in.Summary), Risk: in.Risk.Max(s.terms.LeastRisk), Confidence: in.Confidence}
	if plan.Steps, err = s.number(ctx, "change-", in.Steps); err != nil {
		return nil, err
	}
	if plan.Checks, err = s.number(ctx, "check-", in.Checks); err != nil {
		return nil, err
	}
	if err := s.holdToGoal(ctx, &plan, in.Goal); err != nil {
		return nil, err
	}
	// The engine has the plan reviewed again. This review lets the thinker mend
	// it, and judges it whole even if only its first steps are to run.
	if _, err := s.box.Coordinator.Review(ctx, icon.Proposal{Task: s.job.Task, Plan: plan}); err != nil {
		return nil, err
	}
	o := s.outcomeOf(in.Summary, in.grounds)
	o.Plan, o.Escalation, o.StepCites = &plan, in.Escalate, map[string][]nma.Citation{}
	if o.More = in.First > 0; o.More && in.First < len(plan.Steps) {
		plan.Steps, plan.Checks, plan.Goal = plan.Steps[:in.First], nil, nil
	}
	for i, step := range plan.Steps {
		o.StepCites[step.ID] = s.cite(in.Steps[i].Cites)
		if plan.Steps[i].Why = strings.TrimSpace(step.Why + inWords(o.StepCites[step.ID])); !slices.Contains(o.Affected, step.Node) {
			o.Affected = append(o.Affected, step.Node)
		}
	}
	if o.Understood == "" && plan.Goal != nil {
		o.Understood = plan.Goal.Text
	}
	return s.conclude(o)
}

// holdToGoal gives a plan the goal that follows from the intent, in which the
// thinker has no say. What the thinker states counts only if none does: it
// could otherwise justify any step (ICON CTL-13).
func (s *Session) holdToGoal(ctx context.Context, plan *icon.Plan, stated []icon.Reach) error {
	job := s.job
	if s.terms.Words != "" {
		job.Intent = a2u.Words(s.terms.Words)
	}
	goal, checks, err := s.box.GoalOf(ctx, job)
	if err != nil {
		return fmt.Errorf("the goal cannot be worked out: %w", err)
	}
	for _, check := range checks {
		check.ID = s.nextID("goal-", plan.Checks)
		plan.Checks = append(plan.Checks, check)
	}
	if plan.Goal = goal; goal == nil && len(stated) > 0 {
		plan.Goal = &icon.Goal{Text: "as " + s.terms.Thinker + " states it", Reach: stated}
	}
	return nil
}

// number makes steps of a plan, with references for their secrets.
func (s *Session) number(ctx context.Context, prefix string, given []plannedStep) (steps []icon.Step, _ error) {
	if len(given) > icon.MaxSteps {
		return nil, fmt.Errorf("a plan may have %d steps at most", icon.MaxSteps)
	}
	for _, g := range given {
		id := s.nextID(prefix, steps)
		step, err := g.checked()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
		steps = append(steps, icon.Step{ID: id, Node: step.Node, Action: step.Action, Why: step.Why})
	}
	return s.box.Vault.Steps(ctx, steps)
}

// nextID counts on from the steps of the task's earlier plans.
func (s *Session) nextID(prefix string, before []icon.Step) string {
	n := 1
	for _, done := range s.job.Done {
		if strings.HasPrefix(done.ID, prefix) {
			n++
		}
	}
	for _, step := range before {
		if strings.HasPrefix(step.ID, prefix) {
			n++
		}
	}
	return prefix + strconv.Itoa(n)
}
