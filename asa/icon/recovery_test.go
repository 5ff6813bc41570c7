package icon_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

func TestAChangeThatCutsANodeOffRevertsByItself(t *testing.T) {
	for name, c := range map[string]struct {
		origin string
		step   icon.Step
	}{
		"the node that is changed": {"r1", shut("r4", "r3")},
		"its neighbour":            {"r1", shut("r3", "r4")},
		"the node that asks":       {"r4", shut("r4", "r3")},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				before := l.snapshot()
				review := l.review(l.task(c.origin, alice), plan(add("r2", 2), c.step))
				l.wantError(l.start(review, l.approval(alice, review), l.approval(bob, review)).wait(), icon.CodeFailed, "nothing of the plan remains")
				l.wantSnapshot(before)
				if w := l.written(); len(w) != 4 || w[2].at.Sub(w[1].at) > 30*time.Second {
					l.Errorf("wrote %v, want the link back within 30s and then the route gone", w)
				}
			})
		})
	}
}

func TestALeaseOutlivesACrashAndNeedsNoOtherNode(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		before := l.snapshot()
		l.launch(alice, plan(shut("r4", "r3")))
		l.crash("r1")
		time.Sleep(10 * time.Second)
		l.crash("r4")
		l.restart("r4")
		time.Sleep(20*time.Second + time.Millisecond)
		l.wantSnapshot(before)
	})
}

func TestShuttingDownRevertsAChangeThatCutTheNodeOff(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		before := l.snapshot()
		l.launch(alice, plan(shut("r4", "r3")))
		l.routers["r4"].stop()
		l.wantSnapshot(before)
	})
}

func TestACommittedChangeStays(t *testing.T) {
	inLab(t, func(l *lab) {
		l.do(l.task("r1", alice), plan(shut("r2", "r1")))
		l.crash("r1")
		time.Sleep(5 * time.Minute)
		if w := l.written(); len(w) != 1 {
			l.Errorf("wrote %v, want only the shutdown", w)
		}
	})
}

// crashAt crashes victim when node is about to make, or has just made, a write.
func (l *lab) crashAt(node, write string, after bool, victim string) {
	l.onWrite(node, func(text string, now bool) error {
		if strings.HasPrefix(text, write) && now == after {
			l.onWrite(node, nil)
			l.crash(victim)
		}
		return nil
	})
}

func TestNoStepIsAppliedTwiceAfterACrash(t *testing.T) {
	for name, c := range map[string]struct {
		node   string
		after  bool
		victim string
	}{
		"the gate before its write":             {"r2", false, "r2"},
		"the gate after its write":              {"r2", true, "r2"},
		"the coordinator during a remote write": {"r2", true, "r1"},
		"the coordinator before its own write":  {"r1", false, "r1"},
		"the coordinator after its own write":   {"r1", true, "r1"},
		"a gate that is prepared and waits":     {"r1", true, "r3"},
		"the coordinator during the last write": {"r4", true, "r1"},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				review := l.review(l.task("r1", alice), fourSteps())
				l.crashAt(c.node, "+", c.after, c.victim)
				j := l.start(review, l.approval(alice, review))
				time.Sleep(time.Second)
				if l.restart(c.victim); c.victim == "r1" {
					j = l.start(review, j.approvals...)
				}
				l.check(j.wait())
				time.Sleep(time.Minute)
				l.wantWrites("r1+1", "r2+2", "r3+3", "r4+4")
			})
		})
	}
}

func TestACoordinatorThatReturnsAfterTheLeaseUndoesTheRest(t *testing.T) {
	inLab(t, func(l *lab) {
		review := l.review(l.task("r1", alice), fourSteps())
		l.crashAt("r3", "+", true, "r1")
		j := l.start(review, l.approval(alice, review))
		time.Sleep(31 * time.Second)
		l.wantWrites("r1+1", "r2+2", "r3+3", "r3-3")
		l.restart("r1")
		l.wantError(l.start(review, j.approvals...).wait(), icon.CodeFailed, "lease")
		l.wantWrites("r1+1", "r2+2", "r3+3", "r3-3", "r2-2", "r1-1")
	})
}

func TestAnUndoThatACrashInterruptsIsFinished(t *testing.T) {
	inLab(t, func(l *lab) {
		before := l.snapshot()
		task := l.do(l.task("r1", alice), plan(add("r2", 1), add("r2", 2)))
		l.crashAt("r2", "-", true, "r2")
		l.order(alice, icon.Undo, onTask(task.ID), icon.Partial)
		l.restart("r2")
		time.Sleep(time.Minute)
		l.wantWrites("r2+1", "r2+2", "r2-2", "r2-1")
		l.wantSnapshot(before)
	})
}

