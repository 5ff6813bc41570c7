package hardship_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/must"
)

var soak = flag.Duration("soak", 0, "how long the soak lasts; it is skipped unless this is given")

// Retention is set so low that it is at work for most of the soak.
const retention = "tasks: {keep: 100}\naudit: {keep-megabytes: 2}"

const (
	// The journal keeps a change for 30 days, so that it can be undone, and the
	// latest 10,000 orders. No soak gets to the end of either.
	diskPerChange   = 12 << 10
	writeAheadBound = 8 << 20
)

// usage is what one daemon holds.
type usage struct{ heap, resident, goroutines, descriptors, database, writeAhead int }

func (d *daemon) usage() usage {
	_, page := d.get("/metrics")
	metric := func(name string) int {
		_, rest, _ := strings.Cut(page, "\n"+name+" ")
		value, _, _ := strings.Cut(rest, "\n")
		return int(must.Get(strconv.ParseFloat(value, 64)))
	}
	size := func(path string) int { return int(must.Get(os.Stat(path)).Size()) }
	return usage{
		heap: metric("go_memstats_heap_alloc_bytes"), resident: metric("process_resident_memory_bytes"),
		goroutines: metric("go_goroutines"), descriptors: metric("process_open_fds"),
		database: size(d.dir.Database()), writeAhead: size(d.dir.Database() + "-wal"),
	}
}

// floor is the least of each figure, which a leak raises and a busy moment does not.
func floor(samples []usage) usage {
	least := samples[0]
	for _, s := range samples {
		least = usage{
			min(least.heap, s.heap), min(least.resident, s.resident), min(least.goroutines, s.goroutines),
			min(least.descriptors, s.descriptors), min(least.database, s.database), min(least.writeAhead, s.writeAhead),
		}
	}
	return least
}

// TestSoak compares the last quarter of the time with the second.
func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("runs on demand, with -soak 20m")
	}
	domain := startDomain(t, 3, t.TempDir(), retention)
	var load sync.WaitGroup
	end := time.Now().Add(*soak)
	every := func(period time.Duration, do func(ctx context.Context, n int) error) *atomic.Int64 {
		done := new(atomic.Int64)
		load.Go(func() {
			// On a machine too busy to keep up, the load drops, and the totals show it.
			open := make(chan struct{}, 3)
			for n, ticks := 0, time.Tick(period); (<-ticks).Before(end) && !t.Failed(); n++ {
				open <- struct{}{}
				load.Go(func() {
					defer func() { <-open }()
					if err := do(t.Context(), n); err != nil {
						t.Error(err)
					}
					done.Add(1)
				})
			}
		})
		return done
	}
	questions := every(100*time.Millisecond, func(ctx context.Context, n int) error { return domain[n%3].question(ctx, domain[n/3%3].name) })
	changes := every(time.Second, func(ctx context.Context, n int) error {
		d := domain[n%3]
		task, err := d.change(ctx, "blackhole "+prefix(n)+" on r2 and r3")
		if err == nil && task.State != a2u.Completed {
			err = errors.New(task.Result.Summary)
		}
		return errors.Join(err, d.order(ctx, icon.Undo, icon.Target{Task: task.ID}))
	})
	stops := every(10*time.Second, func(ctx context.Context, _ int) error {
		all := icon.Target{All: true}
		return errors.Join(domain[0].order(ctx, icon.Pause, all), domain[0].order(ctx, icon.Resume, all))
	})
	samples := make([][]usage, len(domain))
	for ticks := time.Tick(time.Second); (<-ticks).Before(end) && !t.Failed(); {
		for i, d := range domain {
			samples[i] = append(samples[i], d.usage())
		}
	}
	if load.Wait(); t.Failed() {
		return
	}
	t.Logf("%d questions, %d changes with their undo and %d pauses in %s", questions.Load(), changes.Load(), stops.Load(), *soak)
	for i, d := range domain {
		d.wantFlat(samples[i], int(changes.Load())/2)
		d.wantBlackholes()
	}
	domain[0].wantIntactAudit()
}

// question connects afresh, as a command does.
func (d *daemon) question(ctx context.Context, about string) error {
	conn := d.connect()
	defer conn.Close()
	client := a2u.NewClient(conn)
	out, err := client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("show routes on " + about)})
	if err != nil {
		return err
	}
	task, err := client.Wait(ctx, out.TaskID)
	if err == nil && task.State != a2u.Completed {
		err = fmt.Errorf("a question is %s: %s", task.State, task.Result.Summary)
	}
	return err
}

// wantFlat allows for the changes that were made between the two quarters.
func (d *daemon) wantFlat(samples []usage, changes int) {
	quarters := slices.Collect(slices.Chunk(samples, (len(samples)+3)/4))
	early, late := floor(quarters[1]), floor(quarters[3])
	for _, figure := range []struct {
		name               string
		early, late, slack int
	}{
		{"heap", early.heap, late.heap, 1536 << 10}, // readings wander by about 1 MiB
		{"resident memory", early.resident, late.resident, 16 << 20},
		{"goroutines", early.goroutines, late.goroutines, early.goroutines / 4},
		{"descriptors", early.descriptors, late.descriptors, 4},
		{"database", early.database, late.database, 2<<20 + changes*diskPerChange},
		{"write-ahead log", early.writeAhead, late.writeAhead, writeAheadBound - early.writeAhead},
	} {
		report := d.t.Logf
		if figure.late > figure.early+figure.slack {
			report = d.t.Errorf
		}
		report("%s: %s went from %d to %d, and may rise by %d", d.name, figure.name, figure.early, figure.late, figure.slack)
	}
}
