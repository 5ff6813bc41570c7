package audit

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	maxThing  = 2048
	maxCauses = 20
	// lookBack is how many of an object's latest events on a node are searched for Tendril's last change.
	lookBack = 64
)

func (s *Service) why(ctx context.Context, q question, in WhyInput) (Explanation, error) {
	out, nodes := Explanation{Scope: q.Scope}, s.nodes(ctx, q)
	if len(in.Thing) > maxThing {
		return out, rpc.Errorf(rpc.InvalidRequest, "the thing to explain has %d bytes, and the limit is %d", len(in.Thing), maxThing)
	}
	t := parseThing(in.Thing, slices.Concat(nodes, s.cfg.Peers.Known()))
	if t.mistake != "" {
		return out, rpc.Errorf(rpc.InvalidRequest, "%s", t.mistake)
	}
	asked := nodes
	if t.node != "" && len(t.tasks) == 0 {
		asked = []string{t.node}
	}
	out.Unheard = slices.DeleteFunc(s.catchUp(ctx, q, s.worthAsking(ctx, q, asked)), func(source Source) bool { return source.Problem == "" })
	if err := s.addAlarms(ctx, q, &t, nodes); err != nil {
		return out, err
	}
	changes, err := s.lastChanges(ctx, t)
	if err != nil {
		return out, err
	}
	if len(changes) == 0 && len(t.sought) == 0 {
		return out, rpc.Errorf(rpc.InvalidRequest, "%.200q names no route, address or interface: try one like 203.0.113.0/24, 10.0.0.1 or \"eth1 on r2\", or an alarm with one in it", in.Thing)
	}
	out.Sought = cmp.Or(strings.Join(t.sought, " or "), strings.TrimSpace(in.Thing)) + after(" on ", t.node)
	for _, c := range changes {
		if out.More = len(out.Causes) == maxCauses; out.More {
			break
		}
		if visible, err := s.explain(ctx, q, &c); err != nil {
			return out, err
		} else if visible {
			out.Causes = append(out.Causes, c)
		}
	}
	out.Since, err = s.keptSince(ctx, asked)
	return out, err
}

// worthAsking leaves out, of several nodes, those that are quiet or have been revoked.
func (s *Service) worthAsking(ctx context.Context, q question, nodes []string) []string {
	if len(nodes) == 1 {
		return nodes
	}
	members, quiet := s.cfg.Peers.Known(), s.Quiet(ctx)
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		// What the caller has just seen happen at its node may still be on its way from there.
		return node != q.Target && (slices.Contains(quiet, node) || !slices.Contains(members, node))
	})
}

// addAlarms reads the intent of each task that t names as an alarm.
func (s *Service) addAlarms(ctx context.Context, q question, t *thing, nodes []string) error {
	for _, task := range t.tasks {
		if o, err := s.outline(ctx, task); err != nil {
			return err
		} else if !o.visibleTo(q.Caller) {
			return rpc.Errorf(rpc.NotFound, "%s has no record of a task %.300q", s.self, task)
		}
		for e, err := range s.cfg.Log.OfTask(ctx, task) {
			if err != nil {
				return err
			}
			if e.Kind == kindIntent {
				about := parseThing("alarm "+intentText(e), nodes)
				t.stems, t.sought = append(t.stems, about.stems...), append(t.sought, about.sought...)
			}
		}
	}
	return nil
}

// lastChanges returns the last change of each object that t means, on each node.
// Its work depends on those objects, and not on the size of the log.
func (s *Service) lastChanges(ctx context.Context, t thing) (all []Cause, _ error) {
	seen := map[string]bool{}
	for _, stem := range t.stems {
		var found []Cause
		for object, err := range s.cfg.Log.Objects(ctx, stem) {
			if err != nil {
				return nil, err
			}
			if len(object) > len(stem) && object[len(stem)] > ' ' && !strings.HasSuffix(stem, "/") {
				break // and so are all that follow, since they are in order
			}
			if seen[object] || !t.means(stem, object) {
				continue
			}
			seen[object] = true
			changes, err := s.lastChangesOf(ctx, object, t.node)
			if err != nil {
				return nil, err
			}
			found = append(found, changes...)
		}
		slices.SortFunc(found, func(a, b Cause) int { return eventlog.Compare(b.Change.Event, a.Change.Event) })
		if all = append(all, found...); len(all) > 50*maxCauses {
			break
		}
	}
	return all, nil
}

// lastChangesOf returns Tendril's last change of an object on each node, and anyone else's since.
func (s *Service) lastChangesOf(ctx context.Context, object, node string) (changes []Cause, _ error) {
	ours, foreign := map[string]bool{}, map[string]bool{}
	for e, err := range s.cfg.Log.Latest(ctx, object, lookBack) {
		switch {
		case err != nil:
			return nil, err
		case ours[e.Node] || node != "" && e.Node != node:
		case isOurChange(e):
			ours[e.Node], changes = true, append(changes, Cause{Change: Entry{Event: e}, Tendril: true, Superseded: foreign[e.Node]})
		case isForeignChange(e) && !foreign[e.Node]:
			foreign[e.Node], changes = true, append(changes, Cause{Change: Entry{Event: e}})
		}
	}
	return changes, nil
}

