package icon_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/yang/yangtest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestModuleMatchesTheTypes(t *testing.T) { yangtest.Check(t, policy.Module()) }

func onAgent(name string) icon.Order { return icon.Order{Target: icon.Target{Agent: name}} }

func (l *lab) read(node string, t icon.Task) error {
	ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
	defer cancel()
	_, err := l.on(node).gate.Read(ctx, t, linux.ReadInterfaces().Action)
	return err
}

func TestAPauseKeepsStateAcrossRestarts(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		afterSteps(2)
		r1 := outcome(l.orderAt("r4", alice, icon.Pause, onTask(j.Task.ID), icon.Completed), "r1")
		if !r1.Accepted || r1.Before != icon.Running || r1.After != icon.Paused || r1.Tasks[0].ID != j.Task.ID {
			l.Errorf("got %+v, want the task to go from running to paused", r1)
		}
		time.Sleep(5 * time.Minute)
		l.wantWords(j.waitsFor(), "paused by alice")
		for _, node := range []string{"r1", "r3"} {
			l.crash(node)
			l.restart(node)
		}
		j = l.start(j.Review)
		time.Sleep(5 * time.Minute)
		l.wantWrites("r1+1", "r2+2")

		l.wantWords(outcome(l.order(orchestrator, icon.Resume, onTask(j.Task.ID), icon.Failed), "r1").Reason, "paused by alice")
		l.order(bob, icon.Resume, onTask(j.Task.ID), icon.Completed)
		l.check(j.wait())
		l.wantWrites("r1+1", "r2+2", "r3+3", "r4+4")
	})
}

func TestKillEndsOneAgentAndNotAnother(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		t.Run(map[bool]string{false: "keeping its steps", true: "with rollback"}[rollback], func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(slowly)
				earlier := l.launch(alice, plan(add("r1", 7)))
				l.check(earlier.wait())
				a := l.launch(alice, fourSteps())
				afterSteps(2)
				b := l.start(l.review(l.task("r2", alice), plan(add("r3", 8), add("r3", 9))))
				order := onAgent("agent@r1")
				order.Rollback = rollback
				l.orderAt("r3", alice, icon.Kill, order, icon.Completed)
				l.wantError(a.wait(), icon.CodeKilled, "killed by alice")
				l.check(b.wait())
				time.Sleep(time.Minute)
				if rollback {
					l.wantWrites("r1+7", "r1+1", "r2+2", "r3+8", "r2-2", "r1-1", "r3+9")
				} else {
					l.wantWrites("r1+7", "r1+1", "r2+2", "r3+8", "r3+9")
				}
				l.wantError(l.on("r1").Admit(l.task("r1", alice), a2u.Words("more")), icon.CodeKilled)
				l.order(alice, icon.Resume, onAgent("r1"), icon.Completed)
				l.check(l.launch(alice, plan(add("r4", 4))).wait())
			})
		})
	}
}

func TestAppliedWaitsForTheWriteUnderWay(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		l.onWrite("r2", func(_ string, after bool) error {
			if !after {
				time.Sleep(2 * time.Second)
			}
			return nil
		})
		j := l.launch(alice, fourSteps())
		order := onTask(j.Task.ID)
		order.ID, order.TimeoutSeconds = "first", 1
		if r2 := outcome(l.order(alice, icon.Kill, order, icon.Partial), "r2"); r2.Result != icon.Unknown {
			l.Errorf("got %+v, want unknown while r2 is writing", r2)
		}
		order.TimeoutSeconds = 5
		l.order(alice, icon.Kill, order, icon.Completed)
		l.wantWrites("r1+1", "r2+2")
		time.Sleep(time.Minute) // nor does a lease run out later
		l.wantWrites("r1+1", "r2+2")
	})
}

func TestKillDoesNotKeepAStepThatCutANodeOff(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		before := l.snapshot()
		j := l.launch(alice, plan(shut("r3", "r4")))
		l.order(alice, icon.Kill, onTask(j.Task.ID), icon.Completed)
		l.wantSnapshot(before)
	})
}

