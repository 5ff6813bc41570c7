package a2u

import "time"

// An Event is one change of a task. The change can be read before its event
// is delivered.
type Event struct {
	Seq    uint64    `json:"sequence,string"` // grows with each event of a node
	Time   time.Time `json:"time"`
	TaskID string    `json:"task-id,omitempty"`

	// ConfirmationID names a confirmation that the change made or closed.
	ConfirmationID string `json:"confirmation-id,omitempty"`

	// At most one of these is set. Many changes have no notification.
	Notification *Notification `json:"notification,omitzero"`
	Question     *Question     `json:"question,omitzero"`

	// CaughtUp marks the one item of a replay that is not a change: all
	// before it were stored events, and all after it are live.
	CaughtUp bool `json:"caught-up,omitzero"`
}

// EventFilter selects events. The zero value selects those of every task that
// the caller may see, from now on.
type EventFilter struct {
	TaskID string `json:"task-id,omitempty"`

	// Either of these asks for a replay: of the stored events later than the
	// one numbered After, or of those at Since and later.
	After uint64    `json:"after,omitzero,string"`
	Since time.Time `json:"since,omitzero"`
}

// Replay reports whether the filter asks for stored events.
func (f EventFilter) Replay() bool { return f.After != 0 || !f.Since.IsZero() }

// A Notification is the draft's a2u-task-notification.
type Notification struct {
	TaskID   string           `json:"task-id" yang:"mandatory"`
	IntentID string           `json:"intent-id,omitempty"`
	Type     NotificationType `json:"notification-type" yang:"mandatory"`
	Time     time.Time        `json:"time,omitzero"`
	Payload  Payload          `json:"payload"`

	CorrelationID string `json:"tendril-a2u:correlation-id,omitempty"`
}

// A Question is the notification clarification-required of tendril-a2u.
type Question struct {
	TaskID        string `json:"task-id" yang:"mandatory"`
	IntentID      string `json:"intent-id,omitempty"`
	Text          string `json:"question" yang:"mandatory"`
	CorrelationID string `json:"correlation-id,omitempty"`
}

// Payload holds the one case that a notification's type names.
type Payload struct {
	PlanGenerated        *PlanGenerated        `json:"plan-generated,omitzero"`
	ConfirmationRequired *ConfirmationRequired `json:"confirmation-required,omitzero"`
	StepCompleted        *StepCompletion       `json:"step-completed,omitzero"`
	StepFailed           *StepFailure          `json:"step-failed,omitzero"`
	TaskCompleted        *TaskCompletion       `json:"task-completed,omitzero"`
	TaskFailed           *TaskFailure          `json:"task-failed,omitzero"`
}

// Notify returns the notification that says p of the task, as of its last update.
func (t Task) Notify(p Payload) *Notification {
	n := &Notification{TaskID: t.ID, IntentID: t.IntentID, Time: t.UpdatedAt, Payload: p, CorrelationID: t.CorrelationID}
	switch {
	case p.PlanGenerated != nil:
		n.Type = NotifyPlanGenerated
	case p.ConfirmationRequired != nil:
		n.Type = NotifyConfirmationRequired
	case p.StepCompleted != nil:
		n.Type = NotifyStepCompleted
	case p.StepFailed != nil:
		n.Type = NotifyStepFailed
	case p.TaskCompleted != nil:
		n.Type = NotifyTaskCompleted
	case p.TaskFailed != nil:
		n.Type = NotifyTaskFailed
	}
	return n
}

// PlanGenerated says that a task has its plan.
type PlanGenerated struct {
	StepCount         uint32 `json:"step-count" yang:"mandatory"`
	EstimatedDuration uint32 `json:"estimated-duration,omitzero"` // seconds
}

// ConfirmationRequired sums up a new confirmation.
type ConfirmationRequired struct {
	ConfirmationID string           `json:"confirmation-id" yang:"mandatory"`
	Type           ConfirmationType `json:"confirmation-type,omitempty"`
	Priority       uint8            `json:"priority,omitzero" yang:"range=1..10"`
	TimeoutSeconds uint32           `json:"timeout-seconds,omitzero"`
	ContextSchema  string           `json:"context-schema,omitempty"`
	Summary        string           `json:"summary,omitempty"`
	AllowedActions []Action         `json:"allowed-actions,omitempty"`
}

// Required returns the payload that announces c.
func (c Confirmation) Required() Payload {
	return Payload{ConfirmationRequired: &ConfirmationRequired{
		ConfirmationID: c.ID, Type: c.Type, Priority: c.Priority, TimeoutSeconds: c.TimeoutSeconds,
		ContextSchema: c.ContextSchema, Summary: c.Summary, AllowedActions: c.AllowedActions,
	}}
}

// StepCompletion says that a step succeeded.
type StepCompletion struct {
	StepID      string `json:"step-id" yang:"mandatory"`
	Observation string `json:"observation,omitempty"`
}

// StepFailure says that a step failed.
type StepFailure struct {
	StepID              string   `json:"step-id" yang:"mandatory"`
	ExceptionType       string   `json:"exception-type" yang:"mandatory"`
	AffectedScope       string   `json:"affected-scope,omitempty"`
	RemedialSuggestions []string `json:"remedial-suggestions,omitempty"`
}

// TaskCompletion says that a task succeeded.
type TaskCompletion struct {
	Summary           string   `json:"summary" yang:"mandatory"`
	AffectedResources []string `json:"affected-resources,omitempty"`
}

// TaskFailure says that a task failed or, if Reason starts with "aborted",
// that it was aborted.
type TaskFailure struct {
	Reason       string `json:"reason" yang:"mandatory"`
	FailedStepID string `json:"failed-step-id,omitempty"`
}

// NotificationType names the case of a notification's payload.
type NotificationType string

// The types of notification.
const (
	NotifyPlanGenerated        NotificationType = "plan-generated"
	NotifyConfirmationRequired NotificationType = "confirmation-required"
	NotifyStepCompleted        NotificationType = "step-completed"
	NotifyStepFailed           NotificationType = "step-failed"
	NotifyTaskCompleted        NotificationType = "task-completed"
	NotifyTaskFailed           NotificationType = "task-failed"
)

// Values lists the types of notification.
func (NotificationType) Values() []NotificationType {
	return []NotificationType{
		NotifyPlanGenerated, NotifyConfirmationRequired, NotifyStepCompleted,
		NotifyStepFailed, NotifyTaskCompleted, NotifyTaskFailed,
	}
}
