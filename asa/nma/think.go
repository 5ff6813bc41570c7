package nma

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// maxAnswer leaves room for the rest of the task in one message.
	maxAnswer = rpc.MaxMessage * 3 / 4
	// correctedPriority is above any that an intent can have (ICON ARC-4).
	correctedPriority = 11
	// maxPlans is how many plans one task may run.
	maxPlans = 20
)

// think has the agent work out the intent, when its turn comes.
func (t *task) think(ctx context.Context, r *record) error {
	e := t.engine
	supervised := r.supervised(e.node)
	if err := e.cfg.Gate.Wait(ctx, supervised); err != nil {
		return t.refused(ctx, err)
	}
	outcome, err := t.consult(ctx, r)
	supervised = t.supervised() // it may have been handed over
	if err == nil {
		err = vet(r, outcome)
	}
	if err == nil {
		outcome.Plan, err = e.concealPlan(ctx, outcome.Plan)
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
		c.entries = append(c.entries, c.entryBy(supervised.Agent.Name, agentOutcome, outcome.record()))
		switch {
		case outcome.Failed:
			c.fail(outcome.Summary)
		case outcome.Question != "":
			c.ask(outcome.Question)
		case outcome.Plan != nil:
			if c.Proposed, c.More, c.Escalation = outcome.Plan, outcome.More, outcome.Escalation; c.Escalation != nil {
				c.entries = append(c.entries, c.entryBy(supervised.Agent.Name, agentEscalated, c.Escalation))
			}
			c.enter(a2u.Planning)
		default:
			c.complete(outcome.Summary)
		}
	})
}

// consult returns when the agent does or ctx ends, so that stopping a task
// never needs the agent's help.
func (t *task) consult(ctx context.Context, r *record) (Outcome, error) {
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

	d := &desk{ctx: ctx, task: t, first: e.cfg.AgentFor(r.wanted()), limit: limit, leave: leave}
	t.draft(ctx, func(c *change) {
		c.startOver(a2u.Analyzing)
		c.Agent = d.first
	})
	job := Job{
		Task: t.supervised(), Intent: r.wanted(), Answers: r.Answers, Constraints: r.Constraints, Knowledge: r.Knowledge,
		Done: r.done(), ReadOnly: r.readOnly(), Desk: d,
	}
	answered := make(chan answer, 1)
	go e.ask(ctx, job, answered)
	for {
		select {
		case a := <-answered:
			return a.Outcome, cmp.Or(d.delegateFailure(), a.err)
		case <-ctx.Done():
			return Outcome{}, context.Cause(ctx)
		case <-limit.C:
			supervised := t.supervised()
			if e.hold(supervised) == nil {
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

func (t *task) supervised() icon.Task { return t.latest.Load().supervised(t.engine.node) }

type answer struct {
	Outcome
	err error
}

func (e *Engine) ask(ctx context.Context, job Job, answered chan<- answer) {
	defer func() {
		if p := recover(); p != nil {
			e.cfg.Logger.Error("the agent panicked", "task", job.Task.ID, "panic", redact.Text(fmt.Sprint(p)), "stack", string(debug.Stack()))
			answered <- answer{err: fmt.Errorf("the agent crashed: see the log of %s", e.node)}
		}
	}()
	outcome, err := e.cfg.Agent.Think(ctx, job)
	answered <- answer{outcome, err}
}

// hold returns an error if the gate would refuse the task, or make it wait.
func (e *Engine) hold(t icon.Task) error {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return e.cfg.Gate.Wait(ended, t)
}

// vet refuses an outcome that no agent may give.
func vet(r *record, o Outcome) error {
	intent := r.wanted()
	switch {
	case len(o.Summary)+len(o.Data) > maxAnswer:
		return fmt.Errorf("the answer is larger than the limit of %d MiB: ask for less", maxAnswer>>20)
	case len(o.Data) > 0 && (o.Data.Kind() != '{' || !o.Data.IsValid()):
		return errors.New("the agent's data is not a JSON object")
	case o.Escalation != nil && (o.Plan == nil || !slices.Contains(o.Escalation.Kind.Values(), o.Escalation.Kind)):
		return errors.New("an escalation needs the steps that are to be decided on, and is of a decision, an anomaly or a conflict")
	case o.Plan == nil:
		return nil
	case onlyAsks(intent):
		return fmt.Errorf("the agent proposed a change, which a %s intent never makes", intent.Structured.Type)
	case r.ReadOnly:
		return errors.New("the agent proposed a change, which the agent that delegated this task may not make")
	case r.Plans >= maxPlans:
		return fmt.Errorf("the agent has run %d plans, which is the limit for one task", maxPlans)
	}
	used := map[string]bool{}
	for _, s := range r.done() {
		used[s.ID] = true
	}
	for _, s := range slices.Concat(o.Plan.Steps, o.Plan.Checks) {
		if strings.HasPrefix(s.ID, findingPrefix) || used[s.ID] {
			return fmt.Errorf("the agent's step id %q is reserved for findings, or is that of an earlier step", s.ID)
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
