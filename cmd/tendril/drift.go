package main

import (
	"fmt"
	"time"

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
			client, err := c.client()
			if err != nil {
				return err
			}
			list, err := linux.OpDrift.Call(cmd.Context(), client, struct{}{})
			if err != nil {
				return err
			}
			return c.printDrift(list, "")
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
			client, err := c.client()
			if err != nil {
				return err
			}
			list, err := linux.OpAccept.Call(cmd.Context(), client, linux.AcceptInput{Objects: objects, All: all})
			if err != nil {
				return err
			}
			return c.printDrift(list, "accepted ")
		},
	}
	accept.Flags().BoolVar(&all, "all", false, "accept every difference")
	drift.AddCommand(accept)
	return []*cobra.Command{drift}
}

func (c *cli) printDrift(list linux.DriftList, verb string) error {
	if c.json {
		return c.printJSON(list)
	}
	if len(list.Drift) == 0 {
		fmt.Fprintln(c.out, "The router is as in its baseline.")
	}
	colour := show.PaletteFor(c.out)
	if list.More > 0 {
		fmt.Fprintf(c.out, "%s%d older changes, not shown\n", verb, list.More)
	}
	for _, d := range list.Drift {
		fmt.Fprintf(c.out, "%s%s  %s\n", verb, colour.Bold(show.Line(d.Object)), colour.Dim(d.Time.Local().Format(time.DateTime)))
		if d.Baseline != "" {
			fmt.Fprintln(c.out, colour.Red("  - "+show.Line(d.Baseline)))
		}
		if d.Now != "" {
			fmt.Fprintln(c.out, colour.Green("  + "+show.Line(d.Now)))
		}
	}
	return nil
}
