package telemetry_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
)

func TestACallersTraceLeadsToItsTask(t *testing.T) {
	t.Parallel()
	c := newCollector(t, httptest.NewServer)
	l := scriptlab.Up(t, 1, func(_ string, cfg *asa.Config) { cfg.API.Listen, cfg.Telemetry.OTLP.Endpoint = anyPort, c.URL })
	file := func(name string) string { return filepath.Join(l.StateDir("r1"), name) }
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{must.Get(tls.LoadX509KeyPair(file("operator.pem"), file("operator.key")))}}
	config.RootCAs.AppendCertsFromPEM(must.Get(os.ReadFile(file("ca.pem"))))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}

	const good = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	headers := []string{"", "nonsense", strings.ToUpper(good), "00-" + strings.Repeat("0", 32) + good[35:], good + "-more", good, good}
	for i, header := range headers {
		intent := l.Intent(func(context.Context, nma.Job) (nma.Outcome, error) { return nma.Outcome{Summary: "done"}, nil })
		body := fmt.Sprintf(`{"ietf-nma-a2u:input": {"intent": {"mode": "natural-language", "natural-language": {"text": %q}}}}`, intent.NaturalLanguage.Text)
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodPost,
			"https://"+l.Node("r1").APIAddr()+"/restconf/operations/ietf-nma-a2u:submit-intent", strings.NewReader(body)))
		request.Header.Set("Content-Type", "application/yang-data+json")
		request.Header.Set("Accept", "application/yang-data+"+[]string{"json", "xml"}[i%2])
		request.Header.Set("Traceparent", header)
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != http.StatusOK {
			t.Fatalf("with %q: %s", header, response.Status)
		}
	}
	l.Await("the spans", func() bool { return len(c.named("invoke_agent")) == len(headers) && len(c.named("trace.joined")) >= 2 })
	joined := c.named("trace.joined")
	for _, s := range joined {
		isTask := func(task span) bool {
			return slices.Equal(task.TraceId, s.Links[0].TraceId) && slices.Equal(task.SpanId, s.Links[0].SpanId)
		}
		if len(joined) != 2 || fmt.Sprintf("00-%x-%x-01", s.TraceId, s.ParentSpanId) != good || !slices.ContainsFunc(c.named("invoke_agent"), isTask) {
			t.Errorf("one of %d is %v", len(joined), s)
		}
	}
}
