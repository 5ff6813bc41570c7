package telemetry

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	commonpb "go.opentelemetry.io/proto/slim/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/words"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxAttribute is how many bytes of a text a span carries.
const maxAttribute = 16 << 10

// Ids are digests of names that every node knows, so nodes build one trace
// without passing a context, and a span that is sent twice is the same span.
func traceID(name string) []byte { return digest("trace", name)[:16] }
func spanID(name string) []byte  { return digest("span", name)[:8] }

func digest(purpose, name string) []byte {
	sum := sha256.Sum256([]byte(purpose + " " + name))
	return sum[:]
}

// A span is one event as it is exported.
type span struct {
	*tracepb.Span
	withContent bool
}

// newSpan puts an event under the span of its task, in the trace of the outermost task.
func newSpan(e eventlog.Event, withContent bool) span {
	self := fmt.Sprintf("%s %d %d", e.Node, e.Seq, e.Time.UnixNano())
	s := span{&tracepb.Span{
		TraceId: traceID(cmp.Or(e.Root, e.Task, self)), SpanId: spanID(self), Name: string(e.Kind), Kind: tracepb.Span_SPAN_KIND_INTERNAL,
		StartTimeUnixNano: uint64(e.Time.Add(-time.Duration(e.Took)).UnixNano()), EndTimeUnixNano: uint64(e.Time.UnixNano()),
	}, withContent}
	if e.Task != "" {
		s.ParentSpanId = spanID(e.Task)
	}
	s.text("tendril.event.kind", string(e.Kind))
	s.count("tendril.event.seq", int64(e.Seq))
	s.text("tendril.task.id", e.Task)
	s.text("tendril.step.id", e.Step)
	s.text("tendril.actor", e.Actor)
	s.content("tendril.object", e.Object)

	switch e.Kind {
	case kindTaskCompleted, kindTaskFailed:
		s.task(e)
	case icon.KindRead, icon.KindStepApplied, icon.KindStepFailed, kindCall:
		s.toolCall(e)
	case kindReply:
		s.chat(eventlog.BodyOf[reply](e))
	case kindJoined:
		s.join(e)
	case kindFinding:
		s.finding(e)
	default:
		s.supervision(e)
		s.content("tendril.event.body", string(e.Body))
	}
	return s
}

func (s span) task(e eventlog.Event) {
	end := eventlog.BodyOf[taskEnd](e)
	s.SpanId, s.ParentSpanId = spanID(e.Task), nil
	if parent := cmp.Or(end.Parent, e.Root); parent != "" {
		s.ParentSpanId = spanID(parent)
	}
	s.operation("invoke_agent", end.Agent)
	s.text("gen_ai.provider.name", "tendril")
	s.text("gen_ai.agent.name", end.Agent)
	s.text("gen_ai.agent.id", end.Agent)
	s.text("gen_ai.conversation.id", cmp.Or(e.Root, e.Task))
	s.content("tendril.event.body", string(e.Body))
	if e.Kind == kindTaskFailed {
		s.fail(strings.ToLower(end.State), "")
	}
}

func (s span) toolCall(e eventlog.Event) {
	call := eventlog.BodyOf[toolCall](e)
	s.operation("execute_tool", call.name())
	s.text("gen_ai.tool.name", call.name())
	s.text("gen_ai.tool.type", "function")
	s.text("gen_ai.tool.call.id", e.Step)
	s.text("tendril.tool.access", access(e.Kind))
	s.content("gen_ai.tool.call.arguments", cmp.Or(string(call.Params), string(call.Arguments)))
	s.content("gen_ai.tool.call.result", string(call.Output))
	if call.Error != "" {
		s.fail("tool_error", call.Error)
	}
}

func (s span) chat(r reply) {
	s.Kind, s.StartTimeUnixNano = tracepb.Span_SPAN_KIND_CLIENT, s.EndTimeUnixNano-uint64(r.took())
	s.operation("chat", r.Model)
	s.text("gen_ai.provider.name", provider)
	s.text("gen_ai.request.model", r.Model)
	s.set("gen_ai.request.stream", &commonpb.AnyValue{Value: &commonpb.AnyValue_BoolValue{BoolValue: true}})
	s.count("gen_ai.usage.input_tokens", r.InputTokens)
	s.count("gen_ai.usage.output_tokens", r.OutputTokens)
	s.text("tendril.prompt.version", r.Prompt)
	if host, port, err := net.SplitHostPort(r.Server); err == nil {
		number, _ := strconv.ParseInt(port, 10, 32) // zero is left out
		s.text("server.address", host)
		s.count("server.port", number)
	}
	if r.Error != "" {
		s.fail("model_error", r.Error)
		return
	}
	s.number("gen_ai.response.time_to_first_chunk", r.firstChunk().Seconds())
	if r.FinishReason != "" {
		reasons := &commonpb.ArrayValue{Values: []*commonpb.AnyValue{textValue(r.FinishReason)}}
		s.set("gen_ai.response.finish_reasons", &commonpb.AnyValue{Value: &commonpb.AnyValue_ArrayValue{ArrayValue: reasons}})
	}
}

