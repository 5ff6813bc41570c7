package a2u

import "time"

// Capabilities says who an agent is and what it can do.
type Capabilities struct {
	AgentID  string   `json:"agent-id" yang:"mandatory"`
	Version  string   `json:"version" yang:"mandatory"`
	Skills   []Skill  `json:"skills,omitempty"`
	Policies Policies `json:"policies"`

	// HistorySince is how far back events can be replayed.
	HistorySince time.Time `json:"tendril-a2u:history-since,omitzero"`
}

// A Skill is one kind of work that an agent does.
type Skill struct {
	ID          string `json:"skill-id" yang:"key"`
	Name        string `json:"name" yang:"mandatory"`
	Description string `json:"description,omitempty"`

	// InputSchema describes the constraints of a structured intent: a URI, or
	// the text of a JSON Schema.
	InputSchema          string   `json:"input-schema,omitempty"`
	ConfirmationRequired bool     `json:"confirmation-required"`
	Tags                 []string `json:"tags,omitempty"`
}

// Policies are the rules that hold for all of an agent's tasks.
type Policies struct {
	HumanInTheLoop bool `json:"human-in-the-loop"`

	// MaxTimeoutSeconds caps the wait for a confirmation or a clarification.
	MaxTimeoutSeconds uint32 `json:"max-timeout-seconds,omitzero"`
}
