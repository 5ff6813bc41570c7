package main

import "github.com/spf13/cobra"

func (c *cli) consoleCommands() []*cobra.Command { return nil }
