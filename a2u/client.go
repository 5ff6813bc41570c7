package a2u

import (
	"context"
	"errors"
	"iter"

	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Client speaks A2U to one node, signing each request. A refusal is an
// [*rpc.Error]. It is safe for concurrent use.
type Client struct{ rpc *rpc.Client }

// NewClient returns a client of the node that c reaches.
func NewClient(c *rpc.Client) *Client { return &Client{rpc: c} }

// On returns a client of another node's agent, reached through this one.
func (c *Client) On(node string) *Client { return NewClient(c.rpc.On(node)) }

// Capabilities returns what the agent can do.
func (c *Client) Capabilities(ctx context.Context) (Capabilities, error) {
	return opCapabilities.Call(ctx, c.rpc, struct{}{})
}

// Submit hands the agent an intent and returns its task.
func (c *Client) Submit(ctx context.Context, in SubmitInput) (SubmitOutput, error) {
	return OpSubmit.Call(ctx, c.rpc, in)
}

// Resolve answers a confirmation. It fills in an empty PlanDigest from the
// confirmation, so that the signature covers the plan.
func (c *Client) Resolve(ctx context.Context, in ResolveInput) (ResolveOutput, error) {
	if in.PlanDigest == "" {
		confirmation, err := c.Confirmation(ctx, in.ConfirmationID)
		if err != nil {
			return ResolveOutput{}, err
		}
		in.PlanDigest = confirmation.PlanDigest
	}
	return OpResolve.Call(ctx, c.rpc, in)
}

// Abort ends a task.
func (c *Client) Abort(ctx context.Context, in AbortInput) (AbortOutput, error) {
	return OpAbort.Call(ctx, c.rpc, in)
}

// Clarify answers a task's question.
func (c *Client) Clarify(ctx context.Context, in ClarifyInput) (ClarifyOutput, error) {
	return OpClarify.Call(ctx, c.rpc, in)
}

// Intent returns one intent.
func (c *Client) Intent(ctx context.Context, id string) (Intent, error) {
	return opIntent.Call(ctx, c.rpc, key{id})
}

// Task returns one task.
func (c *Client) Task(ctx context.Context, id string) (Task, error) {
	return opTask.Call(ctx, c.rpc, key{id})
}

// Confirmation returns one confirmation.
func (c *Client) Confirmation(ctx context.Context, id string) (Confirmation, error) {
	return opConfirmation.Call(ctx, c.rpc, key{id})
}

// Intents returns a page of intents.
func (c *Client) Intents(ctx context.Context, p Page) (List[Intent], error) {
	return OpIntents.Call(ctx, c.rpc, p)
}

// Tasks returns a page of tasks.
func (c *Client) Tasks(ctx context.Context, p Page) (List[Task], error) {
	return OpTasks.Call(ctx, c.rpc, p)
}

// Confirmations returns a page of confirmations.
func (c *Client) Confirmations(ctx context.Context, p Page) (List[Confirmation], error) {
	return OpConfirmations.Call(ctx, c.rpc, p)
}

// All yields the entries of page p and of every page after it, as in
// All(ctx, client.Tasks, Page{}).
func All[T any](ctx context.Context, list func(context.Context, Page) (List[T], error), p Page) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for p := p; ; {
			page, err := list(ctx, p)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			if p.Cursor = page.Next; p.Cursor == "" {
				return
			}
		}
	}
}

// Events returns the selected events, until the context ends. To carry on
// after a lost connection, ask again with After set to the last Seq seen.
func (c *Client) Events(ctx context.Context, f EventFilter) (iter.Seq2[Event, error], error) {
	return feedEvents.Call(ctx, c.rpc, f)
}

// Follow yields a task as it is now and again after each change, until its
// state is final. Changes that come close together may be seen as one.
func (c *Client) Follow(ctx context.Context, id string) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		look := func() bool {
			task, err := c.Task(ctx, id)
			return yield(task, err) && err == nil && !task.State.Final()
		}
		// Subscribing first leaves no gap in which a change could be missed.
		events, err := c.Events(ctx, EventFilter{TaskID: id})
		if err != nil {
			yield(Task{}, err)
			return
		}
		// A long plan reports its steps in bursts, and each look fetches all of it.
		changed := make(chan struct{}, 1)
		go func() {
			defer close(changed)
			for _, err = range events {
				if err != nil {
					return
				}
				select {
				case changed <- struct{}{}:
				default:
				}
			}
		}()
		defer func() {
			cancel()
			for range changed { // until the reader has ended
			}
		}()
		for open := true; open; _, open = <-changed {
			if !look() {
				return
			}
		}
		if err == nil {
			err = errors.Join(ctx.Err(), errors.New("the node stopped reporting on task "+id))
		}
		yield(Task{}, err)
	}
}

// Wait returns a task once it has ended or waits for a person.
func (c *Client) Wait(ctx context.Context, id string) (task Task, err error) {
	for task, err = range c.Follow(ctx, id) {
		if err != nil || task.State.Settled() {
			break
		}
	}
	return task, err
}
