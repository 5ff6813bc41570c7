package asa

import (
	"context"
	"fmt"

	"github.com/tendril/tendril/asa/nma/model"
	"github.com/tendril/tendril/asa/nma/outside"
	"github.com/tendril/tendril/asa/nma/peer"
	"github.com/tendril/tendril/asa/nma/toolbox"
)

// OutsideConfig adds thinkers that are not part of Tendril. There are none by default.
type OutsideConfig struct {
	// Agents are programs that the node starts, confined, for tasks that name their skills.
	Agents []outside.Program `yaml:"agents"`
	// Model works on what the node's own agent cannot parse or explain.
	Model model.Config `yaml:"model"`
}

func (c OutsideConfig) names() (names []string) {
	for _, program := range c.Agents {
		names = append(names, program.Name)
	}
	if c.Model != (model.Config{}) {
		names = append(names, model.Agent)
	}
	return names
}

// wireOutside puts the other thinkers around the node's own agent.
func (n *Node) wireOutside(context.Context) (err error) {
	cfg := n.cfg.Outside
	box := &toolbox.Box{Domain: n.domain, Gate: n.gate, Coordinator: n.coordinator, Log: n.log, Vault: n.vault, GoalOf: n.goalOf, Guidance: n.rules.Guidance}
	if cfg.Model != (model.Config{}) {
		if n.agent, err = model.New(cfg.Model, n.agent, box); err != nil {
			return fmt.Errorf("outside.model: %w", err)
		}
	}
	team, err := outside.NewTeam(n.agent, box, cfg.Agents, n.cfg.StateDir)
	if err != nil {
		return err
	}
	n.agent, n.hooks.AgentFor = peer.Orchestrator{Agent: team}, team.AgentFor
	return nil
}
