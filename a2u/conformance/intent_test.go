package conformance_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestCapabilitiesDescribeEachSkillsInput(t *testing.T) {
	capabilities := start(t).get(state + "/agent-capabilities").ok().at("ietf-nma-a2u:agent-capabilities")
	capabilities.has("agent-id", "agent@r1", "policies/human-in-the-loop", "true", "skills/0/skill-id", "query")
	for _, skill := range capabilities.list("skills") {
		document{t, skill.text("input-schema")}.has("type", "object")
	}
}

func TestSubmitAnswersWrappedWithAWholeTask(t *testing.T) {
	r := start(t)
	bare := object(member("correlation-id", "c"), member("tenant-id", "blue"), query)
	for i, input := range []string{bare, `{"ietf-nma-a2u:input":` + bare + `}`, "\uFEFF\r\n" + bare + "\r\n"} {
		id := fmt.Sprint("request-", i)
		out := r.call("submit-intent", strings.Replace(input, `"correlation-id"`, member("request-id", id)+`,"correlation-id"`, 1)).ok().at("ietf-nma-a2u:output")
		out.has("accepted", "true", "request-id", id, "correlation-id", "c", "tenant-id", "blue", "error", "",
			"task/task-id", out.text("task-id"), "task/parent-intent-id", out.text("intent-id"), "task/state", out.text("state"))
		r.await(out.text("task-id"), a2u.Completed).has("correlation-id", "c", "tenant-id", "blue")
	}
}

func TestRequestIDMakesARetryHarmless(t *testing.T) {
	r := start(t)
	id := member("request-id", "once")
	ids := make([]string, 8)
	var senders sync.WaitGroup
	for i := range ids {
		senders.Go(func() { ids[i] = r.call("submit-intent", object(id, query)).text("output/task-id") })
	}
	senders.Wait()
	r.await(ids[0], a2u.Completed)
	check(t, r.lab.Restart(t.Context(), "r1"))
	asXML := `<input xmlns="` + draftNamespace + `"><intent><structured><constraints/><type>QUERY</type>` +
		`<target-resource>interfaces</target-resource></structured><mode>structured</mode></intent><request-id>once</request-id></input>`
	again := r.call("submit-intent", asXML, "Accept", yangJSON).ok()
	for _, id := range ids {
		again.has("output/task-id", id, "output/state", "COMPLETED")
	}
	r.call("submit-intent", object(id, words("show routes"))).refused(409, "resource-denied").has("error-info/error/error-type", "conflict")

	r.as("other", "", pki.Propose).submit(id, query) // the key is each identity's own
	r.submit(query)
	r.submit(query)
	if n := r.tasks(); n != 4 {
		t.Errorf("there are %d tasks, want 4", n)
	}
}

func TestIntentIDIsKeptExactly(t *testing.T) {
	r := start(t)
	for _, id := range []string{"a,b", "../../x", "a=b/c?d#e%2F+ \t", `x/y"z`, "<&>", strings.Repeat("é", 256)} {
		task := r.submit(inIntent(query, member("intent-id", id))).has("parent-intent-id", id)
		r.entry("intent", id).has("intent-id", id)
		r.call("submit-intent", object(inIntent(query, member("intent-id", id)))).refused(409, "resource-denied").lacks(task.text("task-id"))
	}
	r.get(state + `/intent=x%2Fy"z`).ok()
	r.get(state+"/intent=a,b").refused(400, "invalid-value")
	r.submit(inIntent(query, member("intent-id", "a+b")))
	r.get(state + "/intent=a+b").ok()
	r.get(state+"/intent=a%252Cb").refused(404, "invalid-value")
	r.get(state+"/task=").refused(404, "invalid-value")
	if made := r.submit(query).text("parent-intent-id"); len(made) < 16 {
		t.Errorf("the id %q could be guessed", made)
	}
}

func TestTheServerDecidesStateTimeAndSubmitter(t *testing.T) {
	r := start(t)
	task := r.submit(inIntent(query, `"state":"FAILED","task-id":"mine","estimated-completion":7,"timestamp":"2001-02-03T04:05:06+02:00"`,
		`"submitter":{"type":"system","id":"somebody"}`))
	r.entry("intent", task.text("parent-intent-id")).has("state", "COMPLETED", "task-id", task.text("task-id"), "estimated-completion", "",
		"timestamp", "2001-02-03T04:05:06+02:00", "submitter/id", "operator", "submitter/tendril-a2u:claimed-id", "somebody")
	stamped := r.entry("intent", r.submit(query).text("parent-intent-id"))
	for _, when := range []string{task.text("created-at"), stamped.text("timestamp")} {
		if time.Since(must.Get(time.Parse(time.RFC3339, when))) > time.Hour {
			t.Errorf("%s is not the server's time", when)
		}
	}
}

