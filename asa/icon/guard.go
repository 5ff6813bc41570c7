package icon

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/redact"
)

// A guarded tool is the only way in which the gate calls a [Tool]. It stands in
// for the optional methods that the tool lacks, and turns a panic into an error.
// Otherwise the task that caused one would end the node again at every start.
type guarded struct {
	tool   Tool
	logger *slog.Logger
}

func (g *Gate) tool(name string) (guarded, error) {
	if tool, ok := g.tools[name]; ok {
		return tool, nil
	}
	return guarded{}, refuse(CodeInvalidPlan, "%s has no tool named %.40q", g.self, name)
}

// catch must be deferred itself, for recover to work.
func (t guarded) catch(err *error) {
	if p := recover(); p != nil {
		t.logger.Error("a tool panicked", "tool", t.tool.Name(), "panic", redact.Text(fmt.Sprint(p)), "stack", string(debug.Stack()))
		*err = fmt.Errorf("the tool %s crashed: see the node's log", t.tool.Name())
	}
}

// read prunes by sight unless that is nil.
func (t guarded) read(ctx context.Context, a Action, sight func(path string) Sight) (_ jsontext.Value, err error) {
	defer t.catch(&err)
	if sight != nil {
		return t.tool.(Pruner).ReadPruned(ctx, a, sight)
	}
	return t.tool.Read(ctx, a)
}

func (t guarded) check(ctx context.Context, a Action) (err error) {
	defer t.catch(&err)
	return t.tool.Check(ctx, a)
}

func (t guarded) diff(ctx context.Context, a Action) (d Diff, err error) {
	defer t.catch(&err)
	d, err = t.tool.Diff(ctx, a)
	d.Action = a
	return d, err
}

// preview returns a Diff for each action.
func (t guarded) preview(ctx context.Context, actions []Action) (diffs []Diff, err error) {
	defer t.catch(&err)
	if previewer, ok := t.tool.(Previewer); ok {
		if diffs, err = previewer.Preview(ctx, actions); err == nil && len(diffs) != len(actions) {
			err = fmt.Errorf("tool %s previewed %d of %d actions", t.tool.Name(), len(diffs), len(actions))
		}
		return diffs, err
	}
	diffs = make([]Diff, len(actions))
	for i := 0; i < len(actions) && err == nil; i++ {
		diffs[i], err = t.tool.Diff(ctx, actions[i])
	}
	return diffs, err
}

func (t guarded) apply(ctx context.Context, d Diff) (err error) {
	defer t.catch(&err)
	return t.tool.Apply(ctx, d)
}

// verify returns a Standing for each change.
func (t guarded) verify(ctx context.Context, changes []Change) (standings []Standing, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	defer t.catch(&err)
	if standings, err = t.tool.Verify(ctx, Diff{Changes: changes}); err == nil && len(standings) != len(changes) {
		err = fmt.Errorf("tool %s verified %d of %d changes", t.tool.Name(), len(standings), len(changes))
	}
	return standings, err
}

func (t guarded) undo(ctx context.Context, d Diff) (err error) {
	defer t.catch(&err)
	return t.tool.Undo(ctx, d)
}

func (t guarded) commit(ctx context.Context, d Diff) (err error) {
	defer t.catch(&err)
	if committer, ok := t.tool.(Committer); ok && len(d.Changes) > 0 {
		return committer.Commit(ctx, d)
	}
	return nil
}

func (t guarded) retract(ctx context.Context, d Diff) (err error) {
	defer t.catch(&err)
	if committer, ok := t.tool.(Committer); ok && len(d.Changes) > 0 {
		return committer.Retract(ctx, d)
	}
	return nil
}

// restore returns false if the tool is no [Restorer].
func (t guarded) restore(c Change) (a Action, ok bool, err error) {
	defer t.catch(&err)
	restorer, ok := t.tool.(Restorer)
	if ok {
		a, err = restorer.Restore(c)
	}
	return a, ok, err
}
