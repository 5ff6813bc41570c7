package asa

import (
	"context"

	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/asa/overview"
)

func (n *Node) wireConsole(context.Context) error {
	domain := overview.Serve(overview.Config{
		Mux: n.mux, Peers: n.peers, Log: n.log, Gate: n.gate, Tasks: n.tasks, Adjacent: n.domain.Adjacent, Agents: n.cfg.Outside.names(),
		Quiet: n.audit.Quiet,
	})
	n.declare(overview.Module())
	n.onClose(domain.Close)
	n.onClose(console.Serve(n.mux, n.peers).Close)
	return nil
}
