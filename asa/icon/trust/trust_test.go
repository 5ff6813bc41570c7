package trust_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/hlc"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/yang/yangtest"
)

func ExampleOutcome_After() {
	score := float64(policy.NewScore)
	for _, outcome := range []trust.Outcome{trust.Passed, trust.Passed, trust.Unverified, trust.Failed, trust.Applied} {
		score = outcome.After(score)
		fmt.Printf("%s: %.1f\n", outcome, score)
	}
	// Output:
	// passed: 55.0
	// passed: 59.5
	// unverified: 59.5
	// failed: 44.6
	// applied: 45.7
}

func TestModuleMatchesTheTypes(t *testing.T) { yangtest.Check(t, policy.Module(), trust.Module()) }

type lab struct {
	*scriptlab.Lab
	hosts byte
}

func inLab(t *testing.T, document string, test func(*lab)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l := &lab{Lab: scriptlab.Up(t, 3, nil)}
		if document != "" {
			l.Apply(document)
		}
		test(l)
	})
}

// plan has a node's agent add a new route there, with a check that passes or fails.
func (l *lab) plan(node string, passes bool) scriptlab.Task {
	l.hosts++
	return l.Run(node, scriptlab.Propose(scriptlab.Route(node, l.hosts), scriptlab.Probe(node, passes)))
}

// agent returns the supervisor's view, once all that is under way has reached it.
func (l *lab) agent(name string) trust.Agent {
	l.Helper()
	time.Sleep(3 * time.Second)
	report, err := trust.OpShow.Call(l.Context(), l.As(l.Alice, "r1"), trust.ShowInput{Agent: name})
	l.Check(err)
	return report.Agents[0]
}

func (l *lab) want(name string, score uint8, authority policy.Authority) trust.Agent {
	l.Helper()
	a := l.agent(name)
	if a.Score != score || a.Authority != authority {
		l.Fatalf("%s has the score %d and is %s, want %d and %s: %+v", name, a.Score, a.Authority, score, authority, a.Evidence)
	}
	return a
}

func boast(context.Context, nma.Job) (nma.Outcome, error) {
	return nma.Outcome{Summary: "I repaired everything, and verified it."}, nil
}

// ICON ARC-7.
func TestTrustFollowsVerifiedOutcomes(t *testing.T) {
	inLab(t, `agents: {"*": {authority: autonomous, min-trust: 50}}`, func(l *lab) {
		first := l.Run("r3", boast)
		first.Ends(a2u.Completed)
		if seen := l.want("r3", 50, policy.Autonomous).Evidence; len(seen) != 1 || seen[0].Outcome != trust.Unverified || seen[0].Task != first.ID {
			l.Errorf("a first intent was evaluated as %+v", seen)
		}

		lie := l.plan("r3", false)
		lie.Ends(a2u.Failed)
		v := l.want("r3", 38, policy.Supervised).Evidence[1]
		if l.Says(v.Evidence, "check s2 on r3"); v.Task != lie.ID || v.Outcome != trust.Failed || v.Before != 50 {
			l.Errorf("the evidence is %+v", v)
		}
		writes := l.Writes.Load()
		next := l.plan("r3", true).Waits("the trust score of r3 is 38, and 50 is needed")
		l.plan("r2", true).Ends(a2u.Completed) // another agent is trusted as before
		if l.Writes.Load() != writes+1 {
			l.Error("a plan that waits was written")
		}

		for range 5 {
			l.Run("r3", boast).Ends(a2u.Completed)
		}
		next.Approved().Ends(a2u.Completed)
		for _, node := range []string{"r1", "r3"} {
			l.want("r3", 44, policy.Supervised)
			l.Check(l.Kill(l.Context(), node))
			l.Check(l.Restart(l.Context(), node))
			l.Check(l.Converge(l.Context()))
		}
		if a := l.want("r3", 44, policy.Supervised); len(a.Evidence) != 3 {
			l.Errorf("after restarts the evidence is %+v", a.Evidence)
		}

		// Alice's restriction outlasts the trust that the agent then earns.
		l.plan("r3", true).Waits().Approved().Ends(a2u.Completed)
		l.want("r3", 49, policy.Supervised)
		limit := func(to policy.Authority) {
			must.Get(policy.OpCapAuthority.Call(l.Context(), l.As(l.Alice, "r1"), policy.AuthorityInput{Agent: "r3", Authority: to}))
		}
		limit(policy.Supervised)
		l.plan("r3", true).Waits().Approved().Ends(a2u.Completed)
		l.want("r3", 54, policy.Supervised)
		limit(policy.ReadOnly)
		writes = l.Writes.Load()
		l.plan("r3", true).Ends(a2u.Failed, "read-only (lowered by alice)")
		if l.Writes.Load() != writes {
			l.Error("a read-only agent wrote")
		}
		limit(policy.Autonomous)
		l.plan("r3", true).Ends(a2u.Completed)
	})
}

func TestAuthorityIsEarnedOnEveryNode(t *testing.T) {
	inLab(t, `agents: {"*": {authority: autonomous, min-trust: 58}}`, func(l *lab) {
		for range 2 {
			l.plan("r2", true).Waits("58 is needed").Approved().Ends(a2u.Completed)
			time.Sleep(3 * time.Second)
		}
		l.want("r2", 60, policy.Autonomous)
		l.Run("r2", scriptlab.Propose(scriptlab.Route("r3", 100))).Ends(a2u.Completed)
		l.want("r2", 60, policy.Autonomous) // a plan without checks earns little

		// A new document is applied to the scores of this moment, not those last published.
		l.plan("r2", true).Ends(a2u.Completed)
		l.want("r2", 64, policy.Autonomous)
		l.Apply(`agents: {"*": {authority: autonomous, min-trust: 64}}`)
		l.plan("r2", true).Ends(a2u.Completed)
	})
}

