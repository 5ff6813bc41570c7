package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The events of the parts above this one that it reads, and as much of their bodies as it needs.
const (
	kindTask      = "task." // a prefix
	kindIntent    = "intent.received"
	kindOutcome   = "agent.outcome"
	kindDelegated = "delegation.sent"
	kindForeign   = "linux.changed"
)

type (
	notice struct {
		State        a2u.TaskState    `json:"state"`
		Tenant       string           `json:"tenant"`
		Notification a2u.Notification `json:"notification"`
		Question     a2u.Question     `json:"question"`
	}
	citation struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	reasoning struct {
		Action      string     `json:"action"`
		Target      string     `json:"target"`
		Observation string     `json:"observation"`
		Understood  string     `json:"understood"`
		Summary     string     `json:"summary"`
		Question    string     `json:"question"`
		Cites       []citation `json:"cites"`
	}
	toolCall struct {
		icon.Action
		Why   string `json:"why"`
		Error string `json:"error"`
	}
	delegation struct {
		Node  string `json:"node"`
		Task  string `json:"task-id"`
		State string `json:"state"`
		Text  string `json:"text"`
	}
	grant struct {
		Review    icon.Review    `json:"review"`
		Approvers []pki.Identity `json:"approver"`
	}
	undoing struct {
		Reason string          `json:"reason"`
		Left   []icon.Leftover `json:"left"`
	}
	order struct {
		Signed struct {
			Command icon.Command `json:"command"`
		} `json:"signed"`
		Order icon.Order `json:"order"`
	}
	feedback struct {
		Ratings []struct {
			Dimension string `json:"dimension"`
			Value     string `json:"mark"`
		} `json:"rating"`
		Comment string `json:"comment"`
	}
	evaluation struct {
		Outcome string `json:"outcome"`
		Before  int    `json:"score-before"`
		Score   int    `json:"score"`
	}
	// gist is what is read of an event of any other kind.
	gist struct {
		Summary string `json:"summary"`
		Reason  string `json:"reason"`
		Comment string `json:"comment"`
		Answer  string `json:"answer"`
		Text    string `json:"text"`
	}
)

// maxText is the length in characters of the longest text of an entry.
const maxText = 400

func entryOf(e eventlog.Event) Entry {
	text := strings.Join(strings.Fields(fmt.Sprintf("%.*s", 4*maxText, describe(e))), " ")
	if short := fmt.Sprintf("%.*s", maxText, text); short != text {
		text = short + "…"
	}
	if len(e.Body) > 0 && e.Body.Kind() != '{' { // anydata is an object: RFC 7951 §5.5
		e.Body = fmt.Appendf(nil, `{"value":%s}`, e.Body)
	}
	return Entry{e, a2u.Clean(text)}
}

func describe(e eventlog.Event) string {
	if text := cmp.Or(describeThought(e), describeChange(e), describeAct(e)); text != "" {
		return text
	}
	if strings.HasPrefix(string(e.Kind), kindTask) {
		n := eventlog.BodyOf[notice](e)
		text := "the task is " + string(n.State)
		if done := n.Notification.Payload.TaskCompleted; done != nil {
			return join(": ", text, done.Summary)
		} else if failed := n.Notification.Payload.TaskFailed; failed != nil {
			return join(": ", text, failed.Reason)
		}
		return join(": ", text, n.Question.Text)
	}
	g := eventlog.BodyOf[gist](e)
	return join(": ", join(" ", string(e.Kind), e.Object, after("by ", e.Actor)), cmp.Or(g.Summary, g.Reason, g.Comment, g.Answer, g.Text, eventlog.BodyOf[string](e)))
}

func describeThought(e eventlog.Event) string {
	switch e.Kind {
	case kindIntent:
		return e.Actor + " asks: " + intentText(e)
	case "agent.finding":
		r := eventlog.BodyOf[reasoning](e)
		return join(": ", join(" ", r.Action, r.Target), r.Observation) + r.sources()
	case kindOutcome:
		r := eventlog.BodyOf[reasoning](e)
		return join("; ", after("understood: ", r.Understood), after("concludes: ", r.Summary), after("asks: ", r.Question)) + r.sources()
	case "agent.escalated":
		return "the agent calls for a person" + after(": ", eventlog.BodyOf[gist](e).Reason)
	case "agent.retrieved":
		c := eventlog.BodyOf[citation](e)
		return join(" ", "retrieves", c.Name, c.Version)
	case "agent.call":
		c := eventlog.BodyOf[toolCall](e)
		return "calls " + c.Tool + after(" (why: ", c.Why, ")") + after(", which fails: ", c.Error)
	case icon.KindRead:
		c := eventlog.BodyOf[toolCall](e)
		return "reads " + actionText(c.Action) + after(", which fails: ", c.Error)
	case kindDelegated:
		d := eventlog.BodyOf[delegation](e)
		return "hears that " + d.Node + " has taken on its request as " + d.Task
	case "delegation.received":
		d := eventlog.BodyOf[delegation](e)
		return "takes on a part of " + d.Task + after(" from ", d.Node)
	case "delegation.message":
		d := eventlog.BodyOf[delegation](e)
		return join(": ", "message about "+d.Task+after(" on ", d.Node), d.State, d.Text)
	}
	return ""
}

