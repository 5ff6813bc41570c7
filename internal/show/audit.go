package show

import (
	"crypto/x509"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/words"
)

// Trajectory tells a task's history on every node. Unless all is set, it leaves
// out the reads and the bookkeeping between the thoughts, changes and decisions.
func Trajectory(w io.Writer, t audit.Trajectory, all bool) {
	p := PaletteFor(w)
	fmt.Fprintf(w, "\n%s\n", p.Bold("History"))
	width, hidden, told := 0, 0, map[string]string{}
	for _, e := range t.Entries {
		width = max(width, len(e.Node))
	}
	for _, e := range t.Entries {
		repeated := told[e.Task+string(e.Kind)] == e.Text && (e.Kind == icon.KindOrderAccepted || strings.HasPrefix(string(e.Kind), "task."))
		if told[e.Task+string(e.Kind)] = e.Text; !all && (repeated || routine(e)) {
			hidden++
			continue
		}
		text := Line(e.Text)
		switch {
		case e.Kind == icon.KindChanged && strings.HasPrefix(text, "+"):
			text = "  " + p.Green(text)
		case e.Kind == icon.KindChanged:
			text = "  " + p.Red(text)
		case e.Kind == icon.KindStepUndone || e.Kind == icon.KindOrderAccepted || e.Kind == icon.KindRefused:
			text = p.Yellow(text)
		}
		if e.Task != "" && e.Task != t.Tasks[0].ID {
			text = p.Dim("["+Line(e.Task)+"] ") + text
		}
		fmt.Fprintf(w, "  %s  %-*s  %s\n", p.Dim(e.Stamp.Time().Local().Format("15:04:05.000")), width, Line(e.Node), text)
	}
	if hidden > 0 {
		fmt.Fprintln(w, p.Dim(fmt.Sprintf("  (%s more with --all)", words.Count(hidden, "event"))))
	}
	if len(t.Tasks) > 1 {
		fmt.Fprintf(w, "\n%s\n", p.Bold("Delegation"))
		branches(w, t.Tasks, "", "  ")
	}
	if len(t.Sources) > 1 || all {
		fmt.Fprintf(w, "\n%s\n", p.Bold("Clocks"))
		clockRows(w, "  ", t.By, t.Sources)
	} else {
		unheard(w, t.Sources)
	}
	alone(w, t.Scope)
	if t.Pseudonymous {
		fmt.Fprintln(w, "This credential has only the role audit, so the history has pseudonyms and no free text.")
	}
	if u := t.Undone; u != nil {
		when := u.Stamp.Time().Local().Format(time.DateTime)
		if t.Standing == 0 {
			fmt.Fprintf(w, "\n%s by %s at %s: none of its changes stands.\n", p.Yellow("Undone"), Line(u.Actor), when)
		} else {
			fmt.Fprintf(w, "\n%s by %s at %s: the changes of %s still stand.\n", p.Yellow("Partly undone"), Line(u.Actor), when, words.Count(int(t.Standing), "step"))
		}
	}
}

func routine(e audit.Entry) bool {
	return e.Kind == icon.KindOrderReported && e.Task != "" && strings.HasSuffix(e.Text, " is "+string(icon.Completed)) ||
		strings.HasPrefix(string(e.Kind), "task.") && !strings.Contains(e.Text, ": ") ||
		slices.Contains([]eventlog.Kind{icon.KindRead, icon.KindStepCommitted, icon.KindGranted, "model.reply"}, e.Kind)
}

func branches(w io.Writer, tasks []audit.Branch, parent, indent string) {
	for _, b := range tasks {
		if b.Parent == parent {
			fmt.Fprintf(w, "%s%s on %s\n", indent, Line(b.ID), Line(b.Node))
			branches(w, tasks, b.ID, indent+"  ")
		}
	}
}

// Clocks shows each node's time source and offset.
func Clocks(w io.Writer, c audit.Clocks) {
	clockRows(w, "", c.By, c.Sources)
	alone(w, c.Scope)
}

