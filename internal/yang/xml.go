package yang

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// ParseXML reads and checks the content of e, which a client sent, as that of
// s. The name of e itself is the caller's to check. Any error is an [*Error].
func (s *Schema) ParseXML(e *Element) (*Node, error) {
	n, err := s.fromXML(e)
	if err != nil {
		return nil, err
	}
	// Both encodings then pass the one set of checks.
	return s.ParseJSON(n.AppendContent(nil))
}

func (s *Schema) fromXML(e *Element) (*Node, *Error) {
	n := &Node{Schema: s}
	if s.Kind == Leaf || s.Kind == LeafList {
		if len(e.Elements) > 0 {
			return nil, errorf(InvalidValue, "is a leaf and holds no elements")
		}
		n.Value = s.canonical(e)
		return n, s.checkLeaf(n.Value)
	}
	if strings.TrimSpace(e.Text) != "" {
		return nil, errorf(InvalidValue, "holds elements, not text")
	}
	if s.Kind == Anydata {
		b, err := e.appendAny(nil, s.Module)
		n.Value = string(b)
		return n, err
	}
	for _, group := range e.groups() {
		module, _ := ModuleOf(group[0].Space)
		c := s.Child(module, group[0].Name)
		if c == nil || group[0].Space != Namespace(module) {
			return nil, s.unknown("{" + group[0].Space + "}" + group[0].Name)
		}
		if len(group) > 1 && !c.Repeats() {
			return nil, errorf(Malformed, "is repeated").under(c.Name)
		}
		for _, e := range group {
			child, err := c.fromXML(e)
			if err != nil {
				return nil, err.under(c.Name)
			}
			n.Nodes = append(n.Nodes, child)
		}
	}
	return n, nil
}

// canonical returns the text of a leaf as JSON would have it.
func (s *Schema) canonical(e *Element) string {
	text := strings.TrimSpace(e.Text)
	switch {
	case s.Type == String && s.Enum == nil:
		return e.Text
	case s.Type == Prefixed:
		return e.Resolve(text)
	case s.Type == Integer && len(text) > 1: // RFC 7950 §9.2.1 allows a sign and leading zeros
		text = strings.TrimPrefix(text, "+")
		for len(text) > 1 && text[0] == '0' {
			text = text[1:]
		}
	}
	return text
}

// Element returns the node as XML (RFC 7950 §7).
func (n *Node) Element() *Element {
	e := &Element{Space: Namespace(n.Module), Name: n.Name}
	switch {
	case n.Kind == Anydata && n.Value != "":
		e.Elements = Elements(jsontext.Value(n.Value), e.Space)
	case n.Type == Prefixed:
		var declared []string
		e.Text = mapPrefixes(n.Value, func(module string) string {
			if !slices.Contains(declared, module) {
				declared = append(declared, module)
				e.scope = &binding{module, Namespace(module), e.scope}
			}
			return module + ":"
		})
	default:
		e.Text = n.Value
	}
	for _, key := range n.Keys() { // keys come first: RFC 7950 §7.8.5
		if c := n.find(key); c != nil {
			e.Elements = append(e.Elements, c.Element())
		}
	}
	for _, c := range n.Nodes {
		if !c.Key || n.Kind != List {
			e.Elements = append(e.Elements, c.Element())
		}
	}
	return e
}
