package main

import "github.com/spf13/cobra"

func (c *cli) policyCommands() []*cobra.Command { return nil }
