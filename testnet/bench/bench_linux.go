package main

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

// A Bench is one run of a suite.
type Bench struct {
	Dir string // for the suite's files; removed afterwards

	json    bool
	only    string
	started bool
}

// A Row is one measurement. Leave Peer zero if the other program has no figure
// for it, and Target zero if there is none.
type Row struct {
	Name          string
	Tendril, Peer float64
	Unit          string
	LowerIsBetter bool    // as for a time or a size
	Target        float64 // the ratio to reach; with no Peer, the figure to reach
}

// Wants reports whether --only leaves any of these rows to be measured.
func (b *Bench) Wants(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, b.only) })
}

// Report prints a row. Its ratio is above 1 if Tendril is better: than the
// peer, or if there is none than the target, which then becomes a ratio of 1.
func (b *Bench) Report(r Row) {
	against, target := r.Peer, r.Target
	if r.Peer == 0 && r.Target != 0 {
		against, target = r.Target, 1
		r.Name += fmt.Sprintf(" (against %s %s)", format(r.Target), r.Unit)
	}
	ratio := r.Tendril / against
	if r.LowerIsBetter {
		ratio = against / r.Tendril
	}
	if b.json {
		line, _ := json.Marshal(struct { // holds only what encodes
			Name    string   `json:"name"`
			Tendril float64  `json:"tendril"`
			Peer    *float64 `json:"peer"`
			Unit    string   `json:"unit"`
			Ratio   *float64 `json:"ratio"`
			Target  *float64 `json:"target"`
		}{r.Name, rounded(r.Tendril), orNull(r.Peer), r.Unit, orNull(ratio), orNull(target)})
		fmt.Printf("%s\n", line)
		return
	}
	const layout = "%-58s %10s %10s %-6s %8s %7s %s\n"
	if !b.started {
		fmt.Printf(layout, "", "Tendril", "peer", "", "ratio", "target", "")
		b.started = true
	}
	verdict := ""
	if ratio < target {
		verdict = "missed"
	}
	fmt.Printf(layout, r.Name, format(r.Tendril), format(r.Peer), r.Unit, format(ratio), format(target), verdict)
}

// rounded keeps four digits, which is more than any run repeats.
func rounded(f float64) float64 {
	f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', 4, 64), 64)
	return f
}

func orNull(f float64) *float64 {
	if f == 0 || math.IsInf(f, 0) || math.IsNaN(f) {
		return nil
	}
	return new(rounded(f))
}

func format(f float64) string {
	if orNull(f) == nil {
		return "-"
	}
	return strconv.FormatFloat(rounded(f), 'f', -1, 64)
}

// Notef says something beside the rows, such as why a peer was left out.
func (b *Bench) Notef(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Tendril returns the path of the tendril binary, built from this tree.
func (b *Bench) Tendril() string { return filepath.Join(filepath.Dir(executable()), "tendril") }

// Shared returns the path of a file in the folder "shared" beside the repository.
func (b *Bench) Shared(name string) string {
	path, _ := filepath.Abs(filepath.Join("..", "..", "..", "shared", name)) // the run script starts in this directory
	return path
}

// Role returns a command that runs a registered [role].
func (b *Bench) Role(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, executable(), args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+name)
	return cmd
}

// rate calls op from a number of goroutines for a time, and returns the calls a second.
func rate(clients int, d time.Duration, op func() error) (float64, error) {
	type result struct {
		count int
		err   error
	}
	results, start := make(chan result, clients), time.Now()
	for range clients {
		go func() {
			var r result
			for ; r.err == nil && time.Since(start) < d; r.count++ {
				r.err = op()
			}
			results <- r
		}()
	}
	total := 0
	for range clients {
		r := <-results
		if r.err != nil {
			return 0, r.err
		}
		total += r.count
	}
	return float64(total) / time.Since(start).Seconds(), nil
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

func millisSince(began time.Time) float64 { return time.Since(began).Seconds() * 1e3 }
