package telemetry

import (
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

// The kinds of event that packages above this one log.
const (
	kindTaskCompleted      eventlog.Kind = "task.task-completed"
	kindTaskFailed         eventlog.Kind = "task.task-failed"
	kindFinding            eventlog.Kind = "agent.finding"
	kindCall               eventlog.Kind = "agent.call"
	kindReply              eventlog.Kind = "model.reply"
	kindConfirmationClosed eventlog.Kind = "confirmation.closed"
	kindForeignChange      eventlog.Kind = "linux.changed"
	kindAccepted           eventlog.Kind = "linux.accepted"
)

// provider is the name that the conventions give to the API that models are asked through.
const provider = "openai"

// sampled reports whether events of a kind may be left out of traces: thoughts,
// reads and progress. Any other kind, such as one added later, is always exported.
func sampled(kind eventlog.Kind) bool {
	switch kind {
	case kindFinding, kindCall, kindReply, kindForeignChange, icon.KindRead:
		return true
	case kindTaskCompleted, kindTaskFailed:
		return false
	}
	return strings.HasPrefix(string(kind), "task.")
}

// A toolCall is the body of a read, of a write, or of a call by a model or an outside agent.
type toolCall struct {
	Tool      string         `json:"tool"`
	Op        string         `json:"op"`
	Params    jsontext.Value `json:"params"`
	Arguments jsontext.Value `json:"arguments"`
	Output    jsontext.Value `json:"output"`
	Error     string         `json:"error"`
}

func (c toolCall) name() string { return strings.TrimSuffix(c.Tool+"."+c.Op, ".") }

// access says how an event uses a tool, and is empty for one that uses none.
func access(kind eventlog.Kind) string {
	switch kind {
	case icon.KindRead:
		return "read"
	case icon.KindStepApplied, icon.KindStepFailed:
		return "write"
	case kindCall:
		return "toolbox"
	}
	return ""
}

type reply struct {
	Model        string `json:"model"`
	Server       string `json:"server"`
	FinishReason string `json:"finish-reason"`
	Prompt       string `json:"prompt-version"`
	InputTokens  int64  `json:"input-tokens"`
	OutputTokens int64  `json:"output-tokens"`
	FirstChunkMS int64  `json:"first-chunk-ms"`
	TokenMicros  int64  `json:"token-us"`
	DurationMS   int64  `json:"duration-ms"`
	Error        string `json:"error"`
}

func (r reply) firstChunk() time.Duration { return time.Duration(r.FirstChunkMS) * time.Millisecond }
func (r reply) took() time.Duration       { return time.Duration(r.DurationMS) * time.Millisecond }

type taskEnd struct {
	State  string `json:"state"`
	Agent  string `json:"agent"`
	Parent string `json:"parent"`
}

type finding struct {
	Action      string `json:"action"`
	Target      string `json:"target"`
	Observation string `json:"observation"`
}

type confirmation struct {
	Status string `json:"status"`
}

type order struct {
	Signed struct {
		Command icon.Command `json:"command"`
	} `json:"signed"`
}
