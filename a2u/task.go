package a2u

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Task is the work done for one intent.
type Task struct {
	ID        string    `json:"task-id" yang:"key"`
	IntentID  string    `json:"parent-intent-id" yang:"mandatory"`
	State     TaskState `json:"state" yang:"mandatory"`
	CreatedAt time.Time `json:"created-at" yang:"mandatory"`
	UpdatedAt time.Time `json:"updated-at" yang:"mandatory"`
	Plan      []Step    `json:"plan,omitempty"` // in the order of execution
	Result    Result    `json:"result,omitzero"`

	// Title is the intent in one line, for lists.
	Title         string `json:"tendril-a2u:title,omitempty"`
	TenantID      string `json:"tendril-a2u:tenant-id,omitempty"`
	CorrelationID string `json:"tendril-a2u:correlation-id,omitempty"`

	// ConfirmationID names the task's latest confirmation.
	ConfirmationID string `json:"tendril-a2u:confirmation-id,omitempty"`
	// ParentID names the task that delegated this one, which may be another node's.
	ParentID string `json:"tendril-a2u:parent-task-id,omitempty"`
	// Undone is set once an order has taken back any of the task's changes.
	Undone *Undone `json:"tendril-a2u:undone,omitzero"`
}

// Undone tells of the latest order that took back changes of a task.
type Undone struct {
	By string    `json:"by"`
	At time.Time `json:"at"`
	// Partly is set if the order was for some steps only, or could not be carried out whole.
	Partly bool `json:"partly,omitzero"`
}

// A Step is one action in a task's plan.
type Step struct {
	ID          string         `json:"step-id" yang:"key"`
	Action      string         `json:"action" yang:"mandatory"`
	Target      string         `json:"target,omitempty"`
	InputParams jsontext.Value `json:"input-params,omitzero"` // a JSON object
	Status      StepState      `json:"status" yang:"mandatory"`
	Observation string         `json:"observation,omitempty"`
	StartedAt   time.Time      `json:"started-at,omitzero"`
	CompletedAt time.Time      `json:"completed-at,omitzero"`

	// Position is the step's place in the plan, from 1.
	Position uint32 `json:"tendril-a2u:position,omitzero"`
}

// Result is what a task has found or done so far. While the task awaits
// clarification, Summary is the question.
type Result struct {
	Summary           string         `json:"summary,omitempty"`
	AffectedResources []string       `json:"affected-resources,omitempty"`
	OutputData        jsontext.Value `json:"output-data,omitzero"` // a JSON object
}

// TaskState is where a task is in its life. A task may skip states.
type TaskState string

// The states of a task.
const (
	Pending               TaskState = "PENDING"
	Analyzing             TaskState = "ANALYZING"
	AwaitingClarification TaskState = "AWAITING_CLARIFICATION"
	Planning              TaskState = "PLANNING"
	AwaitingConfirmation  TaskState = "AWAITING_CONFIRMATION"
	Executing             TaskState = "EXECUTING"
	Completed             TaskState = "COMPLETED"
	Failed                TaskState = "FAILED"
	Aborted               TaskState = "ABORTED"
)

// Values lists the states of a task.
func (TaskState) Values() []TaskState {
	return []TaskState{
		Pending, Analyzing, AwaitingClarification, Planning, AwaitingConfirmation, Executing, Completed, Failed, Aborted,
	}
}

// Final reports whether the task has ended. A final state never changes.
func (s TaskState) Final() bool { return s == Completed || s == Failed || s == Aborted }

// Settled reports whether the task has ended or waits for a person.
func (s TaskState) Settled() bool {
	return s.Final() || s == AwaitingClarification || s == AwaitingConfirmation
}

// StepState is where a step is in its life.
type StepState string

// The states of a step.
const (
	StepPending   StepState = "pending"
	StepRunning   StepState = "running"
	StepCompleted StepState = "completed"
	StepFailed    StepState = "failed"
	StepSkipped   StepState = "skipped"
)

// Values lists the states of a step.
func (StepState) Values() []StepState {
	return []StepState{StepPending, StepRunning, StepCompleted, StepFailed, StepSkipped}
}
