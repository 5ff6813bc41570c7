package show

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon/policy"
)

// Trial shows what each step of a plan would change, and the verdict on it.
func Trial(w io.Writer, trial policy.Trial) {
	for _, s := range trial.Steps {
		say(w, "Step %s %s", s.ID, describeRuling(s.Ruling))
		for _, line := range s.Diff {
			say(w, "    %s", line)
		}
	}
	say(w, "Blast radius: devices %d, links %d, services %d, customers %d", trial.Devices, trial.Links, len(trial.Services), len(trial.Customers))
	say(w, "The plan %s", describeRuling(trial.Ruling))
}

func describeRuling(r policy.Ruling) string {
	fate := "runs unattended"
	switch {
	case r.Denied:
		fate = "is refused"
	case r.Approvals == 1:
		fate = "waits for a person"
	case r.Approvals > 1:
		fate = fmt.Sprintf("waits for %d people", r.Approvals)
	}
	return fmt.Sprintf("%s (%s risk, rule %s): %s", fate, r.Risk, r.Rule, r.Reason)
}

// Publication says which nodes have a new version of the policy.
func Publication(w io.Writer, p policy.Publication) {
	applied := 0
	for _, d := range p.Nodes {
		if d.Applied {
			applied++
		} else {
			say(w, "  %s must catch up before it writes: %s", d.Node, d.Reason)
		}
	}
	say(w, "Policy version %d is in force on %d of %d nodes.", p.Version, applied, len(p.Nodes))
	for _, warning := range p.Warnings {
		say(w, "Warning: %s", warning)
	}
}

// PolicyStatus tells of the policy in force, apart from its document.
func PolicyStatus(w io.Writer, s policy.Status) {
	say(w, "Policy version %d, threat level %s.", s.Version, cmp.Or(s.Threat, "low"))
	if s.AppliedBy == "" {
		say(w, "No document has been applied: reads run, and every change waits for a person.")
	} else {
		say(w, "%s applied the document at %s.", s.AppliedBy, s.AppliedAt.Format(time.RFC3339))
	}
	if s.AppliedBy != "" && s.Document == "" {
		say(w, "Only the admin role may read it. Its rules: %s", cmp.Or(strings.Join(s.Rules, ", "), "none"))
	}
	if down := slices.Concat(s.NodesDown, s.LinksDown); len(down) > 0 {
		say(w, "Down: %s", strings.Join(down, ", "))
	}
	for _, l := range s.Lowered {
		say(w, "Agent %s is capped at %s by %s.", l.Agent, l.Authority, l.Reason)
	}
}
