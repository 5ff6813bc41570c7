package asa

import (
	"context"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/media"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// ACPConfig says where the node forms its control plane.
type ACPConfig struct {
	// Interfaces are names or globs. No other is used.
	Interfaces []string `yaml:"interfaces"`
	// Media provides the interfaces. Nil is this machine's.
	Media media.Media `yaml:"-"`
}

// ACPStatus returns a node's own view of the ACP, without asking any other.
const ACPStatus = rpc.Op[struct{}, acp.Status]("tendril-node:acp-status")

type acpPart struct {
	acp *acp.Node
}

func (n *Node) wireACP(context.Context) (err error) {
	n.acp, err = acp.New(acp.Config{Keyring: n.keyring, Interfaces: n.cfg.ACP.Interfaces, Media: n.cfg.ACP.Media, Logger: n.logger})
	if err != nil {
		return err
	}
	n.run("ACP", n.acp.Run)
	handleRead(n.mux, ACPStatus, func(context.Context) acp.Status { return n.acp.Status() })
	n.wireStatus()
	return nil
}

// ACP returns the node's place in the overlay. Its streams and multicasts belong
// to the node's GRASP engine.
func (n *Node) ACP() *acp.Node { return n.acp }

// handleRead serves an operation that has no input to anyone who may read.
func handleRead[Out any](mux *rpc.Mux, op rpc.Op[struct{}, Out], read func(context.Context) Out) {
	op.Handle(mux, func(ctx context.Context, caller rpc.Caller, _ struct{}) (out Out, err error) {
		if err = caller.RequireRead(); err == nil {
			out = read(ctx)
		}
		return out, err
	})
}
