package a2u

import "github.com/go-json-experiment/json/jsontext"

// Metadata is common to the requests that change something.
type Metadata struct {
	// RequestID makes a request safe to repeat: the same identity sending the
	// same input again changes nothing and gets the same ids back.
	RequestID     string `json:"request-id,omitempty" yang:"length=0..256"`
	CorrelationID string `json:"correlation-id,omitempty" yang:"length=0..256"`

	// TenantID defaults to the tenant of the client's credential.
	TenantID string `json:"tenant-id,omitempty" yang:"length=0..256"`
}

// SubmitInput is the input of submit-intent.
type SubmitInput struct {
	Metadata
	Intent Intent `json:"intent"`

	// WaitSeconds holds the answer back until the task has settled, for this
	// long at most. It is no part of what RequestID compares.
	WaitSeconds uint8 `json:"tendril-a2u:wait-seconds,omitzero" yang:"range=0..60"`
}

// SubmitOutput is the output of submit-intent. A refusal is an error, so
// Accepted is always true.
type SubmitOutput struct {
	Metadata
	Accepted bool      `json:"accepted" yang:"mandatory"`
	IntentID string    `json:"intent-id"`
	TaskID   string    `json:"task-id"`
	State    TaskState `json:"state"`
	Task     Task      `json:"task"`
}

// ResolveInput is the input of resolve-confirmation.
type ResolveInput struct {
	Metadata
	ConfirmationID       string         `json:"confirmation-id" yang:"mandatory"`
	Action               Action         `json:"action" yang:"mandatory"`
	ModifiedParamsSchema string         `json:"modified-params-schema,omitempty"`
	ModifiedParams       jsontext.Value `json:"modified-params,omitzero"` // only with ModifyAndApprove
	ResolvedBy           string         `json:"resolved-by,omitempty"`

	// PlanDigest, if set, must be the confirmation's. It makes the signed
	// request an approval of exactly that plan, which other nodes can verify.
	PlanDigest string `json:"tendril-a2u:plan-digest,omitempty"`
}

// ResolveOutput is the output of resolve-confirmation.
type ResolveOutput struct {
	ConfirmationID string             `json:"confirmation-id"`
	TaskID         string             `json:"task-id"`
	Status         ConfirmationStatus `json:"status"`
	TaskState      TaskState          `json:"task-state"`
}

// AbortInput is the input of abort-task.
type AbortInput struct {
	Metadata
	TaskID string `json:"task-id" yang:"mandatory"`
	Reason string `json:"reason,omitempty"`
}

// AbortOutput is the output of abort-task.
type AbortOutput struct {
	TaskID string    `json:"task-id"`
	State  TaskState `json:"state"`
}

// ClarifyInput is the input of clarify-task, which answers a task's question.
type ClarifyInput struct {
	Metadata
	TaskID string `json:"task-id" yang:"mandatory"`
	Answer string `json:"answer" yang:"mandatory"`
}

// ClarifyOutput is the output of clarify-task.
type ClarifyOutput struct {
	TaskID string    `json:"task-id"`
	State  TaskState `json:"state"`
}

// The sizes of a page of a list.
const (
	DefaultPageSize = 100
	MaxPageSize     = 1000
)

// Page selects part of a list, which runs from newest to oldest. The zero
// value is the first page of everything that the caller may see.
type Page struct {
	Limit  uint16 `json:"limit,omitzero" yang:"range=1..1000"`
	Cursor string `json:"cursor,omitempty"` // Next of the page before

	// These keep only what belongs to a task that matches them all.
	States        []TaskState `json:"state,omitempty"` // any of these
	TaskID        string      `json:"task-id,omitempty"`
	CorrelationID string      `json:"correlation-id,omitempty"`
	TenantID      string      `json:"tenant-id,omitempty"`
}

// Size returns the greatest number of entries on the page.
func (p Page) Size() int {
	if p.Limit == 0 {
		return DefaultPageSize
	}
	return int(p.Limit)
}

// A List is one page of intents, tasks or confirmations.
type List[T any] struct {
	Entries []T    `json:"entry,omitempty"`
	Next    string `json:"next-cursor,omitempty"` // empty on the last page
}
