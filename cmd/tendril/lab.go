package main

import "github.com/spf13/cobra"

func (c *cli) labCommands() []*cobra.Command { return nil }
