package icon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/internal/store"
)

// A Reversal says what became of one step that was to be undone.
type Reversal struct {
	Task string `json:"task-id"`
	Step string `json:"step-id"`
	// Undone holds the changes that were made to take the step back.
	Undone []Change `json:"change,omitempty"`
	// Left holds the objects that stay as they are.
	Left []Leftover `json:"left,omitempty"`
}

// A Leftover is an object that an undo did not restore.
type Leftover struct {
	Object string `json:"object"`
	Reason string `json:"reason"`
}

// A reversal is one request to take steps back. Leases, failed plans and
// people all undo by this one path.
type reversal struct {
	as      entryState
	by, why string
	// passes says which locks do not stand in the way. If nil, none does.
	passes func(entry, lock.Lock) bool
	// barred is asked just before each write. If nil, nothing bars it.
	barred func(entry) error
	// lifelines are the steps that stay, because the node is reached through them.
	lifelines map[stamp]bool
	// evenUnrecorded lets the reversal go on when the journal cannot be written.
	evenUnrecorded bool
}

// maxBatch bounds the steps that share one look at the device and one commit.
const maxBatch = 128

// reverse takes back entries, which are newest first. It needs the turn.
func (g *Gate) reverse(ctx context.Context, entries []entry, r reversal) (all []Reversal, err error) {
	for len(entries) > 0 && err == nil {
		n := independent(entries[:min(len(entries), maxBatch)])
		var done []Reversal
		done, err = g.reverseBatch(ctx, entries[:n], r)
		all, entries = append(all, done...), entries[n:]
	}
	return all, err
}

// independent returns how many leading entries use one tool and share no object.
func independent(entries []entry) int {
	seen := map[string]bool{}
	for i, e := range entries {
		if e.diff.Action.Tool != entries[0].diff.Action.Tool || slices.ContainsFunc(e.diff.Changes, func(c Change) bool { return seen[c.Object] }) {
			return i
		}
		for _, c := range e.diff.Changes {
			seen[c.Object] = true
		}
	}
	return len(entries)
}

// undoing is the work on one entry of a batch.
type undoing struct {
	entry
	Reversal
	todo    []Change // still stand as the step left them
	settled []Change // are back as before, by our write or someone else's
	failure error    // the tool's
}

func (u *undoing) leave(c Change, format string, args ...any) {
	u.Left = append(u.Left, Leftover{c.Object, fmt.Sprintf(format, args...)})
}

func (g *Gate) reverseBatch(ctx context.Context, entries []entry, r reversal) ([]Reversal, error) {
	ctx, cancel := context.WithTimeout(ctx, g.toolTimeout())
	defer cancel()
	tool, err := g.tool(entries[0].diff.Action.Tool)
	if err != nil {
		return nil, err
	}
	batch, err := g.survey(ctx, tool, entries, r)
	if err != nil {
		return nil, err
	}
	// From here on the steps are no longer intended, and a crash finishes the work.
	err = g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, u := range batch {
			err = errors.Join(err, g.journal.update(tx, u.entry))
		}
		return err
	})
	if err != nil && !r.evenUnrecorded {
		return nil, err
	}
	var barred error
	for _, u := range batch {
		if barred == nil {
			barred = g.undo(ctx, tool, u, r)
		}
	}
	results, err := g.finish(context.WithoutCancel(ctx), tool, batch, r)
	return results, errors.Join(barred, err)
}

// survey sorts each change that has not been undone by what can be done about it.
func (g *Gate) survey(ctx context.Context, tool guarded, entries []entry, r reversal) ([]*undoing, error) {
	var changes []Change
	for _, e := range entries {
		changes = append(changes, e.diff.Changes...)
	}
	standings, err := tool.verify(ctx, changes)
	if err != nil {
		return nil, err
	}
	batch := make([]*undoing, len(entries))
	for i, e := range entries {
		u := &undoing{entry: e, Reversal: Reversal{Task: e.plan.Review.Task.ID, Step: e.step}}
		u.reversing, batch[i] = true, u
		if u.state != reverted { // a plan that resumes must learn that it had failed
			u.state = r.as
		}
		owners, err := g.journal.owners(ctx, e.stamp)
		if err != nil {
			return nil, err
		}
		for j, c := range e.diff.Changes {
			if latest, stands := owners[c.Object]; stands {
				g.triage(ctx, u, c, standings[j], latest, r)
			}
		}
		standings = standings[len(e.diff.Changes):]
	}
	return batch, nil
}

// triage undoes an object only if it is still as the step left it, and no later
// step has claimed it.
func (g *Gate) triage(ctx context.Context, u *undoing, c Change, s Standing, latest stamp, r reversal) {
	var locked *lock.Lock
	if r.passes != nil {
		locked = g.lockedAgainst(c.Object, func(l lock.Lock) bool { return r.passes(u.entry, l) })
	}
	switch {
	case s == AsBefore:
		u.settled = append(u.settled, c)
	case latest != u.stamp:
		who := "a later step"
		if o, _ := g.journal.owner(ctx, c.Object); o != nil { // only the wording depends on it
			who = "task " + o.plan.Review.Task.ID
		}
		u.leave(c, "conflict: %s has changed it since", who)
	case s == Other:
		u.leave(c, "conflict: someone else has changed it since")
	case u.diff.Impact.Irreversible:
		u.leave(c, "the step cannot be reversed")
	case r.lifelines[u.stamp]:
		u.leave(c, "undoing it would cut %s off: restore another path first, or give the order on %[1]s itself", g.self)
	case locked != nil:
		u.leave(c, "locked: %s", locked)
	default:
		u.todo = append(u.todo, c)
	}
}

