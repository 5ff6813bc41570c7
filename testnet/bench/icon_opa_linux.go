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

// iconAgainstOPA times a tool call through a running node's gate: the orders in
// force, the policy, a tool that does nothing, and the record in the log.
func iconAgainstOPA(ctx context.Context, b *Bench) error {
	row := Row{Name: "gate decision on a tool call, 100 rules", Unit: "µs", LowerIsBetter: true, Target: 1}
	if !b.Wants(row.Name) {
		return nil
	}
	document, module := opaPolicies()
	opa, err := opaDecider(ctx, module)
	if err != nil {
		return err
	}
	plan, err := topology.Generate("line:1")
	if err != nil {
		return err
	}
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{
		Configure: func(_ string, cfg *asa.Config) { cfg.Tools.Extra = []icon.Tool{idleTool{}} },
	})
	if err != nil {
		return err
	}
	defer lab.Close()
	operator, err := lab.Client("r1")
	if err != nil {
		return err
	}
	defer operator.Close()
	if _, err := policy.OpApply.Call(ctx, operator, policy.ApplyInput{Document: document}); err != nil {
		return err
	}
	gate := func(prefix string) func() error {
		task := icon.Task{ID: "bench", Origin: "r1", Agent: pki.AgentOf("r1")}
		action := icon.Action{Tool: idleTool{}.Name(), Op: "op0", Params: fmt.Appendf(nil, `{"destination":%q}`, prefix)}
		return func() error {
			_, err := lab.Node("r1").Gate().Read(ctx, task, action)
			return err
		}
	}
	if icon.Code(gate(opaDenied)()) != icon.CodeDenied || !errors.Is(opa(opaDenied)(), errOPADenies) {
		return errors.New("the gate and OPA do not both deny what the rules forbid")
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
	row.Tendril, row.Peer = median(ours), median(theirs)
	b.Report(row)
	return nil
}

func opaPolicies() (document, module string) {
	var y, r strings.Builder
	y.WriteString("inventory:\n  devices:\n")
	for i := range opaRoles {
		fmt.Fprintf(&y, "    r%d: {role: role%d}\n", i+1, i)
	}
	y.WriteString("rules:\n")
	r.WriteString("package gate\n")
	for i := range opaRules {
		role, op := i%opaRoles, i%opaOps
		fmt.Fprintf(&y, "  - {name: rule%d, at: read, match: {roles: [role%d], ops: [op%d]}, when: \"params.destination.within('10.%[1]d.0.0/16')\", then: deny}\n", i, role, op)
		fmt.Fprintf(&r, "deny contains \"rule%d\" if { input.role == \"role%d\"; input.op == \"op%d\"; net.cidr_contains(\"10.%[1]d.0.0/16\", input.params.destination) }\n", i, role, op)
	}
	return y.String(), r.String()
}

var errOPADenies = errors.New("OPA denies")

func opaDecider(ctx context.Context, module string) (func(prefix string) func() error, error) {
	query, err := rego.New(rego.Query("data.gate.deny"), rego.Module("gate.rego", module)).PrepareForEval(ctx)
	return func(prefix string) func() error {
		input := ast.MustParseTerm(fmt.Sprintf(`{"role": "role0", "op": "op0", "params": {"destination": %q}}`, prefix)).Value
		return func() error {
			results, err := query.Eval(ctx, rego.EvalParsedInput(input))
			if err == nil && len(results[0].Expressions[0].Value.([]any)) > 0 {
				return errOPADenies
			}
			return err
		}
	}, err
}

// An idleTool answers reads at once, and is asked nothing else.
type idleTool struct{ icon.Tool }

func (idleTool) Name() string { return "idle" }

func (idleTool) Read(context.Context, icon.Action) (jsontext.Value, error) { return nil, nil }
