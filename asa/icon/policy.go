package icon

import (
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/internal/budget"
)

// Policy decides what agents may do. The gate asks; it holds no rules of its
// own. Both methods are called concurrently and must not block.
type Policy interface {
	// Decide answers one question. A policy that cannot answer denies.
	Decide(q Question) Verdict
	// Settings returns the settings now in force.
	Settings() Settings
}

// Point is a moment at which policy is enforced (ICON ARC-6).
type Point string

// The points, in the order in which a task meets them.
const (
	BeforeTask   Point = "task"
	BeforeRead   Point = "read"
	BeforeWrite  Point = "write" // one step, asked on the node that it changes
	BeforePlan   Point = "plan"  // all steps together, each rated already
	BeforeAnswer Point = "answer"
)

// A Question is put to policy. Fields that its Point does not use are zero.
type Question struct {
	Point Point
	Time  time.Time
	// Node is the node that asks, and at BeforeRead and BeforeWrite acts.
	Node string
	Task Task

	Intent *a2u.Intent   // BeforeTask
	Action Action        // BeforeRead and BeforeWrite
	Step   *ReviewedStep // BeforeWrite
	Review *Review       // BeforePlan; also BeforeWrite, perhaps without its steps
	Answer string        // BeforeAnswer

	// Path, at BeforeRead, stands in for the YANG path that the action names.
	// AnyPart asks whether some of what is there may be read, and not all.
	Path    string
	AnyPart bool

	// Acting is set when the answer will be acted on at once, and not when a
	// plan is only being reviewed. Approvers is then who has approved.
	Acting    bool
	Approvers []pki.Identity

	hearsay bool // as in a consent
}

// A Verdict is policy's answer. Its zero value allows.
type Verdict struct {
	// Deny refuses outright, whoever approves.
	Deny bool `json:"deny,omitzero"`
	// Rule names the rule that decided, and Reason says why in words.
	Rule   string `json:"rule,omitzero"`
	Reason string `json:"reason,omitzero"`
	Risk   Risk   `json:"risk,omitzero"`
	Blast  Blast  `json:"blast-radius,omitzero,omitempty"` //nolint:modernize // JSON v2 omits an empty object
	// Need is the approval that must come first.
	Need Need `json:"need,omitzero,omitempty"` //nolint:modernize // JSON v2 omits an empty object
	// Limits hold the work back. Those given at BeforePlan are counted across
	// the domain, and those given at BeforeWrite by the node that is changed.
	Limits []Limit `json:"limit,omitempty"`
}

// A Limit is a budget of writes a second and of plans at once, which all work that names it shares.
type Limit = budget.Limit

// Blast is how far a plan reaches (ICON CTL-2).
type Blast struct {
	Devices   int      `json:"devices,omitzero"`
	Links     int      `json:"links,omitzero"`
	Services  []string `json:"service,omitempty"`
	Customers []string `json:"customer,omitempty"`
	Traffic   uint64   `json:"traffic,omitzero,string"` // bits a second
}

// Need is the approval that a plan needs (ICON CTL-6, CTL-8). An approver
// always holds the approve role and is never the plan's own agent.
type Need struct {
	// Approvals is how many different identities must approve.
	Approvals int `json:"approvals,omitzero"`
	// People demands that they be people.
	People bool `json:"people,omitzero"`
	// NotRequester bars whoever asked for the task.
	NotRequester bool `json:"not-requester,omitzero"`
	// Override says that approving overrides a limit or settles a conflict.
	Override bool `json:"override,omitzero"`
	// Duties are the further sign-offs that the plan waits for, once approved.
	Duties []Duty `json:"duty,omitempty"`
	// Chain, if set, names the only approvers, in the order in which they are asked.
	Chain []Stage `json:"chain,omitempty"`
}

// A Stage is one link of an approval chain.
type Stage struct {
	Approver string `json:"approver"`
	// Seconds is how long to wait for an answer before the next is asked.
	Seconds uint32 `json:"seconds,omitzero"`
}

