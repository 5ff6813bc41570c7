package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/internal/show"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func (c *cli) taskCommands() []*cobra.Command {
	task := &cobra.Command{Use: "task", Short: "List, show, watch, abort and clarify tasks", Example: "  tendril task list"}
	var reason string
	abort := c.onTask("abort ID", "Abort a task, and undo what it had begun", "--reason 'wrong router'", cobra.ExactArgs(1),
		func(ctx context.Context, agent *a2u.Client, id string, _ []string) error {
			out, err := agent.Abort(ctx, a2u.AbortInput{TaskID: id, Reason: reason})
			if err != nil {
				return err
			}
			task, err := agent.Task(ctx, id)
			if err != nil { // a read can be rate-limited where an abort is not
				task = a2u.Task{ID: out.TaskID, State: out.State}
			}
			return c.tell(ctx, agent, c.story(), task)
		})
	abort.Flags().StringVar(&reason, "reason", "", "the `reason`, for the record")
	task.AddCommand(
		c.taskListCommand(),
		c.taskShowCommand(),
		c.onTask("watch ID", "Show a task's steps as they advance, until it ends", "", cobra.ExactArgs(1), c.watchTask),
		abort,
		c.onTask("clarify ID ANSWER", "Answer a task's question, and follow it", `"from r1"`, cobra.MinimumNArgs(2), c.clarifyTask),
	)
	return []*cobra.Command{task}
}

// taskID forgives what copying and typing do to an id.
func taskID(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

func (c *cli) onTask(use, short, example string, args cobra.PositionalArgs, run func(context.Context, *a2u.Client, string, []string) error) *cobra.Command {
	name, _, _ := strings.Cut(use, " ")
	return &cobra.Command{
		Use: use, Short: short, Args: args,
		Example: strings.TrimRight("  tendril task "+name+" task-fvc3m9x2qa7f1z "+example, " "),
		RunE: func(cmd *cobra.Command, args []string) error {
			agent, err := c.agent()
			if err != nil {
				return err
			}
			return run(cmd.Context(), agent, taskID(args[0]), args[1:])
		},
	}
}

func (c *cli) taskShowCommand() *cobra.Command {
	var all bool
	cmd := c.onTask("show ID", "Show a task, its history on every node, and any plan that waits for a decision", "", cobra.ExactArgs(1),
		func(ctx context.Context, agent *a2u.Client, id string, _ []string) error {
			return c.showTask(ctx, agent, id, all)
		})
	cmd.Flags().BoolVar(&all, "all", false, "show every event; with --json, print the history in place of the task")
	return cmd
}

func (c *cli) showTask(ctx context.Context, agent *a2u.Client, id string, all bool) error {
	task, err := agent.Task(ctx, id)
	// A task that has run elsewhere, even on a node that is lost, still has a history.
	// The role audit may read only that.
	elsewhere := rpc.Is(err, rpc.NotFound) || rpc.Is(err, rpc.Forbidden)
	switch {
	case err != nil && (!elsewhere || c.json && !all):
		return err
	case c.json && !all:
		return c.printJSON(task)
	}
	client, err := c.client()
	if err != nil {
		return err
	}
	history, err := audit.ReadTrajectory(ctx, client, audit.TrajectoryInput{Task: id, Brief: !c.json})
	switch {
	case err != nil && (elsewhere || c.json):
		return err
	case c.json:
		return c.printJSON(history)
	case elsewhere:
		fmt.Fprintf(c.out, "%s of %s\n", show.Line(id), show.Line(cmp.Or(history.Tasks[0].Node, "another node")))
		show.Trajectory(c.out, history, all)
		return nil
	}
	story := c.story()
	story.Heading(task)
	switch {
	case err != nil:
		fmt.Fprintf(c.err, "Its history cannot be shown: %s\n", show.Line(err.Error()))
	case task.State.Final():
		defer show.Trajectory(c.out, history, all)
	default: // what it waits for comes last
		show.Trajectory(c.out, history, all)
	}
	return c.tell(ctx, agent, story, task)
}

func (c *cli) watchTask(ctx context.Context, agent *a2u.Client, id string, _ []string) error {
	story := c.story()
	var last a2u.Task
	for task, err := range agent.Follow(ctx, id) {
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if last.ID == "" {
			story.Heading(task)
		}
		changed := !task.UpdatedAt.Equal(last.UpdatedAt)
		if last = task; changed && (c.json || task.State.Settled()) {
			if err := c.tell(ctx, agent, story, task); err != nil {
				return err
			}
		}
		story.Steps(task)
	}
	return outcome(last)
}

func (c *cli) clarifyTask(ctx context.Context, agent *a2u.Client, id string, answer []string) error {
	out, err := agent.Clarify(ctx, a2u.ClarifyInput{TaskID: id, Answer: strings.Join(answer, " ")})
	if err != nil {
		return err
	}
	return c.follow(ctx, agent, c.story(), a2u.Task{ID: id, State: out.State}, a2u.TaskState.Settled)
}

func (c *cli) taskListCommand() *cobra.Command {
	var page a2u.Page
	var states []string
	var limit uint
	cmd := &cobra.Command{
		Use: "list", Short: "List tasks, newest first", Args: cobra.NoArgs,
		Example: "  tendril task list\n  tendril task list --state awaiting_confirmation",
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, typed := range states {
				state := a2u.TaskState(strings.ToUpper(strings.ReplaceAll(typed, "-", "_")))
				if !slices.Contains(state.Values(), state) {
					return usagef("--state %q is none of %v", typed, state.Values())
				}
				page.States = append(page.States, state)
			}
			return c.listTasks(cmd.Context(), page, limit)
		},
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only tasks in this `state` (repeatable)")
	cmd.Flags().StringVar(&page.CorrelationID, "context", "", "only tasks of the context with this `id`")
	cmd.Flags().StringVar(&page.TenantID, "tenant", "", "only tasks of this `tenant`")
	cmd.Flags().UintVar(&limit, "limit", 0, "list this `many` at most")
	return cmd
}

func (c *cli) listTasks(ctx context.Context, page a2u.Page, limit uint) error {
	agent, err := c.agent()
	if err != nil {
		return err
	}
	if page.Limit = a2u.MaxPageSize; limit > 0 {
		page.Limit = uint16(min(limit, a2u.MaxPageSize))
	}
	const row = "%-19s  %-22s  %-19s  %s\n" // fixed widths, so that a long list streams
	var listed uint
	for task, err := range a2u.All(ctx, agent.Tasks, page) {
		if err != nil {
			return err
		}
		if c.json {
			err = c.printJSON(task)
		} else {
			if listed == 0 {
				fmt.Fprintf(c.out, row, "TASK", "STATE", "CREATED", "INTENT")
			}
			_, err = fmt.Fprintf(c.out, row, task.ID, task.State, task.CreatedAt.Local().Format("2006-01-02 15:04:05"), show.Line(task.Title))
		}
		if listed++; err != nil || listed == limit {
			return err
		}
	}
	if listed == 0 && !c.json {
		fmt.Fprintln(c.out, "No tasks.")
	}
	return nil
}
