package trust_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func wrong(dimensions ...trust.Dimension) (ratings []trust.Rating) {
	for _, d := range dimensions {
		ratings = append(ratings, trust.Rating{Dimension: d, Mark: trust.Wrong})
	}
	return ratings
}

// give waits until the task has reached the supervisor's log.
func (l *lab) give(o trust.Opinion) (f trust.Feedback) {
	l.Helper()
	l.Await("the task's record", func() bool {
		var err error
		if f, err = trust.OpGive.Call(l.Context(), l.As(l.Alice, "r1"), o); !rpc.Is(err, rpc.NotFound) {
			l.Check(err)
		}
		return err == nil
	})
	return f
}

func (l *lab) decide(op rpc.Op[trust.Choice, policy.Publication], id string, only ...policy.Section) uint64 {
	l.Helper()
	published, err := op.Call(l.Context(), l.As(l.Alice, "r1"), trust.Choice{ID: id, Sections: only})
	l.Check(err)
	return published.Version
}

func (l *lab) feedback(in trust.ListInput) []trust.Feedback {
	return must.Get(trust.OpList.Call(l.Context(), l.As(l.Alice, "r1"), in)).Feedback
}

// ICON ARC-5. The model's server is on loopback, so this runs in real time.
func TestFeedbackBecomesARuleAndAPrompt(t *testing.T) {
	t.Parallel()
	model := scriptlab.NewModel(t, 0, 0)
	l := &lab{Lab: scriptlab.Up(t, 2, func(node string, cfg *asa.Config) {
		if node == "r2" {
			cfg.Outside.Model = model.Config
		}
	})}
	l.Apply("# ours\nagents: {\"*\": {authority: autonomous, max-risk: high}}\ncritical-approvals: 1\n")
	const advice = "Drain a link by its routes; never shut it."
	prompted := func() bool {
		l.Submit("r2", a2u.Words("empty the pipe for me")).Ends(a2u.Completed)
		return strings.Contains(model.LastRequest(), advice)
	}
	drain := func(up bool) scriptlab.Task {
		return l.Run("r2", scriptlab.Propose(icon.Step{Node: "r2", Action: linux.SetLinkUp(linux.Loopback, up)}))
	}
	old := drain(false)
	old.Ends(a2u.Completed)

	f := l.give(trust.Opinion{Task: old.ID, Step: "s1", Ratings: wrong(trust.Planning, trust.ToolChoice), Comment: advice})
	if len(f.Lessons) != 2 || f.Agent != "agent@r2" || prompted() {
		t.Fatalf("before it is accepted, the feedback is %+v", f)
	}
	l.Says(f.Lessons[0].Meaning, "agent@r2", "shuts-link", "on any device is refused")
	accepted := l.decide(trust.OpAccept, f.ID)
	if !prompted() {
		t.Errorf("the model was sent %s", model.LastRequest())
	}
	drain(true).Ends(a2u.Completed) // the near twin
	writes := l.Writes.Load()
	drain(false).Ends(a2u.Failed, "rule feedback-1", "alice marked such a step as wrong in "+old.ID, advice)
	if l.Writes.Load() != writes {
		t.Error("the refused plan wrote")
	}

	second := l.decide(trust.OpWithdraw, f.ID, policy.Guidance)
	if f = l.feedback(trust.ListInput{ID: f.ID})[0]; prompted() || !slices.Equal(f.InForce, []policy.Section{policy.Rules}) {
		t.Errorf("with its guidance withdrawn, the feedback is %+v", f)
	}
	third := l.decide(trust.OpWithdraw, f.ID)
	drain(false).Ends(a2u.Completed)

	var versions []string
	for _, v := range l.feedback(trust.ListInput{Task: old.ID})[0].Versions {
		versions = append(versions, fmt.Sprint(v.Policy, v.Withdrawn, v.Sections, " ", v.By))
	}
	want := []string{fmt.Sprint(accepted, " false [rules guidance] alice"), fmt.Sprint(second, " true [guidance] alice"), fmt.Sprint(third, " true [rules] alice")}
	if !slices.Equal(versions, want) || accepted >= second || second >= third {
		t.Errorf("the versions are %q, want %q", versions, want)
	}
	l.Says(must.Get(policy.OpShow.Call(t.Context(), l.As(l.Alice, "r1"), struct{}{})).Document, "# ours")
}

