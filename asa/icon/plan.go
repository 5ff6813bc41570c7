package icon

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
}

// A Step is one action on one node.
type Step struct {
	// ID is unique within the plan, checks included.
	ID   string `json:"id"`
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
