package icon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
)

const (
	// repairContext, followed by a task's ID, is the context of that task's repairs.
	repairContext = "drift-"
	// askAgainAfter is how long drift rests after a repair was proposed in vain.
	askAgainAfter = time.Hour
	// maxRepairs bounds the repairs that one node has open.
	maxRepairs = 32
)

// A repair is a task that was opened to put back what someone has changed.
type repair struct {
	task    string
	opened  time.Time
	objects []drifted
}

// covers reports whether r was about all of some objects.
func (r repair) covers(objects []drifted) bool {
	had := map[string]bool{}
	for _, d := range r.objects {
		had[d.change.Object] = true
	}
	return !slices.ContainsFunc(objects, func(d drifted) bool { return !had[d.change.Object] })
}

// proposeRepairs has one confirmation open for each task whose objects someone
// has changed (ICON CTL-16), and withdraws those that are no longer needed. It
// returns the drift, with what was done about each.
func (g *Gate) proposeRepairs(changed map[string][]drifted) (left []Drift) {
	engine, own := g.engine.Load(), pki.AgentOf(g.self)
	open := map[string]string{} // by the task that is put right; they outlive a restart
	for _, a := range g.activities() {
		of, repairs := strings.CutPrefix(a.Task.Context, repairContext)
		if !repairs || a.Task.Requester.Name != own.Name || len(a.Task.Ancestors) > 0 {
			continue
		}
		if open[of] = a.Task.ID; changed[of] == nil && a.State == a2u.AwaitingConfirmation {
			(*engine).Stop(a.Task.ID, "nothing is left to put back")
		}
	}
	maps.DeleteFunc(g.repairs, func(of string, r repair) bool { return changed[of] == nil || time.Since(r.opened) > askAgainAfter })

	for of, objects := range changed {
		task := objects[0].entry.plan.Review.Task
		var reason string
		switch earlier, asked := g.repairs[of]; {
		case open[of] != "":
			if !asked {
				g.repairs[of] = repair{open[of], time.Now(), objects}
			}
			reason = waitsForPerson(open[of])
		case earlier.covers(objects):
			reason = "task " + earlier.task + " did not put it back"
		case engine == nil || len(open) >= maxRepairs || g.settings().ReportDriftOnly || g.orders.hold(task, true) != nil:
			reason = "a person must decide"
		default:
			plan, err := g.repairPlan(objects)
			if err == nil {
				open[of], err = (*engine).Repair(Task{Requester: own, Context: repairContext + of, Tenant: task.Tenant}, plan)
			}
			if reason = fmt.Sprint("no repair could be opened: ", err); err == nil {
				g.repairs[of], reason = repair{open[of], time.Now(), objects}, waitsForPerson(open[of])
			}
		}
		for _, d := range objects {
			left = append(left, d.report("someone has changed it, and "+reason))
		}
	}
	return left
}

func waitsForPerson(task string) string { return "`tendril approve " + task + "` puts it back" }

func (g *Gate) repairPlan(objects []drifted) (Plan, error) {
	what := objects[0].change.Object
	if len(objects) > 1 {
		what += fmt.Sprintf(" and %d more", len(objects)-1)
	}
	plan := Plan{Risk: Low, Confidence: 1, Summary: fmt.Sprintf("put back %s on %s, as task %s left it", what, g.self, objects[0].entry.plan.Review.Task.ID)}
	for i, d := range objects {
		action := d.entry.diff.Action
		if restorer, ok := g.tools[action.Tool].(Restorer); ok {
			var err error
			if action, err = restorer.Restore(d.change); err != nil {
				return plan, err
			}
		} else if i > 0 && objects[i-1].entry.stamp == d.entry.stamp {
			continue
		}
		plan.Steps = append(plan.Steps, Step{ID: fmt.Sprint("restore-", i+1), Node: g.self, Action: action, Why: "someone has changed " + d.change.Object})
	}
	return plan, nil
}
