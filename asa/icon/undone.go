package icon

import (
	"context"
	"maps"
	"slices"

	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const opUndone rpc.Op[undoneNotice, nothing] = "tendril-gate:undone"

// An undoneNotice tells a node that an order took back changes of its tasks.
type undoneNotice struct {
	Order  signedOrder
	Tasks  []string
	Partly bool
}

// tellUndone lets each task whose changes the order took back, and the task that
// it names, show that. The report has the whole truth, so a node that is away is not waited for.
func (s *spread) tellUndone(ctx context.Context, report Report) {
	byOrigin := map[string][]string{}
	add := func(origin, task string) {
		if !slices.Contains(byOrigin[origin], task) {
			byOrigin[origin] = append(byOrigin[origin], task)
		}
	}
	for _, d := range s.answers {
		changed := map[string]bool{}
		for _, r := range d.Outcome.Reversals {
			changed[r.Task] = changed[r.Task] || len(r.Undone) > 0
		}
		for _, step := range d.Steps {
			if changed[step.Task] {
				add(step.Origin, step.Task)
			}
		}
	}
	for node, d := range s.answers {
		if len(byOrigin) > 0 && d.Trail.Rooted {
			add(node, s.order.Order.Task)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, s.order.Order.timeout())
	defer cancel()
	partly := report.Result != Completed || len(s.order.Order.Steps) > 0
	fan.Out(slices.Collect(maps.Keys(byOrigin)), func(node string) (err error) {
		if d := s.answers[node]; d != nil && d.Outcome.Accepted {
			_, err = opUndone.Call(ctx, s.gate.config.Peers.Client(node), undoneNotice{s.signed, byOrigin[node], partly})
		}
		return err
	})
}

func (g *Gate) noteUndone(ctx context.Context, _ string, n undoneNotice) (nothing, error) {
	o, err := g.open(n.Order)
	engine := g.engine.Load()
	if err != nil || engine == nil || o.Signed.Command != Undo && !o.Order.Rollback {
		return nothing{}, err
	}
	for _, task := range n.Tasks {
		if err := (*engine).Undone(ctx, task, o.By.Name, n.Partly); err != nil {
			return nothing{}, err
		}
	}
	return nothing{}, nil
}
