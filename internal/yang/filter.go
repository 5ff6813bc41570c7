package yang

import (
	"slices"
	"strings"
)

// A Filter selects nodes below a root, which is a nameless container.
type Filter interface {
	// Select returns a root that holds the selected nodes, their ancestors
	// and the keys of those.
	Select(root *Node) (*Node, error)

	// Matches reports whether an event, the root's one node, passes the filter.
	Matches(root *Node) (bool, error)

	// Reach says how much of a child of a top-level node the filter could
	// need, so that the rest is never read.
	Reach(top, child *Schema) Reach
}

// Reach is a part of a node's instances: all, or the list entries with these keys.
type Reach struct {
	All  bool
	Keys []string
}

// maxFilterElements bounds the work of applying a subtree filter.
const maxFilterElements = 500

// A selection is the set of nodes that a filter chose, each with all below it.
type selection map[*Node]bool

// prune returns what is selected in n, each selected node cut to depth levels
// if depth is not 0, or nil if nothing is.
func (chosen selection) prune(n *Node, depth int) *Node {
	if chosen[n] {
		return n.Cut(depth)
	}
	var kept []*Node
	found := false
	for _, c := range n.Nodes {
		if pruned := chosen.prune(c, depth); pruned != nil {
			kept, found = append(kept, pruned), true
		} else if c.Key && n.Kind == List {
			kept = append(kept, c)
		}
	}
	if !found {
		return nil
	}
	return n.With(kept...)
}

func (chosen selection) within(n *Node, depth int) *Node {
	if pruned := chosen.prune(n, depth); pruned != nil {
		return pruned
	}
	return n.Cut(1)
}

// Cut returns the node down to depth levels, itself being the first
// (RFC 8040 §4.8.2), or whole if depth is 0. A list entry keeps its keys.
func (n *Node) Cut(depth int) *Node {
	if depth == 0 || n.Kind == Leaf || n.Kind == LeafList || n.Kind == Anydata && depth > 1 {
		return n
	}
	cut := n.With()
	for _, c := range n.Nodes {
		if depth > 1 || c.Key && n.Kind == List {
			cut.Nodes = append(cut.Nodes, c.Cut(depth-1))
		}
	}
	return cut
}

// A Subtree is a subtree filter (RFC 6241 §6). It does not look inside anydata.
type Subtree []*Element

// NewSubtree returns the filter made of the elements.
func NewSubtree(elements []*Element) (Subtree, error) {
	if count(elements) > maxFilterElements {
		return nil, errorf(InvalidValue, "the filter has over %d elements", maxFilterElements)
	}
	return elements, nil
}

func count(elements []*Element) int {
	n := len(elements)
	for _, e := range elements {
		n += count(e.Elements)
	}
	return n
}

// Select implements [Filter].
func (f Subtree) Select(root *Node) (*Node, error) { return f.SelectTo(root, 0), nil }

// SelectTo is Select with each selected node cut to depth.
func (f Subtree) SelectTo(root *Node, depth int) *Node {
	chosen := selection{}
	if len(f) > 0 { // an empty filter selects nothing: §6.4.2
		f.mark(root, chosen)
	}
	return chosen.within(root, depth)
}

// Matches implements [Filter].
func (f Subtree) Matches(root *Node) (bool, error) { return len(f.SelectTo(root, 1).Nodes) > 0, nil }

// mark applies one set of sibling elements to the children of parent (§6.2.5).
func (f Subtree) mark(parent *Node, chosen selection) {
	onlyContent := true
	for _, e := range f {
		if !e.matchesContent() {
			onlyContent = false
		} else if !slices.ContainsFunc(parent.Nodes, e.hasContent) {
			return
		}
	}
	if onlyContent {
		chosen[parent] = true
		return
	}
	for _, e := range f {
		for _, n := range parent.Nodes {
			switch {
			case !e.names(n.Schema):
			case len(e.Elements) > 0:
				Subtree(e.Elements).mark(n, chosen)
			case !e.matchesContent() || e.hasContent(n):
				chosen[n] = true
			}
		}
	}
}

// names reports whether the element stands for s. With no namespace it stands
// for that name in any (§6.2.1); with an attribute, for nothing here (§6.2.2).
func (e *Element) names(s *Schema) bool {
	if e.Name != s.Name || len(e.Attrs) > 0 {
		return false
	}
	module, ok := e.module(s.Module)
	return ok && module == s.Module
}

func (e *Element) matchesContent() bool {
	return len(e.Elements) == 0 && strings.TrimSpace(e.Text) != ""
}

func (e *Element) hasContent(n *Node) bool {
	return e.names(n.Schema) && n.Value == strings.TrimSpace(n.canonical(e))
}

// Reach implements [Filter].
func (f Subtree) Reach(top, child *Schema) Reach {
	var r Reach
	for _, t := range f {
		if !t.names(top) {
			continue
		}
		r.All = r.All || len(t.Elements) == 0 || slices.ContainsFunc(t.Elements, (*Element).matchesContent)
		for _, e := range t.Elements {
			if !e.names(child) {
				continue
			}
			if key := e.pinnedKey(child); key == "" {
				r.All = true
			} else if !slices.Contains(r.Keys, key) {
				r.Keys = append(r.Keys, key)
			}
		}
	}
	return r
}

// pinnedKey returns the value that e demands of a list's only key, or "".
func (e *Element) pinnedKey(list *Schema) string {
	if keys := list.Keys(); len(keys) == 1 {
		if c := e.Child(keys[0].Name); c != nil && c.matchesContent() {
			return strings.TrimSpace(c.Text)
		}
	}
	return ""
}

// ParseFields reads RESTCONF's fields parameter (RFC 8040 §4.8.3) as a filter
// on the children of s.
func (s *Schema) ParseFields(text string) (Subtree, error) {
	elements, rest, err := s.fields(text)
	if err != nil {
		return nil, err
	}
	if rest != "" {
		return nil, errorf(InvalidValue, "unexpected %.20q", rest)
	}
	return NewSubtree(elements)
}

// fields reads paths joined by ";".
func (s *Schema) fields(text string) (elements []*Element, rest string, err *Error) {
	for more := true; more; text, more = strings.CutPrefix(rest, ";") {
		var e *Element
		if e, rest, err = s.field(text); err != nil {
			return nil, "", err
		}
		elements = append(elements, e)
	}
	return elements, rest, nil
}

// field reads "name", "name/field" or "name(fields)".
func (s *Schema) field(text string) (e *Element, rest string, err *Error) {
	end := strings.IndexAny(text+";", "/;()")
	c := s.Child(SplitName(text[:end], s.Module))
	if c == nil {
		return nil, "", s.unknown(text[:end])
	}
	e, rest = &Element{Space: Namespace(c.Module), Name: c.Name}, text[end:]
	switch {
	case strings.HasPrefix(rest, "/"):
		e.Elements = make([]*Element, 1)
		e.Elements[0], rest, err = c.field(rest[1:])
	case strings.HasPrefix(rest, "("):
		if e.Elements, rest, err = c.fields(rest[1:]); err == nil && !strings.HasPrefix(rest, ")") {
			err = errorf(InvalidValue, "the bracket after %s is not closed", c.Name)
		}
		rest = strings.TrimPrefix(rest, ")")
	default:
		return e, rest, nil
	}
	for _, key := range c.Keys() { // so that an entry without the field is still listed
		e.Elements = append(e.Elements, &Element{Name: key.Name})
	}
	return e, rest, err
}