func (s span) finding(e eventlog.Event) {
	switch f := eventlog.BodyOf[finding](e); {
	case f.Action == "retrieve":
		s.Kind = tracepb.Span_SPAN_KIND_CLIENT
		s.operation("retrieval", "runbooks")
		s.text("gen_ai.data_source.id", "runbooks")
	case f.Action == "think" && s.withContent:
		// Half the limit, so that the JSON around it is not cut off.
		thought, _ := json.Marshal(words.Clip(f.Observation, maxAttribute/2)) // Clip leaves valid UTF-8
		s.content("gen_ai.output.messages", fmt.Sprintf(`[{"role":"assistant","parts":[{"type":"reasoning","content":%s}],"finish_reason":"stop"}]`, thought))
		return
	}
	s.content("tendril.event.body", string(e.Body))
}

// supervision adds what the gate, a person or the trust loop decided.
func (s span) supervision(e eventlog.Event) {
	switch e.Kind {
	case icon.KindReviewed:
		review := eventlog.BodyOf[icon.Review](e)
		s.text("tendril.risk", string(review.Verdict.Risk))
		s.text("tendril.policy.rule", review.Verdict.Rule)
		s.count("tendril.approvals.needed", int64(review.Verdict.Need.Approvals))
		if review.Plan.Confidence > 0 {
			s.number("tendril.confidence", review.Plan.Confidence)
		}
	case icon.KindRefused, icon.KindRunFailed:
		cause := eventlog.BodyOf[rpc.Error](e)
		s.fail(cause.Code, cause.Message)
	case kindConfirmationClosed:
		s.text("tendril.approval.status", eventlog.BodyOf[confirmation](e).Status)
	case icon.KindOrderAccepted:
		s.text("tendril.intervention", string(eventlog.BodyOf[order](e).Signed.Command))
	case trust.KindEvaluated:
		v := eventlog.BodyOf[trust.Evaluation](e)
		s.evaluation("trust", string(v.Outcome), v.Evidence, new(float64(v.Score)))
	case trust.KindGiven:
		f := eventlog.BodyOf[trust.Feedback](e)
		for _, r := range f.Ratings {
			s.evaluation(string(r.Dimension), string(r.Mark), f.Comment, nil)
		}
	}
}

func (s span) evaluation(name, label, explanation string, score *float64) {
	result := span{&tracepb.Span{}, s.withContent} // for its attributes
	result.text("gen_ai.evaluation.name", name)
	result.text("gen_ai.evaluation.score.label", label)
	result.content("gen_ai.evaluation.explanation", explanation)
	if score != nil {
		result.number("gen_ai.evaluation.score.value", *score)
	}
	s.Events = append(s.Events, &tracepb.Span_Event{Name: "gen_ai.evaluation.result", TimeUnixNano: s.EndTimeUnixNano, Attributes: result.Attributes})
}

func (s span) operation(operation, subject string) {
	s.Name = strings.TrimSpace(operation + " " + words.Clip(subject, 128))
	s.text("gen_ai.operation.name", operation)
}

func (s span) fail(errorType, message string) {
	s.text("error.type", cmp.Or(errorType, "_OTHER"))
	if s.Status = (&tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR}); s.withContent {
		s.Status.Message = words.Clip(message, maxAttribute)
	}
}

func (s span) set(key string, value *commonpb.AnyValue) {
	s.Attributes = append(s.Attributes, &commonpb.KeyValue{Key: key, Value: value})
}

// text leaves out an empty value, as count does zero.
func (s span) text(key, value string) {
	if value != "" {
		s.set(key, textValue(value))
	}
}

// content is for what may tell of the network or quote a prompt.
func (s span) content(key, value string) {
	if s.withContent {
		s.text(key, value)
	}
}

func (s span) count(key string, value int64) {
	if value != 0 {
		s.set(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: value}})
	}
}

func (s span) number(key string, value float64) {
	s.set(key, &commonpb.AnyValue{Value: &commonpb.AnyValue_DoubleValue{DoubleValue: value}})
}

func textValue(text string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: words.Clip(text, maxAttribute)}}
}
