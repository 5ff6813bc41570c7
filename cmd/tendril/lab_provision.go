package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func (l *labCLI) provision() *cobra.Command {
	cmd := &cobra.Command{
		Use: "provision [FILE|SHAPE]", Short: "Make the state directories for a lab that containerlab will run",
		Example: "  tendril lab provision ring.clab.yml --out state",
	}
	out := cmd.Flags().String("out", "state", "make one for each node in this `directory`")
	return l.withTopology(cmd, func(_ context.Context, plan *topology.Topology) error {
		if err := testnet.Provision(*out, plan); err != nil {
			return err
		}
		if l.json {
			return l.printJSON(struct {
				Nodes []string `json:"nodes"`
			}{plan.Routers()})
		}
		_, err := fmt.Fprintf(l.out, "Made a domain in %s. Mount each node's directory there at /var/lib/tendril.\n", *out)
		return err
	})
}
