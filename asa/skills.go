package asa

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
)

// A Skill is one more thing that the node's agent can be asked for. It gets the
// intents that name its ID; see [a2u.Intent.Names].
type Skill struct {
	a2u.Skill
	// Think keeps the contract of [nma.Agent].
	Think func(context.Context, nma.Job) (nma.Outcome, error)
}

func (n *Node) wireSkills(context.Context) error {
	for _, skill := range n.cfg.Skills {
		if skill.ID == "" || strings.ContainsAny(skill.ID, ": ") || skill.Name == "" || skill.Think == nil {
			return fmt.Errorf("the skill %q needs an ID with no colon or space, a Name and a Think function", skill.ID)
		}
		if slices.ContainsFunc(n.agent.Skills(), func(s a2u.Skill) bool { return strings.EqualFold(s.ID, skill.ID) }) {
			return fmt.Errorf("the skill ID %s is taken: choose another", skill.ID)
		}
		n.agent = skilled{n.agent, skill}
	}
	return nil
}

// skilled is an agent with one more skill.
type skilled struct {
	nma.Agent
	skill Skill
}

func (a skilled) Skills() []a2u.Skill { return append(slices.Clip(a.Agent.Skills()), a.skill.Skill) }

func (a skilled) Think(ctx context.Context, job nma.Job) (nma.Outcome, error) {
	if job.Intent.Names(a.skill.ID) {
		return a.skill.Think(ctx, job)
	}
	return a.Agent.Think(ctx, job)
}
