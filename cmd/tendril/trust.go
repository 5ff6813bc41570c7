package main

import "github.com/spf13/cobra"

func (c *cli) trustCommands() []*cobra.Command { return nil }
