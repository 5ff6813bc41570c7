package main

import (
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) lockCommand() *cobra.Command {
	var (
		in     icon.LockInput
		length time.Duration
	)
	cmd := &cobra.Command{
		Use: "lock NODE [OBJECT]...", Short: "Keep agents away from a node, or some of its objects",
		Long: `Lock keeps every plan that you did not approve away from a node, or from the
objects named. An object may be cut short at a word: "route" is every route.`,
		Example: "  tendril lock r4 --for 30m --reason \"changing optics\"\n  tendril lock r4 \"link eth1\" route", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if length <= 0 || length > icon.MaxLockTime {
				return usagef("--for is %s and must be from 1s to %s", length, icon.MaxLockTime)
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			in.Scope, in.Seconds = args[1:], uint32(math.Ceil(length.Seconds()))
			list, err := icon.OpLock.Call(cmd.Context(), client.On(args[0]), in)
			if err != nil {
				return err
			}
			return c.printLocks(args[0]+" is locked: ", list)
		},
	}
	cmd.Flags().DurationVar(&length, "for", icon.DefaultLockTime, "how long the lock lasts")
	cmd.Flags().StringVar(&in.Reason, "reason", "", "why, for whoever meets the lock")
	return cmd
}

func (c *cli) unlockCommand() *cobra.Command {
	var in icon.UnlockInput
	cmd := &cobra.Command{
		Use: "unlock NODE [OBJECT]...", Short: "Give up your locks on a node",
		Example: "  tendril unlock r4", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := c.client()
			if err != nil {
				return err
			}
			in.Scope = args[1:]
			list, err := icon.OpUnlock.Call(cmd.Context(), client.On(args[0]), in)
			if err != nil {
				return err
			}
			return c.printLocks("Released on "+args[0]+": ", list)
		},
	}
	cmd.Flags().StringVar(&in.Owner, "owner", "", "break the lock of the person with this `name`")
	return cmd
}

func (c *cli) printLocks(lead string, list icon.LockList) error {
	return printAs(c, list, func(w io.Writer, list icon.LockList) {
		for _, l := range list.Locks {
			fmt.Fprintln(w, show.Line(lead+l.String()))
		}
	})
}
