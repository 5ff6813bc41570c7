package a2u

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An Intent is a goal, in words or as data. Exactly the one of NaturalLanguage
// and Structured that Mode names is set.
type Intent struct {
	ID        string    `json:"intent-id,omitempty" yang:"key,length=1..256"`
	Mode      Mode      `json:"mode" yang:"mandatory"`
	Submitter Submitter `json:"submitter,omitzero"`

	// Timestamp is the client's claim of when it submitted the intent.
	Timestamp time.Time `json:"timestamp,omitzero"`

	NaturalLanguage *NaturalLanguage `json:"natural-language,omitzero"`
	Structured      *Structured      `json:"structured,omitzero"`

	// The server sets these, whatever a request says.
	State               TaskState `json:"state,omitempty"`
	TaskID              string    `json:"task-id,omitempty"`
	EstimatedCompletion uint32    `json:"estimated-completion,omitzero"`
}

// Words returns the natural-language intent that says text.
func Words(text string) Intent {
	return Intent{Mode: ModeNaturalLanguage, NaturalLanguage: &NaturalLanguage{Text: text}}
}

// Goal returns a structured intent with no constraints.
func Goal(t IntentType, target string) Intent {
	return Intent{Mode: ModeStructured, Structured: &Structured{Type: t, Target: target, Constraints: jsontext.Value("{}")}}
}

// DefaultPriority is the priority of an intent that gives none.
const DefaultPriority = 5

// Priority returns the intent's place in the queue, from 1 to 10, the most urgent.
func (i Intent) Priority() uint8 {
	if i.Structured == nil || i.Structured.Priority == 0 {
		return DefaultPriority
	}
	return i.Structured.Priority
}

// Names reports whether the intent asks for a skill by its ID: as the
// target-resource, or in words that start with the ID and a colon.
func (i Intent) Names(skill string) bool {
	var id string
	if i.Structured != nil {
		id = i.Structured.Target
	} else if i.NaturalLanguage != nil {
		id, _, _ = strings.Cut(i.NaturalLanguage.Text, ":")
	}
	return strings.EqualFold(strings.TrimSpace(id), skill)
}

// Submitter is who submitted an intent. The server stores the name on the
// client's credential as ID, and a different name that the client gave as
// ClaimedID.
type Submitter struct {
	Type      SubmitterType `json:"type,omitempty"`
	ID        string        `json:"id,omitempty"`
	ClaimedID string        `json:"tendril-a2u:claimed-id,omitempty"`
}

// NaturalLanguage is an intent in words.
type NaturalLanguage struct {
	Text string `json:"text" yang:"mandatory"`
}

// Structured is an intent as data.
type Structured struct {
	Type              IntentType     `json:"type" yang:"mandatory"`
	Target            string         `json:"target-resource,omitempty"`
	ConstraintsSchema string         `json:"constraints-schema,omitempty"`
	Constraints       jsontext.Value `json:"constraints,omitzero" yang:"mandatory"` // a JSON object
	Priority          uint8          `json:"priority,omitzero" yang:"range=1..10,default=5"`
}

// Mode is the form of an intent.
type Mode string

// The modes.
const (
	ModeNaturalLanguage Mode = "natural-language"
	ModeStructured      Mode = "structured"
)

// Values lists the modes.
func (Mode) Values() []Mode { return []Mode{ModeNaturalLanguage, ModeStructured} }

// SubmitterType tells a person from a program.
type SubmitterType string

// The types of submitter.
const (
	SubmitterUser   SubmitterType = "user"
	SubmitterSystem SubmitterType = "system"
)

// Values lists the types of submitter.
func (SubmitterType) Values() []SubmitterType { return []SubmitterType{SubmitterUser, SubmitterSystem} }

// IntentType is the category of a structured intent.
type IntentType string

// The types of intent.
const (
	Create    IntentType = "CREATE"
	Delete    IntentType = "DELETE"
	Modify    IntentType = "MODIFY"
	Query     IntentType = "QUERY"
	Report    IntentType = "REPORT"
	Diagnose  IntentType = "DIAGNOSE"
	Remediate IntentType = "REMEDIATE"
	Optimize  IntentType = "OPTIMIZE"
	Assure    IntentType = "ASSURE"
)

// Values lists the types of intent.
func (IntentType) Values() []IntentType {
	return []IntentType{Create, Delete, Modify, Query, Report, Diagnose, Remediate, Optimize, Assure}
}
