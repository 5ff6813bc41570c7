package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A scaleFeature is one step of a round. Later steps work on the plan of an earlier one.
type scaleFeature struct {
	name string
	call func() scaleCall
	want string // in the answer
	// finish, which is timed, waits for what the call began. tidy is not timed.
	finish, tidy func(context.Context) error
}

// A scaleCall is one request as each interface spells it. Empty means not offered.
type scaleCall struct {
	send    func(context.Context, *rpc.Client) (any, error)
	input   any
	rpc     string // in a YANG module
	task    string // read as data in place of an RPC
	console string
	cli     []string
}

func scaleOp[In, Out any](send func(context.Context, *rpc.Client, In) (Out, error), in In, yang, console string, cli ...string) scaleCall {
	return scaleCall{
		send:  func(ctx context.Context, c *rpc.Client) (any, error) { return send(ctx, c, in) },
		input: in, rpc: yang, console: console, cli: cli,
	}
}

func scaleAsk(words string) scaleCall {
	in := a2u.SubmitInput{Intent: a2u.Words(words), WaitSeconds: 60}
	return scaleOp(a2u.OpSubmit.Call, in, "ietf-nma-a2u:submit-intent", "submit", "ask", words)
}

func (r *scaleRig) order(c icon.Command, target icon.Target, flags ...string) scaleCall {
	order := icon.Order{ID: fmt.Sprint("order-", r.serial.Add(1)), Target: target, TimeoutSeconds: 60}
	return scaleOp(c.Send, order, string(c.Op()), string(c), append([]string{string(c), "--timeout", "1m"}, flags...)...)
}

func (r *scaleRig) features() []scaleFeature {
	fixed := func(c scaleCall) func() scaleCall { return func() scaleCall { return c } }
	var none struct{}
	return []scaleFeature{
		{name: "ask for interfaces", call: fixed(scaleAsk("show interfaces")), want: "COMPLETED"},
		{name: "ask for r2's routes", call: fixed(scaleAsk("show routes on r2")), want: "COMPLETED"},
		{name: "diagnose", call: fixed(scaleAsk("why can't r1 reach 10.0.0.3?")), want: "blackhole"},
		{name: "propose", call: fixed(scaleAsk("fix connectivity from r1 to 10.0.0.3")), want: "AWAITING_CONFIRMATION", tidy: r.readPlan},
		{name: "queue", call: fixed(scaleOp(overview.OpGet.Call, overview.Input{Waiting: true}, string(overview.OpGet), "overview", "queue")), want: "AWAITING_CONFIRMATION"},
		{name: "approve", want: "task-id", finish: r.awaitPlan, call: func() scaleCall {
			in := a2u.ResolveInput{ConfirmationID: r.plan.ID, Action: a2u.Approve, PlanDigest: r.plan.PlanDigest}
			return scaleOp(a2u.OpResolve.Call, in, "ietf-nma-a2u:resolve-confirmation", "resolve", "approve", r.plan.ID)
		}},
		{name: "audit why", want: "task-id", call: fixed(
			scaleOp(audit.OpWhy.Call, audit.WhyInput{Thing: "10.0.0.3/32"}, string(audit.OpWhy), "", "audit", "why", "10.0.0.3/32"))},
		{name: "undo", want: "undone", call: func() scaleCall { return r.order(icon.Undo, icon.Target{Task: r.plan.TaskID}, "--task", r.plan.TaskID) }},
		{name: "stop all", want: "applied", tidy: r.resume, call: func() scaleCall { return r.order(icon.Kill, icon.Target{All: true}, "--all") }},
		{name: "task list", want: "COMPLETED", call: fixed(
			scaleOp(a2u.OpTasks.Call, a2u.Page{Limit: 100}, "tendril-a2u:list-tasks", "", "task", "list", "--limit", "100"))},
		{name: "task show", want: "COMPLETED", call: func() scaleCall {
			read := func(ctx context.Context, c *rpc.Client, id string) (a2u.Task, error) {
				return a2u.NewClient(c).Task(ctx, id)
			}
			c := scaleOp(read, r.plan.TaskID, "", "task", "task", "show", r.plan.TaskID)
			c.task = r.plan.TaskID
			return c
		}},
		{name: "status", call: fixed(scaleOp(asa.GetStatus.Call, none, "", "", "status")), want: "r2"},
		{name: "peers", call: fixed(scaleOp(asa.GetPeers.Call, none, "", "", "peers")), want: "r5"},
		{name: "drift", call: fixed(scaleOp(linux.OpDrift.Call, none, "", "", "drift")), want: "{"},
	}
}

// readPlan finds the plan that was just proposed.
func (r *scaleRig) readPlan(ctx context.Context) error {
	list, err := a2u.NewClient(r.inProcess).Confirmations(ctx, a2u.Page{Limit: 1})
	for _, plan := range list.Entries {
		r.plan = plan
	}
	return err
}

func (r *scaleRig) awaitPlan(ctx context.Context) error {
	task, err := a2u.NewClient(r.inProcess).Wait(ctx, r.plan.TaskID)
	return cmp.Or(err, a2uCompleted([]byte(string(task.State)+": "+task.Result.Summary), nil))
}

func (r *scaleRig) resume(ctx context.Context) error {
	_, err := icon.Resume.Send(ctx, r.inProcess, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 60})
	return err
}
