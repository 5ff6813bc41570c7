// Command tendril is the daemon of a Tendril node and the command line that talks to it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	c := &cli{in: os.Stdin, out: os.Stdout, err: os.Stderr}
	code := c.main(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}

func (c *cli) main(ctx context.Context, args []string) int {
	defer c.close()
	root := c.root()
	root.SetArgs(args)
	explainMistakes(root)
	// Whatever fails before a command starts is a fault in the command line.
	started := false
	walk(root, func(cmd *cobra.Command) {
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return run(cmd, args)
			}
		}
	})
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintln(c.err, "tendril:", show.Safe(err.Error()))
	code := exitCodeOf(err)
	if code == exitUsage || !started {
		fmt.Fprintf(c.err, "See '%s --help'.\n", cmd.CommandPath())
		return int(exitUsage)
	}
	return int(code)
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		walk(child, visit)
	}
}

func (c *cli) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "tendril",
		Short: "Hand network work to agents, and stay in charge",
		Long: `Tendril lets you hand network work to agents and stay in charge: an agent can
always be found, reached, stopped and undone, even after it has broken the network.`,
		Example:       "  tendril demo\n  tendril ask \"fix connectivity from r1 to 10.0.0.4\"",
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			c.warnOfUnknownVariables(cmd.Root())
			err := readEnvironment(cmd.Flags())
			c.followConfigFile(cmd)
			return err
		},
	}
	root.SetIn(c.in)
	root.SetOut(c.out)
	root.SetErr(c.err)
	c.addGlobalFlags(root.PersistentFlags())
	group := func(title string, lists ...[]*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, list := range lists {
			for _, cmd := range list {
				cmd.GroupID = title
				root.AddCommand(cmd)
			}
		}
	}
	group("Try it", c.labCommands())
	group("Ask an agent", c.askCommands(), c.taskCommands(), c.agentCommands())
	group("Supervise", c.approvalCommands(), c.iconCommands(), c.policyCommands(), c.driftCommands(), c.consoleCommands())
	group("Look back", c.auditCommands(), c.trustCommands())
	group("Run a node", c.runCommands(), c.acpCommands(), c.membershipCommands(), c.clusterCommands())
	group("Speak GRASP", c.graspCommands())
	group("Bring your own agent", []*cobra.Command{c.mcpCommand(), c.redactCommand()})
	root.AddCommand(c.versionCommand(), c.manCommand())
	return root
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version of this program", Example: "  tendril version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return c.printEither(map[string]string{"version": version.String()}, "tendril %s", version.String())
		},
	}
}