func describeChange(e eventlog.Event) string {
	switch e.Kind {
	case icon.KindReviewed:
		r := eventlog.BodyOf[icon.Review](e)
		text := fmt.Sprintf("the gate reviews a plan of %s risk", r.Risk())
		if r.Plan.Confidence > 0 {
			text += fmt.Sprintf(" and confidence %.2f", r.Plan.Confidence)
		}
		return text + after(": ", r.Plan.Summary) + after(" (rule ", r.Verdict.Rule, ")")
	case icon.KindRefused:
		return "the gate refuses" + after(" step ", e.Step) + after(": ", eventlog.BodyOf[rpc.Error](e).Message)
	case icon.KindGranted:
		return "the gate lets the plan start" + after(", approved by ", strings.Join(eventlog.BodyOf[grant](e).approvers(), " and "))
	case icon.KindStepApplied:
		return "step " + e.Step + " applies " + actionText(eventlog.BodyOf[icon.Action](e))
	case icon.KindChanged:
		return changeText(e.Object, eventlog.BodyOf[icon.Change](e))
	case icon.KindStepFailed:
		c := eventlog.BodyOf[toolCall](e)
		return "step " + e.Step + " fails to apply " + actionText(c.Action) + after(": ", c.Error)
	case icon.KindStepCommitted:
		return "step " + e.Step + " is committed"
	case icon.KindStepUndone:
		u := eventlog.BodyOf[undoing](e)
		text := e.Actor + " undoes step " + e.Step + after(": ", u.Reason)
		if len(u.Left) > 0 {
			text += fmt.Sprintf(" (%d of its changes could not be taken back)", len(u.Left))
		}
		return text
	case icon.KindRunCompleted:
		return "the plan has passed its checks"
	case icon.KindRunFailed:
		return "the plan fails" + after(": ", cmp.Or(eventlog.BodyOf[rpc.Error](e).Message, eventlog.BodyOf[gist](e).Reason))
	case icon.KindDrifted:
		return e.Object + " is no longer as the task left it"
	case icon.KindRestored:
		return e.Object + " is put back as the task left it"
	case kindForeign:
		return foreignText(e)
	}
	return ""
}

func describeAct(e eventlog.Event) string {
	switch e.Kind {
	case "confirmation.opened":
		return "waits for a decision" + after(" by ", e.Object) + after(": ", eventlog.BodyOf[a2u.Confirmation](e).Summary)
	case "confirmation.closed":
		c := eventlog.BodyOf[a2u.Confirmation](e)
		if c.Resolution.Action == "" {
			return "the request for a decision ends as " + string(c.Status)
		}
		return cmp.Or(e.Actor, c.Resolution.ResolvedBy) + " decides: " + string(c.Resolution.Action)
	case "feedback.given":
		f, text := eventlog.BodyOf[feedback](e), e.Actor+" rates the task"
		for _, rating := range f.Ratings {
			text += ", " + rating.Dimension + " " + rating.Value
		}
		return text + after(": ", f.Comment)
	case "trust.evaluated":
		v := eventlog.BodyOf[evaluation](e)
		return fmt.Sprintf("the outcome is judged %s, and the agent's trust goes from %d to %d", v.Outcome, v.Before, v.Score)
	case icon.KindOrderAccepted:
		o := eventlog.BodyOf[order](e)
		return join(" ", e.Actor, "orders", string(o.Signed.Command), "of", e.Object) + after(": ", o.Order.Reason)
	case icon.KindOrderReported:
		r := eventlog.BodyOf[icon.Report](e)
		return fmt.Sprintf("the %s of %s by %s is %s", r.Command, e.Object, e.Actor, r.Result)
	}
	return ""
}

func (r reasoning) sources() string {
	var names []string
	for _, c := range r.Cites {
		names = append(names, join(" ", c.Name, c.Version))
	}
	return after(" [", strings.Join(names, ", "), "]")
}

func (g grant) approvers() (names []string) {
	for _, id := range g.Approvers {
		names = append(names, id.Name)
	}
	return names
}

func intentText(e eventlog.Event) string {
	switch i := eventlog.BodyOf[a2u.Intent](e); {
	case i.NaturalLanguage != nil:
		return i.NaturalLanguage.Text
	case i.Structured != nil:
		return join(" ", string(i.Structured.Type), i.Structured.Target, strings.TrimPrefix(string(i.Structured.Constraints), "{}"))
	}
	return ""
}

func actionText(a icon.Action) string { return join(" ", a.Tool, a.Op, string(a.Params)) }

func changeText(object string, c icon.Change) string {
	switch {
	case c.Before == nil && c.After != nil:
		return fmt.Sprintf("+ %s: %s", object, c.After.Text)
	case c.Before != nil && c.After == nil:
		return fmt.Sprintf("- %s: %s", object, c.Before.Text)
	case c.Before != nil:
		return fmt.Sprintf("~ %s: %s (was %s)", object, c.After.Text, c.Before.Text)
	}
	return "~ " + object
}

func foreignText(e eventlog.Event) string {
	c := eventlog.BodyOf[struct {
		Before jsontext.Value `json:"before"`
		After  jsontext.Value `json:"after"`
	}](e)
	verb := "changed"
	switch {
	case c.Before == nil && c.After != nil:
		verb = "added"
	case c.Before != nil && c.After == nil:
		verb = "removed"
	}
	return e.Object + " is " + verb + " from outside Tendril" + after(": ", string(c.After)) + after(" (was ", string(c.Before), ")")
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// after returns text between lead and trail, or nothing if there is no text.
func after(lead, text string, trail ...string) string {
	if text == "" {
		return ""
	}
	return lead + text + strings.Join(trail, "")
}
