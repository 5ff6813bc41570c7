// Package telemetry shows a node to monitoring systems: Prometheus metrics
// (ICON OBS-10), OTLP traces (OBS-9), and health and readiness.
//
// Nothing is instrumented for it. [Metrics] and the [Exporter] each follow the
// node's event log at their own pace, so neither can hold up an agent or a stop,
// and they see only what the log has redacted. The log is also the exporter's
// queue, which therefore costs no memory and outlasts a restart.
//
// Names follow OpenTelemetry's semantic conventions for GenAI, v1.41.0. What
// those have no name for is under "tendril".
package telemetry