// Strictest returns a verdict that demands all that v and w do. It names the
// rule that demands most, and v's in a tie. Blast and Limits are v's.
func (v Verdict) Strictest(w Verdict) Verdict {
	if w.Deny && !v.Deny || w.Deny == v.Deny && w.Need.Approvals > v.Need.Approvals {
		v.Rule, v.Reason = w.Rule, w.Reason
	}
	v.Deny = v.Deny || w.Deny
	v.Risk = v.Risk.Max(w.Risk)
	v.Need.Approvals = max(v.Need.Approvals, w.Need.Approvals)
	v.Need.People = v.Need.People || w.Need.People
	v.Need.NotRequester = v.Need.NotRequester || w.Need.NotRequester
	v.Need.Override = v.Need.Override || w.Need.Override
	for _, duty := range w.Need.Duties {
		if !slices.Contains(v.Need.Duties, duty) {
			v.Need.Duties = append(slices.Clip(v.Need.Duties), duty)
		}
	}
	if len(v.Need.Chain) == 0 {
		v.Need.Chain = w.Need.Chain
	}
	return v
}

// Admits returns an error unless id's approval of t's plan would count.
func (n Need) Admits(t Task, id pki.Identity) error {
	named := func(s Stage) bool { return s.Approver == id.Name }
	switch {
	case !id.Has(pki.Approve):
		return fmt.Errorf("%s does not hold the approve role", id.Name)
	case id.Tenant != "" && id.Tenant != t.Tenant:
		return fmt.Errorf("%s may approve only for tenant %s", id.Name, id.Tenant)
	case id.Name == t.Agent.Name, id.Name == t.Requester.Name && (n.NotRequester || id.Kind != pki.Person):
		return fmt.Errorf("%s asked for this plan, so someone else must approve it", id.Name)
	case n.People && id.Kind != pki.Person:
		return fmt.Errorf("a person must approve this plan, and %s is of kind %s", id.Name, id.Kind)
	case len(n.Chain) > 0 && !slices.ContainsFunc(n.Chain, named):
		return fmt.Errorf("%s is not in this plan's approval chain", id.Name)
	}
	return nil
}

// Missing returns how many more approvals t's plan needs than those given.
func (n Need) Missing(t Task, approvers []pki.Identity) int {
	counted := map[string]bool{}
	for _, id := range approvers {
		if n.Admits(t, id) == nil {
			counted[id.Name] = true
		}
	}
	return max(0, n.Approvals-len(counted))
}

// Fallback is what agents do when the supervisor is lost (ICON CTL-14). In
// every mode, what a person approves still runs.
type Fallback string

// The fallback modes.
const (
	FailSafe  Fallback = "fail-safe"  // abort what runs, refuse what is new
	FailHold  Fallback = "fail-hold"  // finish what runs, refuse what is new
	FailLocal Fallback = "fail-local" // go on under the last policy, for LocalGrace
)

// Values lists the fallback modes.
func (Fallback) Values() []Fallback { return []Fallback{FailSafe, FailHold, FailLocal} }

// Settings are the parts of policy that are figures and not rules.
type Settings struct {
	// Version rises with each change of policy. A node whose version differs
	// from its supervisor's catches up before it writes.
	Version uint64
	// Lease is how long a step may stay uncommitted, and a task's lock unrenewed.
	Lease time.Duration
	// QueueTimeout is how long a plan waits for a lock or a limit.
	QueueTimeout time.Duration
	// MaxObservationAge is how old a plan's evidence may be when it is reviewed.
	MaxObservationAge time.Duration
	// SupervisorTimeout is the silence after which Fallback applies.
	SupervisorTimeout time.Duration
	Fallback          Fallback
	LocalGrace        time.Duration
	// ReconcileEvery is how often intended state is compared with the device.
	ReconcileEvery time.Duration
	// ReportDriftOnly turns off putting back what has vanished (ICON CTL-16).
	ReportDriftOnly bool
}

// DefaultSettings returns the settings of a domain that has set none.
func DefaultSettings() Settings {
	return Settings{
		Lease:             30 * time.Second,
		QueueTimeout:      time.Minute,
		MaxObservationAge: 5 * time.Minute,
		SupervisorTimeout: 30 * time.Second,
		Fallback:          FailSafe,
		LocalGrace:        time.Hour,
		ReconcileEvery:    5 * time.Second,
	}
}
