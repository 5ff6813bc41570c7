package telemetry_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/statedir"
)

func ExampleEndpoints() {
	endpoints := telemetry.Endpoints{
		Checks: func(context.Context) []acp.Check {
			return []acp.Check{telemetry.ExportStatus{Backlog: 9000, Lag: time.Minute, Rate: 0.25}.Check()}
		},
		Ready: func(context.Context) error { return fmt.Errorf("the disk is full") },
	}
	for _, path := range []string{telemetry.ReadyPath, telemetry.HealthPath} {
		answer := httptest.NewRecorder()
		endpoints.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Printf("%d %.130s\n", answer.Code, strings.TrimSpace(answer.Body.String()))
	}
	// Output:
	// 503 not ready: the disk is full
	// 200 {"status":"degraded","check":[{"subject":"collector","verdict":"warning","detail":"behind: 9000 events wait, the oldest for 1m0s,
}

func openMetrics(_ string, cfg *asa.Config) { cfg.Telemetry.Listen = anyPort }

// ICON OBS-10 (a) to (g).
func TestAScrapeGivesExactCounts(t *testing.T) {
	t.Parallel()
	model := scriptlab.NewModel(t, 200*time.Millisecond, 20*time.Millisecond)
	l := scriptlab.Up(t, 1, func(node string, cfg *asa.Config) {
		openMetrics(node, cfg)
		cfg.Outside.Model = model.Config
	})
	l.Apply(autonomous)
	began := time.Now()
	for range 3 {
		l.Submit("r1", a2u.Words("muse a little")).Ends(a2u.Completed, "word word")
	}
	musing := time.Since(began).Seconds() / 3
	for host := range byte(4) {
		l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", host))).Ends(a2u.Completed)
	}
	for range 2 {
		l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", scriptlab.Refused))).Ends(a2u.Failed)
	}
	l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", 9), scriptlab.Probe("r1", false))).Ends(a2u.Failed, "nothing of the plan remains")

	var s scrape
	l.Await("ten tasks", func() bool { s = scrapeOf(l, "r1"); return s.sum("tendril_task_duration_seconds_count") == 10 })
	const write, ok, failed = `access="write"`, `outcome="ok"`, `outcome="failed"`
	for what, c := range map[string]struct{ got, want float64 }{
		"completed tasks": {s.sum("tendril_tasks_total", `outcome="completed"`), 7},
		"failed tasks":    {s.sum("tendril_tasks_total", failed), 3},
		"good writes":     {s.sum("tendril_tool_calls_total", write, ok, `tool="linux.add-route"`), 5},
		"failed writes":   {s.sum("tendril_tool_calls_total", write, failed), 2},
		"failed probes":   {s.sum("tendril_tool_calls_total", `tool="linux.probe"`, failed), 1},
		"timed writes":    {s.sum("tendril_tool_duration_seconds_count", write), 7},
		"applied steps":   {s.sum("tendril_steps_total", `outcome="applied"`), 5},
		"rollbacks":       {s.sum("tendril_steps_total", `outcome="rolled_back"`), 1},
		"failed plans":    {s.sum("tendril_plans_total", failed), 3},
		"input tokens":    {s.sum("gen_ai_client_token_usage_sum", `gen_ai_token_type="input"`, `gen_ai_request_model="scripted"`), 3 * scriptlab.InputTokens},
		"output tokens":   {s.sum("gen_ai_client_token_usage_sum", `gen_ai_token_type="output"`), 3 * scriptlab.OutputTokens},
		"repairs":         {s.sum("tendril_repair_duration_seconds_count"), 0},
	} {
		if c.got != c.want {
			t.Errorf("%s: %v, want %v", what, c.got, c.want)
		}
	}
	// A busy machine can stretch either part of a reply, and hide tokens behind the first, but not make the whole shorter.
	ttft, tpot := s.mean("gen_ai_client_operation_time_to_first_chunk_seconds"), s.mean("tendril_model_time_per_output_token_seconds")
	if whole := ttft + tpot*(scriptlab.OutputTokens-1); !(ttft >= 0.2 && tpot > 0 && whole > 0.39 && whole < musing) {
		t.Errorf("TTFT is %v and TPOT %v, in tasks of %v s", ttft, tpot, musing)
	}
	t.Logf("TTFT %v, TPOT %v", ttft, tpot)
	if latency := s.mean("tendril_tool_duration_seconds", write); !(latency > 0 && latency < time.Since(began).Seconds()) {
		t.Errorf("the action latency is %v", latency)
	}
	if strings.Contains(string(s), `="task-`) || strings.Contains(string(s), "192.0.2.") {
		t.Errorf("a label holds a task id or an address:\n%s", s)
	}
}

// ICON OBS-10 (h).
func TestRepairIsTimedFromDetection(t *testing.T) {
	t.Parallel()
	l := scriptlab.Up(t, 1, openMetrics)
	setMTU := func(mtu, changes int) {
		l.Check(l.Do(t.Context(), "r1", linux.SetMTU(linux.Loopback, mtu)))
		l.Await("the node to notice", func() bool {
			return scrapeOf(l, "r1").sum("tendril_events_total", `kind="linux.changed"`) == float64(changes)
		})
	}
	setMTU(2000, 1) // put back by hand, and so no start of the fault below
	setMTU(65536, 2)
	broken := time.Now()
	setMTU(1400, 3)
	repair := l.Run("r1", scriptlab.Propose(icon.Step{Node: "r1", Action: linux.SetMTU(linux.Loopback, 65536)})).Waits()
	time.Sleep(3 * time.Second)
	repair.Approved().Ends(a2u.Completed)
	most := time.Since(broken).Seconds()

	l.Run("r1", func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		for _, action := range []string{"watch", "breach", "breach", "watch"} {
			job.Desk.Note(nma.Finding{Action: action})
			time.Sleep(50 * time.Millisecond)
		}
		return nma.Outcome{}, nil
	}).Ends(a2u.Completed)

	var s scrape
	l.Await("two repairs", func() bool { s = scrapeOf(l, "r1"); return s.sum("tendril_repair_duration_seconds_count") == 2 })
	if mttr := s.mean("tendril_repair_duration_seconds", `detected_by="drift"`); !(mttr >= 3 && mttr <= most) {
		t.Errorf("MTTR is %v, want from 3 to %v", mttr, most)
	}
	if mttr := s.mean("tendril_repair_duration_seconds", `detected_by="watch"`); !(mttr >= 0.1) {
		t.Errorf("MTTR from the first breach is %v", mttr)
	}
	if s.sum("tendril_confirmations_total", `outcome="approved"`) != 1 {
		t.Errorf("the approval is not counted:\n%s", s)
	}
}