func TestAStepThatTheDeviceRefusesUndoesThePlan(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		l.onWrite("r3", func(string, bool) error { return errors.New("table full") })
		l.wantError(l.launch(alice, fourSteps()).wait(), icon.CodeFailed, "step s3 on r3", "table full")
		l.wantWrites("r1+1", "r2+2", "r2-2", "r1-1")
	})
}

func TestNothingIsWrittenWithoutAJournalButStoppingWorks(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, plan(add("r1", 1), add("r2", 2)))
		afterSteps(1)
		l.check(l.on("r2").db.Migrate("full-disk", `
			CREATE TRIGGER no_steps BEFORE INSERT ON icon_steps BEGIN SELECT RAISE(FAIL, 'disk full'); END;
			CREATE TRIGGER no_events BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'disk full'); END`))
		l.wantError(j.wait(), "", "cannot journal")
		l.wantWrites("r1+1", "r1-1")
		l.orderAt("r2", alice, icon.Kill, onAll, icon.Completed)
	})
}

func TestAStopOnAFullDiskOutlivesACrash(t *testing.T) {
	inLab(t, func(l *lab) {
		const full = `CREATE TRIGGER no_orders BEFORE INSERT ON icon_orders BEGIN SELECT RAISE(FAIL, 'disk full'); END`
		l.setAway("r2", true) // so that no other node can remind it
		l.check(l.on("r2").db.Migrate("full-disk", full))
		client := l.client("r2", alice)
		note := func(c icon.Command, target icon.Target) string {
			return outcome(must.Get(c.Send(l.Context(), client, icon.Order{Target: target, TimeoutSeconds: 1})), "r2").Reason
		}
		kept := 0
		for kept < 1000 && note(icon.Pause, icon.Target{Agent: "r2"}) == "" {
			kept++
		}
		l.wantWords(note(icon.Pause, icon.Target{Agent: "r2"}), "a restart would lose it")
		if got := note(icon.Kill, onAll.Target); got != "" || kept < 50 {
			l.Errorf("after %d other stops, that of the domain is %q", kept, got)
		}
		wantKilled := func() {
			l.Helper()
			l.crash("r2")
			l.restart("r2")
			l.wantError(l.on("r2").Admit(l.task("r2", robot), a2u.Words("go on")), icon.CodeKilled)
			if holds := l.on("r2").gate.Holds(alice); len(holds) != kept+1 {
				l.Errorf("%d stops are in force, want %d", len(holds), kept+1)
			}
		}
		wantKilled()

		l.check(l.on("r2").db.Migrate("full-disk", full, `DROP TRIGGER no_orders`))
		time.Sleep(time.Minute)
		wantKilled()
		time.Sleep(time.Minute)
		if logged := len(l.events("r2", icon.KindOrderAccepted)); logged != kept+1 {
			l.Errorf("%d stops are in the log, want each of %d once", logged, kept+1)
		}
	})
}

func TestAnOrderThatHasLeftMemoryStillCounts(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		killed := l.do(l.task("r1", alice), plan(add("r2", 1)))
		l.order(alice, icon.Kill, onTask(killed.ID), icon.Completed)
		undone := l.task("r1", alice)
		undone.Context = "job"
		l.do(undone, plan(add("r2", 2)))
		undo := icon.Order{ID: "once", Target: icon.Target{Context: "job"}}
		l.order(alice, icon.Undo, undo, icon.Completed)
		rest := func() {
			l.Helper()
			if time.Sleep(2 * time.Minute); l.on("r2").gate.ModeOf(killed) != icon.Running {
				l.Fatal("a spent order is still in memory")
			}
		}

		rest()
		later := l.task("r1", alice)
		later.Context = "job"
		l.do(later, plan(add("r2", 3)))
		rest()
		l.order(alice, icon.Undo, undo, icon.Completed) // a repeat, which spares the later task

		l.restart("r2")
		delegate := l.task("r3", alice)
		delegate.Ancestors = []string{killed.ID}
		l.wantError(l.start(l.review(delegate, plan(add("r2", 4)))).wait(), icon.CodeKilled)
		rest()
		l.wantWords(outcome(l.order(orchestrator, icon.Undo, onTask(killed.ID), icon.Partial), "r2").Reason, "killed by alice")
		rest()
		l.byHand("r2", linux.Delete(route(1)))
		time.Sleep(time.Minute) // in which nothing is put back
		l.wantWrites("r2+1", "r2+2", "r2-2", "r2+3")
	})
}
