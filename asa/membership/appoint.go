package membership

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// OpAddSupervisor has a running member made a supervisor, which it is from its next start.
const OpAddSupervisor = rpc.Op[AddSupervisorInput, struct{}]("tendril-membership:add-supervisor")

// EventAppointed is logged when a node is given the CA's key.
const EventAppointed eventlog.Kind = "supervisor-added"

// AddSupervisorInput names a node.
type AddSupervisorInput struct {
	Node string `json:"node"`
}

const opAppoint = rpc.Op[appointment, struct{}]("tendril-membership:appoint")

// An appointment travels only on a channel that is encrypted from end to end.
type appointment struct {
	Key    []byte // the CA's, in PKCS #8
	Ledger pki.Records
}

func (s *Service) addSupervisor(ctx context.Context, caller rpc.Caller, in AddSupervisorInput) (none struct{}, err error) {
	if err := caller.Require(pki.Admin); err != nil {
		return none, err
	}
	switch {
	case caller.Kind != pki.Person:
		return none, rpc.Errorf(rpc.Forbidden, "only a person hands out the CA's key, and %s is of kind %s", caller.Name, caller.Kind)
	case !s.c.Election.Contested():
		return none, rpc.Errorf(rpc.Conflict, "several supervisors need etcd: set etcd.endpoints on %s and restart it first", s.c.Peers.Self())
	}
	var a appointment
	if a.Ledger, err = s.authority.Appoint(in.Node); err != nil {
		return none, typed(err)
	}
	if a.Key, err = x509.MarshalPKCS8PrivateKey(s.authority.Key()); err != nil {
		return none, err
	}
	s.audit(EventAppointed, caller.Name, in.Node, in)
	if _, err := opAppoint.Call(ctx, s.c.Peers.Client(in.Node), a); err != nil {
		return none, rpc.Errorf(rpc.Conflict, "%s is named a supervisor, but has not taken its keys: %w; when it runs, add it again", in.Node, err)
	}
	return none, nil
}

// appointed stores the CA's key, and fetches the certificate that goes with it.
func (s *Service) appointed(ctx context.Context, caller rpc.Caller, a appointment) (none struct{}, err error) {
	if err := caller.Require(pki.Supervisor); err != nil || s.authority != nil {
		return none, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(a.Key)
	key, ok := parsed.(crypto.Signer)
	if !ok {
		return none, errors.Join(errors.New("the CA's key cannot be read"), err)
	}
	trust := s.keyring.Trust()
	if _, err := pki.OpenAuthority(trust.Domain(), trust.Anchor(), key, nil); err != nil {
		return none, err
	}
	if err := s.c.Dir.SaveAuthority(key, a.Ledger); err != nil {
		return none, err
	}
	return none, s.renew(ctx)
}
