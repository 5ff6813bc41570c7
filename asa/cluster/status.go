package cluster

import (
	"context"
	_ "embed" // the YANG module
	"errors"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// OpStatus returns a node's own view of the supervisors.
const OpStatus = rpc.Op[struct{}, Status]("tendril-cluster:get-supervisors")

//go:embed tendril-cluster.yang
var moduleSource string

// Module returns the YANG module tendril-cluster.
func Module() a2u.Module {
	return a2u.Module{
		Name: "tendril-cluster", Namespace: "urn:tendril:yang:tendril-cluster", Revision: "2027-01-02", Source: moduleSource,
		Operations: []a2u.Operation{a2u.Declare(OpStatus)},
	}
}

// Status is what one node knows of the supervisors.
type Status struct {
	// Leader is the supervisor that this node follows.
	Leader string `json:"leader,omitzero"`
	// Term rises with each election. It is zero if there has been none.
	Term        uint64   `json:"term,string"`
	Supervisors []string `json:"supervisor,omitempty"`
	// Leading is set if this node leads now.
	Leading bool `json:"leading"`
	// Silent is set if this node has not heard from Leader for some seconds: nobody leads, or the node is cut off.
	Silent bool `json:"silent,omitzero"`
	// Trouble is why this node, a supervisor, could not lead.
	Trouble string `json:"trouble,omitzero"`
}

func (h *Herald) status(_ context.Context, caller rpc.Caller, _ struct{}) (Status, error) {
	if err := caller.RequireRead(); err != nil {
		return Status{}, err
	}
	term := h.c.Peers.Term()
	s := Status{Leader: term.Supervisor, Term: term.Number, Supervisors: h.c.Peers.Supervisors(), Leading: h.c.Election.Term() != nil, Silent: h.silent()}
	if trouble := h.trouble(); trouble != nil {
		s.Trouble = trouble.Error()
	}
	return s, nil
}

func (h *Herald) trouble() error {
	switch {
	case h.c.Election != nil:
		return h.c.Election.Trouble()
	case h.c.Unfit == nil && h.c.Peers.Keyring().Node().Has(pki.Supervisor):
		return errors.New("it has not been restarted since it was added: set etcd.endpoints in its config file, and restart it")
	}
	return h.c.Unfit
}

// Checks returns what is wrong with the election, as this node sees it, for a diagnosis.
func (h *Herald) Checks() (faults []acp.Check) {
	if trouble := h.trouble(); trouble != nil {
		faults = append(faults, acp.Check{Subject: "election", Verdict: acp.Fail, Detail: "this supervisor cannot lead: " + trouble.Error(), Advice: "mend that before the leader is lost"})
	}
	if h.silent() {
		faults = append(faults, acp.Check{Subject: "leader", Verdict: acp.Fail, Detail: "this node hears from no leader", Advice: "run `tendril supervisor list` on each supervisor"})
	}
	return faults
}
