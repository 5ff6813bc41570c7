package main

import "github.com/spf13/cobra"

func (c *cli) auditCommands() []*cobra.Command { return nil }
