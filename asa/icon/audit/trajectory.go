package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// An answer ends with the entry that reaches either limit.
	pageEntries = 10_000
	pageBytes   = 4 << 20
	// maxBranches is how many tasks of a tree of delegations are shown.
	maxBranches = 1000
	// recentOrders is how many of each node's orders to one wide target are searched for a task.
	recentOrders = 100
)

// An outline is what one pass over the events of a task finds.
type outline struct {
	found    bool
	origin   string
	tenants  map[string]bool
	nodes    map[string]bool
	children []Branch
}

func (s *Service) outline(ctx context.Context, task string) (outline, error) {
	o := outline{tenants: map[string]bool{}, nodes: map[string]bool{}}
	for e, err := range s.cfg.Log.OfTask(ctx, task) {
		if err != nil {
			return o, err
		}
		o.found, o.nodes[e.Node] = true, true
		switch {
		case strings.HasPrefix(string(e.Kind), kindTask):
			o.origin, o.tenants[eventlog.BodyOf[notice](e).Tenant] = e.Node, true
		case e.Kind == icon.KindReviewed:
			for _, step := range eventlog.BodyOf[icon.Review](e).Steps {
				o.nodes[step.Node] = true
			}
		case e.Kind == icon.KindGranted:
			t := eventlog.BodyOf[grant](e).Review.Task
			o.nodes[t.Origin], o.tenants[t.Tenant] = true, true
		case e.Kind == kindDelegated:
			if d := eventlog.BodyOf[delegation](e); d.Task != "" {
				o.children = append(o.children, Branch{d.Task, task, cmp.Or(d.Node, e.Node)})
			}
		}
	}
	delete(o.nodes, "")
	return o, nil
}

func (o outline) visibleTo(c rpc.Caller) bool {
	return o.found && (c.Tenant == "" || len(o.tenants) == 1 && o.tenants[c.Tenant])
}

// A tracer finds a task's part on every node.
type tracer struct {
	*Service
	q     question
	heard map[string]Source
}

// hearNew catches up with those of the nodes that are new, and reports whether any was.
func (t *tracer) hearNew(ctx context.Context, nodes ...string) bool {
	nodes = slices.DeleteFunc(nodes, func(node string) bool { return node == "" || t.heard[node].Node != "" })
	for _, source := range t.catchUp(ctx, t.q, nodes) {
		t.heard[source.Node] = source
	}
	return len(nodes) > 0
}

// trace returns the outline of a task once each node that it names has been heard.
func (t *tracer) trace(ctx context.Context, b Branch) (outline, error) {
	for t.hearNew(ctx, b.Node); ; {
		o, err := t.outline(ctx, b.ID)
		nodes := slices.Collect(maps.Keys(o.nodes))
		if o.origin == "" && b.Parent == "" { // any node may run it
			nodes = t.nodes(ctx, t.q)
		}
		if err != nil || !t.hearNew(ctx, nodes...) {
			return o, err
		}
	}
}

// tree returns the tasks and the nodes of a trajectory.
func (t *tracer) tree(ctx context.Context, root string) (out Trajectory, _ error) {
	nodes, seen := map[string]bool{}, map[string]bool{}
	for queue := []Branch{{ID: root, Node: cmp.Or(t.q.Target, t.self)}}; len(queue) > 0 && len(seen) < maxBranches; queue = queue[1:] {
		b := queue[0]
		if seen[b.ID] {
			continue
		}
		seen[b.ID] = true
		o, err := t.trace(ctx, b)
		switch {
		case err != nil:
			return out, err
		case b.Parent == "" && !o.visibleTo(t.q.Caller):
			return out, rpc.Errorf(rpc.NotFound, "%s has no record of a task %.300q", t.self, root)
		case o.found && !o.visibleTo(t.q.Caller):
			continue
		case o.found:
			b.Node = o.origin
		default:
			nodes[b.Node] = true
		}
		maps.Copy(nodes, o.nodes)
		out.Tasks, queue = append(out.Tasks, b), append(queue, o.children...)
	}
	for _, node := range slices.Sorted(maps.Keys(nodes)) {
		out.Sources = append(out.Sources, t.heard[node])
	}
	return out, nil
}

