package asa

import (
	"context"

	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/shared"
)

type trustPart struct {
	rules *policy.Service
	trust *trust.Service // nil on a node that never leads
}

func (n *Node) wireTrust(ctx context.Context) (err error) {
	n.declare(trust.Module())
	if n.election == nil {
		trust.Decline(n.mux)
		return nil
	}
	n.trust, err = trust.Open(ctx, trust.Config{
		Node: n.Name(), DB: n.db, Log: n.log, Shared: n.election.Store(), Policy: n.rules, Mux: n.mux, Logger: n.logger,
		Supervisors: n.peers.Supervisors,
	})
	if err != nil {
		return err
	}
	n.observe("trust", n.trust.Run)
	n.election.Assign(shared.Duty{Serve: func(*shared.Term) { n.trust.Republish() }})
	return nil
}

// scores is for policy, which is wired before trust.
func (n *Node) scores() []policy.Score {
	if n.trust == nil {
		return nil
	}
	return n.trust.Scores()
}
