package topology

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// value is YAML with its aliases resolved, its scalars left as written and its
// line numbers kept. A null or absent value is nil.
type value struct {
	line   int
	shape  shape
	text   string
	items  []*value
	fields []field
}

type field struct {
	key   string
	line  int
	value *value
}

type shape string

const (
	scalar   shape = "a single value"
	sequence shape = "a list"
	mapping  shape = "a map of keys"
)

// get returns the value of a keyword, in any letter case.
func (v *value) get(key string) *value {
	if v != nil {
		for _, f := range v.fields {
			if strings.EqualFold(f.key, key) {
				return f.value
			}
		}
	}
	return nil
}

func (r *reader) is(v *value, want shape, what string) bool {
	if v != nil && v.shape != want {
		r.errorf(v.line, "%s must be %s, not %s", what, want, v.shape)
	}
	return v != nil && v.shape == want
}

func (r *reader) text(v *value, what string) string {
	if !r.is(v, scalar, what) {
		return ""
	}
	return strings.TrimSpace(v.text)
}

func (r *reader) items(v *value, what string) []*value {
	if !r.is(v, sequence, what) {
		return nil
	}
	return v.items
}

func (r *reader) fields(v *value, what string) []field {
	if !r.is(v, mapping, what) {
		return nil
	}
	return v.fields
}

const (
	maxNesting = 64
	maxKeys    = 4 * MaxNodes // in one map
)

// document parses the file's only YAML document.
func (r *reader) document(text string) *value {
	tokens := lexer.Tokenize(text)
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
		if depth > maxNesting || t.Type == token.SequenceEntryType && t.Position.Column > 4*maxNesting {
			r.errorf(t.Position.Line, "nested more than %d deep", maxNesting)
			return nil
		}
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		line, message := 1, err.Error()
		if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
			line, message = syntax.GetToken().Position.Line, syntax.GetMessage()
		}
		if strings.Contains(message, "'\t'") {
			message = "a tab; indent with spaces"
		}
		r.errorf(line, "not valid YAML: %s", message)
		return nil
	}
	var root *value
	for _, doc := range file.Docs {
		switch v := r.resolve(doc.Body); {
		case root == nil:
			root = v
		case v != nil:
			r.errorf(v.line, "a second YAML document; a lab file holds one")
		}
	}
	if root == nil {
		r.errorf(1, "the file is empty; a lab needs name and topology.nodes")
	}
	return root
}

func (r *reader) resolve(node ast.Node) *value {
	switch n := node.(type) {
	case nil, *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
		return nil
	case *ast.TagNode:
		return r.resolve(n.Value)
	case *ast.MappingKeyNode:
		return r.resolve(n.Value)
	case *ast.AnchorNode:
		v := r.resolve(n.Value)
		r.anchors[n.Name.GetToken().Value] = v
		return v
	case *ast.AliasNode:
		v, ok := r.anchors[n.Value.GetToken().Value]
		if !ok {
			r.errorf(lineOf(n), "alias %q has no anchor above it", n.Value.GetToken().Value)
		}
		return v
	case *ast.SequenceNode:
		v := &value{line: lineOf(n), shape: sequence}
		for _, item := range n.Values {
			v.items = append(v.items, r.resolve(item))
		}
		return v
	case *ast.MappingNode:
		return r.resolveMap(lineOf(n), n.Values)
	case *ast.MappingValueNode:
		return r.resolveMap(lineOf(n), []*ast.MappingValueNode{n})
	case *ast.LiteralNode:
		return &value{line: lineOf(n), shape: scalar, text: n.Value.Value}
	default:
		return &value{line: lineOf(n), shape: scalar, text: n.GetToken().Value}
	}
}

func (r *reader) resolveMap(line int, entries []*ast.MappingValueNode) *value {
	v := &value{line: line, shape: mapping}
	seen := map[string]int{}
	var merged []*value
	for _, entry := range entries {
		key, val := r.text(r.resolve(entry.Key), "a key"), r.resolve(entry.Value)
		switch first, repeated := seen[key]; {
		case entry.Key.IsMergeKey() && val != nil:
			merged = append(append(merged, val), val.items...)
		case repeated:
			r.errorf(lineOf(entry.Key), "%q is already set on line %d", key, first)
		default:
			seen[key] = lineOf(entry.Key)
			v.fields = append(v.fields, field{key, seen[key], val})
		}
	}
	for _, from := range slices.DeleteFunc(merged, func(v *value) bool { return v == nil }) {
		for _, f := range from.fields {
			if r.spend(line) && seen[f.key] == 0 {
				seen[f.key] = f.line
				v.fields = append(v.fields, f)
			}
		}
		if r.work > maxWork {
			break
		}
	}
	if len(v.fields) > maxKeys {
		r.errorf(line, "more than %d keys in one map; a lab has at most %d nodes", maxKeys, MaxNodes)
		v.fields = nil
	}
	return v
}

func lineOf(n ast.Node) int {
	if t := n.GetToken(); t != nil && t.Position != nil {
		return t.Position.Line
	}
	return 1
}

var variable = regexp.MustCompile(`\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?[-=+])([^}\n]*))?\}`)

// substitute expands environment variables as containerlab does, before the
// text is read as YAML.
func substitute(text string, lookup func(string) (string, bool)) string {
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		parts := variable.FindStringSubmatch(match)
		name, operator, word := parts[1]+parts[2], parts[3], parts[4]
		val, set := lookup(name)
		operator, emptyIsUnset := strings.CutPrefix(operator, ":")
		set = set && (val != "" || !emptyIsUnset)
		switch {
		case operator == "+" && !set:
			return ""
		case operator == "+", operator != "" && !set:
			return word
		case operator == "" && val == "":
			return "$" + name
		}
		return val
	})
}
