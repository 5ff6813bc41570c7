package icon

import (
	"fmt"

	"github.com/tendril/tendril/a2u"
)

// Result is how far an order took effect (ICON INT-1).
type Result string

// The results.
const (
	Completed Result = "completed"
	Partial   Result = "partially-completed"
	Failed    Result = "failed"
	Unknown   Result = "unknown"
)

// Values lists the results.
func (Result) Values() []Result { return []Result{Completed, Partial, Failed, Unknown} }

// Mode is what the orders in force make of a target.
type Mode string

// The modes.
const (
	Running  Mode = "running"
	Paused   Mode = "paused"
	Isolated Mode = "isolated"
	Killed   Mode = "killed"
)

// Values lists the modes, from the freest to the most held.
func (Mode) Values() []Mode { return []Mode{Running, Paused, Isolated, Killed} }

// A Report is the answer to an order. That there is one means that the order
// was accepted.
type Report struct {
	ID      string  `json:"order-id"`
	Command Command `json:"command"`
	// Applied says that the order is in effect on every node that it concerns.
	// After a stop, none of them writes for its target any more.
	Applied bool      `json:"applied"`
	Result  Result    `json:"result"`
	Nodes   []Outcome `json:"node,omitempty"`
}

// An Outcome is one node's part of a report.
type Outcome struct {
	Node string `json:"name" yang:"key"`
	// Accepted says that the node verified the order, and Applied that it obeyed.
	Accepted bool   `json:"accepted"`
	Applied  bool   `json:"applied"`
	Result   Result `json:"result"`
	Reason   string `json:"reason,omitzero"`
	Before   Mode   `json:"before,omitzero"`
	After    Mode   `json:"after,omitzero"`
	// Tasks are the target's unfinished tasks that run on the node.
	Tasks     []TaskOutcome `json:"task,omitempty"`
	Reversals []Reversal    `json:"undone,omitempty"`
	// Status is set by [Inquire]. [Resume] sets the holds that remain.
	Status Status `json:"status,omitzero"`
}

func (o *Outcome) fail(result Result, format string, args ...any) {
	o.Applied, o.Result, o.Reason = false, result, a2u.Clean(fmt.Sprintf(format, args...))
}

// A TaskOutcome is a task as an order found and left it.
type TaskOutcome struct {
	ID     string        `json:"task-id" yang:"key"`
	Title  string        `json:"title,omitzero"`
	Agent  string        `json:"agent"`
	State  a2u.TaskState `json:"state"`
	Before Mode          `json:"before"`
	After  Mode          `json:"after"`
}

// Status is what restrains the agents of one node.
type Status struct {
	// Holds describes each order in force, apart from kills of single tasks.
	Holds []string `json:"hold,omitempty"`
	Locks []Lock   `json:"lock,omitempty"`
	Drift []Drift  `json:"drift,omitempty"`
	// Fallback is set while the supervisor is lost.
	Fallback      Fallback `json:"fallback,omitzero"`
	PolicyVersion uint64   `json:"policy-version,omitzero,string"`
}
