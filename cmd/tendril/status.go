package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) acpCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "status", Short: "Show the node, its interfaces and its neighbours", Args: cobra.NoArgs,
		Long:    "Show the node, its interfaces and its neighbours. Exits 0 once the node serves.",
		Example: "  tendril status\n  tendril status --node r3 --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := report(cmd.Context(), c, asa.GetStatus, struct{}{}, show.Status)
			return err
		},
	}, {
		Use: "peers", Short: "Show the route and round-trip time to every other node", Args: cobra.NoArgs,
		Example: "  tendril peers", SuggestFor: []string{"neighbours", "neighbors", "routes", "nodes"},
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := report(cmd.Context(), c, asa.GetPeers, struct{}{}, show.Peers)
			return err
		},
	}, {
		Use: "doctor", Short: "Say why something does not work, and what to do", Args: cobra.NoArgs,
		Long: `Check the node's certificate, interfaces, neighbours and routes in the order of
RFC 8994 section 9.1, and name the first thing that is wrong. Exits 1 if a check failed.`,
		Example: "  tendril doctor",
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.doctor(cmd.Context()) },
	}}
}

func (c *cli) doctor(ctx context.Context) error {
	d, err := call(ctx, c, asa.Diagnose, struct{}{})
	if ctx.Err() != nil || errors.As(err, new(usageError)) {
		return err
	}
	if err != nil { // the error names its own next step
		d.Checks = []acp.Check{{Subject: "node", Verdict: acp.Fail, Detail: err.Error()}}
	}
	_, failed := d.FirstFault()
	return cmp.Or(printAs(c, d, show.Diagnosis), failedIf(failed))
}
