package icon

import (
	"net/netip"
	"time"
)

// A Plan is what an agent proposes: changes that are made all or not at all.
type Plan struct {
	// Summary says in one line what the plan is for.
	Summary string `json:"summary,omitzero"`
	// Steps are applied in order.
	Steps []Step `json:"step,omitempty"`
	// Checks run after the last step. If one fails, the plan is undone whole.
	Checks []Step `json:"check,omitempty"`
	// Risk is the agent's own rating, and is required (ICON CTL-1). It can
	// raise the gate's rating but never lower it.
	Risk Risk `json:"risk,omitzero"`
	// Confidence is the agent's, from 0 to 1. Zero means that it gave none.
	Confidence float64 `json:"confidence,omitzero,string"`
	// Goal is what the intent asked for, against which the steps are checked
	// (ICON CTL-13). Without one, the steps are literally what was asked.
	Goal *Goal `json:"goal,omitzero"`
	// Evidence is what the plan rests on, and Expires is when the context that
	// it was made in runs out (ICON CTL-5). Both are optional.
	Evidence []Observation `json:"evidence,omitempty"`
	Expires  time.Time     `json:"expires,omitzero"`
	// Exclusive locks the whole of each node that the plan changes, and not
	// only the objects.
	Exclusive bool `json:"exclusive,omitzero"`
}

// A Goal is the meaning of an intent, in a form that can be checked.
type Goal struct {
	Text  string  `json:"text,omitzero"`
	Reach []Reach `json:"reach,omitempty"`
}

// Reach asks that packets from a node arrive at an address.
type Reach struct {
	From   string     `json:"from"`
	Source netip.Addr `json:"source,omitzero"`
	To     netip.Addr `json:"to"`
	// Avoid and Via name nodes that the path must not and must cross.
	Avoid []string `json:"avoid,omitempty"`
	Via   []string `json:"via,omitempty"`
}

// An Observation is something that an agent saw, and when.
type Observation struct {
	Name    string    `json:"name"`
	Time    time.Time `json:"time"`
	Content string    `json:"content,omitzero"`
	// Digest is the SHA-256 of Content as it was taken, in hexadecimal.
	Digest string `json:"digest"`
}

// A Step is one action on one node.
type Step struct {
	// ID is unique within the plan, checks included.
	ID   string `json:"id" yang:"key"`
	Node string `json:"node"`
	Action
	// Why tells the person who approves what the step is for.
	Why string `json:"why,omitzero"`
}

// Risk is a class of risk (ICON CTL-1). The empty Risk is no rating.
type Risk string

// The classes of risk, from least to most.
const (
	Low      Risk = "low"
	Medium   Risk = "medium"
	High     Risk = "high"
	Critical Risk = "critical"
)

// Level is 1 for Low up to 4 for Critical, and 0 for anything else.
func (r Risk) Level() int {
	switch r {
	case Low:
		return 1
	case Medium:
		return 2
	case High:
		return 3
	case Critical:
		return 4
	}
	return 0
}

// Max returns the higher of two risks.
func (r Risk) Max(other Risk) Risk {
	if other.Level() > r.Level() {
		return other
	}
	return r
}
