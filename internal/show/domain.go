package show

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/asa/overview"
)

// Agents lists the agent of each node and its skills.
func Agents(w io.Writer, agents []a2u.Agent) {
	table := newTable(w)
	defer table.Flush()
	cells(table, "NODE", "AGENT", "SKILLS")
	for _, a := range agents {
		var ids []string
		for _, s := range a.Capabilities.Skills {
			ids = append(ids, s.ID)
		}
		if a.Error != "" {
			cells(table, a.Node, "-", "no answer: "+a.Error)
		} else {
			cells(table, a.Node, a.Capabilities.AgentID, strings.Join(ids, ", "))
		}
	}
}

// Queue returns what lists tasks, with the time that each has left for a decision at a moment.
func Queue(now time.Time) func(io.Writer, []overview.Task) {
	return func(w io.Writer, tasks []overview.Task) {
		if len(tasks) == 0 {
			say(w, "Nothing waits for a person.")
			return
		}
		table := newTable(w)
		cells(table, "TASK", "NODE", "STATE", "RISK", "LEFT", "ABOUT")
		for _, t := range tasks {
			risk, left, about := "-", "-", t.Title
			switch t.State {
			case a2u.AwaitingConfirmation:
				risk, about = string(t.Confirmation.Risk), cmp.Or(t.Confirmation.Summary, about)
				left = max(0, t.Confirmation.Expires.Sub(now)).Round(time.Second).String()
			case a2u.AwaitingClarification:
				about = t.Summary
			default:
			}
			cells(table, t.ID, t.Node, string(t.State), risk, left, about)
		}
		table.Flush()
		say(w, "\nTo read one: tendril task show --node %s %s", tasks[0].Node, Line(tasks[0].ID))
	}
}

// Supervisors says which supervisor leads, and which stand by.
func Supervisors(w io.Writer, s cluster.Status) {
	for _, name := range s.Supervisors {
		switch {
		case name != s.Leader:
			say(w, "%s stands by", name)
		case s.Term == 0:
			say(w, "%s leads", name)
		case s.Silent:
			say(w, "%s led last, in term %d", name, s.Term)
		default:
			say(w, "%s leads, in term %d", name, s.Term)
		}
	}
}

// Credentials lists certificates, and whether each still stands.
func Credentials(w io.Writer, records []pki.Record) {
	table := newTable(w)
	defer table.Flush()
	cells(table, "NAME", "KIND", "ROLES", "TENANT", "SERIAL", "STATE")
	for _, r := range records {
		cells(table, r.Name, string(r.Kind), cmp.Or(strings.ReplaceAll(pki.List(r.Roles), " ", ""), "-"), cmp.Or(r.Tenant, "-"), r.Serial, recordState(r))
	}
}

func recordState(r pki.Record) string {
	state := "valid until " + r.Expires.Format(time.DateOnly)
	if !r.Revoked.IsZero() {
		state = "revoked " + r.Revoked.Format(time.DateOnly)
	} else if time.Now().After(r.Expires) {
		state = "expired " + r.Expires.Format(time.DateOnly)
	}
	if r.AllDuties != "" {
		state += fmt.Sprintf("; all duties, by %s: %s", r.IssuedBy, r.AllDuties)
	}
	return state
}
