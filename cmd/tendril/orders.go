package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/show"
)

func (c *cli) iconCommands() []*cobra.Command {
	return []*cobra.Command{
		c.undoCommand(),
		c.orderCommand(icon.Pause, "Hold work before its next read or write", "tendril pause --touching r4"),
		c.orderCommand(icon.Resume, "Lift a pause, an isolation or a stop", "tendril resume --all"),
		c.killCommand(),
		c.orderCommand(icon.Isolate, "Cut an agent off from tools and peers", "tendril isolate --agent r1"),
		c.cancelCommand(), c.redirectCommand(), c.correctCommand(), c.reportCommand(), c.sayCommand(),
		c.lockCommand(), c.unlockCommand(),
		c.signOffCommand(icon.Validation, "Vouch for a plan, where policy asks for that"),
		c.signOffCommand(icon.Execution, "Release an approved plan to run, where policy asks for that"),
	}
}

// orderFlags is an order as the command line gives it.
type orderFlags struct {
	icon.Order
	timeout time.Duration
}

func (o *orderFlags) addCommon(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.Reason, "reason", "", "why, for the record")
	cmd.Flags().StringVar(&o.ID, "id", "", "repeat the order with this `id`; it applies once on each node")
	cmd.Flags().DurationVar(&o.timeout, "timeout", icon.DefaultOrderTimeout, "how long to wait for each node")
}

func (o *orderFlags) addTargets(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.Task, "task", "", "the task with this `ID`, and all that it delegated")
	cmd.Flags().StringVar(&o.Agent, "agent", "", "the agent with this `name`; a node's name means its own agent")
	cmd.Flags().StringVar(&o.Touching, "touching", "", "every task that runs on this `node` or would change it")
	cmd.Flags().BoolVar(&o.All, "all", false, "the whole domain")
	cmd.MarkFlagsMutuallyExclusive("task", "agent", "touching", "all")
	o.addCommon(cmd)
}

func targetByFlag(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	flag := "--task " + args[0]
	switch word := strings.ToLower(args[0]); {
	case cmd.Flags().Lookup("all") == nil || strings.HasPrefix(word, "task-"):
	case word == "all" || word == "everything":
		flag = "--all"
	default:
		flag = "--agent " + args[0] + "` or `--touching " + args[0]
	}
	return usagef("name the target with a flag, as in `%s %s`", cmd.CommandPath(), flag)
}

func (c *cli) newOrderCommand(command icon.Command, o *orderFlags, short, example string) *cobra.Command {
	cmd := &cobra.Command{
		Use: string(command) + " (--task ID | --agent NAME | --touching NODE | --all)", Short: short, Example: "  " + example, Args: targetByFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Target == (icon.Target{}) {
				return usagef("%s what? Give --task, --agent, --touching or --all", command)
			}
			return c.order(cmd.Context(), command, o)
		},
	}
	o.addTargets(cmd)
	return cmd
}

func (c *cli) orderCommand(command icon.Command, short, example string) *cobra.Command {
	return c.newOrderCommand(command, new(orderFlags), short, example)
}

func (c *cli) killCommand() *cobra.Command {
	var o orderFlags
	cmd := c.newOrderCommand(icon.Kill, &o, "End tasks at once, and bar new ones until resume", "tendril kill --all --rollback")
	cmd.Aliases = []string{"stop"}
	cmd.Flags().BoolVar(&o.Rollback, "rollback", false, "also undo what the killed tasks have done")
	return cmd
}

func (c *cli) undoCommand() *cobra.Command {
	var o orderFlags
	cmd := &cobra.Command{
		Use: "undo (--task ID [--step ID]... | --context ID)", Short: "Take back a task, some of its steps, or a context",
		Long: `Undo takes changes back on every node, last first. A task that is still running
is ended first, unless only some steps are named. An object that someone has
changed since is reported and left, and the exit status is then 1.`,
		Example: "  tendril undo --task TASK\n  tendril undo --task TASK --step change-2", Args: targetByFlag,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Target == (icon.Target{}) {
				return usagef("undo what? Give --task or --context")
			}
			return c.order(cmd.Context(), icon.Undo, &o)
		},
	}
	cmd.Flags().StringVar(&o.Task, "task", "", "the task with this `ID`, and all that it delegated")
	cmd.Flags().StringArrayVar(&o.Steps, "step", nil, "only the step with this `ID`; may be repeated")
	cmd.Flags().StringVar(&o.Context, "context", "", "every task with this correlation `ID`")
	cmd.MarkFlagsMutuallyExclusive("task", "context")
	cmd.MarkFlagsMutuallyExclusive("step", "context")
	o.addCommon(cmd)
	return cmd
}

