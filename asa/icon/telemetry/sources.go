package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/version"
	"github.com/tendril/tendril/internal/words"
)

// Sources are the parts of a node whose state is read at each scrape. Any may be nil.
type Sources struct {
	GRASP  func() grasp.Stats
	ACP    func() acp.Status
	Export func() ExportStatus
	Agents func() []trust.Agent
}

// Describe implements [prometheus.Collector]. It promises nothing, since the sources vary.
func (Sources) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (s Sources) Collect(metrics chan<- prometheus.Metric) {
	out := scrape(metrics)
	out.gauge("tendril_build_info", "The version that runs.", 1, "version", version.String())
	if s.GRASP != nil {
		out.grasp(s.GRASP())
	}
	if s.ACP != nil {
		out.acp(s.ACP())
	}
	if s.Export != nil {
		out.export(s.Export())
	}
	if s.Agents != nil {
		out.agents(s.Agents())
	}
}

type scrape chan<- prometheus.Metric

// put takes each label as a name and then a value.
func (out scrape) put(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	set := prometheus.Labels{}
	for i := 0; i < len(labels); i += 2 {
		set[labels[i]] = words.Clip(labels[i+1], maxAttribute)
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, set), kind, value)
}

func (out scrape) gauge(name, help string, value float64, labels ...string) {
	out.put(prometheus.GaugeValue, name, help, value, labels)
}

func (out scrape) counter(name, help string, value uint64, labels ...string) {
	out.put(prometheus.CounterValue, name, help, float64(value), labels)
}

func oneIf(so bool) float64 {
	if so {
		return 1
	}
	return 0
}

func (out scrape) grasp(s grasp.Stats) {
	const messages, dropped = "GRASP messages in the ACP.", "GRASP messages that were not read, or not relayed."
	for kind := range s.Sent {
		out.counter("tendril_grasp_messages_total", messages, s.Sent[kind], "direction", "sent", "type", kind.String())
		out.counter("tendril_grasp_messages_total", messages, s.Received[kind], "direction", "received", "type", kind.String())
	}
	out.counter("tendril_grasp_dropped_total", dropped, s.Malformed, "reason", "malformed")
	out.counter("tendril_grasp_dropped_total", dropped, s.Throttled, "reason", "throttled")
	out.gauge("tendril_grasp_sessions", "Negotiations and synchronizations under way.", float64(s.Sessions))
}

func (out scrape) acp(s acp.Status) {
	states := map[acp.NeighbourState]float64{acp.Up: 0, acp.Silent: 0, acp.Connecting: 0, acp.Failed: 0}
	slowest := map[string]float64{} // by interface, which names no other node
	for _, nb := range s.Neighbours {
		if states[nb.State]++; nb.State == acp.Up {
			slowest[nb.Interface] = max(slowest[nb.Interface], nb.RTT().Seconds())
		}
	}
	for state, count := range states {
		out.gauge("tendril_acp_neighbours", "Neighbours, by the state of their channels.", count, "state", string(state))
	}
	for name, seconds := range slowest {
		out.gauge("tendril_acp_round_trip_seconds", "Round-trip time to the slowest neighbour on an interface.", seconds, "interface", name)
	}
	out.gauge("tendril_acp_routes", "Routes to nodes below this one; at the root, to all others.", float64(len(s.Routes)))
	out.gauge("tendril_acp_rank", "The node's rank in the routing tree.", float64(s.Rank))
	out.gauge("tendril_acp_duplicate_addresses", "Addresses that two nodes claim.", float64(len(s.Duplicates)))
	out.counter("tendril_acp_channels_opened_total", "Channels to neighbours that came up.", s.Opened)
	out.counter("tendril_acp_channels_closed_total", "Channels to neighbours that ended.", s.Closed)
	out.counter("tendril_acp_unroutable_total", "Times that packets were dropped for lack of a route.", s.Unroutable)
}

func (out scrape) export(s ExportStatus) {
	for reason, count := range map[string]uint64{"sampled": s.Sampled, "expired": s.Expired, "rejected": s.Rejected} {
		out.counter("tendril_otlp_dropped_spans_total", "Events that did not reach the collector.", count, "reason", reason)
	}
	out.counter("tendril_otlp_exported_spans_total", "Events that the collector took.", s.Exported)
	out.counter("tendril_otlp_failed_requests_total", "Requests to the collector that failed.", s.Failures)
	out.gauge("tendril_otlp_backlog_events", "Events that wait to be exported.", float64(s.Backlog))
	out.gauge("tendril_otlp_lag_seconds", "Age of the oldest event that waits.", s.Lag.Seconds())
	out.gauge("tendril_otlp_sampling_ratio", "Share of thoughts and reads that is exported now.", s.Rate)
	out.gauge("tendril_otlp_collector_up", "0 if the last request to the collector failed.", oneIf(s.Problem == ""))
}

func (out scrape) agents(agents []trust.Agent) {
	for _, a := range agents {
		out.gauge("tendril_agent_trust_score", "Trust in an agent, from 0 to 100.", float64(a.Score), "agent", a.Name)
		out.gauge("tendril_agent_drifting", "1 while an agent is slower or fails more than it used to.", oneIf(len(a.Drift) > 0), "agent", a.Name)
	}
}