func TestAStopDoesNotWaitForABusyDatabase(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		afterSteps(1)
		busy := make(chan error, 1)
		go func() {
			busy <- l.on("r2").db.Write(l.Context(), func(*store.Tx) error {
				time.Sleep(time.Minute)
				return nil
			})
		}()
		time.Sleep(time.Second) // the second step is now waiting for r2's journal
		began := time.Now()
		l.order(alice, icon.Kill, onAll, icon.Completed)
		if took := time.Since(began); took > 250*time.Millisecond {
			l.Errorf("the stop took %s", took)
		}
		l.check(<-busy)
		l.wantError(j.wait(), icon.CodeKilled)
		time.Sleep(time.Minute)
		l.wantWrites("r1+1")
	})
}

func TestStopAndUndoFollowDelegatedWork(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		parent, child := l.task("r1", alice), l.task("r2", alice)
		child.Ancestors, child.Delegators = []string{parent.ID}, []string{parent.Agent.Name}
		l.check(l.on("r1").gate.Delegate(l.Context(), parent, "r2"))
		j := l.start(l.review(child, plan(add("r4", 1), add("r4", 2), add("r4", 3))))
		afterSteps(1)
		l.order(alice, icon.Pause, onAgent("r1"), icon.Completed)
		time.Sleep(time.Minute)

		l.setAway("r4", true)
		order := onTask(parent.ID)
		order.ID, order.Rollback = "once", true
		if r4 := outcome(l.order(alice, icon.Kill, order, icon.Partial), "r4"); r4.Result != icon.Unknown || r4.Accepted {
			l.Errorf("got %+v, want unknown for the node out of reach", r4)
		}
		l.setAway("r4", false)
		l.order(alice, icon.Kill, order, icon.Completed)
		l.order(alice, icon.Kill, order, icon.Completed)
		l.wantError(j.wait(), icon.CodeKilled)
		l.wantWrites("r4+1", "r4-1")
		if accepted := len(l.events("r4", icon.KindOrderAccepted)); accepted != 2 {
			l.Errorf("r4 accepted %d orders, want the pause and one kill", accepted)
		}
		if _, err := icon.Pause.Send(l.Context(), l.client("r1", alice), icon.Order{ID: "once", Target: onAll.Target}); !rpc.Is(err, rpc.Conflict) {
			l.Errorf("reusing an id gave %v", err)
		}
		l.check(l.read("r4", l.task("r4", orchestrator)))
	})
}

func TestAnOrderFindsTheParentFromADelegatesNode(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		parent, child := l.launch(alice, plan(add("r1", 1), add("r1", 2))), l.task("r2", alice)
		child.Ancestors = []string{parent.Task.ID}
		l.check(l.on("r1").gate.Delegate(l.Context(), parent.Task, "r2"))
		delegate := l.start(l.review(child, plan(add("r4", 3), add("r4", 4))))
		l.orderAt("r4", alice, icon.Kill, onTask(parent.Task.ID), icon.Completed)
		l.wantError(parent.wait(), icon.CodeKilled)
		l.wantError(delegate.wait(), icon.CodeKilled)
		l.wantWrites("r1+1", "r4+3")
	})
}

func TestIsolationCutsAnAgentOffButLeavesItAlive(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		afterSteps(1)
		l.order(alice, icon.Isolate, onAgent("r1"), icon.Completed)
		l.wantError(l.read("r1", j.Task), icon.CodeIsolated)
		l.wantError(l.on("r1").gate.Consult(l.Context(), j.Task), icon.CodeIsolated)
		l.check(l.read("r2", l.task("r2", alice)))
		time.Sleep(5 * time.Minute)
		l.wantWrites("r1+1")

		r1 := outcome(l.orderAt("r2", pki.Identity{Name: "noc", Kind: pki.System, Roles: []pki.Role{pki.ReadOnly}}, icon.Inquire, onAll, icon.Completed), "r1")
		if len(r1.Tasks) != 1 || r1.Tasks[0].After != icon.Isolated || len(r1.Status.Holds) != 1 {
			l.Errorf("the report is %+v", r1)
		}
		l.order(alice, icon.Resume, onAgent("r1"), icon.Completed)
		l.check(j.wait())
	})
}

