package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// handler maps the methods of A2A onto the A2U service, which checks the caller's rights.
type handler struct{ Config }

func (h handler) SendMessage(ctx context.Context, r *a2a.SendMessageRequest) (a2a.SendMessageResult, error) {
	if r.Message != nil && slices.Contains(r.Message.Extensions, ReadExtension) {
		return h.read(ctx, r.Message)
	}
	if r.Message != nil && slices.Contains(r.Message.Extensions, DelegateExtension) {
		return h.delegated(ctx, r.Message)
	}
	id, err := h.accept(ctx, r)
	if err != nil {
		return nil, err
	}
	var task *a2a.Task
	for task, err = range h.follow(ctx, id) {
		if r.Config != nil && r.Config.ReturnImmediately {
			break
		}
	}
	return task, err
}

func (h handler) SendStreamingMessage(ctx context.Context, r *a2a.SendMessageRequest) iter.Seq2[a2a.Event, error] {
	id, err := h.accept(ctx, r)
	if err != nil {
		return func(yield func(a2a.Event, error) bool) { yield(nil, err) }
	}
	return h.SubscribeToTask(ctx, &a2a.SubscribeToTaskRequest{ID: a2a.TaskID(id)})
}

// SubscribeToTask sends the task, then each change of its state, until it ends or waits for a person.
func (h handler) SubscribeToTask(ctx context.Context, r *a2a.SubscribeToTaskRequest) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		var last *a2a.Task
		for task, err := range h.follow(ctx, string(r.ID)) {
			if err != nil {
				yield(nil, err)
				return
			}
			for _, event := range updates(last, task) {
				if !yield(event, nil) {
					return
				}
			}
			last = task
		}
	}
}

func (h handler) GetTask(ctx context.Context, r *a2a.GetTaskRequest) (*a2a.Task, error) {
	t, err := h.Service.Task(ctx, callerOf(ctx), string(r.ID))
	if err != nil {
		return nil, refusal(err)
	}
	return taskOf(t), nil
}

func (h handler) ListTasks(ctx context.Context, r *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	if r.StatusTimestampAfter != nil {
		return nil, fmt.Errorf("%w: tasks cannot be listed by time", a2a.ErrUnsupportedOperation)
	}
	page := a2u.Page{Limit: uint16(min(max(r.PageSize, 0), a2u.MaxPageSize)), Cursor: r.PageToken, CorrelationID: r.ContextID, TenantID: r.Tenant}
	if r.Status != a2a.TaskStateUnspecified {
		page.States = slices.DeleteFunc(a2u.Pending.Values(), func(s a2u.TaskState) bool { return stateOf(s) != r.Status })
		if len(page.States) == 0 {
			return &a2a.ListTasksResponse{Tasks: []*a2a.Task{}}, nil
		}
	}
	list, err := h.Service.Tasks(ctx, callerOf(ctx), page)
	if err != nil {
		return nil, refusal(err)
	}
	response := &a2a.ListTasksResponse{Tasks: []*a2a.Task{}, PageSize: page.Size(), NextPageToken: list.Next}
	for _, t := range list.Entries {
		response.Tasks = append(response.Tasks, taskOf(t))
	}
	return response, nil
}

func (h handler) CancelTask(ctx context.Context, r *a2a.CancelTaskRequest) (*a2a.Task, error) {
	_, err := h.Service.Abort(ctx, callerOf(ctx), a2u.AbortInput{TaskID: string(r.ID), Reason: "cancelled over A2A"})
	if rpc.Is(err, rpc.Conflict) {
		return nil, fmt.Errorf("%w: %w", a2a.ErrTaskNotCancelable, err)
	} else if err != nil {
		return nil, refusal(err)
	}
	return h.GetTask(ctx, &a2a.GetTaskRequest{ID: r.ID})
}

// read answers the agent of another node. It is believed about its own node's tasks only.
func (h handler) read(ctx context.Context, m *a2a.Message) (*a2a.Message, error) {
	var q question
	if err := readJSON(m, &q); err != nil {
		return nil, fmt.Errorf("%w: %w", a2a.ErrInvalidParams, err)
	}
	caller := callerOf(ctx)
	if home, ok := caller.Home(); !ok || caller.Kind != pki.Agent || home != q.Task.Origin {
		return nil, fmt.Errorf("%w: only a node's own agent may read for that node's tasks; send a query instead", a2a.ErrUnauthorized)
	}
	// Whatever stops the asker, or the agent that it works for, stops the read.
	q.Task.Delegators = append(q.Task.Delegators, q.Task.Agent.Name, caller.Name)
	q.Task.Delegators = slices.Compact(q.Task.Delegators)
	q.Task.Agent = h.Keyring.Agent().Identity
	var r reading
	var err error
	if r.Output, r.Adjacent, err = h.Read(ctx, q.Task, q.Action); err != nil {
		r = reading{Refusal: err.Error()}
	}
	return jsonMessage(a2a.MessageRoleAgent, r)
}

