package icon_test

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestAChangeWaitsForAPersonAndCanBeUndone(t *testing.T) {
	inLab(t, func(l *lab) {
		before := l.snapshot()
		review := l.review(l.task("r1", alice), plan(add("r3", 1), add("r2", 2)))
		l.wantWords(review.Steps[0].Changes[0].After.Text, "192.0.2.1")
		l.wantError(l.start(review).wait(), icon.CodeNeedsApproval, "people-decide")
		l.wantWrites()

		// The engine stores a review as JSON.
		var stored icon.Review
		l.check(json.Unmarshal(must.Get(json.Marshal(review)), &stored))
		l.check(l.start(stored, l.approval(alice, review)).wait())
		l.wantWrites("r3+1", "r2+2")
		if changed := l.events("r3", icon.KindChanged); len(changed) != 1 || changed[0].Task != review.Task.ID || changed[0].Actor != "agent@r1" {
			l.Errorf("r3 attributes the change to %+v", changed)
		}

		l.orderAt("r4", alice, icon.Undo, onTask(review.Task.ID), icon.Completed)
		l.orderAt("r4", alice, icon.Undo, onTask(review.Task.ID), icon.Completed)
		l.wantWrites("r3+1", "r2+2", "r2-2", "r3-1")
		l.wantSnapshot(before)
	})
}

func TestOnlyAGoodApprovalOfThisPlanCounts(t *testing.T) {
	inLab(t, func(l *lab) {
		task := l.task("r2", alice)
		review, other := l.review(task, plan(add("r3", 1))), l.review(task, plan(add("r3", 2)))
		approve := a2u.ResolveInput{Action: a2u.Approve, PlanDigest: review.Digest}
		tenant, reader := bob, bob
		tenant.Tenant, reader.Roles = "acme", []pki.Role{pki.ReadOnly}
		for name, proof := range map[string]rpc.Envelope{
			"another plan":                   l.approval(alice, other),
			"names no plan":                  l.sign(alice, a2u.ResolveInput{Action: a2u.Approve}),
			"is for another":                 l.sign(alice, a2u.ResolveInput{Action: a2u.Reject, PlanDigest: review.Digest}),
			"a person must approve":          l.approval(overseer, review),
			"does not hold the approve role": l.approval(reader, review),
			"only for tenant acme":           l.approval(tenant, review),
			"r2 is not a supervisor":         must.Get(a2u.OpResolve.Prove(l.on("r2").server, rpc.Caller{Identity: alice}, approve)),
		} {
			l.wantError(l.start(review, proof).wait(), icon.CodeNeedsApproval, name)
		}
		l.wantWrites()

		l.check(l.start(review, must.Get(a2u.OpResolve.Prove(l.on("r1").server, rpc.Caller{Identity: alice}, approve))).wait())
		l.wantWrites("r3+1")
	})
}

func TestWhoeverAskedCannotApproveWherePolicySaysSo(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(icon.Question) icon.Verdict {
			return icon.Verdict{Need: icon.Need{Approvals: 1, NotRequester: true}}
		})
		review := l.review(l.task("r2", alice), plan(add("r3", 1)))
		// Each approval is signed with a new credential.
		l.wantError(l.start(review, l.approval(alice, review)).wait(), icon.CodeNeedsApproval, "alice asked for this plan")

		l.rule(func(icon.Question) icon.Verdict { return icon.Verdict{Need: icon.Need{Approvals: 1}} })
		delegated := l.review(l.task("r2", orchestrator), plan(add("r3", 2)))
		l.wantError(l.start(delegated, l.approval(orchestrator, delegated)).wait(), icon.CodeNeedsApproval, "orchestrator asked for this plan")
		l.wantWrites()

		l.check(l.start(review, l.approval(bob, review)).wait())
		l.check(l.start(delegated, l.approval(overseer, delegated)).wait())
		l.wantWrites("r3+1", "r3+2")
	})
}

