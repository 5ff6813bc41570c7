package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/internal/byhand"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/local"
)

func addChannelFlags(cmd *cobra.Command, o *rendezvous.Objective) {
	cmd.Flags().BoolVar(&o.NoHandshake, "no-handshake", false, "leave out M_NEGOTIATE, as graspy's gsend and grecv do; both sides must agree")
	cmd.Flags().IntVar(&o.MaxItemSize, "max-item-size", rendezvous.DefaultMaxItemSize, "refuse an item of more than this many `bytes`")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.MaxItemSize < 1 {
			return usagef("--max-item-size must be at least 1")
		}
		return nil
	}
}

func (c *cli) listenCommand() *cobra.Command {
	var o rendezvous.Objective
	cmd := &cobra.Command{
		Use:   "listen NAME",
		Short: "Wait for a rendezvous channel",
		Long: `Wait for one rendezvous channel. Each line of standard input is sent as an item,
and each item that comes is printed as a line; both are JSON. With --echo, take any
number of channels and send each item back, until interrupted.`,
		Example: "  tendril listen example.org:chat\n  tendril listen example.org:echo --echo",
		Args:    cobra.ExactArgs(1),
	}
	addChannelFlags(cmd, &o)
	echo := cmd.Flags().Bool("echo", false, "send each item back")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		o.Name = name
		listener, err := agent.Listen(ctx, o)
		if err != nil {
			return err
		}
		defer listener.Close()
		fmt.Fprintf(c.err, "listening for %s\n", name)
		if *echo {
			return untilInterrupted(ctx, byhand.Echo(ctx, listener))
		}
		channel, err := listener.Accept(ctx)
		if err != nil {
			return untilInterrupted(ctx, err)
		}
		listener.Close()
		return c.converse(ctx, channel, o, byhand.AtOnce)
	})
}

func (c *cli) connectCommand() *cobra.Command {
	var o rendezvous.Objective
	var r requestFlags
	cmd := &cobra.Command{
		Use:   "connect NAME",
		Short: "Open a rendezvous channel",
		Long: `Open a rendezvous channel to an agent that listens for NAME. Each line of standard
input is sent as an item, and each item that comes is printed as a line; both are
JSON. The command ends when both sides have finished sending.`,
		Example: `  echo '{"say": "hi"}' | tendril connect example.org:echo`,
		Args:    cobra.ExactArgs(1),
	}
	r.add(cmd)
	addChannelFlags(cmd, &o)
	lockstep := cmd.Flags().Bool("lockstep", false, "wait for an item after each one sent; =false never waits, even for a peer that may be graspy")
	return c.withGRASP(cmd, func(ctx context.Context, agent *local.Client, name string) error {
		o.Name, o.LoopCount, o.DiscoveryTimeout = name, r.LoopCount, r.DiscoveryTimeout
		channel, err := agent.DialLocator(ctx, o, r.to)
		if err != nil {
			return err
		}
		pace := byhand.AtOnce
		if *lockstep {
			pace = byhand.InLockstep
		} else if !cmd.Flags().Changed("lockstep") && byhand.MayBeGraspy(channel) {
			pace = byhand.Gently
		}
		return c.converse(ctx, channel, o, pace)
	})
}

// converse joins a channel to standard input and output.
func (c *cli) converse(ctx context.Context, channel *rendezvous.Channel, o rendezvous.Objective, pace byhand.Pace) error {
	if peer := channel.Peer(); peer != nil && show.IsTerminal(c.err) {
		fmt.Fprintf(c.err, "connected to %s\n", show.Line(peer.Subject.CommonName))
	}
	return untilInterrupted(ctx, byhand.Conversation{In: c.in, Out: c.out, MaxItemSize: o.MaxItemSize, Pace: pace}.Run(ctx, channel))
}
