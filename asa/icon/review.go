package icon

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Proposal is a plan that an agent puts to the gate.
type Proposal struct {
	Task Task
	Plan Plan
	// Words are the intent and all that people have added to it, if it was given
	// in words. A plan that had to guess at their meaning waits for a person.
	Words string
}

// A Review is a plan as the gates see it: what each step would change, how
// risky that is, and who must agree. It is what a person approves.
type Review struct {
	// Digest covers every other field. An approval names it.
	Digest string    `json:"digest,omitzero"`
	Time   time.Time `json:"time"`
	Task   Task      `json:"task"`
	// Plan is the proposed plan without its steps, which are in Steps.
	Plan    Plan           `json:"plan"`
	Steps   []ReviewedStep `json:"step,omitempty"`
	Verdict Verdict        `json:"verdict"`
	// Replaces is the digest of the review that an approver modified into this one.
	Replaces string `json:"replaces,omitzero"`
}

// A ReviewedStep is a step with what its own node's gate makes of it.
type ReviewedStep struct {
	Step
	Changes []Change `json:"change,omitempty"`
	Impact  Impact   `json:"impact,omitzero,omitempty"` //nolint:modernize // JSON v2 omits an empty object
	// CutsOff is set if the step, with those before it, parts some node from
	// the rest of the control plane.
	CutsOff bool `json:"cuts-off,omitzero"`
	// Risk is the gate's rating.
	Risk Risk `json:"risk,omitzero"`
}

// InherentRisk rates a step by its effect alone. Policy may rate it otherwise.
func (s ReviewedStep) InherentRisk() Risk {
	switch {
	case s.CutsOff:
		return Critical
	case s.Impact.Irreversible, len(s.Impact.Downed) > 0, len(s.Impact.Stranded) > 0:
		return High
	case s.Impact.Disruptive:
		return Medium
	}
	return Low
}

// Risk returns the highest of the agent's rating and those of the steps.
func (r Review) Risk() Risk {
	risk := r.Plan.Risk
	for _, s := range r.Steps {
		risk = risk.Max(s.Risk)
	}
	return risk
}

// Empty reports whether the plan would change nothing.
func (r Review) Empty() bool {
	for _, s := range r.Steps {
		if len(s.Changes) > 0 {
			return false
		}
	}
	return true
}

// steps returns the plan's steps on one node, or all of them for "".
func (r Review) steps(node string) (steps []Step) {
	for _, s := range r.Steps {
		if node == "" || s.Node == node {
			steps = append(steps, s.Step)
		}
	}
	return steps
}

// heading is the review without its bulk.
func (r Review) heading() Review {
	r.Steps, r.Plan.Checks, r.Plan.Evidence = nil, nil, nil
	return r
}

// digest binds the review to its task, so that an approval of a modified plan,
// which names the digest of the original, is good for that task alone.
func (r Review) digest() (string, error) {
	_, err := r.seal()
	return r.Digest, err
}

// seal sets the digest, and returns the review as JSON. A part that is empty is
// left out like one that is nil, so storing the review does not change its digest.
func (r *Review) seal() ([]byte, error) {
	r.Digest = ""
	text, err := canonical(r)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(text)
	r.Digest = r.Task.ID + "@" + hex.EncodeToString(sum[:])
	quoted, err := jsontext.AppendQuote(nil, r.Digest)
	return slices.Concat([]byte(`{"digest":`), quoted, []byte(","), text[1:]), err
}

// Matches reports whether digest is that of exactly this review.
func (r Review) Matches(digest string) bool {
	own, err := r.digest()
	return err == nil && own == digest
}

// canonical returns JSON that does not depend on how v's raw parts were spelt.
func canonical(v any) ([]byte, error) {
	return json.Marshal(v, jsontext.ReorderRawObjects(true), jsontext.CanonicalizeRawFloats(true))
}

// Lines returns the change as the lines of a diff, each starting "- " or "+ ".
func (c Change) Lines() []string {
	var lines []string
	if c.Before != nil {
		lines = append(lines, "- "+c.Before.Text)
	}
	if c.After != nil {
		lines = append(lines, "+ "+c.After.Text)
	}
	return lines
}

func describe(changes []Change) string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, c.Lines()...)
	}
	if len(lines) == 0 {
		return "already in effect"
	}
	return strings.Join(lines, "\n")
}

// A StepResult reports progress on a step or a check.
type StepResult struct {
	Step  string // its ID
	State StepState
	// Detail says what the step changed, what it waits for, or why it failed.
	Detail string
}

// StepState is where a step is in a run.
type StepState string

// The states of a step in a run.
const (
	StepWaiting StepState = "waiting" // for a lock, a limit, or the end of a pause
	StepRunning StepState = "running"
	StepDone    StepState = "done" // committed; for a check, passed
	StepFailed  StepState = "failed"
	StepUndone  StepState = "undone"
)
