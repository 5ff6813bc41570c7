package icon_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

func exclusive(p icon.Plan) icon.Plan {
	p.Exclusive = true
	return p
}

func TestPlansThatOverlapTakeTurns(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		a := l.launch(alice, exclusive(plan(add("r4", 1), add("r4", 2), add("r4", 3))))
		b := l.start(l.review(l.task("r2", bob), plan(add("r4", 9))))
		elsewhere := l.launch(bob, plan(add("r1", 5)))
		for _, j := range []*job{a, b, elsewhere} {
			l.check(j.wait())
		}
		l.wantWords(b.waitsFor(), "r4 is locked", "alice", a.Task.ID, "the whole node", "until 2000-")
		l.wantWrites("r4+1", "r1+5", "r4+2", "r4+3", "r4+9")
	})
}

func TestAPersonsLockHoldsBackAllButHerOwnPlans(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		must.Get(icon.OpLock.Call(l.Context(), l.client("r4", alice), icon.LockInput{Scope: []string{"route"}}))
		l.crash("r4")
		l.restart("r4")
		l.wantError(l.launch(bob, plan(add("r2", 1), add("r4", 2))).wait(), icon.CodeLocked, "gave up", "alice holds route")
		if _, err := icon.OpUnlock.Call(l.Context(), l.client("r4", overseer), icon.UnlockInput{Owner: "alice"}); err == nil {
			l.Error("a supervisor agent broke a person's lock")
		}
		l.do(l.task("r1", bob), plan(add("r4", 3)))

		waiting := l.launch(bob, plan(add("r4", 4)))
		time.Sleep(10 * time.Second)
		l.wantWrites("r4+3")
		must.Get(icon.OpUnlock.Call(l.Context(), l.client("r4", alice), icon.UnlockInput{}))
		l.check(waiting.wait())
	})
}

func TestAHolderThatOutlivesItsLockWritesNothing(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		l.set(func(s *icon.Settings) { s.SupervisorTimeout = time.Hour }) // or fail-safe mode may end the plan first
		a := l.start(l.review(l.task("r2", alice), exclusive(plan(add("r4", 1), add("r4", 2)))))
		afterSteps(1)
		l.setAway("r2", true)
		l.check(l.launch(bob, plan(add("r4", 9))).wait())
		l.setAway("r2", false)
		l.wantError(a.wait(), icon.CodeLockLost, "ran out and went to bob", "tendril undo --task "+a.Task.ID)
		l.wantWrites("r4+1", "r4+9")
	})
}

func TestALongPlanKeepsItsLocks(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		var steps []icon.Step
		for n := range 40 {
			steps = append(steps, add("r1", n))
		}
		a := l.launch(alice, exclusive(plan(append(steps, add("r4", 1))...)))
		b := l.launch(bob, plan(add("r4", 2)))
		l.check(a.wait())
		l.check(b.wait())
	})
}

func TestKilledTasksLeaveNoLockOrSeat(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(q icon.Question) icon.Verdict {
			v := slowly(q)
			v.Limits = append(v.Limits, icon.Limit{Name: "domain", Tasks: 3})
			return v
		})
		for n := range 10 {
			j := l.start(l.review(l.task("r3", alice), exclusive(plan(add("r2", n), add("r2", 100)))))
			l.order(alice, icon.Kill, onTask(j.Task.ID), icon.Completed)
			l.wantError(j.wait(), icon.CodeKilled)
			if wrote := len(l.written()); wrote != n+1 {
				l.Fatalf("task %d did not start at once", n)
			}
		}
	})
}

