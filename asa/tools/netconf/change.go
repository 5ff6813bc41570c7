package netconf

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
)

// An object is "netconf DEVICE PATH".
func object(device string, p path) string { return Name + " " + device + " " + p.String() }

func splitObject(object string) (device, path string) {
	device, path, _ = strings.Cut(strings.TrimPrefix(object, Name+" "), " ")
	return device, path
}

func (s *session) pathOf(c icon.Change) (path, error) {
	_, text := splitObject(c.Object)
	return s.resolve(text)
}

// saved is the Data of a state: all that it takes to put a node back.
type saved struct {
	XML string `json:"xml"`
	// Made counts the containers above a new node that are new with it.
	Made int `json:"made,omitzero"`
	// Next holds the keys of the entry that followed a deleted one.
	Next []string `json:"next,omitempty"`
}

func savedIn(s *icon.State) (v saved, err error) {
	err = json.Unmarshal(s.Data, &v)
	return v, err
}

// shown returns the state of a node without its Data, or nil for nil.
func shown(object string, e *element) *icon.State {
	if e == nil {
		return nil
	}
	return &icon.State{Text: strings.TrimPrefix(object, Name+" ") + " " + e.line()}
}

func state(object string, e *element, v saved) (*icon.State, error) {
	s := shown(object, e)
	if s == nil {
		return nil, nil
	}
	v.XML = e.xml("")
	var err error
	s.Data, err = json.Marshal(v)
	return s, err
}

func (s *session) standing(ctx context.Context, c icon.Change) (icon.Standing, error) {
	p, err := s.pathOf(c)
	if err != nil {
		return icon.Other, err
	}
	now, err := s.get(ctx, running, p)
	return c.Standing(shown(c.Object, now)), err
}

// diff takes every change to be disruptive, having no model to say what a node means.
func (s *session) diff(ctx context.Context, op string, in Params) (d icon.Diff, err error) {
	p, err := s.resolve(in.Path)
	var wanted *element
	if err == nil && op == OpSet {
		wanted, err = in.node(p)
	}
	if err != nil {
		return d, err
	}
	c, err := s.change(ctx, in.Device, p, wanted)
	if err == nil && !c.Before.Equal(c.After) {
		d.Changes, d.Impact.Disruptive = []icon.Change{c}, true
	}
	return d, err
}

// change compares running with the node that is wanted at p, nil to delete it.
func (s *session) change(ctx context.Context, device string, p path, wanted *element) (c icon.Change, err error) {
	data, err := s.read(ctx, running, p[:1])
	if err != nil {
		return c, err
	}
	trail, err := p.walk(data)
	if err != nil {
		return c, err
	}
	c.Object = object(device, p)
	if len(trail) > len(p) {
		if c.Before, err = state(c.Object, trail[len(p)], saved{Next: nextEntry(p, trail[len(p)-1])}); err != nil {
			return c, err
		}
	}
	c.After, err = state(c.Object, wanted, saved{Made: max(len(p)-len(trail), 0)})
	return c, err
}

// node returns what the parameters say is to be at p.
func (in Params) node(p path) (*element, error) {
	s := p.last()
	if (in.Value == nil) == (in.XML == "") {
		return nil, errors.New("give either a value, for a leaf, or xml")
	}
	text := in.XML
	if in.Value != nil {
		text = (&element{name: s.name, text: *in.Value}).xml("")
	}
	e, err := parseXML([]byte(text), s.name.Space)
	if err != nil {
		return nil, fmt.Errorf("xml: %w", err)
	}
	if !s.matches(e) {
		return nil, fmt.Errorf("the xml must be the <%s> that %s names, keys included", s.name.Local, p)
	}
	// Keys come first (RFC 7950 §7.8.5).
	rank := func(c *element) int {
		if i := slices.IndexFunc(s.keys, func(k key) bool { return k.name == c.name.Local }); i >= 0 {
			return i
		}
		return len(s.keys)
	}
	slices.SortStableFunc(e.children, func(a, b *element) int { return rank(a) - rank(b) })
	return e, nil
}
