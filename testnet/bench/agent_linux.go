package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/faults"
	"github.com/tendril/tendril/testnet/topology"
)

// The suite agent scores the built-in agent on real kernels. It has no peer.

func init() {
	suite("agent", func(ctx context.Context, b *Bench) error {
		return errors.Join(agentRepairs(ctx, b, staticTrials), agentRepairs(ctx, b, routedTrials), agentEightHops(ctx, b))
	})
}

// The seeds lie apart from those of the tests.
const agentFirstSeed = 1_000_000

// agentTrials is one kind of random scenario.
type agentTrials struct {
	name, those string
	seeds       uint64
	scenario    func(seed uint64) faults.Scenario
	try         func(faults.Scenario, context.Context, *testnet.Namespaces) (faults.Result, error)
}

var (
	staticTrials = agentTrials{"random networks with 1 to 3 faults repaired", "those", 100, faults.Random,
		func(s faults.Scenario, ctx context.Context, lab *testnet.Namespaces) (faults.Result, error) {
			return s.Try(ctx, lab.Lab)
		}}
	routedTrials = agentTrials{"random BGP and OSPF networks (FRR) with a fault repaired", "those with FRR", 28, faults.Routed, faults.Scenario.TryRouted}
)

func agentRepairs(ctx context.Context, b *Bench, trials agentTrials) error {
	rows := []Row{
		{Name: trials.name, Unit: "%", Target: 90},
		{Name: "complaint to plan on " + trials.those + ", median", Unit: "ms", LowerIsBetter: true},
		{Name: "complaint to plan on " + trials.those + ", slowest", Unit: "ms", LowerIsBetter: true},
	}
	if !b.Wants(rows[0].Name, rows[1].Name, rows[2].Name) {
		return nil
	}
	if _, err := exec.LookPath("vtysh"); err != nil && trials.scenario(0).Topology.Nodes[0].FRR != "" {
		b.Notef("skipped %s: install frr", trials.name)
		return nil
	}
	var times []float64
	repaired := 0
	for seed := uint64(agentFirstSeed); seed < agentFirstSeed+trials.seeds; seed++ {
		s := trials.scenario(seed)
		lab, err := testnet.Up(ctx, s.Topology, testnet.Options{Binary: b.Tendril()})
		if err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		r, err := trials.try(s, ctx, lab)
		if err := errors.Join(err, lab.Close()); err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		if r.Miss != "" {
			b.Notef("seed %d: %s: %s\n%s", seed, s, r.Miss, r.Answer)
		} else if !r.Harmless {
			repaired++
		}
		if !r.Harmless {
			times = append(times, r.Took.Seconds()*1000)
		}
	}
	b.Notef("%d of %d repaired; in %d more the traffic found another way, and the agent changed nothing", repaired, len(times), int(trials.seeds)-len(times))
	rows[0].Tendril, rows[1].Tendril, rows[2].Tendril = 100*float64(repaired)/float64(len(times)), median(times), slices.Max(times)
	for _, row := range rows {
		b.Report(row)
	}
	return nil
}

// agentEightHops times the first diagnosis on a new lab, so that it includes
// discovery and a handshake with each agent.
func agentEightHops(ctx context.Context, b *Bench) error {
	row := Row{Name: "first diagnosis across 8 hops", Unit: "ms", LowerIsBetter: true, Target: 2000}
	if !b.Wants(row.Name) {
		return nil
	}
	var times []float64
	for range 5 {
		took, err := agentDiagnose(ctx, b)
		if err != nil {
			return err
		}
		times = append(times, took.Seconds()*1000)
	}
	row.Tendril = median(times)
	b.Report(row)
	return nil
}

func agentDiagnose(ctx context.Context, b *Bench) (time.Duration, error) {
	plan, err := topology.Generate("line:9")
	if err != nil {
		return 0, err
	}
	lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril()})
	if err != nil {
		return 0, err
	}
	defer lab.Close()
	conn, err := lab.Client("r1")
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if err := lab.Configure(ctx, "r8", "ip route del 10.0.0.9/32"); err != nil {
		return 0, err
	}
	start := time.Now()
	out, err := a2u.NewClient(conn).Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("why can't r1 reach 10.0.0.9?"), WaitSeconds: 60})
	if err == nil && !slices.Equal(out.Task.Result.AffectedResources, []string{"r8"}) {
		err = fmt.Errorf("wrong diagnosis: %s", out.Task.Result.Summary)
	}
	return time.Since(start), err
}
