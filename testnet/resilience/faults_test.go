package resilience_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the fault run")
	seeds     = flag.Uint64("seeds", 2, "how many seeds the fault run tries; the even ones have three supervisors")
)

// storm is some eras of work under faults, with a jump of the clocks after each.
func (w *world) storm(t *testing.T, eras int) {
	now, jumps := opening, w.dice(1)
	for era := range eras {
		now = w.era(t, now, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
			defer cancel()
			var actors sync.WaitGroup
			defer actors.Wait()
			first := 10 * (era + 1)
			actors.Go(func() { w.wreak(ctx, w.dice(first)) })
			actors.Go(func() { w.oversee(ctx, w.dice(first+1)) })
			if w.several {
				actors.Go(func() { w.watchTerms(ctx) })
			}
			for i, person := range []string{"carol", "dave"} {
				actors.Go(func() { w.lockAndUnlock(ctx, w.dice(first+2+i), person) })
			}
			for i, requester := range []string{"alice", "bob", "oss", "bot"} {
				actors.Go(func() { w.work(ctx, w.dice(first+4+i), requester, era) })
			}
		})
		jump := pick(jumps, -7*time.Minute, -20*time.Second, time.Second, 45*time.Second, 3*time.Hour)
		now = now.Add(jump)
		w.counts["power cuts with a jump of the clocks"]++
		w.story = append(w.story, fmt.Sprint("the power is cut, and the clocks jump by ", jump))
	}
	w.era(t, now, w.settle)
}

// verdict fails the test if an invariant was broken, and keeps the whole story.
func (w *world) verdict(t *testing.T) {
	t.Helper()
	if len(w.broken) > 0 {
		story := filepath.Join(t.ArtifactDir(), "story.txt")
		check(t, os.WriteFile(story, []byte(strings.Join(w.story, "\n")+"\n"), 0o600))
		t.Errorf("seed %d broke:\n%s\nRepeat it with -seed %[1]d -seeds 1 -count 10. With -artifacts, all that happened stays in %[3]s",
			w.seed, strings.Join(w.broken, "\n"), story)
	}
}

func TestFaults(t *testing.T) {
	total := tally{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			if seed%2 == 0 {
				w.promote(t)
			}
			w.storm(t, 3)
			w.verdict(t)
			for kind, n := range w.counts {
				total[kind] += n
			}
		})
	}
	if t.Log(total); *firstSeed == 1 && (total["tasks COMPLETED"] == 0 || total["crashes"] == 0) {
		t.Error("the run proved nothing: it needs both crashes and tasks that complete")
	}
}

// A task and its undo are run again and again, with a crash one point later each
// time, until they get through before the crash comes.
func TestCrashAtEveryJournalPoint(t *testing.T) {
	for role, victim := range map[string]string{"coordinator": "r3", "gate": "r2"} {
		t.Run(role, func(t *testing.T) {
			w := newWorld(t, 0)
			w.era(t, opening, func(ctx context.Context) {
				for point, m := 1, w.machines[victim]; point-1 == w.counts["crashes"]; point++ {
					j := w.newJob(fmt.Sprint("point-", point), "alice", "r3", a2u.Approve)
					j.set("r2", false, "own "+j.name, "shared 0")
					j.set("r3", false, "shared 0")
					w.locked(func() { m.fuse = point })
					if w.submit(ctx, j) {
						w.attend(ctx, j)
					}
					eventually(t, j.name+" is undone", func() bool {
						report, _ := icon.Undo.Send(ctx, w.client("bob", "r1"), icon.Order{Target: icon.Target{Task: j.task}})
						return report.Applied
					})
					eventually(t, victim+" is back", func() bool { return m.current().alive() && w.lab.Converge(ctx) == nil })
				}
				w.settle(ctx)
			})
			t.Log(w.counts)
			w.verdict(t)
		})
	}
}

// careless is a policy that lets everything through.
type careless struct{ icon.Policy }

func (careless) Decide(icon.Question) icon.Verdict { return icon.Verdict{Risk: icon.Low} }

func TestTheRunFailsIfTheGateAsksNobody(t *testing.T) {
	w := newWorld(t, 1)
	w.sabotage = func(cfg *asa.Config) { cfg.Gate.Policy = careless{policy.Default()} }
	w.storm(t, 1)
	if !slices.ContainsFunc(w.broken, func(b string) bool { return strings.HasPrefix(b, needsPermit) }) {
		t.Errorf("the run found only %q", w.broken)
	}
}
