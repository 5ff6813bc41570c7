package nma

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
)

// No secret gets into a task's record (ICON OBS-6). One that a device may need
// is concealed, which is to say kept in the vault. Any other is redacted.

func (e *Engine) concealIntent(ctx context.Context, intent a2u.Intent) (_ a2u.Intent, err error) {
	if words := intent.NaturalLanguage; words != nil {
		intent.NaturalLanguage = new(*words)
		intent.NaturalLanguage.Text, err = e.cfg.Vault.Text(ctx, words.Text)
	}
	if s := intent.Structured; s != nil && err == nil {
		intent.Structured = new(*s)
		intent.Structured.Target = redact.Text(s.Target)
		intent.Structured.Constraints, err = e.cfg.Vault.JSON(ctx, s.Constraints)
	}
	return intent, err
}

func (e *Engine) concealPlan(ctx context.Context, plan *icon.Plan) (_ *icon.Plan, err error) {
	if plan == nil {
		return nil, nil
	}
	plan = new(*plan)
	if plan.Steps, err = e.cfg.Vault.Steps(ctx, plan.Steps); err != nil {
		return nil, err
	}
	if plan.Goal != nil {
		plan.Goal = &icon.Goal{Text: redact.Text(plan.Goal.Text), Reach: plan.Goal.Reach}
	}
	if slices.ContainsFunc(plan.Evidence, func(o icon.Observation) bool { return redact.Text(o.Content) != o.Content }) {
		return nil, errors.New("the agent's evidence holds a secret: it must redact what it saw before it takes the digest")
	}
	plan.Checks, err = e.cfg.Vault.Steps(ctx, plan.Checks)
	return plan, err
}

func (e *Engine) concealCorrection(ctx context.Context, c *icon.Correction) (err error) {
	for _, text := range []*string{&c.Goal, &c.Constraint, &c.Knowledge} {
		if *text, err = e.cfg.Vault.Text(ctx, *text); err != nil {
			return err
		}
	}
	c.Steps, err = e.cfg.Vault.Steps(ctx, c.Steps)
	return err
}

func holdsSecret(value jsontext.Value) (found bool) {
	redact.SwapJSON(value, func(string) string {
		found = true
		return redact.Mask
	})
	return found
}

// screen returns an agent's text redacted, or policy's refusal in its place (ICON ARC-6).
func (e *Engine) screen(t icon.Task, text string) string {
	if text = redact.Text(a2u.Clean(text)); text == "" {
		return ""
	}
	if err := e.cfg.Gate.Screen(t, text); err != nil {
		return "[" + err.Error() + "]"
	}
	return text
}

func (e *Engine) screenOutcome(t icon.Task, o Outcome) Outcome {
	o.Understood, o.Summary, o.Question = e.screen(t, o.Understood), e.screen(t, o.Summary), e.screen(t, o.Question)
	o.Data, o.Affected = redact.JSON(o.Data), slices.Clone(o.Affected)
	for i := range o.Affected {
		o.Affected[i] = redact.Text(o.Affected[i])
	}
	if rest := string(o.Data) + strings.Join(o.Affected, "\n"); rest != "" {
		if err := e.cfg.Gate.Screen(t, rest); err != nil {
			o.Summary, o.Data, o.Affected = joinSentences(o.Summary, "["+err.Error()+"]"), nil, nil
		}
	}
	if o.Escalation != nil {
		o.Escalation = &a2u.Escalation{Kind: o.Escalation.Kind, Reason: e.screen(t, o.Escalation.Reason)}
	}
	if plan := o.Plan; plan != nil { // concealPlan has made it ours
		plan.Summary = e.screen(t, plan.Summary)
		if plan.Goal != nil {
			plan.Goal.Text = e.screen(t, plan.Goal.Text)
		}
		for _, steps := range [][]icon.Step{plan.Steps, plan.Checks} {
			for i := range steps {
				steps[i].Why = e.screen(t, steps[i].Why)
			}
		}
	}
	return o
}

// An OutcomeRecord is the body of the event agent.outcome: how an agent read
// its intent, and what it came to (ICON OBS-2).
type OutcomeRecord struct {
	Understood string       `json:"understood,omitzero"`
	Summary    string       `json:"summary,omitzero"`
	Question   string       `json:"question,omitzero"`
	Failed     bool         `json:"failed,omitzero"`
	Confidence float64      `json:"confidence,omitzero"`
	Cites      []Citation   `json:"cites,omitempty"`
	Steps      []StepRecord `json:"step,omitempty"`
}

// A StepRecord says what one proposed step rests on.
type StepRecord struct {
	ID    string     `json:"id"`
	Why   string     `json:"why,omitzero"`
	Cites []Citation `json:"cites,omitempty"`
}

func (o Outcome) record() OutcomeRecord {
	r := OutcomeRecord{Understood: o.Understood, Summary: o.Summary, Question: o.Question, Failed: o.Failed, Cites: o.Cites}
	if o.Plan != nil {
		r.Confidence = o.Plan.Confidence
		for _, s := range slices.Concat(o.Plan.Steps, o.Plan.Checks) {
			r.Steps = append(r.Steps, StepRecord{s.ID, s.Why, o.StepCites[s.ID]})
		}
	}
	return r
}
