package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/backup"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) clusterCommands() []*cobra.Command {
	supervisor := &cobra.Command{Use: "supervisor", Short: "List the domain's supervisors, or add one"}
	supervisor.AddCommand(c.supervisorListCommand(), c.supervisorAddCommand())
	return []*cobra.Command{supervisor, c.backupCommand(), c.restoreCommand()}
}

func (c *cli) supervisorListCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "Show the supervisors, and which one this node follows",
		Long: `Show the supervisors that this node knows, and which one it follows. It exits 1,
with the reason, on a supervisor that could not lead and on a node that hears
from no leader.`,
		Example: "  tendril supervisor list\n  tendril --node r2 supervisor list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := report(cmd.Context(), c, cluster.OpStatus, struct{}{}, show.Supervisors)
			if err == nil && status.Trouble != "" {
				err = fmt.Errorf("this supervisor cannot lead: %s", status.Trouble)
			}
			if err == nil && status.Silent {
				err = errors.New("this node hears from no leader: run `tendril supervisor list` on each supervisor")
			}
			return err
		},
	}
}

func (c *cli) supervisorAddCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "add NODE",
		Short: "Make a running member a supervisor",
		Long: `Give a running member the CA's key and a supervisor's certificate. The domain's
supervisor must already run on etcd. Then set etcd.endpoints on NODE too, and
restart it. To retire a supervisor, stop it and use "tendril revoke".`,
		Example: "  tendril supervisor add r2",
		Args:    cobra.ExactArgs(1),
		RunE: c.atSupervisor(func(ctx context.Context, supervisor *rpc.Client, args []string) error {
			in := membership.AddSupervisorInput{Node: args[0]}
			if _, err := membership.OpAddSupervisor.Call(ctx, supervisor, in); err != nil {
				return err
			}
			return c.printEither(in, "%s holds the CA's key. Set etcd.endpoints in its config file, and restart it.", in.Node)
		}),
	}
}

func (c *cli) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy this node's state to a file, while it runs or not",
		Long: `Write this node's state directory to a new file: its tasks, journal, history and
keys, and on a supervisor the CA. Keep the file as secret as those keys.`,
		Example: "  tendril backup r1.tar.gz",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if c.server != "" || c.node != "" {
				return usagef("keys never leave a node by its API: run this on that node, without --server or --node")
			}
			dir, err := c.dir()
			if err != nil {
				return err
			}
			if err := backup.Write(cmd.Context(), dir, args[0]); err != nil {
				return err
			}
			return c.printEither(map[string]string{"file": args[0]}, "Wrote %s. It holds this node's keys, unencrypted.", args[0])
		},
	}
}

func (c *cli) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a node's state directory from a backup",
		Long: `Fill an empty state directory from a file that "tendril backup" wrote. It never
overwrites a node. Make sure that the node it was taken from no longer runs.`,
		Example: "  tendril restore r1.tar.gz",
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if c.server != "" {
				return usagef("this command makes a node on this machine, so it takes no --server")
			}
			dir, err := backup.Restore(args[0], c.stateDir)
			if err != nil {
				return err
			}
			return c.printNewNode(dir, "Start it with `tendril run`, once the node that it was taken from no longer runs.")
		},
	}
}
