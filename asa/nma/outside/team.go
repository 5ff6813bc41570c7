// Package outside lets agents that are not part of Tendril work behind its gate
// (ICON ARC-12 to ARC-14). They get the tools of package toolbox over MCP.
//
// A [Program] is an agent in any language. The node starts it for each task, in
// a sandbox whose one way out is the MCP socket. [ServeAssistant] is for a
// desktop assistant, which runs elsewhere under a credential of its own.
package outside

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/model"
	"github.com/tendril/tendril/asa/nma/toolbox"
	"github.com/tendril/tendril/internal/sandbox"
)

// A Program is an agent that the node starts.
type Program struct {
	Name string `yaml:"name"`
	// Dir holds its files. It sees them read-only, as its working directory.
	Dir     string   `yaml:"dir"`
	Command []string `yaml:"command"`
	Skills  []Skill  `yaml:"skills"`
}

// A Skill is one thing that a program can be asked for. A task goes to it if its
// words start with the ID and a colon, or if the ID is its target-resource.
type Skill struct {
	ID          string `yaml:"id"`
	Description string `yaml:"description"`
	// Proposes lets the program propose changes. Otherwise it only reads.
	Proposes bool `yaml:"proposes"`
}

// A Team is an [nma.Agent] that gives each task to the program whose skill it
// names, and any other to the node's own agent.
type Team struct {
	own      nma.Agent
	box      *toolbox.Box
	programs []Program
}

// NewTeam checks the programs, and that none would see the directory private.
// It starts none.
func NewTeam(own nma.Agent, box *toolbox.Box, programs []Program, private string) (*Team, error) {
	t := &Team{own: own, box: box}
	for _, p := range programs {
		if err := t.add(p, private); err != nil {
			return nil, fmt.Errorf("the outside agent %q: %w", p.Name, err)
		}
	}
	return t, nil
}

func (t *Team) add(p Program, private string) error {
	name := regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)
	const rule = "must be a lower-case letter and then letters, digits or hyphens"
	switch {
	case !name.MatchString(p.Name):
		return fmt.Errorf("its name %s", rule)
	case p.Name == model.Agent || slices.ContainsFunc(t.programs, func(q Program) bool { return q.Name == p.Name }):
		return fmt.Errorf("the name %s is taken: choose another", p.Name)
	case len(p.Command) == 0 || len(p.Skills) == 0 || !filepath.IsAbs(p.Dir):
		return fmt.Errorf("%s needs a command, at least one skill, and an absolute path as dir", p.Name)
	}
	taken := t.Skills()
	for _, skill := range p.Skills {
		if !name.MatchString(skill.ID) {
			return fmt.Errorf("the skill id %q %s", skill.ID, rule)
		}
		if slices.ContainsFunc(taken, func(s a2u.Skill) bool { return strings.EqualFold(s.ID, skill.ID) }) {
			return fmt.Errorf("the skill id %s is taken: choose another", skill.ID)
		}
		taken = append(taken, a2u.Skill{ID: skill.ID})
	}
	t.programs = append(t.programs, p)
	return sandbox.CheckHidden(private, p.Dir)
}

// Skills implements [nma.Agent].
func (t *Team) Skills() []a2u.Skill {
	skills := slices.Clip(t.own.Skills())
	for _, p := range t.programs {
		for _, s := range p.Skills {
			skills = append(skills, a2u.Skill{
				ID: s.ID, Name: s.ID, Description: s.Description, ConfirmationRequired: s.Proposes, Tags: []string{"outside", p.Name},
			})
		}
	}
	return skills
}

// AgentFor is for [nma.Hooks].
func (t *Team) AgentFor(intent a2u.Intent) string {
	if isCall(intent) {
		return intent.Submitter.ID
	}
	if p, _ := t.choose(intent); p != nil {
		return p.Name
	}
	return ""
}

// Think implements [nma.Agent].
func (t *Team) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	if isCall(job.Intent) {
		return t.serveCall(ctx, job)
	}
	if p, skill := t.choose(job.Intent); p != nil {
		return t.run(ctx, p, skill, job)
	}
	return t.own.Think(ctx, job)
}

func (t *Team) choose(intent a2u.Intent) (*Program, Skill) {
	for i, p := range t.programs {
		for _, skill := range p.Skills {
			if intent.Names(skill.ID) {
				return &t.programs[i], skill
			}
		}
	}
	return nil, Skill{}
}
