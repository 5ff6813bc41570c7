package netconf

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

const (
	maxDepth    = 64
	maxPrefixes = 256 // in scope at once
	// maxElements bounds memory, since an element takes far more of it than of text.
	maxElements = 1_000_000
)

// An element is XML of any model. Attributes are metadata, and are not kept.
type element struct {
	name     xml.Name
	text     string
	prefixes map[string]string // those that text uses, as an identityref does
	children []*element
}

// parseXML reads one element. Names with no namespace get the given one.
func parseXML(data []byte, space string) (*element, error) {
	if bytes.Count(data, []byte("<"))-bytes.Count(data, []byte("</")) > maxElements {
		return nil, fmt.Errorf("the XML has over %d elements", maxElements)
	}
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.DefaultSpace = space
	var document element
	if err := document.read(decoder, nil, 0); err != nil {
		return nil, err
	}
	if len(document.children) != 1 {
		return nil, errors.New("the XML is not exactly one element")
	}
	return document.children[0], nil
}

func (e *element) read(decoder *xml.Decoder, scope map[string]string, depth int) error {
	if depth > maxDepth || len(scope) > maxPrefixes {
		return fmt.Errorf("the XML has over %d levels or %d prefixes", maxDepth, maxPrefixes)
	}
	var text []byte
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch token := token.(type) {
		case xml.StartElement:
			child := &element{name: token.Name}
			e.children = append(e.children, child)
			if err := child.read(decoder, declare(scope, token.Attr), depth+1); err != nil {
				return err
			}
		case xml.CharData:
			text = append(text, token...)
		case xml.EndElement:
			if len(e.children) == 0 && len(bytes.TrimSpace(text)) > 0 {
				e.text, e.prefixes = string(text), usedIn(string(text), scope)
			}
			return nil
		case xml.Directive:
			return errors.New("a document type declaration is not allowed") // RFC 6241 §3.2
		}
	}
}

func declare(outer map[string]string, attrs []xml.Attr) map[string]string {
	var scope map[string]string
	for _, a := range attrs {
		if a.Name.Space == "xmlns" {
			if scope == nil {
				scope = map[string]string{}
				maps.Copy(scope, outer)
			}
			scope[a.Name.Local] = a.Value
		}
	}
	if scope == nil {
		return outer
	}
	return scope
}

func usedIn(text string, scope map[string]string) (used map[string]string) {
	for piece := range strings.SplitAfterSeq(text, ":") {
		if _, prefix := cutPrefixName(piece); scope[prefix] != "" {
			if used == nil {
				used = map[string]string{}
			}
			used[prefix] = scope[prefix]
		}
	}
	return used
}

// cutPrefixName splits "/a/if:" into "/a/" and "if". Text with no final colon has no prefix.
func cutPrefixName(piece string) (before, prefix string) {
	name, ok := strings.CutSuffix(piece, ":")
	if !ok {
		return piece, ""
	}
	before = strings.TrimRightFunc(name, isNameRune)
	return before, name[len(before):]
}

// child returns the first child with that local name, or an empty element.
func (e *element) child(name string) *element {
	for _, c := range e.children {
		if c.name.Local == name {
			return c
		}
	}
	return &element{}
}

// xml returns e as a document, with attrs in its start tag.
func (e *element) xml(attrs string) string {
	var b strings.Builder
	e.write(&b, "", attrs)
	return b.String()
}

func (e *element) write(b *strings.Builder, outer, attrs string) {
	b.WriteString("<" + e.name.Local + attrs)
	if e.name.Space != outer {
		b.WriteString(attribute("xmlns", e.name.Space))
	}
	for _, prefix := range slices.Sorted(maps.Keys(e.prefixes)) {
		b.WriteString(attribute("xmlns:"+prefix, e.prefixes[prefix]))
	}
	b.WriteString(">" + escape(e.text))
	for _, c := range e.children {
		c.write(b, e.name.Space, "")
	}
	b.WriteString("</" + e.name.Local + ">")
}

// canonical returns a copy that is free of the choices a device has: the names
// of prefixes, and the order of all but the entries of one list.
func (e *element) canonical() *element {
	c := &element{name: e.name, text: e.text}
	if len(e.prefixes) > 0 {
		var b strings.Builder
		for piece := range strings.SplitAfterSeq(e.text, ":") {
			if before, prefix := cutPrefixName(piece); e.prefixes[prefix] != "" {
				piece = before + "{" + e.prefixes[prefix] + "}"
			}
			b.WriteString(piece)
		}
		c.text = b.String()
	}
	for _, child := range e.children {
		c.children = append(c.children, child.canonical())
	}
	slices.SortStableFunc(c.children, func(a, b *element) int {
		return cmp.Or(cmp.Compare(a.name.Local, b.name.Local), cmp.Compare(a.name.Space, b.name.Space))
	})
	return c
}

// line returns e on one line, which is the same for equal configuration.
func (e *element) line() string {
	var b strings.Builder
	e.canonical().write(&b, e.name.Space, "")
	return b.String()
}

// firstDifference names a node in which two canonical trees differ, or returns "".
func firstDifference(a, b *element) string {
	for i := range max(len(a.children), len(b.children)) {
		switch {
		case i >= len(a.children):
			return "/" + b.children[i].name.Local
		case i >= len(b.children):
			return "/" + a.children[i].name.Local
		}
		x, y := a.children[i], b.children[i]
		if x.name != y.name || x.text != y.text {
			return "/" + min(x.name.Local, y.name.Local)
		}
		if below := firstDifference(x, y); below != "" {
			return "/" + x.name.Local + below
		}
	}
	return ""
}

func attribute(name, value string) string { return " " + name + `="` + escape(value) + `"` }

func escape(text string) string {
	var b strings.Builder
	_ = xml.EscapeText(&b, []byte(text)) // a Builder cannot fail
	return b.String()
}
