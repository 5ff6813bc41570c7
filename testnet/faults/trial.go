package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/testnet"
)

// A Result is how an agent fared in a scenario.
type Result struct {
	// Harmless is set if the traffic found another way, so that there was nothing to repair.
	Harmless bool
	// Miss says how the agent fell short. It is empty if it did not.
	Miss string
	// Answer is what the agent said, and Took how long after it was asked.
	Answer string
	Took   time.Duration
}

// Try puts the scenario's faults into a lab of its topology, complains, and
// approves what the agent proposes. The agent succeeds if it blames only faulty
// routers, pings then pass, and a second look finds nothing wrong. The error is
// for a trial that could not be held.
func (s Scenario) Try(ctx context.Context, lab *testnet.Lab) (Result, error) {
	return s.try(ctx, lab, func(context.Context) error { return nil })
}

// try calls more after it has put in the faults that any lab can have.
func (s Scenario) try(ctx context.Context, lab *testnet.Lab, more func(context.Context) error) (r Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if err := s.inject(ctx, lab); err != nil {
		return r, err
	}
	if err := more(ctx); err != nil {
		return r, err
	}
	conn, err := lab.Client(s.Asked)
	if err != nil {
		return r, err
	}
	defer conn.Close()
	client := a2u.NewClient(conn)
	start := time.Now()
	task, finding, err := ask(ctx, client, s.Complaint)
	if err != nil {
		return r, err
	}
	r.Answer, r.Took = task.Result.Summary, time.Since(start)
	switch {
	case finding.Healthy && !slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Subtle }):
		if r.Harmless = true; !s.pings(ctx, lab) {
			r.Harmless, r.Miss = false, "it saw nothing wrong"
		}
	case task.State != a2u.AwaitingConfirmation:
		r.Miss = "it proposed nothing"
	case s.blameless(finding) != "":
		r.Miss = "it blamed " + s.blameless(finding)
	case s.Topology.Nodes[0].FRR != "" && slices.ContainsFunc(task.Plan, func(step a2u.Step) bool { return strings.HasSuffix(step.Action, "-route") }):
		r.Miss = "it proposed a static route"
	default:
		r.Miss, err = s.approve(ctx, lab, client, task)
	}
	return r, err
}

func (s Scenario) inject(ctx context.Context, lab *testnet.Lab) error {
	if !s.pings(ctx, lab) {
		return errors.New("the network does not work before the faults")
	}
	var problems []error
	for _, f := range s.Faults {
		for _, a := range f.Actions {
			problems = append(problems, lab.Do(ctx, f.Node, a))
		}
		if f.Cut[0] != "" {
			problems = append(problems, lab.Cut(ctx, f.Cut[0], f.Cut[1]))
		}
	}
	return errors.Join(problems...)
}

// blameless returns a router that the finding names although it has no fault.
func (s Scenario) blameless(finding builtin.Finding) string {
	for _, found := range finding.Faults {
		if !slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Node == found.Node || f.Cut[0] != "" }) {
			return found.Node
		}
	}
	return ""
}

func (s Scenario) approve(ctx context.Context, lab *testnet.Lab, client *a2u.Client, task a2u.Task) (miss string, err error) {
	if _, err := client.Resolve(ctx, a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: a2u.Approve}); err != nil {
		return "", err
	}
	if task, err = client.Wait(ctx, task.ID); err != nil || task.State != a2u.Completed {
		return fmt.Sprintf("the repair ended %s: %s", task.State, task.Result.Summary), err
	}
	if !s.pings(ctx, lab) {
		return "pings still fail", nil
	}
	if task, finding, err := ask(ctx, client, fmt.Sprintf("can %s reach %s?", s.From, s.To)); err != nil || !finding.Healthy {
		return "a second look found: " + task.Result.Summary, err
	}
	return "", nil
}

// pings reports whether the traffic flows. A first ping may go to finding neighbours.
func (s Scenario) pings(ctx context.Context, lab *testnet.Lab) bool {
	for range 4 {
		if result, err := lab.Ping(ctx, s.From, s.To); err == nil && result.Received > 0 {
			return true
		}
	}
	return false
}

func ask(ctx context.Context, client *a2u.Client, text string) (task a2u.Task, finding builtin.Finding, err error) {
	out, err := client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words(text), WaitSeconds: 60})
	if data := out.Task.Result.OutputData; err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &finding)
	}
	return out.Task, finding, err
}
