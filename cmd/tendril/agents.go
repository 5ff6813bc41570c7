package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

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
		client, err := c.client()
		if err != nil {
			return err
		}
		agents, err := a2u.NewClient(client).Agents(cmd.Context())
		if err != nil {
			return err
		}
		if skill != "" {
			if agents = slices.DeleteFunc(agents, func(a a2u.Agent) bool { return !a.Has(skill) }); len(agents) == 0 {
				return fmt.Errorf("no agent that answers has the skill %q; leave out --skill to see what they have", skill)
			}
		}
		return c.printAgents(agents)
	}
	return []*cobra.Command{cmd}
}

func (c *cli) printAgents(agents []a2u.Agent) error {
	if c.json {
		for _, a := range agents {
			if err := c.printJSON(a); err != nil {
				return err
			}
		}
		return nil
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tAGENT\tSKILLS")
	for _, a := range agents {
		var ids []string
		for _, s := range a.Capabilities.Skills {
			ids = append(ids, s.ID)
		}
		name, skills := a.Capabilities.AgentID, strings.Join(ids, ", ")
		if a.Error != "" {
			name, skills = "-", "no answer: "+a.Error
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", show.Line(a.Node), show.Line(name), show.Line(skills))
	}
	return table.Flush()
}
