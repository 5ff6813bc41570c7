// Package toolbox is the one table of tools that a thinker gets, be it a program
// of your own, a language model or a desktop assistant (ICON ARC-13).
//
// A thinker works on one job in one [Session]. It reads through the gates, notes
// what it finds, and ends with a question, an answer or a proposal. No tool
// changes a device. Each call is on record (OBS-3), and whatever a thinker is
// shown or says is redacted first (OBS-6).
package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/internal/vault"
	"github.com/tendril/tendril/internal/words"
)

// The events of a session.
const (
	KindCall      eventlog.Kind = "agent.call"      // with a [CallRecord]
	KindRetrieved eventlog.Kind = "agent.retrieved" // with an [nma.Citation]
)

const (
	// maxCalls is how many calls one session may make. One more fails the task.
	maxCalls = 1000
	// MaxArguments is how many bytes the arguments of one call may have.
	MaxArguments = 1 << 20
)

// A Box is the parts of a node that the tools work with. All but Guidance are required.
type Box struct {
	Domain      builtin.Domain
	Gate        *icon.Gate
	Coordinator *icon.Coordinator
	Log         *eventlog.Log
	Vault       *vault.Vault
	// GoalOf returns the goal and the checks that follow from a job's intent, if any do.
	GoalOf func(context.Context, nma.Job) (*icon.Goal, []icon.Step, error)
	// Guidance returns what operators' feedback has taught (ICON ARC-5).
	Guidance func() []string
}

// Terms say who thinks, and with what.
type Terms struct {
	// Thinker is its name in the log.
	Thinker string
	// Words, if set, are the intent without what only chose the thinker.
	Words string
	// ReadOnly withholds the tool that proposes, also from its delegates.
	ReadOnly bool
	// LeastRisk is the lowest that its plans are rated.
	LeastRisk icon.Risk
	// Sources are what was retrieved for it, and so all that it can cite.
	Sources []Source
}

// A Source is a document that was retrieved for a job (ICON OBS-2).
type Source struct {
	Name    string  `json:"name"`
	Version string  `json:"version"`
	Weight  float64 `json:"weight"`
	Text    string  `json:"text"`
}

func (s Source) String() string {
	return fmt.Sprintf("%s, version %s, weight %.2f", s.Name, s.Version, s.Weight)
}

// Citation returns the source without its text.
func (s Source) Citation() nma.Citation {
	return nma.Citation{Name: s.Name, Version: s.Version, Weight: s.Weight, Retrieved: true}
}

// A Session is one thinker's turn at one job. It is safe for concurrent use.
type Session struct {
	box   *Box
	job   nma.Job
	terms Terms
	tools []Tool
	done  chan struct{}

	mu      sync.Mutex
	calls   int
	cited   []string
	outcome *nma.Outcome
}

// Open begins a session. It needs no closing.
func (b *Box) Open(job nma.Job, terms Terms) *Session {
	terms.ReadOnly = terms.ReadOnly || job.ReadOnly
	tools := slices.DeleteFunc(Tools(), func(t Tool) bool { return terms.ReadOnly && t.Kind == Proposes })
	return &Session{box: b, job: job, terms: terms, tools: tools, done: make(chan struct{})}
}

// Tools returns the tools of this session.
func (s *Session) Tools() []Tool { return s.tools }

// Guidance returns what operators want every thinker to bear in mind.
func (s *Session) Guidance() []string {
	if s.box.Guidance == nil {
		return nil
	}
	return s.box.Guidance()
}

// Done is closed once the session has an outcome.
func (s *Session) Done() <-chan struct{} { return s.done }

// Outcome returns what the thinker came to, if it has.
func (s *Session) Outcome() (nma.Outcome, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return *cmp.Or(s.outcome, &nma.Outcome{}), s.outcome != nil
}

var errOver = errors.New("your turn is over")

func (s *Session) conclude(o nma.Outcome) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outcome != nil {
		return nil, errOver
	}
	for _, source := range s.terms.Sources {
		if !slices.Contains(s.cited, source.Name) {
			s.Note(nma.Finding{Action: "retrieve", Target: source.Name, Observation: "retrieved but not cited"})
		}
	}
	s.outcome = &o
	close(s.done)
	return receipt{true}, nil
}

// Note puts a finding on record, redacted.
func (s *Session) Note(f nma.Finding) {
	const longest = 4096
	clip := func(text string) string { return words.Shorten(redact.Text(text), longest) }
	f.Action, f.Target, f.Observation = clip(f.Action), clip(f.Target), clip(f.Observation)
	s.job.Desk.Note(f)
}

