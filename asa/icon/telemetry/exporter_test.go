package telemetry_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/store"
)

// ICON OBS-9. It runs by itself, since it weighs the heap.
func TestAStormOfThoughtsLosesNoAction(t *testing.T) {
	const thoughts, heapCap = 100_000, 256 << 20
	c := newCollector(t, httptest.NewServer)
	l := scriptlab.Up(t, 1, func(node string, cfg *asa.Config) {
		openMetrics(node, cfg)
		cfg.Telemetry.OTLP.Endpoint = c.URL
	})
	gauge := func(name string) float64 { return scrapeOf(l, "r1").sum("tendril_otlp_" + name) }
	emitted, goOn := make(chan struct{}), make(chan struct{})
	storm := l.Run("r1", func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		job.Desk.Watch()
		for range 2 {
			<-goOn
			for i := range thoughts / 2 {
				job.Desk.Note(nma.Finding{Action: "think", Observation: fmt.Sprint("thought ", i)})
			}
			emitted <- struct{}{}
		}
		<-ctx.Done()
		return nma.Outcome{}, nil
	})
	phase := func(m mood, host byte) {
		c.be(m)
		goOn <- struct{}{}
		l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", host))).Approved().Ends(a2u.Completed)
		<-emitted
		var memory runtime.MemStats
		runtime.GC()
		if runtime.ReadMemStats(&memory); memory.HeapAlloc > heapCap {
			t.Errorf("the heap holds %d MiB", memory.HeapAlloc>>20)
		}
		t.Logf("heap %d MiB", memory.HeapAlloc>>20)
	}

	hurry := make(chan struct{})
	phase(func(http.ResponseWriter, *http.Request, []span) bool {
		select {
		case <-time.After(5 * time.Second):
		case <-hurry:
		}
		return false
	}, 1)
	l.Await("sampling", func() bool { return gauge("sampling_ratio") < 1 && gauge("lag_seconds") > 0 })
	l.Says(fetch(l, "r1", "/healthz"), `"status":"degraded"`, "behind: ")

	c.be(gone)
	close(hurry)
	phase(gone, 2)
	asked := time.Now()
	l.Order(icon.Kill, icon.Target{Task: storm.ID})
	t.Logf("the kill took %s", time.Since(asked))
	storm.Ends(a2u.Aborted)
	l.Await("the outage", func() bool { return gauge("collector_up") == 0 })
	l.Says(fetch(l, "r1", "/healthz"), `"subject":"collector","verdict":"warning","detail":"lost for`)

	c.be(well)
	var s scrape
	l.Await("every event to be accounted for", func() bool {
		s = scrapeOf(l, "r1")
		return s.sum("tendril_events_total", `kind="agent.finding"`) == thoughts && s.sum("tendril_tasks_total") == 3 && s.sum("tendril_otlp_backlog_events") == 0 &&
			s.sum("tendril_otlp_exported_spans_total")+s.sum("tendril_otlp_dropped_spans_total") == s.sum("tendril_events_total") &&
			s.sum("tendril_otlp_exported_spans_total") == float64(len(c.named("")))
	})
	sampled := s.sum("tendril_otlp_dropped_spans_total", `reason="sampled"`)
	t.Logf("%v exported and %v sampled out", s.sum("tendril_otlp_exported_spans_total"), sampled)
	if sampled < thoughts/4 || sampled != s.sum("tendril_otlp_dropped_spans_total") || s.sum("tendril_otlp_sampling_ratio") != 1 || s.sum("tendril_otlp_collector_up") != 1 {
		t.Errorf("after the storm:\n%s", s)
	}
	for name, want := range map[string]int{"execute_tool linux.add-route": 2, "confirmation.closed": 2, "gate.granted": 2, "order.accepted": 1, "invoke_agent": 3} {
		if got := len(c.named(name)); got != want {
			t.Errorf("%d spans of %s, want %d", got, name, want)
		}
	}
	l.Says(fetch(l, "r1", "/healthz"), `"subject":"collector","verdict":"ok"`)
}

