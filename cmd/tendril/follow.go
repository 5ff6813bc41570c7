package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

// story returns where a task is told in words, which with --json is nowhere.
func (c *cli) story() *show.Story {
	if c.json {
		return show.NewStory(io.Discard)
	}
	return show.NewStory(c.out)
}

// follow tells a task's steps until its state is one to stop at, and then how it stands.
func (c *cli) follow(ctx context.Context, agent *a2u.Client, story *show.Story, task a2u.Task, stopAt func(a2u.TaskState) bool) error {
	if !stopAt(task.State) {
		for now, err := range agent.Follow(ctx, task.ID) {
			if ctx.Err() != nil {
				return fmt.Errorf("no longer following %s, which goes on; stop it with '%s'", task.ID, c.command("task abort", task.ID))
			} else if err != nil {
				return fmt.Errorf("follow %s: %w", task.ID, err)
			}
			if task = now; stopAt(task.State) {
				break
			}
			story.Steps(task)
		}
	}
	if err := c.tell(ctx, agent, story, task); err != nil {
		return err
	}
	if task.State == a2u.Completed && task.Undone == nil && slices.ContainsFunc(task.Plan, func(s a2u.Step) bool { return s.InputParams != nil }) {
		story.Next("To undo it:", c.command("undo --task", task.ID))
	}
	return outcome(task)
}

func outcome(task a2u.Task) error {
	return failedIf(task.State == a2u.Failed || task.State == a2u.Aborted)
}

// tell prints how a task stands, and what can be done about it.
func (c *cli) tell(ctx context.Context, agent *a2u.Client, story *show.Story, task a2u.Task) error {
	if c.json {
		return c.printJSON(task)
	}
	story.Steps(task)
	story.Result(task)
	switch task.State {
	case a2u.AwaitingClarification:
		story.Next("To answer:", c.command("task clarify", task.ID)+` "YOUR ANSWER"`)
	case a2u.AwaitingConfirmation:
		confirmation, err := agent.Confirmation(ctx, task.ConfirmationID)
		if err != nil {
			return err
		}
		if err := story.Confirmation(confirmation); err != nil {
			return err
		}
		lead := "Nothing has changed yet."
		if slices.ContainsFunc(task.Plan, func(s a2u.Step) bool { return s.InputParams != nil && s.Status == a2u.StepCompleted }) {
			lead = "The steps marked as done stand."
		}
		story.Next(lead+" Decide by "+confirmation.ExpiresAt.Local().Format("15:04:05")+":",
			c.command("approve", task.ID)+" --plan "+icon.Fingerprint(confirmation.PlanDigest), c.command("reject", task.ID))
	}
	return nil
}

// command spells out a further command for the same node.
func (c *cli) command(words, id string) string {
	if c.node != "" {
		return fmt.Sprintf("tendril --node %s %s %s", c.node, words, id)
	}
	return fmt.Sprintf("tendril %s %s", words, id)
}
