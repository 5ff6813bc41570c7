package rpc

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
)

// MaxDelegation is the longest that a node may act for a requester.
const MaxDelegation = 24 * time.Hour

// opDelegate names the envelope of a delegation. No node serves it.
const opDelegate = "tendril-rpc:delegate"

// A Delegation lets one node sign some operations in a requester's name for a
// while. The node attaches it to each such request, so every other node can
// check the whole chain. It cannot be passed on, and ends if the requester's
// credential is revoked.
type Delegation []byte

// A Scope is what a [Delegation] allows.
type Scope struct {
	Operations []string  `json:"operation"`
	Expires    time.Time `json:"expires"`
}

// Delegate signs a delegation to the node that c reaches.
func (c *Client) Delegate(ctx context.Context, scope Scope) (Delegation, error) {
	s, err := c.pool.get(ctx, route{c.node, grasp.Normal}, nil)
	if err != nil {
		return nil, err
	}
	s.bind(ctx)
	node := s.Node
	s.release()
	input, err := encoding().Marshal(scope)
	if err != nil {
		return nil, Errorf(InvalidRequest, "encode the scope: %w", err)
	}
	signed, err := request{Operation: opDelegate, Input: input, Target: node, Nonce: []byte(rand.Text())}.seal(c.credential())
	return Delegation(signed), err
}

// Under returns a client whose requests count as those of whoever signed d.
// The credential of c must be that of the node to which d was given.
func (c Client) Under(d Delegation) *Client {
	c.under = d
	return &c
}

// Check returns who gave d and what it allows, if the node w may use it now.
func (d Delegation) Check(w Witness) (Caller, Scope, error) {
	g, err := d.open(w.Keyring(), w.Keyring().Node().Identity)
	if err == nil {
		err = g.covers(time.Now())
	}
	return g.by, g.Scope, err
}

// A grant is a delegation whose signature is good.
type grant struct {
	Scope
	by          Caller
	certificate *x509.Certificate
}

func (d Delegation) open(keyring *pki.Keyring, holder pki.Identity) (grant, error) {
	r, err := Envelope(d).verify(keyring)
	if err != nil {
		return grant{}, err
	}
	switch by := r.caller; {
	case r.Operation != opDelegate || r.For != nil || r.Under != nil || by.Kind == pki.Node:
		return grant{}, Errorf(Unauthorized, "what %s shows is not a delegation from a requester", holder.Name)
	case holder.Kind != pki.Node || holder.Name != r.Target:
		return grant{}, Errorf(Unauthorized, "%s delegated to the node %.80q, not to %s", by.Name, r.Target, holder.Name)
	}
	scope, err := decodeInput[Scope]("the delegation", r.Input)
	if err == nil && scope.Expires.Sub(r.caller.Signed) > MaxDelegation {
		err = Errorf(InvalidRequest, "a delegation lasts %v at most", MaxDelegation)
	}
	return grant{scope, r.caller, r.signer}, err
}

func (g grant) covers(t time.Time) error {
	if t.Before(g.by.Signed.Add(-MaxClockSkew)) || t.After(g.Expires) {
		return Errorf(Unauthorized, "the delegation from %s is good from %s to %s, and not at %s", g.by.Name,
			g.by.Signed.Format(time.RFC3339), g.Expires.UTC().Format(time.RFC3339), t.UTC().Format(time.RFC3339))
	}
	return nil
}

// delegated turns a node's request into that of the requester whose delegation it carries.
func (o opened) delegated(keyring *pki.Keyring) (opened, error) {
	g, err := o.Under.open(keyring, o.caller.Identity)
	if err == nil {
		err = g.covers(o.caller.Signed)
	}
	if err != nil {
		return opened{}, err
	}
	if !slices.Contains(g.Operations, o.Operation) {
		return opened{}, Errorf(Forbidden, "%s did not delegate %.100q to %s", g.by.Name, o.Operation, o.caller.Name)
	}
	o.caller.Identity, o.caller.Serial, o.caller.Delegate = g.by.Identity, g.by.Serial, o.caller.Name
	o.signer, o.grant = g.certificate, &g
	return o, nil
}
