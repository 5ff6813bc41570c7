package icon

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// Drift is an object that is no longer as the task that set it left it.
type Drift struct {
	Object string `json:"object" yang:"key"`
	Task   string `json:"task-id"`
	// Intended is the object as the task left it.
	Intended string `json:"intended"`
	// Reason says why it has not been put back.
	Reason string `json:"reason"`
}

// Disown stops the gate from putting objects back, once a person has accepted
// that they are gone or changed.
func (g *Gate) Disown(ctx context.Context, objects ...string) error {
	return g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, object := range objects {
			_, failed := tx.Exec(`UPDATE icon_objects SET intended = 0 WHERE object = ?`, object)
			err = errors.Join(err, failed)
		}
		return err
	})
}

// keepIntent compares what tasks have set with the device (ICON CTL-16). It reads
// and does not listen, since a kernel drops routes without a word.
func (g *Gate) keepIntent(ctx context.Context) {
	trimmed := time.Now()
	for wait.For(ctx, g.settings().ReconcileEvery) == nil {
		err := g.reconcile(ctx)
		if time.Since(trimmed) > time.Hour {
			trimmed = time.Now()
			err = errors.Join(err, g.journal.trim(ctx, trimmed))
		}
		if err != nil && ctx.Err() == nil {
			g.config.Logger.Error("cannot reconcile", "error", err)
		}
	}
}

// drifted is an intended object that does not stand, or may not.
type drifted struct {
	entry    entry
	change   Change
	vanished bool
	unread   error // why it could not be looked at
}

func (g *Gate) reconcile(ctx context.Context) error {
	found, err := g.findDrift(ctx)
	if err != nil {
		return err
	}
	reported := map[string]bool{}
	if before := g.drift.Load(); before != nil {
		for _, d := range *before {
			reported[d.Object] = true
		}
	}
	var left []Drift
	changed, unshelved := map[string][]drifted{}, map[string]bool{} // by task
	for _, d := range found {
		if !reported[d.change.Object] && d.unread == nil {
			if err := g.config.Log.Record(ctx, d.event(KindDrifted), d.change.shown()); err != nil {
				return err
			}
		}
		if task := d.entry.plan.Review.Task; !unshelved[task.ID] { // nothing is put back for one that was killed
			if err := g.unshelveFor(ctx, task); err != nil {
				return err
			}
			unshelved[task.ID] = true
		}
		if task := d.entry.plan.Review.Task.ID; d.unread == nil && !d.vanished {
			changed[task] = append(changed[task], d)
		} else if err := g.restore(ctx, d); err != nil {
			left = append(left, d.report(err.Error()))
		}
	}
	left = append(left, g.proposeRepairs(changed)...)
	slices.SortFunc(left, func(a, b Drift) int { return cmp.Compare(a.Object, b.Object) })
	g.drift.Store(&left)
	return nil
}

func (d drifted) report(reason string) Drift {
	return Drift{Object: d.change.Object, Task: d.entry.plan.Review.Task.ID, Intended: d.change.After.Text, Reason: reason}
}

func (d drifted) event(kind eventlog.Kind) eventlog.Event {
	e := d.entry.event(kind)
	e.Object = d.change.Object
	return e
}

// intendedObjects returns, by step, the objects that a committed step created
// or altered, and that no later step has changed.
func (j journal) intendedObjects(ctx context.Context, where string, args ...any) (map[stamp][]string, error) {
	objects := map[stamp][]string{}
	_, err := selectAll(ctx, j.db, func(row *sql.Rows) (object string, err error) {
		var s stamp
		err = row.Scan(&s, &object)
		objects[s] = append(objects[s], object)
		return object, err
	}, `SELECT stamp, object FROM icon_objects o JOIN icon_steps USING (stamp) WHERE intended AND state = 'committed' AND `+newest+where, args...)
	return objects, err
}

