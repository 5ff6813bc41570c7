package main

import "github.com/spf13/cobra"

func (c *cli) iconCommands() []*cobra.Command { return nil }
