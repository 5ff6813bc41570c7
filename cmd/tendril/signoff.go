package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) signOffCommand(duty icon.Duty, short string) *cobra.Command {
	return &cobra.Command{
		Use: string(duty) + " (TASK | DIGEST)", Short: short,
		Example: fmt.Sprintf("  tendril %s TASK --cert carol.pem --key carol.key", duty), Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := c.client()
			if err != nil {
				return err
			}
			in := icon.SignOff{Duty: duty}
			if in.PlanDigest, err = planDigest(cmd.Context(), a2u.NewClient(client), args[0]); err != nil {
				return err
			}
			if _, err := icon.OpSignOff.Call(cmd.Context(), client, in); err != nil {
				return err
			}
			return c.printEither(in, "Signed to %s plan %s", duty, show.Line(in.PlanDigest))
		},
	}
}

// planDigest returns id if it is a digest, or else that of the task's latest confirmation.
func planDigest(ctx context.Context, agent *a2u.Client, id string) (string, error) {
	if strings.Contains(id, "@") {
		return id, nil
	}
	task, err := agent.Task(ctx, id)
	if err != nil {
		return "", err
	}
	if task.ConfirmationID == "" {
		return "", fmt.Errorf("task %s has shown no plan for approval: give the digest that `tendril task show %s` says it waits on", id, id)
	}
	confirmation, err := agent.Confirmation(ctx, task.ConfirmationID)
	return confirmation.PlanDigest, err
}
