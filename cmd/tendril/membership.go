package main

import "github.com/spf13/cobra"

func (c *cli) membershipCommands() []*cobra.Command { return nil }
