package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
)

// bannerTool is an [icon.Tool] for a device that is one file.
type bannerTool struct{ file string }

type setParams struct {
	Text string `json:"text"`
}

func (bannerTool) Name() string { return "banner" }

func (t bannerTool) Read(_ context.Context, a icon.Action) (jsontext.Value, error) {
	if a.Op != "get" {
		return nil, fmt.Errorf("the banner has no read %q; try get", a.Op)
	}
	now, err := t.load()
	if err != nil {
		return nil, err
	}
	return json.Marshal(now)
}

func (t bannerTool) Diff(_ context.Context, a icon.Action) (icon.Diff, error) {
	var params setParams
	if a.Op != "set" || json.Unmarshal(a.Params, &params) != nil {
		return icon.Diff{}, errors.New(`the banner's one change is set, with {"text": ...}`)
	}
	now, err := t.load()
	want := &icon.State{Text: params.Text}
	if err != nil || now.Equal(want) {
		return icon.Diff{}, err
	}
	return icon.Diff{Changes: []icon.Change{{Object: "banner", Before: now, After: want}}}, nil
}

func (t bannerTool) Apply(_ context.Context, d icon.Diff) error {
	for _, change := range d.Changes {
		if err := t.save(change.After); err != nil {
			return err
		}
	}
	return nil
}

func (t bannerTool) Verify(_ context.Context, d icon.Diff) (standings []icon.Standing, err error) {
	now, err := t.load()
	for _, change := range d.Changes {
		standings = append(standings, change.Standing(now))
	}
	return standings, err
}

func (t bannerTool) Undo(ctx context.Context, d icon.Diff) error { return t.Apply(ctx, d.Inverse()) }

func (bannerTool) Check(_ context.Context, a icon.Action) error {
	return fmt.Errorf("the banner has no check %q", a.Op)
}

// load returns nil if there is no banner.
func (t bannerTool) load() (*icon.State, error) {
	text, err := os.ReadFile(t.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &icon.State{Text: string(text)}, err
}

func (t bannerTool) save(s *icon.State) error {
	if s == nil {
		return os.Remove(t.file)
	}
	return os.WriteFile(t.file, []byte(s.Text), 0o644)
}
