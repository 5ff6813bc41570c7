package asa

import (
	"context"

	"github.com/tendril/tendril/asa/dial"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// MembershipConfig says what the node offers to the rest of its domain.
type MembershipConfig struct {
	// Expose lists the ports that `tendril dial` may reach, in the forms of [dial.Register].
	Expose []string `yaml:"expose"`
}

type membershipPart struct{ peers *rpc.Peers }

func (n *Node) wireMembership(context.Context) (err error) {
	if n.peers, err = rpc.NewPeers(n.grasp, n.server); err != nil {
		return err
	}
	n.run("peers", n.peers.Run)
	service, err := membership.New(membership.Config{
		Dir: n.dir, ACP: n.acp, Engine: n.grasp, Peers: n.peers, Mux: n.mux, Events: n.log, Logger: n.logger, Election: n.election,
	})
	if err != nil {
		return err
	}
	n.run("membership", service.Run)
	n.wireHerald()
	return dial.Register(n.mux, n.Name(), n.cfg.Membership.Expose, func(e eventlog.Event) {
		if err := n.log.Post(e, nil); err != nil {
			n.logger.Error("cannot log an event", "kind", e.Kind, "actor", e.Actor, "object", e.Object, "error", err)
		}
	})
}
