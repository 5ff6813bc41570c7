package e2e_test

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// Each scenario sets its own policy, and leaves the kernels as it found them.
func TestScenariosOnFiveRouters(t *testing.T) {
	t.Parallel()
	r := upRing(t)
	baseline := r.snapshot()
	for _, scenario := range ringScenarios() {
		if !t.Run(scenario.name, func(t *testing.T) {
			defer func(outer *testing.T) { r.t, r.user.t = outer, outer }(r.t)
			r.t, r.user.t = t, t
			r.policy(scenario.policy)
			scenario.run(r)
			if now := r.snapshot(); !slices.Equal(now, baseline) {
				t.Errorf("the kernels hold\n%s\nwant\n%s", strings.Join(now, "\n"), strings.Join(baseline, "\n"))
			}
			r.writes()
		}) {
			return // the next would start from what this one left
		}
	}
}

type ringScenario struct {
	name, policy string
	run          func(ring)
}

// twin is the near twin of a refusal: one route on a node, added and taken back.
func (r ring) twin(node string) {
	r.t.Helper()
	r.undo(r.does(routes(node)))
	r.wantWrites(node+" +192.0.2.1", node+" -192.0.2.1")
}

const (
	shutChord = "shut down to-r4 on r2"
	// slowly leaves a plan waiting after its first write, until the policy changes.
	slowly = autonomous + "limits: {global: {rate: 0.01}}\nsettings: {queue-timeout: 10m}"
)