// undo writes one step's inverse. Its error is an order that bars the rest; what
// the device refuses is left over.
func (g *Gate) undo(ctx context.Context, tool guarded, u *undoing, r reversal) error {
	if len(u.todo) == 0 {
		return nil
	}
	d := u.diff
	d.Changes = u.todo
	return g.device.do(ctx, func() error {
		if r.barred != nil {
			if err := r.barred(u.entry); err != nil {
				return err
			}
		}
		u.failure = tool.undo(ctx, d)
		return nil
	})
}

// finish believes the device, not the tool, about what was undone, and records it.
func (g *Gate) finish(ctx context.Context, tool guarded, batch []*undoing, r reversal) ([]Reversal, error) {
	var tried []Change
	for _, u := range batch {
		tried = append(tried, u.todo...)
	}
	standings, err := tool.verify(ctx, tried)
	if err != nil {
		return nil, err
	}
	var results []Reversal
	for _, u := range batch {
		u.conclude(standings)
		// An uncommitted step keeps its lease until nothing but a conflict is left.
		u.reversing = g.leases.has(u.stamp) && len(u.Left) > 0 && (u.failure != nil || r.passes != nil)
		standings = standings[len(u.todo):]
		if u.committed {
			err = errors.Join(err, tool.retract(ctx, Diff{Action: u.diff.Action, Changes: u.settled}))
		}
		if len(u.Undone)+len(u.Left) > 0 {
			results = append(results, u.Reversal)
		}
	}
	err = errors.Join(err, g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, u := range batch {
			err = errors.Join(err, g.recordReversal(tx, u, r))
		}
		return err
	}))
	for _, u := range batch {
		if err == nil && !u.reversing {
			g.leases.end(u.stamp)
		}
	}
	return results, err
}

func (u *undoing) conclude(standings []Standing) {
	for i, c := range u.todo {
		switch {
		case standings[i] == AsBefore:
			u.settled = append(u.settled, c)
			u.Undone = append(u.Undone, Change{Object: c.Object, Before: c.After, After: c.Before}.shown())
		case u.failure != nil:
			u.leave(c, "the device refused: %v", u.failure)
		default:
			u.leave(c, "it was not restored")
		}
	}
}

func (g *Gate) recordReversal(tx *store.Tx, u *undoing, r reversal) error {
	err := g.journal.update(tx, u.entry)
	for _, c := range u.settled {
		_, failed := tx.Exec(`DELETE FROM icon_objects WHERE object = ? AND stamp = ?`, c.Object, u.stamp)
		err = errors.Join(err, failed)
	}
	e := u.event(KindStepUndone)
	e.Actor = r.by
	if len(u.settled)+len(u.Left) > 0 {
		err = errors.Join(err, g.config.Log.Append(tx, e, struct {
			Reason string     `json:"reason,omitzero"`
			Left   []Leftover `json:"left,omitempty"`
		}{r.why, u.Left}))
	}
	for _, c := range u.Undone {
		e.Kind, e.Object = KindChanged, c.Object
		err = errors.Join(err, g.config.Log.Append(tx, e, c))
	}
	return err
}

// revert takes back steps of a plan that failed or was cancelled, at the word
// of its coordinator. Once the plan has ended, only an order can.
func (g *Gate) revert(ctx context.Context, from string, r revertRequest) (out reversals, err error) {
	err = g.turn.do(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		plan, err := g.journal.plan(ctx, r.Digest)
		if plan == nil {
			return err
		}
		task := plan.Review.Task
		barred := func(entry) error { return cmp.Or(g.orders.killed(task), g.orders.above(r.Rank, task)) }
		if err := cmp.Or(g.unshelveFor(ctx, task), barred(entry{})); err != nil {
			return err
		}
		if !g.runs(from, task) {
			return g.notRunBy(from, task)
		}
		if !plan.ended.IsZero() {
			return refuse(CodeDenied, "the plan has ended on %s", g.self)
		}
		delete(g.grants, r.Digest) // a step still on its way must not land after this
		entries, err := g.journal.entries(ctx, `digest = ?`, r.Digest)
		if err != nil {
			return err
		}
		if entries = slices.DeleteFunc(entries, func(e entry) bool { return !slices.Contains(r.Steps, e.step) }); len(entries) == 0 {
			return nil
		}
		var lost *lock.LostError
		if g.withLocks(func(t *lock.Table) { lost = t.Lost(r.Digest) }); lost != nil && lost.Expired {
			return g.lockError(lost) // a holder that outlived its lock writes nothing, not even an undo
		}
		out.Steps, err = g.reverse(ctx, entries, reversal{
			as: reverted, by: task.Agent.Name, why: "its plan did not complete",
			passes: func(_ entry, l lock.Lock) bool { return l.ID == r.Digest || plan.approvedBy(l) },
			barred: barred,
		})
		return err
	})
	return out, err
}

// approvedBy reports whether a lock was taken by hand by one of the plan's approvers.
func (p *planRecord) approvedBy(l lock.Lock) bool {
	return l.Task == "" && slices.Contains(names(p.Approvers), l.Owner)
}
