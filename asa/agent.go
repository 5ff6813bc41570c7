package asa

import (
	"context"
	"net/http"
	"sync"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin"
	"github.com/tendril/tendril/asa/nma/peer"
	"github.com/tendril/tendril/rendezvous"
)

// AgentConfig says who does the thinking.
type AgentConfig struct {
	// Agent replaces the built-in agent. The node still answers the reads of
	// other nodes' agents, and still checks each plan against its goal.
	Agent nma.Agent `yaml:"-"`
}

type agentPart struct {
	agent  nma.Agent
	domain *peer.Domain
	goalOf func(context.Context, nma.Job) (*icon.Goal, []icon.Step, error)
	// a2a serves peer.Path and peer.CardPath.
	a2a http.Handler
}

func (n *Node) wireAgent(context.Context) error {
	n.domain = peer.NewDomain(n.peers, n.gate, n.vault, n.acp)
	own := builtin.New(n.domain)
	n.checkGoal, n.goalOf, n.hooks.Peers = own.CheckGoal, own.GoalOf, n.domain
	if n.agent = n.cfg.Agent.Agent; n.agent == nil {
		n.agent = own
	}
	listener, err := rendezvous.Listen(n.grasp, peer.Objective())
	if err != nil {
		return err
	}
	n.onClose(listener.Close)
	server := sync.OnceValue(func() *peer.Server { // the task engine is wired later
		return peer.NewServer(peer.Config{
			Keyring: n.keyring, Service: n.service, Accept: n.tasks.Accept, Read: n.domain.ReadOwn, Clock: n.peers.Clock(), Logger: n.logger,
		})
	})
	n.a2a = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { server().ServeHTTP(w, r) })
	n.run("agent's neighbours", n.domain.Run)
	n.run("A2A", func(ctx context.Context) error { return server().Serve(ctx, listener.Net()) })
	return nil
}
