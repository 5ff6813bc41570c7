package show

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/words"
)

// Report tells what an order did: the nodes that have something to say, then the result.
func Report(w io.Writer, order icon.Order, r icon.Report) {
	colour := PaletteFor(w)
	var holds []string
	applied, undone, tasks := 0, 0, 0
	for _, node := range r.Nodes {
		for _, hold := range node.Status.Holds {
			if !slices.Contains(holds, hold) { // most are on every node
				holds = append(holds, hold)
				fmt.Fprintln(w, colour.Yellow("held: "+Line(hold)))
			}
		}
	}
	for _, node := range r.Nodes {
		for _, line := range outcomeLines(colour, r.Command, node) {
			fmt.Fprintf(w, "  %s  %s\n", Line(node.Node), line)
		}
		tasks += len(node.Tasks)
		if node.Applied {
			applied++
		}
		for _, reversal := range node.Reversals {
			undone += len(reversal.Undone)
		}
	}

	what := fmt.Sprintf("%s %s", r.Command, Line(order.String()))
	nodes := fmt.Sprintf("%d of %s", applied, words.Count(len(r.Nodes), "node"))
	switch {
	case r.Command == icon.Inquire:
		fmt.Fprintf(w, "%s answered.\n", nodes)
	case !r.Applied:
		fmt.Fprintf(w, "%s: %s was accepted, and applied on %s.\n", colour.Red(string(r.Result)), what, nodes)
		if r.Command == icon.Undo || order.Rollback || slices.ContainsFunc(r.Nodes, func(o icon.Outcome) bool { return o.Result == icon.Unknown }) {
			fmt.Fprintf(w, "To try the rest again, repeat the command with --id %s\n", Line(r.ID))
		}
	case r.Command == icon.Resume && !slices.ContainsFunc(r.Nodes, func(o icon.Outcome) bool { return o.Before != o.After }):
		fmt.Fprintf(w, "%s: %s found no order with that target to lift.\n", colour.Green(string(r.Result)), what)
	case (r.Command == icon.Undo || order.Rollback) && undone == 0:
		fmt.Fprintf(w, "%s: %s found nothing left to undo.\n", colour.Green(string(r.Result)), what)
	case r.Command == icon.Undo || order.Rollback:
		fmt.Fprintf(w, "%s: %s took back %s.\n", colour.Green(string(r.Result)), what, words.Count(undone, "change"))
	case order.Task != "" && tasks == 0:
		fmt.Fprintf(w, "%s: %s was applied, but the task was not running.\n", colour.Green(string(r.Result)), what)
	case r.Command == icon.Correct:
		fmt.Fprintf(w, "%s: %s will plan again.\n", colour.Green(string(r.Result)), words.Count(tasks, "task"))
	default:
		fmt.Fprintf(w, "%s: %s was applied on %s, %s.\n", colour.Green(string(r.Result)), what, nodes, Line(transition(r.Nodes[0].Before, r.Nodes[0].After)))
	}
}

func outcomeLines(colour Palette, command icon.Command, node icon.Outcome) (lines []string) {
	for _, task := range node.Tasks {
		lines = append(lines, fmt.Sprintf("%s  %s  %s", Line(task.ID), Line(string(task.State)+", "+transition(task.Before, task.After)), Line(task.Title)))
	}
	for _, reversal := range node.Reversals {
		for _, change := range reversal.Undone {
			for _, line := range change.Lines() {
				lines = append(lines, colour.Diff(line))
			}
		}
		for _, left := range reversal.Left {
			lines = append(lines, colour.Yellow(Line(fmt.Sprintf("left %s (%s): %s", left.Object, reversal.Step, left.Reason))))
		}
	}
	if command == icon.Inquire {
		lines = append(lines, statusLines(node.Status)...)
	}
	switch {
	case !node.Applied && node.Result != icon.Partial:
		lines = append(lines, colour.Red(string(node.Result))+": "+Line(node.Reason))
	case node.Applied && node.Reason != "":
		lines = append(lines, Line(node.Reason))
	}
	return lines
}

func statusLines(s icon.Status) (lines []string) {
	if s.Fallback != "" {
		lines = append(lines, Line("has lost the supervisor and is in "+string(s.Fallback)+" mode"))
	}
	for _, l := range s.Locks {
		if l.Task != "" { // the task has a line of its own, and its summary may be long
			l.Reason = ""
		}
		lines = append(lines, Line(strings.TrimSuffix("lock: "+l.String()+": "+l.Reason, ": ")))
	}
	for _, d := range s.Drift {
		lines = append(lines, Line(fmt.Sprintf("drift: %s (task %s): %s", d.Intended, d.Task, d.Reason)))
	}
	return lines
}

func transition(before, after icon.Mode) string {
	if before == after {
		return string(after)
	}
	return fmt.Sprintf("%s -> %s", before, after)
}
