package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/internal/textfile"
)

// submission holds the flags that ask and submit share.
type submission struct {
	a2u.Metadata
	detach bool
	skill  string
}

func (s *submission) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&s.detach, "detach", false, "return as soon as the task is accepted")
	flags.StringVar(&s.skill, "skill", "", "ask whichever agent has this `skill`; 'tendril agents' lists them")
	flags.StringVar(&s.RequestID, "request-id", "", "an `id` that makes the request safe to repeat")
	flags.StringVar(&s.CorrelationID, "context", "", "an `id` that ties related tasks together, to undo them as one")
	flags.StringVar(&s.TenantID, "tenant", "", "the `tenant` whose task this is")
}

func (c *cli) askCommands() []*cobra.Command {
	var s submission
	ask := &cobra.Command{
		Use:   "ask TEXT",
		Short: "Ask the agent in plain words",
		Long: `Ask the agent in plain words, and follow the task until it ends or needs a person.
A change is shown as a diff, and waits for 'tendril approve'.`,
		Example: "  tendril ask \"why can't r1 reach 10.0.0.4?\"\n  tendril ask \"fix connectivity from r1 to 10.0.0.4\"",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.submit(cmd.Context(), s, a2u.SubmitInput{Intent: a2u.Words(strings.Join(args, " "))})
		},
	}
	submit := &cobra.Command{
		Use:   "submit FILE",
		Short: "Submit an intent from a JSON or YAML file",
		Long: `Submit an intent, and follow the task until it ends or needs a person.
FILE holds the input of A2U's submit-intent, wrapped or bare, as JSON or YAML; "-" is standard input.`,
		Example: `  echo '{"intent": {"mode": "structured", "structured":
    {"type": "QUERY", "target-resource": "interfaces", "constraints": {}}}}' | tendril submit -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			document, err := c.readDocument(args[0])
			if err != nil {
				return err
			}
			in, err := a2u.ParseSubmit(document)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return c.submit(cmd.Context(), s, in)
		},
	}
	s.addFlags(ask)
	s.addFlags(submit)
	return []*cobra.Command{ask, submit}
}

// readDocument returns a JSON or YAML file as JSON.
func (c *cli) readDocument(path string) ([]byte, error) {
	text, err := c.readInput(path, a2u.MaxInputSize)
	if err != nil {
		return nil, err
	}
	return textfile.JSON(path, text)
}

func (c *cli) submit(ctx context.Context, s submission, in a2u.SubmitInput) error {
	if s.skill != "" && c.node != "" {
		return usagef("give --node or --skill, not both")
	}
	agent, err := c.agent()
	if err != nil {
		return err
	}
	if s.skill != "" {
		if c.node, err = agent.Find(ctx, s.skill); err != nil {
			return err
		}
		agent = agent.On(c.node)
		fmt.Fprintf(c.err, "Asking the agent of %s.\n", show.Line(c.node))
	}
	in.RequestID = cmp.Or(s.RequestID, in.RequestID)
	in.CorrelationID = cmp.Or(s.CorrelationID, in.CorrelationID)
	in.TenantID = cmp.Or(s.TenantID, in.TenantID)
	if in.WaitSeconds = 1; s.detach { // most tasks settle within the one call
		in.WaitSeconds = 0
	}
	out, err := agent.Submit(ctx, in)
	switch {
	case err != nil:
		return err
	case s.detach:
		return c.printJSON(out.Task)
	}
	story := c.story()
	story.Heading(out.Task)
	return c.follow(ctx, agent, story, out.Task, a2u.TaskState.Settled)
}

func (c *cli) agent() (*a2u.Client, error) {
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	return a2u.NewClient(client), nil
}
