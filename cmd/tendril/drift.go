package main

import (
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) driftCommands() []*cobra.Command {
	drift := &cobra.Command{
		Use:   "drift",
		Short: "Show how the router differs from its baseline",
		Long: `Show how the router differs from its baseline: its configuration when the node
first ran, and what tasks have changed since. The agent repairs toward the baseline.`,
		Example: "  tendril drift --node r3",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := report(cmd.Context(), c, linux.OpDrift, struct{}{}, show.Drift(""))
			return err
		},
	}
	var all bool
	accept := &cobra.Command{
		Use:     "accept (OBJECT... | --all)",
		Short:   "Make changes that were meant part of the baseline",
		Example: "  tendril drift accept 'route 10.0.0.4/32'\n  tendril drift accept --all",
		RunE: func(cmd *cobra.Command, objects []string) error {
			if all == (len(objects) > 0) {
				return usagef("name objects as `tendril drift` prints them, or else give --all")
			}
			_, err := report(cmd.Context(), c, linux.OpAccept, linux.AcceptInput{Objects: objects, All: all}, show.Drift("accepted "))
			return err
		},
	}
	accept.Flags().BoolVar(&all, "all", false, "accept every difference")
	drift.AddCommand(accept)
	return []*cobra.Command{drift}
}
