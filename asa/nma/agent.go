package nma

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

// An Agent works out what an intent asks for. It reads and proposes, nothing
// else. Its methods are called concurrently.
type Agent interface {
	// Skills lists what the agent can be asked for.
	Skills() []a2u.Skill
	// Think answers a job. It is called afresh after each answer to a question
	// and after a crash. An error fails the task. When ctx ends the task has
	// been stopped, and whatever Think returns is dropped.
	Think(ctx context.Context, job Job) (Outcome, error)
}

// A Job is one task as its agent sees it.
type Job struct {
	// Task goes with each read that the agent asks of a gate.
	Task   icon.Task
	Intent a2u.Intent
	// Answers holds the requester's answer to each question so far, in order.
	Answers []string
	// Constraints and Knowledge hold what supervisors have added: limits such
	// as "avoiding r2", and facts (ICON INT-4). Neither may be ignored.
	Constraints, Knowledge []string
	// Desk is where the agent reports on its work while it thinks.
	Desk Desk
}

// A Desk is the engine's side of one job. It is safe for concurrent use.
type Desk interface {
	// Note puts a finding on record. It becomes a completed step of the task.
	Note(Finding)
	// Watch declares that the job goes on until it is aborted. The task becomes
	// EXECUTING, loses its time limit and no longer counts against the number
	// of tasks that run at once.
	Watch()
	// Spawn opens a task for the same requester and returns it once it has ended.
	Spawn(ctx context.Context, intent a2u.Intent) (a2u.Task, error)
}

// A Finding is one thing that the agent looked at, and what it saw.
type Finding struct {
	Action      string `json:"action"`          // such as "trace"
	Target      string `json:"target,omitzero"` // such as "r3"
	Observation string `json:"observation,omitzero"`
}

// An Outcome is an agent's answer: a question, a plan, or neither, which ends the task.
type Outcome struct {
	// Summary is the answer in words, or what the plan will mend.
	Summary string
	// Data is the answer for programs: a JSON object, or nothing.
	Data     jsontext.Value
	Affected []string
	// Question is what the agent must know before it can go on.
	Question string
	// Plan goes to the gate.
	Plan *icon.Plan
	// Failed says that the intent cannot be met, and Summary why.
	Failed bool
}