func TestAPausedReadGoesOnAtResume(t *testing.T) {
	inLab(t, func(l *lab) {
		l.order(alice, icon.Pause, onAgent("r1"), icon.Completed)
		read := make(chan error, 1)
		go func() { read <- l.read("r1", l.task("r1", alice)) }()
		if time.Sleep(time.Second); len(read) > 0 {
			l.Fatal("a paused agent read")
		}
		l.order(alice, icon.Resume, onAgent("r1"), icon.Completed)
		l.check(<-read)
	})
}

func TestADomainStopReachesNodesThatWereAway(t *testing.T) {
	inLab(t, func(l *lab) {
		review := l.review(l.task("r4", alice), plan(add("r4", 4)))
		l.setAway("r4", true)
		report := l.orderAt("r2", overseer, icon.Kill, onAll, icon.Partial)
		if outcome(report, "r4").Result != icon.Unknown || outcome(report, "r3").After != icon.Killed {
			l.Errorf("got %+v", report)
		}
		for _, node := range []string{"r1", "r2", "r3"} {
			l.crash(node)
			l.restart(node)
		}
		l.setAway("r4", false)
		l.wantError(l.start(review, l.approval(alice, review)).wait(), icon.CodeKilled, "overseer")
		l.wantWrites()

		// A person can still look, and nobody else can lift it.
		time.Sleep(time.Second)
		l.check(l.on("r2").Admit(l.task("r2", alice), a2u.Words("show routes")))
		l.check(l.read("r2", l.task("r2", alice)))
		l.wantError(l.on("r2").Admit(l.task("r2", orchestrator), a2u.Words("show routes")), icon.CodeKilled)
		_, err := l.tryReview(l.task("r2", alice), plan(add("r2", 2)))
		l.wantError(err, icon.CodeKilled)
		if _, err := icon.Resume.Send(l.Context(), l.client("r1", overseer), onAll); !rpc.Is(err, rpc.Forbidden) {
			l.Errorf("a supervisor agent's resume gave %v", err)
		}

		// A node that misses the resume does not bring the stop back.
		l.setAway("r4", true)
		l.order(alice, icon.Resume, onAll, icon.Partial)
		l.setAway("r4", false)
		time.Sleep(15 * time.Second)
		l.do(l.task("r4", alice), plan(add("r1", 1), add("r4", 4)))
	})
}

func TestAStopGivenWithoutTheSupervisorSpreadsLater(t *testing.T) {
	inLab(t, func(l *lab) {
		l.setAway("r4", true)
		l.orderAt("r4", alice, icon.Kill, onAll, icon.Partial)
		l.setAway("r4", false)
		time.Sleep(25 * time.Second)
		_, err := l.tryReview(l.task("r2", alice), plan(add("r2", 2)))
		l.wantError(err, icon.CodeKilled)
	})
}

func TestASupervisorThatWasDownObeysBeforeItWrites(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, plan(add("r1", 1), add("r1", 2)))
		l.crash("r1")
		l.orderAt("r3", alice, icon.Kill, onAll, icon.Partial)
		l.restart("r1")
		l.wantError(l.start(j.Review).wait(), icon.CodeKilled)
		l.wantWrites("r1+1")
	})
}

