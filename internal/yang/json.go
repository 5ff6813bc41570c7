package yang

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// byteOrderMark is ignored at the start of a document.
const byteOrderMark = "\uFEFF"

// ParseJSON reads and checks what a client sent as the content of s. The
// object may be bare, or the one member, named for s, of an outer object.
// Any error is an [*Error].
func (s *Schema) ParseJSON(data []byte) (*Node, error) {
	if len(data) > MaxSize {
		return nil, errorf(TooBig, "the document is over %d bytes", MaxSize)
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	p := parser{dec: jsontext.NewDecoder(bytes.NewBuffer(data)), strict: true}
	if s.wraps(data) {
		outer, err := p.document(&Schema{Children: []*Schema{s}})
		if err != nil {
			err.Path = strings.TrimPrefix(strings.TrimPrefix(err.Path, s.Name), "/")
			return nil, err
		}
		return outer.Nodes[0], outer.Nodes[0].check().orNil()
	}
	n, err := p.document(s)
	if err != nil {
		return nil, err
	}
	return n, n.check().orNil()
}

// wraps reports whether data is an object whose first member is named for s.
func (s *Schema) wraps(data []byte) bool {
	const space = byteOrderMark + " \t\r\n"
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(data, space), []byte("{"))
	return ok && bytes.HasPrefix(bytes.TrimLeft(rest, space), []byte(`"`+s.Member("")+`"`))
}

// Load reads JSON that this program wrote from the type behind s.
func (s *Schema) Load(data []byte) (*Node, error) {
	p := parser{dec: jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))} // looking for them is costly
	n, err := p.document(s)
	if err != nil { // not an *Error, which would blame the client
		return nil, errors.New(s.Name + " does not fit its schema: " + err.Error())
	}
	return n, nil
}

// Build returns the tree of v, which has the type behind s.
func (s *Schema) Build(v any) (*Node, error) {
	data, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	return s.Load(data)
}

// Check holds v, which has the type behind s, to the rules for a client's document.
func (s *Schema) Check(v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return errorf(InvalidValue, "%v", err)
	}
	_, err = s.ParseJSON(data)
	return err
}

// Decode stores the node's content in v, which points to the type behind its schema.
func (n *Node) Decode(v any) error {
	if err := json.Unmarshal(n.AppendContent(nil), v); err != nil {
		return errorf(InvalidValue, "%v", err)
	}
	return nil
}

// A parser reads JSON by tokens, so that nothing is matched loosely, rounded
// or replaced. A strict one reads what a client sent.
type parser struct {
	dec    *jsontext.Decoder
	strict bool
}

func (p parser) document(s *Schema) (*Node, *Error) {
	n, err := p.instance(s)
	if err != nil {
		return nil, err
	}
	if _, err := p.dec.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errorf(Malformed, "text follows the end of the JSON document")
	}
	return n, nil
}

func (p parser) token() (jsontext.Token, *Error) {
	t, err := p.dec.ReadToken()
	switch {
	case err != nil:
		return t, malformed(err)
	case p.strict && p.dec.StackDepth() > MaxDepth:
		return t, errorf(Malformed, "the document is nested over %d levels deep", MaxDepth)
	}
	return t, nil
}

func malformed(err error) *Error {
	if errors.Is(err, io.EOF) {
		return errorf(Malformed, "the JSON document is empty")
	}
	return errorf(Malformed, "bad JSON: %.200s", strings.TrimPrefix(err.Error(), "jsontext: "))
}

func (p parser) expect(kind jsontext.Kind, what string) *Error {
	t, err := p.token()
	if err == nil && t.Kind() != kind {
		return errorf(InvalidValue, "must be %s", what)
	}
	return err
}

// until calls each for every item before the closing token, which it consumes.
func (p parser) until(end jsontext.Kind, each func() *Error) *Error {
	for p.dec.PeekKind() != end {
		if err := each(); err != nil {
			return err
		}
	}
	_, err := p.token()
	return err
}

