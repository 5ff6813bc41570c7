package trust

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// MaxComment is the length in bytes of the longest comment.
const MaxComment = 1024

// A Dimension is one side of an agent's work that a person can judge (ICON ARC-5).
type Dimension string

// The dimensions.
const (
	Reasoning  Dimension = "reasoning"
	Planning   Dimension = "plan"
	ToolChoice Dimension = "tool"
	Result     Dimension = "result"
)

// Values lists the dimensions.
func (Dimension) Values() []Dimension { return []Dimension{Reasoning, Planning, ToolChoice, Result} }

// A Mark is a judgement of one dimension.
type Mark string

// The marks.
const (
	Good  Mark = "good"
	Wrong Mark = "wrong"
)

// Values lists the marks.
func (Mark) Values() []Mark { return []Mark{Good, Wrong} }

// A Rating marks one dimension.
type Rating struct {
	Dimension Dimension `json:"dimension" yang:"key"`
	Mark      Mark      `json:"mark" yang:"mandatory"`
}

// An Opinion is what a person says of a task, or of one step of its plan.
type Opinion struct {
	Task    string   `json:"task-id" yang:"mandatory,length=1..256"`
	Step    string   `json:"step-id,omitzero"`
	Ratings []Rating `json:"rating,omitempty"`
	// Comment says what to do next time. It is offered as guidance for the model.
	Comment string `json:"comment,omitzero"`
	// AllAgents makes the rule that is offered bind every agent, and not only the task's.
	AllAgents bool `json:"all-agents,omitzero"`
}

func (o Opinion) wrong(d Dimension) bool { return slices.Contains(o.Ratings, Rating{d, Wrong}) }

// Validate returns an error unless the opinion is well formed.
func (o Opinion) Validate() error {
	invalid := func(target, format string, args ...any) error {
		return rpc.Errorf(rpc.InvalidRequest, format, args...).WithTarget(target)
	}
	switch {
	case len(o.Ratings) == 0:
		return invalid("rating", "rate at least one of reasoning, plan, tool and result")
	case len(o.Comment) > MaxComment:
		return invalid("comment", "the comment has %d bytes, and the limit is %d", len(o.Comment), MaxComment)
	}
	for i, r := range o.Ratings {
		switch {
		case !slices.Contains(r.Dimension.Values(), r.Dimension):
			return invalid("rating", "unknown dimension %.40q; choose from reasoning, plan, tool and result", r.Dimension)
		case !slices.Contains(r.Mark.Values(), r.Mark):
			return invalid("rating", "unknown mark %.40q; choose good or wrong", r.Mark)
		case slices.ContainsFunc(o.Ratings[:i], func(other Rating) bool { return other.Dimension == r.Dimension }):
			return invalid("rating", "%s is rated twice", r.Dimension)
		}
	}
	return nil
}

// Feedback is an opinion on record, with the changes that it suggests. None of
// them counts until it is accepted.
type Feedback struct {
	ID string `json:"id" yang:"key"`
	Opinion
	Agent   string          `json:"agent"`
	By      string          `json:"by"`
	Time    time.Time       `json:"time"`
	Lessons []policy.Lesson `json:"lesson,omitempty"`
	// InForce names the lessons that the policy has now.
	InForce  []policy.Section `json:"in-force,omitempty"`
	Versions []Version        `json:"version,omitempty"`
}

// A Version is one acceptance or withdrawal, and the version of policy that it made.
type Version struct {
	Policy    uint64           `json:"policy-version,string"`
	Withdrawn bool             `json:"withdrawn,omitzero"`
	Sections  []policy.Section `json:"section,omitempty"`
	By        string           `json:"by"`
	Time      time.Time        `json:"time"`
}

func (s *Service) give(ctx context.Context, caller rpc.Caller, o Opinion) (Feedback, error) {
	if caller.Kind != pki.Person {
		return Feedback{}, rpc.Errorf(rpc.Forbidden, "only people give feedback, and %s is of kind %s", caller.Name, caller.Kind)
	}
	if err := cmp.Or(caller.Require(pki.Approve, pki.Intervene, pki.Admin), reads(caller), o.Validate()); err != nil {
		return Feedback{}, err
	}
	task, err := s.recall(ctx, o.Task)
	if err != nil {
		return Feedback{}, err
	}
	step, err := task.step(o)
	if err != nil {
		return Feedback{}, err
	}
	o.Comment = redact.Text(strings.TrimSpace(o.Comment))
	f := Feedback{Opinion: o, Agent: task.agent, By: caller.Name, Time: time.Now().UTC()}
	if err := s.file(ctx, &f, func() error { return f.suggest(step) }); err != nil {
		return Feedback{}, err
	}
	return f, s.config.Log.Record(ctx, eventlog.Event{Kind: KindGiven, Task: o.Task, Root: task.root, Step: o.Step, Actor: caller.Name, Object: f.ID}, f)
}

// A pastTask is what feedback needs to know of a task.
type pastTask struct {
	agent, root string
	steps       []icon.ReviewedStep // of its last plan
}

func (s *Service) recall(ctx context.Context, id string) (task pastTask, _ error) {
	if err := s.config.Log.Flush(ctx); err != nil {
		return task, err
	}
	for e, err := range s.config.Log.OfTask(ctx, id) {
		switch {
		case err != nil:
			return task, err
		case e.Kind == icon.KindReviewed:
			task = pastTask{e.Actor, e.Root, eventlog.BodyOf[icon.Review](e).Steps}
		case e.Kind == kindTaskCompleted || e.Kind == kindTaskFailed:
			task.agent, task.root = eventlog.BodyOf[notice](e).Agent, e.Root
		}
	}
	if task.agent == "" {
		return task, rpc.Errorf(rpc.NotFound, "%s has no plan or end of a task %.60q on record; `tendril task list` shows the ids", s.config.Node, id).WithTarget("task-id")
	}
	return task, nil
}

// step returns the step that an opinion is about, if any. A plan's only step needs no naming.
func (t pastTask) step(o Opinion) (*icon.ReviewedStep, error) {
	var ids []string
	for i, step := range t.steps {
		if ids = append(ids, step.ID); step.ID == o.Step || o.Step == "" && len(t.steps) == 1 {
			return &t.steps[i], nil
		}
	}
	if o.Step == "" {
		return nil, nil //nolint:nilnil // the opinion is of the whole task
	}
	return nil, rpc.Errorf(rpc.NotFound, "the task's plan has no step %.60q; its steps are: %.200s", o.Step, cmp.Or(strings.Join(ids, ", "), "none")).WithTarget("step-id")
}

// suggest turns a step that was wrong into a rule, and a comment into guidance.
// No model is involved: each says just what the person did.
func (f *Feedback) suggest(step *icon.ReviewedStep) error {
	f.Lessons = nil
	if step != nil && (f.wrong(ToolChoice) || f.wrong(Planning)) {
		ban := policy.Ban{Step: *step, Anywhere: f.wrong(ToolChoice), Reason: fmt.Sprintf("%s marked such a step as wrong in %s", f.By, f.Task)}
		if f.Comment != "" {
			ban.Reason += ": " + f.Comment
		}
		if !f.AllAgents {
			ban.Agent = f.Agent
		}
		rule, err := ban.Lesson(f.ID)
		if err != nil {
			return err
		}
		f.Lessons = append(f.Lessons, rule)
	}
	if f.Comment == "" {
		return nil
	}
	guidance, err := policy.Advise(f.ID, f.Comment)
	f.Lessons = append(f.Lessons, guidance)
	return err
}
