package icon_test

import (
	"fmt"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
)

// noCoreShutdowns adds one rule to the default policy.
type noCoreShutdowns struct{ icon.Policy }

func (p noCoreShutdowns) Decide(q icon.Question) icon.Verdict {
	if q.Point == icon.BeforeWrite && q.Node == "core1" && len(q.Step.Impact.Downed) > 0 {
		return icon.Verdict{Deny: true, Rule: "core-stays-up", Reason: "links of the core are never shut"}
	}
	return p.Policy.Decide(q)
}

func ExamplePolicy() {
	rules := noCoreShutdowns{policy.Default()}
	task := icon.Task{Requester: pki.Operator(), Agent: pki.AgentOf("edge1")}
	step := icon.ReviewedStep{Impact: icon.Impact{Downed: []string{"eth1"}}}
	fmt.Println(rules.Decide(icon.Question{Point: icon.BeforeWrite, Node: "core1", Step: &step}).Reason)

	// Elsewhere the step is allowed, and its plan waits for a person.
	verdict := rules.Decide(icon.Question{Point: icon.BeforePlan, Task: task, Review: &icon.Review{Steps: []icon.ReviewedStep{step}}})
	fmt.Println(verdict.Risk, "risk;", verdict.Need.Missing(task, nil), "approval missing")
	fmt.Println(verdict.Need.Missing(task, []pki.Identity{pki.Operator()}), "once the operator has approved")
	// Output:
	// links of the core are never shut
	// high risk; 1 approval missing
	// 0 once the operator has approved
}
