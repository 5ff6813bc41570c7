package audit_test

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/yang/yangtest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestModuleMatchesTheTypes(t *testing.T) { yangtest.Check(t, audit.Module()) }

func TestOBS1OneQueryLinksThoughtStepDiffAndObservation(t *testing.T) {
	inLab(t, func(l *lab) {
		l.Check(l.Configure(l.Context(), "r2", "ip route add 192.0.2.9/32 dev lo"))
		run := l.change("r5", "move acme", route("r2", "198.51.100.0/24"), route("r2", "192.0.2.9/32"), route("r3", "198.51.100.0/24"))
		l.restart("r5")
		l.restart("r1")
		l.Check(l.Do(l.Context(), "r3", linux.Delete(linux.Route{Destination: netip.MustParsePrefix("198.51.100.0/24")})))
		time.Sleep(time.Minute)

		got := run.trajectory(l.Alice, "r4")
		l.inOrder(story(got), "r5: alice asks: script 1 move acme", "r5: think: perhaps inferred", "the gate reviews", "r5: bob decides: approve",
			"r2: step s1 applies linux", "r2: + route 198.51.100.0/24", "r2: step s2 applies", "r3: step s3 applies", "r3: + route 198.51.100.0/24",
			"r5: the task is COMPLETED", "r3: route 198.51.100.0/24 is ")
		if slices.ContainsFunc(got.Entries, func(e audit.Entry) bool { return e.Step == "s2" && e.Kind == icon.KindChanged }) {
			t.Error("the redundant step has a diff")
		}
		if got.Undone != nil || got.Standing != 2 || source(got, "r3").Clock == nil {
			t.Errorf("undone %v, %d steps standing, sources %+v", got.Undone, got.Standing, got.Sources)
		}

		l.order(l.bob, icon.Undo, icon.Order{Target: icon.Target{Task: run.ID}, Steps: []string{"s1"}})
		if got = run.trajectory(l.Alice, "r5"); got.Undone == nil || got.Undone.Actor != "bob" || got.Standing != 1 {
			t.Errorf("after an undo of one step: undone %v, %d standing", got.Undone, got.Standing)
		}
		l.inOrder(story(got), "COMPLETED", "r2: bob undoes step s1", "r2: - route 198.51.100.0/24")
	})
}

func TestOBS4EachHumanActIsShownInOrderWithItsAuthor(t *testing.T) {
	inLab(t, func(l *lab) {
		carol := l.Empower("carol", pki.Person)
		run := l.submit(l.Alice, "r2", "connect", proposing("two routes", route("r4", "192.0.2.1/32"))).ends(a2u.AwaitingConfirmation)
		all := icon.Order{Target: icon.Target{All: true}}
		l.order(l.Alice, icon.Pause, all)
		l.order(l.Alice, icon.Resume, all)
		run.approve().ends(a2u.Completed)
		l.order(carol, icon.Undo, icon.Order{Target: icon.Target{Task: run.ID}, Reason: "wrong router"})
		time.Sleep(3 * time.Second) // for the supervisor to have the task
		must.Get(trust.OpGive.Call(l.Context(), l.As(carol, "r1"), trust.Opinion{Task: run.ID, Ratings: []trust.Rating{{Dimension: "plan", Mark: trust.Wrong}}, Comment: "ask first"}))

		got := run.trajectory(l.Alice, "r1")
		l.inOrder(story(got), "the pause of the whole domain by alice", "the resume of the whole domain by alice", "bob decides: approve",
			"r4: + route", "carol orders undo", "wrong router", "r4: carol undoes step s1", "carol rates the task, plan wrong: ask first")
		if got.Undone == nil || got.Standing != 0 {
			t.Errorf("undone %v, %d standing", got.Undone, got.Standing)
		}
	})
}

