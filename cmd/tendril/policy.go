package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/internal/textfile"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) policyCommands() []*cobra.Command {
	cmd := &cobra.Command{Use: "policy", Short: "Say what agents may do"}
	cmd.AddCommand(c.policyCheckCommand(), c.policyApplyCommand(), c.policyShowCommand(), c.policyAddCommand(), c.policyThreatCommand(), c.policyCapCommand())
	return []*cobra.Command{cmd}
}

// readPolicy returns the text of a document that has no mistakes.
func (c *cli) readPolicy(path string) (string, error) {
	text, err := c.readInput(path, policy.MaxDocument)
	if err != nil {
		return "", err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return "", fmt.Errorf("%s is empty; for the default policy, write {} in it", path)
	}
	_, err = policy.Parse(path, text)
	return string(text), err
}

type policyCheck struct {
	Valid  bool     `json:"valid"`
	Errors []string `json:"error,omitempty"`
}

func (c *cli) policyCheckCommand() *cobra.Command {
	var plan string
	cmd := &cobra.Command{
		Use: "check [FILE]", Short: "Find the mistakes in a policy, or see what a plan would get",
		Long: `Check reads a policy and needs no node. With --plan it also asks the nodes what the
plan would change, and shows the verdict of FILE, or else of the policy in force, as if
this node's agent had proposed it. It changes nothing, and exits 1 if the plan is refused.`,
		Example: "  tendril policy check policy.yaml\n  tendril policy check policy.yaml --plan steps.yaml", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var document string
			if len(args) == 1 {
				if document, err = c.readPolicy(args[0]); err != nil && c.json {
					return errors.Join(err, c.printJSON(policyCheck{Errors: strings.Split(err.Error(), "\n")}))
				} else if err != nil {
					return err
				}
			}
			switch {
			case plan != "":
				return c.tryPlan(cmd.Context(), document, plan)
			case len(args) == 0:
				return usagef("give a policy file, --plan, or both")
			}
			return c.printEither(policyCheck{Valid: true}, "%s has no mistakes.", args[0])
		},
	}
	cmd.Flags().StringVar(&plan, "plan", "", "try the steps in this `file`, which is JSON or YAML")
	return cmd
}

func (c *cli) tryPlan(ctx context.Context, document, path string) error {
	text, err := c.readInput(path, rpc.MaxMessage/2)
	if err == nil {
		text, err = textfile.JSON(path, text)
	}
	if err != nil {
		return err
	}
	var plan struct {
		Steps      []icon.Step `json:"step"`
		Confidence float64     `json:"confidence"`
	}
	if err := json.Unmarshal(text, &plan, json.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf(`%s: a plan is {"step": [{"id", "node", "tool", "op", "params"}, ...]}: %w`, path, err)
	}
	if plan.Confidence < 0 || plan.Confidence > 1 {
		return fmt.Errorf("%s: confidence is %g and must be from 0 to 1", path, plan.Confidence)
	}
	in := policy.TryInput{Document: document, Steps: plan.Steps, Confidence: uint8(math.Round(100 * plan.Confidence))}
	trial, err := report(ctx, c, policy.OpTry, in, show.Trial)
	return cmp.Or(err, failedIf(trial.Denied))
}

// askSupervisor is [call] for an operation that only the supervisor serves.
func askSupervisor[In, Out any](ctx context.Context, c *cli, op rpc.Op[In, Out], in In) (out Out, _ error) {
	client, err := c.client()
	if err == nil {
		client, err = policy.AtSupervisor(ctx, client)
	}
	if err != nil {
		return out, err
	}
	return op.Call(ctx, client, in)
}

func reportAtSupervisor[In, Out any](ctx context.Context, c *cli, op rpc.Op[In, Out], in In, text func(io.Writer, Out)) error {
	out, err := askSupervisor(ctx, c, op, in)
	if err != nil {
		return err
	}
	return printAs(c, out, text)
}

func (c *cli) policyApplyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "apply FILE", Short: "Put a policy in force on every node",
		Example: "  tendril policy apply policy.yaml", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			document, err := c.readPolicy(args[0])
			if err != nil {
				return err
			}
			return reportAtSupervisor(cmd.Context(), c, policy.OpApply, policy.ApplyInput{Document: document}, show.Publication)
		},
	}
}

func (c *cli) policyShowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show", Short: "Print the policy in force, and what it is reacting to",
		Example: "  tendril policy show > policy.yaml", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := call(cmd.Context(), c, policy.OpShow, struct{}{})
			if err != nil {
				return err
			} else if c.json {
				return c.printJSON(s)
			}
			// Only the document goes to stdout, so that it can be saved, edited and applied.
			show.PolicyStatus(c.err, s)
			if show.IsTerminal(c.out) {
				s.Document = show.Safe(s.Document)
			}
			_, err = fmt.Fprint(c.out, s.Document)
			return err
		},
	}
}

func (c *cli) policyAddCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use: "add WORDS", Short: "Add a rule in plain words, once you have seen what it means",
		Example: `  tendril policy add "never shut links on core routers"`, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			draft, err := askSupervisor(cmd.Context(), c, policy.OpDraft, policy.DraftInput{Text: strings.Join(args, " ")})
			if err != nil {
				return err
			}
			if draft.Question != "" {
				return cmp.Or(c.printEither(draft, "%s\nNothing was added.", draft.Question), error(exitFailure))
			}
			if err := c.printEither(draft, "%s\n%s", draft.Rule, draft.Meaning); err != nil {
				return err
			}
			if !yes && !c.confirmRule(cmd.Context()) {
				return errors.New("nothing was added; to add it unasked, give --yes")
			}
			return reportAtSupervisor(cmd.Context(), c, policy.OpApply, policy.ApplyInput{Document: draft.Document, Replaces: draft.Replaces}, show.Publication)
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "add the rule without asking")
	return cmd
}

func (c *cli) confirmRule(ctx context.Context) bool {
	fmt.Fprint(c.err, "Add this rule? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.in).ReadString('\n') // the end of input is a no
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

func (c *cli) policyThreatCommand() *cobra.Command {
	return &cobra.Command{
		Use: "threat (low | medium | high | critical)", Short: "Set the threat level that rules react to",
		Example: "  tendril policy threat high", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return reportAtSupervisor(cmd.Context(), c, policy.OpSetThreat, policy.ThreatInput{Level: policy.Threat(strings.ToLower(args[0]))}, show.Publication)
		},
	}
}

func (c *cli) policyCapCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cap AGENT (read-only | supervised | restricted | none)", Short: "Hold an agent below the authority that the policy gives it, or stop doing so",
		Example: "  tendril policy cap r2 read-only\n  tendril policy cap r2 none", Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			in := policy.AuthorityInput{Agent: args[0], Authority: policy.Authority(strings.ToLower(args[1]))}
			if in.Authority == "none" {
				in.Authority = policy.Autonomous
			}
			return reportAtSupervisor(cmd.Context(), c, policy.OpCapAuthority, in, show.Publication)
		},
	}
}
