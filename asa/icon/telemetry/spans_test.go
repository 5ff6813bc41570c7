package telemetry_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	tracepb "go.opentelemetry.io/proto/slim/otlp/trace/v1"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon/telemetry"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
)

const secret = "hunter2hunter2"

// runStory has r2's agent think, ask the model, and delegate a change of r3 that fails
// its check. It returns once the receiver has what the supervisor made of that.
func runStory(t *testing.T, otlp telemetry.OTLP, received *spanList) (task string) {
	model := scriptlab.NewModel(t, 0, 0)
	l := scriptlab.Up(t, 3, func(_ string, cfg *asa.Config) { cfg.Telemetry.OTLP, cfg.Outside.Model = otlp, model.Config })
	l.Apply(autonomous)
	change := l.Intent(scriptlab.Propose(scriptlab.Route("r3", 7), scriptlab.Probe("r3", false)))
	story := l.Run("r2", func(ctx context.Context, job nma.Job) (nma.Outcome, error) {
		job.Desk.Note(nma.Finding{Action: "think", Observation: "perhaps it is: neighbor 10.0.0.1 password " + secret})
		must.Get(job.Desk.Spawn(ctx, change))
		must.Get(job.Desk.Spawn(ctx, a2u.Words("muse a little")))
		return nma.Outcome{Summary: "done"}, nil
	})
	story.Ends(a2u.Completed)
	l.Await("the spans", func() bool {
		return len(received.named("invoke_agent")) == 3 && len(received.named("trust.evaluated")) > 0 && len(received.named("step.undone")) > 0
	})
	return story.ID
}

// checkStory requires one whole trace, across three nodes, in the conventions' names.
func checkStory(t *testing.T, received *spanList, task string) {
	t.Helper()
	agents := received.named("invoke_agent")
	root := agents[slices.IndexFunc(agents, func(s span) bool { return s.attributes["tendril.task.id"] == task })]
	nodes := map[string]bool{}
	for _, s := range received.named("") {
		if s.attributes["tendril.task.id"] == "" {
			continue
		}
		nodes[s.attributes["service.instance.id"]] = true
		hasParent := slices.ContainsFunc(agents, func(parent span) bool { return bytes.Equal(parent.SpanId, s.ParentSpanId) })
		if !bytes.Equal(s.TraceId, root.TraceId) || hasParent == (s.Span == root.Span) || s.StartTimeUnixNano > s.EndTimeUnixNano {
			t.Errorf("%s is out of place: %v", s.Name, s.Span)
		}
	}
	if len(nodes) != 3 || root.StartTimeUnixNano >= received.named("chat")[0].StartTimeUnixNano {
		t.Errorf("the trace spans %v, under %v", nodes, root.Span)
	}
	for name, want := range map[string]map[string]string{
		"invoke_agent agent@r2":        {"gen_ai.operation.name": "invoke_agent", "gen_ai.provider.name": "tendril", "gen_ai.agent.name": "agent@r2", "gen_ai.conversation.id": task},
		"execute_tool linux.add-route": {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "linux.add-route", "service.instance.id": "r3", "error.type": ""},
		"execute_tool linux.probe":     {"error.type": "tool_error", "tendril.tool.access": "read"},
		"gate.reviewed":                {"tendril.risk": "low", "tendril.confidence": "1"},
		"run.failed":                   {"error.type": "step-failed"},
		"chat scripted": {
			"gen_ai.provider.name": "openai", "gen_ai.request.model": "scripted", "server.address": "127.0.0.1",
			"gen_ai.usage.input_tokens": fmt.Sprint(scriptlab.InputTokens), "gen_ai.usage.output_tokens": fmt.Sprint(scriptlab.OutputTokens),
		},
	} {
		spans := received.named(name)
		if len(spans) == 0 {
			t.Fatalf("there is no span %s", name)
		}
		for key, value := range want {
			if got := spans[0].attributes[key]; got != value {
				t.Errorf("%s has %s=%q, want %q", name, key, got, value)
			}
		}
	}
	if s := received.named("execute_tool linux.probe")[0]; s.Status.GetCode() != tracepb.Status_STATUS_CODE_ERROR {
		t.Errorf("a failed probe has the status %v", s.Status)
	}
	if s := received.named("trust.evaluated")[0]; len(s.Events) != 1 || s.Events[0].Name != "gen_ai.evaluation.result" {
		t.Errorf("an evaluation has the events %v", s.Events)
	}
}

func TestATaskIsOneTraceAndContentIsOptIn(t *testing.T) {
	for _, content := range []bool{false, true} {
		t.Run(fmt.Sprint("content ", content), func(t *testing.T) {
			t.Parallel()
			c := newCollector(t, httptest.NewServer)
			task := runStory(t, telemetry.OTLP{Endpoint: c.URL, Content: content}, &c.spanList)
			checkStory(t, &c.spanList, task)
			var all strings.Builder
			for _, s := range c.named("") {
				fmt.Fprintln(&all, s.Span)
			}
			for _, text := range []string{"192.0.2.7", "198.51.100.1", "muse a little", "perhaps it is", "gen_ai.tool.call.arguments", "gen_ai.output.messages"} {
				if strings.Contains(all.String(), text) != content {
					t.Errorf("%q is in the trace: %v", text, !content)
				}
			}
			if strings.Contains(all.String(), secret) {
				t.Error("the secret is in the trace")
			}
		})
	}
}
