package icon_test

import (
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
)

// ICON INT-1, INT-2.
func TestAnOrderForATaskCatchesUpWithANodeThatWasAway(t *testing.T) {
	for name, c := range map[string]struct {
		command icon.Command
		order   icon.Order
		gone    string // the node that keeps the order, and stops
		writes  []string
	}{
		"pause":                     {icon.Pause, onTask("task-1"), "r2", []string{"r4+1"}},
		"pause, with no supervisor": {icon.Pause, onTask("task-1"), "r1", []string{"r4+1"}},
		"kill":                      {icon.Kill, onTask("task-1"), "r2", []string{"r4+1"}},
		"undo":                      {icon.Undo, onTask("task-1"), "r2", []string{"r4+1", "r4-1"}},
		"undo of a context":         {icon.Undo, icon.Order{Target: icon.Target{Context: "move"}}, "r2", []string{"r4+1", "r4-1"}},
		"undo, with no supervisor":  {icon.Undo, onTask("task-1"), "r1", []string{"r4+1", "r4-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(unattended)
				l.set(func(s *icon.Settings) { s.QueueTimeout = time.Hour })
				task := l.task("r4", alice)
				task.Context = "move"
				held := make(chan struct{})
				l.onWrite("r4", func(_ string, after bool) error {
					if after {
						<-held
					}
					return nil
				})
				review := l.review(task, plan(add("r4", 1), add("r4", 2)))
				l.start(review, l.approval(bob, review))
				l.setAway("r4", true)
				l.orderAt("r2", alice, c.command, c.order, icon.Partial)
				time.Sleep(time.Second)
				for _, keeper := range []string{"r1", "r2"} {
					l.restart(keeper)
				}
				l.routers[c.gone].stop()
				l.setAway("r4", false)
				if c.gone == "r1" { // nobody whom r4 asks has the order, so it waits to be reminded
					time.Sleep(10 * time.Second)
				}
				close(held)
				time.Sleep(time.Minute)
				l.wantWrites(c.writes...)
			})
		})
	}
}

func TestALateUndoOfAContextSparesItsNewWork(t *testing.T) {
	inLab(t, func(l *lab) {
		add := func(n int) {
			task := l.task("r4", alice)
			task.Context = "move"
			l.do(task, plan(add("r4", n)))
		}
		add(1)
		l.setAway("r4", true)
		l.order(alice, icon.Undo, icon.Order{Target: icon.Target{Context: "move"}}, icon.Partial)
		add(2)
		l.setAway("r4", false)
		time.Sleep(time.Minute)
		l.wantWrites("r4+1", "r4+2", "r4-1")
	})
}

func TestALateUndoDoesNotCutItsNodeOff(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r2", shut("r2", "r1").Action)
		task := l.do(l.task("r1", alice), plan(add("r2", 1), icon.Step{Node: "r2", Action: linux.SetLinkUp("to-r1", true)}))
		l.byHand("r3", shut("r3", "r2").Action)
		l.setAway("r2", true)
		l.order(alice, icon.Undo, onTask(task.ID), icon.Partial)
		l.setAway("r2", false)
		time.Sleep(time.Minute)
		if writes := l.written(); len(l.routers["r2"].links()) == 0 || len(writes) != 3 {
			l.Errorf("r2 should take back the route and keep its link, and wrote %v", writes)
		}
	})
}

// ICON ARC-4. The node returns just after it has failed to reach the supervisor,
// which is down by then.
func TestACutOffNodeObeysBeforeItWritesAgain(t *testing.T) {
	inLab(t, func(l *lab) {
		l.setAway("r4", true)
		l.order(alice, icon.Kill, onAll, icon.Partial)
		l.routers["r1"].stop()
		l.onWrite("r4", func(_ string, after bool) error {
			l.setAway("r4", !after)
			return nil
		})
		review := l.review(l.task("r4", alice), plan(add("r4", 1), add("r4", 2)))
		l.wantError(l.start(review, l.approval(bob, review)).wait(), icon.CodeKilled, "killed by alice")
		l.wantWrites("r4+1")
	})
}

// ICON CTL-14. Each plan waits through the whole outage, which is r4's.
func TestFailSafeEndsPlansThatWait(t *testing.T) {
	for name, origin := range map[string]string{"of the node": "r4", "that change the node": "r2"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(slowly)
				paused := l.start(l.review(l.task(origin, alice), plan(add("r4", 1), add("r4", 2))))
				l.order(alice, icon.Pause, onTask(paused.Task.ID), icon.Completed)
				l.set(func(s *icon.Settings) { s.QueueTimeout = time.Hour })
				must.Get(icon.OpLock.Call(l.Context(), l.client("r4", bob), icon.LockInput{Scope: []string{"route 192.0.2.3/32", "route 192.0.2.4/32"}}))
				queued := l.start(l.review(l.task("r4", alice), plan(add("r4", 3))))
				review := l.review(l.task("r4", alice), plan(add("r4", 4)))
				approved := l.start(review, l.approval(alice, review))

				l.setAway("r4", true)
				time.Sleep(icon.DefaultSettings().SupervisorTimeout + 5*time.Second)
				if !queued.ended() || approved.ended() {
					l.Errorf("as the mode starts, the unattended plan has ended: %t, and the approved one: %t", queued.ended(), approved.ended())
				}
				l.setAway("r4", false)
				time.Sleep(time.Minute)
				must.Get(icon.OpUnlock.Call(l.Context(), l.client("r4", bob), icon.UnlockInput{}))
				l.check(approved.wait())
				if origin != "r4" {
					l.restart("r4")
				}
				l.order(alice, icon.Resume, onTask(paused.Task.ID), icon.Completed)
				l.wantError(paused.wait(), icon.CodeFallback, "fail-safe")
				l.wantError(queued.wait(), icon.CodeFallback, "fail-safe")
				l.wantWrites("r4+1", "r4+4", "r4-1")
			})
		})
	}
}

// ICON INT-4. The task's node returns between two steps, and before it is reminded.
func TestALateCorrectionComesBeforeTheNextWrite(t *testing.T) {
	for _, node := range []string{"r4", "r3"} {
		t.Run("on "+node, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(unattended)
				held := make(chan struct{})
				l.onWrite("r4", func(string, bool) error {
					<-held
					return nil
				})
				review := l.review(l.task("r4", alice), plan(add("r4", 1), add(node, 2)))
				j := l.start(review, l.approval(bob, review))
				l.on("r4").engine.onCorrect = func() {
					time.Sleep(time.Second)
					j.cancel(icon.ErrCancelled)
					<-j.done
				}
				l.setAway("r4", true)
				order := onTask(j.Task.ID)
				order.Correction.Goal = "something else"
				l.orderAt("r2", alice, icon.Correct, order, icon.Partial)
				time.Sleep(time.Second)
				l.setAway("r4", false)
				close(held)
				<-j.done
				l.wantWrites("r4+1", "r4-1")
			})
		})
	}
}
