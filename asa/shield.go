package asa

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
)

// shield turns a panic in an embedding program's tools into an error. Otherwise
// the task that caused it would end the node again at every start.
func shield(tools []icon.Tool, logger *slog.Logger) (all []icon.Tool) {
	for _, tool := range tools {
		switch tool.(type) {
		case icon.Previewer, icon.Committer, icon.Restorer, icon.Pruner:
			all = append(all, tool) // a wrapper would hide these from the gate
		default:
			all = append(all, shielded{tool, logger})
		}
	}
	return all
}

type shielded struct {
	icon.Tool
	logger *slog.Logger
}

// catch must be deferred itself, for recover to work.
func (t shielded) catch(err *error) {
	if p := recover(); p != nil {
		t.logger.Error("a tool panicked", "tool", t.Name(), "panic", redact.Text(fmt.Sprint(p)), "stack", string(debug.Stack()))
		*err = fmt.Errorf("the tool %s crashed: see the node's log", t.Name())
	}
}

func (t shielded) Read(ctx context.Context, a icon.Action) (_ jsontext.Value, err error) {
	defer t.catch(&err)
	return t.Tool.Read(ctx, a)
}

func (t shielded) Diff(ctx context.Context, a icon.Action) (_ icon.Diff, err error) {
	defer t.catch(&err)
	return t.Tool.Diff(ctx, a)
}

func (t shielded) Apply(ctx context.Context, d icon.Diff) (err error) {
	defer t.catch(&err)
	return t.Tool.Apply(ctx, d)
}

func (t shielded) Verify(ctx context.Context, d icon.Diff) (_ []icon.Standing, err error) {
	defer t.catch(&err)
	return t.Tool.Verify(ctx, d)
}

func (t shielded) Undo(ctx context.Context, d icon.Diff) (err error) {
	defer t.catch(&err)
	return t.Tool.Undo(ctx, d)
}

func (t shielded) Check(ctx context.Context, a icon.Action) (err error) {
	defer t.catch(&err)
	return t.Tool.Check(ctx, a)
}
