package peer

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/tendril/tendril/a2u"
)

// stateOf maps a task's state to A2A's. A plan that waits for approval is
// "auth required", which A2A leaves to be settled out of band: no message approves it.
func stateOf(s a2u.TaskState) a2a.TaskState {
	switch s {
	case a2u.Pending:
		return a2a.TaskStateSubmitted
	case a2u.AwaitingClarification:
		return a2a.TaskStateInputRequired
	case a2u.AwaitingConfirmation:
		return a2a.TaskStateAuthRequired
	case a2u.Completed:
		return a2a.TaskStateCompleted
	case a2u.Failed:
		return a2a.TaskStateFailed
	case a2u.Aborted:
		return a2a.TaskStateCanceled
	}
	return a2a.TaskStateWorking
}

// taskOf puts a task's summary in its status, and its result in an artifact.
func taskOf(t a2u.Task) *a2a.Task {
	task := &a2a.Task{
		ID: a2a.TaskID(t.ID), ContextID: cmp.Or(t.CorrelationID, t.ID),
		Status: a2a.TaskStatus{State: stateOf(t.State), Timestamp: &t.UpdatedAt},
	}
	text := t.Result.Summary
	if t.State == a2u.AwaitingConfirmation {
		text += fmt.Sprintf("\nThe plan waits for a person: tendril approve %s", t.ID)
	}
	if text == "" {
		return task
	}
	task.Status.Message = a2a.NewMessageForTask(a2a.MessageRoleAgent, task, a2a.NewTextPart(text))
	if t.State.Final() {
		result := &a2a.Artifact{ID: "result", Name: "result", Parts: a2a.ContentParts{a2a.NewTextPart(text)}}
		if len(t.Result.OutputData) > 0 {
			result.Parts = append(result.Parts, a2a.NewDataPart(json.RawMessage(t.Result.OutputData)))
		}
		task.Artifacts = []*a2a.Artifact{result}
	}
	return task
}

// updates returns the events that lead from one state of a task, or none, to the next.
func updates(last, now *a2a.Task) (events []a2a.Event) {
	if last == nil {
		return []a2a.Event{now}
	}
	for _, artifact := range now.Artifacts {
		events = append(events, &a2a.TaskArtifactUpdateEvent{TaskID: now.ID, ContextID: now.ContextID, Artifact: artifact, LastChunk: true})
	}
	if now.Status.State != last.Status.State {
		events = append(events, &a2a.TaskStatusUpdateEvent{TaskID: now.ID, ContextID: now.ContextID, Status: now.Status})
	}
	return events
}