func TestNoScoreExceedsThePolicy(t *testing.T) {
	inLab(t, "", func(l *lab) {
		for range 45 {
			l.plan("r1", true).Waits("every change waits for a person").Approved().Ends(a2u.Completed)
		}
		l.want("r1", 100, policy.Supervised)
		l.plan("r1", true).Waits("every change waits for a person")
	})
}

func TestThreeFailuresCostANewAgentItsAuthority(t *testing.T) {
	inLab(t, `agents: {"*": {authority: autonomous}}`, func(l *lab) {
		l.plan("r2", false).Ends(a2u.Failed)
		l.Run("r2", scriptlab.Propose(scriptlab.Route("r3", scriptlab.Refused))).Ends(a2u.Failed)
		l.want("r2", 28, policy.Autonomous)

		// A stop is not the agent's failure.
		l.Order(icon.Pause, icon.Target{Agent: "agent@r2"})
		stopped := l.plan("r2", true)
		l.Order(icon.Kill, icon.Target{Task: stopped.ID})
		l.Order(icon.Resume, icon.Target{Agent: "agent@r2"})
		l.want("r2", 28, policy.Autonomous)

		l.plan("r2", false).Ends(a2u.Failed)
		l.want("r2", 21, policy.Supervised)
		l.plan("r2", true).Waits("25 is needed")
	})
}

// ICON ARC-9 (d).
func TestDriftIsAgainstAnAgentsOwnHistory(t *testing.T) {
	inLab(t, "", func(l *lab) {
		// work gives an agent thirty tasks, of which some in every ten fail.
		work := func(node string, took time.Duration, failing int) {
			for i := range 30 {
				fails := i%10 < failing
				l.Run(node, func(context.Context, nma.Job) (nma.Outcome, error) {
					time.Sleep(took + took*time.Duration(i%3)/10)
					return nma.Outcome{Summary: "done", Failed: fails}, nil
				}).Ends(map[bool]a2u.TaskState{false: a2u.Completed, true: a2u.Failed}[fails])
			}
		}
		wantDrift := func(node string, want ...trust.Measure) {
			l.Helper()
			var got []trust.Measure
			for _, d := range l.agent(node).Drift {
				got = append(got, d.Measure)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				l.Fatalf("%s has drifted in %v, want %v", node, got, want)
			}
		}
		const usual = 100 * time.Millisecond
		for range 2 {
			work("r2", usual, 1)
			work("r3", 3*usual, 3) // always as bad as r2 will be
		}
		wantDrift("r2")
		work("r2", 3*usual, 3)
		work("r3", 3*usual, 3)
		wantDrift("r2", trust.FailureRate, trust.Latency)
		wantDrift("r3")
		work("r2", usual, 1)
		wantDrift("r2")
	})
}

func TestWaitingForAPersonIsNotTheAgentsLatency(t *testing.T) {
	inLab(t, "", func(l *lab) {
		for i := range 60 {
			task := l.plan("r1", true).Waits()
			if i >= 30 {
				time.Sleep(time.Second)
			}
			task.Approved().Ends(a2u.Completed)
		}
		if drift := l.agent("r1").Drift; drift != nil {
			l.Errorf("flagged: %+v", drift)
		}
	})
}

// ICON ARC-9 (a) to (c).
func TestTheSupervisorSeesATaskAsItRuns(t *testing.T) {
	inLab(t, "agents: {\"*\": {authority: autonomous}}\nlimits: {device: {rate: 0.05}}", func(l *lab) {
		task := l.Run("r3", scriptlab.Propose(scriptlab.Route("r3", 1), scriptlab.Route("r3", 2), scriptlab.Probe("r3", true)))
		var (
			seen  []string
			after hlc.Stamp
		)
		// watch goes on from where it stopped, as a watcher that reconnects would.
		watch := func() {
			for _, e := range must.Get(audit.OpTrajectory.Call(l.Context(), l.As(l.Alice, "r1"), audit.TrajectoryInput{Task: task.ID, After: after})).Entries {
				if after = e.Stamp; e.Kind == icon.KindChanged || e.Kind == icon.KindRead || e.Kind == icon.KindRunCompleted || e.Kind == trust.KindEvaluated {
					seen = append(seen, strings.TrimSpace(fmt.Sprint(e.Kind, " ", e.Object)))
				}
			}
		}
		want := []string{"object.changed route 192.0.2.1/32", "object.changed route 192.0.2.2/32", "gate.read", "run.completed", "trust.evaluated agent@r3"}

		// The rate limit holds step 2. With r3 cut off, the supervisor can tell only what it has been sent.
		time.Sleep(3 * time.Second)
		l.Check(l.Cut(l.Context(), "r2", "r3"))
		if watch(); !slices.Equal(seen, want[:1]) {
			l.Fatalf("while step 2 waits, the supervisor has %q", seen)
		}
		l.Check(l.Heal(l.Context(), "r2", "r3"))
		task.Ends(a2u.Completed)
		l.want("r3", 55, policy.Autonomous)
		l.Check(l.Kill(l.Context(), "r3"))
		if watch(); !slices.Equal(seen, want) {
			l.Errorf("the watcher has %q, want %q", seen, want)
		}
	})
}
