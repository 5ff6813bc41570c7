package main

import "github.com/spf13/cobra"

func (c *cli) clusterCommands() []*cobra.Command { return nil }