func TestOBS4AQueryReturnsTheTreeOfDelegations(t *testing.T) {
	inLab(t, func(l *lab) {
		delegating := func(node, words string, next scriptlab.Script) scriptlab.Script {
			intent := l.Intent(next, words)
			return func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
				reply, err := job.Desk.Delegate(ctx, nma.Request{Node: node, Intent: intent})
				return nma.Outcome{Summary: node + " says " + reply.Summary}, err
			}
		}
		last := func(context.Context, nma.Job) (nma.Outcome, error) { return nma.Outcome{Summary: "all is well"}, nil }
		run := l.submit(l.Alice, "r1", "look", delegating("r4", "look east", delegating("r5", "look closer", delegating("r1", "look back", last)))).ends(a2u.Completed)

		got := run.trajectory(l.Alice, "r1")
		path, parent := "", ""
		for _, b := range got.Tasks {
			if b.Parent != parent {
				t.Errorf("%+v is not under %s", b, parent)
			}
			path, parent = path+b.Node+" ", b.ID
		}
		if path != "r1 r4 r5 r1 " {
			t.Errorf("the work went by %s", path)
		}
		l.inOrder(story(got), "r1: alice asks", "r4: takes on a part", "r5: takes on a part", "r1: takes on a part", "r1: the task is COMPLETED: all is well",
			"r5: message about", "r5: the task is COMPLETED", "r4: message about", "r1: message about", "r1: the task is COMPLETED: r4 says r5 says r1 says all is well")
	}, func(l *lab) { l.offsets["r1"], l.offsets["r4"] = 30*time.Second, -30*time.Second })
}

func (l *lab) wantStampsToRise(node string) {
	l.Helper()
	var last eventlog.Event
	for e, err := range l.Node(node).Log().Read(l.Context(), eventlog.Filter{}) {
		if must.Get(e, err).Stamp <= last.Stamp {
			l.Errorf("on %s, %s is stamped before %s", node, e.Kind, last.Kind)
		}
		last = e
	}
}

func TestOBS8NoEffectPrecedesItsCauseWhateverTheClocksSay(t *testing.T) {
	inLab(t, func(l *lab) {
		there := l.change("r1", "there", route("r4", "192.0.2.1/32"), route("r1", "192.0.2.1/32"), route("r4", "192.0.2.2/32"))
		l.setClock("r4", -2*time.Minute)
		l.restart("r4")
		back := l.change("r4", "and back", route("r1", "192.0.2.3/32"), route("r4", "192.0.2.3/32"))

		l.inOrder(story(there.trajectory(l.Alice, "r2")), "r1: bob decides", "r4: step s1 applies", "r1: step s2 applies", "r4: step s3 applies", "r1: the task is COMPLETED")
		got := back.trajectory(l.Alice, "r2")
		l.inOrder(story(got), "r4: bob decides", "r1: step s1 applies", "r4: step s2 applies", "r4: the task is COMPLETED")
		l.wantStampsToRise("r1")
		l.wantStampsToRise("r4")
		if r4 := source(got, "r4"); r4.Clock.Source == "" || time.Duration(r4.Clock.Offset).Round(time.Second) != -150*time.Second {
			t.Errorf("%s has the clock %+v, want one 150 s behind that of r1", r4.Node, r4.Clock)
		}
		if alarms := l.events("r1", audit.KindSkewed); len(alarms) > 0 {
			t.Errorf("alarms: %s", alarms[0].Body)
		}
	}, func(l *lab) { l.offsets["r1"], l.offsets["r4"] = 30*time.Second, -30*time.Second })
}

func TestOBS8APeerAYearAheadRaisesAnAlarmAndDragsNobody(t *testing.T) {
	inLab(t, func(l *lab) {
		l.setClock("r3", 365*24*time.Hour)
		l.change("r3", "from the future", route("r2", "192.0.2.1/32"))
		l.change("r2", "in the present", route("r4", "192.0.2.1/32"))
		time.Sleep(time.Second)
		for _, e := range l.events("r1", "") {
			if e.Node != "r3" && e.Stamp.Time().After(time.Now()) {
				t.Fatalf("%s was dragged to %v", e.Node, e.Stamp.Time())
			}
		}
		alarms := slices.DeleteFunc(l.events("r1", audit.KindSkewed), func(e eventlog.Event) bool { return e.Node != "r1" })
		if len(alarms) != 1 || alarms[0].Object != "r3" {
			t.Errorf("the supervisor's alarms: %v", alarms)
		}
		for _, source := range must.Get(audit.OpClocks.Call(l.Context(), l.As(l.Alice, "r5"), struct{}{})).Sources {
			if source.Clock.Far() != (source.Node == "r3") {
				t.Errorf("%s: %+v", source.Node, source.Clock)
			}
		}

		l.setClock("r3", 0)
		l.record("r3", 1, "its answer shows r3 that its stamps are wrong")
		time.Sleep(time.Second)
		mended := l.change("r3", "mended", route("r2", "192.0.2.2/32"))
		l.inOrder(story(mended.trajectory(l.Alice, "r1")), "r3: bob decides", "r2: step s1 applies", "r3: the task is COMPLETED")
		l.allIntact()
	})
}

