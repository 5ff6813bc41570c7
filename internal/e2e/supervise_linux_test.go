package e2e_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

// supervised is a lab with a real kernel and an operator at r1.
type supervised struct {
	*user
	t *testing.T
}

func superviseLab(t *testing.T, shape string) supervised {
	t.Parallel()
	need.Program(t, "ip")
	u := newUser(t)
	u.run("lab", "up", shape)
	return supervised{u, t}
}

func (s supervised) tendril(args ...string) string {
	s.t.Helper()
	return s.run(in("r1", append([]string{"tendril"}, args...)...)...)
}

func (s supervised) fails(args ...string) string {
	s.t.Helper()
	got := s.try(in("r1", append([]string{"tendril"}, args...)...)...)
	if got.code != 1 {
		s.t.Fatalf("%q gave %+v, want exit status 1", args, got)
	}
	return got.stdout + got.stderr
}

func (s supervised) propose(text string) (task string) {
	s.t.Helper()
	proposal := s.tendril("ask", text)
	wantInOrder(s.t, proposal, "AWAITING_CONFIRMATION")
	return taskID.FindString(proposal)
}

func (s supervised) ip(node, args string) string {
	s.t.Helper()
	return s.run(in(node, append([]string{"ip"}, strings.Fields(args)...)...)...)
}

func (s supervised) tables(node string) string {
	s.t.Helper()
	return s.ip(node, "route") + s.ip(node, "-brief address show scope global") + s.ip(node, "-6 route show proto boot")
}

func TestUndoOnARealKernel(t *testing.T) {
	s := superviseLab(t, "ring:3")
	s.ip("r2", "address add 2001:db8::2/64 dev eth1 nodad")
	s.ip("r2", "route add 2001:db8:1::/48 via 2001:db8::3")
	s.ip("r2", "route add 198.51.100.0/24 dev eth1")
	before := s.tables("r2")

	shutdown := s.propose("shut down eth1 on r2")
	s.tendril("approve", shutdown)
	if now := s.tables("r2"); strings.Contains(now, "2001:db8::2") || strings.Contains(now, "198.51.100.0") {
		t.Fatalf("the kernel dropped nothing with the link:\n%s", now)
	}
	s.run("lab", "restart", "r2")
	wantInOrder(t, s.tendril("undo", "--task", shutdown, "--timeout", "1m"), "r2  + ", "198.51.100.0/24", "completed")
	eventually(t, "r2's tables are as before", func() bool { return s.tables("r2") == before })
	wantInOrder(t, s.tendril("undo", "--task", shutdown), "nothing left to undo")

	routes := s.propose("blackhole 192.0.2.0/24 on r2 and r3")
	s.tendril("approve", routes)
	s.ip("r2", "route del 192.0.2.0/24")
	eventually(t, "the route is put back", func() bool { return strings.Contains(s.tables("r2"), "blackhole 192.0.2.0/24") })
	s.ip("r3", "route replace prohibit 192.0.2.0/24")
	wantInOrder(t, s.fails("undo", "--task", routes), "r2  - blackhole", "r3  left route 192.0.2.0/24", "conflict", "partially-completed")
	if s.tables("r2") != before || !strings.Contains(s.tables("r3"), "prohibit 192.0.2.0/24") {
		t.Errorf("r2 has\n%sand r3\n%s", s.tables("r2"), s.tables("r3"))
	}
}

func TestStopAndLockFromTheCommandLine(t *testing.T) {
	s := superviseLab(t, "ring:3")
	before := s.tables("r2")
	waiting := s.propose("blackhole 192.0.2.0/24 on r2")
	s.run("lab", "kill", "r3")
	wantInOrder(t, s.fails("kill", "--all", "--timeout", "3s", "--id", "storm"), waiting, "running -> killed", "r3  unknown", "--id storm")
	s.fails("approve", waiting)
	s.run("lab", "restart", "r2")
	s.run("lab", "restart", "r3")
	s.tendril("kill", "--all", "--timeout", "1m", "--id", "storm")
	wantInOrder(t, s.fails("ask", "blackhole 192.0.2.0/24 on r2"), "ABORTED", "killed by operator")
	wantInOrder(t, s.fails("say", "don't resume everything"), "nothing was ordered")
	s.tendril("say", "resume everything")

	s.tendril("lock", "r2", "route", "--reason", "optics")
	wantInOrder(t, s.tendril("report"), "r2  lock: operator holds route", "optics", "3 of 3 nodes")
	s.tendril("unlock", "r2")

	redirected := s.propose("blackhole 192.0.2.0/24 on r2")
	s.tendril("redirect", "--task", redirected, "blackhole 203.0.113.0/24 on r3")
	eventually(t, "the new plan is shown", func() bool { return strings.Contains(s.tendril("task", "show", redirected), "r3  + blackhole") })
	s.tendril("approve", redirected)
	wantInOrder(t, s.tendril("cancel", redirected), "r3  - blackhole 203.0.113.0/24")
	if s.tables("r2") != before || strings.Contains(s.tables("r3"), "blackhole") {
		t.Errorf("r2 has\n%sand r3\n%s", s.tables("r2"), s.tables("r3"))
	}
}

