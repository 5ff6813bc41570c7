package yang

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"
)

// Namespaces follow from module names by the conventions of their authors
// (RFC 8407 §4.9 for the IETF), so that anydata can name a module not held here.
const (
	ietfNamespaces    = "urn:ietf:params:xml:ns:yang:"
	tendrilNamespaces = "urn:tendril:yang:"
	otherNamespaces   = "urn:tendril:yang-module:"
)

// Namespace returns the XML namespace of a module.
func Namespace(module string) string {
	switch author, _, _ := strings.Cut(module, "-"); author {
	case "ietf", "iana":
		return ietfNamespaces + module
	case "tendril":
		return tendrilNamespaces + module
	}
	return otherNamespaces + module
}

// ModuleOf is the inverse of [Namespace].
func ModuleOf(namespace string) (string, bool) {
	module := namespace[strings.LastIndexByte(namespace, ':')+1:]
	return module, isIdentifier(module) && Namespace(module) == namespace
}

// An Element is XML that no schema has been applied to.
type Element struct {
	Space, Name string
	Attrs       []Attr // without the namespace declarations
	Text        string
	Elements    []*Element

	scope *binding
}

// An Attr is an attribute of an element.
type Attr struct{ Space, Name, Value string }

// A binding is a namespace prefix and, through outer, the others in scope.
type binding struct {
	prefix, space string
	outer         *binding
}

// maxBindings keeps the search for a prefix short.
const maxBindings = 256

// Attr returns the value of the attribute with that local name.
func (e *Element) Attr(name string) (string, bool) {
	for _, a := range e.Attrs {
		if a.Name == name {
			return a.Value, true
		}
	}
	return "", false
}

// Child returns the first child with that local name, or nil.
func (e *Element) Child(name string) *Element {
	for _, c := range e.Elements {
		if c.Name == name {
			return c
		}
	}
	return nil
}

// module returns the element's module. One with no namespace inherits it.
func (e *Element) module(inherited string) (string, bool) {
	if e.Space == "" {
		return inherited, true
	}
	return ModuleOf(e.Space)
}

// groups returns the children by name, in order of first appearance.
func (e *Element) groups() [][]*Element {
	var groups [][]*Element
	index := map[xml.Name]int{}
	for _, c := range e.Elements {
		name := xml.Name{Space: c.Space, Local: c.Name}
		if _, ok := index[name]; !ok {
			index[name] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[name]] = append(groups[index[name]], c)
	}
	return groups
}

// ReadXML reads the document that a client sent. It refuses a document type
// declaration, as RFC 6241 §3.2 does. Any error is an [*Error].
func ReadXML(data []byte) (*Element, error) {
	if len(data) > MaxSize {
		return nil, errorf(TooBig, "the document is over %d bytes", MaxSize)
	}
	dec := xml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte(byteOrderMark))))
	var document Element
	if err := document.read(dec, 0); err != nil {
		return nil, err
	}
	if len(document.Elements) != 1 || strings.TrimSpace(document.Text) != "" {
		return nil, errorf(Malformed, "an XML document is exactly one element")
	}
	return document.Elements[0], nil
}

func (e *Element) read(dec *xml.Decoder, depth int) *Error {
	if depth > MaxDepth {
		return errorf(Malformed, "the document is nested over %d levels deep", MaxDepth)
	}
	var text strings.Builder
	defer func() { e.Text = text.String() }()
	for {
		t, err := dec.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errorf(Malformed, "bad XML: %.200s", err)
		}
		switch t := t.(type) {
		case xml.StartElement:
			c, err := e.open(t)
			if err == nil {
				err = c.read(dec, depth+1)
			}
			if err != nil {
				return err
			}
		case xml.EndElement:
			return nil
		case xml.CharData:
			text.Write(t)
		case xml.Directive:
			return errorf(Malformed, "a document type declaration is not allowed")
		}
	}
}

func (e *Element) open(t xml.StartElement) (*Element, *Error) {
	if len(t.Attr) > maxBindings {
		return nil, errorf(Malformed, "an element has over %d attributes", maxBindings)
	}
	c := &Element{Space: t.Name.Space, Name: t.Name.Local, scope: e.scope}
	for i, a := range t.Attr {
		switch {
		case slices.ContainsFunc(t.Attr[:i], func(b xml.Attr) bool { return b.Name == a.Name }): // which encoding/xml lets pass
			return nil, errorf(Malformed, "the attribute %.80q is repeated", a.Name.Local)
		case a.Name.Space == "xmlns":
			c.scope = &binding{a.Name.Local, a.Value, c.scope}
		case a.Name.Space == "" && a.Name.Local == "xmlns":
		default:
			c.Attrs = append(c.Attrs, Attr{a.Name.Space, a.Name.Local, a.Value})
		}
	}
	e.Elements = append(e.Elements, c)
	return c, nil
}

// Resolve replaces the XML prefixes in text by the names of their modules.
func (e *Element) Resolve(text string) string {
	return mapPrefixes(text, func(prefix string) string {
		for b, n := e.scope, 0; b != nil && n < maxBindings; b, n = b.outer, n+1 {
			if b.prefix == prefix {
				if module, ok := ModuleOf(b.space); ok {
					return module + ":"
				}
				break
			}
		}
		return prefix + ":"
	})
}

// mapPrefixes replaces each "prefix:" of a name outside quotes by f(prefix).
func mapPrefixes(text string, f func(string) string) string {
	var out strings.Builder
	for text != "" {
		n := 1
		switch c := text[0]; {
		case c == '\'' || c == '"':
			if n = strings.IndexByte(text[1:], c) + 2; n == 1 {
				n = len(text)
			}
		case isIdentifier(text[:1]):
			for n < len(text) && isIdentifier("_"+text[n:n+1]) {
				n++
			}
			if rest := text[n:]; strings.HasPrefix(rest, ":") && !strings.HasPrefix(rest, "::") {
				out.WriteString(f(text[:n]))
				text = rest[1:]
				continue
			}
		}
		out.WriteString(text[:n])
		text = text[n:]
	}
	return out.String()
}

// Append appends the element as XML, inside one whose namespace is outer.
func (e *Element) Append(b []byte, outer string) []byte {
	b = append(append(b, '<'), e.Name...)
	if e.Space != outer {
		b = appendAttr(b, "xmlns", e.Space)
	}
	for p := e.scope; p != nil; p = p.outer {
		b = appendAttr(b, "xmlns:"+p.prefix, p.space)
	}
	for i, a := range e.Attrs {
		switch prefix := "a" + strings.Repeat("a", i); a.Space {
		case "":
			b = appendAttr(b, a.Name, a.Value)
		case "http://www.w3.org/XML/1998/namespace":
			b = appendAttr(b, "xml:"+a.Name, a.Value)
		default:
			b = appendAttr(appendAttr(b, "xmlns:"+prefix, a.Space), prefix+":"+a.Name, a.Value)
		}
	}
	if e.Text == "" && len(e.Elements) == 0 {
		return append(b, "/>"...)
	}
	b = appendEscaped(append(b, '>'), e.Text)
	for _, c := range e.Elements {
		b = c.Append(b, e.Space)
	}
	return append(append(append(b, "</"...), e.Name...), '>')
}

func appendAttr(b []byte, name, value string) []byte {
	b = append(append(append(b, ' '), name...), `="`...)
	return append(appendEscaped(b, value), '"')
}

func appendEscaped(b []byte, text string) []byte {
	buf := bytes.NewBuffer(b)
	_ = xml.EscapeText(buf, []byte(Clean(text))) // a Buffer cannot fail
	return buf.Bytes()
}
