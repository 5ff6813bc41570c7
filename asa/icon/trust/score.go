package trust

import (
	"math"
	"time"
)

const (
	// maxEvidence is how many of an agent's evaluations are at hand. The log has the rest.
	maxEvidence     = 20
	maxEvidenceText = 512
)

// An Outcome is what the gates found when an agent's plan ran.
type Outcome string

// The outcomes.
const (
	Passed     Outcome = "passed"     // each step took effect, and each check passed
	Applied    Outcome = "applied"    // each step took effect, and the plan had no checks
	Failed     Outcome = "failed"     // a step or a check failed
	Unverified Outcome = "unverified" // no plan ran
)

// Values lists the outcomes.
func (Outcome) Values() []Outcome { return []Outcome{Passed, Applied, Failed, Unverified} }

// After returns a score, from 0 to 100, after one more outcome. Trust is lost
// faster than it is won, and an agent gains little by leaving out the checks
// that it might fail.
func (o Outcome) After(score float64) float64 {
	switch o {
	case Passed:
		return score + (100-score)/10
	case Applied:
		return score + (100-score)/50
	case Failed:
		return score * 3 / 4
	}
	return score
}

// An Evaluation is one outcome, with what it did to the agent's score.
type Evaluation struct {
	Task     string    `json:"task-id"`
	Node     string    `json:"node"`
	Time     time.Time `json:"time"`
	Outcome  Outcome   `json:"outcome"`
	Evidence string    `json:"evidence"`
	Before   uint8     `json:"score-before"`
	Score    uint8     `json:"score"`
}

func (r *record) score() uint8 { return uint8(math.Round(r.Score)) }

func (r *record) add(v Evaluation) Evaluation {
	v.Before = r.score()
	r.Score = v.Outcome.After(r.Score)
	v.Score = r.score()
	switch v.Outcome {
	case Passed, Applied:
		r.Passed++
	case Failed:
		r.Failed++
	}
	r.Evidence = last(append(r.Evidence, v), maxEvidence)
	return v
}

func last[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }
