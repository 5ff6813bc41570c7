package nma

import (
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A record is everything known of a task, and is stored whole. Once shared it
// is never modified: a change works on a copy.
type record struct {
	Task          a2u.Task           `json:"task"`
	Intent        a2u.Intent         `json:"intent"`
	Confirmations []a2u.Confirmation `json:"confirmations,omitempty"`

	Requester  pki.Identity `json:"requester"`
	Request    Proof        `json:"request,omitzero"`
	Agent      string       `json:"agent,omitzero"` // if not the node's own
	Ancestors  []string     `json:"ancestors,omitempty"`
	Delegators []string     `json:"delegators,omitempty"`
	ParentNode string       `json:"parent-node,omitzero"`
	ReadOnly   bool         `json:"read-only,omitzero"` // as its delegator was

	// Shared is set on a task that passes from supervisor to supervisor. Its record
	// then also holds the term that wrote it, and the requests that it has answered.
	Shared   bool            `json:"shared,omitzero"`
	Term     uint64          `json:"term,omitzero"`
	Requests []sharedRequest `json:"requests,omitempty"`

	// What people have told the agent since the intent.
	Goal        string   `json:"goal,omitzero"` // replaces the intent
	Answers     []string `json:"answers,omitempty"`
	Constraints []string `json:"constraints,omitempty"`
	Knowledge   []string `json:"knowledge,omitempty"`
	Corrected   bool     `json:"corrected,omitzero"`

	Dictated bool `json:"dictated,omitzero"` // the plan's steps are a person's
	// Round counts the corrections, each of which makes delegated work lapse.
	Round int `json:"round,omitzero"`

	Delegates []delegate `json:"delegates,omitempty"`
	Ending    *ending    `json:"ending,omitzero"`

	Findings int `json:"findings,omitzero"` // how many the agent has noted
	// Plans counts the task's plans that have run, and Kept the steps of
	// Task.Plan up to the end of the last. More says that another turn follows this plan.
	Plans int  `json:"plans,omitzero"`
	Kept  int  `json:"kept,omitzero"`
	More  bool `json:"more,omitzero"`
	// Escalation is the agent's reason to put this plan to someone.
	Escalation *a2u.Escalation `json:"escalation,omitzero"`
	// Proposed waits for review. Doubt, if set, is why a gate did not accept
	// the approvals that it had before.
	Proposed *icon.Plan   `json:"proposed,omitzero"`
	Doubt    string       `json:"doubt,omitzero"`
	Review   *icon.Review `json:"review,omitzero"`
	Consent  consent      `json:"consent,omitzero"`
	// Deadline is when the open confirmation or question expires.
	Deadline time.Time `json:"deadline,omitzero"`
	// Leftover is what the gate said as it wound up a plan that was cancelled.
	Leftover string `json:"leftover,omitzero"`
}

// consent is how far the approval of one review has got.
type consent struct {
	Approvers []pki.Identity `json:"approvers,omitempty"`
	Proofs    []rpc.Envelope `json:"proofs,omitempty"`
	Stage     int            `json:"stage,omitzero"`     // in the approval chain
	Escalator string         `json:"escalator,omitzero"` // passed the decision on, and so may not take it
	Earlier   []string       `json:"earlier,omitempty"`  // passed it on before, with the same effect
}

// passedBy lists those who passed the decision on, in order.
func (c consent) passedBy() []string {
	if c.Escalator == "" {
		return nil
	}
	return append(slices.Clone(c.Earlier), c.Escalator)
}

// clone copies the slices whose elements a change may modify. The others are
// only appended to, and changes take turns.
func (r *record) clone() record {
	c := *r
	c.Task.Plan = slices.Clone(r.Task.Plan)
	c.Confirmations = slices.Clone(r.Confirmations)
	return c
}

// supervised returns the task as gates know it.
func (r *record) supervised(node string) icon.Task {
	t := icon.Task{
		ID: r.Task.ID, Origin: node, Shared: r.Shared, Context: r.Task.CorrelationID, Tenant: r.Task.TenantID, Created: r.Task.CreatedAt,
		Ancestors: r.Ancestors, Delegators: r.Delegators, Requester: r.Requester, Agent: pki.AgentOf(node),
	}
	if r.Agent != "" {
		t.Agent.Name = r.Agent
	}
	if r.Review != nil {
		t.Nodes = r.Review.Task.Nodes
	}
	return t
}

// wanted returns what the agent is to work on.
func (r *record) wanted() a2u.Intent {
	if r.Goal != "" {
		return a2u.Words(r.Goal)
	}
	return r.Intent
}

// words returns all that people have said of what the plan is to do, unless they gave its steps.
func (r *record) words() string {
	words := r.wanted().NaturalLanguage
	if words == nil || r.Dictated {
		return ""
	}
	return strings.Join(slices.Concat([]string{words.Text}, r.Answers, r.Constraints, r.Knowledge), "\n")
}

// readOnly reports whether the task may change nothing.
func (r *record) readOnly() bool { return r.ReadOnly || onlyAsks(r.wanted()) }

// done returns the steps and checks of the plans that have run.
func (r *record) done() []a2u.Step {
	return slices.DeleteFunc(slices.Clone(r.Task.Plan[:r.Kept]), isFinding)
}

// applying reports whether the task's plan is with the gate.
func (r *record) applying() bool { return r.Task.State == a2u.Executing && r.Review != nil }

func (r *record) awaiting() bool { return r.Task.State.Settled() && !r.Task.State.Final() }

// pending returns the open confirmation, or nil.
func (r *record) pending() *a2u.Confirmation {
	if n := len(r.Confirmations); n > 0 && r.Confirmations[n-1].Status == a2u.ConfirmationPending {
		return &r.Confirmations[n-1]
	}
	return nil
}

func (r *record) confirmation(id string) (a2u.Confirmation, bool) {
	for _, c := range r.Confirmations {
		if c.ID == id {
			return c, true
		}
	}
	return a2u.Confirmation{}, false
}

func (r *record) visibleTo(caller rpc.Caller) bool { return sees(caller, r.Task.TenantID) }

func sees(caller rpc.Caller, tenant string) bool {
	return caller.Tenant == "" || caller.Tenant == tenant
}

// planOf returns the plan that was reviewed.
func planOf(review *icon.Review) *icon.Plan {
	plan := review.Plan
	plan.Steps = make([]icon.Step, len(review.Steps))
	for i, s := range review.Steps {
		plan.Steps[i] = s.Step
	}
	return &plan
}
