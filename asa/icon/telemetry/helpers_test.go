package telemetry_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
)

const (
	anyPort    = "127.0.0.1:0"
	autonomous = `agents: {"*": {authority: autonomous, min-trust: 0}}`
)

func get(client *http.Client, url string) (status int, body string) {
	response, err := client.Get(url)
	must.Get(0, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Get(io.ReadAll(response.Body)))
}

func fetch(l *scriptlab.Lab, node, path string) string {
	_, body := get(http.DefaultClient, "http://"+l.Node(node).MetricsAddr()+path)
	return body
}

// A scrape is a page of metrics.
type scrape string

func scrapeOf(l *scriptlab.Lab, node string) scrape { return scrape(fetch(l, node, "/metrics")) }

// sum adds up the series of a name that have all the labels, given as `name="value"`.
func (s scrape) sum(name string, labels ...string) (total float64) {
	for line := range strings.Lines(string(s)) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && !slices.ContainsFunc(labels, lacks) {
			total += must.Get(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64))
		}
	}
	return total
}

func (s scrape) mean(name string, labels ...string) float64 {
	return s.sum(name+"_sum", labels...) / s.sum(name+"_count", labels...)
}

// A span is one that was received, with its resource's attributes among its own.
type span struct {
	*tracepb.Span
	attributes map[string]string
}

func spansOf(request *collectorpb.ExportTraceServiceRequest) (spans []span) {
	for _, resource := range request.ResourceSpans {
		for _, s := range resource.ScopeSpans[0].Spans {
			attributes := map[string]string{}
			for _, kv := range slices.Concat(resource.Resource.Attributes, s.Attributes) {
				if attributes[kv.Key] = kv.Value.GetStringValue(); attributes[kv.Key] == "" {
					attributes[kv.Key] = fmt.Sprint(float64(kv.Value.GetIntValue()) + kv.Value.GetDoubleValue())
				}
			}
			spans = append(spans, span{s, attributes})
		}
	}
	return spans
}

type spanList struct {
	mu    sync.Mutex
	spans []span
}

func (l *spanList) add(spans []span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spans = append(l.spans, spans...)
}

// named returns the spans whose names begin so.
func (l *spanList) named(prefix string) []span {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.spans), func(s span) bool { return !strings.HasPrefix(s.Name, prefix) })
}

// A mood answers a request in a collector's place, and reports whether it did.
type mood func(http.ResponseWriter, *http.Request, []span) bool

// A collector takes spans, unless its mood does.
type collector struct {
	spanList
	*httptest.Server
	mood     atomic.Pointer[mood]
	requests atomic.Int64
}

func newCollector(t *testing.T, start func(http.Handler) *httptest.Server) *collector {
	c := &collector{}
	c.Server = start(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.requests.Add(1)
		var request collectorpb.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the node has stopped
		}
		if err := proto.Unmarshal(body, &request); err != nil || r.URL.Path != "/v1/traces" {
			t.Errorf("a request for %s: %v", r.URL.Path, err)
		}
		if m, spans := c.mood.Load(), spansOf(&request); m == nil || !(*m)(w, r, spans) {
			c.add(spans)
		}
	}))
	t.Cleanup(c.Close)
	return c
}

func (c *collector) be(m mood) { c.mood.Store(&m) }

func well(http.ResponseWriter, *http.Request, []span) bool { return false }

// gone drops each connection.
func gone(http.ResponseWriter, *http.Request, []span) bool { panic(http.ErrAbortHandler) }
