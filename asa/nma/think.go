package nma

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// maxAnswer leaves room for the rest of the task in one message.
	maxAnswer = rpc.MaxMessage * 3 / 4
	// correctedPriority is above any that an intent can have (ICON ARC-4).
	correctedPriority = 11
)

// think has the agent work out the intent, when its turn comes.
func (t *task) think(ctx context.Context, r *record) error {
	e := t.engine
	supervised := r.supervised(e.node)
	if err := e.cfg.Gate.Wait(ctx, supervised); err != nil {
		return t.refused(ctx, err)
	}
	outcome, err := t.consult(ctx, r, supervised)
	if err == nil {
		err = vet(r.wanted(), outcome)
	}
	if held := e.cfg.Gate.Wait(ctx, supervised); held != nil || ctx.Err() != nil {
		return t.refused(ctx, held)
	}
	if err != nil {
		outcome = Outcome{Summary: err.Error(), Failed: true}
	}
	outcome = e.screenOutcome(supervised, outcome)
	return t.set(func(c *change) {
		c.Task.Result = a2u.Result{Summary: outcome.Summary, AffectedResources: outcome.Affected, OutputData: outcome.Data}
		switch {
		case outcome.Failed:
			c.fail(outcome.Summary)
		case outcome.Question != "":
			c.ask(outcome.Question)
		case outcome.Plan != nil:
			c.Proposed = outcome.Plan
			c.enter(a2u.Planning)
		default:
			c.complete(outcome.Summary)
		}
	})
}

// consult returns when the agent does or ctx ends, so that stopping a task
// never needs the agent's help.
func (t *task) consult(ctx context.Context, r *record, supervised icon.Task) (Outcome, error) {
	e := t.engine
	priority := r.Intent.Priority()
	if r.Corrected {
		priority = correctedPriority
	}
	leave, err := e.queue.enter(ctx, priority)
	if err != nil {
		return Outcome{}, err
	}
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	limit := time.NewTimer(e.cfg.ThinkTimeout)
	defer limit.Stop()

	t.draft(ctx, func(c *change) { c.startOver(a2u.Analyzing) })
	job := Job{
		Task: supervised, Intent: r.wanted(), Answers: r.Answers, Constraints: r.Constraints, Knowledge: r.Knowledge,
		Desk: &desk{ctx: ctx, task: t, supervised: supervised, limit: limit, leave: leave},
	}
	answered := make(chan answer, 1)
	go e.ask(ctx, job, answered)
	for {
		select {
		case a := <-answered:
			return a.Outcome, a.err
		case <-ctx.Done():
			return Outcome{}, context.Cause(ctx)
		case <-limit.C:
			if !e.paused(supervised) {
				return Outcome{}, fmt.Errorf("the agent gave no answer within %s", e.cfg.ThinkTimeout)
			}
			// The gate holds the agent's reads, and the time is not the agent's to answer for.
			if err := e.cfg.Gate.Wait(ctx, supervised); err != nil {
				return Outcome{}, err
			}
			limit.Reset(e.cfg.ThinkTimeout)
		}
	}
}

type answer struct {
	Outcome
	err error
}

func (e *Engine) ask(ctx context.Context, job Job, answered chan<- answer) {
	defer func() {
		if p := recover(); p != nil {
			e.cfg.Logger.Error("the agent panicked", "task", job.Task.ID, "panic", p, "stack", string(debug.Stack()))
			answered <- answer{err: fmt.Errorf("the agent crashed: see the log of %s", e.node)}
		}
	}()
	outcome, err := e.cfg.Agent.Think(ctx, job)
	answered <- answer{outcome, err}
}

// paused reports whether the gate would make the task wait.
func (e *Engine) paused(t icon.Task) bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return e.cfg.Gate.Wait(ended, t) != nil
}

// vet refuses an outcome that no agent may give.
func vet(intent a2u.Intent, o Outcome) error {
	switch {
	case len(o.Summary)+len(o.Data) > maxAnswer:
		return fmt.Errorf("the answer is larger than the limit of %d MiB: ask for less", maxAnswer>>20)
	case len(o.Data) > 0 && (o.Data.Kind() != '{' || !o.Data.IsValid()):
		return errors.New("the agent's data is not a JSON object")
	case o.Plan == nil:
		return nil
	case onlyAsks(intent):
		return fmt.Errorf("the agent proposed a change, which a %s intent never makes", intent.Structured.Type)
	}
	for _, s := range slices.Concat(o.Plan.Steps, o.Plan.Checks) {
		if strings.HasPrefix(s.ID, findingPrefix) {
			return fmt.Errorf("the agent's step id %q is reserved for findings", s.ID)
		}
	}
	return nil
}

func onlyAsks(intent a2u.Intent) bool {
	s := intent.Structured
	return s != nil && (s.Type == a2u.Query || s.Type == a2u.Report || s.Type == a2u.Diagnose && !carriesIncident(intent))
}

// carriesIncident reports whether a diagnosis goes on to propose a repair,
// always behind a confirmation (A2U Appendix B).
func carriesIncident(intent a2u.Intent) bool {
	s := intent.Structured
	return s != nil && s.Type == a2u.Diagnose && s.ConstraintsSchema == "urn:ietf:params:xml:ns:yang:ietf-incident"
}

// screen returns an agent's text, or policy's refusal in its place (ICON ARC-6).
func (e *Engine) screen(t icon.Task, text string) string {
	if text = a2u.Clean(text); text == "" {
		return ""
	}
	if err := e.cfg.Gate.Screen(t, text); err != nil {
		return "[" + err.Error() + "]"
	}
	return text
}

func (e *Engine) screenOutcome(t icon.Task, o Outcome) Outcome {
	o.Summary, o.Question = e.screen(t, o.Summary), e.screen(t, o.Question)
	if rest := string(o.Data) + strings.Join(o.Affected, "\n"); rest != "" {
		if err := e.cfg.Gate.Screen(t, rest); err != nil {
			o.Summary, o.Data, o.Affected = joinSentences(o.Summary, "["+err.Error()+"]"), nil, nil
		}
	}
	if o.Plan != nil {
		plan := *o.Plan
		plan.Summary, plan.Steps, plan.Checks = e.screen(t, plan.Summary), slices.Clone(plan.Steps), slices.Clone(plan.Checks)
		for _, steps := range [][]icon.Step{plan.Steps, plan.Checks} {
			for i := range steps {
				steps[i].Why = e.screen(t, steps[i].Why)
			}
		}
		o.Plan = &plan
	}
	return o
}
