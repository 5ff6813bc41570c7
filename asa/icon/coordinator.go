package icon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// MaxSteps is how many steps and checks one plan may have.
const MaxSteps = 5000

// A Coordinator takes the tasks of one node through the gates of all the nodes
// that they change, and spreads the orders that are given on that node.
type Coordinator struct{ gate *Gate }

// NewCoordinator returns the coordinator of a gate's node and registers the
// commands on the gate's Mux.
func NewCoordinator(g *Gate) *Coordinator {
	c := &Coordinator{gate: g}
	for _, command := range Pause.Values() {
		command.Op().Handle(g.config.Mux, func(ctx context.Context, caller rpc.Caller, in Order) (Report, error) {
			return c.intervene(ctx, command, caller, in)
		})
	}
	OpSignOff.Handle(g.config.Mux, c.signOff)
	return c
}

// Attach lets orders reach the node's task engine.
func (c *Coordinator) Attach(e Engine) {
	c.gate.engine.Store(&e)
	c.gate.stopAgain(e)
}

// Admit decides whether a task may begin. It does not touch the disk.
func (c *Coordinator) Admit(t Task, intent a2u.Intent) error {
	g := c.gate
	if err := g.orders.hold(t, false); Code(err) == CodeKilled {
		return g.refused(t, "", err)
	}
	return g.refused(t, "", g.decide(Question{Point: BeforeTask, Task: t, Intent: &intent}).refusal(BeforeTask))
}

// Wait blocks while a task is paused, and returns an error if it is killed.
func (c *Coordinator) Wait(ctx context.Context, t Task) error {
	if err := c.gate.orders.await(ctx, t); Code(err) != CodeIsolated {
		return err
	}
	return nil
}

// Screen decides whether an agent's words may reach its caller.
func (c *Coordinator) Screen(t Task, answer string) error {
	g := c.gate
	return g.refused(t, "", g.decide(Question{Point: BeforeAnswer, Task: t, Answer: answer}).refusal(BeforeAnswer))
}

// Review asks the gate of each node in a plan what the plan would change, and
// policy what it needs. It changes nothing. A plan that may not run is an error.
func (c *Coordinator) Review(ctx context.Context, p Proposal) (Review, error) {
	return c.review(ctx, p, "")
}

// Modify reviews a plan whose steps an approver has replaced by those in params,
// which is {"step": [...]}. The approver's signed request approves the result.
func (c *Coordinator) Modify(ctx context.Context, old Review, params jsontext.Value) (Review, error) {
	steps, err := parseModification(params)
	if err != nil {
		return Review{}, err
	}
	p := Proposal{Task: old.Task, Plan: old.Plan}
	p.Plan.Steps = steps
	return c.review(ctx, p, old.Digest)
}

func (c *Coordinator) review(ctx context.Context, p Proposal, replaces string) (r Review, err error) {
	g := c.gate
	p.Task.Nodes = nodesOf(p.Plan.Steps)
	defer func() { err = g.refused(p.Task, "", err) }()
	if err := cmp.Or(g.orders.killed(p.Task), g.Consult(ctx, p.Task)); err != nil {
		return r, err
	}
	if err := cmp.Or(p.Plan.check(), p.Plan.timely(g.settings().MaxObservationAge)); err != nil {
		return r, err
	}
	if err := c.exist(ctx, nodesOf(slices.Concat(p.Plan.Steps, p.Plan.Checks))); err != nil {
		return r, err
	}
	r = Review{Time: time.Now().UTC(), Task: p.Task, Plan: p.Plan, Replaces: replaces}
	r.Plan.Steps = nil
	verdict, err := c.inspect(ctx, &r, p.Plan.Steps)
	if err != nil {
		return Review{}, err
	}
	g.markCutOffs(ctx, r.Steps)
	if g.config.CheckGoal != nil {
		if err := g.config.CheckGoal(ctx, p); err != nil {
			return Review{}, refuse(CodeInvalidPlan, "the plan does not do what was asked: %v", err)
		}
	}
	r.Verdict = g.decide(Question{Point: BeforePlan, Task: r.Task, Review: &r}).Strictest(verdict).Strictest(provenance(r.Task)).Strictest(g.ambiguity(ctx, p.Words, r))
	r.Verdict.Risk = r.Verdict.Risk.Max(r.Risk())
	reviewed := event(KindReviewed, r.Task, "")
	if reviewed.Body, err = r.seal(); err != nil {
		return Review{}, refuse(CodeInvalidPlan, "the plan cannot be encoded: %v", err)
	}
	g.post(reviewed, nil)
	if err := r.Verdict.refusal(BeforePlan); err != nil {
		return Review{}, err
	}
	return r, nil
}