func TestBadInputCreatesNothing(t *testing.T) {
	r := start(t)
	structured := func(members string) string {
		return object(`"intent":{"mode":"structured","structured":{"type":"QUERY",` + members + `}}`)
	}
	for _, c := range []struct{ input, tag string }{
		{``, "missing-element"},
		{`{"intent":{"mode":"structured"}}`, "invalid-value"},
		{object(strings.Replace(query, `"mode":"structured"`, `"mode":"natural-language"`, 1)), "invalid-value"},
		{object(inIntent(query, `"natural-language":{"text":"hello"}`)), "invalid-value"},
		{object(words(" \n")), "invalid-value"},
		{`{"intent":{"mode":"natural-language","natural-language":{"text":"\u001b[2J"}}}`, "invalid-value"},
		{object(inIntent(query, `"intent-id":""`)), "invalid-value"},
		{object(inIntent(query, member("intent-id", strings.Repeat("a", 257)))), "invalid-value"},
		{object(inIntent(query, `"ietf-nma-a2u:intent-id":"a"`)), "unknown-element"},
		{object(inIntent(query, `"MODE":"structured"`)), "unknown-element"},
		{object(inIntent(query, `"mode":"structured"`)), "malformed-message"},
		{object(query) + "{}", "malformed-message"},
		{object(query)[:40], "malformed-message"},
		{structured(`"priority":5`), "missing-element"},
		{structured(`"constraints":{},"priority":"5"`), "invalid-value"},
		{structured(`"constraints":{},"priority":0`), "invalid-value"},
		{structured(`"constraints":{},"priority":11`), "invalid-value"},
		{structured(`"constraints":{"a":null}`), "invalid-value"},
		{structured(`"constraints":{"a":1,"a":2}`), "malformed-message"},
		{structured(`"constraints":` + strings.Repeat(`{"a":`, 10_000)), "malformed-message"},
		{`<input><intent/></input>`, "unknown-element"},
		{`<input xmlns="` + draftNamespace + `"><request-id>a</request-id><request-id>b</request-id></input>`, "malformed-message"},
		{`<input xmlns="` + draftNamespace + `">` + strings.Repeat("<a>", 10_000), "malformed-message"},
	} {
		r.call("submit-intent", c.input, "Accept", yangJSON).refused(400, c.tag).has("error-info/error/error-type", "invalid-request")
	}
	r.call("submit-intent", object(words(strings.Repeat("a", 1<<20)))).refused(413, "too-big")

	// The CBOR channel has the same checks.
	with := func(change func(*a2u.Intent)) a2u.Intent {
		intent := a2u.Goal(a2u.Query, "interfaces")
		change(&intent)
		return intent
	}
	for i, intent := range []a2u.Intent{
		{}, a2u.Words(" "), a2u.Words("\x1b"), a2u.Words(strings.Repeat("a", 1<<20)), a2u.Goal("GUESS", ""),
		with(func(i *a2u.Intent) { i.Structured.Priority = 11 }),
		with(func(i *a2u.Intent) { i.Structured.Constraints = nil }),
		with(func(i *a2u.Intent) { i.Structured.Constraints = jsontext.Value(`{"a":`) }),
		with(func(i *a2u.Intent) { i.Structured.Constraints = jsontext.Value(`[1]`) }),
	} {
		if _, err := r.cbor().Submit(t.Context(), a2u.SubmitInput{Intent: intent}); !rpc.Is(err, rpc.InvalidRequest) {
			t.Errorf("intent %d over CBOR: %v", i, err)
		}
	}
	if n := r.tasks(); n != 0 {
		t.Errorf("%d tasks were made", n)
	}
}

func TestAnUnknownConstraintIsKeptAndFailsTheTask(t *testing.T) {
	r := start(t)
	const constraints = `{"incident-no":9007199254740993,"quoted":"9007199254740993","z":[null]}`
	task := r.submit(strings.Replace(query, "{}", constraints, 1)).has("state", "FAILED")
	task.at("result/summary").contains("incident-no")
	r.entry("intent", task.text("parent-intent-id")).has("structured/constraints", constraints)
}

func TestTheDraftsExamplesAreAccepted(t *testing.T) {
	r := start(t)
	for file, id := range map[string]string{"text": "intent-1001", "structured": "intent-1002"} {
		input := must.Get(os.ReadFile(need.Shared(t, "a2u/examples/b2-submit-intent-input-"+file+".json")))
		r.call("submit-intent", string(input)).ok().has("output/intent-id", id, "output/tenant-id", "tenant-1")
	}
}

func TestListsComeInPages(t *testing.T) {
	r := start(t)
	var ids []string
	for range 5 {
		ids = append(ids, r.submit(member("correlation-id", "batch"), query).text("task-id"))
	}
	waiting, confirmation := r.propose(1)
	for input := `{"limit":2,"correlation-id":"batch"}`; len(ids) > 0; {
		page := r.call("tendril-a2u:list-tasks", input).ok().at("tendril-a2u:output")
		for _, task := range page.list("entry") {
			task.has("task-id", ids[len(ids)-1])
			ids = ids[:len(ids)-1]
		}
		if next := page.text("next-cursor"); (next == "") != (len(ids) == 0) {
			t.Fatalf("with %d tasks to come: %s", len(ids), page)
		}
		input = object(`"limit":2,"correlation-id":"batch"`, member("cursor", page.text("next-cursor")))
	}
	const filter = `{"state":["AWAITING_CONFIRMATION"]}`
	r.call("tendril-a2u:list-intents", filter).ok().has("output/entry/0/task-id", waiting, "output/entry/1", "")
	r.call("tendril-a2u:list-confirmations", filter).ok().has("output/entry/0/confirmation-id", confirmation)
	r.call("tendril-a2u:list-tasks", `{"limit":1001}`).refused(400, "invalid-value")
}

func TestTimesAtTheEdges(t *testing.T) {
	r := start(t)
	for _, claim := range []string{"2016-12-31T23:59:60Z", "0001-01-01T00:00:00Z", "0000-01-01T00:00:00+10:00", "9999-12-31T23:59:59-12:00"} {
		id := r.submit(inIntent(query, member("timestamp", claim))).text("parent-intent-id")
		r.entry("intent", id).at("timestamp").contains(claim[:len("2016-12-31T23:59")])
		must.Get(r.cbor().Intent(t.Context(), id))
	}
	// Many languages write their least time so, and a client means "from the start" by it.
	r.subscribe(allEvents, member("replay-start-time", "0001-01-01T00:00:00Z")).await("task-completed")
	r.listen(stream + "?start-time=0001-01-01T00:00:00Z").await("task-completed")
}