// explain fills in what led to a change, and reports whether the caller may see it.
func (s *Service) explain(ctx context.Context, q question, c *Cause) (visible bool, err error) {
	change := c.Change.Event
	if q.Tenant != "" {
		if o, err := s.outline(ctx, change.Task); err != nil || !o.visibleTo(q.Caller) {
			return false, err
		}
	}
	c.Change = entryOf(change)
	if c.Proof, err = s.prove(ctx, change); err != nil || !c.Tendril {
		return true, err
	}
	// The last of each kind before the change is the one that led to it.
	last := map[eventlog.Kind]eventlog.Event{}
	for e, err := range s.cfg.Log.OfTask(ctx, change.Task) {
		if err != nil {
			return false, err
		}
		onNode := e.Kind == icon.KindGranted || e.Kind == icon.KindStepApplied || e.Kind == icon.KindStepUndone
		if onNode && (e.Node != change.Node || e.Seq > change.Seq || e.Step != "" && e.Step != change.Step) {
			continue
		}
		// One that is later is taken for want of another, since a far-off clock may be why.
		if before, ok := last[e.Kind]; !ok || onNode || e.Stamp < change.Stamp && e.Stamp > before.Stamp {
			last[e.Kind] = e
		}
	}
	c.fill(last)
	return true, nil
}

func (c *Cause) fill(last map[eventlog.Kind]eventlog.Event) {
	g, outcome := eventlog.BodyOf[grant](last[icon.KindGranted]), eventlog.BodyOf[reasoning](last[kindOutcome])
	c.Intent, c.Understood = intentText(last[kindIntent]), outcome.Understood
	if goal := g.Review.Plan.Goal; goal != nil {
		c.Understood = cmp.Or(c.Understood, goal.Text)
	}
	c.Inference, c.Confidence = cmp.Or(outcome.Summary, g.Review.Plan.Summary), g.Review.Plan.Confidence
	c.Requester, c.Agent = cmp.Or(last[kindIntent].Actor, g.Review.Task.Requester.Name), g.Review.Task.Agent.Name
	c.Approvers, c.Rule, c.Call = g.approvers(), g.Review.Verdict.Rule, last[icon.KindStepApplied].Body
	for _, step := range eventlog.BodyOf[icon.Review](last[icon.KindReviewed]).Steps {
		if step.ID == c.Change.Step {
			c.StepReason = step.Why
		}
	}
	if undone := last[icon.KindStepUndone]; undone.Seq > last[icon.KindStepApplied].Seq && c.Change.Kind == icon.KindChanged {
		c.UndoneBy = undone.Actor
	}
}

func (s *Service) prove(ctx context.Context, e eventlog.Event) (Inclusion, error) {
	h := s.cfg.Log.History(e.Node)
	if h == nil {
		return Inclusion{}, fmt.Errorf("the log of %s has just been set aside: ask again", e.Node)
	}
	signed, c, err := s.latestCheckpoint(ctx, h)
	if err != nil {
		return Inclusion{}, err
	}
	path, err := h.ProveEvent(ctx, c.Size, e.Seq)
	if errors.Is(err, eventlog.ErrNotKept) { // the copy has a gap after it
		return Inclusion{}, nil
	}
	proof := Inclusion{Checkpoint: string(signed)}
	for _, hash := range path {
		proof.Path = append(proof.Path, hash.String())
	}
	return proof, err
}

// Verify checks the proof of each cause that has one.
func (x Explanation) Verify(ca *x509.Certificate) error {
	for _, c := range x.Causes {
		if _, err := c.Proof.Verify(c.Change.Event, ca); err != nil && c.Proof.Checkpoint != "" {
			return err
		}
	}
	return nil
}

// Verify checks that e is in the log of its node, which is of ca's domain, and
// returns the checkpoint that says so.
func (p Inclusion) Verify(e eventlog.Event, ca *x509.Certificate) (Checkpoint, error) {
	c, err := openCheckpointOf(e.Node, []byte(p.Checkpoint), ca)
	if err != nil {
		return c, err
	}
	path := make(tlog.RecordProof, len(p.Path))
	for i, text := range p.Path {
		path[i], _ = tlog.ParseHash(text) // a bad one fails the check
	}
	if tlog.CheckRecord(path, int64(c.Size), c.Root, int64(e.Seq)-1, e.Hash()) != nil {
		return c, fmt.Errorf("event %d is not in the log that %s signed", e.Seq, e.Node)
	}
	return c, nil
}

// keptSince returns the time before which events of some of the nodes have expired, if any have.
func (s *Service) keptSince(ctx context.Context, nodes []string) (since time.Time, _ error) {
	for _, node := range nodes {
		h := s.cfg.Log.History(node)
		if h == nil {
			continue
		}
		seq, oldest, err := h.Oldest(ctx)
		if err != nil {
			return since, err
		}
		if seq == 0 && h.Size() > 0 {
			oldest = s.cfg.Log.Clock().Wall().UTC()
		}
		if seq != 1 && oldest.After(since) {
			since = oldest
		}
	}
	return since, nil
}
