package conformance_test

import (
	"encoding/xml"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

func TestDiscovery(t *testing.T) {
	r := start(t)
	meta := r.get("/.well-known/host-meta", "Accept", "application/xrd+xml").ok()
	var xrd struct {
		XMLName xml.Name `xml:"http://docs.oasis-open.org/ns/xri/xrd-1.0 XRD"`
		Links   []struct {
			Rel  string `xml:"rel,attr"`
			Href string `xml:"href,attr"`
		} `xml:"Link"`
	}
	check(t, xml.Unmarshal([]byte(meta.body), &xrd))
	if meta.header.Get("Content-Type") != "application/xrd+xml" || len(xrd.Links) != 1 || xrd.Links[0].Rel != "restconf" {
		t.Fatalf("host-meta is %v %s", meta.header, meta.body)
	}
	root := xrd.Links[0].Href
	r.get(root).equals(`{"ietf-restconf:restconf":{"data":{},"operations":{},"yang-library-version":"2019-01-04"}}`)
	r.get(root + "/yang-library-version").equals(`{"ietf-restconf:yang-library-version":"2019-01-04"}`)
	r.get(root+"/operations").ok().has("operations/ietf-nma-a2u:submit-intent", "[null]").contains("tendril-icon:")
	r.get(root+"/operations", "Accept", yangXML).contains(`<abort-task xmlns="` + draftNamespace + `"/>`)
	r.get(data+"ietf-restconf-monitoring:restconf-state/capabilities").contains("defaults:1.0?basic-mode=", "depth:1.0", "fields:1.0")
	r.get(data+"ietf-yang-library:modules-state/module=ietf-yang-types,2013-07-15").ok().has("module/0/conformance-type", "import")
	r.get(root + "/ds/ietf-datastores:operational/ietf-nma-a2u:a2u").ok().contains("agent-id")
	r.get(root + "/ds/ietf-datastores:running").equals(`{"ietf-restconf:data":{}}`)
}

func TestOurModulesAreServedAndTheIETFsOnlyFromADirectory(t *testing.T) {
	const modules = data + "ietf-yang-library:yang-library/module-set=tendril/module="
	r := start(t)
	r.get(r.get(modules + "tendril-a2u").text("module/0/location/0")).ok().equals(strings.TrimSpace(a2u.Modules()[1].Source))
	r.get(modules+"ietf-nma-a2u").ok().has("module/0/revision", "2026-06-30", "module/0/location", "")
	r.get("/yang/ietf-nma-a2u@2026-06-30.yang").refused(404, "invalid-value").contains("--yang-dir")

	r = start(t, func(cfg *asa.Config) { cfg.API.YANGDir = need.Shared(t, "yang") })
	for _, m := range r.get(data + "ietf-yang-library:modules-state").list("modules-state/module") {
		text := r.get(m.text("schema")).ok().contains("module "+m.text("name"), m.text("revision"))
		for line := range strings.Lines(text.body) { // whatever is imported is listed too
			if f := strings.Fields(line); len(f) > 2 && f[0] == "import" && f[2] == "{" {
				r.get("/yang/" + f[1] + ".yang").ok()
			}
		}
	}
	if got := r.get("/yang/ietf-nma-a2u@2026-06-30.yang"); got.body != string(must.Get(os.ReadFile(need.Shared(t, "yang/ietf-nma-a2u@2026-06-30.yang")))) {
		t.Error("the draft's module is not served unchanged")
	}
	r.get("/yang/README.md").refused(404, "invalid-value")
	r.get("/yang/..%2FLICENSE").refused(404, "invalid-value")
}

func TestPathsAndQueries(t *testing.T) {
	r := start(t)
	r.get(state+"/task").refused(404, "invalid-value")
	id, _ := r.propose(1)
	task := state + "/task=" + id
	step := r.entry("task", id).text("plan/0/step-id")

	r.get(task + "/state").equals(`{"ietf-nma-a2u:state":"AWAITING_CONFIRMATION"}`)
	r.get(task + "/plan=" + escape(step) + "/tendril-a2u:position").equals(`{"tendril-a2u:position":1}`)
	r.get(state + "/agent-capabilities/skills=query/tags=linux").equals(`{"ietf-nma-a2u:tags":["linux"]}`)
	r.get(task + "?fields=state;tendril-a2u:tenant-id").equals(`{"ietf-nma-a2u:task":[{"task-id":"` + id + `","state":"AWAITING_CONFIRMATION"}]}`)
	r.get(state+"?fields=task/plan/status").ok().has("a2u/task/0/task-id", id, "a2u/task/0/plan/0/step-id", step).contains(`"status"`).lacks(`"action"`).lacks("agent-id")
	r.get(data+"?fields=ietf-nma-a2u:a2u(task(state))").ok().has("data/a2u/task/0/state", "AWAITING_CONFIRMATION").lacks("yang-library")
	r.get(state + "?depth=1").equals(`{"ietf-nma-a2u:a2u":{}}`)
	r.get(state+"?depth=2").ok().has("a2u/agent-capabilities", "{}", "a2u/task", `[{"task-id":"`+id+`"}]`)
	r.get(data+"?depth=3").ok().has("data/a2u/task", `[{"task-id":"`+id+`"}]`)
	r.get(state + "?content=config").equals(`{"ietf-nma-a2u:a2u":{}}`)
	r.get(state+"/agent-capabilities/agent-id?content=config").refused(404, "invalid-value")
	r.get(data + "?content=config").ok().lacks("agent-id")
	r.get(state + "?content=nonconfig&depth=unbounded").equals(strings.TrimSpace(r.get(state).body))

	for _, bad := range []string{
		"?depth=0", "?depth=65536", "?depth=", "?depth=1&depth=2", "?Depth=1", "?content=some", "?fields=nothing", "?fields=task(", "?insert=first",
		"?start-time=2020-01-01T00:00:00Z", "/task/state", "/agent-capabilities=x", "//task",
	} {
		r.get(state+bad).refused(400, "invalid-value")
	}
	r.get(data+"a2u").refused(400, "invalid-value")
	for _, missing := range []string{state + "/task=nothing", state + "/nothing", task + "/plan=nothing", data + "other:a2u", operations + "submit-intent", "/"} {
		r.get(missing).refused(404, "invalid-value")
	}
	r.get(state+"/task", "Accept", yangXML).ok().contains(`<task xmlns="` + draftNamespace + `"><task-id>`)
	r.submit(query)
	r.get(state+"/task", "Accept", yangXML).is(400).contains("<error-tag>invalid-value</error-tag>")
}

func TestMethods(t *testing.T) {
	r := start(t)
	const submit = operations + "ietf-nma-a2u:submit-intent"
	head := r.do(http.MethodHead, state, "").ok()
	if got := r.get(state); head.body != "" || head.header.Get("Content-Length") != strconv.Itoa(len(got.body)) || head.header.Get("Content-Type") != yangJSON {
		t.Errorf("HEAD gives %v %q", head.header, head.body)
	}
	r.do(http.MethodHead, state+"/task=nothing", "").is(404)
	r.do(http.MethodHead, stream, "").ok()
	for path, want := range map[string]string{state: "GET, HEAD, OPTIONS", submit: "POST, OPTIONS"} {
		if got := r.do(http.MethodOptions, path, "").ok().header.Get("Allow"); got != want {
			t.Errorf("%s allows %s", path, got)
		}
	}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		r.do(method, state, "{}").refused(405, "operation-not-supported")
	}
	r.get(submit).refused(405, "operation-not-supported")
	r.do(http.MethodPost, submit+"?depth=1", object(query)).refused(400, "invalid-value")
}

