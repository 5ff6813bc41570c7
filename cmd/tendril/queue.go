package main

import (
	"cmp"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) queueCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "queue", Short: "List the plans and questions that wait for a person, on every node", Args: cobra.NoArgs,
		Long: `List the plans and questions that wait for a person on every node, longest wait first.
If a node does not answer, the list may be incomplete and the exit code is 1.`,
		Example: "  tendril queue\n  tendril queue --all",
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := c.client()
			if err != nil {
				return err
			}
			domain, err := overview.OpGet.Call(cmd.Context(), client, overview.Input{Waiting: !all})
			if err != nil {
				return err
			}
			return cmp.Or(c.printQueue(domain.Tasks, domain.Time), c.printGaps(domain))
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the tasks under way, and the latest that have ended")
	return cmd
}

func (c *cli) printQueue(tasks []overview.Task, now time.Time) error {
	if c.json {
		for _, t := range tasks {
			if err := c.printJSON(t); err != nil {
				return err
			}
		}
		return nil
	}
	if len(tasks) == 0 {
		_, err := fmt.Fprintln(c.out, "Nothing waits for a person.")
		return err
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TASK\tNODE\tSTATE\tRISK\tLEFT\tABOUT")
	for _, t := range tasks {
		risk, left, about := "-", "-", t.Title
		switch t.State {
		case a2u.AwaitingConfirmation:
			risk, about = string(t.Confirmation.Risk), cmp.Or(t.Confirmation.Summary, about)
			left = max(0, t.Confirmation.Expires.Sub(now)).Round(time.Second).String()
		case a2u.AwaitingClarification:
			about = t.Summary
		default:
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", show.Line(t.ID), t.Node, show.Line(string(t.State)), show.Line(risk), left, show.Line(about))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(c.out, "\nTo read one: tendril task show --node %s %s\n", tasks[0].Node, show.Line(tasks[0].ID))
	return err
}

// printGaps says what the queue may lack.
func (c *cli) printGaps(domain overview.Overview) (err error) {
	if domain.Truncated {
		fmt.Fprintln(c.err, "tendril: there are more tasks than one overview holds; 'tendril task list --node NODE' has all of a node's")
	}
	for _, n := range domain.Nodes {
		if n.Problem != "" {
			fmt.Fprintf(c.err, "tendril: %s is missing: %s\n", n.Name, show.Line(n.Problem))
			err = exitFailure
		}
	}
	return err
}
