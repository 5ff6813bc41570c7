package asa

import (
	"cmp"
	"context"
	"errors"
	"net/netip"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// GateConfig holds the gate's settings.
type GateConfig struct {
	// Policy replaces the domain's policy on this node.
	Policy icon.Policy `yaml:"-"`
}

type gatePart struct {
	gate        *icon.Gate
	coordinator *icon.Coordinator
	// checkGoal may be set by the agent's wiring, which comes later.
	checkGoal func(context.Context, icon.Proposal) error
}

func (n *Node) wireGate(ctx context.Context) (err error) {
	rules, err := n.openPolicy(ctx)
	if err != nil {
		return err
	}
	n.gate, err = icon.NewGate(ctx, icon.Config{
		DB: n.db, Log: n.log, Peers: n.peers, Mux: n.mux, Tools: n.tools, Agents: n.cfg.Outside.names(), Logger: n.logger, Election: n.election,
		Policy: cmp.Or[icon.Policy](n.cfg.Gate.Policy, rules), Links: n.controlLinks, Routes: controlRoutes{n.peers, n.acp},
		CatchUp: func(ctx context.Context, supervisor *rpc.Client) error {
			return errors.Join(membership.FetchRevocations(ctx, n.peers), rules.CatchUp(ctx, supervisor))
		},
		CheckGoal: func(ctx context.Context, p icon.Proposal) error {
			if n.checkGoal == nil {
				return nil
			}
			return n.checkGoal(ctx, p)
		},
	})
	if err != nil {
		return err
	}
	n.coordinator = icon.NewCoordinator(n.gate)
	n.run("gate", n.gate.Run)
	return nil
}

func (n *Node) controlLinks() (links []icon.Link) {
	for _, neighbour := range n.acp.Status().Neighbours {
		if neighbour.State == acp.Up {
			links = append(links, icon.Link{Interface: neighbour.Interface, Neighbour: neighbour.Name})
		}
	}
	return links
}

// controlRoutes is the ACP's routing as the gate sees it.
type controlRoutes struct {
	*rpc.Peers
	acp *acp.Node
}

func (r controlRoutes) NextHop(to netip.Addr) (pki.Member, bool) {
	name, _ := r.acp.NextHop(to) // no neighbour has the empty name
	return r.acp.Neighbour(name)
}

// Gate returns the node's gate, through which an embedded agent reads.
func (n *Node) Gate() *icon.Gate { return n.gate }

// Coordinator returns the node's coordinator, which takes a plan through the gates.
func (n *Node) Coordinator() *icon.Coordinator { return n.coordinator }
