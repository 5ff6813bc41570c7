package topology

import (
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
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
	if !r.is(v, scalar, what) || !r.spendText(v.line, v.text) {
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

// maxKeys bounds one map.
const maxKeys = 4 * MaxNodes

// document parses the file's only YAML document.
func (r *reader) document(text string) (root *value) {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			r.syntaxError(text, err)
			return nil
		}
		if v := r.resolve(doc.Content[0]); root == nil {
			root = v
		} else if v != nil {
			r.errorf(v.line, "a second YAML document; a lab file holds one")
		}
	}
	if root == nil {
		r.errorf(1, "the file is empty; a lab needs name and topology.nodes")
	}
	return root
}

// syntaxError finds the line at fault, because the parser may name no line, or
// the one where the enclosing block began: it is the first that gives the error.
func (r *reader) syntaxError(text string, err error) {
	lines := strings.SplitAfter(text, "\n")
	at := sort.Search(len(lines)-1, func(i int) bool {
		sofar := yaml.Unmarshal([]byte(strings.Join(lines[:i+1], "")), new(yaml.Node))
		return sofar != nil && sofar.Error() == err.Error()
	})
	message := yamlPrefix.ReplaceAllString(err.Error(), "")
	if strings.HasPrefix(strings.TrimLeft(lines[at], " "), "\t") {
		message = "a tab; indent with spaces"
	}
	r.errorf(at+1, "not valid YAML: %s", message)
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

func (r *reader) resolve(n *yaml.Node) (v *value) {
	switch {
	case n.Kind == yaml.AliasNode:
		return r.anchors[n.Alias] // nil for one inside its own anchor
	case n.Kind == yaml.MappingNode:
		v = r.resolveMap(n)
	case n.Kind == yaml.SequenceNode:
		v = &value{line: n.Line, shape: sequence}
		for _, item := range n.Content {
			v.items = append(v.items, r.resolve(item))
		}
	case n.Tag != "!!null":
		v = &value{line: n.Line, shape: scalar, text: n.Value}
	}
	if n.Anchor != "" {
		r.anchors[n] = v
	}
	return v
}

func (r *reader) resolveMap(n *yaml.Node) *value {
	v := &value{line: n.Line, shape: mapping}
	seen := map[string]int{}
	var merged []*value
	for entry := range slices.Chunk(n.Content, 2) {
		key, line, val := r.text(r.resolve(entry[0]), "a key"), entry[0].Line, r.resolve(entry[1])
		switch {
		case entry[0].Tag == "!!merge" && val != nil && val.shape == sequence:
			merged = val.items
		case entry[0].Tag == "!!merge":
			merged = []*value{val}
		case seen[key] != 0:
			r.errorf(line, "%q is already set on line %d", key, seen[key])
		default:
			seen[key] = line
			v.fields = append(v.fields, field{key, line, val})
		}
	}
	for _, from := range merged {
		if !r.spend(n.Line) {
			break
		}
		for _, f := range r.fields(from, "what << merges") {
			if r.spend(n.Line) && seen[f.key] == 0 {
				seen[f.key] = f.line
				v.fields = append(v.fields, f)
			}
		}
	}
	if len(v.fields) > maxKeys {
		r.errorf(n.Line, "more than %d keys in one map; a lab has at most %d nodes", maxKeys, MaxNodes)
		v.fields = nil
	}
	return v
}

var variable = regexp.MustCompile(`\$\$|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?[-=+])([^}\n]*))?\}`)

// substitute expands environment variables as containerlab does, before the
// text is read as YAML.
func (r *reader) substitute(text string) string {
	return variable.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		parts := variable.FindStringSubmatch(match)
		name, operator, word := parts[1]+parts[2], parts[3], parts[4]
		val, set := os.LookupEnv(name)
		operator, emptyIsUnset := strings.CutPrefix(operator, ":")
		set = set && (val != "" || !emptyIsUnset)
		switch {
		case operator == "+" && !set:
			return ""
		case operator == "+", operator != "" && !set:
			return word
		case operator == "" && val == "":
			return "$" + name
		case !r.spendText(1, val):
			return ""
		}
		return val
	})
}
