package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// All guidance goes into every prompt, so there is little room for it.
const (
	maxGuidance     = 64
	maxGuidanceText = 2048
)

// guidance is a paragraph of the prompt of the model planner (ICON ARC-5).
type guidance struct {
	Name string `yaml:"name"`
	Text string `yaml:"text"`
}

func (d *document) checkGuidance(at textfile.Place) {
	if len(d.Guidance) > maxGuidance {
		at.Errorf("there are %d pieces of guidance, and the limit is %d; merge or withdraw some", len(d.Guidance), maxGuidance)
	}
	for i, g := range d.Guidance {
		if g.Name == "" || g.Text == "" || len(g.Text) > maxGuidanceText {
			at.Item(i).Errorf("guidance needs a name, and a text of at most %d bytes", maxGuidanceText)
		}
	}
}

// Guidance returns the paragraphs that the policy adds to the model's prompt.
func (s *Service) Guidance() (texts []string) {
	for _, g := range s.current.Load().doc.Guidance {
		texts = append(texts, g.Text)
	}
	return texts
}

// A Section is a list in the document that feedback can add to.
type Section string

// The sections.
const (
	Rules    Section = "rules"
	Guidance Section = "guidance"
)

// Values lists the sections.
func (Section) Values() []Section { return []Section{Rules, Guidance} }

// A Lesson is a change of the document that an operator's feedback suggests.
type Lesson struct {
	Section Section `json:"section" yang:"key"`
	Meaning string  `json:"meaning"`
	// Item is exactly what the section gains, as YAML.
	Item string `json:"item"`
}

// Advise returns a lesson that adds a text to the model's prompt.
func Advise(name, text string) (Lesson, error) {
	item, err := encode(guidance{name, text})
	return Lesson{Guidance, "The prompt of every node's model gains this text.", item}, err
}

// A Ban forbids steps like one that went wrong: the same operation with the same effect.
type Ban struct {
	Step icon.ReviewedStep
	// Agent is the one that it binds. Empty binds all.
	Agent string
	// Anywhere extends it from the step's object to every object of every device.
	Anywhere bool
	Reason   string
}

// Lesson returns the ban as a rule.
func (b Ban) Lesson(name string) (Lesson, error) {
	step, who := b.Step, "any agent"
	m := match{Tools: []string{step.Tool}, Ops: []string{step.Op}}
	if b.Agent != "" {
		m.Agents, who = []string{agentName(b.Agent)}, b.Agent
	}
	what, where := step.Tool+" "+step.Op, "on any device"
	for _, e := range []effect{shutsLink, deletes, alters, adds} { // the most telling first
		if e.of(&step) {
			m.Effects, what = []effect{e}, fmt.Sprintf("%s with the effect %s", what, e)
			break
		}
	}
	if !b.Anywhere {
		m.Nodes, where = []string{step.Node}, "on "+step.Node
		if len(step.Changes) > 0 {
			m.Objects, where = []string{step.Changes[0].Object}, "to "+step.Changes[0].Object+" "+where
		}
	}
	item, err := encode(rule{Name: name, Reason: b.Reason, Match: m, Then: deny})
	return Lesson{Rules, fmt.Sprintf("A plan in which %s does %s %s is refused, whoever approves it.", who, what, where), item}, err
}

// Holds reports whether a section of the document in force has an item of that name.
func (s *Service) Holds(section Section, name string) bool {
	d := s.current.Load().doc
	if section == Rules {
		return slices.ContainsFunc(d.Rules, func(r rule) bool { return r.Name == name })
	}
	return slices.ContainsFunc(d.Guidance, func(g guidance) bool { return g.Name == name })
}

// Learn publishes the document with the lessons in it, in place of any items of the same name.
func (s *Service) Learn(ctx context.Context, caller rpc.Caller, name string, lessons []Lesson) (Publication, error) {
	return s.rewrite(ctx, caller, lessons, func(text string, l Lesson) (string, error) {
		var item yaml.Node
		if err := yaml.Unmarshal([]byte(l.Item), &item); err != nil || item.IsZero() {
			return "", fmt.Errorf("the lesson of %s is not YAML", name)
		}
		return editList(text, l.Section, func(items []*yaml.Node) []*yaml.Node { return append(without(items, name), item.Content[0]) })
	})
}

// Unlearn publishes the document without the lessons.
func (s *Service) Unlearn(ctx context.Context, caller rpc.Caller, name string, lessons []Lesson) (Publication, error) {
	return s.rewrite(ctx, caller, lessons, func(text string, l Lesson) (string, error) {
		if !s.Holds(l.Section, name) {
			return text, nil
		}
		return editList(text, l.Section, func(items []*yaml.Node) []*yaml.Node { return without(items, name) })
	})
}

func (s *Service) rewrite(ctx context.Context, caller rpc.Caller, lessons []Lesson, edit func(string, Lesson) (string, error)) (Publication, error) {
	if err := governs(caller); err != nil {
		return Publication{}, err
	}
	return s.publish(ctx, caller.Name, func(next *edition, _ *Policy) (err error) {
		for _, l := range lessons {
			if next.Document, err = edit(next.Document, l); err != nil {
				return err
			}
		}
		next.By, next.Time = caller.Name, time.Now().UTC()
		return nil
	})
}

func without(items []*yaml.Node, name string) []*yaml.Node {
	return slices.DeleteFunc(items, func(item *yaml.Node) bool {
		var named struct{ Name string }
		return item.Decode(&named) == nil && named.Name == name
	})
}
