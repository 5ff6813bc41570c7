package nma

import (
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

// The kinds of event that the engine logs. Those that begin with taskEvents
// have a [notice] as their body, and are what subscribers see.
const (
	taskEvents         eventlog.Kind = "task."
	taskChanged        eventlog.Kind = "task.changed"
	intentReceived     eventlog.Kind = "intent.received"
	intentClarified    eventlog.Kind = "intent.clarified"
	agentFinding       eventlog.Kind = "agent.finding"
	agentOutcome       eventlog.Kind = "agent.outcome"
	agentEscalated     eventlog.Kind = "agent.escalated"
	confirmationOpened eventlog.Kind = "confirmation.opened"
	confirmationClosed eventlog.Kind = "confirmation.closed"
)

// A notice tells subscribers of one change of a task.
type notice struct {
	State        a2u.TaskState     `json:"state"`
	Agent        string            `json:"agent,omitzero"`
	Parent       string            `json:"parent,omitzero"`
	Tenant       string            `json:"tenant,omitzero"`
	Confirmation string            `json:"confirmation,omitzero"`
	Notification *a2u.Notification `json:"notification,omitzero"`
	Question     *a2u.Question     `json:"question,omitzero"`
}

type entry struct {
	eventlog.Event
	body any
}

// A change takes a record to its next version, and gathers the events that
// say so. It does no I/O.
type change struct {
	record
	node     string
	settings *Settings
	now      time.Time
	actor    string   // who makes the change, if not the engine
	request  *request // stored with the change, so that a retry is known
	entries  []entry
}

func (r *record) entryBy(actor string, kind eventlog.Kind, body any) entry {
	e := entry{eventlog.Event{Kind: kind, Task: r.Task.ID, Actor: actor}, body}
	if len(r.Ancestors) > 0 {
		e.Root = r.Ancestors[0]
	}
	return e
}

func (c *change) log(kind eventlog.Kind, object string, body any) {
	e := c.entryBy(c.actor, kind, body)
	e.Object = object
	c.entries = append(c.entries, e)
}

func (c *change) announce(n notice) {
	n.State, n.Tenant = c.Task.State, c.Task.TenantID
	if c.Task.State.Final() {
		n.Agent = c.supervised(c.node).Agent.Name
		if len(c.Ancestors) > 0 {
			n.Parent = c.Ancestors[len(c.Ancestors)-1]
		}
	}
	kind := taskChanged
	if n.Notification != nil {
		kind = taskEvents + eventlog.Kind(n.Notification.Type)
	}
	c.log(kind, "", n)
	if c.Task.State.Final() {
		c.entries[len(c.entries)-1].Took = eventlog.Duration(c.now.Sub(c.Task.CreatedAt))
	}
}

func (c *change) notify(p a2u.Payload) { c.announce(notice{Notification: c.Task.Notify(p)}) }

func (c *change) enter(state a2u.TaskState) {
	c.Task.State, c.Intent.State, c.Deadline = state, state, time.Time{}
}

// startOver drops all that the agent found and planned, apart from the plans that have run.
func (c *change) startOver(state a2u.TaskState) {
	c.closeConfirmation(a2u.ConfirmationExpired, a2u.Resolution{})
	c.Task.Plan, c.Task.Result = c.Task.Plan[:c.Kept], a2u.Result{}
	c.Proposed, c.Doubt, c.Review, c.Consent, c.More, c.Escalation = nil, "", nil, consent{}, false, nil
	if c.Dictated = false; c.Kept == 0 {
		c.Findings = 0
	}
	c.enter(state)
}

// planRan ends the task, or gives its agent the further turn that it asked for.
func (c *change) planRan(summary string) {
	if !c.More {
		c.complete(summary)
		return
	}
	c.Plans, c.Kept = c.Plans+1, len(c.Task.Plan)
	c.startOver(a2u.Pending)
}

func (c *change) ask(question string) {
	c.enter(a2u.AwaitingClarification)
	c.Deadline = c.now.Add(c.settings.MaxTimeout)
	c.Task.Result.Summary = question
	c.announce(notice{Question: &a2u.Question{
		TaskID: c.Task.ID, IntentID: c.Task.IntentID, Text: question, CorrelationID: c.Task.CorrelationID,
	}})
}

func (c *change) complete(summary string) {
	c.end(a2u.Completed, summary)
	c.notify(a2u.Payload{TaskCompleted: &a2u.TaskCompletion{Summary: summary, AffectedResources: c.Task.Result.AffectedResources}})
}

func (c *change) fail(reason string) { c.giveUp(a2u.Failed, reason) }

// abort's notification is task-failed, since the draft has none of its own for it.
func (c *change) abort(reason string) { c.giveUp(a2u.Aborted, c.aborted(reason)) }

// kill is abort at once. The order decides what stays of the work that was delegated.
func (c *change) kill(reason string) { c.conclude(a2u.Aborted, c.aborted(reason)) }

func (c *change) aborted(reason string) string {
	if !strings.Contains(reason, c.Leftover) {
		reason += " (" + c.Leftover + ")"
	}
	return "aborted: " + reason
}

// giveUp ends the task, unless delegated work must be taken back first.
func (c *change) giveUp(state a2u.TaskState, reason string) {
	if len(c.unkept()) == 0 {
		c.conclude(state, reason)
		return
	}
	c.closeConfirmation(a2u.ConfirmationExpired, a2u.Resolution{})
	c.Ending, c.Proposed, c.Review = &ending{state, reason}, nil, nil
	c.enter(a2u.Executing)
}

func (c *change) conclude(state a2u.TaskState, reason string) {
	if len(c.done()) > 0 {
		reason = joinSentences(reason, "What its earlier plans changed stands: `tendril undo --task "+c.Task.ID+"` takes that back.")
	}
	failure := &a2u.TaskFailure{Reason: a2u.Clean(reason)}
	if i := slices.IndexFunc(c.Task.Plan, func(s a2u.Step) bool { return s.Status == a2u.StepFailed }); i >= 0 {
		failure.FailedStepID = c.Task.Plan[i].ID
	}
	c.end(state, failure.Reason)
	c.notify(a2u.Payload{TaskFailed: failure})
}

func (c *change) end(state a2u.TaskState, summary string) {
	c.enter(state)
	c.Task.Result.Summary = summary
	c.closeConfirmation(a2u.ConfirmationExpired, a2u.Resolution{})
	for i := range c.Task.Plan {
		if step := &c.Task.Plan[i]; step.Status == a2u.StepPending || step.Status == a2u.StepRunning {
			step.Status = a2u.StepSkipped
		}
	}
	c.Proposed, c.Review, c.Consent, c.Request, c.Ending = nil, nil, consent{}, Proof{}, nil // the log and the gates keep these
}