// clockRows lists each node's offset from the clock of the node that answered, and its time source.
func clockRows(w io.Writer, indent, by string, sources []audit.Source) {
	table := newTable(w)
	defer table.Flush()
	for _, s := range sources {
		offset, source := "lost", s.Problem
		if c := s.Clock; c != nil {
			offset = fmt.Sprintf("%s %s (±%v)", audit.Lead(time.Duration(c.Offset).Round(time.Millisecond)), by, time.Duration(c.Error).Round(time.Millisecond))
			if s.Node == by {
				offset = "the reference"
			}
			if source = c.Source; c.Far() {
				source += "; too far off for its events to be in order"
			}
			if s.Problem != "" {
				source += "; its latest events may be missing: " + s.Problem
			}
		}
		fmt.Fprintf(table, "%s%s\t%s\t%s\n", indent, Line(s.Node), Line(offset), Line(source))
	}
}

// unheard names the nodes whose latest events an answer may lack.
func unheard(w io.Writer, sources []audit.Source) {
	for _, s := range sources {
		if s.Problem != "" {
			fmt.Fprintf(w, "The latest events of %s may be missing: %s.\n", Line(s.Node), Line(s.Problem))
		}
	}
}

// alone says so if an answer is from one node's events only.
func alone(w io.Writer, s audit.Scope) {
	if s.Alone != "" {
		fmt.Fprintf(w, "This is from the events of %s alone: %s.\n", Line(s.By), Line(s.Alone))
	}
}

// Explanation tells why a thing is as it is, and whether each proof holds in ca's domain.
func Explanation(w io.Writer, x audit.Explanation, ca *x509.Certificate) {
	p := PaletteFor(w)
	switch {
	case len(x.Causes) > 0:
	case x.Since.IsZero() && x.Alone == "" && len(x.Unheard) == 0:
		fmt.Fprintf(w, "Tendril did not do it: no task has changed %s.\n", Line(x.Sought))
	default:
		fmt.Fprintf(w, "Tendril did not do it, as far as the events at hand go: none has a task change %s.\n", Line(x.Sought))
	}
	for i, c := range x.Causes {
		if i > 0 {
			fmt.Fprintln(w)
		}
		e := c.Change
		verdict := "Tendril did not do it"
		switch {
		case c.UndoneBy != "":
			verdict = fmt.Sprintf("%s undid step %s of %s", c.UndoneBy, e.Step, e.Task)
		case c.Superseded:
			verdict = fmt.Sprintf("before that, step %s of %s", e.Step, e.Task)
		case c.Tendril:
			verdict = fmt.Sprintf("step %s of %s", e.Step, e.Task)
		}
		fmt.Fprintln(w, p.Bold(Line(fmt.Sprintf("%s on %s: %s", e.Object, e.Node, verdict))))
		field := func(name, value string) {
			if value != "" {
				fmt.Fprintf(w, "  %-11s %s\n", name, Line(value))
			}
		}
		field("change", e.Text)
		field("when", e.Time.Local().Format(time.DateTime))
		field("intent", c.Intent)
		field("part of", e.Root)
		field("asked by", c.Requester)
		field("planned by", c.Agent)
		field("understood", c.Understood)
		field("inference", c.Inference)
		if c.Confidence > 0 {
			field("confidence", fmt.Sprintf("%.2f", c.Confidence))
		}
		field("step is for", c.StepReason)
		field("call", string(c.Call))
		if field("approved by", strings.Join(c.Approvers, ", ")); c.Agent != "" && len(c.Approvers) == 0 {
			field("approved by", "nobody: policy let the agent act")
		}
		field("rule", c.Rule)
		field("proof", proof(c, ca))
	}
	if x.More {
		fmt.Fprintln(w, "\nThere are more: add \"on NODE\", or name the prefix.")
	}
	if !x.Since.IsZero() {
		fmt.Fprintf(w, "Events from before %s have expired.\n", x.Since.Local().Format(time.DateTime))
	}
	unheard(w, x.Unheard)
	alone(w, x.Scope)
}

func proof(c audit.Cause, ca *x509.Certificate) string {
	if c.Proof.Checkpoint == "" {
		return "none, since later events never reached the supervisor"
	}
	checkpoint, err := c.Proof.Verify(c.Change.Event, ca)
	if err != nil {
		return "FAILED"
	}
	return fmt.Sprintf("checked: event %d of the %d that %s has signed for", c.Change.Seq, checkpoint.Size, checkpoint.Node)
}
