package telemetry

import (
	"encoding/hex"
	"slices"
	"strings"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/tendril/tendril/asa/icon/eventlog"
)

// kindJoined records that a caller's trace led to a task. Its object is the caller's traceparent.
const kindJoined eventlog.Kind = "trace.joined"

// Join ties a task to the trace of the request that began it. It ignores a
// traceparent that is not valid, as W3C Trace Context §3.2.2 asks.
func (x *Exporter) Join(traceparent, caller, task string) {
	if _, _, ok := parseTraceparent(traceparent); ok {
		// A log that cannot keep up loses no action by losing this.
		_ = x.config.Log.Post(eventlog.Event{Kind: kindJoined, Task: task, Actor: caller, Object: traceparent[:traceparentSize]}, nil)
	}
}

const traceparentSize = 55

func parseTraceparent(text string) (trace, parent []byte, ok bool) {
	if len(text) < traceparentSize || strings.HasPrefix(text, "ff") || len(text) > traceparentSize && (text[:2] == "00" || text[traceparentSize] != '-') {
		return nil, nil, false
	}
	var fields [][]byte
	var sizes []int
	for field := range strings.SplitSeq(text[:traceparentSize], "-") {
		decoded, err := hex.DecodeString(field)
		if err != nil || field != strings.ToLower(field) {
			return nil, nil, false
		}
		fields, sizes = append(fields, decoded), append(sizes, len(decoded))
	}
	if !slices.Equal(sizes, []int{1, 16, 8, 1}) || slices.Max(fields[1]) == 0 || slices.Max(fields[2]) == 0 {
		return nil, nil, false
	}
	return fields[1], fields[2], true
}

// join moves s into the caller's trace, with a link to the task's. The task
// keeps a trace of its own, since it may outlive the request by hours.
func (s span) join(e eventlog.Event) {
	if trace, parent, ok := parseTraceparent(e.Object); ok {
		s.Links = []*tracepb.Span_Link{{TraceId: s.TraceId, SpanId: s.ParentSpanId}}
		s.TraceId, s.ParentSpanId, s.Kind = trace, parent, tracepb.Span_SPAN_KIND_SERVER
	}
}
