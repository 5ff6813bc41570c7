package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations of policy. Those that answer with a [Publication] go to the
// supervisor: see [AtSupervisor].
const (
	OpShow         rpc.Op[struct{}, Status]            = "tendril-icon:get-policy"
	OpApply        rpc.Op[ApplyInput, Publication]     = "tendril-icon:apply-policy"
	OpTry          rpc.Op[TryInput, Trial]             = "tendril-icon:try-policy"
	OpDraft        rpc.Op[DraftInput, Draft]           = "tendril-icon:draft-rule"
	OpSetThreat    rpc.Op[ThreatInput, Publication]    = "tendril-icon:set-threat-level"
	OpCapAuthority rpc.Op[AuthorityInput, Publication] = "tendril-icon:cap-authority"
)

// Module returns the whole YANG module tendril-icon: [icon.Module] with the operations of policy.
func Module() a2u.Module {
	m := icon.Module()
	m.Operations = append(m.Operations, a2u.Declare(OpShow), a2u.Declare(OpApply, pki.Admin), a2u.Declare(OpTry),
		a2u.Declare(OpDraft), a2u.Declare(OpSetThreat, pki.Admin, pki.Intervene), a2u.Declare(OpCapAuthority, pki.Admin, pki.Intervene))
	return m
}

// AtSupervisor returns a client of the supervisor, through any node.
func AtSupervisor(ctx context.Context, node *rpc.Client) (*rpc.Client, error) {
	status, err := OpShow.Call(ctx, node, struct{}{})
	if err == nil && status.Supervisor == "" {
		err = rpc.Errorf(rpc.Conflict, "this node has not found its supervisor; `tendril doctor` may say why")
	}
	if err != nil {
		return nil, err
	}
	return node.On(status.Supervisor), nil
}

// Status is the policy in force on one node.
type Status struct {
	// Version rises with every change of the document or the situation.
	Version    uint64    `json:"version,string"`
	Supervisor string    `json:"supervisor,omitzero"`
	Digest     string    `json:"digest"` // the document's SHA-256
	AppliedBy  string    `json:"applied-by,omitzero"`
	AppliedAt  time.Time `json:"applied-at,omitzero"`
	Rules      []string  `json:"rule,omitempty"`
	// Document is shown only to the admin role, since webhooks may hold secrets.
	Document string `json:"document,omitzero"`
	Situation
}

// ApplyInput replaces the domain's document.
type ApplyInput struct {
	Document string `json:"document" yang:"mandatory"`
	// Replaces, if set, must be the digest of the document in force.
	Replaces string `json:"replaces,omitzero"`
}

// A Publication says which nodes have a new version.
type Publication struct {
	Version  uint64     `json:"version,string"`
	Nodes    []Delivery `json:"node,omitempty"`
	Warnings []string   `json:"warning,omitempty"`
}

// A Delivery is one node's part of a publication.
type Delivery struct {
	Node    string `json:"name" yang:"key"`
	Applied bool   `json:"applied"`
	Reason  string `json:"reason,omitzero"`
}

// TryInput asks what a plan would get if the node's own agent proposed it now.
type TryInput struct {
	// Document is the one in force if empty.
	Document   string      `json:"document,omitzero"`
	Steps      []icon.Step `json:"step,omitempty"`
	Confidence uint8       `json:"confidence-percent,omitzero" yang:"range=0..100"`
}

// A Trial is the verdict on a plan that was only tried.
type Trial struct {
	Ruling
	Devices   uint32      `json:"devices"`
	Links     uint32      `json:"links"`
	Services  []string    `json:"service,omitempty"`
	Customers []string    `json:"customer,omitempty"`
	Steps     []StepTrial `json:"step,omitempty"`
}

// A StepTrial is the verdict on one step by itself.
type StepTrial struct {
	ID string `json:"id" yang:"key"`
	Ruling
	Diff []string `json:"diff,omitempty"`
}

// A Ruling is the gist of a verdict.
type Ruling struct {
	Denied    bool      `json:"denied"`
	Approvals uint8     `json:"approvals"`
	Risk      icon.Risk `json:"risk"`
	Rule      string    `json:"rule"`
	Reason    string    `json:"reason"`
}

// DraftInput is a rule in plain words.
type DraftInput struct {
	Text string `json:"text" yang:"mandatory,length=1..1024"`
}

// A Draft is either a question, or a rule for its author to confirm. Nothing
// counts until Document and Replaces are given to [OpApply].
type Draft struct {
	Question string `json:"question,omitzero"`
	Meaning  string `json:"meaning,omitzero"`
	Rule     string `json:"rule,omitzero"` // as YAML
	Document string `json:"document,omitzero"`
	Replaces string `json:"replaces,omitzero"`
}

// ThreatInput sets the domain's threat level.
type ThreatInput struct {
	Level Threat `json:"level" yang:"mandatory"`
}