func (c *cli) cancelCommand() *cobra.Command {
	var o orderFlags
	cmd := &cobra.Command{
		Use: "cancel TASK", Short: "Leave nothing of a task, whether it is queued, running or done",
		Example: "  tendril cancel TASK", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Task, o.Rollback = args[0], true
			return c.order(cmd.Context(), icon.Kill, &o)
		},
	}
	o.addCommon(cmd)
	return cmd
}

func (c *cli) redirectCommand() *cobra.Command {
	var o orderFlags
	cmd := &cobra.Command{
		Use: "redirect (--task ID | --agent NAME) GOAL", Short: "Give a task a new goal",
		Example: `  tendril redirect --task TASK "fix connectivity from r1 to 10.0.0.5"`, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if o.Target == (icon.Target{}) {
				return usagef("redirect what? Give --task or --agent")
			}
			o.Correction.Goal = strings.Join(args, " ")
			return c.order(cmd.Context(), icon.Correct, &o)
		},
	}
	o.addTargets(cmd)
	return cmd
}

const maxStepsFile = 4 << 20

func (c *cli) correctCommand() *cobra.Command {
	var (
		o     orderFlags
		steps string
	)
	cmd := c.newOrderCommand(icon.Correct, &o, "Put a task right; it plans again and earlier approvals lapse", `tendril correct --task TASK --constraint "avoiding r2"`)
	cmd.Flags().StringVar(&o.Correction.Goal, "goal", "", "the intent, in better `words`")
	cmd.Flags().StringVar(&o.Correction.Constraint, "constraint", "", "a further limit, in `words`")
	cmd.Flags().StringVar(&o.Correction.Knowledge, "knowledge", "", "a fact that the agent lacked, in `words`")
	cmd.Flags().StringVar(&steps, "steps", "", "replace the plan's steps by those in this `file`, {\"step\": [...]}, or - for standard input")
	cmd.MarkFlagsOneRequired("goal", "constraint", "knowledge", "steps")
	send := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if steps != "" {
			text, err := c.readInput(steps, maxStepsFile)
			if err != nil {
				return err
			}
			if err := json.Unmarshal(text, &o.Correction, json.RejectUnknownMembers(true)); err != nil {
				return fmt.Errorf(`%s must hold {"step": [{"id", "node", "tool", "op", "params"}, ...]}: %w`, steps, err)
			}
		}
		return send(cmd, args)
	}
	return cmd
}

func (c *cli) reportCommand() *cobra.Command {
	var o orderFlags
	cmd := &cobra.Command{
		Use: "report [--task ID | --agent NAME | --touching NODE]", Short: "Show what is running, held, locked or adrift in the domain",
		Example: "  tendril report", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.All = o.All || o.Target == icon.Target{}
			return c.order(cmd.Context(), icon.Inquire, &o)
		},
	}
	o.addTargets(cmd)
	return cmd
}

func (c *cli) sayCommand() *cobra.Command {
	return &cobra.Command{
		Use: "say WORDS", Short: "Intervene in plain words",
		Example: `  tendril say "pause everything touching r4"`, Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			heard, err := call(cmd.Context(), c, icon.OpInterpret, icon.Utterance{Text: strings.Join(args, " ")})
			switch {
			case err != nil:
				return err
			case heard.Question != "":
				return fmt.Errorf("%s `tendril report` shows what is running", heard.Question)
			}
			return c.order(cmd.Context(), heard.Command, &orderFlags{heard.Order, icon.DefaultOrderTimeout})
		},
	}
}

// order sends an order and prints its report. It fails unless the order was applied everywhere.
func (c *cli) order(ctx context.Context, command icon.Command, o *orderFlags) error {
	if o.timeout <= 0 || o.timeout > 10*time.Minute {
		return usagef("--timeout is %s and must be from 1s to 10m", o.timeout)
	}
	o.TimeoutSeconds = uint16(math.Ceil(o.timeout.Seconds()))
	client, err := c.client()
	if err != nil {
		return err
	}
	report, err := command.Send(ctx, client, o.Order)
	if err != nil {
		return err
	}
	return cmp.Or(printAs(c, report, func(w io.Writer, r icon.Report) { show.Report(w, o.Order, r) }), failedIf(!report.Applied))
}
