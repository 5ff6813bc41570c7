package peer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"
	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

var _ nma.Peers = (*Domain)(nil)

// Delegate implements [nma.Peers].
func (d *Domain) Delegate(ctx context.Context, node string, work nma.Delegation) (nma.Reply, error) {
	if !slices.Contains(d.Known(), node) && node != d.Self() {
		if nodes, err := d.Nodes(ctx); err != nil {
			return nma.Reply{}, err
		} else if !slices.Contains(nodes, node) {
			return nma.Reply{}, rpc.Errorf(rpc.NotFound, "the domain has no node named %q", node)
		}
	}
	if err := d.gate.Delegate(ctx, work.Parent, node); err != nil {
		return nma.Reply{}, err
	}
	text, err := json.Marshal(work)
	if err == nil {
		err = d.vault.Share(ctx, node, string(text))
	}
	if err != nil {
		return nma.Reply{}, rpc.AsError(err)
	}
	message := jsonText(a2a.MessageRoleUser, DelegateExtension, text)
	// Once it is sent, the answer is needed even to cancel the task.
	return d.call(context.WithoutCancel(ctx), node, func(ctx context.Context, agent *a2aclient.Client) (*a2a.Task, error) {
		result, err := agent.SendMessage(ctx, &a2a.SendMessageRequest{Message: message})
		task, _ := result.(*a2a.Task)
		return task, err
	})
}

// Poll implements [nma.Peers].
func (d *Domain) Poll(ctx context.Context, node, task string) (nma.Reply, error) {
	return d.call(ctx, node, func(ctx context.Context, agent *a2aclient.Client) (*a2a.Task, error) {
		return agent.GetTask(ctx, &a2a.GetTaskRequest{ID: a2a.TaskID(task)})
	})
}

// Cancel implements [nma.Peers].
func (d *Domain) Cancel(ctx context.Context, node, task string) error {
	_, err := d.call(ctx, node, func(ctx context.Context, agent *a2aclient.Client) (*a2a.Task, error) {
		return agent.CancelTask(ctx, &a2a.CancelTaskRequest{ID: a2a.TaskID(task)})
	})
	return err
}

func (d *Domain) call(ctx context.Context, node string, method func(context.Context, *a2aclient.Client) (*a2a.Task, error)) (nma.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	agent, err := d.client.agent(ctx, node)
	if err != nil {
		return nma.Reply{}, err
	}
	task, err := method(ctx, agent)
	refusals := []error{a2a.ErrTaskNotFound, a2a.ErrUnauthorized, a2a.ErrInvalidParams, a2a.ErrTaskNotCancelable}
	switch {
	case slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		return nma.Reply{}, rpc.Errorf(rpc.Conflict, "%s refused: %v", node, err)
	case err != nil:
		d.client.transport.CloseIdleConnections() // one may date from before a restart
		return nma.Reply{}, err
	case task == nil:
		return nma.Reply{}, rpc.Errorf(rpc.Conflict, "%s answered with no task", node)
	}
	return replyOf(task)
}

// replyOf is the reverse of taskOf.
func replyOf(task *a2a.Task) (reply nma.Reply, err error) {
	states := a2u.Pending.Values()
	i := slices.IndexFunc(states, func(s a2u.TaskState) bool { return stateOf(s) == task.Status.State })
	if i < 0 {
		return reply, rpc.Errorf(rpc.Conflict, "task %.60s is in the unknown state %.60s", task.ID, task.Status.State)
	}
	reply = nma.Reply{Task: string(task.ID), State: states[i]}
	if m := task.Status.Message; m != nil && len(m.Parts) > 0 && m.Parts[0] != nil {
		reply.Summary = m.Parts[0].Text()
	}
	if len(task.Artifacts) > 0 && task.Artifacts[0] != nil {
		if parts := task.Artifacts[0].Parts; len(parts) > 1 && parts[1] != nil {
			reply.Data, err = json.Marshal(parts[1].Data(), json.Deterministic(true))
		}
	}
	return reply, err
}

// delegated answers at once with the task that a message with [DelegateExtension] opens.
func (h handler) delegated(ctx context.Context, m *a2a.Message) (*a2a.Task, error) {
	var work nma.Delegation
	if err := readJSON(m, &work); err != nil {
		return nil, fmt.Errorf("%w: %w", a2a.ErrInvalidParams, err)
	}
	task, err := h.Accept(ctx, callerOf(ctx), work)
	if err != nil {
		return nil, refusal(err)
	}
	return taskOf(task), nil
}