func TestTheHigherRankWins(t *testing.T) {
	ranks := []pki.Identity{alice, overseer, orchestrator, robot}
	for i, higher := range ranks {
		for _, lower := range ranks[i+1:] {
			t.Run(higher.Name+" over "+lower.Name, func(t *testing.T) {
				inLab(t, func(l *lab) {
					l.rule(slowly)
					early := l.start(l.review(l.task("r3", lower), plan(add("r3", 3), put("r2", variant(1, 1300)))))
					l.check(l.launch(higher, plan(put("r2", variant(1, 1400)))).wait())
					l.wantError(early.wait(), icon.CodeLockLost, "preempted by "+higher.Name)
					l.wantError(l.launch(lower, plan(put("r2", variant(1, 1300)))).wait(), icon.CodeOutranked, higher.Name)
					l.wantWrites("r3+3", "r2+1", "r3-3")
					l.wantWords(l.snapshot(), "mtu 1400")
					l.check(l.launch(higher, plan(put("r2", variant(1, 1280)))).wait())
				})
			})
		}
	}
}

func TestRatesAndConcurrency(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(q icon.Question) icon.Verdict {
			if q.Point == icon.BeforeWrite {
				return icon.Verdict{Limits: []icon.Limit{{Name: "device " + q.Node, Rate: 2}}}
			}
			return icon.Verdict{Limits: []icon.Limit{{Name: "domain", Rate: 5, Tasks: 3}, {Name: "operator " + q.Task.Requester.Name, Rate: 3}}}
		})
		var jobs []*job
		for n := range 16 {
			task := l.task([]string{"r2", "r3"}[n/2%2], []pki.Identity{alice, bob}[n%2])
			jobs = append(jobs, l.start(l.review(task, plan(add(fmt.Sprint("r", n%3+1), n), add(fmt.Sprint("r", n%4+1), 100+n)))))
		}
		l.wantWords(jobs[15].waitsFor(), `"domain" allows 3 tasks`)
		for _, j := range jobs {
			l.check(j.wait())
		}
		last, open := map[string]time.Time{}, map[int]bool{}
		for _, w := range l.written() {
			var n int
			must.Get(fmt.Sscanf(w.text, "+ 192.0.2.%d", &n))
			for limit, rate := range map[string]time.Duration{"domain": 5, w.node: 2, fmt.Sprint("operator ", n%2): 3} {
				if gap := w.at.Sub(last[limit]); gap < time.Second/rate {
					l.Errorf("%s: two writes %s apart", limit, gap)
				}
				last[limit] = w.at
			}
			if open[n%100] = true; len(open) > 3 {
				l.Errorf("tasks %v overlap", open)
			}
			delete(open, n-100)
		}
	})
}

func TestFallbackModes(t *testing.T) {
	for mode, want := range map[icon.Fallback]struct{ running, queued bool }{
		icon.FailSafe: {false, false}, icon.FailHold: {true, false}, icon.FailLocal: {true, true},
	} {
		t.Run(string(mode), func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(slowly)
				l.set(func(s *icon.Settings) {
					s.Fallback, s.SupervisorTimeout, s.LocalGrace = mode, 2*time.Second, time.Minute
				})
				launch := func(steps ...icon.Step) *job {
					return l.start(l.review(l.task("r4", alice), exclusive(plan(steps...))))
				}
				finishes := func(j *job, want bool) {
					if l.Helper(); want {
						l.check(j.wait())
					} else {
						l.wantError(j.wait(), icon.CodeFallback, string(mode))
					}
					if got := strings.Contains(l.snapshot(), j.Steps[0].Changes[0].After.Text); got != want {
						l.Errorf("%s stands: %t, want %t", j.Task.ID, got, want)
					}
				}
				running := launch(add("r4", 1), add("r4", 2), add("r4", 3), add("r4", 4), add("r4", 5))
				queued := launch(add("r4", 6))
				l.setAway("r4", true)
				finishes(running, want.running)
				finishes(queued, want.queued)

				time.Sleep(time.Minute)
				l.crash("r4")
				l.restart("r4")
				if got := outcome(l.orderAt("r4", alice, icon.Inquire, onAll, icon.Partial), "r4").Status.Fallback; got != mode {
					l.Errorf("r4 reports %q", got)
				}
				finishes(launch(add("r4", 7)), false)
				l.check(l.read("r4", l.task("r4", alice)))
				l.do(l.task("r4", alice), plan(add("r4", 8)))

				l.setAway("r4", false)
				time.Sleep(time.Millisecond)
				finishes(launch(add("r4", 9)), true)
			})
		})
	}
}

