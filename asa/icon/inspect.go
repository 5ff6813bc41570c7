package icon

import (
	"cmp"
	"context"
	"slices"
)

// inspect reviews this node's steps of a plan, and changes nothing.
func (g *Gate) inspect(ctx context.Context, _ string, r inspectRequest) (reply inspectReply, err error) {
	if reply.Steps, err = g.preview(ctx, r.Steps); err != nil {
		return reply, err
	}
	for i := range reply.Steps {
		reply.Verdict = reply.Verdict.Strictest(g.rate(Question{Review: &r.Review}, &reply.Steps[i]))
	}
	return reply, nil
}

// rate puts one step to policy and sets its risk.
func (g *Gate) rate(q Question, s *ReviewedStep) Verdict {
	q.Point, q.Task, q.Action, q.Step = BeforeWrite, q.Review.Task, s.Action, s
	v := g.decide(q)
	if s.Risk = cmp.Or(v.Risk, s.InherentRisk()); s.CutsOff {
		s.Risk = Critical
	}
	return v
}

// preview works out what each of this node's steps would change.
func (g *Gate) preview(ctx context.Context, steps []Step) ([]ReviewedStep, error) {
	diffs := map[string][]Diff{} // by tool
	reviewed := make([]ReviewedStep, len(steps))
	for i, s := range steps {
		if len(diffs[s.Tool]) == 0 {
			var err error
			if diffs[s.Tool], err = g.diffs(ctx, s.Tool, steps); err != nil {
				return nil, err
			}
		}
		reviewed[i] = shown(s, diffs[s.Tool][0])
		diffs[s.Tool] = diffs[s.Tool][1:]
	}
	return reviewed, nil
}

// diffs returns a Diff for each of the steps that use the named tool.
func (g *Gate) diffs(ctx context.Context, name string, steps []Step) (diffs []Diff, err error) {
	tool, err := g.tool(name)
	if err != nil {
		return nil, err
	}
	var actions []Action
	for _, s := range steps {
		if s.Tool == name {
			actions = append(actions, s.Action)
		}
	}
	if diffs, err = tool.preview(ctx, actions); err != nil {
		return nil, refuse(CodeInvalidPlan, "%s cannot make this change: %v", g.self, err)
	}
	return diffs, nil
}

// shown leaves out of a diff what only undo needs, which stays on its node.
func shown(s Step, d Diff) ReviewedStep {
	changes := slices.Clone(d.Changes)
	for i, c := range changes {
		changes[i] = c.shown()
	}
	return ReviewedStep{Step: s, Changes: changes, Impact: d.Impact}
}

func (c Change) shown() Change {
	if c.Before != nil {
		c.Before = &State{Text: c.Before.Text}
	}
	if c.After != nil {
		c.After = &State{Text: c.After.Text}
	}
	return c
}

// fresh returns an error unless a step would still change exactly what was
// reviewed (ICON CTL-5).
func (g *Gate) fresh(reviewed, now ReviewedStep) error {
	if !slices.Equal(reviewed.Impact.Downed, now.Impact.Downed) {
		return g.stale("a link")
	}
	for _, pair := range [][2][]Change{{now.Changes, reviewed.Changes}, {reviewed.Changes, now.Changes}} {
		others := byObject(pair[1])
		for _, c := range pair[0] {
			if other, ok := others[c.Object]; !ok || !other.Before.Equal(c.Before) || !other.After.Equal(c.After) {
				return g.stale(c.Object)
			}
		}
	}
	return nil
}

func (g *Gate) stale(object string) error {
	return refuse(CodeStale, "the plan is stale: %s on %s has changed since it was reviewed; ask again", object, g.self)
}

func byObject(changes []Change) map[string]Change {
	index := make(map[string]Change, len(changes))
	for _, c := range changes {
		index[c.Object] = c
	}
	return index
}
