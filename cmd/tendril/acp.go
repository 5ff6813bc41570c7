package main

import "github.com/spf13/cobra"

func (c *cli) acpCommands() []*cobra.Command { return nil }
