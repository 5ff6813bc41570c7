package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// Each of the rules denies one operation on one role of device within one
// prefix. Both engines get them in the form that they are quickest with: OPA's
// query is prepared, its rules are indexed and its input is parsed beforehand.
const (
	opaRules   = 100
	opaRoles   = 5
	opaOps     = 4
	opaAllowed = "192.0.2.0/24"
	opaDenied  = "10.80.1.0/24" // by rule 80, which is about role0 and op0
)

// A decider returns a function that decides on one call for a prefix.
type decider func(prefix string) func() error

// iconAgainstOPA times three decisions. A read passes a running node's gate: the
// orders in force, the policy, a tool that does nothing, and the record in the
// log. A change is first judged by policy alone, which is the work that OPA does
// and also its risk, blast radius and authority. Its whole review adds the diff,
// a second judgement as a plan, the digest that is signed, and the record.
func iconAgainstOPA(ctx context.Context, b *Bench) error {
	const read, verdict, review = "gate decision on a read, 100 rules", "policy's decision on a change, 100 rules", "gate decision on a change, whole review, 100 rules"
	if !b.Wants(read, verdict, review) {
		return nil
	}
	document, module := opaPolicies()
	opa, err := opaDecider(ctx, module)
	if err != nil {
		return err
	}
	rules, err := policy.Parse("bench", []byte(document))
	if err != nil {
		return err
	}
	plan, err := topology.Generate("line:1")
	if err != nil {
		return err
	}
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{
		Configure: func(_ string, cfg *asa.Config) { cfg.Tools.Extra, cfg.Gate.Policy = []icon.Tool{idleTool{}}, rules },
	})
	if err != nil {
		return err
	}
	defer lab.Close()
	node, task := lab.Node("r1"), icon.Task{ID: "bench", Origin: "r1", Agent: pki.AgentOf("r1")}
	call := func(prefix string) icon.Step {
		return icon.Step{ID: "step", Node: "r1", Action: icon.Action{Tool: idleTool{}.Name(), Op: "op0", Params: fmt.Appendf(nil, `{"destination":%q}`, prefix)}}
	}
	return errors.Join(
		opaCompare(b, read, opa, func(prefix string) func() error {
			action := call(prefix).Action
			return func() error {
				_, err := node.Gate().Read(ctx, task, action)
				return err
			}
		}),
		opaCompare(b, verdict, opa, func(prefix string) func() error {
			step := icon.ReviewedStep{Step: call(prefix), Changes: idleChanges()}
			q := icon.Question{Point: icon.BeforeWrite, Node: "r1", Task: task, Action: step.Action, Step: &step, Review: &icon.Review{}}
			return func() error {
				if rules.Decide(q).Deny {
					return errDenied
				}
				return nil
			}
		}),
		opaCompare(b, review, opa, func(prefix string) func() error {
			proposal := icon.Proposal{Task: task, Plan: icon.Plan{Risk: icon.Low, Steps: []icon.Step{call(prefix)}}}
			return func() error {
				_, err := node.Coordinator().Review(ctx, proposal)
				return err
			}
		}))
}

func opaCompare(b *Bench, name string, opa, gate decider) error {
	if !b.Wants(name) {
		return nil
	}
	if err := gate(opaDenied)(); icon.Code(err) != icon.CodeDenied && !errors.Is(err, errDenied) || !errors.Is(opa(opaDenied)(), errDenied) {
		return fmt.Errorf("%s: the gate and OPA do not both deny what the rules forbid", name)
	}
	var ours, theirs []float64
	for range 5 {
		g, gateErr := rate(1, time.Second, gate(opaAllowed))
		time.Sleep(200 * time.Millisecond) // for the log to settle, outside OPA's time
		o, opaErr := rate(1, time.Second, opa(opaAllowed))
		if err := errors.Join(gateErr, opaErr); err != nil {
			return err
		}
		ours, theirs = append(ours, 1e6/g), append(theirs, 1e6/o)
	}
	b.Report(Row{Name: name, Tendril: median(ours), Peer: median(theirs), Unit: "µs", LowerIsBetter: true, Target: 1})
	return nil
}

func opaPolicies() (document, module string) {
	var y, r strings.Builder
	y.WriteString("inventory:\n  tools: {idle: [op0, op1, op2, op3]}\n  devices:\n")
	for i := range opaRoles {
		fmt.Fprintf(&y, "    r%d: {role: role%d}\n", i+1, i)
	}
	y.WriteString("rules:\n")
	r.WriteString("package gate\n")
	for i := range opaRules {
		role, op := i%opaRoles, i%opaOps
		for _, at := range []icon.Point{icon.BeforeRead, icon.BeforeWrite} {
			fmt.Fprintf(&y, "  - {name: %[4]s%[1]d, at: %[4]s, match: {roles: [role%[2]d], ops: [op%[3]d]}, when: \"params.destination.within('10.%[1]d.0.0/16')\", then: deny}\n", i, role, op, at)
		}
		fmt.Fprintf(&r, "deny contains \"rule%d\" if { input.role == \"role%d\"; input.op == \"op%d\"; net.cidr_contains(\"10.%[1]d.0.0/16\", input.params.destination) }\n", i, role, op)
	}
	return y.String(), r.String()
}

var errDenied = errors.New("denied")

func opaDecider(ctx context.Context, module string) (decider, error) {
	query, err := rego.New(rego.Query("data.gate.deny"), rego.Module("gate.rego", module)).PrepareForEval(ctx)
	return func(prefix string) func() error {
		input := ast.MustParseTerm(fmt.Sprintf(`{"role": "role0", "op": "op0", "params": {"destination": %q}}`, prefix)).Value
		return func() error {
			results, err := query.Eval(ctx, rego.EvalParsedInput(input))
			if err == nil && len(results[0].Expressions[0].Value.([]any)) > 0 {
				return errDenied
			}
			return err
		}
	}, err
}

// An idleTool answers reads and diffs at once, and is asked nothing else.
type idleTool struct{ icon.Tool }

func (idleTool) Name() string { return "idle" }

func (idleTool) Read(context.Context, icon.Action) (jsontext.Value, error) { return nil, nil }

func (idleTool) Diff(context.Context, icon.Action) (icon.Diff, error) {
	return icon.Diff{Changes: idleChanges()}, nil
}

func idleChanges() []icon.Change {
	return []icon.Change{{Object: "route " + opaAllowed, After: &icon.State{Text: opaAllowed + " dev lo"}}}
}