func TestAPlanAlteredAfterItsApprovalIsRefused(t *testing.T) {
	inLab(t, func(l *lab) {
		review := l.review(l.task("r1", alice), plan(add("r3", 1)))
		approval := l.approval(alice, review)
		review.Steps[0].Action = add("r3", 2).Action
		l.wantError(l.start(review, approval).wait(), icon.CodeInvalidPlan, "digest")
		l.wantWrites()
	})
}

func TestAnApprovalWorksOnce(t *testing.T) {
	inLab(t, func(l *lab) {
		l.set(func(s *icon.Settings) { s.ReportDriftOnly = true })
		review := l.review(l.task("r2", alice), plan(add("r3", 1)))
		approval := l.approval(alice, review)
		l.check(l.start(review, approval).wait())
		l.byHand("r3", linux.Delete(route(1)))

		l.routers["r2"].stop()
		l.routers["r2"].dir = l.TempDir() // a coordinator that has forgotten the run
		l.routers["r2"].start()
		l.wantError(l.start(review, approval).wait(), icon.CodeKilled, "works once")
		l.wantWrites("r3+1")
	})
}

func TestARevokedApproverStopsCountingMidPlan(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(q icon.Question) icon.Verdict { return slowly(q).Strictest(policy.Default().Decide(q)) })
		review := l.review(l.task("r1", alice), fourSteps())
		j := l.start(review, l.approval(bob, review))
		afterSteps(2)
		_, list, err := l.authority.Revoke("bob")
		l.check(err)
		must.Get(l.routers["r3"].keyring.Trust().SetRevocations(list))
		l.wantError(j.wait(), icon.CodeDenied, "revoked")
		l.wantWrites("r1+1", "r2+2", "r2-2", "r1-1")
	})
}

func TestModifyAndApproveRunsOnlyTheSignedSteps(t *testing.T) {
	inLab(t, func(l *lab) {
		first := l.review(l.task("r1", alice), plan(add("r3", 1)))
		params := func(n int) []byte { return must.Get(json.Marshal(icon.Correction{Steps: plan(add("r3", n)).Steps})) }
		approval := l.sign(alice, a2u.ResolveInput{Action: a2u.ModifyAndApprove, PlanDigest: first.Digest, ModifiedParams: params(2)})
		l.wantError(l.start(first, approval).wait(), icon.CodeNeedsApproval)
		l.wantError(l.start(must.Get(l.on("r1").Modify(l.Context(), first, params(3))), approval).wait(), icon.CodeNeedsApproval)
		l.check(l.start(must.Get(l.on("r1").Modify(l.Context(), first, params(2))), approval).wait())
		l.wantWrites("r3+2")
	})
}

func TestAuthorityCountsOnlyForANodesOwnAgent(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		task := l.task("r2", alice)
		task.Agent = pki.AgentOf("r1")
		l.wantError(l.start(l.review(task, plan(add("r3", 1)))).wait(), icon.CodeNeedsApproval, "r2 cannot speak for agent@r1")
		l.check(l.launch(alice, plan(add("r3", 2))).wait())
		l.wantWrites("r3+2")
	})
}

func TestTheGateRatesRiskItself(t *testing.T) {
	inLab(t, func(l *lab) {
		inflated := plan(add("r3", 1))
		inflated.Risk = icon.High
		for _, c := range []struct {
			name      string
			plan      icon.Plan
			risk      icon.Risk
			approvals int
		}{
			{"a new route", plan(add("r3", 1)), icon.Low, 1},
			{"a route that the agent rates high", inflated, icon.High, 1},
			{"a link with a way round", plan(shut("r1", "r2")), icon.High, 1},
			{"the only link", plan(shut("r3", "r4")), icon.Critical, 2},
			{"both ways round, from two nodes", plan(shut("r1", "r2"), shut("r3", "r2")), icon.Critical, 2},
		} {
			if v := l.review(l.task("r1", alice), c.plan).Verdict; v.Risk != c.risk || v.Need.Approvals != c.approvals {
				l.Errorf("%s: got %+v, want %s and %d approvals", c.name, v, c.risk, c.approvals)
			}
		}
		l.wantWrites()
	})
}