func (p parser) instance(s *Schema) (*Node, *Error) {
	n := &Node{Schema: s}
	var err *Error
	switch s.Kind {
	case Anydata:
		n.Value, err = p.anydata()
	case Leaf, LeafList:
		n.Value, err = p.leaf(s)
	default:
		if err = p.expect('{', "a JSON object"); err == nil {
			err = p.until('}', func() *Error { return p.member(n) })
		}
	}
	return n, err
}

func (p parser) member(parent *Node) *Error {
	t, err := p.token()
	if err != nil {
		return err
	}
	member := t.String()
	s := parent.Child(SplitName(member, parent.Module))
	if s == nil {
		return parent.unknown(member)
	}
	if p.strict && s.Module == parent.Module && member != s.Name {
		return errorf(UnknownElement, "write %q as %q: a name has its module only where the module changes", member, s.Name)
	}
	add := func() *Error {
		n, err := p.instance(s)
		parent.Nodes = append(parent.Nodes, n)
		return err
	}
	switch {
	case !p.strict && p.dec.PeekKind() == 'n': // a nil pointer
		_, err = p.token()
	case !s.Repeats():
		err = add()
	default:
		if err = p.expect('[', "a JSON array"); err == nil {
			err = p.until(']', add)
		}
	}
	if err != nil {
		return err.under(s.Name)
	}
	return nil
}

func (s *Schema) unknown(name string) *Error {
	known := make([]string, len(s.Children))
	for i, c := range s.Children {
		known[i] = c.Member(s.Module)
	}
	return errorf(UnknownElement, "unknown member %.80q; the members here are: %s", name, strings.Join(known, ", "))
}

func (p parser) leaf(s *Schema) (string, *Error) {
	if s.Type == EmptyType {
		for _, kind := range []jsontext.Kind{'[', 'n', ']'} {
			if err := p.expect(kind, "[null]"); err != nil {
				return "", err
			}
		}
		return "", nil
	}
	t, err := p.token()
	switch {
	case err != nil:
		return "", err
	case s.Type == Boolean && t.Kind() != 't' && t.Kind() != 'f':
		return "", errorf(InvalidValue, "must be true or false, without quotes")
	case s.Type != Boolean && s.bare() && t.Kind() != '0':
		return "", errorf(InvalidValue, "must be a number, without quotes")
	case !s.bare() && t.Kind() != '"':
		return "", errorf(InvalidValue, "must be a string, in quotes")
	}
	return t.String(), nil
}

// bare reports whether JSON writes the leaf without quotes.
func (s *Schema) bare() bool {
	return s.Type == Boolean || (s.Type == Integer || s.Type == Decimal) && !s.Quoted
}

// AppendJSON appends a document of the nodes, each named with its module.
func AppendJSON(b []byte, nodes ...*Node) []byte { return appendObject(b, "", nodes) }

// AppendContent appends the JSON value of the node, without its name.
func (n *Node) AppendContent(b []byte) []byte {
	switch {
	case n.Kind == Anydata && n.Value != "":
		return append(b, n.Value...)
	case n.Kind != Leaf && n.Kind != LeafList:
		return appendObject(b, n.Module, n.Nodes)
	case n.Type == EmptyType:
		return append(b, "[null]"...)
	case n.bare():
		return append(b, n.Value...)
	}
	return appendString(b, n.Value)
}

func appendObject(b []byte, module string, nodes []*Node) []byte {
	b = append(b, '{')
	for i, n := range nodes {
		if i > 0 {
			b = append(b, ',')
		}
		if i == 0 || nodes[i-1].Schema != n.Schema {
			b = append(appendString(b, n.Member(module)), ':')
			if n.Repeats() {
				b = append(b, '[')
			}
		}
		b = n.AppendContent(b)
		if n.Repeats() && (i == len(nodes)-1 || nodes[i+1].Schema != n.Schema) {
			b = append(b, ']')
		}
	}
	return append(b, '}')
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, Clean(s)) // only bad UTF-8 fails, and Clean leaves none
	return b
}
