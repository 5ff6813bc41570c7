package console

import (
	"context"
	"slices"
	"sync"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A call is one operation, with JSON for its input.
type call struct {
	operation string
	run       func(ctx context.Context, c *rpc.Client, input []byte) (any, error)
}

// calls is all that the page can do, and so all that a requester delegates.
var calls = sync.OnceValue(func() map[string]call {
	all := map[string]call{
		"overview": adapt(overview.OpGet, overview.OpGet.Call),
		"submit":   adapt(a2u.OpSubmit, a2u.OpSubmit.Call),
		"resolve":  adapt(a2u.OpResolve, a2u.OpResolve.Call),
		"clarify":  adapt(a2u.OpClarify, a2u.OpClarify.Call),
		"abort":    adapt(a2u.OpAbort, a2u.OpAbort.Call),
		"timeline": adapt(audit.OpTrajectory, audit.OpTrajectory.Call),
		"task":     adapt("a2u:get-task", readTask),
		"plan":     adapt("a2u:get-confirmation", readPlan),
	}
	for _, command := range []icon.Command{icon.Pause, icon.Resume, icon.Kill, icon.Undo} {
		all[string(command)] = adapt(command.Op(), command.Send)
	}
	return all
})

func adapt[Name ~string, In, Out any](operation Name, send func(context.Context, *rpc.Client, In) (Out, error)) call {
	return call{string(operation), func(ctx context.Context, c *rpc.Client, input []byte) (any, error) {
		in, err := decode[In](input)
		if err != nil {
			return nil, err
		}
		return send(ctx, c, in)
	}}
}

func delegated() (operations []string) {
	for _, c := range calls() {
		operations = append(operations, c.operation)
	}
	slices.Sort(operations)
	return operations
}

func readTask(ctx context.Context, c *rpc.Client, id string) (a2u.Task, error) {
	return a2u.NewClient(c).Task(ctx, id)
}

// A plan is a confirmation whose digest is that of the plan in it, so that
// what the page shows is what an approval signs.
type plan struct {
	a2u.Confirmation
	Fingerprint string `json:"fingerprint"`
}

func readPlan(ctx context.Context, c *rpc.Client, id string) (plan, error) {
	confirmation, err := a2u.NewClient(c).Confirmation(ctx, id)
	if err == nil {
		_, err = icon.ReviewIn(confirmation)
	}
	return plan{confirmation, icon.Fingerprint(confirmation.PlanDigest)}, err
}
