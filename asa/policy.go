package asa

import (
	"context"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
)

// openPolicy gives the gate the domain's policy, which `tendril policy apply` sets.
func (n *Node) openPolicy(ctx context.Context) (*policy.Service, error) {
	service, err := policy.Open(ctx, policy.Config{
		DB: n.db, Log: n.log, Peers: n.peers, Mux: n.mux, Links: n.controlLinks, Logger: n.logger,
		Election: n.election, Scores: n.scores,
		Coordinator: func() *icon.Coordinator { return n.coordinator }, // made from the gate
	})
	if err == nil {
		n.rules = service
		n.run("policy", service.Run)
	}
	return service, err
}
