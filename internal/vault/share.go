package vault

import (
	"context"
	"fmt"
	"slices"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Secrets are only ever pushed: no operation hands one out.
const opDeposit rpc.Op[secrets, struct{}] = "tendril-vault:deposit"

// Peers is how a vault reaches those of other nodes. [rpc.Peers] is one.
type Peers interface {
	Self() string
	Client(node string) *rpc.Client
}

// Join lets the vault give secrets to other nodes, and take theirs. Call it before any other method.
func (v *Vault) Join(mux *rpc.Mux, peers Peers) {
	v.peers = peers
	opDeposit.Handle(mux, func(ctx context.Context, caller rpc.Caller, given secrets) (struct{}, error) {
		if caller.Kind != pki.Node {
			return struct{}{}, rpc.Errorf(rpc.Forbidden, "only a node may deposit secrets")
		}
		return struct{}{}, v.keep(ctx, given)
	})
}

// Share gives a node the secrets that text refers to. One that is not kept here
// may be that node's own, so that is for it to miss.
func (v *Vault) Share(ctx context.Context, node, text string) error {
	if v.peers == nil || node == v.peers.Self() {
		return nil
	}
	known, err := v.keptOf(ctx, text)
	if err != nil || len(known) == 0 {
		return err
	}
	if _, err := opDeposit.Call(ctx, v.peers.Client(node), known); err != nil {
		return fmt.Errorf("give %s the secrets that it needs: %w", node, err)
	}
	return nil
}

// Steps returns steps with references for the secrets in their parameters. Each
// step's node is given those that the step needs.
func (v *Vault) Steps(ctx context.Context, steps []icon.Step) (_ []icon.Step, err error) {
	steps = slices.Clone(steps)
	for i := range steps {
		s := &steps[i]
		s.Why = redact.Text(s.Why)
		if s.Params, err = v.JSON(ctx, s.Params); err != nil {
			return nil, err
		}
		if err := v.Share(ctx, s.Node, string(s.Params)); err != nil {
			return nil, err
		}
	}
	return steps, nil
}
