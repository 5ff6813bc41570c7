package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/bench/overlay"
	"github.com/tendril/tendril/testnet/topology"
)

// The suite acp measures the control plane against Debian's yggdrasil, and
// babeld with hellos every second. Each row's peer is the better of the two.

func init() {
	suite("acp", func(ctx context.Context, b *Bench) error {
		return errors.Join(acpRouting(ctx, b), acpTraffic(ctx, b, 9500), acpTraffic(ctx, b, 1500),
			acpIdle(ctx, b, "ring:10", 0), acpIdle(ctx, b, "grid:10x10", 10), acpIdle(ctx, b, "grid:25x10", 15))
	})
	role("acp-worker", func(ctx context.Context, args []string) error { return overlay.Work(ctx, args, os.Stdin, os.Stdout) })
}

// acpKinds returns Tendril and those of the peers that are installed.
func acpKinds(b *Bench, peers ...overlay.Kind) []overlay.Kind {
	kinds := []overlay.Kind{overlay.Tendril}
	for _, peer := range peers {
		if _, err := exec.LookPath(string(peer)); err != nil {
			b.Notef("%s is not on PATH, so it is left out; Debian has it in the package of that name", peer)
		} else {
			kinds = append(kinds, peer)
		}
	}
	return kinds
}

// acpMeasure starts an overlay on a new lab, and tells measure how long that took.
func acpMeasure(ctx context.Context, b *Bench, s overlay.Setup, measure func(*overlay.Network, time.Duration) error) error {
	s.Dir, s.Binary, s.Worker = b.Dir, b.Tendril(), []string{"env", roleVariable + "=acp-worker", executable()}
	network, err := overlay.New(ctx, s)
	if err != nil {
		return err
	}
	defer network.Close()
	took, err := network.Start()
	if err == nil {
		err = measure(network, took)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Kind, err)
	}
	return nil
}

// acpRouting times until every node of a ring of ten has heard from every other.
// Each fault strikes a network that has been idle, in a different place each time.
func acpRouting(ctx context.Context, b *Bench) error {
	rows := []Row{
		{Name: "start to full reachability, ring of 10", Target: 2},
		{Name: "reroute after carrier loss, ring of 10", Target: 10},
		{Name: "reroute after silent loss, ring of 10", Target: 3},
	}
	if !b.Wants(rows[0].Name, rows[1].Name, rows[2].Name) {
		return nil
	}
	for _, kind := range acpKinds(b, overlay.Yggdrasil, overlay.Babel) {
		times, err := acpFaults(ctx, b, kind)
		if err != nil {
			return err
		}
		b.Notef("%s, in seconds: start %.3f, carrier %.3f, silent %.3f", kind, times[0], times[1], times[2])
		for i := range rows {
			if len(times[i]) == 0 {
				continue
			}
			if took := median(times[i]); kind == overlay.Tendril {
				rows[i].Tendril = took
			} else if rows[i].Peer == 0 || took < rows[i].Peer {
				rows[i].Peer = took
			}
		}
	}
	for _, row := range rows {
		row.Unit, row.LowerIsBetter = "s", true
		acpReport(b, row)
	}
	return nil
}

// acpFaults returns the seconds taken to start, and to reroute after each kind of
// fault. Every fault has a lab of its own, so that none finds a peer still healing.
func acpFaults(ctx context.Context, b *Bench, kind overlay.Kind) (times [3][]float64, err error) {
	gaveUp := func(err error) bool { return kind != overlay.Tendril && errors.Is(err, os.ErrDeadlineExceeded) }
	for _, link := range [][2]string{{"r1", "r2"}, {"r3", "r4"}, {"r8", "r9"}} {
		for i, fault := range []testnet.Condition{{Cut: true}, {Loss: 1}} {
			err := acpMeasure(ctx, b, overlay.Setup{Kind: kind, Topology: "ring:10"}, func(n *overlay.Network, start time.Duration) error {
				time.Sleep(5 * time.Second)
				took, err := n.Reroute(ctx, link[0], link[1], fault)
				times[0], times[1+i] = append(times[0], start.Seconds()), append(times[1+i], took.Seconds())
				if gaveUp(err) {
					b.Notef("%s had not rerouted round %s (%s) after %.0f s, and is given that time", kind, link, fault, took.Seconds())
					return nil
				}
				return err
			})
			if gaveUp(err) {
				b.Notef("%s never reached every node in one lab, which is left out", kind)
			} else if err != nil {
				return times, err
			}
		}
	}
	return times, nil
}

