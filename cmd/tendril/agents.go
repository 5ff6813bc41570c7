package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) agentCommands() []*cobra.Command {
	var skill string
	cmd := &cobra.Command{
		Use:   "agents",
		Short: "List the domain's agents and their skills",
		Long: `List the agent of each node and its skills. Reach one with --node NAME.
With --json, each skill comes with its description and input schema.`,
		Example: "  tendril agents\n  tendril agents --skill diagnose --json",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&skill, "skill", "", "list only agents with a skill of this `id` or tag")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		agent, err := c.agent()
		if err != nil {
			return err
		}
		agents, err := agent.Agents(cmd.Context())
		if err != nil {
			return err
		}
		if skill != "" {
			if agents = slices.DeleteFunc(agents, func(a a2u.Agent) bool { return !a.Has(skill) }); len(agents) == 0 {
				return fmt.Errorf("no agent that answers has the skill %q; leave out --skill to see what they have", skill)
			}
		}
		return printList(c, agents, show.Agents)
	}
	return []*cobra.Command{cmd}
}
