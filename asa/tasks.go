package asa

import (
	"context"

	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/vault"
	"github.com/tendril/tendril/internal/version"
)

type tasksPart struct {
	tasks *nma.Engine
	vault *vault.Vault
	hooks nma.Hooks // set as the agents are wired
}

func (n *Node) wireTasks(context.Context) (err error) {
	n.tasks, err = nma.Open(nma.Config{
		Node: n.server, Version: version.String(), DB: n.db, Log: n.log, Vault: n.vault,
		Gate: n.coordinator, Agent: n.agent, Logger: n.logger, Settings: n.cfg.Tasks, Hooks: n.hooks, Election: n.election,
	})
	if err != nil {
		return err
	}
	n.coordinator.Attach(n.tasks)
	n.run("tasks", n.tasks.Run)
	return nil
}