func TestAPlanThatHasBecomeCriticalNeedsTwoPeople(t *testing.T) {
	inLab(t, func(l *lab) {
		review := l.review(l.task("r1", alice), plan(shut("r2", "r1")))
		l.byHand("r3", shut("r3", "r2").Action)
		l.wantError(l.start(review, l.approval(alice, review), l.approval(alice, review)).wait(), icon.CodeNeedsApproval, "two-people")
		l.wantWrites()
	})
}

func TestBadPlansAreRefusedByName(t *testing.T) {
	inLab(t, func(l *lab) {
		seen := func(age time.Duration, content string) []icon.Observation {
			return []icon.Observation{{Name: "routes", Time: time.Now().Add(-age), Content: content, Digest: fmt.Sprintf("%x", sha256.Sum256([]byte("x")))}}
		}
		for _, c := range []struct {
			code, words string
			spoil       func(*icon.Plan)
		}{
			{icon.CodeInvalidPlan, "must rate", func(p *icon.Plan) { p.Risk = "" }},
			{icon.CodeInvalidPlan, "no steps", func(p *icon.Plan) { p.Steps = nil }},
			{icon.CodeInvalidPlan, "limit is 5000", func(p *icon.Plan) { p.Steps = make([]icon.Step, icon.MaxSteps+1) }},
			{icon.CodeInvalidPlan, "two steps", func(p *icon.Plan) { p.Checks = p.Steps }},
			{icon.CodeInvalidPlan, `no node named "r9"`, func(p *icon.Plan) { p.Steps[0].Node = "r9" }},
			{icon.CodeInvalidPlan, "no tool", func(p *icon.Plan) { p.Steps[0].Tool = "telnet" }},
			{icon.CodeInvalidPlan, "r3 cannot", func(p *icon.Plan) { p.Steps[0].Params = []byte(`{"destination":"192.0.2/99"}`) }},
			{icon.CodeInvalidPlan, "misses blue", func(p *icon.Plan) { p.Goal = &icon.Goal{Text: "blue"} }},
			{icon.CodeStale, "is 6m0s old", func(p *icon.Plan) { p.Evidence = seen(6*time.Minute, "x") }},
			{icon.CodeStale, "no longer matches", func(p *icon.Plan) { p.Evidence = seen(0, "y") }},
			{icon.CodeStale, "expired", func(p *icon.Plan) { p.Expires = time.Now().Add(-time.Second) }},
		} {
			p := plan(add("r3", 1))
			p.Evidence, p.Expires = seen(time.Minute, "x"), time.Now().Add(time.Second)
			l.review(l.task("r1", alice), p)
			c.spoil(&p)
			_, err := l.tryReview(l.task("r1", alice), p)
			l.wantError(err, c.code, c.words)
		}
		l.wantWrites()
	})
}

func TestAChangeByHandMakesAPlanStale(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r3", linux.Put(route(3)))
		review := l.review(l.task("r1", alice), plan(add("r2", 2), put("r3", variant(3, 1400))))
		l.byHand("r3", linux.Put(variant(3, 1300)))
		byHand := l.snapshot()
		l.wantError(l.start(review, l.approval(alice, review)).wait(), icon.CodeStale, "192.0.2.3")
		l.wantWrites()

		l.rule(slowly)
		j := l.launch(alice, plan(add("r2", 2), put("r3", variant(3, 1400))))
		afterSteps(1)
		l.byHand("r3", linux.Put(variant(3, 1280)))
		l.wantError(j.wait(), icon.CodeStale)
		l.wantWrites("r2+2", "r2-2")
		l.byHand("r3", linux.Put(variant(3, 1300)))
		l.wantSnapshot(byHand)
	})
}

func TestStepsBuildOnEachOther(t *testing.T) {
	inLab(t, func(l *lab) {
		l.byHand("r2", linux.Put(route(1)))
		before := l.snapshot()
		task := l.do(l.task("r1", alice), plan(
			add("r2", 1), icon.Step{Node: "r2", Action: linux.Delete(route(1))}, put("r2", variant(1, 1400)), put("r2", variant(1, 1300))))
		l.wantWrites("r2-1", "r2+1", "r2+1")
		l.order(alice, icon.Undo, onTask(task.ID), icon.Completed)
		l.wantSnapshot(before)
	})
}