// The running task made one plan and delegated another, both an hour ago.
func TestAWideRollbackTakesAllThatItsTasksDid(t *testing.T) {
	for _, target := range []icon.Target{{All: true}, {Agent: "r2"}, {Touching: "r3"}} {
		t.Run(target.String(), func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(slowly)
				l.do(l.task("r2", alice), plan(add("r3", 9)))
				task := l.do(l.task("r2", alice), plan(add("r1", 1)))
				time.Sleep(time.Second)
				child := l.task("r4", alice)
				child.Ancestors, child.Delegators = []string{task.ID}, []string{task.Agent.Name}
				l.do(child, plan(add("r4", 2)))
				time.Sleep(time.Hour)
				l.start(l.review(task, plan(add("r3", 3), add("r3", 4))))
				l.order(alice, icon.Kill, icon.Order{Target: target, Rollback: true}, icon.Completed)
				l.wantWrites("r3+9", "r1+1", "r4+2", "r3+3", "r3-3", "r4-2", "r1-1")
			})
		})
	}
}

func TestARollbackCatchesUpWithANodeThatWasAway(t *testing.T) {
	for name, origin := range map[string]string{"that runs the task": "r4", "that the task changed": "r2"} {
		t.Run(name, func(t *testing.T) {
			inLab(t, func(l *lab) {
				l.rule(slowly)
				l.check(l.launch(alice, plan(add("r4", 9))).wait())
				before := l.snapshot()
				j := l.start(l.review(l.task(origin, alice), plan(add("r4", 1), add("r3", 2), add("r4", 3))))
				afterSteps(2)
				l.order(alice, icon.Pause, onTask(j.Task.ID), icon.Completed)
				l.setAway("r4", true)
				order := onAll
				order.Rollback = true
				l.order(alice, icon.Kill, order, icon.Partial)
				l.setAway("r4", false)
				time.Sleep(time.Minute)
				l.wantError(j.wait(), icon.CodeKilled)
				l.wantWrites("r4+9", "r4+1", "r3+2", "r3-2", "r4-1")
				l.wantSnapshot(before)
			})
		})
	}
}

// The pause is given where nothing is known of the task, so it goes to every node.
func TestAResumeLeavesNoPauseOnNodesThatHadNoPartYet(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		first := l.launch(alice, plan(add("r1", 1), add("r1", 2)))
		l.setAway("r1", true)
		l.orderAt("r3", alice, icon.Pause, onTask(first.Task.ID), icon.Partial)
		l.setAway("r1", false)
		l.order(alice, icon.Resume, onTask(first.Task.ID), icon.Completed)
		for _, node := range l.order(alice, icon.Inquire, onAll, icon.Completed).Nodes {
			if len(node.Status.Holds) > 0 {
				l.Fatalf("%s still reports %q", node.Node, node.Status.Holds)
			}
		}
		l.check(first.wait())
		l.check(l.start(l.review(first.Task, plan(add("r2", 3)))).wait())
		l.wantWrites("r1+1", "r1+2", "r2+3")
	})
}

func TestAStopRightAfterAResumeHolds(t *testing.T) {
	inLab(t, func(l *lab) {
		l.order(alice, icon.Resume, onAll, icon.Completed)
		l.order(bob, icon.Kill, onAll, icon.Completed) // by Bob's clock, no later than the resume
		_, err := l.tryReview(l.task("r2", alice), plan(add("r2", 2)))
		l.wantError(err, icon.CodeKilled)
	})
}

func TestATenantStopsOnlyItsOwnWork(t *testing.T) {
	inLab(t, func(l *lab) {
		dave := identity("dave", pki.Person)
		dave.Tenant = "acme"
		l.order(dave, icon.Kill, onAll, icon.Completed)
		acme := l.task("r1", dave)
		acme.Tenant = "acme"
		_, err := l.tryReview(acme, plan(add("r2", 1)))
		l.wantError(err, icon.CodeKilled)
		l.do(l.task("r1", alice), plan(add("r2", 2)))
	})
}

