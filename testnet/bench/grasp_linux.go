package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"time"
)

// The suite "grasp" measures against graspy, in the checkout at $GRASPY_DIR.
//
// Each program talks to its own kind over the same veths, both pinned to one
// core and not, and is given the better figure. graspy's is that of its best
// burst of 500; Tendril's is the mean of a whole run.
func init() { suite("grasp", benchGRASP) }

func benchGRASP(ctx context.Context, b *Bench) error {
	if os.Getenv("GRASPY_DIR") == "" {
		return errors.New("set GRASPY_DIR to a checkout of https://github.com/becarpenter/graspy, and install Debian's python3-cbor2 and python3-netifaces")
	}
	pair := newGRASPLab(ctx, b, 2)
	pair.oneClient()
	pair.sixteenClients()
	pair.commandLine()
	pair.footprint()
	if err := pair.close(); err != nil {
		return err
	}
	chain := newGRASPLab(ctx, b, 5)
	chain.firstLocator()
	chain.floodRate()
	return chain.close()
}

func (l *graspLab) report(r Row) {
	if l.err == nil {
		l.bench.Report(r)
	}
}

func (l *graspLab) oneClient() {
	type work struct {
		name                string
		job                 graspJob
		target              float64
		api, socket, graspy float64
	}
	const onAPI, onSocket = ", plain", ", plain, through the local socket"
	all := slices.DeleteFunc([]*work{
		{name: "sync, one client", job: graspJob{Do: "sync", Seconds: 1}, target: 2},
		{name: "negotiation, one client", job: graspJob{Do: "negotiate", Seconds: 1}, target: 2},
		{name: "100-byte echoes", job: graspJob{Do: "echo", Seconds: 1, Size: 100}, target: 2},
		{name: "8 MB echoes", job: graspJob{Do: "echo", Seconds: 1, Size: 8_000_000}, target: 10},
		{name: "rendezvous set-up", job: graspJob{Do: "setup", Seconds: 1}, target: 2},
		{name: "sync, a connection for each", job: graspJob{Do: "sync", Seconds: 1, Fresh: true}},
	}, func(w *work) bool { return !l.bench.Wants(w.name+onAPI, w.name+onSocket) })
	for _, w := range all {
		serve := "serve"
		if w.job.Size > 1<<20 {
			serve = "serve-large"
		}
		for _, pinned := range []bool{false, true} {
			l.trial(pinned, func() { w.graspy = max(w.graspy, l.ask(l.graspies(serve)[0], w.job)) })
			l.trial(pinned, func() { w.api = max(w.api, l.ask(l.tendrils(l.plain)[0], w.job)) })
			if !w.job.Fresh { // the socket has no such setting
				l.trial(pinned, func() { w.socket = max(w.socket, l.ask(l.agents(l.stateDirs())[0], w.job)) })
			}
		}
		l.report(Row{Name: w.name + onAPI, Tendril: w.api, Peer: w.graspy, Unit: "/s", Target: w.target})
	}
	for _, w := range all {
		if !w.job.Fresh {
			l.report(Row{Name: w.name + onSocket, Tendril: w.socket, Peer: w.graspy, Unit: "/s"})
		}
	}
}

// agents starts a daemon on each node, and a worker that uses its socket.
func (l *graspLab) agents(stateDirs []string) []*Process {
	return l.tendrils(func(node int) []string { return []string{"socket", l.daemon(node, stateDirs[node])} })
}

func (l *graspLab) sixteenClients() {
	row := Row{Name: "sync, 16 clients, Tendril on the ACP", Unit: "/s", Target: 4}
	if !l.bench.Wants(row.Name) {
		return
	}
	for _, pinned := range []bool{false, true} {
		l.trial(pinned, func() {
			dirs := l.stateDirs()
			client := l.tendrils(func(node int) []string { return []string{"acp", dirs[node]} })[0]
			row.Tendril = max(row.Tendril, l.ask(client, graspJob{Do: "sync", Seconds: 2, Clients: 16}))
		})
		l.trial(pinned, func() { row.Peer = max(row.Peer, l.sixteenGraspies()) })
	}
	l.report(row)
}

