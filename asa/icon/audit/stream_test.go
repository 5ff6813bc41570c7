package audit_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
)

func TestARC8ADeadNodesHistoryIsReadAndVerifiedElsewhere(t *testing.T) {
	inLab(t, func(l *lab) {
		run := l.change("r3", "its last task", route("r3", "192.0.2.1/32"))
		time.Sleep(3 * time.Second)
		l.Check(l.Kill(l.Context(), "r3"))
		l.restart("r1")

		got := run.trajectory(l.Alice, "r2")
		l.inOrder(story(got), "r3: alice asks", "r3: + route 192.0.2.1/32", "r3: the task is COMPLETED")
		if r3 := source(got, "r3"); r3.Problem == "" || r3.Clock != nil {
			t.Errorf("r3 is not shown as lost: %+v", r3)
		}
		x := l.why("192.0.2.1/32")
		if _, err := x.Causes[0].Proof.Verify(x.Causes[0].Change.Event, l.ca); err != nil || len(x.Unheard) != 1 {
			t.Errorf("%v; unheard: %+v", err, x.Unheard)
		}
		if r := l.verify("r2", "r3")[0]; r.Lost == "" || r.Problems != nil || r.Checked == 0 || r.Newer != 0 {
			t.Errorf("%+v", r)
		}

		l.Check(l.Kill(l.Context(), "r1"))
		l.edit(l.database("r1"), `UPDATE events SET actor = 'bob' WHERE kind = 'intent.received'`)
		l.restart("r1")
		l.inOrder(strings.Join(l.verify("r2", "r3")[0].Problems, ""), "in the copy on r1", "was altered")
	})
}

func TestWithoutASupervisorANodeAnswersForItself(t *testing.T) {
	inLab(t, func(l *lab) {
		run := l.change("r2", "both", route("r2", "192.0.2.1/32"), route("r3", "192.0.2.1/32"))
		l.Check(l.Kill(l.Context(), "r1"))
		got := run.trajectory(l.Alice, "r2")
		if l.inOrder(story(got), "alice asks", "r2: + route"); got.Alone == "" || source(got, "r3").Problem == "" {
			t.Errorf("it does not say what it lacks: %+v, %+v", got.Scope, got.Sources)
		}
		if x := l.why("192.0.2.1/32"); x.Alone == "" || len(x.Causes) != 1 {
			t.Errorf("%+v", x)
		}
		own := l.export(l.Alice, audit.ExportInput{Selection: audit.Selection{Nodes: []string{"r3"}}})
		if b := must.Get(audit.VerifyBundle(strings.NewReader(own), l.ca)); b.By != "r3" {
			t.Errorf("%+v", b)
		}
	})
}

func TestARC9AWatcherSeesATaskAsItRunsAndMissesNothing(t *testing.T) {
	inLab(t, func(l *lab) {
		var seen []eventlog.Event
		cursor := eventlog.Cursor{}
		watch := func(limit time.Duration, until eventlog.Kind) bool {
			ctx, cancel := context.WithTimeout(l.Context(), limit)
			defer cancel()
			for e, err := range l.Node("r1").Log().FollowDomain(ctx, cursor, eventlog.Filter{}) {
				if err != nil {
					break
				}
				if cursor[e.Node] = e.Seq; e.Node == "r5" {
					seen = append(seen, e)
				}
				if e.Kind == until {
					return true
				}
			}
			return false
		}
		time.Sleep(3 * time.Second)
		run := l.submit(l.Alice, "r5", "two steps", proposing("both", route("r5", "192.0.2.1/32"), route("r3", "192.0.2.2/32"))).ends(a2u.AwaitingConfirmation)
		for wire := range 2 { // r3 is slow, which holds the task at its second step
			l.Wire(1 + wire).Set(memnet.Conditions{Delay: 300 * time.Millisecond})
		}
		run.approve()
		if !watch(time.Minute, icon.KindChanged) || len(l.events("r5", icon.KindRunCompleted)) > 0 {
			t.Fatal("the first step was not seen while the task ran")
		}
		run.ends(a2u.Completed)

		l.Check(l.Kill(l.Context(), "r1"))
		l.record("r5", 300, strings.Repeat("more than one batch ", 500))
		l.restart("r5")
		l.restart("r1")
		watch(2*time.Minute, "")
		own := l.events("r5", "")
		if !slices.EqualFunc(seen, own, func(a, b eventlog.Event) bool { return a.Hash() == b.Hash() }) {
			t.Errorf("the watcher saw %d events of r5, which has %d", len(seen), len(own))
		}
	})
}

// flood records three times what a log of one megabyte keeps, and gives retention time to act.
func (l *lab) flood(node string) {
	l.record(node, 300, strings.Repeat("a storm of thoughts ", 500))
	time.Sleep(time.Minute)
}

// gaps returns what a holder has recorded as missing from a node's log.
func (l *lab) gaps(holder, of string) []eventlog.Event {
	return slices.DeleteFunc(l.events(holder, audit.KindGap), func(e eventlog.Event) bool { return e.Node != holder || e.Object != of })
}