// ICON OBS-9.
func TestActionsOutliveRetentionWhileTheCollectorIsGone(t *testing.T) {
	t.Parallel()
	c := newCollector(t, httptest.NewServer)
	c.be(gone)
	l := scriptlab.Up(t, 1, func(_ string, cfg *asa.Config) { cfg.Telemetry.OTLP.Endpoint, cfg.Audit.KeepMegabytes = c.URL, 1 })
	log := l.Node("r1").Log()
	post(t, log, "in.flight", nil)
	l.Await("the first request", func() bool { return c.requests.Load() > 0 })
	l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", 1))).Approved().Ends(a2u.Completed)
	acted := time.Now()
	for range 100 {
		post(t, log, "agent.finding", strings.Repeat("hm ", 10_000))
	}
	l.Await("retention", func() bool { return must.Get(log.Oldest(t.Context())).After(acted) })
	c.be(well)
	l.Await("the action", func() bool {
		return len(c.named("execute_tool linux.add-route")) == 1 && len(c.named("confirmation.closed")) == 1
	})
}

// ICON OBS-6.
func TestNoSecretReachesSpansOrMetrics(t *testing.T) {
	t.Parallel()
	const secret, config = "madeUp42x", "neighbor 192.0.2.9 password madeUp42x"
	c := newCollector(t, httptest.NewServer)
	l := scriptlab.Up(t, 1, func(node string, cfg *asa.Config) {
		openMetrics(node, cfg)
		cfg.Telemetry.OTLP = telemetry.OTLP{Endpoint: c.URL, Content: true}
	})
	log := l.Node("r1").Log()
	post(t, log, "agent.call", map[string]any{"tool": config, "arguments": map[string]string{"password": secret}, "output": config, "error": config})
	post(t, log, "model.reply", map[string]string{"model": config, "error": config})
	l.Run("r1", func(_ context.Context, job nma.Job) (nma.Outcome, error) {
		job.Desk.Note(nma.Finding{Action: "think", Observation: config})
		return nma.Outcome{}, errors.New(config)
	}).Ends(a2u.Failed)
	l.Await("the task's end", func() bool {
		return len(c.named("invoke_agent")) == 1 && scrapeOf(l, "r1").sum("tendril_tasks_total") == 1
	})

	var spans strings.Builder
	for _, s := range c.named("") {
		spans.Write(must.Get(proto.Marshal(s.Span)))
	}
	l.Says(spans.String(), "192.0.2.9 password [REDACTED]")
	for name, sink := range map[string]string{"a span": spans.String(), "a metric": string(scrapeOf(l, "r1")), "health": fetch(l, "r1", "/healthz")} {
		if strings.Contains(sink, secret) {
			t.Errorf("%s has the secret", name)
		}
	}
}

func openLog(t *testing.T) (*eventlog.Log, *store.DB) {
	db := must.Get(store.Open(filepath.Join(t.TempDir(), "db")))
	log := must.Get(eventlog.Open(db, "r1"))
	t.Cleanup(func() { log.Close(); db.Close() })
	return log, db
}