// accept takes a message as a new intent, or as the answer to its task's question.
func (h handler) accept(ctx context.Context, r *a2a.SendMessageRequest) (taskID string, _ error) {
	if r.Config != nil && r.Config.PushConfig != nil {
		return "", a2a.ErrPushNotificationNotSupported
	}
	intent, err := intentOf(r.Message)
	if err != nil {
		return "", err
	}
	// With the message's id as the request's, a message sent twice makes one task.
	meta := a2u.Metadata{RequestID: r.Message.ID, CorrelationID: r.Message.ContextID, TenantID: r.Tenant}
	if r.Message.TaskID == "" {
		in := a2u.SubmitInput{Metadata: meta, Intent: intent}
		if err := in.Validate(); err != nil {
			return "", refusal(err)
		}
		out, err := h.Service.Submit(ctx, callerOf(ctx), in)
		return out.TaskID, refusal(err)
	}
	in := a2u.ClarifyInput{Metadata: meta, TaskID: string(r.Message.TaskID)}
	if intent.NaturalLanguage != nil {
		in.Answer = intent.NaturalLanguage.Text
	}
	if err = in.Validate(); err == nil {
		_, err = h.Service.Clarify(ctx, callerOf(ctx), in)
	}
	return in.TaskID, refusal(err)
}

// intentOf reads text parts as words, or one data part as the container "structured" of A2U.
func intentOf(m *a2a.Message) (a2u.Intent, error) {
	if m == nil || len(m.Parts) == 0 || slices.Contains(m.Parts, nil) {
		return a2u.Intent{}, fmt.Errorf("%w: the message has no parts", a2a.ErrInvalidParams)
	}
	if data, ok := m.Parts[0].Content.(a2a.Data); ok && len(m.Parts) == 1 {
		text, err := json.Marshal(data.Value) // the library decoded it with this package
		if err != nil {
			return a2u.Intent{}, err
		}
		in, err := a2u.ParseSubmit(fmt.Appendf(nil, `{"intent":{"mode":"structured","structured":%s}}`, text))
		return in.Intent, refusal(err)
	}
	var words []string
	for _, part := range m.Parts {
		if _, ok := part.Content.(a2a.Text); !ok {
			return a2u.Intent{}, fmt.Errorf("%w: send text, or one data part", a2a.ErrUnsupportedContentType)
		}
		words = append(words, part.Text())
	}
	return a2u.Words(strings.Join(words, "\n")), nil
}

// follow yields a task now and after each change, until it has settled.
func (h handler) follow(ctx context.Context, id string) iter.Seq2[*a2a.Task, error] {
	return func(yield func(*a2a.Task, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		more := func(err error) bool {
			var t a2u.Task
			if err == nil {
				t, err = h.Service.Task(ctx, callerOf(ctx), id)
			}
			if err != nil {
				yield(nil, refusal(err))
				return false
			}
			return yield(taskOf(t), nil) && !t.State.Settled()
		}
		events, err := h.Service.Events(ctx, callerOf(ctx), a2u.EventFilter{TaskID: id})
		if !more(err) {
			return
		}
		for _, err := range events {
			if !more(err) {
				return
			}
		}
		more(context.Cause(ctx))
	}
}

// refusal gives an A2U error its A2A code.
func refusal(err error) error {
	switch {
	case rpc.Is(err, rpc.NotFound):
		return fmt.Errorf("%w: %w", a2a.ErrTaskNotFound, err)
	case rpc.Is(err, rpc.Forbidden), rpc.Is(err, rpc.Unauthorized):
		return fmt.Errorf("%w: %w", a2a.ErrUnauthorized, err)
	case rpc.Is(err, rpc.InvalidRequest), rpc.Is(err, rpc.UnprocessableContent), rpc.Is(err, rpc.Conflict):
		return fmt.Errorf("%w: %w", a2a.ErrInvalidParams, err)
	}
	return err
}

func (handler) GetTaskPushConfig(context.Context, *a2a.GetTaskPushConfigRequest) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (handler) ListTaskPushConfigs(context.Context, *a2a.ListTaskPushConfigRequest) (*a2a.ListTaskPushConfigResponse, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (handler) CreateTaskPushConfig(context.Context, *a2a.PushConfig) (*a2a.PushConfig, error) {
	return nil, a2a.ErrPushNotificationNotSupported
}

func (handler) DeleteTaskPushConfig(context.Context, *a2a.DeleteTaskPushConfigRequest) error {
	return a2a.ErrPushNotificationNotSupported
}

func (handler) GetExtendedAgentCard(context.Context, *a2a.GetExtendedAgentCardRequest) (*a2a.AgentCard, error) {
	return nil, a2a.ErrExtendedCardNotConfigured
}
