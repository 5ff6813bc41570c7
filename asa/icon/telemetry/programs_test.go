package telemetry_test

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/scriptlab"
)

// serve starts a program on a free port of loopback, and returns when it listens.
func serve(t *testing.T, command func(address string) *exec.Cmd) (address string) {
	l := must.Get(net.Listen("tcp", anyPort))
	address = l.Addr().String()
	l.Close()
	cmd := command(address)
	must.Get(0, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	await(t, cmd.Path, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// The program is built from testdata/otlp-receiver.
func TestTheOpenTelemetryCollectorTakesTheTrace(t *testing.T) {
	t.Parallel()
	program := need.Program(t, "otlp-receiver")
	var received spanList
	address := serve(t, func(address string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, address)
		lines := bufio.NewScanner(must.Get(cmd.StdoutPipe()))
		lines.Buffer(nil, 16<<20)
		go func() {
			// OTLP's JSON has ids in hexadecimal, where protobuf's has base64.
			ids := regexp.MustCompile(`Id":"[0-9a-f]+`)
			for lines.Scan() {
				line := ids.ReplaceAllFunc(lines.Bytes(), func(id []byte) []byte {
					return base64.StdEncoding.AppendEncode([]byte(`Id":"`), must.Get(hex.DecodeString(string(id[5:]))))
				})
				var request collectorpb.ExportTraceServiceRequest
				if protojson.Unmarshal(line, &request) == nil { // else it was killed in mid-line
					received.add(spansOf(&request))
				}
			}
		}()
		return cmd
	})
	task := runStory(t, telemetry.OTLP{Endpoint: "http://" + address, Content: true}, &received)
	checkStory(t, &received, task)
}

func TestPrometheusScrapesANode(t *testing.T) {
	t.Parallel()
	prometheus, promtool := need.Program(t, "prometheus"), need.Program(t, "promtool")
	model, c := scriptlab.NewModel(t, 0, 0), newCollector(t, httptest.NewServer)
	l := scriptlab.Up(t, 1, func(node string, cfg *asa.Config) {
		openMetrics(node, cfg)
		cfg.API.Listen, cfg.Outside.Model, cfg.Telemetry.OTLP.Endpoint = anyPort, model.Config, c.URL
	})
	l.Submit("r1", a2u.Words("muse a little")).Ends(a2u.Completed)
	l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", 1))).Approved().Ends(a2u.Completed)
	l.Run("r1", scriptlab.Propose(scriptlab.Route("r1", scriptlab.Refused))).Approved().Ends(a2u.Failed)

	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yml")
	must.Get(0, os.WriteFile(config, fmt.Appendf(nil, `
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: tendril
    scheme: https
    tls_config: {ca_file: "%[1]s/ca.pem", cert_file: "%[1]s/operator.pem", key_file: "%[1]s/operator.key"}
    static_configs: [{targets: ["%s"]}]
`, l.StateDir("r1"), l.Node("r1").APIAddr()), 0o600))
	address := serve(t, func(address string) *exec.Cmd {
		return exec.CommandContext(t.Context(), prometheus, "--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", address)
	})
	query := func(expression string) string {
		_, body := get(http.DefaultClient, "http://"+address+"/api/v1/query?query="+url.QueryEscape(expression))
		return body
	}
	l.Await("a scrape", func() bool { return strings.Contains(query(`sum(tendril_tasks_total)`), `"3"]`) })
	l.Says(query(`sum(tendril_tool_calls_total{access="write",outcome="failed"}) / sum(tendril_tool_calls_total{access="write"})`), `"0.5"]`)
	l.Says(query(`sum(gen_ai_client_token_usage_sum)`), fmt.Sprintf(`"%d"]`, scriptlab.InputTokens+scriptlab.OutputTokens))

	// Each query in the manual is valid, and names only metrics that exist.
	page := scrapeOf(l, "r1")
	manual := must.Get(os.ReadFile(filepath.Join(need.Repository(t), "docs", "monitoring.md")))
	queries := regexp.MustCompile("`((?:sum|histogram_quantile)[^`]+)`").FindAllSubmatch(manual, -1)
	if len(queries) < 8 {
		t.Errorf("the manual has %d queries", len(queries))
	}
	for _, q := range queries {
		l.Says(query(string(q[1])), `"status":"success"`)
		for _, name := range regexp.MustCompile(`(tendril|gen_ai_client)_\w+`).FindAll(q[1], -1) {
			if !bytes.Contains([]byte(page), name) {
				t.Errorf("the manual names %s, which no node serves", name)
			}
		}
	}

	lint := exec.CommandContext(t.Context(), promtool, "check", "metrics")
	lint.Stdin = strings.NewReader(string(page))
	if out, err := lint.CombinedOutput(); err != nil {
		t.Errorf("promtool: %v\n%s", err, out)
	}
}
