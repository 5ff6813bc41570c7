package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

func TestAgentsAreListedAndAskedFromAnyNode(t *testing.T) {
	u := newUser(t)
	u.run("lab", "up", "line:3")
	wantInOrder(t, u.run(in("r3", "tendril", "agents")...), "SKILLS", "agent@r1", "diagnose", "agent@r2", "agent@r3")
	wantInOrder(t, u.run(in("r3", "tendril", "agents", "--skill", "query", "--json")...), `"node":"r1"`, "input-schema", "\n", `"node":"r3","local":true`)
	if r := u.try(in("r3", "tendril", "agents", "--skill", "juggle")...); r.code != 1 || !strings.Contains(r.stderr, `"juggle"`) {
		t.Errorf("a skill that nobody has: %+v", r)
	}
	wantInOrder(t, u.run(in("r3", "tendril", "ask", "--node", "r1", "show addresses")...), "10.0.0.1/32")
	wantInOrder(t, u.run(in("r3", "tendril", "ask", "--skill", "query", "show addresses")...), "10.0.0.3/32")
	wantInOrder(t, u.run(in("r3", "tendril", "ask", "--server", "127.0.0.1:8443", "--node", "r2", "show addresses")...), "10.0.0.2/32")
}

func TestWhatRESTCONFAcknowledgedSurvivesAKill(t *testing.T) {
	need.Program(t, "curl")
	u := newUser(t)
	u.run("lab", "up", "line:1")
	const script = `cd "$TENDRIL_STATE_DIR" && curl -sS --fail-with-body --noproxy '*' --cacert ca.pem --cert operator.pem --key operator.key \
		-H 'Content-Type: application/yang-data+json' https://127.0.0.1:8443/restconf/operations/ietf-nma-a2u:submit-intent \
		-d '{"request-id":"once","intent":{"mode":"natural-language","natural-language":{"text":"show routes"}}}'`
	submit := func() string {
		return regexp.MustCompile(`task-id":"([^"]+)`).FindStringSubmatch(u.run(in("r1", "sh", "-c", script)...))[1]
	}
	first := submit()
	u.run("lab", "restart", "r1") // by SIGKILL
	if again := submit(); again != first {
		t.Errorf("the retry made %s beside %s", again, first)
	}
	wantInOrder(t, u.run(in("r1", "tendril", "task", "watch", first, "--json")...), "COMPLETED")
}