func (s *Service) trajectory(ctx context.Context, q question, in TrajectoryInput) (Trajectory, error) {
	out, err := (&tracer{s, q, map[string]Source{}}).tree(ctx, in.Task)
	if err != nil {
		return out, err
	}
	out.Scope = q.Scope
	v, err := s.veilIf(ctx, q, !q.MayRead())
	if err != nil {
		return out, err
	}
	p, steps := pager{after: in.After}, stepStates{}
	take := func(e eventlog.Event) {
		if steps.see(e); e.Kind == icon.KindStepUndone && (out.Undone == nil || e.Stamp > out.Undone.Stamp) {
			out.Undone = new(entryOf(v.event(e)))
		}
		if p.wants(e) {
			entry := entryOf(v.event(e))
			if in.Brief || q.Tenant != "" && e.Kind == icon.KindOrderReported { // which may list other tenants' tasks
				entry.Body = nil
			}
			p.add(entry)
		}
	}
	for _, b := range out.Tasks {
		for e, err := range s.cfg.Log.OfTask(ctx, b.ID) {
			if err != nil {
				return out, err
			}
			take(e)
		}
	}
	if err := s.wideOrders(ctx, out.Tasks, take); err != nil {
		return out, err
	}
	p.trim()
	out.Entries, out.More, out.Standing = p.entries, p.end != 0, steps.standing()
	v.outline(&out)
	return out, nil
}

// wideOrders finds the orders that reached one of the tasks without naming it, such as a pause of all.
func (s *Service) wideOrders(ctx context.Context, tasks []Branch, take func(eventlog.Event)) error {
	ours := func(t icon.TaskOutcome) bool {
		return slices.ContainsFunc(tasks, func(b Branch) bool { return b.ID == t.ID })
	}
	for _, prefix := range []string{icon.Target{All: true}.String(), "agent ", "everything touching "} {
		for target, err := range s.cfg.Log.Objects(ctx, prefix) {
			if err != nil {
				return err
			}
			for e, err := range s.cfg.Log.Latest(ctx, target, recentOrders) {
				if err != nil {
					return err
				}
				if e.Kind == icon.KindOrderReported && slices.ContainsFunc(eventlog.BodyOf[icon.Report](e).Nodes, func(o icon.Outcome) bool {
					return slices.ContainsFunc(o.Tasks, ours)
				}) {
					take(e)
				}
			}
		}
	}
	return nil
}

// stepStates says of each step that changed something whether that still stands.
type stepStates map[[3]string]bool

// see takes each node's events in order.
func (states stepStates) see(e eventlog.Event) {
	step := [3]string{e.Node, e.Task, e.Step}
	switch _, known := states[step]; {
	case e.Kind == icon.KindStepApplied:
		delete(states, step)
	case e.Kind == icon.KindChanged && !known:
		states[step] = true
	case e.Kind == icon.KindStepUndone:
		states[step] = len(eventlog.BodyOf[undoing](e).Left) > 0
	}
}

func (states stepStates) standing() (n uint32) {
	for _, stands := range states {
		if stands {
			n++
		}
	}
	return n
}

// A pager keeps the earliest entries after a stamp that fit an answer, from
// any number in any order, in bounded memory.
type pager struct {
	after, end hlc.Stamp // end is the first stamp that does not fit, or 0
	entries    []Entry
	bytes      int
}

func (p *pager) wants(e eventlog.Event) bool {
	return e.Stamp > p.after && (p.end == 0 || e.Stamp < p.end)
}

func (p *pager) add(e Entry) {
	p.entries, p.bytes = append(p.entries, e), p.bytes+e.size()
	if len(p.entries) > 2*pageEntries || p.bytes > 2*pageBytes {
		p.trim()
	}
}

func (p *pager) trim() {
	slices.SortFunc(p.entries, func(a, b Entry) int { return eventlog.Compare(a.Event, b.Event) })
	p.bytes = 0
	for i, e := range p.entries {
		if (i >= pageEntries || p.bytes > pageBytes) && e.Stamp != p.entries[i-1].Stamp {
			p.end, p.entries = e.Stamp, slices.Delete(p.entries, i, len(p.entries))
			return
		}
		p.bytes += e.size()
	}
}

func (e Entry) size() int { return len(e.Body) + len(e.Text) + len(e.Object) + 256 }

// ReadTrajectory asks a node for a trajectory, in as many calls as that takes.
func ReadTrajectory(ctx context.Context, node *rpc.Client, in TrajectoryInput) (Trajectory, error) {
	var entries []Entry
	for {
		t, err := OpTrajectory.Call(ctx, node, in)
		if entries = append(entries, t.Entries...); err != nil || !t.More || len(t.Entries) == 0 {
			t.Entries = entries
			return t, err
		}
		in.After = entries[len(entries)-1].Stamp
	}
}