// acpReport drops a target that is a ratio to a peer that was left out.
func acpReport(b *Bench, row Row) {
	if row.Peer == 0 {
		row.Target = 0
	}
	b.Report(row)
}

// acpTraffic leaves babeld out, because it neither encrypts nor forwards.
func acpTraffic(ctx context.Context, b *Bench, mtu int) error {
	over := fmt.Sprintf(" over 8 hops, MTU %d", mtu)
	rows := []Row{
		{Name: "round trip" + over, Unit: "ms", LowerIsBetter: true, Target: 1},
		{Name: "bulk" + over, Unit: "MB/s", Target: 1},
		{Name: "p99 of a request beside bulk" + over, Unit: "ms", LowerIsBetter: true},
	}
	if !b.Wants(rows[0].Name, rows[1].Name, rows[2].Name) {
		return nil
	}
	for _, kind := range acpKinds(b, overlay.Yggdrasil) {
		var figures [3][]float64
		err := acpMeasure(ctx, b, overlay.Setup{Kind: kind, Topology: "line:9", MTU: mtu}, func(n *overlay.Network, _ time.Duration) error {
			time.Sleep(2 * time.Second)
			for range 3 {
				alone, err1 := n.RoundTrip(time.Second)
				bulk, err2 := n.Bulk(2 * time.Second)
				both, err3 := n.Both(2 * time.Second)
				if err := errors.Join(err1, err2, err3); err != nil {
					return err
				}
				for i, figure := range []float64{1e3 * alone.Median, bulk.BytesPerSecond / 1e6, 1e3 * both.P99} {
					figures[i] = append(figures[i], figure)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for i := range rows {
			if kind == overlay.Tendril {
				rows[i].Tendril = median(figures[i])
			} else {
				rows[i].Peer = median(figures[i])
			}
		}
	}
	for _, row := range rows {
		acpReport(b, row)
	}
	return nil
}

// acpIdle brings up a lab of real daemons, and measures them while nothing happens.
func acpIdle(ctx context.Context, b *Bench, shape string, upTarget float64) error {
	plan, err := topology.Load(shape)
	if err != nil {
		return err
	}
	nodes := float64(len(plan.Nodes))
	up, cpu, memory := "lab up "+shape, "idle CPU of one node in "+shape, "idle memory (PSS) of one node in "+shape
	if !b.Wants(up, cpu, memory) {
		return nil
	}
	began := time.Now()
	lab, err := testnet.Up(ctx, plan, testnet.Options{Binary: b.Tendril()})
	if err != nil {
		return err
	}
	defer lab.Close()
	b.Report(Row{Name: up, Tendril: time.Since(began).Seconds(), Unit: "s", LowerIsBetter: true, Target: upTarget})

	// sum adds up a column of a file of /proc over the daemons, as a node sees them.
	var failed error
	sum := func(file, prefix string, column int) (total float64) {
		script := `for p in /proc/[0-9]*; do if grep -qsx -z run $p/cmdline; then cat $p/` + file + `; fi; done`
		out, err := lab.Output(ctx, plan.Nodes[0].Name, "sh", "-c", script)
		failed = errors.Join(failed, err)
		for line := range strings.Lines(out) {
			if strings.HasPrefix(line, prefix) {
				figure, err := strconv.ParseFloat(strings.Fields(line)[column], 64)
				total, failed = total+figure, errors.Join(failed, err)
			}
		}
		return total
	}
	const threads = "task/*/schedstat" // nanoseconds on a CPU come first
	time.Sleep(15 * time.Second)
	began, before := time.Now(), sum(threads, "", 0)
	time.Sleep(15 * time.Second)
	span, after := time.Since(began), sum(threads, "", 0)
	kilobytes := sum("smaps_rollup", "Pss:", 1)
	if failed != nil {
		return failed
	}
	b.Report(Row{Name: cpu, Tendril: 100 * (after - before) / float64(span) / nodes, Unit: "% core", LowerIsBetter: true})
	b.Report(Row{Name: memory, Tendril: kilobytes * 1024 / 1e6 / nodes, Unit: "MB", LowerIsBetter: true})
	return nil
}
