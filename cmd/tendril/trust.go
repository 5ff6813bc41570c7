package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/show"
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
			return reportAtSupervisor(cmd.Context(), c, trust.OpShow, trust.ShowInput{Agent: cmp.Or(args...)}, show.Trust)
		},
	}, c.feedbackCommand()}
}
