package telemetry

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/words"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// maxLabelValues bounds the names that agents and callers can put into one label.
	maxLabelValues = 128
	maxScrapes     = 4
)

// Metrics counts a node's events from the moment that it is made (ICON OBS-10).
// It serves them, and the state of its [Sources], in Prometheus's formats.
type Metrics struct {
	http.Handler
	log   *eventlog.Log
	after uint64

	events, toolCalls, tasks, plans, steps, confirmations, interventions, refusals *prometheus.CounterVec
	toolTime, taskTime, repairTime                                                 *prometheus.HistogramVec
	tokens, modelTime, firstChunk, tokenTime                                       *prometheus.HistogramVec

	// Only Run touches these.
	tools, toolbox, agents vocabulary
	faults                 faults
	previous               eventlog.Kind
}

// NewMetrics returns metrics that count once [Metrics.Run] is called.
func NewMetrics(log *eventlog.Log, sources Sources) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(sources, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	quick, slow := prometheus.ExponentialBuckets(0.001, 2, 15), prometheus.ExponentialBuckets(0.25, 3, 12)
	// The conventions fix these buckets and labels.
	seconds, tokens := prometheus.ExponentialBuckets(0.01, 2, 14), prometheus.ExponentialBuckets(1, 4, 14)
	model := func(more ...string) []string {
		return append([]string{"gen_ai_operation_name", "gen_ai_provider_name", "gen_ai_request_model"}, more...)
	}
	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}),
		log:     log, after: log.Last(), tools: vocabulary{}, toolbox: vocabulary{}, agents: vocabulary{}, faults: faults{},

		events:        counter("tendril_events_total", "Events in the node's log.", "kind"),
		toolCalls:     counter("tendril_tool_calls_total", "Reads and writes of devices, and calls of the toolbox.", "tool", "access", "outcome"),
		tasks:         counter("tendril_tasks_total", "Tasks that have ended.", "outcome"),
		plans:         counter("tendril_plans_total", "Plans that this node ran to their end.", "outcome"),
		steps:         counter("tendril_steps_total", "Steps applied, failed and rolled back on this node.", "outcome"),
		confirmations: counter("tendril_confirmations_total", "Confirmations that were answered or expired.", "outcome"),
		interventions: counter("tendril_interventions_total", "Orders that this node accepted.", "command"),
		refusals:      counter("tendril_refusals_total", "Refusals by the gate.", "code"),

		toolTime:   histogram("tendril_tool_duration_seconds", "Time of a call of a tool; for writes, the action latency.", quick, "tool", "access"),
		taskTime:   histogram("tendril_task_duration_seconds", "Time from an intent to its task's end, with any wait for people.", slow, "agent"),
		repairTime: histogram("tendril_repair_duration_seconds", "Time from the detection of a fault to its repair.", slow, "detected_by"),

		tokens:     histogram("gen_ai_client_token_usage", "Tokens of one request to a model.", tokens, model("gen_ai_token_type")...),
		modelTime:  histogram("gen_ai_client_operation_duration_seconds", "Time of one request to a model.", seconds, model("error_type")...),
		firstChunk: histogram("gen_ai_client_operation_time_to_first_chunk_seconds", "Time to the first token (TTFT).", seconds, model()...),
		tokenTime:  histogram("tendril_model_time_per_output_token_seconds", "Time for each token after the first (TPOT).", quick, model()...),
	}
	// A series that starts at one would hide that one from a rate.
	for vec, outcomes := range map[*prometheus.CounterVec][]string{
		m.tasks: {"completed", "failed", "aborted"}, m.plans: {"completed", "failed"}, m.steps: {"applied", "failed", "rolled_back"},
	} {
		for _, outcome := range outcomes {
			vec.WithLabelValues(outcome)
		}
	}
	m.repairTime.WithLabelValues(byDrift)
	m.repairTime.WithLabelValues(byWatch)
	return m
}

