package icon

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/redact"
)

// A Task says whose work something is. It goes with every request to a gate.
type Task struct {
	ID string `json:"id"`
	// Origin is the node that runs the task.
	Origin string `json:"origin"`
	// Shared is set if Origin was the leader of several supervisors. The task is
	// then run by whichever of them leads.
	Shared bool `json:"shared,omitzero"`
	// Context ties related tasks together, to be undone as one (ICON INT-2).
	// It is A2U's correlation-id.
	Context string `json:"context,omitzero"`
	// Ancestors are the tasks that delegated this one, outermost first. What
	// stops or undoes one of them does the same to this one.
	Ancestors []string `json:"ancestor,omitempty"`
	// Delegators names the agents of those tasks, to the same end.
	Delegators []string  `json:"delegator,omitempty"`
	Tenant     string    `json:"tenant,omitzero"`
	Created    time.Time `json:"created,omitzero"`
	// Requester asked for the work, and Agent does it.
	Requester pki.Identity `json:"requester"`
	Agent     pki.Identity `json:"agent"`
	// Nodes are those that the task's plan changes, once it has one.
	Nodes []string `json:"node,omitempty"`
}

// within reports whether t is the task id, or was delegated by it.
func (t Task) within(id string) bool { return t.ID == id || slices.Contains(t.Ancestors, id) }

// Engine is what intervention needs of a node's task engine. No method may
// wait for an agent.
type Engine interface {
	// Active lists the tasks that have not ended, without reading the disk.
	Active() []Activity
	// Stop cancels a task's work at once, with [ErrCancelled] as the cause. The
	// task then ends as ABORTED. Stop does not wait for that to be stored.
	Stop(task, reason string)
	// Correct drops what a task was doing, lets its approvals lapse, and goes on
	// from the correction, ahead of queued work.
	Correct(ctx context.Context, task string, by pki.Identity, c Correction) error
	// Undone notes on a task that an order has taken back changes of its.
	Undone(ctx context.Context, task, by string, partly bool) error
	// Repair opens a task for a plan of the gate's own, with the requester,
	// context and tenant of t. It waits for a confirmation, whatever policy allows.
	Repair(t Task, plan Plan) (id string, err error)
}

// Activity is the live state of a task.
type Activity struct {
	Task  Task
	State a2u.TaskState
	// Title is the intent in one line.
	Title string
}

// A Correction puts a task right before it acts (ICON INT-4). Any of its parts
// may be given.
type Correction struct {
	// Goal replaces the intent. It is also how a task is redirected (INT-1).
	Goal string `json:"goal,omitzero"`
	// Constraint is a further limit, such as "avoiding r2".
	Constraint string `json:"constraint,omitzero"`
	// Knowledge is a fact that the agent lacked or had wrong.
	Knowledge string `json:"knowledge,omitzero"`
	// Steps replace those of the plan, which passes the whole gate again.
	Steps []Step `json:"step,omitempty"`
}

func (c Correction) holdsSecret() bool {
	words := c.Goal + "\n" + c.Constraint + "\n" + c.Knowledge
	return redact.Text(words) != words || slices.ContainsFunc(c.Steps, func(s Step) bool {
		return len(s.Params) > 0 && bytes.Count(redact.JSON(s.Params), []byte(redact.Mask)) > bytes.Count(s.Params, []byte(redact.Mask))
	})
}

// rank orders the sources of instructions (ICON CTL-12). It comes from the
// credential alone.
type rank uint8

const (
	agentRank rank = iota + 1
	orchestratorRank
	supervisorRank
	personRank
)

func rankOf(id pki.Identity) rank {
	switch id.Kind {
	case pki.Person:
		return personRank
	case pki.SupervisorAgent, pki.Node: // a node acts for the management plane
		return supervisorRank
	case pki.Orchestrator, pki.System:
		return orchestratorRank
	default:
		return agentRank
	}
}
