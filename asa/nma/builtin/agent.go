// Package builtin is the agent that every node has. It needs no language model.
//
// It understands a request with package intent, reads the routers with package
// survey, and finds faults and paths with package diagnosis. This package joins
// them into skills, and puts the answers into words and plans. The agent reads
// only through gates and only proposes.
package builtin

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
)

// A Domain is the nodes that an agent can ask, its own included.
type Domain interface {
	// Self returns the name of the agent's node.
	Self() string
	// Known returns the names of the nodes met so far, at once.
	Known() []string
	// Nodes looks for more, and returns them all.
	Nodes(ctx context.Context) ([]string, error)
	// Read reads a node through its gate, for a task. It also returns the node's neighbours.
	Read(ctx context.Context, task icon.Task, node string, a icon.Action) (jsontext.Value, []nma.Adjacency, error)
}

// Agent is the built-in [nma.Agent]. It is safe for concurrent use.
type Agent struct{ domain Domain }

// New returns the agent of a node.
func New(domain Domain) *Agent { return &Agent{domain} }

// Skills implements [nma.Agent].
func (a *Agent) Skills() []a2u.Skill { return intent.Skills() }

// Think implements [nma.Agent].
func (a *Agent) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	if len(job.Done) > 0 {
		return a.lookAgain(ctx, job)
	}
	return a.look(ctx, job)
}

// look answers a job from one survey of the network.
func (a *Agent) look(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	s := a.survey(ctx, job.Task)
	defer s.Close()
	request, err := a.understand(ctx, job, s)
	if q, ok := errors.AsType[*intent.Question](err); ok && job.Intent.Structured == nil {
		return nma.Outcome{Question: q.Text}, nil
	} else if err != nil {
		return nma.Outcome{}, err
	}
	var heeded []string
	if len(job.Knowledge) > 0 {
		heeded = heed(s, &request, job.Knowledge, append(namesOf(s.All()), s.Silent()...))
	}
	outcome, err := a.perform(ctx, job, s, request)
	if q, ok := errors.AsType[*intent.Question](err); ok && job.Intent.Structured == nil {
		return nma.Outcome{Question: q.Text}, nil
	}
	outcome.Understood, outcome.Summary = request.String(), strings.Join(append([]string{outcome.Summary}, heeded...), "\n")
	return outcome, err
}

func (a *Agent) perform(ctx context.Context, job nma.Job, s *survey.Survey, r intent.Request) (nma.Outcome, error) {
	switch r.Kind {
	case intent.Query:
		return query(s, r.View)
	case intent.Change:
		return change(s, r.Edits)
	}
	scope, err := diagnosis.ScopeOf(s, r.Traffic)
	if r.Kind == intent.Diagnose || r.Kind == intent.Repair {
		if hidden, ok := errors.AsType[*diagnosis.HiddenError](err); ok {
			if found := diagnosis.Hidden(s, hidden.Node); len(found.Faults) > 0 {
				return outOfSight(s, r.Kind, found, []string{hidden.Node})
			}
		} else if found := scope.Hiding(s, r.Traffic); len(found.Steps) > 0 {
			return outOfSight(s, r.Kind, found, s.Silent())
		}
	}
	switch {
	case err != nil:
		return nma.Outcome{}, err
	case r.Kind == intent.Assure:
		return nma.Outcome{}, assure(ctx, s, job.Desk, r.Traffic, scope.Flows)
	case r.Kind == intent.Optimize:
		return optimize(s, job.Desk, r, scope)
	}
	if len(job.Done) > 0 {
		scope = scope.FullSize(s) // the link that was put back may have been too narrow
	}
	return diagnose(s, job.Desk, r, scope)
}

// CheckGoal refuses a plan, of any agent, that does not do what its goal says
// or does more (ICON CTL-13). It reads the routers afresh.
func (a *Agent) CheckGoal(ctx context.Context, p icon.Proposal) error {
	s := a.survey(ctx, p.Task)
	defer s.Close()
	return diagnosis.CheckGoal(s, p.Plan)
}

func (a *Agent) survey(ctx context.Context, task icon.Task) *survey.Survey {
	return survey.New(ctx, a.domain.Self(), func(ctx context.Context, node string, action icon.Action) (jsontext.Value, []nma.Adjacency, error) {
		return a.domain.Read(ctx, task, node, action)
	})
}

// rosterWait is how long a name is sought in the roster before the neighbours are asked.
const rosterWait = 500 * time.Millisecond

// understand reads a job. It looks for more nodes only if a word could be the
// name of one.
func (a *Agent) understand(ctx context.Context, job nma.Job, s *survey.Survey) (intent.Request, error) {
	nodes := a.domain.Known()
	request, err := read(job, nodes)
	q, _ := errors.AsType[*intent.Question](err)
	words := job.Intent.NaturalLanguage
	if (q == nil || q.Unknown == "") && (words == nil || intent.Familiar(strings.Join(append([]string{words.Text}, job.Answers...), "\n"), nodes)) {
		return request, err
	}
	limited, cancel := context.WithTimeout(ctx, rosterWait)
	defer cancel()
	more, err := a.domain.Nodes(limited)
	if err != nil || limited.Err() != nil {
		more = append(namesOf(s.All()), s.Silent()...)
	}
	return read(job, slices.Compact(slices.Sorted(slices.Values(slices.Concat(nodes, more)))))
}

func read(job nma.Job, nodes []string) (r intent.Request, err error) {
	if job.Intent.Structured != nil {
		r, err = intent.FromStructured(*job.Intent.Structured, nodes)
	} else {
		r, err = intent.FromWords(job.Intent.NaturalLanguage.Text, job.Answers, nodes)
	}
	for _, constraint := range job.Constraints {
		if err == nil {
			err = r.Constrain(constraint, nodes)
		}
	}
	return r, err
}

// UnknownName returns the word that stands in a job where a node's name should, or "".
func UnknownName(job nma.Job, nodes []string) string {
	_, err := read(job, nodes)
	if q, ok := errors.AsType[*intent.Question](err); ok {
		return q.Unknown
	}
	return ""
}

func namesOf(routers []*survey.Router) []string {
	names := make([]string, len(routers))
	for i, r := range routers {
		names[i] = r.Name
	}
	return names
}

// answer returns an outcome with its data, whose types cannot repeat a name.
func answer(summary string, data any) (nma.Outcome, error) {
	encoded, err := json.Marshal(data, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	return nma.Outcome{Summary: summary, Data: encoded}, err
}

// addStep appends a change to the outcome's plan.
func addStep(o *nma.Outcome, node string, action icon.Action, why string) {
	id := "change-" + strconv.Itoa(len(o.Plan.Steps)+1)
	o.Plan.Steps = append(o.Plan.Steps, icon.Step{ID: id, Node: node, Action: action, Why: why})
	if !slices.Contains(o.Affected, node) {
		o.Affected = append(o.Affected, node)
	}
}
