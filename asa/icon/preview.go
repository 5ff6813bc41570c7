package icon

import (
	"context"
	"time"
)

// Preview works out what a plan would change, so that a policy can be tried on
// it. The review has no verdict and no digest: it can be neither approved nor run.
func (c *Coordinator) Preview(ctx context.Context, p Proposal) (Review, error) {
	p.Task.Nodes = nodesOf(p.Plan.Steps)
	if err := p.Plan.check(); err != nil {
		return Review{}, err
	}
	if err := c.exist(ctx, p.Task.Nodes); err != nil {
		return Review{}, err
	}
	r := Review{Time: time.Now().UTC(), Task: p.Task, Plan: p.Plan}
	r.Plan.Steps = nil
	if _, err := c.inspect(ctx, &r, p.Plan.Steps); err != nil {
		return Review{}, err
	}
	c.gate.markCutOffs(ctx, r.Steps)
	return r, nil
}
