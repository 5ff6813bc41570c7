package main

import (
	"context"
	"errors"
	"fmt"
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
		return errors.Join(agentRepairs(ctx, b), agentEightHops(ctx, b))
	})
}

// The seeds lie apart from those of the tests.
const (
	agentFirstSeed = 1_000_000
	agentSeeds     = 100
)

func agentRepairs(ctx context.Context, b *Bench) error {
	rows := []Row{
		{Name: "random networks with 1 to 3 faults repaired", Unit: "%", Target: 90},
		{Name: "complaint to plan on those, median", Unit: "ms", LowerIsBetter: true},
		{Name: "complaint to plan on those, slowest", Unit: "ms", LowerIsBetter: true},
	}
	if !b.Wants(rows[0].Name, rows[1].Name, rows[2].Name) {
		return nil
	}
	var times []float64
	repaired := 0
	for seed := uint64(agentFirstSeed); seed < agentFirstSeed+agentSeeds; seed++ {
		s := faults.Random(seed)
		lab, err := testnet.Up(ctx, s.Topology, testnet.Options{Binary: b.Tendril()})
		if err != nil {
			return fmt.Errorf("seed %d: %w", seed, err)
		}
		r, err := s.Try(ctx, lab.Lab)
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
	b.Notef("%d of %d repaired; in %d more the traffic found another way, and the agent changed nothing", repaired, len(times), agentSeeds-len(times))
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
