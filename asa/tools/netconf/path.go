package netconf

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A path names one node, as an instance-identifier does in JSON (RFC 7951 §6.11).
type path []segment

type segment struct {
	module string
	name   xml.Name // its Space is set by resolve
	keys   []key
}

type key struct{ name, value string }

// Key returns the predicate that picks a list entry in a path, such as [name='eth0'].
func Key(name, value string) string {
	if strings.Contains(value, "'") {
		return "[" + name + `="` + value + `"]`
	}
	return "[" + name + "='" + value + "']"
}

func parsePath(text string) (p path, err error) {
	for rest, module := text, ""; rest != "" || len(p) == 0; {
		var s segment
		if s, rest, err = parseSegment(rest); err == nil && cmp.Or(s.module, module) == "" {
			err = errors.New("its first name has no module")
		}
		if err != nil {
			return nil, fmt.Errorf("the path %.200q is not like /ietf-interfaces:interfaces/interface[name='eth0']/description: %w", text, err)
		}
		if len(p) == maxDepth {
			return nil, fmt.Errorf("the path has over %d names", maxDepth)
		}
		s.module = cmp.Or(s.module, module)
		p, module = append(p, s), s.module
	}
	return p, nil
}

func parseSegment(text string) (s segment, rest string, err error) {
	rest, rooted := strings.CutPrefix(text, "/")
	s.name.Local, rest = cutName(rest)
	if s.name.Local != "" && strings.HasPrefix(rest, ":") {
		s.module = s.name.Local
		s.name.Local, rest = cutName(rest[1:])
	}
	if !rooted || s.name.Local == "" {
		return s, "", fmt.Errorf("expected /NAME at %.20q", text)
	}
	for strings.HasPrefix(rest, "[") {
		k, closed := key{}, false
		if k.name, rest = cutName(rest[1:]); strings.HasPrefix(rest, "='") || strings.HasPrefix(rest, `="`) {
			k.value, rest, _ = strings.Cut(rest[2:], rest[1:2])
			rest, closed = strings.CutPrefix(rest, "]")
		}
		if k.name == "" || k.value == "" || !closed {
			return s, "", fmt.Errorf("a key of %s is not [NAME='VALUE']", s.name.Local)
		}
		s.keys = append(s.keys, k)
	}
	return s, rest, nil
}

func cutName(text string) (name, rest string) {
	if text == "" || strings.ContainsRune("-.0123456789", rune(text[0])) {
		return "", text
	}
	rest = strings.TrimLeftFunc(text, isNameRune)
	return text[:len(text)-len(rest)], rest
}

func isNameRune(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '_' || r == '-' || r == '.'
}

// String spells the path in one way, whatever its quotes and repeated modules were.
func (p path) String() string {
	var b strings.Builder
	for i, s := range p {
		b.WriteString("/")
		if i == 0 || s.module != p[i-1].module {
			b.WriteString(s.module + ":")
		}
		b.WriteString(s.name.Local)
		for _, k := range s.keys {
			b.WriteString(Key(k.name, k.value))
		}
	}
	return b.String()
}

func (p path) last() segment { return p[len(p)-1] }

func (s segment) matches(e *element) bool {
	return e.name == s.name && !slices.ContainsFunc(s.keys, func(k key) bool { return e.child(k.name).text != k.value })
}

// keysOf returns the values that the segment's keys have in e.
func (s segment) keysOf(e *element) (values []string) {
	for _, k := range s.keys {
		values = append(values, e.child(k.name).text)
	}
	return values
}

// element returns the segment's node with nothing in it but its keys.
func (s segment) element() *element {
	e := &element{name: s.name}
	for _, k := range s.keys {
		e.children = append(e.children, &element{name: xml.Name{Space: s.name.Space, Local: k.name}, text: k.value})
	}
	return e
}

// walk returns root and then the nodes along p, as far as they exist.
func (p path) walk(root *element) ([]*element, error) {
	trail := []*element{root}
	for _, s := range p {
		siblings := trail[len(trail)-1].children
		i := slices.IndexFunc(siblings, s.matches)
		if i < 0 {
			break
		}
		if slices.ContainsFunc(siblings[i+1:], s.matches) {
			return nil, fmt.Errorf("%s names more than one %s: give all its keys", p, s.name.Local)
		}
		trail = append(trail, siblings[i])
	}
	return trail, nil
}

// find returns the node at p, or nil.
func (p path) find(root *element) (*element, error) {
	trail, err := p.walk(root)
	if len(trail) <= len(p) {
		return nil, err
	}
	return trail[len(p)], nil
}

// without returns root less the node at p, and less the ancestors that held nothing else.
func (p path) without(root *element) *element {
	rest := &element{name: root.name, text: root.text, prefixes: root.prefixes}
	for _, c := range root.children {
		if p[0].matches(c) {
			if len(p) == 1 {
				continue
			}
			if c = p[1:].without(c); len(c.children) == 0 {
				continue
			}
		}
		rest.children = append(rest.children, c)
	}
	return rest
}

// around puts the XML of the node at p inside its ancestors.
func (p path) around(inner string) string {
	for _, s := range slices.Backward(p[:len(p)-1]) {
		end := "</" + s.name.Local + ">"
		inner = strings.TrimSuffix(s.element().xml(""), end) + inner + end
	}
	return inner
}
