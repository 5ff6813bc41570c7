package membership

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/enrol"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The events that the supervisor logs. The CA's ledger is the record that
// counts, and also holds what was done while the daemon was stopped.
const (
	EventInvited eventlog.Kind = "node-invited"
	EventJoined  eventlog.Kind = "node-joined"
	EventIssued  eventlog.Kind = "credential-issued"
	EventRevoked eventlog.Kind = "credential-revoked"
)

const maxInvitation = 30 * 24 * time.Hour

// A desk serves administrators from the domain's CA.
type desk struct {
	self      string
	authority *pki.Authority
	adopt     func(revocations []byte) error
	audit     func(kind eventlog.Kind, actor, object string, body any)
}

func (d desk) register(mux *rpc.Mux) {
	OpInvite.Handle(mux, forAdministrators(d.invite))
	OpIssue.Handle(mux, forAdministrators(d.issue))
	OpList.Handle(mux, forAdministrators(d.list))
	OpRevoke.Handle(mux, forAdministrators(d.revoke))
}

// forAdministrators also admits the supervisor's own certificate: its key lies
// beside the CA's, and it is the way back in when no administrator is left.
func forAdministrators[In, Out any](handle func(rpc.Caller, In) (Out, error)) func(context.Context, rpc.Caller, In) (Out, error) {
	return func(_ context.Context, caller rpc.Caller, in In) (out Out, err error) {
		if !caller.Has(pki.Supervisor) {
			if err := caller.Require(pki.Admin); err != nil {
				return out, err
			}
		}
		out, err = handle(caller, in)
		return out, typed(err)
	}
}

func typed(err error) error {
	for reason, kind := range map[error]rpc.Type{
		pki.ErrInvalid: rpc.InvalidRequest, pki.ErrDenied: rpc.Forbidden, pki.ErrConflict: rpc.Conflict, pki.ErrUnknown: rpc.NotFound,
	} {
		if errors.Is(err, reason) {
			return rpc.Errorf(kind, "%w", err)
		}
	}
	return err
}

func (d desk) invite(caller rpc.Caller, in InviteInput) (Invitation, error) {
	valid := time.Duration(in.Seconds) * time.Second
	if valid == 0 || valid > maxInvitation {
		return Invitation{}, rpc.Errorf(rpc.InvalidRequest, "an invitation lasts from 1s to %v, not %v", maxInvitation, valid)
	}
	invitation := Invitation{Node: in.Node, Expires: time.Now().Add(valid).UTC()}
	token, err := enrol.Invite(d.authority, in.Node, caller.Name, invitation.Expires)
	if err != nil {
		return Invitation{}, err
	}
	d.audit(EventInvited, caller.Name, in.Node, in)
	invitation.Token = token.String()
	return invitation, nil
}

func (d desk) issue(caller rpc.Caller, in IssueInput) (IssueOutput, error) {
	key, err := x509.ParsePKIXPublicKey(in.PublicKey)
	if err != nil {
		return IssueOutput{}, rpc.Errorf(rpc.InvalidRequest, "public-key: %w", err)
	}
	// Rank comes from the kind (ICON CTL-12), so software must not be able to mint a higher one.
	if byHuman := caller.Kind == pki.Person || caller.Has(pki.Supervisor); !byHuman {
		if in.AllDuties != "" || in.Identity.Kind != caller.Kind && in.Identity.Kind != pki.Agent {
			return IssueOutput{}, rpc.Errorf(rpc.Forbidden, "%s is not a person, so it may issue only to its own kind and to agents, and never all five duties", caller.Name)
		}
	}
	grant := pki.Grant{Identity: in.Identity, Lifetime: time.Duration(in.Seconds) * time.Second, By: caller.Name, AllDuties: in.AllDuties}
	cert, err := d.authority.Certify(grant, key)
	if err != nil {
		return IssueOutput{}, err
	}
	d.audit(EventIssued, caller.Name, in.Identity.Name, pki.Record{
		Identity: in.Identity, Serial: pki.Serial(cert), Issued: time.Now().UTC(), IssuedBy: caller.Name, Expires: cert.NotAfter, AllDuties: in.AllDuties,
	})
	return IssueOutput{Certificate: cert.Raw, Anchor: d.authority.Certificate().Raw}, nil
}

func (d desk) list(rpc.Caller, struct{}) (Records, error) {
	records, err := d.authority.Records()
	return Records{records.Issued}, err
}

func (d desk) revoke(caller rpc.Caller, in RevokeInput) (Records, error) {
	if records, err := d.authority.Records(); err == nil && len(records.Supervisors()) > 1 && strings.EqualFold(in.Name, d.self) {
		return Records{}, rpc.Errorf(rpc.Conflict, "%s leads, and cannot revoke itself: stop it, and ask again when another has taken over", d.self)
	}
	revoked, list, err := d.authority.Revoke(in.Name)
	if err != nil {
		return Records{}, err
	}
	defer d.audit(EventRevoked, caller.Name, in.Name, Records{revoked})
	return Records{revoked}, d.adopt(list)
}
