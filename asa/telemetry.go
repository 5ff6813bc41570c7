package asa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// TelemetryConfig says where traces and metrics go. With none, the API's
// listener serves metrics to those who may read, and no trace leaves the node.
type TelemetryConfig struct {
	// Listen is an address at which anyone gets metrics and health, over plain HTTP.
	Listen string `yaml:"listen"`
	// OTLP names a collector of traces.
	OTLP telemetry.OTLP `yaml:"otlp"`
}

const (
	maxMetricsConnections = 64
	metricsTimeout        = 30 * time.Second
)

type telemetryPart struct {
	exporter    *telemetry.Exporter // nil unless configured
	probe       *telemetry.Probe
	metricsAddr string
}

// MetricsAddr returns the address at which metrics need no credential, or "" if there is none.
func (n *Node) MetricsAddr() string { return n.metricsAddr }

func (n *Node) wireTelemetry(ctx context.Context) (err error) {
	if n.probe, err = telemetry.NewProbe(n.db); err != nil {
		return err
	}
	cfg, sources := n.cfg.Telemetry, telemetry.Sources{GRASP: n.grasp.Stats, ACP: n.acp.Status}
	if cfg.OTLP.Endpoint != "" {
		n.exporter, err = telemetry.NewExporter(ctx, telemetry.ExportConfig{
			OTLP: cfg.OTLP, Domain: n.keyring.Trust().Domain(), Node: n.Name(), DB: n.db, Log: n.log, Logger: n.logger,
		})
		if err != nil {
			return fmt.Errorf("telemetry.otlp: %w", err)
		}
		sources.Export = n.exporter.Status
		n.run("OTLP", n.exporter.Run)
	}
	if n.cfg.API.Listen == "" && cfg.Listen == "" {
		return nil // nobody could read them
	}
	if n.trust != nil {
		sources.Agents = n.trust.Agents
	}
	metrics := telemetry.NewMetrics(n.log, sources)
	n.observe("metrics", metrics.Run)

	open := telemetry.Endpoints{Metrics: metrics, Checks: n.checks, Ready: n.probe.Ready}
	guarded := open
	guarded.Admit = n.admitMonitor
	for _, path := range []string{telemetry.MetricsPath, telemetry.HealthPath, telemetry.ReadyPath} {
		n.mount(path, guarded)
	}
	if cfg.Listen == "" {
		return nil
	}
	return n.serveMetrics(open)
}

// observe is run for a loop that only follows the log. If it fails it starts
// again, since a node that cannot read its log must still take a stop.
func (n *Node) observe(name string, loop func(context.Context) error) {
	n.run(name, func(ctx context.Context) error {
		for err := loop(ctx); ctx.Err() == nil; err = loop(ctx) {
			n.logger.Error("cannot follow the event log", "for", name, "error", err)
			_ = wait.For(ctx, 10*time.Second) // the loop sees the context end
		}
		return nil
	})
}

// admitMonitor keeps tenants out, since the figures are of the whole node.
func (n *Node) admitMonitor(r *http.Request) (int, error) {
	if r.TLS == nil || len(r.TLS.PeerCertificates) == 0 {
		return http.StatusUnauthorized, errors.New("present a client certificate with the role read-only, or run the node with --metrics-listen")
	}
	caller, err := rpc.Authenticate(n.keyring.Trust(), r.TLS.PeerCertificates, "metrics")
	if err != nil {
		return http.StatusUnauthorized, err
	}
	return http.StatusForbidden, cmp.Or(caller.RequireNoTenant("monitoring"), caller.RequireRead())
}

func (n *Node) serveMetrics(handler http.Handler) error {
	l, err := n.listenAPI("--metrics-listen", n.cfg.Telemetry.Listen)
	if err != nil {
		return err
	}
	n.metricsAddr = l.Addr().String()
	server := &http.Server{
		Handler: handler, ReadTimeout: metricsTimeout, WriteTimeout: metricsTimeout, MaxHeaderBytes: 16 << 10,
		ErrorLog: slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}
	n.logger.Info("serving metrics and health to anyone", "url", "http://"+n.metricsAddr+telemetry.MetricsPath)
	n.run("metrics listener", func(ctx context.Context) error {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if err := server.Serve(netutil.LimitListener(l, maxMetricsConnections)); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return nil
}

func (n *Node) checkStore(ctx context.Context) acp.Check {
	if err := n.probe.Ready(ctx); err != nil {
		return acp.Check{Subject: "storage", Verdict: acp.Fail, Detail: err.Error(), Advice: "look at the disk of the state directory"}
	}
	return acp.Check{Subject: "storage", Verdict: acp.Pass, Detail: "the database takes writes"}
}