// AuthorityInput caps an agent's authority. A cap of [Autonomous] lifts the one in force.
type AuthorityInput struct {
	Agent     string    `json:"agent" yang:"mandatory,length=1..256"`
	Authority Authority `json:"authority" yang:"mandatory"`
}

func (s *Service) serve(mux *rpc.Mux) {
	OpShow.Handle(mux, s.show)
	OpApply.Handle(mux, s.apply)
	OpTry.Handle(mux, s.try)
	OpDraft.Handle(mux, s.draft)
	OpSetThreat.Handle(mux, s.setThreat)
	OpCapAuthority.Handle(mux, s.capAuthority)
	opInstall.Handle(mux, s.pushed)
	opFetch.Handle(mux, s.fetch)
	opReact.Handle(mux, s.reported)
	opNeighbours.Handle(mux, s.neighbours)
}

// governs returns an error unless the caller may loosen policy, which no agent may, whatever its roles.
func governs(caller rpc.Caller) error {
	if caller.Kind != pki.Person && caller.Kind != pki.System {
		return rpc.Errorf(rpc.Forbidden, "only people and systems set policy, and %s is of kind %s", caller.Name, caller.Kind)
	}
	return cmp.Or(caller.Require(pki.Admin), caller.RequireNoTenant("policy"))
}

// restrains returns an error unless the caller may tighten policy.
func restrains(caller rpc.Caller) error {
	return cmp.Or(caller.Require(pki.Admin, pki.Intervene), caller.RequireNoTenant("policy"))
}

func (e edition) status() Status {
	return Status{Version: e.Version, Digest: e.digest(), AppliedBy: e.By, AppliedAt: e.Time, Situation: e.Situation}
}