func TestANodeOrdersOnlyItselfUnlessItSupervises(t *testing.T) {
	inLab(t, func(l *lab) {
		own := must.Get(l.on("r2").React(l.Context(), icon.Pause, onAgent("r2")))
		if !outcome(own, "r2").Applied || outcome(own, "r3").Result != icon.Failed {
			l.Errorf("got %+v, want only r2 to obey", own)
		}
		if report := must.Get(l.on("r1").React(l.Context(), icon.Kill, onAgent("r3"))); !report.Applied {
			l.Errorf("got %+v, want all to obey the supervisor", report)
		}
		if _, err := l.on("r1").React(l.Context(), icon.Resume, onAgent("r3")); !rpc.Is(err, rpc.Forbidden) {
			l.Errorf("a node's resume gave %v", err)
		}
	})
}

func TestACorrectionReachesItsTaskOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		order := onTask(j.Task.ID)
		order.ID, order.Correction.Constraint = "c1", "avoiding r2"
		l.orderAt("r3", alice, icon.Correct, order, icon.Completed)
		l.orderAt("r3", alice, icon.Correct, order, icon.Completed)
		if got := l.on("r1").engine.corrections; len(got) != 1 || got[0].Constraint != "avoiding r2" {
			l.Errorf("the engine got %+v", got)
		}
	})
}

func TestPlainWords(t *testing.T) {
	inLab(t, func(l *lab) {
		client := l.client("r1", alice)
		hear := func(text string) icon.Interpretation {
			return must.Get(icon.OpInterpret.Call(l.Context(), client, icon.Utterance{Text: text}))
		}
		for text, want := range map[string]icon.Interpretation{
			"STOP EVERYTHING!":                       {Command: icon.Kill, Order: onAll},
			"please  isolate the agent on R2, now.":  {Command: icon.Isolate, Order: onAgent("r2")},
			"kill r2's agent and roll back":          {Command: icon.Kill, Order: icon.Order{Target: icon.Target{Agent: "r2"}, Rollback: true}},
			"roll back task Ab-1":                    {Command: icon.Undo, Order: onTask("Ab-1")},
			"resume all agents":                      {Command: icon.Resume, Order: onAll},
			"Don't stop agent r1":                    {},
			"stop it":                                {},
			"stop":                                   {},
			"pause everything except r1":             {},
			"stop everything?":                       {},
			"stop r4":                                {},
			"undo everything":                        {},
			"pause everything touching r4 and r3":    {},
			"be careful with everything touching r4": {},
		} {
			got := hear(text)
			if got.Command != want.Command || got.Order.Target != want.Order.Target || got.Order.Rollback != want.Order.Rollback || (got.Question == "") == (want.Command == "") {
				l.Errorf("%q: got %+v, want %+v", text, got, want)
			}
		}

		l.rule(slowly)
		near, far := l.launch(alice, plan(add("r2", 1), add("r4", 2))), l.launch(alice, plan(add("r2", 3), add("r3", 4)))
		heard := hear("Pause everything touching r4")
		l.order(alice, heard.Command, heard.Order, icon.Completed)
		l.check(far.wait())
		time.Sleep(time.Minute)
		synctest.Wait()
		l.wantWords(near.waitsFor(), "Pause everything touching r4")
		l.wantWrites("r2+1", "r2+3", "r3+4")
	})
}

func TestACancelUnderAPauseNeedsThePausersRank(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		low, high := l.launch(orchestrator, plan(add("r2", 1), add("r2", 2))), l.launch(alice, plan(add("r3", 3), add("r3", 4)))
		l.order(alice, icon.Pause, onAll, icon.Completed)
		low.cancel(icon.CancelledBy(orchestrator))
		high.cancel(icon.CancelledBy(bob))
		time.Sleep(5 * time.Minute)
		l.wantWrites("r2+1", "r3+3", "r3-3")
		l.order(alice, icon.Resume, onAll, icon.Completed)
		l.wantWords(low.wait().Error(), "cancelled", "nothing of the plan remains")
		l.wantWrites("r2+1", "r3+3", "r3-3", "r2-1")
	})
}
