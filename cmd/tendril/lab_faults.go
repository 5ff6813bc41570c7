package main

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/testnet"
)

// onLink makes a command that sets the condition of the links between two nodes.
func (l *labCLI) onLink(cmd *cobra.Command, condition func() (testnet.Condition, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	cmd.Long = cmd.Short + ".\nA and B are nodes, for all the links between them, or NODE:INTERFACE."
	return l.withLab(cmd, func(ctx context.Context, lab *testnet.Namespaces, ends []string) error {
		c, err := condition()
		if err != nil {
			return err
		}
		return lab.Impair(ctx, ends[0], ends[1], c)
	})
}

func (l *labCLI) cut() *cobra.Command {
	cmd := &cobra.Command{Use: "cut A B", Short: "Cut a link", Example: "  tendril lab cut r1 r2\n  tendril lab cut r1:eth1 r2 --silent"}
	silent := cmd.Flags().Bool("silent", false, "drop every frame, but leave the carrier on")
	return l.onLink(cmd, func() (testnet.Condition, error) {
		if *silent {
			return testnet.Condition{Loss: 1}, nil
		}
		return testnet.Condition{Cut: true}, nil
	})
}

func (l *labCLI) impair() *cobra.Command {
	var rate testnet.Rate
	cmd := &cobra.Command{Use: "impair A B", Short: "Make a link lossy or slow", Example: "  tendril lab impair r1 r2 --loss 5% --rate 10mbit"}
	loss := cmd.Flags().String("loss", "0%", "drop this `percentage` of frames in each direction")
	cmd.Flags().Var(&rate, "rate", "limit each direction to this rate, such as 10mbit")
	cmd.MarkFlagsOneRequired("loss", "rate")
	return l.onLink(cmd, func() (testnet.Condition, error) {
		percent, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(*loss, "%")), 64)
		if inRange := 0 <= percent && percent <= 100; err != nil || !inRange {
			err = usagef("--loss %q is not a percentage from 0 to 100, such as 0.5%%", *loss)
		}
		return testnet.Condition{Loss: percent / 100, Rate: rate}, err
	})
}

func (l *labCLI) heal() *cobra.Command {
	cmd := &cobra.Command{Use: "heal A B", Short: "Make a link perfect again", Example: "  tendril lab heal r1 r2"}
	return l.onLink(cmd, func() (testnet.Condition, error) { return testnet.Condition{}, nil })
}

func (l *labCLI) daemonCommands() []*cobra.Command {
	onNode := func(name, short string, run func(*testnet.Namespaces, context.Context, string) error) *cobra.Command {
		cmd := &cobra.Command{Use: name + " NODE", Short: short, Example: "  tendril lab " + name + " r2", Args: cobra.ExactArgs(1)}
		return l.withLab(cmd, func(ctx context.Context, lab *testnet.Namespaces, args []string) error {
			return run(lab, ctx, args[0])
		})
	}
	return []*cobra.Command{
		onNode("kill", "Kill a node's daemon, and leave its router", (*testnet.Namespaces).Kill),
		onNode("restart", "Start a node's daemon again", (*testnet.Namespaces).Restart),
		onNode("logs", "Print what a node's daemon has logged", func(lab *testnet.Namespaces, _ context.Context, node string) error {
			text, err := lab.Log(node)
			if err == nil {
				_, err = io.WriteString(l.out, show.Safe(text))
			}
			return err
		}),
	}
}
