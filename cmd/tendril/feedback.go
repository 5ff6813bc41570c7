package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) feedbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "feedback", Short: "Judge an agent's work, and turn that into a rule or a prompt",
		Example: "  tendril feedback give TASK --wrong tool --comment 'Drain a link by its routes; never shut it.'",
	}
	cmd.AddCommand(c.giveFeedbackCommand(), c.listFeedbackCommand(), c.showFeedbackCommand(),
		c.decideFeedbackCommand("accept", "Put the changes that a feedback suggests into the policy", trust.OpAccept),
		c.decideFeedbackCommand("withdraw", "Take the changes of a feedback out of the policy", trust.OpWithdraw))
	return cmd
}

func (c *cli) giveFeedbackCommand() *cobra.Command {
	var (
		opinion     trust.Opinion
		good, wrong []string
	)
	cmd := &cobra.Command{
		Use: "give TASK", Short: "Mark a task or a step as good or wrong",
		Long: `Mark the reasoning, plan, tool or result of a task as good or wrong. A step whose plan
or tool was wrong suggests a rule, and a comment suggests guidance for the model.
Both are shown, and neither counts until 'tendril feedback accept'.`,
		Example: "  tendril feedback give TASK --good reasoning --wrong plan,tool --comment 'Drain a link by its routes; never shut it.'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opinion.Task = args[0]
			for i, word := range slices.Concat(good, wrong) {
				rating := trust.Rating{Dimension: trust.Dimension(strings.ToLower(strings.TrimSpace(word))), Mark: trust.Wrong}
				if i < len(good) {
					rating.Mark = trust.Good
				}
				opinion.Ratings = append(opinion.Ratings, rating)
			}
			if err := opinion.Validate(); err != nil {
				return usagef("%v", err)
			}
			return reportAtSupervisor(cmd.Context(), c, trust.OpGive, opinion, show.Feedback)
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&good, "good", nil, "these `dimensions` were good: reasoning, plan, tool, result")
	flags.StringSliceVar(&wrong, "wrong", nil, "these `dimensions` were wrong")
	flags.StringVar(&opinion.Step, "step", "", "judge the step with this `id`")
	flags.StringVar(&opinion.Comment, "comment", "", "say in `words` what to do next time")
	flags.BoolVar(&opinion.AllAgents, "all-agents", false, "suggest a rule for every agent, not only the task's")
	return cmd
}

func (c *cli) listFeedbackCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list [TASK]", Short: "List feedback, and what of it is in force", Example: "  tendril feedback list", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return reportAtSupervisor(cmd.Context(), c, trust.OpList, trust.ListInput{Task: cmp.Or(args...)}, show.FeedbackList)
		},
	}
}

func (c *cli) showFeedbackCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a feedback, the changes that it suggests, and their versions", Example: "  tendril feedback show feedback-1", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return usagef("name a feedback, as `tendril feedback list` does")
			}
			list, err := askSupervisor(cmd.Context(), c, trust.OpList, trust.ListInput{ID: args[0]})
			if err != nil {
				return err
			}
			return printAs(c, list.Feedback[0], show.Feedback)
		},
	}
}

func (c *cli) decideFeedbackCommand(verb, short string, op rpc.Op[trust.Choice, policy.Publication]) *cobra.Command {
	var only string
	cmd := &cobra.Command{
		Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		Example: fmt.Sprintf("  tendril feedback %s feedback-1\n  tendril feedback %[1]s feedback-1 --only guidance", verb),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice := trust.Choice{ID: args[0]}
			if section := policy.Section(strings.ToLower(only)); slices.Contains(section.Values(), section) {
				choice.Sections = []policy.Section{section}
			} else if only != "" {
				return usagef("--only takes rules or guidance, not %q", only)
			}
			return reportAtSupervisor(cmd.Context(), c, op, choice, show.Publication)
		},
	}
	cmd.Flags().StringVar(&only, "only", "", verb+" only the change to this `section`: rules or guidance")
	return cmd
}