func TestAFailedCheckUndoesThePlanWhole(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(unattended)
		ping := func(to string) []icon.Step {
			return []icon.Step{{ID: "ping", Node: "r1", Action: linux.ReadProbe(linux.Probe{To: netip.MustParseAddr(to)}).Action}}
		}
		p := fourSteps()
		p.Checks = ping("10.1.0.99")
		l.wantError(l.launch(alice, p).wait(), icon.CodeFailed, "check ping on r1", "nothing of the plan remains")
		l.wantWrites("r1+1", "r2+2", "r3+3", "r4+4", "r4-4", "r3-3", "r2-2", "r1-1")
		p.Checks = ping("10.1.0.2")
		l.check(l.launch(alice, p).wait())
	})
}

func TestPolicyIsEnforcedAtEachPoint(t *testing.T) {
	inLab(t, func(l *lab) {
		task, r1 := l.task("r1", alice), l.on("r1")
		read := func() error {
			_, err := r1.gate.Read(l.Context(), task, linux.ReadInterfaces().Action)
			return err
		}
		review := func() error {
			_, err := l.tryReview(task, plan(add("r2", 1)))
			return err
		}
		for point, try := range map[icon.Point]func() error{
			icon.BeforeTask: func() error { return r1.Admit(task, a2u.Words("hello")) }, icon.BeforeRead: read,
			icon.BeforeWrite: review, icon.BeforePlan: review, icon.BeforeAnswer: func() error { return r1.Screen(task, "hello") },
		} {
			l.rule(unattended)
			l.check(try())
			l.rule(func(q icon.Question) icon.Verdict {
				return icon.Verdict{Deny: q.Point == point, Rule: "no-" + string(q.Point)}
			})
			l.wantError(try(), icon.CodeDenied, "no-"+string(point))
		}
		if refusals := l.events("r1", icon.KindRefused); len(refusals) != 5 {
			l.Errorf("logged %d refusals, want 5", len(refusals))
		}
	})
}

func TestARuleThatArrivesMidPlanStopsTheNextStep(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(slowly)
		j := l.launch(alice, fourSteps())
		afterSteps(1)
		l.rule(func(q icon.Question) icon.Verdict {
			return icon.Verdict{Deny: q.Point == icon.BeforeWrite, Rule: "window"}
		})
		l.wantError(j.wait(), icon.CodeDenied, "window")
		l.wantWrites("r1+1", "r1-1")
	})
}

func TestEachDutyNeedsItsOwnRole(t *testing.T) {
	inLab(t, func(l *lab) {
		l.rule(func(q icon.Question) icon.Verdict {
			return policy.Default().Decide(q).Strictest(icon.Verdict{Need: icon.Need{Duties: icon.Validation.Values()}})
		})
		task := l.task("r2", alice)
		review, other := l.review(task, plan(add("r3", 1))), l.review(task, plan(add("r3", 2)))
		j := l.start(review, l.approval(bob, review))
		sign := func(role pki.Role, duty icon.Duty, digest string) error {
			signer := pki.Identity{Name: "holder-of-" + string(role), Kind: pki.Person, Roles: []pki.Role{role}}
			_, err := icon.OpSignOff.Call(l.Context(), l.client("r2", signer), icon.SignOff{Duty: duty, PlanDigest: digest})
			return err
		}
		for _, duty := range icon.Validation.Values() {
			for _, role := range pki.Duties() {
				if role != pki.Role(duty) && !rpc.Is(sign(role, duty, review.Digest), rpc.Forbidden) {
					l.Errorf("the %s role could %s", role, duty)
				}
			}
			l.check(sign(pki.Role(duty), duty, other.Digest))
			time.Sleep(5 * time.Minute)
			l.wantWords(j.waitsFor(), fmt.Sprintf("tendril %s %s", duty, review.Digest))
			l.wantWrites()
			l.check(sign(pki.Role(duty), duty, review.Digest))
		}
		l.check(j.wait())
		l.wantWrites("r3+1")
	})
}
