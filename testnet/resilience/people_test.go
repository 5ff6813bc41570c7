package resilience_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A job is one request, and all that its requester has been told about it.
type job struct {
	name, requester, origin string
	plan                    icon.Plan
	answer                  a2u.Action // to its confirmations; empty is silence
	forbidden               bool       // by policy

	// The world's lock guards the rest.
	permitted bool
	task      string
	approved  []string // confirmations
	ended     a2u.TaskState
	stops     stops
	writes    tally // by node and object
	objects   int   // that the plan sets
}

func (w *world) newJob(name, requester, origin string, answer a2u.Action) *job {
	j := &job{name: name, requester: requester, origin: origin, answer: answer, stops: stops{}, writes: tally{}}
	j.plan.Risk = icon.High
	w.locked(func() { w.jobs[name] = j })
	return j
}

func (j *job) set(node string, disruptive bool, objects ...string) {
	j.objects += len(objects)
	j.plan.Steps = append(j.plan.Steps, set(node, fmt.Sprint(len(j.plan.Steps)), setting{objects, j.name, disruptive}))
}

func (w *world) randomJob(dice *rand.Rand, name, requester string) *job {
	nodes := w.plan.Routers()
	j := w.newJob(name, requester, pick(dice, nodes...), pick(dice, a2u.Approve, a2u.Approve, a2u.Approve, a2u.Approve, a2u.Approve, a2u.Reject, ""))
	for i := range 1 + dice.IntN(3) {
		objects := []string{fmt.Sprint("own ", name, "/", i), fmt.Sprint("shared ", i)}
		j.set(pick(dice, nodes...), dice.IntN(4) == 0, objects[:1+dice.IntN(2)]...)
	}
	switch dice.IntN(12) {
	case 0:
		j.set(pick(dice, nodes...), false, "sacred 0")
		j.forbidden = true
	case 1:
		j.plan.Checks = []icon.Step{set(j.origin, "fails", setting{})}
	}
	j.plan.Risk = pick(dice, icon.Low, icon.High)
	j.permitted = (j.origin == "r2" || w.several) && j.plan.Risk == icon.Low
	return j
}

// persist repeats a request until it is answered or ctx ends.
func persist[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	for {
		try, cancel := context.WithTimeout(ctx, 30*time.Second)
		out, err := request(try)
		cancel()
		if err == nil || rpc.AsError(err).Type != rpc.InternalError && icon.Code(err) != rpc.CodeBusy || wait.For(ctx, 500*time.Millisecond) != nil {
			return out, err
		}
	}
}

// submit reports whether the job was acknowledged.
func (w *world) submit(ctx context.Context, j *job) bool {
	in := a2u.SubmitInput{Metadata: a2u.Metadata{RequestID: j.name, CorrelationID: j.name}, Intent: intentFor(j.plan)}
	out, err := persist(ctx, func(ctx context.Context) (a2u.SubmitOutput, error) {
		return a2u.NewClient(w.client(j.requester, j.origin)).Submit(ctx, in)
	})
	w.locked(func() {
		j.task = out.TaskID
		w.note("%s on %s is %q: %v", j.name, j.origin, j.task, err)
	})
	return err == nil
}

// attend answers a job's confirmations until it ends.
func (w *world) attend(ctx context.Context, j *job) {
	approver := a2u.NewClient(w.client("alice", j.origin))
	// A task of the leader's is answered wherever it has gone.
	resolve := func(ctx context.Context, in a2u.ResolveInput) (a2u.ResolveOutput, error) {
		out, err := approver.Resolve(ctx, in)
		if icon.Code(err) == rpc.CodeBusy {
			return a2u.NewClient(w.client("alice", cmp.Or(w.leader(ctx), j.origin))).Resolve(ctx, in)
		}
		return out, err
	}
	for j.answer != "" && wait.For(ctx, 100*time.Millisecond) == nil {
		task, err := persist(ctx, func(ctx context.Context) (a2u.Task, error) { return approver.Wait(ctx, j.task) })
		if err != nil {
			return
		}
		if task.State.Final() {
			w.locked(func() { j.ended = task.State })
			return
		}
		w.locked(func() { j.permitted = j.permitted || j.answer == a2u.Approve })
		in := a2u.ResolveInput{Metadata: a2u.Metadata{RequestID: task.ConfirmationID}, ConfirmationID: task.ConfirmationID, Action: j.answer}
		out, err := persist(ctx, func(ctx context.Context) (a2u.ResolveOutput, error) { return resolve(ctx, in) })
		if err == nil && out.Status == a2u.ConfirmationApproved {
			w.locked(func() { j.approved = append(j.approved, in.ConfirmationID) })
		}
	}
}

// work is a requester who submits one job after another, some of which bob stops.
func (w *world) work(ctx context.Context, dice *rand.Rand, requester string, era int) {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for n := 0; wait.For(ctx, upTo(dice, 2*time.Second)) == nil; n++ {
		j := w.randomJob(dice, fmt.Sprint(requester, "-", era, ".", n), requester)
		command := pick(dice, icon.Pause, icon.Isolate, icon.Kill, icon.Undo, "", "", "", "")
		via, after, rollback := pick(dice, w.plan.Routers()...), upTo(dice, time.Second), dice.IntN(2) == 0
		if !w.submit(ctx, j) {
			continue
		}
		if command != "" {
			stopping.Go(func() {
				_ = wait.For(ctx, after)
				w.interrupt(ctx, via, command, icon.Order{Target: icon.Target{Task: j.task}, Rollback: rollback && command == icon.Kill}, j.stops)
			})
		}
		patience, cancel := context.WithTimeout(ctx, 10*time.Second)
		w.attend(patience, j)
		cancel()
	}
}

// oversee stops the whole domain now and then.
func (w *world) oversee(ctx context.Context, dice *rand.Rand) {
	for wait.For(ctx, upTo(dice, 30*time.Second)) == nil {
		order := icon.Order{Target: icon.Target{All: true}}
		w.interrupt(ctx, pick(dice, w.plan.Routers()...), pick(dice, icon.Pause, icon.Kill), order, w.stops)
	}
}

// interrupt gives an order, notes where it was applied, and soon lifts it if it can be.
func (w *world) interrupt(ctx context.Context, via string, command icon.Command, order icon.Order, applied stops) {
	before := map[string]*process{}
	for name, m := range w.machines {
		before[name] = m.current()
	}
	report, err := command.Send(ctx, w.client("bob", via), order)
	w.locked(func() {
		w.note("%s %s through %s: %+v, %v", command, order.Target, via, report.Nodes, err)
		for _, node := range report.Nodes {
			if node.Applied {
				w.counts["stops applied on a node"]++
				applied[node.Node] = stop{stored: node.Reason == "", in: before[node.Node]}
			}
		}
	})
	if (order.All || command == icon.Pause || command == icon.Isolate) && wait.For(ctx, 2*time.Second) == nil {
		w.resume(ctx, via, order.Target, applied)
	}
}

func (w *world) resume(ctx context.Context, via string, target icon.Target, applied stops) {
	w.locked(func() {
		clear(applied)
		w.note("resume %s through %s", target, via)
	})
	_, _ = icon.Resume.Send(ctx, w.client("bob", via), icon.Order{Target: target}) // the end of the run resumes everything again
}
