package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) trustCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use:   "trust [AGENT]",
		Short: "Show how far agents are trusted, and why",
		Long: `Show each agent's trust score, the authority that follows from it, and whether the
agent has drifted from its own history. With a name, show the evidence too.`,
		Example: "  tendril trust\n  tendril trust r3",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := askSupervisor(cmd.Context(), c, trust.OpShow, trust.ShowInput{Agent: cmp.Or(args...)})
			if err != nil {
				return err
			}
			return c.printTrust(report)
		},
	}, c.feedbackCommand()}
}

func askSupervisor[In, Out any](ctx context.Context, c *cli, op rpc.Op[In, Out], in In) (out Out, _ error) {
	supervisor, err := c.policySupervisor(ctx)
	if err != nil {
		return out, err
	}
	return op.Call(ctx, supervisor, in)
}

func (c *cli) printTrust(report trust.Report) error {
	if c.json {
		return c.printJSON(report)
	}
	if len(report.Agents) == 0 {
		_, err := fmt.Fprintln(c.out, "No agent has ended a task yet.")
		return err
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	printCells(table, "AGENT", "SCORE", "NEEDS", "AUTHORITY", "SUCCEEDED", "FAILED", "DRIFT")
	for _, a := range report.Agents {
		authority, drift := string(a.Authority), []string{}
		if a.Authority != a.Ceiling {
			authority += ", down from " + string(a.Ceiling)
		}
		for _, d := range a.Drift {
			drift = append(drift, string(d.Measure))
		}
		printCells(table, a.Name, fmt.Sprint(a.Score), fmt.Sprint(a.MinTrust), authority, fmt.Sprint(a.Succeeded), fmt.Sprint(a.Failed), cmp.Or(strings.Join(drift, ", "), "-"))
	}
	for _, a := range report.Agents {
		for _, d := range a.Drift {
			fmt.Fprintf(table, "\n%s has drifted since %s: %s.\n", show.Line(a.Name), d.Since.Local().Format(time.DateTime), show.Line(d.Detail))
		}
		if len(a.Evidence) > 0 {
			fmt.Fprintln(table)
			printCells(table, "TIME", "TASK", "OUTCOME", "SCORE", "EVIDENCE")
		}
		for _, v := range a.Evidence {
			printCells(table, v.Time.Local().Format(time.DateTime), v.Task, string(v.Outcome), fmt.Sprintf("%d to %d", v.Before, v.Score), v.Evidence)
		}
	}
	return table.Flush()
}