// sixteenGraspies gives each client a process, so that Python's lock does not
// hold them back.
func (l *graspLab) sixteenGraspies() (best float64) {
	server := l.start(1, l.graspyCommand("serve"))
	var workers []*Process
	for range 16 {
		workers = append(workers, l.start(0, l.graspyCommand()))
	}
	l.ready(append(workers, server)...)
	for round := range 4 {
		total := 0.0
		for _, w := range workers {
			l.send(w, graspJob{Do: "sync-among-others", Seconds: 0.25})
		}
		for _, w := range workers {
			total += l.figure(w)
		}
		if round > 0 { // in the first they discover, and so do not run together
			best = max(best, total)
		}
	}
	return best
}

// commandLine times one whole command. graspy has no daemon to ask, so its
// time includes its start.
func (l *graspLab) commandLine() {
	row := Row{Name: "sync from the command line", Unit: "ms", LowerIsBetter: true}
	if !l.bench.Wants(row.Name) {
		return
	}
	timed := func(runs int, command func() *exec.Cmd) float64 {
		samples := make([]float64, runs)
		for i := 0; i < runs && l.err == nil; i++ {
			cmd, start := command(), time.Now()
			if err := l.nodes[0].Do(cmd.Run); err != nil {
				l.err = fmt.Errorf("%s: %w", cmd, err)
			}
			samples[i] = float64(time.Since(start)) / float64(time.Millisecond)
		}
		return median(samples)
	}
	l.trial(false, func() {
		dirs := l.stateDirs()
		l.agents(dirs)
		row.Tendril = timed(21, func() *exec.Cmd {
			return exec.CommandContext(l.ctx, l.bench.Tendril(), "--state-dir", dirs[0], "grasp", "sync", graspSync.Name)
		})
	})
	l.trial(false, func() {
		l.ready(l.start(1, l.graspyCommand("serve")))
		row.Peer = timed(1, func() *exec.Cmd { return l.graspyCommand("sync", graspSync.Name, "--loop", "1") })
	})
	l.report(row)
}

func (l *graspLab) firstLocator() {
	row := Row{Name: "first locator through three cold relays", Unit: "ms", LowerIsBetter: true, Target: 100}
	if !l.bench.Wants(row.Name) {
		return
	}
	samples := make([]float64, 5)
	for i := range samples {
		l.trial(false, func() { samples[i] = l.ask(l.tendrils(l.plain)[0], graspJob{Do: "first"}) })
	}
	row.Tendril = median(samples)
	// graspy's time is set by its timers, so one sample will do.
	l.trial(false, func() { row.Peer = l.ask(l.graspies("serve")[0], graspJob{Do: "first"}) })
	l.report(row)
}

func (l *graspLab) floodRate() {
	row := Row{Name: "highest flood rate with no loss through three relays", Unit: "/s", Target: 10}
	if !l.bench.Wants(row.Name) {
		return
	}
	for _, pinned := range []bool{false, true} {
		l.trial(pinned, func() { row.Tendril = l.highestFloodRate(l.tendrils(l.plain), 8000, row.Tendril) })
		l.trial(pinned, func() { row.Peer = l.highestFloodRate(l.graspies(), 800, row.Peer) })
	}
	l.report(row)
}

// highestFloodRate tries to beat the best rate so far, by a fifth at a time,
// until two trials in a row fail. With none so far it starts from a guess,
// which it halves until a trial passes.
func (l *graspLab) highestFloodRate(chain []*Process, guess, best float64) float64 {
	l.ask(chain[len(chain)-1], graspJob{Do: "watch"})
	for ; best == 0 && l.err == nil; guess /= 2 {
		if l.floodsArrive(chain, guess) {
			best = guess
		} else if guess <= 25 && l.err == nil {
			l.err = errors.New("floods are lost at any rate")
		}
	}
	for failures := 0; failures < 2 && l.err == nil; {
		if next := math.Round(best * 1.2); l.floodsArrive(chain, next) {
			best, failures = next, 0
		} else {
			failures++
		}
	}
	return best
}

// floodsArrive floods for 2 s. It fails if the sender falls behind, or if a
// flood has not arrived 200 ms after the last was sent.
func (l *graspLab) floodsArrive(chain []*Process, rate float64) bool {
	sender, receiver := chain[0], chain[len(chain)-1]
	before := l.ask(receiver, graspJob{Do: "count"})
	took := l.ask(sender, graspJob{Do: "flood", Seconds: 2, Rate: rate})
	time.Sleep(200 * time.Millisecond)
	if l.ask(receiver, graspJob{Do: "count"})-before == math.Floor(2*rate) && took < 2.1 {
		return true
	}
	time.Sleep(time.Second) // for the queues to empty
	return false
}