func TestMetricsShowGRASPTheACPAndTrust(t *testing.T) {
	t.Parallel()
	l := scriptlab.Up(t, 2, openMetrics)
	l.Run("r2", scriptlab.Propose(scriptlab.Route("r1", 1), scriptlab.Probe("r1", true))).Approved().Ends(a2u.Completed)
	l.Await("a score", func() bool { return scrapeOf(l, "r1").sum("tendril_agent_trust_score", `agent="agent@r2"`) == 55 })
	l.Order(icon.Pause, icon.Target{All: true})
	l.Await("the pause", func() bool { return scrapeOf(l, "r2").sum("tendril_interventions_total", `command="pause"`) == 1 })
	s := scrapeOf(l, "r1")
	if s.sum("tendril_acp_neighbours", `state="up"`) != 1 || s.sum("tendril_acp_channels_opened_total")-s.sum("tendril_acp_channels_closed_total") < 1 ||
		s.sum("tendril_grasp_messages_total", `direction="received"`, `type="M_REQ_NEG"`) == 0 {
		t.Errorf("with one neighbour:\n%s", s)
	}
	l.Says(fetch(l, "r2", "/healthz"), `"subject":"supervisor","verdict":"ok"`)

	l.Check(l.Cut(t.Context(), "r1", "r2"))
	l.Await("the loss", func() bool { return scrapeOf(l, "r1").sum("tendril_acp_neighbours", `state="up"`) == 0 })
	l.Says(fetch(l, "r2", "/healthz"), `"status":"degraded"`, `"subject":"supervisor","verdict":"failed"`)
	if ready := fetch(l, "r2", "/readyz"); ready != "ready\n" {
		t.Errorf("a node that is cut off says %q", ready)
	}
}

func TestMadeUpNamesCannotGrowTheMetrics(t *testing.T) {
	t.Parallel()
	log, _ := openLog(t)
	metrics := telemetry.NewMetrics(log, telemetry.Sources{})
	background(t, metrics.Run)
	for i := range 1000 {
		post(t, log, "agent.call", map[string]string{"tool": fmt.Sprint(strings.Repeat("é", 29), i, "é\"\n}"), "error": "no such tool"})
	}
	post(t, log, icon.KindRead, icon.Action{Tool: "linux", Op: "state"})
	var s scrape
	await(t, "the read", func() bool {
		page := httptest.NewRecorder()
		metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
		s = scrape(page.Body.String())
		return s.sum("tendril_tool_calls_total", `tool="linux.state"`) == 1
	})
	if all, other := s.sum("tendril_tool_calls_total", `access="toolbox"`), s.sum("tendril_tool_calls_total", `tool="other"`); all != 1000 || other != 1000-128 {
		t.Errorf("%v calls, of which %v under other", all, other)
	}
}

func TestMetricsNeedACredentialOnTheAPI(t *testing.T) {
	t.Parallel()
	l := scriptlab.Up(t, 1, func(_ string, cfg *asa.Config) { cfg.API.Listen = anyPort })
	if addr := l.Node("r1").MetricsAddr(); addr != "" {
		t.Errorf("unasked, metrics are open at %s", addr)
	}
	roots := must.Get(must.Get(statedir.Open(l.StateDir("r1"))).Keyring()).Trust().Pool()
	system := func(role pki.Role, tenant string) []tls.Certificate {
		c := l.Issue(pki.Identity{Name: "monitor-" + string(role) + tenant, Kind: pki.System, Roles: []pki.Role{role}, Tenant: tenant})
		return []tls.Certificate{{Certificate: [][]byte{c.Certificate.Raw}, PrivateKey: c.Key}}
	}
	for name, c := range map[string]struct {
		certificates []tls.Certificate
		status       int
	}{
		"a reader": {system(pki.ReadOnly, ""), http.StatusOK},
		"nobody":   {nil, http.StatusUnauthorized},
		"a tenant": {system(pki.ReadOnly, "acme"), http.StatusForbidden},
		"a dialer": {system(pki.Dial, ""), http.StatusForbidden},
	} {
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: c.certificates}, DisableKeepAlives: true}}
		base, admitted := "https://"+l.Node("r1").APIAddr(), c.status == http.StatusOK
		if status, body := get(client, base+"/metrics"); status != c.status || strings.Contains(body, "tendril_tasks_total") != admitted {
			t.Errorf("%s gets %d for metrics: %.200s", name, status, body)
		}
		if status, body := get(client, base+"/healthz"); status != http.StatusOK || (body == `{"status":"alive"}`) == admitted {
			t.Errorf("%s gets %d for health: %s", name, status, body)
		}
		if status, _ := get(client, base+"/readyz"); status != http.StatusOK {
			t.Errorf("%s gets %d for readiness", name, status)
		}
	}
}
