package show

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/internal/words"
)

// Verification tells how logs have stood up to their checkpoints.
func Verification(w io.Writer, v audit.Verification) {
	logReports(w, v.Logs, "have expired")
	alone(w, v.Scope)
}

// Bundle tells what a bundle that has verified holds.
func Bundle(w io.Writer, b audit.Bundle) {
	say(w, "The bundle is as %s exported it at %s.", b.By, b.Time.Local().Format(time.DateTime))
	if b.Pseudonymous {
		say(w, "It has pseudonyms and so no hashes: only %s vouches for its events.", b.By)
	} else {
		logReports(w, b.Logs, "are not in the bundle")
	}
	if len(b.Unheard) > 0 {
		say(w, "It may lack the latest events of %s.", Line(strings.Join(b.Unheard, ", ")))
	}
}

// Accepted tells what became of a node's earlier log.
func Accepted(w io.Writer, node string, a audit.Accepted) {
	say(w, "The log of %s is accepted as it is now.", node)
	if a.KeptAs != "" {
		say(w, "To read what it was: tendril audit export '%s'", Line(a.KeptAs))
	}
	for _, s := range a.Unheard {
		say(w, "%s may still hold an earlier checkpoint: %s.", Line(s.Node), Line(s.Problem))
	}
}

// logReports tells of each log. Absent says what became of its oldest events.
func logReports(w io.Writer, logs []audit.Report, absent string) {
	p := PaletteFor(w)
	for _, r := range logs {
		node := Line(r.Node)
		switch {
		case len(r.Problems) > 0:
			fmt.Fprintf(w, "%s: %s\n", node, p.Red("FAILED"))
		case r.Lost != "" && r.Checked+r.Expired == 0:
			fmt.Fprintf(w, "%s: %s, and no copy of its log is held\n", node, p.Yellow("not checked"))
		default:
			fmt.Fprintf(w, "%s: %s, %s", node, p.Green("intact"), words.Count(int(r.Checked), "event"))
			switch {
			case r.Holder == audit.InBundle && r.Newer == 0:
				fmt.Fprint(w, ", as their node signed them")
			case r.Holder != "":
				fmt.Fprintf(w, "; %d newer than the checkpoint that %s holds", r.Newer, Line(r.Holder))
			case r.Checked > 0:
				fmt.Fprint(w, "; no other node holds a checkpoint of them, so a rewrite would not show")
			}
			fmt.Fprintln(w)
		}
		for _, problem := range r.Problems {
			fmt.Fprintf(w, "  %s\n", Line(problem))
		}
		if r.Expired > 0 {
			fmt.Fprintf(w, "  the oldest %d %s\n", r.Expired, absent)
		}
		if r.Missed > 0 {
			fmt.Fprintf(w, "  %d expired on the node before they reached the supervisor\n", r.Missed)
		}
		if r.Lost != "" {
			fmt.Fprintf(w, "  the node is lost, so only the supervisor's copy was looked at: %s\n", Line(r.Lost))
		}
	}
}
