package main

import "github.com/spf13/cobra"

func (c *cli) graspCommands() []*cobra.Command { return nil }