func TestALongTrajectoryComesWholeInSeveralAnswers(t *testing.T) {
	inLab(t, func(l *lab) {
		const thoughts = 26
		run := l.submit(l.Alice, "r1", "ponder", func(context.Context, nma.Job) (nma.Outcome, error) { return nma.Outcome{Summary: "done"}, nil }).ends(a2u.Completed)
		for i := range thoughts {
			e := eventlog.Event{Kind: "test.thought", Task: run.ID, Step: fmt.Sprint(i)}
			l.Check(l.Node(fmt.Sprint("r", 1+i%2)).Log().Record(l.Context(), e, strings.Repeat("x", 200_000)))
			time.Sleep(time.Millisecond)
		}
		time.Sleep(3 * time.Second)
		first := must.Get(audit.OpTrajectory.Call(l.Context(), l.As(l.Alice, "r1"), audit.TrajectoryInput{Task: run.ID}))
		whole := slices.DeleteFunc(run.trajectory(l.Alice, "r1").Entries, func(e audit.Entry) bool { return e.Kind != "test.thought" })
		if !first.More || len(whole) != thoughts {
			t.Fatalf("the first answer has %d entries, and all have %d thoughts", len(first.Entries), len(whole))
		}
		for i, e := range whole {
			if e.Step != fmt.Sprint(i) {
				t.Fatalf("thought %d is %s", i, e.Step)
			}
		}
	})
}

func TestRolesAndTenantsBoundWhatIsTold(t *testing.T) {
	inLab(t, func(l *lab) {
		acme, blue := l.issue("ann", "acme", pki.Propose), l.issue("ben", "blue", pki.Propose)
		run := l.submit(acme, "r2", "for acme", proposing("a route", route("r4", "198.51.100.0/24"))).approve().ends(a2u.Completed)
		l.inOrder(story(run.trajectory(acme, "r3")), "ann asks", "r4: + route")
		why := audit.WhyInput{Thing: "198.51.100.0/24"}
		if x := must.Get(audit.OpWhy.Call(l.Context(), l.As(acme, "r3"), why)); len(x.Causes) != 1 {
			t.Errorf("the tenant is told %+v", x)
		}
		if x := must.Get(audit.OpWhy.Call(l.Context(), l.As(blue, "r3"), why)); len(x.Causes) != 0 {
			t.Errorf("another tenant is told %+v", x)
		}

		node := must.Get(l.authority().IssueNode("r9", false)).Node()
		trajectory := func(c *rpc.Client) error {
			_, err := audit.OpTrajectory.Call(l.Context(), c, audit.TrajectoryInput{Task: run.ID})
			return err
		}
		explain := func(c *rpc.Client) error { _, err := audit.OpWhy.Call(l.Context(), c, why); return err }
		export := func(c *rpc.Client) error {
			return audit.Export(l.Context(), c, audit.ExportInput{}, &strings.Builder{})
		}
		accept := func(c *rpc.Client) error {
			_, err := audit.OpAccept.Call(l.Context(), c, audit.AcceptInput{Node: "r2", Reason: "none"})
			return err
		}
		for name, c := range map[string]struct {
			who  pki.Credential
			ask  func(*rpc.Client) error
			want rpc.Type
		}{
			"another tenant's task": {blue, trajectory, rpc.NotFound},
			"a node reading":        {node, trajectory, rpc.Forbidden},
			"a node exporting":      {node, export, rpc.Forbidden},
			"a tenant exporting":    {acme, export, rpc.Forbidden},
			"a reader accepting":    {l.reader, accept, rpc.Forbidden},
			"a node asking for why": {node, explain, rpc.Forbidden},
		} {
			for _, at := range []string{"r1", "r2"} {
				if err := c.ask(l.As(c.who, at)); !rpc.Is(err, c.want) {
					t.Errorf("%s at %s: %v", name, at, err)
				}
			}
		}
	})
}
