package icon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/store"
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
		of, repairs := g.repairOf(a.Task)
		if !repairs {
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

// repairOf returns the task that t puts right, if it is one of this gate's repairs.
func (g *Gate) repairOf(t Task) (task string, ok bool) {
	task, ok = strings.CutPrefix(t.Context, repairContext)
	return task, ok && t.Origin == g.self && t.Requester.Name == pki.AgentOf(g.self).Name && len(t.Ancestors) == 0
}

// handBack gives what a repair has put back to the task that first set it, so
// that undoing that task meets no conflict.
func (g *Gate) handBack(ctx context.Context, p *planRecord) error {
	if _, ok := g.repairOf(p.Review.Task); !ok {
		return nil
	}
	return g.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM icon_objects AS o WHERE stamp IN (SELECT stamp FROM icon_steps WHERE digest = ? AND state = 'committed')
			AND after = (SELECT after FROM icon_objects WHERE object = o.object AND stamp < o.stamp ORDER BY stamp DESC LIMIT 1)`, p.Review.Digest)
		return err
	})
}

func waitsForPerson(task string) string { return "`tendril approve " + task + "` puts it back" }

func (g *Gate) repairPlan(objects []drifted) (Plan, error) {
	what := objects[0].change.Object
	if len(objects) > 1 {
		what += fmt.Sprintf(" and %d more", len(objects)-1)
	}
	plan := Plan{Risk: Low, Confidence: 1, Summary: fmt.Sprintf("put back %s on %s, as task %s left it", what, g.self, objects[0].entry.plan.Review.Task.ID)}
	for i, d := range objects {
		action, exact, err := g.tools[d.entry.diff.Action.Tool].restore(d.change)
		switch {
		case err != nil:
			return plan, err
		case !exact && i > 0 && objects[i-1].entry.stamp == d.entry.stamp:
			continue
		case !exact:
			action = d.entry.diff.Action
		}
		plan.Steps = append(plan.Steps, Step{ID: fmt.Sprint("restore-", i+1), Node: g.self, Action: action, Why: "someone has changed " + d.change.Object})
	}
	return plan, nil
}
