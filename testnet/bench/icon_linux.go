package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/dial"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// The suite icon measures stopping against Temporal's cancel, and the gate
// against OPA. Orders are given on r1, which is not told where the task runs.

func init() {
	suite("icon", func(ctx context.Context, b *Bench) error {
		return errors.Join(iconStops(ctx, b), iconUndo(ctx, b), iconStopAll(ctx, b), iconAgainstOPA(ctx, b), iconAudit(ctx, b), iconFailover(ctx, b))
	})
}

const iconSamples = 200

func iconStops(ctx context.Context, b *Bench) error {
	near := Row{Name: "stop applied, p99, one hop, agent spinning", Target: 5}
	far := Row{Name: "stop applied, p99, 8 hops, beside bulk and a full queue", Target: 2}
	if !b.Wants(near.Name, far.Name) {
		return nil
	}
	peer, err := temporalCancels(ctx, b)
	if err != nil {
		return fmt.Errorf("temporal: %w", err)
	}
	for hops, row := range []Row{1: near, 8: far} {
		if row.Name == "" || !b.Wants(row.Name) {
			continue
		}
		err := withIconLab(ctx, b, hops, func(l iconLab) error {
			id, err := l.submit(ctx, iconSpin, 10)
			if err != nil {
				return err
			}
			if hops > 1 {
				stop, err := l.load(ctx, b)
				if err != nil {
					return err
				}
				defer stop()
			}
			times, err := l.stops(ctx, id)
			if err != nil {
				return err
			}
			b.Notef("%d hops: median %.2f ms", hops, median(times))
			if row.Tendril, row.Unit, row.LowerIsBetter = iconP99(times), "ms", true; peer == nil {
				row.Target = 0
			} else {
				row.Peer = iconP99(peer)
			}
			b.Report(row)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func iconP99(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)*99/100-1]
}

// An iconLab is a line of daemons whose last has the agent of [iconNode].
type iconLab struct {
	*testnet.Namespaces
	last  string
	first *rpc.Client
	agent *a2u.Client
}

func withIconLab(ctx context.Context, b *Bench, hops int, measure func(iconLab) error) error {
	plan, err := topology.Load(fmt.Sprint("line:", hops+1))
	if err != nil {
		return err
	}
	l := iconLab{last: fmt.Sprint("r", hops+1)}
	if l.Namespaces, err = testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril()}); err != nil {
		return err
	}
	defer l.Close()
	if err := l.Kill(ctx, l.last); err != nil {
		return err
	}
	var node sync.WaitGroup
	defer node.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	node.Go(func() {
		if _, err := l.Output(ctx, l.last, "env", roleVariable+"=icon-node", executable()); ctx.Err() == nil {
			b.Notef("%s ended: %v", l.last, err)
		}
	})
	if l.first, err = l.Client("r1"); err != nil {
		return err
	}
	defer l.first.Close()
	local, err := l.Client(l.last)
	if err != nil {
		return err
	}
	defer local.Close()
	l.agent = a2u.NewClient(local)
	if _, err := iconOrder(ctx, l.first, icon.Inquire, icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 30}); err != nil {
		return err
	}
	return measure(l)
}

func iconOrder(ctx context.Context, node *rpc.Client, c icon.Command, o icon.Order) (millis float64, err error) {
	began := time.Now()
	report, err := c.Send(ctx, node, o)
	millis = millisSince(began)
	if i := slices.IndexFunc(report.Nodes, func(o icon.Outcome) bool { return !o.Applied }); i >= 0 {
		err = fmt.Errorf("%s on %s: %s", c, report.Nodes[i].Node, report.Nodes[i].Reason)
	}
	return millis, err
}

func (l iconLab) submit(ctx context.Context, job string, priority uint8) (string, error) {
	intent := a2u.Goal(a2u.Create, job)
	intent.Structured.Priority = priority
	out, err := l.agent.Submit(ctx, a2u.SubmitInput{Intent: intent})
	return out.TaskID, err
}

