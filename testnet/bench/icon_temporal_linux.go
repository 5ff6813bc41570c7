package main

import (
	"context"
	"log/slog"
	"os/exec"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// temporalCancels returns the milliseconds from each cancel of a workflow until
// its running activity knows, or nil if Temporal is not installed. All is in
// Temporal's favour: the server is on loopback and keeps its state in memory,
// and the activity heartbeats, which is how it hears, without any throttle.
func temporalCancels(ctx context.Context, b *Bench) (times []float64, err error) {
	if _, err := exec.LookPath("temporal"); err != nil {
		b.Notef("temporal is not on PATH, so it is left out; conda-forge has it as temporalio-cli")
		return nil, nil // a peer that is missing is left out
	}
	server := exec.CommandContext(ctx, "temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--log-level", "never")
	server.Env = []string{"HOME=" + filepath.Join(b.Dir, "temporal")}
	if err := server.Start(); err != nil {
		return nil, err
	}
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait() // says only that it was killed
	}()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	options := client.Options{HostPort: "127.0.0.1:7233", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	c, err := client.DialContext(ctx, options)
	for ; err != nil && ctx.Err() == nil; c, err = client.DialContext(ctx, options) {
		time.Sleep(200 * time.Millisecond)
	}
	if err != nil {
		return nil, err
	}
	defer c.Close()

	started, cancelled := make(chan struct{}), make(chan time.Time)
	w := worker.New(c, "bench", worker.Options{MaxHeartbeatThrottleInterval: time.Millisecond, DefaultHeartbeatThrottleInterval: time.Millisecond})
	w.RegisterActivityWithOptions(func(ctx context.Context) error {
		started <- struct{}{}
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			activity.RecordHeartbeat(ctx)
		}
		cancelled <- time.Now()
		return ctx.Err()
	}, activity.RegisterOptions{Name: "spin"})
	w.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute, HeartbeatTimeout: 10 * time.Second, WaitForCancellation: true})
		return workflow.ExecuteActivity(ctx, "spin").Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "task"})
	if err := w.Start(); err != nil {
		return nil, err
	}
	defer w.Stop()

	const warmUp = 10
	for range warmUp + iconSamples {
		run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "bench"}, "task")
		if err != nil {
			return nil, err
		}
		select {
		case <-started:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		began := time.Now()
		if err := c.CancelWorkflow(ctx, run.GetID(), run.GetRunID()); err != nil {
			return nil, err
		}
		times = append(times, (<-cancelled).Sub(began).Seconds()*1e3) // at the latest when the activity times out
		_ = run.Get(ctx, nil)                                         // says only that it was cancelled
	}
	times = times[warmUp:]
	b.Notef("temporal: median %.2f ms", median(times))
	return times, nil
}
