package policy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestWithNoDocumentPeopleDecide(t *testing.T) {
	inLab(t, "", func(l *lab) {
		change := l.propose("r2", route("r3", 1))
		change.waits("people-decide")
		l.WantWrites()
		change.approvedBy(l.Alice).runs()
		l.WantWrites("r3+1")

		cut := l.propose("r2", shut("r3", "r2"), shut("r3", "r4"))
		cut.waits("two-people")
		cut.approvedBy(l.Alice).waits("two-people")
		l.WantWrites()
	})
}

// ICON CTL-1.
func TestRiskWeighsOperationRoleAndStability(t *testing.T) {
	inLab(t, `
agents: {"*": {authority: autonomous, max-risk: low}}
rules:
  - {name: access-links, match: {roles: [access], effects: [shuts-link, alters, deletes, disrupts, strands]}, lower-risk: medium}
  - {name: last-path, when: "stranded.exists(p, p.within('203.0.113.0/24'))", risk: critical}
`, func(l *lab) {
		l.propose("r1", route("r3", 1)).runs()
		l.WantWrites("r3+1")

		access := l.propose("r1", shut("r3", "r2")).waits("authority")
		core := l.propose("r1", shut("r2", "r3")).waits("authority")
		last := l.propose("r1", shut("r2", "r4")).waits("two-people")
		got := []icon.Risk{access.Verdict.Risk, core.Verdict.Risk, last.Verdict.Risk, last.Plan.Risk}
		if want := []icon.Risk{icon.Medium, icon.High, icon.Critical, icon.Low}; !slices.Equal(got, want) {
			l.Errorf("the three shutdowns, and the agent's word for the last, are %v, want %v", got, want)
		}
		l.plan("r1", icon.Plan{Steps: []icon.Step{route("r3", 2)}, Risk: icon.High}).waits("authority", "the risk is high")
		l.plan("r1", icon.Plan{Steps: []icon.Step{route("r3", 2)}}).Ends(a2u.Failed, "must rate the plan's risk")
		l.WantWrites()
	})
}

// ICON CTL-2.
func TestEachBlastRadiusLimit(t *testing.T) {
	inLab(t, "", func(l *lab) {
		for _, c := range []struct {
			limit, figure string
			at, over      []icon.Step
		}{
			{"devices: 2", "3 devices, and the limit is 2", []icon.Step{route("r2", 1), route("r3", 1)}, []icon.Step{route("r2", 2), route("r3", 2), route("r4", 2)}},
			{"links: 1", "2 links, and the limit is 1", []icon.Step{shut("r2", "r3")}, []icon.Step{shut("r2", "r3"), shut("r4", "r5")}},
			{"services: 1", "2 services, and the limit is 1", []icon.Step{shut("r3", "r4")}, []icon.Step{shut("r2", "r4")}},
			{"customers: 1", "2 customers, and the limit is 1", []icon.Step{shut("r3", "r4")}, []icon.Step{shut("r2", "r4")}},
		} {
			l.apply(autonomous + "blast-radius: {override: false, " + c.limit + "}")
			l.propose("r1", c.over...).isRefused("blast-radius", c.figure)
			l.WantWrites()
			within := l.propose("r1", c.at...)
			within.runs()
			if got := l.Wrote(); len(got) != len(c.at) {
				l.Errorf("at %s the gates wrote %q", c.limit, got)
			}
			within.undo()
			l.Wrote()
		}

		// About 2 Mbit/s cross the chord, and nothing crosses r2-r3.
		ctx, stop := context.WithCancel(l.Context())
		var traffic sync.WaitGroup
		defer traffic.Wait()
		defer stop()
		traffic.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				_, _ = l.Kernel("r2").Probe(ctx, linux.Probe{To: netip.MustParseAddr("10.24.0.4"), Size: 1250})
			}
		})
		l.apply(autonomous + "blast-radius: {override: false, traffic-mbps: 1}")
		l.propose("r1", shut("r2", "r4")).isRefused("blast-radius", "traffic-mbps, and the limit is 1")
		l.WantWrites()
		l.apply(autonomous + "blast-radius: {override: false, traffic-mbps: 3}")
		l.propose("r1", shut("r2", "r4")).runs()
		l.WantWrites("r2 to-r4 down")
	})
}