// findDrift does not take the turn, so what it finds is checked again before any write.
func (g *Gate) findDrift(ctx context.Context) (found []drifted, err error) {
	objects, err := g.journal.intendedObjects(ctx, ``)
	if len(objects) == 0 {
		return nil, err
	}
	entries, err := g.journal.entries(ctx, `state = 'committed' AND stamp IN (SELECT stamp FROM icon_objects WHERE intended)`)
	if err != nil {
		return nil, err
	}
	for name, tool := range g.tools {
		var (
			candidates []drifted
			changes    []Change
		)
		for _, e := range slices.Backward(entries) {
			for _, c := range e.diff.Changes {
				if e.diff.Action.Tool == name && slices.Contains(objects[e.stamp], c.Object) {
					candidates, changes = append(candidates, drifted{entry: e, change: c}), append(changes, c)
				}
			}
		}
		// A device that cannot be read is reported, and holds up no other tool.
		standings, unread := tool.verify(ctx, changes)
		for i, d := range candidates {
			if d.unread = unread; unread != nil || standings[i] != AsAfter {
				d.vanished = unread == nil && standings[i] == AsBefore && d.change.Before == nil
				found = append(found, d)
			}
		}
	}
	// A step may have changed an object while it was being read.
	objects, err = g.journal.intendedObjects(ctx, ``)
	return slices.DeleteFunc(found, func(d drifted) bool { return !slices.Contains(objects[d.entry.stamp], d.change.Object) }), err
}

// restore repeats the approved action that created an object, if that would only
// put back what has vanished. Its inverse is in the journal already.
func (g *Gate) restore(ctx context.Context, d drifted) error {
	switch {
	case d.unread != nil:
		return fmt.Errorf("it cannot be read: %w", d.unread)
	case g.settings().ReportDriftOnly:
		return errors.New("it has vanished, and policy says only to report that")
	}
	g.hearNews(ctx, false)
	return g.turn.do(ctx, func() error {
		e := d.entry
		diff, err := g.restoration(ctx, e)
		if err != nil || len(diff.Changes) == 0 {
			return err
		}
		task, c := e.plan.Review.Task, consent{approvers: e.plan.Approvers}
		step := shown(Step{ID: e.step, Node: g.self, Action: diff.Action}, diff)
		v := g.rate(Question{Review: &e.plan.Review, Acting: true, Approvers: c.approvers}, &step)
		if err := cmp.Or(g.contact.permits(g.settings(), c.byPerson(), false), v.refusal(BeforeWrite), c.satisfies(v, task, g.self)); err != nil {
			return err
		}
		if limit, wait := g.budget.Spend(v.Limits, time.Now()); wait > 0 {
			return holdBack{limit, wait}.refusal()
		}
		if err := g.write(context.WithoutCancel(ctx), task, diff); err != nil {
			return err
		}
		e.diff = diff
		return errors.Join(g.tellCommitted(context.WithoutCancel(ctx), e), g.config.Log.Record(context.WithoutCancel(ctx), d.event(KindRestored), d.change.shown()))
	})
}

// restoration returns what a step's action would change now, or an error if that
// is more than the step's own vanished objects.
func (g *Gate) restoration(ctx context.Context, e entry) (Diff, error) {
	objects, err := g.journal.intendedObjects(ctx, ` AND stamp = ?`, e.stamp)
	if len(objects) == 0 {
		return Diff{}, err
	}
	diff, err := g.tools[e.diff.Action.Tool].diff(ctx, e.diff.Action)
	created := byObject(e.diff.Changes)
	for _, c := range diff.Changes {
		if c.Before != nil || !slices.Contains(objects[e.stamp], c.Object) || !c.After.Equal(created[c.Object].After) {
			return diff, fmt.Errorf("putting it back would also change %s, so a person must decide", c.Object)
		}
		if l := g.lockedAgainst(c.Object, nil); l != nil {
			return diff, fmt.Errorf("it is locked: %s", l)
		}
	}
	return diff, err
}