// drift returns what r2 reports after a minute.
func (l *lab) drift() []icon.Drift {
	time.Sleep(time.Minute)
	return outcome(l.order(alice, icon.Inquire, onAll, icon.Completed), "r2").Status.Drift
}

func TestWhatVanishesIsPutBackOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r2", linux.Put(route(8)))
		viaR3 := linux.Route{Destination: route(1).Destination, Via: netip.MustParseAddr("10.2.0.2")}
		task := l.do(l.task("r1", alice), plan(icon.Step{Node: "r2", Action: linux.AddRoute(viaR3)}))
		l.byHand("r2", linux.Delete(viaR3))
		l.byHand("r2", linux.Delete(route(8)))
		l.byHand("r2", linux.Put(route(9)))
		if drift := l.drift(); len(drift) > 0 {
			l.Errorf("drift remains: %+v", drift)
		}
		l.wantWrites("r2+1", "r2+1")

		l.byHand("r2", linux.SetLinkUp("to-r3", false))
		if drift := l.drift(); len(drift) != 1 {
			l.Errorf("got drift %+v while the link is down", drift)
		}
		l.byHand("r2", linux.SetLinkUp("to-r3", true))
		time.Sleep(time.Minute)
		l.order(alice, icon.Undo, onTask(task.ID), icon.Completed)
		time.Sleep(time.Minute)
		l.wantWrites("r2+1", "r2+1", "r2+1", "r2-1")
		if drifted := len(l.events("r2", icon.KindDrifted)); drifted != 2 {
			l.Errorf("logged drift %d times, want 2", drifted)
		}
	})
}

func TestDriftThatIsOnlyReported(t *testing.T) {
	for reason, cause := range map[string]func(*lab){
		"someone has changed it": func(l *lab) { l.byHand("r2", linux.Put(variant(1, 1400))) },
		"only to report":         func(l *lab) { l.set(func(s *icon.Settings) { s.ReportDriftOnly = true }) },
		"paused by alice":        func(l *lab) { l.order(alice, icon.Pause, onAll, icon.Completed) },
		"locked":                 func(l *lab) { must.Get(icon.OpLock.Call(l.Context(), l.client("r2", bob), icon.LockInput{})) },
		"rule freeze": func(l *lab) {
			l.rule(func(icon.Question) icon.Verdict { return icon.Verdict{Deny: true, Rule: "freeze"} })
		},
	} {
		t.Run(reason, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.do(l.task("r1", alice), plan(add("r2", 1)))
				l.byHand("r2", linux.Delete(route(1)))
				cause(l)
				drift := l.drift()
				if !slices.ContainsFunc(drift, func(d icon.Drift) bool { return strings.Contains(d.Reason, reason) }) {
					l.Fatalf("got drift %+v", drift)
				}
				l.check(l.on("r2").gate.Disown(l.Context(), drift[0].Object))
				if drift := l.drift(); len(drift) > 0 {
					l.Errorf("got drift %+v after it was accepted", drift)
				}
				l.wantWrites("r2+1")
			})
		})
	}
}

func TestWhatALaterTaskDeletedStaysDeleted(t *testing.T) {
	inLab(t, func(l *lab) {
		l.set(func(s *icon.Settings) { s.ReconcileEvery, s.SupervisorTimeout = 24*time.Hour, 1000*time.Hour })
		time.Sleep(time.Minute)
		l.do(l.task("r1", alice), plan(add("r1", 1), add("r1", 2)))
		deletion := l.do(l.task("r1", alice), plan(icon.Step{Node: "r1", Action: linux.Delete(route(1))}))
		for _, node := range []string{"r2", "r3", "r4"} {
			l.routers[node].stop()
		}
		time.Sleep(32 * 24 * time.Hour)
		l.byHand("r1", linux.Delete(route(2))) // still intended, however old
		time.Sleep(48 * time.Hour)
		l.orderAt("r1", alice, icon.Undo, onTask(deletion.ID), icon.Partial) // forgotten
		l.wantWrites("r1+1", "r1+2", "r1-1", "r1+2")
	})
}
