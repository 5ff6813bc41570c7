package a2u

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// How the agents of a domain are asked what they can do.
const (
	askAtOnce  = 32
	askTimeout = 3 * time.Second
)

const opAgents rpc.Op[struct{}, []Agent] = "a2u:list-agents"

// An Agent is the agent of one node of the domain.
type Agent struct {
	Node         string       `json:"node"`
	Local        bool         `json:"local,omitzero"` // it is on the node that was asked
	Capabilities Capabilities `json:"agent-capabilities,omitzero"`
	Error        string       `json:"error,omitempty"` // why it did not answer
}

// Has reports whether the agent has a skill with that id or tag, in any letter case.
func (a Agent) Has(skill string) bool {
	same := func(name string) bool { return strings.EqualFold(name, skill) }
	return slices.ContainsFunc(a.Capabilities.Skills, func(s Skill) bool { return same(s.ID) || slices.ContainsFunc(s.Tags, same) })
}

// RegisterAgents lets the clients of mux list the agents that peers can find.
func RegisterAgents(mux *rpc.Mux, peers *rpc.Peers) {
	opAgents.Handle(mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) ([]Agent, error) {
		if err := caller.RequireRead(); err != nil {
			return nil, err
		}
		nodes, err := peers.Nodes(ctx)
		if err != nil {
			return nil, err
		}
		agents := make([]Agent, len(nodes))
		var asking errgroup.Group
		asking.SetLimit(askAtOnce)
		for i, node := range nodes {
			asking.Go(func() error {
				askCtx, cancel := context.WithTimeout(ctx, askTimeout)
				defer cancel()
				capabilities, err := NewClient(peers.Client(node).As(peers.Keyring().Agent)).Capabilities(askCtx)
				agents[i] = Agent{Node: node, Local: node == peers.Self(), Capabilities: capabilities}
				if err != nil {
					agents[i].Error = err.Error()
				}
				return ctx.Err()
			})
		}
		return agents, asking.Wait()
	})
}

// Agents returns the agents of the domain, by node, with those that did not answer.
func (c *Client) Agents(ctx context.Context) ([]Agent, error) {
	return opAgents.Call(ctx, c.rpc, struct{}{})
}

// Find returns a node whose agent has the skill: the client's own if that will
// do, and otherwise the first by name. Pass it to [Client.On].
func (c *Client) Find(ctx context.Context, skill string) (node string, err error) {
	agents, err := c.Agents(ctx)
	if err != nil {
		return "", err
	}
	for _, a := range agents {
		if a.Has(skill) && (node == "" || a.Local) {
			node = a.Node
		}
	}
	if node == "" {
		return "", rpc.Errorf(rpc.NotFound, "no agent that answers has the skill %q; `tendril agents` lists their skills", skill)
	}
	return node, nil
}
