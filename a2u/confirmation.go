package a2u

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// A Confirmation is a decision that a task waits for.
type Confirmation struct {
	ID             string             `json:"confirmation-id" yang:"key"`
	TaskID         string             `json:"task-id" yang:"mandatory"`
	Type           ConfirmationType   `json:"type" yang:"mandatory"`
	Priority       uint8              `json:"priority,omitzero" yang:"range=1..10"`
	TimeoutSeconds uint32             `json:"timeout-seconds,omitzero"`
	ContextSchema  string             `json:"context-schema,omitempty"`
	Context        jsontext.Value     `json:"context,omitzero" yang:"mandatory"` // a JSON object
	AllowedActions []Action           `json:"allowed-actions"`
	Status         ConfirmationStatus `json:"status,omitempty"`
	Resolution     Resolution         `json:"resolution,omitzero"`

	Summary   string    `json:"tendril-a2u:summary,omitempty"`
	ExpiresAt time.Time `json:"tendril-a2u:expires-at,omitzero"`

	// PlanDigest identifies exactly the plan that an approval would let run.
	PlanDigest string `json:"tendril-a2u:plan-digest,omitempty"`

	// Escalation is set if the agent itself asks for the decision.
	Escalation *Escalation `json:"tendril-a2u:escalation,omitzero"`
	// PassedBy names those who passed the decision on, in order.
	PassedBy []string `json:"tendril-a2u:passed-by,omitempty"`
}

// An Escalation is what an agent cannot or should not settle by itself.
type Escalation struct {
	Kind   EscalationKind `json:"kind"`
	Reason string         `json:"reason"`
}

// EscalationKind says what an agent escalates.
type EscalationKind string

// The kinds of escalation.
const (
	Decision EscalationKind = "decision"
	Anomaly  EscalationKind = "anomaly"
	Conflict EscalationKind = "conflict"
)

// Values lists the kinds of escalation.
func (EscalationKind) Values() []EscalationKind { return []EscalationKind{Decision, Anomaly, Conflict} }

// Resolution is the answer to a confirmation. ResolvedBy is the name on the
// client's credential, and ClaimedBy a different name that the client gave.
type Resolution struct {
	Action               Action         `json:"action,omitempty"`
	ModifiedParamsSchema string         `json:"modified-params-schema,omitempty"`
	ModifiedParams       jsontext.Value `json:"modified-params,omitzero"`
	ResolvedBy           string         `json:"resolved-by,omitempty"`
	ResolvedAt           time.Time      `json:"resolved-at,omitzero"`
	ClaimedBy            string         `json:"tendril-a2u:claimed-by,omitempty"`
}

// ConfirmationType says why a confirmation is needed.
type ConfirmationType string

// The types of confirmation.
const (
	Execution            ConfirmationType = "EXECUTION"
	ParameterChange      ConfirmationType = "PARAMETER_CHANGE"
	DestructiveOperation ConfirmationType = "DESTRUCTIVE_OPERATION"
	PolicyViolation      ConfirmationType = "POLICY_VIOLATION"
)

// Values lists the types of confirmation.
func (ConfirmationType) Values() []ConfirmationType {
	return []ConfirmationType{Execution, ParameterChange, DestructiveOperation, PolicyViolation}
}

// Action is a way to resolve a confirmation.
type Action string

// The actions.
const (
	Approve          Action = "approve"
	Reject           Action = "reject"
	ModifyAndApprove Action = "modify-and-approve"
	Escalate         Action = "escalate-to-human"
)

// Values lists the actions.
func (Action) Values() []Action { return []Action{Approve, Reject, ModifyAndApprove, Escalate} }

// ConfirmationStatus is what has become of a confirmation.
type ConfirmationStatus string

// The statuses of a confirmation.
const (
	ConfirmationPending   ConfirmationStatus = "pending"
	ConfirmationApproved  ConfirmationStatus = "approved"
	ConfirmationRejected  ConfirmationStatus = "rejected"
	ConfirmationModified  ConfirmationStatus = "modified"
	ConfirmationExpired   ConfirmationStatus = "expired"
	ConfirmationEscalated ConfirmationStatus = "escalated"
)

// Values lists the statuses of a confirmation.
func (ConfirmationStatus) Values() []ConfirmationStatus {
	return []ConfirmationStatus{
		ConfirmationPending, ConfirmationApproved, ConfirmationRejected,
		ConfirmationModified, ConfirmationExpired, ConfirmationEscalated,
	}
}
