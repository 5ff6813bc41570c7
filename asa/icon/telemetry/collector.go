package telemetry

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	collectorpb "go.opentelemetry.io/proto/slim/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/slim/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/proto"

	"github.com/tendril/tendril/internal/textfile"
	"github.com/tendril/tendril/internal/version"
)

const (
	tracesPath     = "/v1/traces"
	protobuf       = "application/x-protobuf"
	schemaURL      = "https://opentelemetry.io/schemas/1.41.0"
	requestTimeout = 10 * time.Second
	maxResponse    = 64 << 10
	maxFile        = 1 << 20
)

// OTLP says where traces go. Its zero value sends none.
type OTLP struct {
	// Endpoint is the base URL of a receiver of OTLP over HTTP, such as http://127.0.0.1:4318.
	Endpoint string `yaml:"endpoint"`
	// HeadersFile, if set, holds lines such as "Authorization: Bearer …".
	HeadersFile string `yaml:"headers-file"`
	// CAFile, if set, holds the certificates to trust instead of the machine's.
	CAFile string `yaml:"ca-file"`
	// Content adds intents, thoughts, arguments, results and diffs, with their secrets redacted.
	Content bool `yaml:"content"`
}

// URL returns where the spans are posted.
func (o OTLP) URL() (*url.URL, error) {
	u, err := url.Parse(o.Endpoint)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the OTLP endpoint must be like http://127.0.0.1:4318, with any key in headers-file")
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), tracesPath) + tracesPath
	return u, nil
}

// A collector is one OTLP/HTTP receiver. It is reached through no proxy and no redirect.
type collector struct {
	url      string
	header   http.Header
	client   http.Client
	resource *resourcepb.Resource
}

func newCollector(o OTLP, domain, node string) (*collector, error) {
	u, err := o.URL()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{IdleConnTimeout: time.Minute}
	c := &collector{url: u.String(), header: http.Header{}, client: http.Client{
		Transport: transport, Timeout: requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if o.HeadersFile != "" {
		if host, _ := netip.ParseAddr(u.Hostname()); u.Scheme == "http" && !host.IsLoopback() && u.Hostname() != "localhost" {
			return nil, fmt.Errorf("the headers would reach %s in the clear: use https", u.Host)
		}
		if err := readHeaders(o.HeadersFile, c.header); err != nil {
			return nil, err
		}
	}
	if o.CAFile != "" {
		text, err := textfile.ReadFile(o.CAFile, maxFile)
		if err != nil {
			return nil, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate in PEM form", o.CAFile)
		}
	}
	c.header.Set("Content-Type", protobuf)
	c.header.Set("User-Agent", "tendril/"+version.String())
	c.resource = &resourcepb.Resource{Attributes: []*commonpb.KeyValue{
		{Key: "service.name", Value: textValue("tendril")},
		{Key: "service.namespace", Value: textValue(domain)},
		{Key: "service.instance.id", Value: textValue(node)},
		{Key: "service.version", Value: textValue(version.String())},
	}}
	return c, nil
}

func readHeaders(path string, into http.Header) error {
	text, err := textfile.ReadFile(path, maxFile)
	if err != nil {
		return err
	}
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, found := strings.Cut(line, ":")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("%s:%d: write each header as NAME: VALUE", path, i+1) // the line may be a secret
		}
		into.Add(name, strings.TrimSpace(value))
	}
	return nil
}

// A statusError is any answer but success.
type statusError struct {
	code       int
	retryAfter time.Duration
}

func (e statusError) Error() string {
	return fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
}

// send posts spans, and returns how many of them the collector refused for good.
func (c *collector) send(ctx context.Context, spans []*tracepb.Span) (rejected int, err error) {
	body, err := proto.Marshal(&collectorpb.ExportTraceServiceRequest{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   c.resource,
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: "tendril"}, SchemaUrl: schemaURL, Spans: spans}},
	}}})
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header = c.header
	response, err := c.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	body, _ = io.ReadAll(io.LimitReader(response.Body, maxResponse)) // the status says enough
	if response.StatusCode/100 != 2 {
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31) // a date counts as none
		return 0, statusError{response.StatusCode, time.Duration(seconds) * time.Second}
	}
	var answer collectorpb.ExportTraceServiceResponse
	_ = proto.Unmarshal(body, &answer) // success in other words is still success
	return int(min(max(answer.GetPartialSuccess().GetRejectedSpans(), 0), int64(len(spans)))), nil
}
