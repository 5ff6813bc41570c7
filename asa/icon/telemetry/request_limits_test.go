package telemetry_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/must"
)

func TestABacklogGoesOutInBoundedRequests(t *testing.T) {
	t.Parallel()
	c := newCollector(t, httptest.NewServer)
	c.be(func(_ http.ResponseWriter, r *http.Request, spans []span) bool {
		if len(spans) > 512 || r.ContentLength > 1<<20+32<<10 {
			t.Errorf("a request has %d spans in %d bytes", len(spans), r.ContentLength)
		}
		return false
	})
	log, db := openLog(t)
	x := newExporter(t, log, db, telemetry.OTLP{Endpoint: c.URL, Content: true})
	for range 600 {
		post(t, log, "an.action", nil)
	}
	for range 80 {
		post(t, log, "an.action", strings.Repeat("é", 8<<10))
	}
	must.Do(log.Flush(t.Context()))
	background(t, x.Run)
	await(t, "every span", func() bool { return len(c.named("an.action")) == 680 })
}

func TestOnlySoManyScrapesRunAtOnce(t *testing.T) {
	t.Parallel()
	log, _ := openLog(t)
	var begun, scrapes sync.WaitGroup
	release := make(chan struct{})
	metrics := telemetry.NewMetrics(log, telemetry.Sources{Agents: func() []trust.Agent {
		begun.Done()
		<-release
		return nil
	}})
	want := func(status int) {
		page := httptest.NewRecorder()
		if metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil)); page.Code != status {
			t.Errorf("a scrape got %d, want %d", page.Code, status)
		}
	}
	for range 4 {
		begun.Add(1)
		scrapes.Go(func() { want(http.StatusOK) })
	}
	begun.Wait()
	want(http.StatusServiceUnavailable)
	close(release)
	scrapes.Wait()
}