// ICON CTL-2.
func TestOnlyAPersonOverridesALimitAndOnlyOnce(t *testing.T) {
	inLab(t, autonomous+"blast-radius: {devices: 1}\ncritical-approvals: 1", func(l *lab) {
		wide := l.propose("r1", route("r2", 1), route("r3", 1))
		if v := wide.waits("blast-radius", "2 devices").Verdict; !v.Need.Override || v.Risk != icon.Critical {
			l.Errorf("the verdict is %+v", v)
		}
		l.wantError(wide.Resolve(l.Empower("overseer", pki.SupervisorAgent), a2u.ResolveInput{Action: a2u.Approve}), rpc.Forbidden, "a person must")
		l.WantWrites()
		wide.approvedBy(l.Alice).runs()
		l.propose("r1", route("r2", 2), route("r3", 2)).waits("blast-radius")
		l.WantWrites("r2+1", "r3+1")
	})
}

// ICON CTL-3.
func TestRatesOfTheDocumentSpaceWrites(t *testing.T) {
	inLab(t, "", func(l *lab) {
		for i, c := range []struct {
			limit string
			nodes [2]string
			apart bool
		}{
			{"device", [2]string{"r2", "r2"}, true}, {"device", [2]string{"r3", "r4"}, false},
			{"operator", [2]string{"r3", "r4"}, true}, {"global", [2]string{"r3", "r4"}, true},
		} {
			l.apply(autonomous + "limits: {" + c.limit + ": {rate: 0.2}}")
			a, b := l.propose("r1", route(c.nodes[0], byte(i))), l.propose("r5", route(c.nodes[1], byte(100+i)))
			a.runs()
			b.runs()
			if gap := l.Written()[2*i+1].At.Sub(l.Written()[2*i].At); gap >= 4*time.Second != c.apart {
				l.Errorf("under a %s rate, writes on %v are %s apart", c.limit, c.nodes, gap)
			}
		}
	})
}

// ICON CTL-5. Fake time begins at midnight.
func TestWorkStaysInsideItsWindow(t *testing.T) {
	inLab(t, `
windows: {nightly: {from: "00:00", to: "00:05"}}
limits: {device: {rate: 0.05}}
rules: [{name: core-by-night, match: {roles: [core]}, window: nightly}]
`, func(l *lab) {
		l.propose("r1", route("r2", 1)).approvedBy(l.Alice).runs()
		l.WantWrites("r2+1")

		time.Sleep(time.Until(time.Now().Truncate(time.Hour).Add(4*time.Minute + 50*time.Second)))
		l.Check(second(icon.OpLock.Call(l.Context(), l.As(l.bob, "r4"), icon.LockInput{Seconds: 30})))
		queued := l.propose("r1", route("r4", 1)).approvedBy(l.Alice)
		l.propose("r1", route("r2", 2), route("r2", 3)).approvedBy(l.Alice).isRefused("core-by-night", "nightly is closed")
		queued.isRefused("core-by-night")
		l.WantWrites("r2+2", "r2-2")

		l.propose("r1", route("r3", 1)).approvedBy(l.Alice).runs()
		l.WantWrites("r3+1")
	})
}

func second[T any](_ T, err error) error { return err }

// ICON CTL-8.
func TestAChainCallsEachApproverInTurn(t *testing.T) {
	inLab(t, autonomous+`
chains:
  noc:
    - {approver: alice, wait: 20s, webhook: "https://chain.invalid/alice"}
    - {approver: bob, wait: 20s, webhook: "https://chain.invalid/bob"}
    - {approver: carol, wait: 1m, webhook: "https://chain.invalid/carol"}
rules: [{name: core-links, match: {roles: [core], effects: [shuts-link]}, need: {chain: noc}}]
`, func(l *lab) {
		calls, refused := make(chan string, 100), new(atomic.Bool)
		webhooks.Store("chain.invalid", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var n policy.Notice
			if err := json.UnmarshalRead(r.Body, &n); err != nil || "/"+n.Approver != r.URL.Path || n.Rule != "core-links" || n.Node != "r3" {
				l.Errorf("%s got %+v, %v", r.URL, n, err)
			}
			if n.Approver == "bob" && !refused.Swap(true) {
				w.WriteHeader(http.StatusServiceUnavailable)
				n.Approver = "bob, who is busy"
			}
			calls <- n.Approver
		}))
		wantCall := func(approver string) {
			l.Helper()
			select {
			case got := <-calls:
				if got != approver {
					l.Fatalf("called %s, want %s", got, approver)
				}
			case <-time.After(30 * time.Second):
				l.Fatalf("%s was not called", approver)
			}
		}
		asked := l.propose("r3", shut("r2", "r4"))
		wantCall("alice")
		wantCall("bob, who is busy")
		l.Check(l.Restart(l.Context(), "r3"))
		wantCall("bob")
		wantCall("carol")
		l.Check(l.Converge(l.Context()))

		approve := a2u.ResolveInput{Action: a2u.Approve}
		l.wantError(asked.Resolve(l.Empower("overseer", pki.SupervisorAgent), approve), rpc.Forbidden)
		l.wantError(asked.Resolve(l.Empower("dave", pki.Person), approve), rpc.Forbidden, "approval chain")
		l.wantError(asked.Resolve(l.carol, a2u.ResolveInput{Action: a2u.Approve, PlanDigest: "another"}), rpc.Conflict, "another plan")
		l.WantWrites()
		approve.ConfirmationID = asked.Ends(a2u.AwaitingConfirmation).ConfirmationID
		asked.approvedBy(l.carol).runs()
		l.wantError(second(asked.As(l.carol).Resolve(l.Context(), approve)), rpc.Conflict)
		l.WantWrites("r2 to-r4 down")

		ignored := l.propose("r3", shut("r4", "r5"))
		for _, approver := range []string{"alice", "bob", "carol"} {
			wantCall(approver)
		}
		time.Sleep(2 * time.Minute)
		ignored.Ends(a2u.Failed, "no answer")
		l.WantWrites()
		if len(calls) > 0 {
			l.Errorf("%s was called once too often", <-calls)
		}
	})
}

