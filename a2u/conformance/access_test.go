package conformance_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/nma/peer"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestNothingIsServedToAStranger(t *testing.T) {
	r := start(t)
	foreign := must.Get(must.Get(pki.NewAuthority(r.credential.Domain)).Issue(pki.Operator()))
	for _, credential := range []pki.Credential{{}, foreign} {
		for _, path := range []string{"/.well-known/host-meta", "/restconf", state, stream, "/yang/tendril-a2u.yang"} {
			r.connect(t, credential).get(path).refused(401, "access-denied").has("error-info/error/error-type", "unauthorized")
		}
	}
	plain, err := http.Get("http://" + r.node().APIAddr() + state)
	check(t, err)
	defer plain.Body.Close()
	if body := must.Get(io.ReadAll(plain.Body)); plain.StatusCode == http.StatusOK || strings.Contains(string(body), "agent-id") {
		t.Errorf("without TLS: %s", body)
	}
	r.call("submit-intent", object(query), "Sec-Fetch-Site", "cross-site").refused(403, "access-denied")
}

func TestRoles(t *testing.T) {
	r := start(t)
	reader, proposer, approver := r.as("reader", "", pki.ReadOnly), r.as("proposer", "", pki.Propose), r.as("approver", "", pki.Approve)
	operators, _ := r.propose(1)
	events := reader.subscribe(allEvents)
	own, confirmation := proposer.propose(2)

	reader.entry("task", own)
	events.await("confirmation-required").has("confirmation-id", confirmation)
	for _, refusal := range []reply{
		reader.call("submit-intent", object(query)), reader.resolve(confirmation, "approve"), reader.abort(own),
		proposer.resolve(confirmation, "approve"), proposer.abort(operators),
		approver.call("submit-intent", object(query)),
		r.as("dialler", "", pki.Dial).get(state),
	} {
		refusal.refused(403, "access-denied").has("error-info/error/error-type", "forbidden")
	}
	reader.netconf().call(submitXML).contains("<error-tag>access-denied</error-tag>")
	if _, err := reader.cbor().Submit(t.Context(), a2u.SubmitInput{Intent: a2u.Words("show routes")}); !rpc.Is(err, rpc.Forbidden) {
		t.Errorf("over CBOR: %v", err)
	}
	proposer.abort(own).ok()
	approver.abort(operators).ok()
}

func TestARoleIsCheckedBeforeTheInput(t *testing.T) {
	r := start(t)
	reader := r.as("reader", "", pki.ReadOnly)
	for _, op := range []string{
		"submit-intent", "resolve-confirmation", "abort-task", "tendril-a2u:clarify-task", "tendril-icon:pause", "tendril-icon:lock",
		"tendril-icon:apply-policy", "tendril-trust:give-feedback", "tendril-trust:accept-feedback", "tendril-audit:accept", subscribed + "kill-subscription",
	} {
		for _, input := range []string{`{"no-such-member":1}`, `{`} {
			reader.call(op, input).refused(403, "access-denied")
			r.call(op, input).is(400)
		}
	}
	reader.call("tendril-icon:sign-off", `{`).is(403)
	reader.call("tendril-icon:report", `{`).is(400)
	reader.call("tendril-a2u:list-tasks", `{"no-such-member":1}`).is(400)
	reader.netconf().call(strings.ReplaceAll(submitXML, "mode>", "mood>")).contains("<error-tag>access-denied</error-tag>")
}

func TestTenantsSeeOnlyTheirOwn(t *testing.T) {
	r := start(t)
	blue, red := r.as("ann", "blue", pki.Propose, pki.Approve), r.as("bob", "red", pki.Propose, pki.Approve)
	events, changes, session := red.subscribe(allEvents), red.subscribe(operational, onChange), red.netconf()
	session.call(createSubscription).contains("<ok/>")
	changes.next()
	task, confirmation := blue.propose(1)
	intent := r.entry("task", task).has("tenant-id", "blue").text("parent-intent-id")

	red.call("submit-intent", object(member("tenant-id", "blue"), query)).refused(403, "access-denied")
	for _, refusal := range []reply{
		red.get(state + "/task=" + task), red.get(state + "/intent=" + intent), red.get(state + "/confirmation=" + confirmation),
		red.abort(task), red.resolve(confirmation, "approve"),
	} {
		refusal.refused(404, "invalid-value")
	}
	red.get(data).ok().lacks(task)
	red.call("tendril-a2u:list-tasks", "").ok().lacks(task)
	session.call(`<get/>`).contains("agent-id").lacks(task)
	if _, err := red.cbor().Task(t.Context(), task); !rpc.Is(err, rpc.NotFound) {
		t.Errorf("over CBOR: %v", err)
	}

	// The operator may name any tenant, and that task is the first that red hears of.
	reds := r.submit(member("tenant-id", "red"), query).text("task-id")
	for _, first := range []document{events.next(), changes.next(), session.next()} {
		first.contains(reds).lacks(task)
	}
}

func TestRevocationReachesOpenConnections(t *testing.T) {
	r := start(t)
	gone := r.as("gone", "", pki.ReadOnly)
	events, session := gone.subscribe(allEvents), gone.netconf()
	gone.get(state).ok()
	r.revoke("gone")
	gone.get(state).refused(401, "access-denied")
	events.ends()
	session.ends()
	if connection, err := gone.ssh("gone"); err == nil {
		connection.Close()
		t.Error("a revoked key logs in")
	}
}

func TestAFloodIsLimitedAndStarvesNobody(t *testing.T) {
	r := start(t, func(cfg *asa.Config) { cfg.API.Rate = 3 })
	flooder := r.as("flooder", "", pki.Propose)
	task, _ := flooder.propose(1)
	for range 20 { // alone, it is in nobody's way
		flooder.get("/restconf").ok()
	}
	var refusal reply
	eventually(t, func() bool {
		r.get("/restconf")
		flooder.get("/restconf")
		refusal = flooder.get("/restconf")
		return refusal.status != http.StatusOK
	})
	refusal.refused(429, "resource-denied").has("error-info/error/retryable", "true")
	if refusal.header.Get("Retry-After") == "" {
		t.Error("the refusal does not say when to retry")
	}
	session := flooder.netconf()
	eventually(t, func() bool { return strings.Contains(session.call(`<get/>`).body, "<error-tag>resource-denied") })
	cbor := flooder.cbor()
	eventually(t, func() bool {
		r.get("/restconf")
		_, err := cbor.Task(t.Context(), task)
		return err != nil && rpc.AsError(err).Code == rpc.CodeBusy
	})
	eventually(t, func() bool {
		r.get("/restconf")
		request := `{"jsonrpc":"2.0","id":1,"method":"GetTask","params":{"id":"` + task + `"}}`
		response, err := flooder.transport.RoundTrip(must.Get(http.NewRequest(http.MethodPost, r.origin()+peer.Path, strings.NewReader(request))))
		check(t, err)
		defer response.Body.Close()
		return strings.Contains(string(must.Get(io.ReadAll(response.Body))), "over its share")
	})
	r.as("patient", "", pki.Propose).submit(query).has("state", "COMPLETED")
	flooder.abort(task).ok() // stopping is never held back
	must.Get(cbor.Abort(t.Context(), a2u.AbortInput{TaskID: task}))
}
