package yang

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// anydata reads an anydata value and returns it as compact JSON.
func (p parser) anydata() (string, *Error) {
	if !p.strict {
		v, err := p.dec.ReadValue()
		if err != nil {
			return "", malformed(err)
		}
		return string(v), nil
	}
	if kind := p.dec.PeekKind(); kind != '{' && kind != 0 {
		return "", errorf(InvalidValue, "must be a JSON object")
	}
	b, err := p.anyValue(nil)
	return string(b), err
}

// anyValue copies an object or a scalar to b, holding it to RFC 7951 §5.5.
func (p parser) anyValue(b []byte) ([]byte, *Error) {
	t, err := p.token()
	if err != nil {
		return nil, err
	}
	switch t.Kind() {
	case '[':
		return nil, errorf(InvalidValue, "an array may not hold an array")
	case 'n':
		return nil, errorf(InvalidValue, "null is allowed only as [null]; leave the member out")
	case '"':
		return appendString(b, t.String()), checkText(t.String())
	case '{':
		b = append(b, '{')
		err = p.until('}', func() (err *Error) {
			b, err = p.anyMember(separate(b))
			return err
		})
		return append(b, '}'), err
	}
	return append(b, t.String()...), nil
}

func (p parser) anyMember(b []byte) ([]byte, *Error) {
	t, err := p.token()
	if err != nil {
		return nil, err
	}
	member := t.String()
	if module, name := SplitName(member, "_"); !isIdentifier(module) || !isIdentifier(name) {
		return nil, errorf(InvalidValue, "member name %.80q is not a YANG identifier", member)
	}
	b = append(appendString(b, member), ':')
	if p.dec.PeekKind() == '[' {
		b, err = p.anyArray(b)
	} else {
		b, err = p.anyValue(b)
	}
	if err != nil {
		return nil, err.under(member)
	}
	return b, nil
}

func (p parser) anyArray(b []byte) ([]byte, *Error) {
	if _, err := p.token(); err != nil {
		return nil, err
	}
	first := p.dec.PeekKind()
	if first == 'n' {
		if _, err := p.token(); err != nil {
			return nil, err
		}
		return append(b, "[null]"...), p.expect(']', "[null] if it holds null")
	}
	b = append(b, '[')
	scalars := map[string]bool{}
	err := p.until(']', func() (err *Error) {
		b = separate(b)
		start := len(b)
		if b, err = p.anyValue(b); err != nil {
			return err
		}
		switch {
		case (b[start] == '{') != (first == '{'):
			return errorf(InvalidValue, "an array holds only objects or only scalars")
		case first == '{':
		case scalars[string(b[start:])]:
			return errorf(InvalidValue, "the array holds %.40s twice", b[start:])
		default:
			scalars[string(b[start:])] = true
		}
		return nil
	})
	return append(b, ']'), err
}

// separate appends a comma unless b ends with the start of an object or array.
func separate(b []byte) []byte {
	if last := b[len(b)-1]; last != '{' && last != '[' {
		return append(b, ',')
	}
	return b
}

// isIdentifier reports whether s is a YANG identifier (RFC 7950 §6.2).
func isIdentifier(s string) bool {
	for i, c := range []byte(s) {
		letter := c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z'
		if !letter && (i == 0 || c != '-' && c != '.' && (c < '0' || c > '9')) {
			return false
		}
	}
	return s != ""
}

// Elements returns the members of a JSON object as XML would hold them. Those
// that name no module are in the given namespace.
func Elements(object jsontext.Value, namespace string) []*Element {
	e := &Element{Space: namespace}
	e.fill(jsontext.NewDecoder(bytes.NewBuffer(object)), "entry")
	return e.Elements
}

// fill reads one value as the content of e. The items of an array that no
// member holds, which RFC 7951 does not foresee, become elements named item.
func (e *Element) fill(dec *jsontext.Decoder, item string) {
	t, err := dec.ReadToken()
	if err != nil {
		return
	}
	more := func(end jsontext.Kind) bool { return dec.PeekKind() != end && dec.PeekKind() != 0 }
	add := func(member string) {
		c := e.member(member)
		c.fill(dec, item)
		e.Elements = append(e.Elements, c)
	}
	switch t.Kind() {
	case 'n':
		return
	case '[':
		for more(']') {
			add(item)
		}
	case '{':
		for more('}') {
			t, _ := dec.ReadToken() // a failure ends the loop, through more
			member := t.String()
			if dec.PeekKind() != '[' {
				add(member)
				continue
			}
			_, _ = dec.ReadToken()
			for more(']') {
				add(member)
			}
			_, _ = dec.ReadToken()
		}
	default:
		e.Text = t.String()
		return
	}
	_, _ = dec.ReadToken()
}

// member returns an empty child for a JSON member. A name that XML cannot
// carry becomes an attribute, so that it stays text.
func (e *Element) member(member string) *Element {
	module, name := SplitName(member, "_")
	switch {
	case !isIdentifier(module) || !isIdentifier(name):
		return &Element{Space: e.Space, Name: "member", Attrs: []Attr{{Name: "name", Value: member}}}
	case name != member:
		return &Element{Space: Namespace(module), Name: name}
	}
	return &Element{Space: e.Space, Name: name}
}

// appendAny appends the children of e as a JSON object. With no schema to ask,
// an element that repeats is an array, and text that reads as a boolean or a
// 32-bit integer is one.
func (e *Element) appendAny(b []byte, module string) ([]byte, *Error) {
	b = append(b, '{')
	for _, group := range e.groups() {
		own, ok := group[0].module(module)
		if !ok {
			return nil, errorf(InvalidValue, "namespace %.200q is not that of a module known here", group[0].Space)
		}
		b = append(appendString(separate(b), (&Schema{Module: own, Name: group[0].Name}).Member(module)), ':')
		if len(group) > 1 {
			b = append(b, '[')
		}
		for i, c := range group {
			if i > 0 {
				b = append(b, ',')
			}
			var err *Error
			if b, err = c.appendAnyValue(b, own); err != nil {
				return nil, err.under(c.Name)
			}
		}
		if len(group) > 1 {
			b = append(b, ']')
		}
	}
	return append(b, '}'), nil
}

func (e *Element) appendAnyValue(b []byte, module string) ([]byte, *Error) {
	if len(e.Elements) > 0 {
		if strings.TrimSpace(e.Text) != "" {
			return nil, errorf(InvalidValue, "holds both text and elements")
		}
		return e.appendAny(b, module)
	}
	if n, err := strconv.ParseInt(e.Text, 10, 32); err == nil && strconv.FormatInt(n, 10) == e.Text || e.Text == "true" || e.Text == "false" {
		return append(b, e.Text...), nil
	}
	return appendString(b, e.Text), nil
}