func TestOBS9LogsStillVerifyAfterRetentionAndAGap(t *testing.T) {
	inLab(t, func(l *lab) {
		quiet := l.change("r2", "keep this", route("r2", "192.0.2.1/32"))
		l.change("r4", "lose this", route("r4", "192.0.2.4/32"))
		l.record("r1", 3, "for its witnesses")
		l.flood("r4")
		l.flood("r1")
		l.inOrder(story(quiet.trajectory(l.Alice, "r3")), "alice asks", "COMPLETED")
		if x := l.why("192.0.2.4"); len(x.Causes) > 0 || x.Since.IsZero() {
			t.Errorf("%+v", x)
		}

		l.Check(l.Kill(l.Context(), "r1"))
		l.flood("r4")
		l.restart("r1")
		time.Sleep(time.Minute)
		l.allIntact()
		if r := l.verify("r2", "r4")[0]; r.Expired == 0 || r.Checked > 110 || r.Holder != "r1" || r.Newer != 0 || len(l.gaps("r1", "r4")) != 1 {
			t.Errorf("%+v, gaps %v", r, l.gaps("r1", "r4"))
		}
		for _, r := range must.Get(audit.VerifyBundle(strings.NewReader(l.export(l.Alice, audit.ExportInput{})), l.ca)).Logs {
			if r.Problems != nil {
				t.Errorf("%+v", r)
			}
		}
	}, func(l *lab) { l.megabytes = 1 })
}

func TestAWitnessThatRetentionOvertookRecordsAGapAndGoesOn(t *testing.T) {
	inLab(t, func(l *lab) {
		l.record("r1", 3, "for its witnesses")
		time.Sleep(time.Minute)
		l.Check(l.Kill(l.Context(), "r2"))
		l.flood("r1")
		l.restart("r2")
		time.Sleep(2 * time.Minute)
		if gaps, alarms := l.gaps("r2", "r1"), l.events("r2", audit.KindForked); len(gaps) != 1 || alarms != nil {
			t.Errorf("gaps %v, alarms %v", gaps, alarms)
		}
		l.allIntact()
	}, func(l *lab) { l.megabytes = 1 })
}

// appoint makes a node a second supervisor. With no etcd it never leads, but it keeps the history.
func (l *lab) appoint(node string) {
	l.Check(l.Kill(l.Context(), "r1"))
	authority, dir := l.authority(), must.Get(statedir.Open(l.StateDir(node)))
	must.Get(authority.Appoint(node))
	l.Check(dir.SaveCertificate(must.Get(authority.Renew(must.Get(dir.Keyring()).Node().Certificate))))
	l.restart("r1")
	l.restart(node)
}

func TestCTL15ASupervisorThatWasAwayGetsADeadNodesHistory(t *testing.T) {
	inLab(t, func(l *lab) {
		l.appoint("r5")
		l.record("r3", 5, "while both listen")
		l.verify("r5") // after which r3 knows r5 for a supervisor
		time.Sleep(time.Minute)
		if l.Node("r5").Log().Heads()["r3"] == 0 {
			t.Fatal("r5 keeps no history")
		}
		l.Check(l.Kill(l.Context(), "r5"))
		run := l.change("r3", "while r5 was away", route("r3", "192.0.2.1/32"))
		for _, events := range []int{40, 250, 30, 30, 30, 30, 1} { // several runs, in batches of many sizes
			l.record("r3", events, strings.Repeat("0123456789", 1000))
			time.Sleep(time.Second)
		}
		want := l.Node("r3").Log().Last()
		l.Check(l.Kill(l.Context(), "r3"))
		l.restart("r5")
		time.Sleep(time.Minute)
		l.Check(l.Kill(l.Context(), "r1"))

		l.inOrder(story(run.trajectory(l.Alice, "r5")), "r3: alice asks", "r3: + route 192.0.2.1/32", "r3: the task is COMPLETED")
		if r := l.verify("r5", "r3")[0]; r.Problems != nil || r.Checked != want || r.Vouched != want {
			t.Errorf("r3 had %d events: %+v", want, r)
		}
	})
}

func TestWhyDoesNotWaitForARevokedNode(t *testing.T) {
	inLab(t, func(l *lab) {
		l.change("r3", "before it left", route("r3", "192.0.2.1/32"))
		time.Sleep(time.Second)
		l.Check(l.Kill(l.Context(), "r3"))
		must.Get(membership.OpRevoke.Call(l.Context(), l.As(l.Alice, "r1"), membership.RevokeInput{Name: "r3"}))
		time.Sleep(time.Minute)
		began := time.Now()
		if x := l.why("192.0.2.1/32"); len(x.Causes) != 1 || x.Unheard != nil || time.Since(began) > time.Second {
			t.Errorf("after %v: %+v", time.Since(began), x)
		}
	})
}
