package icon

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxApprovals bounds the signatures that one request can make a gate check.
const maxApprovals = 16

// consent is the approvals of one plan, as this node has verified them.
type consent struct {
	approvers []pki.Identity
	// doubt is why an approval that was offered does not count.
	doubt error
	// requester is who asked for the task, if the request bears that out, and
	// otherwise the task's agent.
	requester pki.Identity
	// request names the signed request, if it was believed.
	request string
	// hearsay is set if there is only another node's word for who asked.
	hearsay bool
}

// verifyApprovals checks each signature itself: the node that coordinates a
// plan is not believed about who approved it.
func (g *Gate) verifyApprovals(r Review, approvals []rpc.Envelope) (c consent) {
	for _, proof := range approvals[max(0, len(approvals)-maxApprovals):] {
		caller, in, err := a2u.OpResolve.VerifyWithin(g.config.Peers, proof, maxReviewAge)
		if err == nil {
			err = cmp.Or(r.approvedBy(in), Need{}.Admits(r.Task, caller.Identity))
		}
		if err != nil {
			c.doubt = err
			continue
		}
		c.approvers = append(c.approvers, caller.Identity)
	}
	return c
}

// approvedBy returns an error unless in approves exactly this plan.
func (r Review) approvedBy(in a2u.ResolveInput) error {
	switch {
	case in.PlanDigest == "":
		return errors.New("the approval names no plan")
	case in.Action == a2u.Approve && in.PlanDigest == r.Digest:
		return nil
	case in.Action == a2u.ModifyAndApprove && in.PlanDigest == r.Replaces && strings.HasPrefix(r.Replaces, r.Task.ID+"@"):
		// The approver signed the steps themselves.
		steps, err := parseModification(in.ModifiedParams)
		if err != nil {
			return err
		}
		signed, _ := canonical(steps) // they were JSON a moment ago
		if planned, err := canonical(r.steps("")); err == nil && bytes.Equal(signed, planned) {
			return nil
		}
	}
	return errors.New("the approval is for another plan")
}

func parseModification(params jsontext.Value) ([]Step, error) {
	var modified struct {
		Steps []Step `json:"step"`
	}
	if err := json.Unmarshal(params, &modified, json.RejectUnknownMembers(true)); err != nil {
		return nil, rpc.Errorf(rpc.InvalidRequest, `a modified plan is {"step": [{"id", "node", "tool", "op", "params"}, ...]}: %v`, err).WithCode(CodeInvalidPlan)
	}
	return modified.Steps, nil
}

// satisfies returns an error unless the approvals meet what a verdict needs.
func (c consent) satisfies(v Verdict, t Task, node string) error {
	missing := v.Need.Missing(t, c.approvers)
	if missing == 0 {
		return nil
	}
	why := fmt.Sprintf("rule %s: %s", v.Rule, v.Reason)
	for _, id := range c.approvers {
		c.doubt = cmp.Or(c.doubt, v.Need.Admits(t, id))
	}
	if c.doubt != nil {
		why = c.doubt.Error()
	}
	return refuse(CodeNeedsApproval, "%s needs %d more approval(s) that it can verify (%s)", node, missing, why)
}

func (c consent) byPerson() bool {
	return slices.ContainsFunc(c.approvers, func(id pki.Identity) bool { return id.Kind == pki.Person })
}

// rank is that of the highest who asked for the plan or approved it.
func (c consent) rank() (highest rank, who string) {
	highest, who = rankOf(c.requester), c.requester.Name
	for _, id := range c.approvers {
		if rankOf(id) > highest {
			highest, who = rankOf(id), id.Name
		}
	}
	return highest, who
}

// provenance is the verdict on who proposed a plan. A node can speak only for
// its own agent, so authority that policy gives to any other does not count,
// nor does it for the work that such an agent delegates.
func provenance(t Task) Verdict {
	if i := slices.IndexFunc(t.Delegators, func(name string) bool { return !strings.HasPrefix(name, "agent@") }); i >= 0 {
		return Verdict{Rule: "unproven-agent", Reason: t.Origin + " cannot speak for " + t.Delegators[i], Need: Need{Approvals: 1}}
	}
	if own := pki.AgentOf(t.Origin); t.Agent.Name == own.Name && t.Agent.Kind == own.Kind && slices.Equal(t.Agent.Roles, own.Roles) {
		return Verdict{}
	}
	return Verdict{Rule: "unproven-agent", Reason: t.Origin + " cannot speak for " + t.Agent.Name, Need: Need{Approvals: 1}}
}
