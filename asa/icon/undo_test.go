package icon_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestUndoOfAStepLeavesTheTaskRunning(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		afterSteps(3)
		order := onTask(j.Task.ID)
		order.Steps = []string{"s2"}
		l.order(alice, icon.Undo, order, icon.Completed)
		l.check(j.wait())
		time.Sleep(time.Minute)
		l.wantWrites("r1+1", "r2+2", "r3+3", "r2-2", "r4+4")
	})
}

func TestUndoOfAContextKeepsOtherWork(t *testing.T) {
	inLab(t, func(l *lab) {
		in := func(context, origin string) icon.Task {
			time.Sleep(time.Second)
			task := l.task(origin, alice)
			task.Context = context
			return task
		}
		l.do(in("incident", "r1"), plan(add("r2", 1), add("r4", 2)))
		l.do(in("other", "r1"), plan(add("r2", 9)))
		l.do(in("incident", "r3"), plan(put("r2", variant(1, 1400)), add("r3", 3)))
		l.do(in("incident", "r4"), plan(add("r1", 4)))
		l.order(alice, icon.Undo, icon.Order{Target: icon.Target{Context: "incident"}}, icon.Completed)
		l.do(in("incident", "r1"), plan(add("r1", 5))) // the context is still open for new work
		l.wantWrites("r2+1", "r4+2", "r2+9", "r2+1", "r3+3", "r1+4", "r1-4", "r3-3", "r2+1", "r4-2", "r2-1", "r1+5")
	})
}

func TestUndoLeavesWhatOthersChangedSince(t *testing.T) {
	inLab(t, func(l *lab) {
		first := l.do(l.task("r1", alice), plan(add("r2", 1), add("r2", 2), add("r2", 3)))
		second := l.do(l.task("r1", bob), plan(add("r2", 4), put("r2", variant(2, 1400))))
		l.byHand("r2", linux.Put(variant(3, 1300)))
		r2 := outcome(l.order(alice, icon.Undo, onTask(first.ID), icon.Partial), "r2")
		if len(r2.Reversals) != 3 {
			l.Fatalf("got %+v, want three steps", r2.Reversals)
		}
		l.wantWords(r2.Reversals[0].Left[0].Reason, "conflict: someone else")
		l.wantWords(r2.Reversals[1].Left[0].Reason, "conflict: task "+second.ID)
		l.wantWrites("r2+1", "r2+2", "r2+3", "r2+4", "r2+2", "r2-1")

		// Once the conflicts are gone, the rest can be undone.
		l.order(alice, icon.Undo, onTask(second.ID), icon.Completed)
		l.byHand("r2", linux.Delete(variant(3, 1300)))
		l.order(alice, icon.Undo, onTask(first.ID), icon.Completed)
		l.wantWrites("r2+1", "r2+2", "r2+3", "r2+4", "r2+2", "r2-1", "r2+2", "r2-4", "r2-2")
	})
}

func TestUndoLeavesAnEqualObjectThatALaterTaskMade(t *testing.T) {
	inLab(t, func(l *lab) {
		first := l.do(l.task("r1", alice), plan(add("r2", 1)))
		l.do(l.task("r1", bob), plan(icon.Step{Node: "r2", Action: linux.Delete(route(1))}, add("r2", 1)))
		l.order(alice, icon.Undo, onTask(first.ID), icon.Partial)
		l.wantWrites("r2+1", "r2-1", "r2+1")
	})
}

func TestUndoOfAShutdownBringsBackWhatTheKernelDropped(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r2", linux.AddAddress("to-r1", netip.MustParsePrefix("2001:db8::2/64")))
		l.byHand("r2", linux.AddRoute(linux.Route{Destination: route(7).Destination, Via: netip.MustParseAddr("10.1.0.1")}))
		before := l.snapshot()
		task := l.do(l.task("r1", alice), plan(shut("r2", "r1")))
		l.order(alice, icon.Undo, onTask(task.ID), icon.Completed)
		l.wantSnapshot(before)
	})
}

func TestAnUndoDoesNotShutTheOnlyWayToANode(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r2", shut("r2", "r1").Action)
		task := l.do(l.task("r1", alice), plan(icon.Step{Node: "r2", Action: linux.SetLinkUp("to-r1", true)}))
		l.byHand("r3", shut("r3", "r2").Action)
		before := l.snapshot()
		l.wantWords(outcome(l.order(alice, icon.Undo, onTask(task.ID), icon.Partial), "r2").Reason, "would cut r2 off")
		l.wantSnapshot(before)

		l.byHand("r3", linux.SetLinkUp("to-r2", true))
		l.order(alice, icon.Undo, onTask(task.ID), icon.Completed)
		if links := l.routers["r2"].links(); len(links) != 1 || links[0].Neighbour != "r3" {
			l.Errorf("r2 has the links %v, want only the one to r3", links)
		}
	})
}

func TestAnUndoThatADeviceRefusesIsPartial(t *testing.T) {
	inLab(t, func(l *lab) {
		task := l.do(l.task("r1", alice), plan(add("r2", 2), add("r3", 3)))
		l.onWrite("r3", func(string, bool) error { return errors.New("read-only") })
		l.wantWords(outcome(l.order(alice, icon.Undo, onTask(task.ID), icon.Partial), "r3").Reason, "read-only")
		l.onWrite("r3", nil)
		l.order(alice, icon.Undo, onTask(task.ID), icon.Completed)
		l.wantWrites("r2+2", "r3+3", "r2-2", "r3-3")
	})
}

