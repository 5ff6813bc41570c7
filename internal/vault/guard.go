package vault

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/redact"
)

// A Tool is a tool whose device holds secrets.
type Tool interface {
	icon.Tool
	icon.Previewer
	icon.Committer
	icon.Pruner
	icon.Restorer
}

// Guard returns a tool that gives the inner one real secrets, and the gate none:
// its diffs hold references, and its reads and errors are redacted.
func (v *Vault) Guard(inner Tool) Tool { return guard{v, inner} }

type guard struct {
	vault *Vault
	inner Tool
}

func (g guard) Name() string { return g.inner.Name() }

func (g guard) Read(ctx context.Context, a icon.Action) (output jsontext.Value, err error) {
	err = g.withAction(ctx, a, func(a icon.Action) (err error) {
		output, err = g.inner.Read(ctx, a)
		return err
	})
	return redact.JSON(output), err
}

func (g guard) ReadPruned(ctx context.Context, a icon.Action, sight func(string) icon.Sight) (output jsontext.Value, err error) {
	err = g.withAction(ctx, a, func(a icon.Action) (err error) {
		output, err = g.inner.ReadPruned(ctx, a, sight)
		return err
	})
	return redact.JSON(output), err
}

// Restore needs no secret: the action holds the references that the change did.
func (g guard) Restore(c icon.Change) (icon.Action, error) { return g.inner.Restore(c) }

func (g guard) Check(ctx context.Context, a icon.Action) error {
	return g.withAction(ctx, a, func(a icon.Action) error { return g.inner.Check(ctx, a) })
}

func (g guard) Diff(ctx context.Context, a icon.Action) (icon.Diff, error) {
	diffs, err := g.Preview(ctx, []icon.Action{a})
	if err != nil {
		return icon.Diff{}, err
	}
	return diffs[0], nil
}

func (g guard) Preview(ctx context.Context, actions []icon.Action) (diffs []icon.Diff, err error) {
	known, opened := secrets{}, make([]icon.Action, len(actions))
	for i, a := range actions {
		if opened[i], err = g.open(ctx, a, known); err != nil {
			return nil, err
		}
	}
	if diffs, err = g.inner.Preview(ctx, opened); err != nil {
		return nil, known.scrub(err)
	}
	found := secrets{}
	swap := g.vault.into(found)
	inText := func(text string) string { return redact.Swap(text, swap) }
	inData := func(data jsontext.Value) jsontext.Value { return redact.SwapJSON(data, swap) }
	for i, d := range diffs {
		diffs[i] = rewrite(d, inText, inData)
	}
	return diffs, g.vault.keep(ctx, found)
}

func (g guard) Verify(ctx context.Context, d icon.Diff) (standings []icon.Standing, err error) {
	err = g.withDiff(ctx, d, func(ctx context.Context, d icon.Diff) (err error) {
		standings, err = g.inner.Verify(ctx, d)
		return err
	})
	return standings, err
}

func (g guard) Apply(ctx context.Context, d icon.Diff) error {
	return g.withDiff(ctx, d, g.inner.Apply)
}

func (g guard) Undo(ctx context.Context, d icon.Diff) error { return g.withDiff(ctx, d, g.inner.Undo) }

func (g guard) Commit(ctx context.Context, d icon.Diff) error {
	return g.withDiff(ctx, d, g.inner.Commit)
}

func (g guard) Retract(ctx context.Context, d icon.Diff) error {
	return g.withDiff(ctx, d, g.inner.Retract)
}

var errMisplaced = errors.New("a secret may stand only where it is known for one, such as in a leaf named password: anywhere else it could be read back")

// open returns an action with its real secrets, which it adds to known.
func (g guard) open(ctx context.Context, a icon.Action, known secrets) (icon.Action, error) {
	if !references().Match(a.Params) {
		return a, nil
	}
	if err := g.vault.lookUp(ctx, string(a.Params), known); err != nil {
		return a, err
	}
	masked := references().ReplaceAll(redact.JSON(a.Params), []byte(redact.Mask))
	if a.Params = known.revealJSON(a.Params); !sameJSON(redact.JSON(a.Params), masked) {
		return icon.Action{}, errMisplaced
	}
	return a, nil
}

func sameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}

func (g guard) withAction(ctx context.Context, a icon.Action, use func(icon.Action) error) error {
	known := secrets{}
	a, err := g.open(ctx, a, known)
	if err != nil {
		return err
	}
	return known.scrub(use(a))
}

func (g guard) withDiff(ctx context.Context, d icon.Diff, use func(context.Context, icon.Diff) error) (err error) {
	known := secrets{}
	learn := func(text string) {
		if err == nil {
			err = g.vault.lookUp(ctx, text, known)
		}
	}
	d = rewrite(d, func(text string) string {
		learn(text)
		return known.reveal(text)
	}, func(data jsontext.Value) jsontext.Value {
		learn(string(data))
		return known.revealJSON(data)
	})
	if err != nil {
		return err
	}
	return known.scrub(use(ctx, d))
}

// rewrite returns a copy of d whose texts and data have passed through the two functions.
func rewrite(d icon.Diff, text func(string) string, data func(jsontext.Value) jsontext.Value) icon.Diff {
	state := func(s *icon.State) *icon.State {
		if s == nil {
			return nil
		}
		return &icon.State{Text: text(s.Text), Data: data(s.Data)}
	}
	d.Action.Params, d.Changes = data(d.Action.Params), slices.Clone(d.Changes)
	for i, c := range d.Changes {
		d.Changes[i] = icon.Change{Object: text(c.Object), Before: state(c.Before), After: state(c.After)}
	}
	return d
}

func (s secrets) reveal(text string) string {
	return references().ReplaceAllStringFunc(text, func(reference string) string { return s[reference] })
}

// revealJSON relies on a reference standing only inside a string.
func (s secrets) revealJSON(value jsontext.Value) jsontext.Value {
	return references().ReplaceAllFunc(value, func(reference []byte) []byte {
		quoted, _ := jsontext.AppendQuote(nil, s[string(reference)]) // it mends invalid UTF-8
		return quoted[1 : len(quoted)-1]
	})
}

// scrub also takes out the secrets at hand, which a device may echo with no context.
func (s secrets) scrub(err error) error {
	if err == nil {
		return nil
	}
	text := redact.Text(err.Error())
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, redact.Mask)
	}
	if text == err.Error() {
		return err
	}
	return errors.New(text)
}
