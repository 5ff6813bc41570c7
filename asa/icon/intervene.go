package icon

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// React gives an order in this node's own name, as policy does when an agent
// misbehaves (ICON ARC-11). It can pause, isolate, and kill without rollback.
// Other nodes obey only if this one is the supervisor.
func (c *Coordinator) React(ctx context.Context, command Command, o Order) (Report, error) {
	return c.intervene(ctx, command, rpc.Caller{Identity: c.gate.config.Peers.Keyring().Node().Identity}, o)
}

// intervene is the one path of every command: spread the order to the nodes
// that it concerns, undo if it asks for that, and report on each node.
func (c *Coordinator) intervene(ctx context.Context, command Command, caller rpc.Caller, in Order) (Report, error) {
	g := c.gate
	proof, err := command.Op().Prove(g.config.Peers, caller, in)
	if err != nil {
		return Report{}, err
	}
	o, err := g.open(signedOrder{Command: command, Proof: proof})
	if err != nil {
		g.post(eventlog.Event{Kind: KindRefused, Task: in.Task, Actor: caller.Name}, rpc.AsError(err))
		return Report{}, err
	}
	g.orders.follow(o)
	return g.carryOut(ctx, o)
}

func (g *Gate) carryOut(ctx context.Context, o *order) (Report, error) {
	// An order is carried through even if whoever gave it goes away.
	ctx, cancel := g.detach(ctx)
	defer cancel()
	s := &spread{gate: g, order: o, answers: map[string]*delivery{}, involved: map[string]bool{}}
	if err := s.run(); err != nil {
		return Report{}, err
	}
	if err := s.found(); err != nil {
		return Report{}, err
	}
	s.rollBack(ctx)
	report := s.report()
	s.tellUndone(ctx, report)
	if away := report.unknown(); len(away) > 0 && o.Signed.Command != Inquire && (!o.target().wide() || o.Signed.Command == Correct) {
		g.owe(debt{s.signed, away})
	}
	if o.Signed.Command != Inquire {
		g.post(eventlog.Event{Kind: KindOrderReported, Task: o.Order.Task, Actor: o.By.Name, Object: o.Order.String()}, report.brief())
	}
	return report, nil
}

// detach returns a context that ends with the gate and not with ctx.
func (g *Gate) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(g.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// found drops the nodes that an order for a task does not concern, and returns
// an error if every node answered and none knows what the order names.
func (s *spread) found() error {
	o := s.order.Order
	if s.rooted {
		maps.DeleteFunc(s.answers, func(node string, _ *delivery) bool { return !s.involved[node] })
	}
	known := len(s.involved) > 0 || o.All || s.order.target().wide() && (s.order.mode() == Running || s.answers[s.order.target().Agent+o.Touching] != nil)
	steps := map[string]bool{}
	for _, d := range s.answers {
		if !d.Outcome.Applied {
			return nil
		}
		known = known || d.Hosts || len(d.Steps)+len(d.Outcome.Tasks) > 0 || d.Ended != nil
		for _, step := range d.Steps {
			steps[step.Step] = true
		}
	}
	switch missing := slices.IndexFunc(o.Steps, func(id string) bool { return !steps[id] }); {
	case !known && s.order.target().wide():
		return rpc.Errorf(rpc.NotFound, "no node or agent has the name %q; the order stands for one that appears, until it is resumed", o.Agent+o.Touching)
	case !known && (o.Task != "" || s.order.Signed.Command == Undo):
		return rpc.Errorf(rpc.NotFound, "no node has a record of %s: `tendril task list` shows the tasks", o.Target)
	case missing >= 0:
		return rpc.Errorf(rpc.NotFound, "task %s has applied no step %.60q: `tendril task show %s --json` has the step ids", o.Task, o.Steps[missing], o.Task)
	}
	return nil
}

func (s *spread) report() Report {
	r := Report{ID: s.order.Order.ID, Command: s.order.Signed.Command, Applied: true}
	for _, node := range slices.Sorted(maps.Keys(s.answers)) {
		out := s.answers[node].Outcome
		r.Nodes, r.Applied = append(r.Nodes, out), r.Applied && out.Applied
		if r.Result = cmp.Or(r.Result, out.Result); r.Result != out.Result {
			r.Result = Partial
		}
	}
	return r
}

// unknown lists the nodes that did not answer.
func (r Report) unknown() (nodes []string) {
	for _, out := range r.Nodes {
		if out.Result == Unknown {
			nodes = append(nodes, out.Node)
		}
	}
	return nodes
}

// brief is the report for the log. Each node has logged its own changes.
func (r Report) brief() Report {
	r.Nodes = slices.Clone(r.Nodes)
	for i := range r.Nodes {
		r.Nodes[i].Reversals = nil
	}
	return r
}