// ICON CTL-9.
func TestAuthorityGrowsInStages(t *testing.T) {
	inLab(t, "agents: {r2: {authority: read-only}}", func(l *lab) {
		l.propose("r2", route("r3", 1)).isRefused("authority", "r2 is read-only")
		l.WantWrites()

		l.apply("agents: {r2: {authority: restricted, unattended: [{roles: [access], prefixes: [192.0.2.0/28]}]}}")
		l.propose("r2", route("r3", 1)).runs()
		l.propose("r2", route("r3", 16)).waits("authority", "restricted")
		l.propose("r2", route("r4", 1)).waits("authority", "restricted")
		l.WantWrites("r3+1")

		l.apply("agents: {r2: {authority: autonomous}}")
		l.propose("r2", route("r4", 1)).runs()
		l.propose("r3", route("r4", 2)).waits("people-decide")
		l.WantWrites("r4+1")
	})
}

// ICON CTL-9.
func TestFailuresLowerAuthorityUntilAPersonRestoresIt(t *testing.T) {
	inLab(t, autonomous+"reactions: [{name: three-strikes, on: failure, count: 3, within: 1h, lower-to: read-only}]", func(l *lab) {
		fail := func() {
			l.Helper()
			ping := icon.Step{ID: "ping", Node: "r2", Action: linux.ReadProbe(linux.Probe{To: netip.MustParseAddr("10.99.0.1")}).Action}
			l.plan("r2", icon.Plan{Steps: []icon.Step{route("r2", 1)}, Checks: []icon.Step{ping}, Risk: icon.Low}).Ends(a2u.Failed, "check ping")
			l.WantWrites("r2+1", "r2-1")
		}
		fail()
		fail()
		l.propose("r2", route("r3", 1)).runs()
		l.WantWrites("r3+1")
		l.Check(second(icon.OpLock.Call(l.Context(), l.As(l.bob, "r4"), icon.LockInput{Seconds: 45})))
		queued := l.propose("r2", route("r4", 1))
		fail()
		queued.isRefused("authority", "lowered by reaction three-strikes: 3 failures")

		for _, node := range []string{"r1", "r2"} {
			l.Check(l.Restart(l.Context(), node))
		}
		l.Check(l.Converge(l.Context()))
		l.apply(`agents: {"*": {authority: autonomous, min-trust: 0}}`) // so that only the cap holds r2
		restore := policy.AuthorityInput{Agent: "r2", Authority: policy.Autonomous}
		for _, agent := range []pki.Credential{l.Empower("overseer", pki.SupervisorAgent), l.keyring("r2").Agent(), l.keyring("r2").Node()} {
			l.wantError(second(policy.OpCapAuthority.Call(l.Context(), l.As(agent, "r1"), restore)), rpc.Forbidden)
			l.wantError(second(policy.OpApply.Call(l.Context(), l.As(agent, "r1"), policy.ApplyInput{Document: "{}"})), rpc.Forbidden)
		}
		l.propose("r2", route("r3", 2)).isRefused("authority")
		l.propose("r3", route("r3", 3)).runs()
		l.WantWrites("r3+3")

		l.Check(second(policy.OpCapAuthority.Call(l.Context(), l.As(l.Alice, "r1"), restore)))
		l.propose("r2", route("r3", 2)).runs()
		l.WantWrites("r3+2")
	})
}

