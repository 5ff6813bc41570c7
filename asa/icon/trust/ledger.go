package trust

import (
	"maps"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/words"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	maxAgents = 4096
	// maxOpen bounds the tasks that are followed from their intent to their end.
	maxOpen = 4096
	// maxFindings bounds what waits to be logged.
	maxFindings = 1024
	maxName     = 256
)

// The kinds of event that the task engine logs.
const (
	kindIntent        eventlog.Kind = "intent.received"
	kindTaskChanged   eventlog.Kind = "task.changed"
	kindTaskCompleted eventlog.Kind = "task.task-completed"
	kindTaskFailed    eventlog.Kind = "task.task-failed"
)

// A ledger turns events into scores and flags. It does no I/O and reads no clock.
type ledger struct {
	place
	agents   map[string]*record
	changed  map[string]bool // the agents whose records are unsaved
	findings []finding
	// supervisors may be nil.
	supervisors func() []string
}

// A place is how far the ledger has read, with the tasks that were under way there.
type place struct {
	Cursor eventlog.Cursor      `json:"cursor"`
	Open   map[string]*openTask `json:"open"` // by node and id
}

type openTask struct {
	Began time.Time `json:"began"`
	// Answered is when the agent first came up with a plan or a question. What follows is people's time.
	Answered time.Time `json:"answered,omitzero"`
	// Checked is set if its latest plan has checks.
	Checked bool `json:"checked,omitzero"`
}

// A finding is an event that the ledger wants logged.
type finding struct {
	eventlog.Event
	body any
}

// A record is all that is kept of one agent.
type record struct {
	Name     string       `json:"name"`
	Score    float64      `json:"score"`
	Passed   uint32       `json:"passed"`
	Failed   uint32       `json:"failed"`
	Evidence []Evaluation `json:"evidence"` // oldest first
	History  history      `json:"history"`
	Drift    []Drift      `json:"drift"`
}

func newLedger() ledger {
	return ledger{place: place{eventlog.Cursor{}, map[string]*openTask{}}, agents: map[string]*record{}, changed: map[string]bool{}}
}

func (l *ledger) scores() (scores []policy.Score) {
	for _, name := range slices.Sorted(maps.Keys(l.agents)) {
		scores = append(scores, policy.Score{Agent: name, Score: l.agents[name].score()})
	}
	return scores
}

func (l *ledger) take(e eventlog.Event) {
	l.Cursor[e.Node] = e.Seq
	key := e.Node + " " + e.Task
	task := l.Open[key]
	switch e.Kind {
	case kindIntent:
		l.open(key, e.Time)
	case icon.KindReviewed:
		if task != nil {
			task.answer(e.Time)
			task.Checked = len(eventlog.BodyOf[struct {
				Plan icon.Plan `json:"plan"`
			}](e).Plan.Checks) > 0
		}
	case kindTaskChanged:
		if task != nil && eventlog.BodyOf[notice](e).State == "AWAITING_CLARIFICATION" {
			task.answer(e.Time)
		}
	case icon.KindRunCompleted:
		if task != nil && task.Checked {
			l.evaluate(e, e.Actor, Passed, "its steps took effect, and its checks passed")
		} else {
			l.evaluate(e, e.Actor, Applied, "its steps took effect, but it had no checks")
		}
	case icon.KindRunFailed:
		// A stop, a lock or a change of policy is not the agent's doing.
		if cause := eventlog.BodyOf[rpc.Error](e); cause.Code == icon.CodeFailed {
			l.evaluate(e, e.Actor, Failed, cause.Message)
		}
	case kindTaskCompleted, kindTaskFailed:
		delete(l.Open, key)
		l.end(e, task)
	}
}

type notice struct {
	State string `json:"state"`
	Agent string `json:"agent"`
}

func (t *openTask) answer(at time.Time) {
	if t.Answered.IsZero() {
		t.Answered = at
	}
}

// open makes room by forgetting the older half, among them tasks of nodes that never came back.
func (l *ledger) open(key string, began time.Time) {
	if len(l.Open) >= maxOpen {
		keys := slices.SortedFunc(maps.Keys(l.Open), func(a, b string) int { return l.Open[a].Began.Compare(l.Open[b].Began) })
		for _, old := range keys[:maxOpen/2] {
			delete(l.Open, old)
		}
	}
	l.Open[key] = &openTask{Began: began}
}

// record returns the record to change, or nil. A node does not speak for another's
// own agent, unless it is a supervisor, which may have inherited that agent's task.
func (l *ledger) record(node, agent string) *record {
	if home, has := (pki.Identity{Name: agent}).Home(); has && home != node && !l.supervises(node) || agent == "" || len(agent) > maxName {
		return nil
	}
	if l.agents[agent] == nil {
		if len(l.agents) >= maxAgents {
			return nil
		}
		l.agents[agent] = &record{Name: agent, Score: policy.NewScore}
	}
	l.changed[agent] = true
	return l.agents[agent]
}

func (l *ledger) supervises(node string) bool {
	return l.supervisors != nil && slices.Contains(l.supervisors(), node)
}

func (l *ledger) find(kind eventlog.Kind, cause eventlog.Event, agent string, body any) {
	l.findings = append(l.findings, finding{eventlog.Event{Kind: kind, Task: cause.Task, Root: cause.Root, Object: agent}, body})
}

func (l *ledger) evaluate(e eventlog.Event, agent string, outcome Outcome, evidence string) {
	if r := l.record(e.Node, agent); r != nil {
		evidence = words.Clip(evidence, maxEvidenceText)
		l.find(KindEvaluated, e, agent, r.add(Evaluation{Task: e.Task, Node: e.Node, Time: e.Time, Outcome: outcome, Evidence: evidence}))
	}
}

// end adds a task to its agent's history, unless someone stopped it.
func (l *ledger) end(e eventlog.Event, task *openTask) {
	end := eventlog.BodyOf[notice](e)
	r := l.record(e.Node, end.Agent)
	if r == nil {
		return
	}
	if len(r.Evidence) == 0 {
		l.evaluate(e, r.Name, Unverified, "its first task gave the gate no outcome to verify")
	}
	if task == nil || end.State == "ABORTED" {
		return
	}
	task.answer(e.Time)
	r.History.add(task.Answered.Sub(task.Began), e.Kind == kindTaskFailed)
	for _, measure := range Latency.Values() {
		i := slices.IndexFunc(r.Drift, func(d Drift) bool { return d.Measure == measure })
		switch detail := r.History.drift(measure); {
		case detail != "" && i >= 0:
			r.Drift[i].Detail = detail
		case detail != "":
			d := Drift{measure, e.Time, detail}
			r.Drift = append(r.Drift, d)
			l.find(KindDrifted, e, r.Name, d)
		case i >= 0:
			l.find(KindSteadied, e, r.Name, r.Drift[i])
			r.Drift = slices.Delete(r.Drift, i, i+1)
		}
	}
}
