package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
)

func (c *cli) approvalCommands() []*cobra.Command {
	var modified, plan string
	resolving := func(action a2u.Action, name, short string) *cobra.Command {
		return &cobra.Command{
			Use: name + " ID", Short: short, Long: short + ".\nID is the task's or its confirmation's.",
			Example: "  tendril " + name + " task-fvc3m9x2qa7f1z", Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) (err error) {
				in := a2u.ResolveInput{Action: action}
				if modified != "" {
					in.Action = a2u.ModifyAndApprove
					if in.ModifiedParams, err = c.readDocument(modified); err != nil {
						return err
					}
				}
				return c.resolve(cmd.Context(), args[0], plan, in)
			},
		}
	}
	approve := resolving(a2u.Approve, "approve", "Approve a task's plan, and follow it as it runs")
	approve.Flags().StringVar(&modified, "modify", "", "approve the steps in this JSON or YAML `file` instead: {\"step\": [...]}")
	approve.Flags().StringVar(&plan, "plan", "", "approve only if the plan is still the one that was shown with this `fingerprint`")
	return []*cobra.Command{
		approve,
		resolving(a2u.Reject, "reject", "Reject a task's plan, which ends the task"),
		resolving(a2u.Escalate, "escalate", "Pass the decision on a task's plan to someone else"),
	}
}

func (c *cli) resolve(ctx context.Context, id, plan string, in a2u.ResolveInput) error {
	agent, err := c.agent()
	if err != nil {
		return err
	}
	if id = taskID(id); strings.HasPrefix(id, "conf-") {
		confirmation, err := agent.Confirmation(ctx, id)
		if err != nil {
			return err
		}
		in.ConfirmationID, id = id, confirmation.TaskID
	}
	task, err := agent.Task(ctx, id)
	if err != nil {
		return err
	}
	if in.ConfirmationID == "" {
		if task.State != a2u.AwaitingConfirmation {
			return fmt.Errorf("%s is %s, so there is nothing to decide", task.ID, task.State)
		}
		in.ConfirmationID = task.ConfirmationID
	}
	if in.Action == a2u.Approve || in.Action == a2u.ModifyAndApprove {
		if in.PlanDigest, err = c.digestToSign(ctx, agent, in.ConfirmationID, plan); err != nil {
			return err
		}
	}
	if _, err := agent.Resolve(ctx, in); err != nil {
		return err
	}
	story := c.story()
	story.Skip(task)
	if task, err = agent.Task(ctx, id); err != nil {
		return err
	}
	if in.Action == a2u.Reject { // ABORTED is what was asked for
		return c.tell(ctx, agent, story, task)
	}
	return c.follow(ctx, agent, story, task, a2u.TaskState.Settled)
}

// digestToSign returns the digest of a confirmation's plan, which must have the
// fingerprint if one is given.
func (c *cli) digestToSign(ctx context.Context, agent *a2u.Client, id, fingerprint string) (string, error) {
	confirmation, err := agent.Confirmation(ctx, id)
	if err != nil {
		return "", err
	}
	if fingerprint != "" && !strings.EqualFold(fingerprint, icon.Fingerprint(confirmation.PlanDigest)) {
		return "", fmt.Errorf("the plan is not the one with the fingerprint %s, so nothing was approved; read it with '%s'", fingerprint, c.command("task show", confirmation.TaskID))
	}
	_, err = icon.ReviewIn(confirmation)
	return confirmation.PlanDigest, err
}
