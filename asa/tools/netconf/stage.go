package netconf

import (
	"context"
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/icon"
)

// stage edits the candidate, and makes sure that it then differs from running
// by the change alone. Anything more would be neither approved nor undone.
func (s *session) stage(ctx context.Context, c icon.Change) (changed bool, err error) {
	p, err := s.pathOf(c)
	if err != nil {
		return false, err
	}
	before, err := s.read(ctx, running, nil)
	if err != nil {
		return false, err
	}
	now, err := p.find(before)
	if err != nil {
		return false, err
	}
	switch c.Standing(shown(c.Object, now)) {
	case icon.AsAfter:
		return false, nil
	case icon.Other:
		return false, fmt.Errorf("someone else has changed %s", p)
	}
	if c.After == nil {
		err = s.remove(ctx, p, c.Before, before)
	} else {
		err = s.put(ctx, p, c)
	}
	if err != nil {
		return false, err
	}
	after, err := s.read(ctx, candidate, nil)
	if err != nil {
		return false, err
	}
	if now, err = p.find(after); err != nil {
		return false, err
	}
	if got := shown(c.Object, now); got == nil && c.After != nil {
		return false, fmt.Errorf("it would not store %s, which may be its default: delete the node instead", p)
	} else if !got.Equal(c.After) {
		return false, fmt.Errorf("it would store %.300s: write the value as the device does", now.line())
	}
	if other := firstDifference(p.without(before).canonical(), p.without(after).canonical()); other != "" {
		return false, fmt.Errorf("changing %s would also change %s: set a node that holds both", p, other)
	}
	return true, nil
}

func (s *session) edit(ctx context.Context, operation string, p path, e *element) error {
	config := p.around(e.xml(attribute("xmlns:xc_", baseNamespace) + attribute("xc_:operation", operation)))
	return s.do(ctx, "edit-config", "<target><candidate/></target><config>"+config+"</config>")
}

// remove deletes a node, and the containers that came with it unless they hold more by now.
func (s *session) remove(ctx context.Context, p path, was *icon.State, config *element) error {
	saved, err := savedIn(was)
	if err != nil {
		return err
	}
	trail, _ := p.walk(config) // stage has walked it
	for ; saved.Made > 0 && len(p) > 1 && len(trail[len(p)-1].children) == 1; saved.Made-- {
		p = p[:len(p)-1]
	}
	target := p.last().element()
	if node := trail[len(p)]; len(node.children) == 0 {
		target = node // some devices check the type even of a leaf that is to go
	}
	return s.edit(ctx, "delete", p, target)
}

func (s *session) put(ctx context.Context, p path, c icon.Change) error {
	saved, err := savedIn(c.After)
	if err != nil {
		return err
	}
	node, err := parseXML([]byte(saved.XML), "")
	if err != nil {
		return err
	}
	if err := s.edit(ctx, "replace", p, node); err != nil || len(saved.Next) == 0 || len(p) == 1 {
		return err
	}
	return s.reorder(ctx, p, saved.Next)
}

// reorder moves a restored list entry back before the one that followed it, if
// the device put it later. It replaces their parent, since netconfd 2.13 refuses
// the key of an insert (RFC 7950 §7.8.6).
func (s *session) reorder(ctx context.Context, p path, nextKeys []string) error {
	above := p[:len(p)-1]
	parent, err := s.get(ctx, candidate, above)
	if parent == nil {
		return err
	}
	entry := p.last()
	from := slices.IndexFunc(parent.children, entry.matches)
	to := slices.IndexFunc(parent.children, func(e *element) bool {
		return e.name == entry.name && slices.Equal(entry.keysOf(e), nextKeys)
	})
	if to < 0 || from < to {
		return nil
	}
	node := parent.children[from]
	parent.children = slices.Insert(slices.Delete(parent.children, from, from+1), to, node)
	return s.edit(ctx, "replace", above, parent)
}

// nextEntry returns the keys of the list entry that follows the one at p, if any does.
func nextEntry(p path, parent *element) []string {
	entry := p.last()
	for _, sibling := range parent.children[slices.IndexFunc(parent.children, entry.matches)+1:] {
		if sibling.name == entry.name {
			return entry.keysOf(sibling)
		}
	}
	return nil
}
