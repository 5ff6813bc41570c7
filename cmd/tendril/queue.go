package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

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
			domain, err := call(cmd.Context(), c, overview.OpGet, overview.Input{Waiting: !all})
			if err != nil {
				return err
			}
			return cmp.Or(printList(c, domain.Tasks, show.Queue(domain.Time)), c.printGaps(domain))
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the tasks under way, and the latest that have ended")
	return cmd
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
