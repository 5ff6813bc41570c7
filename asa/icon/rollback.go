package icon

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/tendril/tendril/internal/fan"
)

// maxReverse is how many steps one request undoes.
const maxReverse = 512

// newestFirst yields the steps of some nodes in the order in which to undo them,
// as many at a time as one request can take.
func newestFirst(byNode map[string][]stamp) iter.Seq2[string, []stamp] {
	type located struct {
		node  string
		stamp stamp
	}
	var steps []located
	for node, stamps := range byNode {
		for _, s := range stamps {
			steps = append(steps, located{node, s})
		}
	}
	slices.SortFunc(steps, func(a, b located) int { return cmp.Compare(b.stamp, a.stamp) })
	return func(yield func(string, []stamp) bool) {
		for left := steps; len(left) > 0; {
			node, stamps := left[0].node, []stamp(nil)
			for ; len(left) > 0 && left[0].node == node && len(stamps) < maxReverse; left = left[1:] {
				stamps = append(stamps, left[0].stamp)
			}
			if !yield(node, stamps) {
				return
			}
		}
	}
}

// rollBack undoes the steps that the nodes list, newest first across them all.
func (s *spread) rollBack(ctx context.Context) {
	list := listRequest{Order: s.signed}
	for _, d := range s.answers {
		if d.Ended != nil {
			list.Ended = append(list.Ended, d.Ended)
		}
	}
	if len(list.Ended) > 0 {
		s.listSteps(ctx, list)
	}
	steps := map[string][]stamp{}
	for node, d := range s.answers {
		for _, step := range d.Steps {
			steps[node] = append(steps[node], step.Stamp)
		}
	}
	for node, stamps := range newestFirst(steps) {
		if out := &s.answers[node].Outcome; out.Applied {
			s.reverse(ctx, out, reverseRequest{Order: s.signed, Ended: list.Ended, Stamps: stamps, Late: s.order.late})
		}
	}
	for _, d := range s.answers {
		d.Outcome.judgeReversals()
	}
}

// listSteps asks the nodes what the tasks that a wide order ended have done there.
func (s *spread) listSteps(ctx context.Context, r listRequest) {
	g := s.gate
	fan.Out(slices.Collect(maps.Keys(s.answers)), func(node string) (err error) {
		if d := s.answers[node]; d.Changed && d.Outcome.Applied {
			d.Steps, err = insist(ctx, opList, g.config.Peers.Client(node), r, s.order.Order.timeout())
			d.Outcome.judgeUndo(ctx, err)
		}
		return err
	})
}

func (s *spread) reverse(ctx context.Context, out *Outcome, r reverseRequest) {
	g := s.gate
	ctx, cancel := context.WithTimeout(ctx, g.toolTimeout())
	defer cancel()
	reply, err := opReverse.Call(ctx, g.config.Peers.Client(out.Node), r)
	out.Reversals = append(out.Reversals, reply.Steps...)
	out.judgeUndo(ctx, err)
}

// judgeUndo notes how a call of an undo has ended.
func (o *Outcome) judgeUndo(ctx context.Context, err error) {
	switch {
	case err != nil && (silent(err) || ctx.Err() != nil):
		o.fail(Unknown, "it stopped answering during the undo: give the order again")
	case err != nil && len(o.Reversals) > 0:
		o.fail(Partial, "%v", err)
	case err != nil:
		o.fail(Failed, "%v", err)
	}
}

func (o *Outcome) judgeReversals() {
	for _, r := range o.Reversals {
		if len(r.Left) > 0 && o.Applied {
			o.fail(Partial, "%s is left as it is (step %s): %s", r.Left[0].Object, r.Step, r.Left[0].Reason)
		}
	}
}