// Run counts until ctx ends. After an error it may be called again, and misses nothing.
func (m *Metrics) Run(ctx context.Context) error {
	for e, err := range m.log.Follow(ctx, eventlog.Filter{After: m.after}) {
		if err != nil {
			return err
		}
		m.count(e)
		m.after, m.previous = e.Seq, e.Kind
	}
	return nil
}

func (m *Metrics) count(e eventlog.Event) {
	if access(e.Kind) != "" {
		m.countCall(e)
	}
	if detectedBy, took := m.faults.repaired(e); detectedBy != "" {
		m.repairTime.WithLabelValues(detectedBy).Observe(took.Seconds())
	}
	switch e.Kind {
	case kindTaskCompleted, kindTaskFailed:
		end := eventlog.BodyOf[taskEnd](e)
		m.tasks.WithLabelValues(strings.ToLower(end.State)).Inc()
		m.taskTime.WithLabelValues(m.agents.label(end.Agent)).Observe(time.Duration(e.Took).Seconds())
	case icon.KindRunCompleted:
		m.plans.WithLabelValues("completed").Inc()
	case icon.KindRunFailed:
		m.plans.WithLabelValues("failed").Inc()
	case icon.KindStepApplied:
		m.steps.WithLabelValues("applied").Inc()
	case icon.KindStepFailed:
		m.steps.WithLabelValues("failed").Inc()
	case icon.KindChanged:
		if m.previous == icon.KindStepUndone { // an undo that had nothing to change is no rollback
			m.steps.WithLabelValues("rolled_back").Inc()
		}
	case kindConfirmationClosed:
		m.confirmations.WithLabelValues(strings.ToLower(eventlog.BodyOf[confirmation](e).Status)).Inc()
	case icon.KindOrderAccepted:
		m.interventions.WithLabelValues(string(eventlog.BodyOf[order](e).Signed.Command)).Inc()
	case icon.KindRefused:
		m.refusals.WithLabelValues(eventlog.BodyOf[rpc.Error](e).Code).Inc()
	case kindReply:
		m.countReply(eventlog.BodyOf[reply](e))
	}
	m.events.WithLabelValues(string(e.Kind)).Inc()
}

func (m *Metrics) countCall(e eventlog.Event) {
	call, names := eventlog.BodyOf[toolCall](e), m.tools
	if e.Kind == kindCall {
		names = m.toolbox // a model that makes up names must not crowd out those of real tools
	}
	tool := names.label(call.name())
	succeeded, failed := m.toolCalls.WithLabelValues(tool, access(e.Kind), "ok"), m.toolCalls.WithLabelValues(tool, access(e.Kind), "failed")
	if call.Error == "" {
		succeeded.Inc()
	} else {
		failed.Inc()
	}
	m.toolTime.WithLabelValues(tool, access(e.Kind)).Observe(time.Duration(e.Took).Seconds())
}

func (m *Metrics) countReply(r reply) {
	of := func(vec *prometheus.HistogramVec, more ...string) prometheus.Observer {
		return vec.WithLabelValues(append([]string{"chat", provider, r.Model}, more...)...)
	}
	if r.Error != "" {
		of(m.modelTime, "model_error").Observe(r.took().Seconds())
		return
	}
	of(m.modelTime, "").Observe(r.took().Seconds())
	of(m.firstChunk).Observe(r.firstChunk().Seconds())
	if r.InputTokens+r.OutputTokens > 0 { // else the endpoint did not say
		of(m.tokens, "input").Observe(float64(r.InputTokens))
		of(m.tokens, "output").Observe(float64(r.OutputTokens))
	}
	if r.OutputTokens > 1 { // zero if they all came at once
		of(m.tokenTime).Observe((time.Duration(r.TokenMicros) * time.Microsecond).Seconds())
	}
}

// A vocabulary holds the values that a label has had.
type vocabulary map[string]bool

func (v vocabulary) label(value string) string {
	if value = words.Clip(value, 64); !v[value] && len(v) == maxLabelValues {
		return "other"
	}
	v[value] = true
	return value
}
