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

// A Job is one task as its agent sees it. Its words hold references in the
// place of secrets, which a plan may use as they are (see package vault).
type Job struct {
	// Task goes with each read that the agent asks of a gate.
	Task   icon.Task
	Intent a2u.Intent
	// Answers holds the requester's answer to each question so far, in order.
	Answers []string
	// Constraints and Knowledge hold what supervisors have added: limits such
	// as "avoiding r2", and facts (ICON INT-4). Neither may be ignored.
	Constraints, Knowledge []string
	// Done holds the steps and checks of the task's earlier plans. See [Outcome.More].
	Done []a2u.Step
	// ReadOnly says that a plan would fail the task.
	ReadOnly bool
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
	// Delegate gives part of the job to a node's agent, and returns once that has
	// ended. Unless it is COMPLETED, the job's own task fails. A task that fails
	// or is aborted has its delegates' changes undone. After a restart
	// the same request finds the same task, and opens no second one.
	Delegate(ctx context.Context, r Request) (Reply, error)
	// HandOver makes the task go by another agent's name, if policy admits that
	// agent, and returns it as gates now know it. Empty is the name it began with.
	HandOver(agent string) (icon.Task, error)
}

// A Finding is one thing that the agent looked at, and what it saw or inferred.
type Finding struct {
	Action      string `json:"action"`          // such as "trace"
	Target      string `json:"target,omitzero"` // such as "r3"
	Observation string `json:"observation,omitzero"`
	// Confidence is from 0 to 1. Zero means that the agent gave none.
	Confidence float64    `json:"confidence,omitzero"`
	Cites      []Citation `json:"cites,omitempty"`
}

// A Citation names a document that something rests on (ICON OBS-2).
type Citation struct {
	Name    string  `json:"name"`
	Version string  `json:"version,omitzero"`
	Weight  float64 `json:"weight,omitzero"`
	// Retrieved is false if the agent cites what it was never given.
	Retrieved bool `json:"retrieved"`
}

// An Outcome is an agent's answer: a question, a plan, or neither, which ends the task.
type Outcome struct {
	// Understood is what the agent took the intent to mean, in one line.
	Understood string
	// Summary is the answer in words, or what the plan will mend.
	Summary string
	// Data is the answer for programs: a JSON object, or nothing.
	Data     jsontext.Value
	Affected []string
	// Cites is what the answer rests on, and StepCites what each step does, by its ID.
	Cites     []Citation
	StepCites map[string][]Citation
	// Question is what the agent must know before it can go on.
	Question string
	// Plan goes to the gate.
	Plan *icon.Plan
	// More says that the agent wants another turn once the plan has run. The
	// steps of its next plan need IDs of their own.
	More bool
	// Escalation puts the plan to a higher authority, whatever policy says (ICON INT-3).
	Escalation *a2u.Escalation
	// Failed says that the intent cannot be met, and Summary why.
	Failed bool
}

// An Adjacency says that a node is, or lately was, heard on a link. It comes with each read of a node.
type Adjacency struct {
	Link string `json:"link"`
	Node string `json:"node"`
	Lost bool   `json:"lost,omitzero"`
}