func post(t *testing.T, log *eventlog.Log, kind eventlog.Kind, body any) {
	t.Helper()
	if err := log.Post(eventlog.Event{Kind: kind, Task: "task-1"}, body); err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	(&scriptlab.Lab{T: t}).Await(what, holds)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func newExporter(t *testing.T, log *eventlog.Log, db *store.DB, otlp telemetry.OTLP) *telemetry.Exporter {
	return must.Get(telemetry.NewExporter(t.Context(), telemetry.ExportConfig{OTLP: otlp, Node: "r1", DB: db, Log: log}))
}

func TestExportGoesOnAfterARestartAndCountsWhatExpired(t *testing.T) {
	t.Parallel()
	c := newCollector(t, httptest.NewServer)
	log, db := openLog(t)
	record := func(kind eventlog.Kind) { post(t, log, kind, nil); must.Get(0, log.Flush(t.Context())) }
	otlp := telemetry.OTLP{Endpoint: c.URL + "/v1/traces/"}
	record("before.configured")
	x := newExporter(t, log, db, otlp)
	stop := background(t, x.Run)
	record("first")
	await(t, "the first span", func() bool { return x.Status().Exported == 1 })
	stop()

	const actions = 600 // more than a batch
	for range actions {
		post(t, log, "agent.finding", nil)
		post(t, log, "an.action", nil)
	}
	record("agent.finding")
	must.Get(0, log.Expire(t.Context(), eventlog.Retention{Age: time.Nanosecond, Leaving: x.Spare}))
	record("while.down")
	must.Get(0, log.Close())
	log = must.Get(eventlog.Open(db, "r1"))
	x = newExporter(t, log, db, otlp)
	background(t, x.Run)
	await(t, "the rest", func() bool { return x.Status().Backlog == 0 })
	var names []string
	for _, s := range c.named("") {
		names = append(names, s.Name)
	}
	want := slices.Concat([]string{"first"}, slices.Repeat([]string{"an.action"}, actions), []string{string(eventlog.KindExpired), "while.down"})
	if !slices.Equal(names, want) || x.Status().Expired != actions+1 {
		t.Errorf("got %d spans, %q, and %+v; want every action, and the thoughts expired", len(names), slices.Compact(names), x.Status())
	}
}

func TestWhatACollectorRefuses(t *testing.T) {
	t.Parallel()
	answer := func(code int, when func([]span) bool) mood {
		return func(w http.ResponseWriter, _ *http.Request, spans []span) bool {
			refuses := when(spans)
			if refuses {
				w.Header().Set("Location", "/elsewhere")
				w.WriteHeader(code)
			}
			return refuses
		}
	}
	twice := func() func([]span) bool {
		calls := make(chan struct{}, 2)
		return func([]span) bool {
			select {
			case calls <- struct{}{}:
				return true
			default:
				return false
			}
		}
	}
	for name, c := range map[string]struct {
		mood               mood
		rejected, failures uint64
	}{
		"busy":       {answer(http.StatusServiceUnavailable, twice()), 0, 2},
		"wrong key":  {answer(http.StatusUnauthorized, twice()), 0, 2},
		"redirected": {answer(http.StatusTemporaryRedirect, twice()), 0, 2},
		"wrong port": {answer(http.StatusBadRequest, twice()), 0, 1},
		"too large":  {answer(http.StatusRequestEntityTooLarge, func(spans []span) bool { return len(spans) > 3 }), 0, 0},
		"one bad span": {answer(http.StatusBadRequest, func(spans []span) bool {
			return slices.ContainsFunc(spans, func(s span) bool { return s.Name == "kind.4" })
		}), 1, 1},
		"partial success": {func(w http.ResponseWriter, _ *http.Request, _ []span) bool {
			must.Get(w.Write(must.Get(proto.Marshal(&collectorpb.ExportTraceServiceResponse{PartialSuccess: &collectorpb.ExportTracePartialSuccess{RejectedSpans: 3}}))))
			return true
		}, 3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			receiver := newCollector(t, httptest.NewServer)
			receiver.be(c.mood)
			log, db := openLog(t)
			x := newExporter(t, log, db, telemetry.OTLP{Endpoint: receiver.URL})
			for i := range 10 {
				post(t, log, eventlog.Kind(fmt.Sprint("kind.", i)), nil)
			}
			must.Get(0, log.Flush(t.Context()))
			background(t, x.Run)
			await(t, "the export", func() bool { return x.Status().Backlog == 0 })
			if s := x.Status(); s.Exported != 10-c.rejected || s.Rejected != c.rejected || s.Failures != c.failures || s.Problem != "" {
				t.Errorf("the status is %+v", s)
			}
		})
	}
}

func TestHeadersAndCAComeFromFiles(t *testing.T) {
	t.Parallel()
	c := newCollector(t, httptest.NewTLSServer)
	c.be(func(_ http.ResponseWriter, r *http.Request, _ []span) bool {
		return r.Header.Get("Authorization") != "Bearer s3cret"
	})
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		must.Get(0, os.WriteFile(path, []byte(text), 0o600))
		return path
	}
	headers := file("\uFEFF# for the collector\r\n\r\nauthorization:  Bearer s3cret\r\n")
	log, db := openLog(t)
	background(t, newExporter(t, log, db, telemetry.OTLP{
		Endpoint: c.URL, HeadersFile: headers, CAFile: file(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw}))),
	}).Run)
	post(t, log, "anything", nil)
	await(t, "a span", func() bool { return len(c.named("anything")) == 1 })

	// Making an exporter contacts nobody, and none of these is run.
	for says, otlp := range map[string]telemetry.OTLP{
		"must be like":      {Endpoint: "127.0.0.1:4318"},
		"in headers-file":   {Endpoint: "http://me:s3cret@127.0.0.1"},
		"in the clear":      {Endpoint: "http://collector.invalid", HeadersFile: headers},
		":2: write each":    {Endpoint: c.URL, HeadersFile: file("\nBearer s3cret\n")},
		"holds no certific": {Endpoint: c.URL, CAFile: headers},
	} {
		_, err := telemetry.NewExporter(t.Context(), telemetry.ExportConfig{OTLP: otlp, DB: db, Log: log})
		if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%+v: got %v, want an error that says %q", otlp, err, says)
		}
	}
}
