package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/console"
	"github.com/tendril/tendril/internal/demo"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) demo() *cobra.Command {
	opts := demo.Options{Binary: thisProgram, In: c.in, Out: c.out}
	var web bool
	cmd := &cobra.Command{
		Use: "demo", Short: "Break a small network, have its agents repair it, and undo that",
		Example: "  tendril demo\n  tendril demo --yes\n  tendril demo --console", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.json {
				opts.Out, opts.Record = c.err, func(s demo.Scene) error { return c.printJSON(s) }
			}
			if web {
				opts.Console = func(ctx context.Context, operator *rpc.Client) error {
					return c.relayConsole(ctx, operator, consoleOptions{lifetime: console.DefaultLifetime})
				}
			}
			return demo.Run(cmd.Context(), opts)
		},
	}
	cmd.Flags().BoolVar(&web, "console", false, "keep the lab up, and print a link to decide on the repair in the web console")
	cmd.Flags().BoolVarP(&opts.Yes, "yes", "y", false, "approve the repair without asking")
	cmd.Flags().BoolVar(&opts.InMemory, "in-memory", false, "simulate the routers instead of using network namespaces")
	return cmd
}
