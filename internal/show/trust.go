package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/asa/icon/trust"
)

// Trust shows each agent's score and authority, and any drift and evidence.
func Trust(w io.Writer, report trust.Report) {
	if len(report.Agents) == 0 {
		say(w, "No agent has ended a task yet.")
		return
	}
	table := newTable(w)
	defer table.Flush()
	cells(table, "AGENT", "SCORE", "NEEDS", "AUTHORITY", "SUCCEEDED", "FAILED", "DRIFT")
	for _, a := range report.Agents {
		authority, drift := string(a.Authority), []string{}
		if a.Authority != a.Ceiling {
			authority += ", down from " + string(a.Ceiling)
		}
		for _, d := range a.Drift {
			drift = append(drift, string(d.Measure))
		}
		cells(table, a.Name, fmt.Sprint(a.Score), fmt.Sprint(a.MinTrust), authority, fmt.Sprint(a.Succeeded), fmt.Sprint(a.Failed), cmp.Or(strings.Join(drift, ", "), "-"))
	}
	for _, a := range report.Agents {
		for _, d := range a.Drift {
			fmt.Fprintf(table, "\n%s has drifted since %s: %s.\n", Line(a.Name), d.Since.Local().Format(time.DateTime), Line(d.Detail))
		}
		if len(a.Evidence) > 0 {
			fmt.Fprintln(table)
			cells(table, "TIME", "TASK", "OUTCOME", "SCORE", "EVIDENCE")
		}
		for _, v := range a.Evidence {
			cells(table, v.Time.Local().Format(time.DateTime), v.Task, string(v.Outcome), fmt.Sprintf("%d to %d", v.Before, v.Score), v.Evidence)
		}
	}
}

// FeedbackList lists feedback, and what of it is in force.
func FeedbackList(w io.Writer, list trust.FeedbackList) {
	table := newTable(w)
	defer table.Flush()
	cells(table, "ID", "TASK", "AGENT", "BY", "IN FORCE", "MARKS")
	for _, f := range list.Feedback {
		cells(table, f.ID, f.Task, f.Agent, f.By, sections(f.InForce), marks(f.Ratings))
	}
}

// Feedback shows a feedback, the changes that it suggests, and their versions.
func Feedback(w io.Writer, f trust.Feedback) {
	say(w, "%s by %s on %s of %s: %s", f.ID, f.By, strings.TrimSpace(f.Task+" "+f.Step), f.Agent, marks(f.Ratings))
	for _, l := range f.Lessons {
		state := "suggested"
		if slices.Contains(f.InForce, l.Section) {
			state = "in force"
		}
		say(w, "\n%s (%s): %s\n    %s", l.Section, state, l.Meaning, strings.ReplaceAll(strings.TrimSpace(l.Item), "\n", "\n    "))
	}
	fmt.Fprintln(w)
	for _, v := range f.Versions {
		verb := "accepted"
		if v.Withdrawn {
			verb = "withdrew"
		}
		say(w, "%s  policy version %d: %s %s %s", v.Time.Local().Format(time.DateTime), v.Policy, v.By, verb, sections(v.Sections))
	}
	if len(f.Lessons) == 0 {
		say(w, "It suggests no change. A rule needs a --step whose plan or tool was wrong, and guidance a --comment.")
	} else if len(f.InForce) < len(f.Lessons) {
		say(w, "To put what is suggested in force: tendril feedback accept %s", f.ID)
	}
}

func marks(ratings []trust.Rating) string {
	var words []string
	for _, r := range ratings {
		words = append(words, fmt.Sprint(r.Dimension, " ", r.Mark))
	}
	return strings.Join(words, ", ")
}

func sections(list []policy.Section) string {
	var words []string
	for _, s := range list {
		words = append(words, string(s))
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}