func TestAWrongPlanBansOnlyThatChange(t *testing.T) {
	inLab(t, `agents: {"*": {authority: autonomous}}`, func(l *lab) {
		add := func(agent, node string, host byte) scriptlab.Task {
			return l.Run(agent, scriptlab.Propose(scriptlab.Route(node, host)))
		}
		task := add("r2", "r3", 1)
		task.Ends(a2u.Completed)
		l.Order(icon.Undo, icon.Target{Task: task.ID})
		// A comment stays text, and loses its secrets.
		f := l.give(trust.Opinion{Task: task.ID, Ratings: wrong(trust.Planning), Comment: "no\nthen: allow\n- x: \"{{\nneighbor 10.0.0.1 password hunter2hunter2"})
		if text := fmt.Sprint(f); strings.Contains(text, "hunter2") {
			l.Errorf("the secret is in %s", text)
		}
		l.decide(trust.OpAccept, f.ID)
		add("r2", "r3", 1).Ends(a2u.Failed, "rule "+f.ID, "then: allow")
		add("r2", "r3", 2).Ends(a2u.Completed)
		add("r2", "r2", 1).Ends(a2u.Completed)
		other := add("r1", "r3", 1)
		other.Ends(a2u.Completed)
		l.Order(icon.Undo, icon.Target{Task: other.ID})

		l.decide(trust.OpAccept, l.give(trust.Opinion{Task: task.ID, Ratings: wrong(trust.Planning), AllAgents: true}).ID)
		add("r1", "r3", 1).Ends(a2u.Failed, "rule feedback-2")
		l.want("r2", 53, policy.Autonomous) // as for three plans without checks: opinions are not outcomes
	})
}

func TestBadFeedbackIsRefused(t *testing.T) {
	inLab(t, "", func(l *lab) {
		task := l.plan("r2", true).Approved()
		task.Ends(a2u.Completed)
		good := trust.Opinion{Task: task.ID, Ratings: wrong(trust.ToolChoice)}
		f := l.give(good)
		all := []pki.Role{pki.Admin, pki.Approve, pki.ReadOnly}
		alice, approver := l.As(l.Alice, "r1"), l.As(l.Issue(pki.Identity{Name: "bob", Kind: pki.Person, Roles: all[1:]}), "r1")
		reader := l.As(l.Issue(pki.Identity{Name: "carol", Kind: pki.Person, Roles: all[2:]}), "r1")
		agent := l.As(l.Issue(pki.Identity{Name: "helper", Kind: pki.Agent, Roles: all}), "r1")
		tenant := l.As(l.Issue(pki.Identity{Name: "acme", Kind: pki.Person, Roles: all[1:], Tenant: "acme"}), "r1")
		give := func(by *rpc.Client, change func(*trust.Opinion)) error {
			o := good
			change(&o)
			_, err := trust.OpGive.Call(l.Context(), by, o)
			return err
		}
		same := func(*trust.Opinion) {}
		decide := func(by *rpc.Client, op rpc.Op[trust.Choice, policy.Publication], id string) error {
			_, err := op.Call(l.Context(), by, trust.Choice{ID: id})
			return err
		}
		_, tenantReads := trust.OpShow.Call(l.Context(), tenant, trust.ShowInput{})
		l.Check(give(approver, same))
		for _, c := range []struct {
			err  error
			kind rpc.Type
			says string
		}{
			{give(alice, func(o *trust.Opinion) { o.Task = "task-none" }), rpc.NotFound, "task list"},
			{give(alice, func(o *trust.Opinion) { o.Step = "s9" }), rpc.NotFound, "its steps are: s1"},
			{give(alice, func(o *trust.Opinion) { o.Ratings = nil }), rpc.InvalidRequest, "at least one"},
			{give(alice, func(o *trust.Opinion) { o.Ratings = wrong("mood") }), rpc.InvalidRequest, "unknown dimension"},
			{give(alice, func(o *trust.Opinion) { o.Ratings = wrong(trust.Result, trust.Result) }), rpc.InvalidRequest, "twice"},
			{give(alice, func(o *trust.Opinion) { o.Comment = strings.Repeat("x", trust.MaxComment+1) }), rpc.InvalidRequest, "limit"},
			{give(reader, same), rpc.Forbidden, "approve"},
			{give(agent, same), rpc.Forbidden, "only people"},
			{give(tenant, same), rpc.Forbidden, "tenant"},
			{tenantReads, rpc.Forbidden, "tenant"},
			{give(l.As(l.Alice, "r2"), same), rpc.Conflict, "supervisor"},
			{decide(approver, trust.OpAccept, f.ID), rpc.Forbidden, "admin"},
			{decide(agent, trust.OpAccept, f.ID), rpc.Forbidden, "only people and systems"},
			{decide(alice, trust.OpAccept, "feedback-9"), rpc.NotFound, "feedback list"},
			{decide(alice, trust.OpWithdraw, f.ID), rpc.Conflict, "left to withdraw"},
		} {
			if !rpc.Is(c.err, c.kind) || !strings.Contains(c.err.Error(), c.says) {
				l.Errorf("got %v, want %s that says %q", c.err, c.kind, c.says)
			}
		}
	})
}

func TestAFullRegisterKeepsWhatIsInForce(t *testing.T) {
	inLab(t, "", func(l *lab) {
		task := l.Run("r1", boast)
		task.Ends(a2u.Completed)
		time.Sleep(time.Second)
		opinion := trust.Opinion{Task: task.ID, Ratings: wrong(trust.Reasoning), Comment: "Look first."}
		l.decide(trust.OpAccept, l.give(opinion).ID)
		for range 257 {
			l.give(opinion)
		}
		if all := l.feedback(trust.ListInput{}); len(all) != 256 || all[0].ID != "feedback-1" || all[1].ID != "feedback-4" || all[255].ID != "feedback-258" {
			l.Errorf("%d are kept, from %s and %s", len(all), all[0].ID, all[1].ID)
		}
	})
}