func TestUndoNeedsNoLeaveAndNoBystander(t *testing.T) {
	inLab(t, func(l *lab) {
		task := l.do(l.task("r2", alice), plan(add("r3", 3)))
		l.order(bob, icon.Kill, onAll, icon.Completed)
		l.rule(func(icon.Question) icon.Verdict { return icon.Verdict{Deny: true} })
		l.crash("r1")
		time.Sleep(time.Minute)
		l.orderAt("r4", overseer, icon.Undo, onTask(task.ID), icon.Partial) // a person's stop holds a lower rank back
		l.wantWrites("r3+3")
		began := time.Now()
		l.orderAt("r4", alice, icon.Undo, onTask(task.ID), icon.Completed)
		l.wantWrites("r3+3", "r3-3")
		if took := time.Since(began); took > 0 {
			l.Errorf("the undo waited %s for a node that had no part in the task", took)
		}
	})
}

func TestOrdersAreRefusedWithAReason(t *testing.T) {
	inLab(t, func(l *lab) {
		task := l.do(l.task("r1", alice), plan(add("r2", 2)))
		proposer, tenant := pki.Identity{Name: "carol", Kind: pki.Person, Roles: []pki.Role{pki.Propose}}, identity("dave", pki.Person)
		tenant.Tenant = "acme"
		for _, c := range []struct {
			by      pki.Identity
			command icon.Command
			order   icon.Order
			want    rpc.Type
		}{
			{proposer, icon.Undo, onTask(task.ID), rpc.Forbidden},
			{tenant, icon.Undo, onTask(task.ID), rpc.NotFound},
			{alice, icon.Undo, onTask("task-99"), rpc.NotFound},
			{alice, icon.Undo, icon.Order{Target: icon.Target{Context: "none"}}, rpc.NotFound},
			{alice, icon.Undo, icon.Order{Target: icon.Target{Task: task.ID}, Steps: []string{"s1", "s9"}}, rpc.NotFound},
			{alice, icon.Kill, icon.Order{Target: icon.Target{Agent: "r9"}}, rpc.NotFound},
			{alice, icon.Undo, onAll, rpc.InvalidRequest},
			{alice, icon.Pause, icon.Order{}, rpc.InvalidRequest},
			{alice, icon.Pause, icon.Order{Target: icon.Target{All: true, Task: task.ID}}, rpc.InvalidRequest},
			{alice, icon.Correct, onTask(task.ID), rpc.InvalidRequest},
		} {
			if _, err := c.command.Send(l.Context(), l.client("r3", c.by), c.order); !rpc.Is(err, c.want) {
				l.Errorf("%s %+v by %s: got %v, want %s", c.command, c.order, c.by.Name, err, c.want)
			}
		}
		l.wantWrites("r2+2")
	})
}

func TestCancelInEachState(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		cancel := func(j *job) {
			order := onTask(j.Task.ID)
			order.Rollback = true
			l.order(alice, icon.Kill, order, icon.Completed)
		}
		must.Get(icon.OpLock.Call(l.Context(), l.client("r4", bob), icon.LockInput{Seconds: 5}))
		queued := l.launch(alice, fourSteps())
		cancel(queued)
		time.Sleep(10 * time.Second)
		l.wantError(queued.wait(), icon.CodeKilled)
		l.wantWrites()

		executing := l.launch(alice, fourSteps())
		afterSteps(2)
		executing.cancel(icon.ErrCancelled)
		if err := executing.wait(); !errors.Is(err, icon.ErrCancelled) {
			l.Errorf("got %v, want it cancelled", err)
		}
		l.wantWrites("r1+1", "r2+2", "r2-2", "r1-1")

		completed := l.launch(alice, plan(add("r3", 3), add("r4", 4)))
		l.check(completed.wait())
		cancel(completed)
		l.wantWrites("r1+1", "r2+2", "r2-2", "r1-1", "r3+3", "r4+4", "r4-4", "r3-3")
		if logged := len(l.events("r1", icon.KindOrderReported)); logged != 2 {
			l.Errorf("logged %d results, want 2", logged)
		}
	})
}

// The cancel starts at each write in turn, and races the rest of the plan.
func TestCancelRacingCompletionIsAllOrNothing(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		before := l.snapshot()
		for i := range 40 {
			review := l.review(l.task("r1", alice), fourSteps())
			node, killed := review.Task.Nodes[i%4], make(chan error, 1)
			order, client := onTask(review.Task.ID), l.client(review.Task.Nodes[i/4%4], alice)
			order.Rollback = true
			l.onWrite(node, func(_ string, after bool) error {
				if after == (i/16%2 == 0) {
					l.onWrite(node, nil)
					go func() {
						_, err := icon.Kill.Send(l.Context(), client, order)
						killed <- err
					}()
				}
				return nil
			})
			j := l.start(review)
			l.check(<-killed)
			applied := len(l.written())
			l.wantSnapshot(before)
			if err := j.wait(); err != nil {
				l.wantError(err, icon.CodeKilled)
			}
			if time.Sleep(time.Second); len(l.written()) != applied {
				l.Fatalf("wrote %v after the kill was applied", l.written()[applied:])
			}
		}
	})
}