func ringScenarios() []ringScenario {
	return []ringScenario{
		{"CTL-1 risk", autonomous, func(r ring) {
			r.twin("r3")
			task := r.propose(shutChord)
			wantInOrder(r.t, r.tendril("task", "show", task), "high")
			r.try(in("r1", "tendril", "reject", task)...)
			r.wantWrites()
		}},
		{"CTL-2 blast radius", autonomous + "blast-radius: {devices: 1, customers: 1, override: false}", func(r ring) {
			r.refuses(routes("r2", "r3"), "2 devices, and the limit is 1")
			r.refuses(shutChord, "2 customers, and the limit is 1")
			r.twin("r2")
		}},
		{"CTL-3 rates", autonomous + "limits: {device: {rate: 0.01}}\nsettings: {queue-timeout: 0s}", func(r ring) {
			r.twin("r5")
			r.refuses(routes("r5"), `the limit "device r5"`)
		}},
		{"CTL-4 cancel", autonomous, func(r ring) {
			r.tendril("cancel", r.does(routes("r2", "r2", "r4")))
			r.wantWrites("r2 +192.0.2.1", "r2 +192.0.2.2", "r2 -192.0.2.2", "r2 -192.0.2.1", "r4 +192.0.2.3", "r4 -192.0.2.3")
		}},
		{"CTL-5 time and freshness", "windows: {past: {from: 2001-01-01 00:00, to: 2001-01-02 00:00}}\nrules: [{name: w, match: {roles: [core]}, window: past}]", func(r ring) {
			r.refuses(routes("r2"), "past is closed")
			task := r.propose(routes("r3"))
			r.ip("r3", "route add blackhole 192.0.2.1")
			wantInOrder(r.t, r.fails("approve", task), "stale")
			r.wantWrites("r3 +192.0.2.1")
			r.ip("r3", "route del blackhole 192.0.2.1")
		}},
		{"CTL-6 duties and CTL-8 approval", "rules: [{name: four-eyes, need: {not-requester: true}}]", func(r ring) {
			task := r.propose(routes("r3"))
			wantInOrder(r.t, r.try(in("r1", "tendril", "approve", task)...).stderr, "someone else must approve")
			r.wantWrites()
			r.tendril(r.as("bob", "person", "approve", task)...)
			r.wantWrites("r3 +192.0.2.1")
			r.undo(task)
		}},
		{"CTL-7 access", "agents: {r1: {authority: autonomous, may-write: [{domains: [east], ops: [add-route]}]}}", func(r ring) {
			r.refuses(routes("r2"), "outside what agent r1 may write")
			r.refuses("shut down to-r2 on r3", "outside what agent r1 may write")
			r.twin("r3")
		}},
		{"CTL-9 authority", autonomous, func(r ring) {
			r.tendril("policy", "cap", "r1", "read-only")
			r.refuses(routes("r3"), "read-only")
			r.tendril("policy", "cap", "r1", "none")
			r.twin("r3")
		}},
		{"CTL-10 locks", autonomous + "settings: {queue-timeout: 0s}", func(r ring) {
			r.tendril("lock", "r4")
			r.refuses(routes("r4"), "operator holds the whole node until")
			r.twin("r1")
			r.tendril("unlock", "r4")
		}},
		{"CTL-11 policy conflict", conflict("security: 2, routing: 1"), func(r ring) {
			r.refuses(routes("r5"), "dark (security", "outweighs routable")
			r.policy(conflict("security: 1, routing: 2"))
			r.twin("r5")
		}},
		{"CTL-12 precedence", `agents: {"*": {authority: autonomous, max-risk: high}}`, func(r ring) {
			task := r.does(routes("r2"))
			wantInOrder(r.t, r.fails(r.as("planner", "orchestrator", "ask", "delete the route to 192.0.2.1/32 on r2")...), "set by operator", "ranks higher than planner")
			r.wantWrites("r2 +192.0.2.1")
			r.undo(task)
		}},
		{"CTL-13 intent", autonomous, func(r ring) {
			task := r.does("connect r1 to 10.0.0.4 avoiding r2")
			wantInOrder(r.t, r.ip("r1", "route get 10.0.0.4"), "dev to-r5")
			if writes := r.writes(); slices.ContainsFunc(writes, func(w string) bool { return strings.HasPrefix(w, "r2") }) {
				r.t.Errorf("the kernels saw %q", writes)
			}
			r.undo(task)
		}},
		{"CTL-16 reconciliation", autonomous + "settings: {reconcile-every: 100ms}", func(r ring) {
			task := r.does(routes("r1"))
			r.ip("r1", "route del 192.0.2.1")
			r.awaits("192.0.2.1 10.12.0.2")
			r.ip("r1", "route replace 192.0.2.1 via 10.15.0.5")
			var repair string
			eventually(r.t, "a repair waits", func() bool {
				_, rest, _ := strings.Cut(r.tendril("report"), "tendril approve ")
				repair = taskID.FindString(rest)
				return repair != "" && strings.Contains(r.tendril("task", "show", repair), "AWAITING_CONFIRMATION")
			})
			r.wantWrites("r1 +192.0.2.1", "r1 -192.0.2.1", "r1 +192.0.2.1", "r1 +192.0.2.1")
			r.tendril("approve", repair)
			r.awaits("192.0.2.1 10.12.0.2")
			r.undo(task)
		}},
		{"CTL-17 boundaries", autonomous + "rules: [{name: lockdown, when: threat >= high, then: deny}]", func(r ring) {
			task := r.does(routes("r3"))
			r.tendril("policy", "threat", "high")
			r.undo(task)
			r.wantWrites("r3 +192.0.2.1", "r3 -192.0.2.1")
			r.refuses(routes("r3"), "lockdown")
			r.tendril("policy", "threat", "low")
		}},
		{"INT-1 pause and ARC-2 plain words", slowly, func(r ring) {
			task := r.begins(routes("r2", "r4"))
			r.tendril("say", "pause everything touching r4")
			r.policy(autonomous)
			time.Sleep(300 * time.Millisecond) // in which a task that was not held would write
			r.wantWrites("r2 +192.0.2.1")
			r.tendril("say", "resume everything touching r4")
			r.tendril("task", "watch", task)
			r.wantWrites("r4 +192.0.2.2")
			r.undo(task)
		}},
		{"INT-2 rollback", "", func(r ring) {
			task := r.propose(shutChord)
			r.tendril("approve", task)
			if strings.Contains(strings.Join(r.snapshot(), "\n"), "203.0.113.0") {
				r.t.Error("the kernel dropped nothing with the link")
			}
			r.undo(task)
		}},
		{"INT-4 correction", "", func(r ring) {
			task := r.propose(routes("r2"))
			r.tendril("redirect", "--task", task, routes("r5"))
			eventually(r.t, "the new plan waits", func() bool { return strings.Contains(r.tendril("task", "show", task), "r5  + ") })
			r.tendril("approve", task)
			r.wantWrites("r5 +192.0.2.1")
			r.undo(task)
		}},
		{"ARC-1 policy in words and ARC-10 central policy", autonomous, func(r ring) {
			r.tendril("policy", "add", "never add routes on core routers", "--yes")
			r.refuses(routes("r4"), "never add routes on core routers")
			r.twin("r3")
		}},
		{"ARC-4 emergency override", autonomous + "limits: {operator: {rate: 0.01}}\nsettings: {queue-timeout: 10m}", func(r ring) {
			r.begins(routes("r2", "r4"))
			wantInOrder(r.t, r.try(in("r1", "tendril", "kill", "all")...).stderr, "tendril kill --all")
			wantInOrder(r.t, r.tendril("stop", "--all", "--rollback", "--timeout", "1m"), "running -> killed")
			r.wantWrites("r2 +192.0.2.1", "r2 -192.0.2.1")
			r.refuses(routes("r3"), "killed by operator")
			r.tendril("resume", "--all", "--timeout", "1m")
		}},
		{"CTL-14 lost supervisor", autonomous + "settings: {supervisor-timeout: 1s}", func(r ring) {
			r.run("lab", "cut", "r3", "r2", "--silent")
			r.run("lab", "cut", "r3", "r4", "--silent")
			r.writes()
			time.Sleep(time.Second) // the timeout
			wantInOrder(r.t, r.try(in("r3", "tendril", "ask", "add a route to 192.0.2.1/32 via 10.34.0.4 on r3")...).stdout, "FAILED", "fail-safe")
			wantInOrder(r.t, r.run(in("r3", "tendril", "ask", "show routes")...), "10.34.0.0/24")
			r.wantWrites()
		}},
	}
}

func conflict(priorities string) string {
	return autonomous + "priorities: {" + priorities + `}
rules:
  - {name: dark, domain: security, match: {prefixes: [192.0.2.0/24]}, then: deny}
  - {name: routable, domain: routing, match: {prefixes: [192.0.2.0/24]}, then: allow}`
}
