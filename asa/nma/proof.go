package nma

import (
	"context"
	"encoding/base64"
	"reflect"
	"slices"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Proof is the signed request that began a task, or the outermost task above
// it. From it each gate sees for itself who asked (ICON CTL-12).
type Proof struct {
	Envelope rpc.Envelope `json:"envelope,omitzero"`
	// Reference stands for an envelope that holds a secret, and so is in the vault.
	Reference string `json:"reference,omitzero"`
	// Handovers show how the work came from the node that was asked to this one.
	Handovers []rpc.Envelope `json:"handover,omitempty"`
}

// prove returns the proof of a request whose intent is stored as concealed. A question needs none.
func (e *Engine) prove(ctx context.Context, caller rpc.Caller, in a2u.SubmitInput, concealed a2u.Intent) (p Proof, err error) {
	if onlyAsks(in.Intent) {
		return p, nil
	}
	envelope, err := a2u.OpSubmit.Prove(e.cfg.Node, caller, in)
	if err != nil || reflect.DeepEqual(in.Intent, concealed) {
		return Proof{Envelope: envelope}, err
	}
	p.Reference, err = e.cfg.Vault.Put(ctx, base64.StdEncoding.EncodeToString(envelope))
	return p, err
}

// handOver returns the proof for work that r delegates to a node.
func (e *Engine) handOver(r *record, node string) (Proof, error) {
	p := r.Request
	signed, err := icon.HandOver(e.cfg.Node, r.supervised(e.node), node)
	p.Handovers = append(slices.Clip(p.Handovers), signed)
	return p, err
}

// proofs returns what gates are shown with a plan: the request, its handovers, then the approvals.
func (e *Engine) proofs(ctx context.Context, r *record) ([]rpc.Envelope, error) {
	request := r.Request.Envelope
	if r.Request.Reference != "" {
		text, err := e.cfg.Vault.Get(ctx, r.Request.Reference)
		if err != nil {
			return nil, err
		}
		if request, err = base64.StdEncoding.DecodeString(text); err != nil {
			return nil, err
		}
	}
	if request == nil {
		return r.Consent.Proofs, nil
	}
	return slices.Concat([]rpc.Envelope{request}, r.Request.Handovers, r.Consent.Proofs), nil
}
