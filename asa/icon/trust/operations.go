package trust

import (
	"cmp"
	"context"
	_ "embed"
	"slices"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations, all of which go to the supervisor: see [policy.AtSupervisor].
const (
	OpShow     rpc.Op[ShowInput, Report]          = "tendril-trust:get-trust"
	OpGive     rpc.Op[Opinion, Feedback]          = "tendril-trust:give-feedback"
	OpList     rpc.Op[ListInput, FeedbackList]    = "tendril-trust:get-feedback"
	OpAccept   rpc.Op[Choice, policy.Publication] = "tendril-trust:accept-feedback"
	OpWithdraw rpc.Op[Choice, policy.Publication] = "tendril-trust:withdraw-feedback"
)

//go:embed tendril-trust.yang
var moduleSource string

// Module returns the YANG module tendril-trust, for RESTCONF and NETCONF to serve.
func Module() a2u.Module {
	return a2u.Module{
		Name: "tendril-trust", Namespace: "urn:tendril:yang:tendril-trust", Revision: "2027-01-02", Source: moduleSource,
		Operations: []a2u.Operation{
			a2u.Declare(OpShow), a2u.Declare(OpGive, pki.Approve, pki.Intervene, pki.Admin), a2u.Declare(OpList),
			a2u.Declare(OpAccept, pki.Admin), a2u.Declare(OpWithdraw, pki.Admin),
		},
	}
}

func (s *Service) serve(mux *rpc.Mux) {
	OpShow.Handle(mux, s.show)
	OpGive.Handle(mux, s.give)
	OpList.Handle(mux, s.list)
	OpAccept.Handle(mux, s.accept)
	OpWithdraw.Handle(mux, s.withdraw)
}

// Decline has a node that runs no [Service] say where to send the operations.
func Decline(mux *rpc.Mux) {
	decline(mux, OpShow)
	decline(mux, OpGive)
	decline(mux, OpList)
	decline(mux, OpAccept)
	decline(mux, OpWithdraw)
}

func decline[In, Out any](mux *rpc.Mux, op rpc.Op[In, Out]) {
	op.Handle(mux, func(context.Context, rpc.Caller, In) (none Out, _ error) {
		return none, rpc.Errorf(rpc.Conflict, "trust and feedback are kept by the supervisor, which `tendril status` names: send this there")
	})
}

// ShowInput names one agent, or a node for its own. Empty is all.
type ShowInput struct {
	Agent string `json:"agent,omitzero"`
}

// A Report lists agents by name.
type Report struct {
	Agents []Agent `json:"agent,omitempty"`
}

// An Agent is how far one agent is trusted, and why.
type Agent struct {
	Name  string `json:"name" yang:"key"`
	Score uint8  `json:"score"`
	policy.Standing
	// Succeeded and Failed count its plans that ran.
	Succeeded uint32  `json:"succeeded"`
	Failed    uint32  `json:"failed"`
	Drift     []Drift `json:"drift,omitempty"`
	// Evidence holds its latest evaluations, if it was asked for by name.
	Evidence []Evaluation `json:"evaluation,omitempty"`
}

func (s *Service) describe(r *record) Agent {
	return Agent{Name: r.Name, Score: r.score(), Standing: s.config.Policy.Standing(r.Name), Succeeded: r.Passed, Failed: r.Failed, Drift: slices.Clone(r.Drift)}
}

func (s *Service) show(_ context.Context, caller rpc.Caller, in ShowInput) (Report, error) {
	if err := reads(caller); err != nil {
		return Report{}, err
	}
	if in.Agent == "" {
		return Report{s.Agents()}, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range []string{in.Agent, pki.AgentOf(in.Agent).Name} {
		if r := s.ledger.agents[name]; r != nil {
			agent := s.describe(r)
			agent.Evidence = slices.Clone(r.Evidence)
			return Report{[]Agent{agent}}, nil
		}
	}
	return Report{}, rpc.Errorf(rpc.NotFound, "no agent named %.60q has ended a task yet; `tendril trust` lists those that have", in.Agent).WithTarget("agent")
}

// reads returns an error unless the caller may see evidence and feedback, which tell of every tenant's tasks.
func reads(caller rpc.Caller) error {
	return cmp.Or(caller.RequireNoTenant("trust"), caller.RequireRead())
}