func (s *Service) show(ctx context.Context, caller rpc.Caller, _ struct{}) (Status, error) {
	if restrains(caller) != nil {
		if err := cmp.Or(caller.RequireRead(), caller.RequireNoTenant("policy")); err != nil {
			return Status{}, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, pushTimeout)
	defer cancel()
	now := s.current.Load()
	status := now.status()
	status.Rules = now.doc.ruleNames()
	status.Supervisor, _ = s.config.Peers.Supervisor(ctx) // a node that is cut off still has a policy to show
	if governs(caller) == nil {
		status.Document = now.Document
	}
	return status, nil
}

func parseInput(text string) (*Policy, error) {
	p, err := Parse("document", []byte(text))
	if err != nil {
		return nil, rpc.Errorf(rpc.UnprocessableContent, "%w", err).WithTarget("document")
	}
	return p, nil
}

func (s *Service) apply(ctx context.Context, caller rpc.Caller, in ApplyInput) (Publication, error) {
	if err := governs(caller); err != nil {
		return Publication{}, err
	}
	p, err := parseInput(in.Document)
	if err != nil {
		return Publication{}, err
	}
	linksDown, nodesDown := s.measureHealth(ctx, p.doc)
	published, err := s.publish(ctx, caller.Name, func(next *edition, now *Policy) error {
		switch {
		case in.Replaces != "" && in.Replaces != next.digest():
			return rpc.Errorf(rpc.Conflict, "%s has changed the policy meanwhile; look at it, and try again", next.By)
		case p.doc.Revision < now.doc.Revision:
			return rpc.Errorf(rpc.Conflict, "this document is revision %d, and revision %d is in force; to go back to it, give it a higher revision", p.doc.Revision, now.doc.Revision)
		case in.Document != next.Document:
			next.Document, next.By, next.Time = in.Document, caller.Name, time.Now().UTC()
			next.Situation.LinksDown, next.Situation.NodesDown = linksDown, nodesDown
		}
		return nil
	})
	if err != nil {
		return Publication{}, err
	}
	published.Warnings = s.strangers(ctx, p.doc.named()...)
	return published, nil
}

// named lists the devices and agents that the document speaks of.
func (d *document) named() []string {
	names := slices.Concat(keys(d.Inventory.Devices), keys(d.Agents))
	for _, r := range d.Rules {
		names = slices.Concat(names, r.Match.Nodes, r.Match.Agents)
	}
	for _, a := range d.Agents {
		for _, m := range slices.Concat(a.Unattended, a.MayRead, a.MayWrite) {
			names = slices.Concat(names, m.Nodes, m.Agents)
		}
	}
	return sortedSet(names)
}

// strangers warns of the names that the domain lacks, since a misspelt one protects nothing.
func (s *Service) strangers(ctx context.Context, names ...string) (warnings []string) {
	members := s.members(ctx)
	for _, name := range names {
		if name != anyAgent && !slices.Contains(members, name) {
			warnings = append(warnings, fmt.Sprintf("the domain has no node named %.60q; unless that is an outside agent, check its spelling", name))
		}
	}
	return warnings
}

func (s *Service) try(ctx context.Context, caller rpc.Caller, in TryInput) (Trial, error) {
	if err := governs(caller); err != nil {
		return Trial{}, err
	}
	p := s.current.Load().Policy
	if in.Document != "" {
		other, err := parseInput(in.Document)
		if err != nil {
			return Trial{}, err
		}
		p = other.In(p.now)
	}
	review, err := s.config.Coordinator().Preview(ctx, icon.Proposal{
		Task: icon.Task{ID: "trial", Origin: s.self, Requester: caller.Identity, Agent: pki.AgentOf(s.self)},
		Plan: icon.Plan{Steps: in.Steps, Risk: icon.Low, Confidence: float64(in.Confidence) / 100},
	})
	if err != nil {
		return Trial{}, err
	}
	q := icon.Question{Point: icon.BeforePlan, Time: time.Now(), Node: s.self, Task: review.Task, Review: &review}
	v := p.Decide(q)
	trial := Trial{Ruling: gist(v), Devices: uint32(v.Blast.Devices), Links: uint32(v.Blast.Links), Services: v.Blast.Services, Customers: v.Blast.Customers}
	for _, step := range review.Steps {
		q.Point, q.Node, q.Action, q.Step = icon.BeforeWrite, step.Node, step.Action, &step
		t := StepTrial{ID: step.ID, Ruling: gist(p.Decide(q))}
		for _, c := range step.Changes {
			t.Diff = append(t.Diff, c.Lines()...)
		}
		trial.Steps = append(trial.Steps, t)
	}
	return trial, nil
}

func gist(v icon.Verdict) Ruling {
	return Ruling{Denied: v.Deny, Approvals: uint8(v.Need.Approvals), Risk: v.Risk, Rule: v.Rule, Reason: v.Reason}
}

func (s *Service) draft(ctx context.Context, caller rpc.Caller, in DraftInput) (Draft, error) {
	if err := governs(caller); err != nil {
		return Draft{}, err
	}
	if len(in.Text) > maxWords {
		return Draft{}, rpc.Errorf(rpc.InvalidRequest, "a rule in words is at most %d bytes", maxWords)
	}
	now := s.current.Load()
	r, meaning, question := now.doc.interpret(in.Text, s.members(ctx))
	if question != "" {
		return Draft{Question: question}, nil
	}
	if slices.Contains(now.doc.ruleNames(), r.Name) {
		return Draft{}, rpc.Errorf(rpc.Conflict, "the policy has this rule already, as %s", r.Name)
	}
	shown, err := encode([]rule{r})
	if err != nil {
		return Draft{}, err
	}
	document, err := withRule(now.Document, r)
	return Draft{Meaning: meaning, Rule: shown, Document: document, Replaces: now.digest()}, err
}

func (s *Service) setThreat(ctx context.Context, caller rpc.Caller, in ThreatInput) (Publication, error) {
	if err := restrains(caller); err != nil {
		return Publication{}, err
	}
	if !slices.Contains(in.Level.Values(), in.Level) {
		return Publication{}, rpc.Errorf(rpc.InvalidRequest, "unknown threat level %.40q; choose from %s", in.Level, list(in.Level.Values()))
	}
	return s.publish(ctx, caller.Name, func(next *edition, now *Policy) error {
		if next.Situation.Threat = in.Level; in.Level.level() < now.now.Threat.level() {
			return governs(caller)
		}
		return nil
	})
}

const maxLowered = 4096

func (s *Service) capAuthority(ctx context.Context, caller rpc.Caller, in AuthorityInput) (Publication, error) {
	if err := restrains(caller); err != nil {
		return Publication{}, err
	}
	if !slices.Contains(in.Authority.Values(), in.Authority) || in.Agent == "" || in.Agent == anyAgent || len(in.Agent) > 256 {
		return Publication{}, rpc.Errorf(rpc.InvalidRequest, "name one agent, and a level from %s", list(in.Authority.Values()))
	}
	published, err := s.publish(ctx, caller.Name, func(next *edition, _ *Policy) error {
		old := next.Situation.setCap(Lowering{agentName(in.Agent), in.Authority, caller.Name})
		if len(next.Situation.Lowered) > maxLowered && old == Autonomous && in.Authority != Autonomous {
			return rpc.Errorf(rpc.Conflict, "%d agents are capped, which is the limit; set their authority in the document", maxLowered)
		}
		if old.below(in.Authority) {
			return governs(caller)
		}
		return nil
	})
	if err != nil {
		return Publication{}, err
	}
	published.Warnings = s.strangers(ctx, agentName(in.Agent))
	return published, nil
}

// setCap replaces an agent's cap, and returns the level of the old one.
func (s *Situation) setCap(l Lowering) (old Authority) {
	old = Autonomous
	s.Lowered = slices.Clone(s.Lowered) // the edition in force shares it
	if i := slices.IndexFunc(s.Lowered, func(other Lowering) bool { return other.Agent == l.Agent }); i >= 0 {
		old, s.Lowered = s.Lowered[i].Authority, slices.Delete(s.Lowered, i, i+1)
	}
	if l.Authority != Autonomous {
		s.Lowered = append(s.Lowered, l)
	}
	return old
}