// stops kills one spinning task after another, starting with id. The next waits
// at the head of the queue, and so takes the place of the last.
func (l iconLab) stops(ctx context.Context, id string) (times []float64, err error) {
	for range iconSamples {
		for task := (a2u.Task{}); len(task.Plan) == 0; time.Sleep(5 * time.Millisecond) {
			if task, err = l.agent.Task(ctx, id); err != nil {
				return nil, err
			}
		}
		next, err := l.submit(ctx, iconSpin, 10)
		if err != nil {
			return nil, err
		}
		took, err := iconOrder(ctx, l.first, icon.Kill, icon.Order{Target: icon.Target{Task: id}})
		if err != nil {
			return nil, err
		}
		times, id = append(times, took), next
	}
	return times, nil
}

// load fills the last node's queue, and sends it data as fast as the ACP carries it.
func (l iconLab) load(ctx context.Context, b *Bench) (stop func(), err error) {
	const queued = 1000
	for range queued {
		if _, err := l.submit(ctx, iconIdle, 1); err != nil {
			return nil, err
		}
	}
	stream, err := dial.Open.Call(ctx, l.first.On(l.last), dial.Input{Port: iconSinkPort})
	if err != nil {
		return nil, err
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		began := time.Now()
		sent, _ := io.Copy(stream, iconZeros{}) // until the stream is closed
		b.Notef("bulk beside the stops: %.1f MB/s", float64(sent)/1e6/time.Since(began).Seconds())
	})
	return func() {
		stream.Close()
		sending.Wait()
	}, nil
}

type iconZeros struct{}

func (iconZeros) Read(p []byte) (int, error) { return len(p), nil }

func iconUndo(ctx context.Context, b *Bench) error {
	apply, undo := "apply a task of 1,000 routes, one hop", "undo a task of 1,000 routes, one hop"
	if !b.Wants(apply, undo) {
		return nil
	}
	return withIconLab(ctx, b, 1, func(l iconLab) error {
		wantRoutes := func(want int) error {
			out, err := l.Output(ctx, "r1", "cat", "/proc/net/route")
			if got := strings.Count(out, "\nlo\t"); err == nil && got != want {
				err = fmt.Errorf("r1 has %d of the routes, want %d", got, want)
			}
			return err
		}
		id, err := l.submit(ctx, iconRoutes, 5)
		if err != nil {
			return err
		}
		task, err := l.agent.Wait(ctx, id)
		if err != nil {
			return err
		}
		began := time.Now()
		if _, err := l.agent.Resolve(ctx, a2u.ResolveInput{ConfirmationID: task.ConfirmationID, Action: a2u.Approve}); err != nil {
			return fmt.Errorf("%s: %w", task.Result.Summary, err)
		}
		if _, err := l.agent.Wait(ctx, id); err != nil {
			return err
		}
		applied := millisSince(began)
		if err := wantRoutes(iconRouteCount); err != nil {
			return err
		}
		undone, err := iconOrder(ctx, l.first.On(l.last), icon.Undo, icon.Order{Target: icon.Target{Task: id}})
		if err := errors.Join(err, wantRoutes(0)); err != nil {
			return err
		}
		b.Report(Row{Name: apply, Tendril: applied, Unit: "ms", LowerIsBetter: true})
		b.Report(Row{Name: undo, Tendril: undone, Unit: "ms", LowerIsBetter: true})
		return nil
	})
}

func iconStopAll(ctx context.Context, b *Bench) error {
	first, again := "stop 250 nodes, all answers back, first order", "stop 250 nodes, all answers back, later orders"
	if !b.Wants(first, again) {
		return nil
	}
	plan, err := topology.Load("grid:25x10")
	if err != nil {
		return err
	}
	lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril()})
	if err != nil {
		return err
	}
	defer lab.Close()
	client, err := lab.Client(plan.Nodes[0].Name)
	if err != nil {
		return err
	}
	defer client.Close()
	time.Sleep(15 * time.Second) // a domain at rest
	var times []float64
	for range 4 {
		all := icon.Order{Target: icon.Target{All: true}, TimeoutSeconds: 60}
		took, err := iconOrder(ctx, client, icon.Kill, all)
		if err == nil {
			_, err = iconOrder(ctx, client, icon.Resume, all)
		}
		if err != nil {
			return err
		}
		times = append(times, took/1e3)
	}
	b.Report(Row{Name: first, Tendril: times[0], Unit: "s", LowerIsBetter: true, Target: 1})
	b.Report(Row{Name: again, Tendril: median(times[1:]), Unit: "s", LowerIsBetter: true, Target: 1})
	return nil
}