// cite returns what the names stand for.
func (s *Session) cite(names []string) (cites []nma.Citation) {
	const most = 16
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names[:min(len(names), most)] {
		if i := slices.IndexFunc(s.terms.Sources, func(s Source) bool { return s.Name == name }); i < 0 {
			cites = append(cites, nma.Citation{Name: fmt.Sprintf("%.80s", name)})
		} else {
			cites, s.cited = append(cites, s.terms.Sources[i].Citation()), append(s.cited, name)
		}
	}
	return cites
}

func inWords(cites []nma.Citation) string {
	var lines strings.Builder
	for _, c := range cites {
		if c.Retrieved {
			fmt.Fprintf(&lines, "\nCites %s.", Source{Name: c.Name, Version: c.Version, Weight: c.Weight})
		} else {
			fmt.Fprintf(&lines, "\nCites %q, which was never retrieved.", c.Name)
		}
	}
	return lines.String()
}

// A CallRecord is the body of a [KindCall] event.
type CallRecord struct {
	Thinker   string         `json:"thinker"`
	Tool      string         `json:"tool"`
	Why       string         `json:"why"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
	Output    jsontext.Value `json:"output,omitzero"`
	Error     string         `json:"error,omitzero"`
}

// Call runs a tool and returns a JSON object. An error is for the thinker to
// read and try again. A call of something that is no tool is recorded too.
func (s *Session) Call(ctx context.Context, name string, arguments jsontext.Value) (jsontext.Value, error) {
	if err := s.admit(); err != nil {
		return nil, err
	}
	if len(arguments) == 0 {
		arguments = jsontext.Value("{}")
	}
	start := time.Now()
	result, err := s.run(ctx, name, arguments)

	record := CallRecord{Thinker: s.terms.Thinker, Tool: redact.Text(fmt.Sprintf("%.80s", strings.ToValidUTF8(name, "?")))}
	if len(arguments) <= MaxArguments {
		record.Arguments = redact.JSON(arguments)
	}
	if err := s.screen(record); err != nil {
		record.Arguments, _ = json.Marshal("[" + err.Error() + "]") // a string always encodes
	}
	var given reason
	_ = json.Unmarshal(record.Arguments, &given) // broken arguments give no reason
	record.Why = cmp.Or(given.Why, "not given")
	if err == nil {
		record.Output, err = json.Marshal(result, jsontext.AllowInvalidUTF8(true))
		record.Output = redact.JSON(record.Output)
	}
	if err != nil {
		record.Error = redact.Text(strings.ToValidUTF8(err.Error(), "?"))
		err = errors.New(record.Error)
	}
	if err := cmp.Or(s.Record(KindCall, time.Since(start), record), err); err != nil {
		return nil, err
	}
	return record.Output, nil
}

// screen keeps from the record what policy would keep from the requester, who can read both (ICON ARC-6).
func (s *Session) screen(call CallRecord) error {
	if slices.ContainsFunc(s.tools, func(t Tool) bool { return t.Name == call.Tool && t.Kind == Reads }) {
		return nil
	}
	return s.box.Coordinator.Screen(s.job.Task, string(call.Arguments))
}

// Record adds an event to the task's history.
func (s *Session) Record(kind eventlog.Kind, took time.Duration, body any) error {
	t := s.job.Task
	e := eventlog.Event{Kind: kind, Task: t.ID, Actor: t.Agent.Name, Took: eventlog.Duration(took)}
	if len(t.Ancestors) > 0 {
		e.Root = t.Ancestors[0]
	}
	return s.box.Log.Post(e, body)
}

func (s *Session) admit() error {
	s.mu.Lock()
	s.calls++
	calls, over := s.calls, s.outcome != nil
	s.mu.Unlock()
	if calls > maxCalls {
		_, _ = s.conclude(nma.Outcome{Failed: true, Summary: fmt.Sprintf("%s made %d calls and came to no end", s.terms.Thinker, maxCalls)})
	}
	if over || calls > maxCalls {
		return errOver
	}
	return nil
}

func (s *Session) run(ctx context.Context, name string, arguments jsontext.Value) (any, error) {
	if len(arguments) > MaxArguments {
		return nil, fmt.Errorf("the arguments are over the limit of %d KiB", MaxArguments>>10)
	}
	if err := s.box.Coordinator.Wait(ctx, s.job.Task); err != nil {
		return nil, err
	}
	var names []string
	for _, t := range s.tools {
		if t.Name == name {
			return t.run(s, ctx, arguments)
		}
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("there is no tool %.80q; there are %s", name, strings.Join(names, ", "))
}
