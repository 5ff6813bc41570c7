package cluster

import (
	"context"
	_ "embed" // the YANG module

	"github.com/tendril/tendril/a2u"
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
	// Trouble is why this node, a supervisor, could not lead.
	Trouble string `json:"trouble,omitzero"`
}

func (h *Herald) status(_ context.Context, caller rpc.Caller, _ struct{}) (Status, error) {
	if err := caller.RequireRead(); err != nil {
		return Status{}, err
	}
	term, trouble := h.c.Peers.Term(), h.c.Unfit
	s := Status{Leader: term.Supervisor, Term: term.Number, Supervisors: h.c.Peers.Supervisors(), Leading: h.c.Election.Term() != nil}
	if h.c.Election != nil {
		trouble = h.c.Election.Trouble()
	}
	if trouble != nil {
		s.Trouble = trouble.Error()
	}
	return s, nil
}