// inspect fills in r's steps from their nodes, and returns the strictest verdict on them.
func (c *Coordinator) inspect(ctx context.Context, r *Review, steps []Step) (v Verdict, err error) {
	type answer struct {
		inspectReply
		err error
	}
	replies := fan.Out(r.Task.Nodes, func(node string) (a answer) {
		request := inspectRequest{Review: r.heading(), Steps: slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.Node != node })}
		if node == c.gate.self { // spares a signature
			a.inspectReply, a.err = c.gate.inspect(ctx, node, request)
		} else {
			a.inspectReply, a.err = insist(ctx, opInspect, c.client(node), request, callTimeout)
		}
		if a.err == nil && len(a.Steps) != len(request.Steps) {
			a.err = fmt.Errorf("%s reviewed %d of its %d steps", node, len(a.Steps), len(request.Steps))
		}
		return a
	})
	for _, s := range steps {
		reply := &replies[slices.Index(r.Task.Nodes, s.Node)]
		if reply.err != nil {
			return v, reply.err
		}
		reply.Steps[0].Step = s // a node has a say in what its steps would do, not in what they are
		r.Steps, reply.Steps = append(r.Steps, reply.Steps[0]), reply.Steps[1:]
		v = v.Strictest(reply.Verdict)
	}
	return v, nil
}

func (c *Coordinator) client(node string) *rpc.Client { return c.gate.config.Peers.Client(node) }

// exist refuses a node that is not of the domain.
func (c *Coordinator) exist(ctx context.Context, nodes []string) error {
	members := append(c.gate.config.Peers.Known(), c.gate.self)
	stranger := func(node string) bool { return !slices.Contains(members, node) }
	if slices.ContainsFunc(nodes, stranger) {
		found, err := c.gate.config.Peers.Nodes(ctx)
		if err != nil {
			return err
		}
		members = append(members, found...)
	}
	if i := slices.IndexFunc(nodes, stranger); i >= 0 {
		return refuse(CodeInvalidPlan, "the domain has no node named %.60q: `tendril peers` lists the nodes", nodes[i])
	}
	return nil
}

func nodesOf(steps []Step) (nodes []string) {
	for _, s := range steps {
		nodes = append(nodes, s.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (p Plan) check() error {
	switch n := len(p.Steps) + len(p.Checks); {
	case len(p.Steps) == 0:
		return refuse(CodeInvalidPlan, "the plan has no steps")
	case n > MaxSteps:
		return refuse(CodeInvalidPlan, "the plan has %d steps and checks, and the limit is %d: split the work", n, MaxSteps)
	case p.Risk.Level() == 0:
		return refuse(CodeInvalidPlan, "the agent must rate the plan's risk as low, medium, high or critical, not %.20q", p.Risk)
	case p.Confidence < 0 || p.Confidence > 1:
		return refuse(CodeInvalidPlan, "the plan's confidence is %g and must be from 0 to 1", p.Confidence)
	}
	seen := map[string]bool{}
	for i, s := range slices.Concat(p.Steps, p.Checks) {
		switch {
		case s.ID == "" || s.Node == "" || s.Tool == "" || s.Op == "":
			return refuse(CodeInvalidPlan, "step %d needs an id, a node, a tool and an op", i+1)
		case seen[s.ID]:
			return refuse(CodeInvalidPlan, "two steps have the id %.60q", s.ID)
		}
		seen[s.ID] = true
	}
	return nil
}

// timely refuses a plan that rests on old or altered evidence (ICON CTL-5).
func (p Plan) timely(maxAge time.Duration) error {
	if !p.Expires.IsZero() && time.Now().After(p.Expires) {
		return expired(p.Expires)
	}
	for _, o := range p.Evidence {
		if !strings.EqualFold(o.Digest, fmt.Sprintf("%x", sha256.Sum256([]byte(o.Content)))) {
			return refuse(CodeStale, "the observation %.60q no longer matches its digest", o.Name)
		}
		if age := time.Since(o.Time); age > maxAge {
			return refuse(CodeStale, "the observation %.60q is %s old, and the limit is %s", o.Name, age.Round(time.Second), maxAge)
		}
	}
	return nil
}

func expired(at time.Time) error {
	return refuse(CodeStale, "the context that the plan was made in expired at %s; ask again", at.UTC().Format(time.RFC3339))
}