const intentXML = `<intent><mode>structured</mode><structured><type>QUERY</type><target-resource>interfaces</target-resource>` +
	`<constraints><node>r1</node></constraints></structured></intent>`

func TestMediaTypes(t *testing.T) {
	r := start(t)
	for accept, want := range map[string]string{
		"": yangJSON, "*/*": yangJSON, "application/*": yangJSON, yangJSON: yangJSON, "Application/YANG-Data+XML": yangXML,
		yangJSON + ";q=0.5, " + yangXML: yangXML, yangJSON + ";q=0, */*": yangXML, "text/html, */*;q=0.1": yangJSON,
	} {
		if got := r.get(state+"/agent-capabilities", "Accept", accept).ok(); got.header.Get("Content-Type") != want || got.body == "" {
			t.Errorf("Accept: %s gives %v", accept, got.header)
		}
	}
	r.get(state, "Accept", "application/yang.data+json").refused(406, "invalid-value")
	r.get(stream, "Accept", yangJSON).refused(406, "invalid-value")
	r.call("submit-intent", object(query), "Accept", "text/plain").refused(406, "invalid-value")
	r.call("submit-intent", object(query), "Content-Type", "text/plain").refused(415, "invalid-value")
	r.call("submit-intent", object(query), "Content-Encoding", "gzip").refused(415, "invalid-value")
	if n := r.tasks(); n != 0 {
		t.Errorf("%d tasks were made", n)
	}
	r.call("submit-intent", object(query), "Content-Type", yangJSON+"; charset=UTF-8").ok()

	input := `<input xmlns="` + draftNamespace + `">` + intentXML + `</input>`
	r.call("submit-intent", input).ok().contains(`<output xmlns="`+draftNamespace+`">`, "<accepted>true</accepted>")
	r.await(r.call("submit-intent", input, "Accept", yangJSON).ok().text("ietf-nma-a2u:output/task-id"), a2u.Completed)
}