func TestPolicyFromTheCommandLine(t *testing.T) {
	s := superviseLab(t, "ring:3")
	file := s.save("policy.yaml", []byte("agents:\n  r1: {authority: autonomus}\n"))
	wantInOrder(t, s.fails("policy", "check", file, "--json"), `"valid":false`, "policy.yaml:2:", "autonomous")
	s.fails("policy", "apply", file)

	const document = "agents:\n  r1: {authority: autonomous, max-risk: high}\n"
	s.save(file, []byte(document))
	s.tendril("policy", "check", file)
	s.tendril("policy", "apply", file)
	wantInOrder(t, s.tendril("policy", "show"), document)
	wantInOrder(t, s.tendril("policy", "add", "never add routes on r2", "--yes"), "then: deny")
	wantInOrder(t, s.fails("ask", "blackhole 192.0.2.0/24 on r2"), "never add routes on r2")
	s.tendril("ask", "blackhole 192.0.2.0/24 on r3")
	if strings.Contains(s.tables("r2"), "blackhole") || !strings.Contains(s.tables("r3"), "blackhole") {
		t.Errorf("r2 has\n%sand r3\n%s", s.tables("r2"), s.tables("r3"))
	}
}

// This one takes the whole default lease.
func TestARouterThatShutsItsOnlyLinkComesBack(t *testing.T) {
	s := superviseLab(t, "line:2")
	before := s.tables("r2")
	s.tendril("credential", "issue", "bob", "--role", "approve", "--out", s.home)
	task := s.propose("shut down eth1 on r2")
	wantInOrder(t, s.tendril("approve", task), "AWAITING_CONFIRMATION", "critical")
	bob := filepath.Join(s.home, "bob")
	wantInOrder(t, s.fails("approve", task, "--cert", bob+".pem", "--key", bob+".key"), "FAILED", "lease")
	eventually(t, "r2's tables are as before", func() bool { return s.tables("r2") == before })
}

func TestOrdersOverRESTCONF(t *testing.T) {
	curl := need.Program(t, "curl")
	s := superviseLab(t, "line:2")
	s.tendril("credential", "issue", "overseer", "--kind", "supervisor-agent", "--role", "intervene", "--out", s.home)
	post := func(node, as, operation, input string) string {
		t.Helper()
		script := `cd "$TENDRIL_STATE_DIR" && exec "$0" -sS --noproxy '*' --cacert ca.pem --cert "$1.pem" --key "$1.key" ` +
			`-H 'Content-Type: application/yang-data+json' -d "$3" "https://127.0.0.1:8443/restconf/operations/tendril-icon:$2"`
		return strings.Join(strings.Fields(s.run(in(node, "sh", "-c", script, curl, as, operation, `{"tendril-icon:input":`+input+`}`)...)), "")
	}
	overseer := filepath.Join(s.home, "overseer")
	const agent = `{"agent":"r2","timeout-seconds":60}`
	wantInOrder(t, post("r1", overseer, "pause", agent), `"applied":true`, `"name":"r2"`, `"before":"running","after":"paused"`)
	wantInOrder(t, post("r1", "operator", "pause", agent), `"applied":true`)
	wantInOrder(t, post("r1", overseer, "resume", agent), `"applied":false`, "pausedbyoperator")
	wantInOrder(t, post("r1", "operator", "resume", agent), `"applied":true`, `"after":"running"`)

	task := s.propose("blackhole 192.0.2.0/24 on r2")
	s.tendril("approve", task)
	wantInOrder(t, post("r1", "operator", "undo", `{"task-id":"`+task+`"}`), `"result":"completed"`, `"before":{"text":"blackhole192.0.2.0/24`)
	if strings.Contains(s.tables("r2"), "blackhole") {
		t.Errorf("r2 still has\n%s", s.tables("r2"))
	}
	wantInOrder(t, post("r2", "operator", "kill", `{"all":true}`), "partially-completed", "r2isnotasupervisor")
}