// ICON CTL-11.
func TestPrioritiesSettleConflicts(t *testing.T) {
	rules := []string{
		"  - {name: spare-is-routable, domain: routing, match: {prefixes: [192.0.2.0/24]}, then: allow}\n",
		"  - {name: spare-is-dark, domain: security, match: {prefixes: [192.0.2.0/24]}, then: deny}\n",
	}
	document := func(routing, security int) string {
		return fmt.Sprintf("%spriorities: {routing: %d, security: %d}\nrules:\n%s", autonomous, routing, security, strings.Join(rules, ""))
	}
	inLab(t, "", func(l *lab) {
		for range 2 {
			slices.Reverse(rules)
			l.apply(document(1, 2))
			for _, node := range []string{"r1", "r2", "r3", "r4", "r5"} {
				l.propose(node, route(node, 1)).isRefused("spare-is-dark", "outweighs spare-is-routable")
			}
		}
		l.WantWrites()
		l.apply(document(2, 1))
		l.propose("r1", route("r4", 1)).runs()
		l.WantWrites("r4+1")

		l.apply(document(1, 1))
		tied := l.propose("r1", route("r4", 2))
		tied.waits("spare-is-dark", "spare-is-routable")
		l.WantWrites()
		tied.approvedBy(l.Alice).runs()
		l.WantWrites("r4+2")

		const ten = "[0,1,2,3,4,5,6,7,8,9]"
		costly := strings.Repeat(ten+".all(x, ", 6) + "op != ''" + strings.Repeat(")", 6)
		for condition, why := range map[string]string{"params.absent == 1": "no such key", costly: "cost limit"} {
			l.apply(document(2, 1) + `  - {name: faulty, domain: security, then: allow, when: "` + condition + `"}`)
			l.propose("r1", route("r4", 3)).isRefused("faulty", why)
		}
		l.WantWrites()
	})
}

// ICON CTL-17.
func TestOneCoreRouterAtATime(t *testing.T) {
	const slow = autonomous + "limits: {device: {rate: 0.5}}\n"
	inLab(t, slow, func(l *lab) {
		overlap := func(n byte, other string) bool {
			a, b := l.propose("r2", route("r2", n), route("r2", n+1), route("r2", n+2)), l.propose(other, route(other, n), route(other, n+1), route(other, n+2))
			a.runs()
			b.runs()
			return len(slices.CompactFunc(l.Wrote(), func(x, y string) bool { return x[:2] == y[:2] })) > 2
		}
		if !overlap(10, "r4") {
			l.Error("the core routers took turns with no rule")
		}
		l.say("one core router under change at a time")
		if overlap(20, "r4") {
			l.Error("two core routers were changed at once")
		}
		if !overlap(30, "r3") {
			l.Error("an access router waited for the core")
		}
	})
}

// ICON CTL-17.
func TestBoundariesFollowHealthAndThreat(t *testing.T) {
	inLab(t, autonomous+`
limits: {device: {rate: 0.05}}
rules:
  - {name: fragile, when: health.links_down >= 2, then: deny}
  - {name: under-attack, when: threat >= high, then: deny}
`, func(l *lab) {
		readOnly := func(rule string) {
			l.Helper()
			for _, node := range []string{"r1", "r2", "r3", "r4", "r5"} {
				l.propose(node, route(node, 9)).isRefused(rule)
			}
			l.WantWrites()
		}
		l.Check(l.Cut(l.Context(), "r2", "r4"))
		time.Sleep(10 * time.Second)
		done := l.propose("r5", route("r5", 1))
		done.runs()
		running := l.propose("r1", route("r1", 1), route("r1", 2))
		time.Sleep(time.Second)
		l.WantWrites("r5+1", "r1+1")

		l.Check(l.Cut(l.Context(), "r3", "r4"))
		running.isRefused("fragile")
		l.WantWrites("r1-1")
		readOnly("fragile")
		if down := l.status("r4").LinksDown; !slices.Equal(down, []string{"r2--r4", "r3--r4"}) {
			l.Errorf("r4 says that %q are down", down)
		}
		done.undo()
		l.WantWrites("r5-1")

		l.Check(l.Heal(l.Context(), "r3", "r4"))
		l.Check(l.Converge(l.Context()))
		time.Sleep(10 * time.Second)
		l.propose("r3", route("r3", 1)).runs()
		l.WantWrites("r3+1")

		overseer := l.As(l.Empower("overseer", pki.SupervisorAgent), "r1")
		l.Check(second(policy.OpSetThreat.Call(l.Context(), overseer, policy.ThreatInput{Level: "high"})))
		l.wantError(second(policy.OpSetThreat.Call(l.Context(), overseer, policy.ThreatInput{Level: "low"})), rpc.Forbidden)
		readOnly("under-attack")
		l.Check(second(policy.OpSetThreat.Call(l.Context(), l.As(l.Alice, "r1"), policy.ThreatInput{Level: "medium"})))
		l.propose("r4", route("r4", 1)).runs()
		l.WantWrites("r4+1")
	})
}
