package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/tendril/tendril/internal/words"
)

// ReadYAML decodes the named file into v, and leaves alone what the file does
// not set. An unknown or repeated key is an error. Errors give file and line.
func ReadYAML[T any](path string, limit int64, v *T) error {
	text, err := ReadFile(path, limit)
	if err != nil {
		return err
	}
	_, err = DecodeYAML(path, text, v)
	return err
}

// DecodeYAML is [ReadYAML] on text that has been read. It returns the top of
// the document, from which the caller's own checks can name their lines.
func DecodeYAML[T any](path string, text []byte, v *T) (Place, error) {
	top := Place{line: 1, file: &complaints{path: path, lines: strings.Split(string(text), "\n")}}
	document, err := parse(text)
	if err != nil || document.IsZero() {
		return top, locate(path, err)
	}
	top.node = document.Content[0]
	return top, locate(path, errors.Join(visits{}.unknownKeys(top.node, reflect.TypeFor[T]()), document.Decode(v)))
}

// JSON returns a JSON or YAML object as JSON. JSON is left as it is, for its
// reader to judge by the stricter rules.
func JSON(path string, text []byte) ([]byte, error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return text, nil
	}
	document, err := parse(text)
	if err != nil {
		return nil, locate(path, err)
	}
	if document.IsZero() {
		return nil, fmt.Errorf("%s is empty", path)
	}
	keepDates(document)
	var value any
	if err := document.Decode(&value); err != nil {
		return nil, locate(path, err)
	}
	converted, err := json.Marshal(value, json.Deterministic(true))
	return converted, locate(path, err)
}

// parse returns a zero node for a text with no document.
func parse(text []byte) (*yaml.Node, error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")) {
		return nil, errors.New("it begins with a Markdown fence; remove the lines with ```")
	}
	// Outside a value, a pasted no-break space would be read as part of a key.
	if at := regexp.MustCompile(`(?m)^[ -]*([\w-]+:)?\x{a0}`).FindIndex(text); at != nil {
		return nil, fmt.Errorf("line %d: a no-break space; type a plain one", 1+bytes.Count(text[:at[0]], []byte("\n")))
	}
	var first yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var next yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return &first, nil
		case err != nil:
			return nil, err
		case next.Content[0].Tag == "!!null": // a stray "---"
		case first.IsZero():
			first = next
		default:
			return nil, fmt.Errorf("line %d: a second document begins; give one in a file", next.Line)
		}
	}
}

// keepDates stops text that looks like a date from being rewritten as a time.
func keepDates(n *yaml.Node) {
	if n.Tag == "!!timestamp" {
		n.Tag = "!!str"
	}
	for _, child := range n.Content {
		keepDates(child)
	}
}

// visits keeps aliases from leading through one part of a document twice.
type visits map[visit]bool

type visit struct {
	node *yaml.Node
	as   reflect.Type
}

// unknownKeys reports each key that t has no field for, with the likeliest that it has.
func (seen visits) unknownKeys(n *yaml.Node, t reflect.Type) error {
	if n = cmp.Or(n.Alias, n); seen[visit{n, t}] {
		return nil
	}
	seen[visit{n, t}] = true
	var errs []error
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return seen.unknownKeys(n, t.Elem())
	case kind == reflect.Slice && n.Kind == yaml.SequenceNode:
		for _, item := range n.Content {
			errs = append(errs, seen.unknownKeys(item, t.Elem()))
		}
	case (kind == reflect.Struct || kind == reflect.Map) && n.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(n.Content, 2) {
			errs = append(errs, seen.unknownIn(pair[0], pair[1], t))
		}
	}
	return errors.Join(errs...)
}

// unknownIn is unknownKeys for one entry of a mapping.
func (seen visits) unknownIn(key, value *yaml.Node, t reflect.Type) error {
	switch {
	case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
		return seen.unknownKeys(value, reflect.SliceOf(t))
	case key.Tag == "!!merge":
		return seen.unknownKeys(value, t)
	case t.Kind() == reflect.Map:
		return seen.unknownKeys(value, t.Elem())
	}
	fields := keysOf(t)
	if fields[key.Value] == nil {
		return fmt.Errorf("line %d: unknown setting %.60q; %s", key.Line, key.Value, suggest(key.Value, fields))
	}
	return seen.unknownKeys(value, fields[key.Value])
}

// keysOf returns the type of each key of a struct, as the YAML library names them.
func keysOf(t reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for field := range t.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case strings.Contains(options, "inline"):
			maps.Copy(keys, keysOf(field.Type))
		case name != "-" && field.IsExported():
			keys[cmp.Or(name, strings.ToLower(field.Name))] = field.Type
		}
	}
	return keys
}

func suggest(key string, fields map[string]reflect.Type) string {
	names := slices.Sorted(maps.Keys(fields))
	if name := words.Nearest(key, names); name != "" {
		return fmt.Sprintf("did you mean %q?", name)
	}
	for _, section := range names {
		if t := fields[section]; t.Kind() == reflect.Struct {
			if name := words.Nearest(key, slices.Sorted(maps.Keys(keysOf(t)))); name != "" {
				return fmt.Sprintf("did you mean %q under %q?", name, section)
			}
		}
	}
	return "the settings here are " + strings.Join(names, ", ")
}

// plainly rewords the library's commonest complaints, which speak of Go's types and of tokens.
func plainly(cause string) string {
	if m := regexp.MustCompile("^cannot unmarshal !!\\w+ (`.*`) into (time.Duration|bool|u?int\\d*|float64)$").FindStringSubmatch(cause); m != nil {
		return m[1] + " is " + cmp.Or(map[string]string{
			"time.Duration": "no duration; write it with a unit, as in 30s",
			"bool":          "neither true nor false",
			"float64":       "no number; write it in digits, without quotes",
		}[m[2]], "no whole number in range; write it in digits, without quotes")
	}
	if m := regexp.MustCompile("^cannot unmarshal !!(\\w+)(?: (`.*`))? into (\\S+)$").FindStringSubmatch(cause); m != nil {
		given := cmp.Or(map[string]string{"seq": "a list", "map": "a section"}[m[1]], m[2], "a value")
		return given + " stands where " + shapeOf(m[3])
	}
	if strings.Contains(cause, "cannot start any token") {
		return cause + "; indent with spaces and not tabs, and quote text that begins with @, ` or %"
	}
	return cause
}

// shapeOf says how a value of a Go type, as the library names it, is written.
func shapeOf(goType string) string {
	switch {
	case strings.HasPrefix(goType, "[]"):
		return "a list belongs; write it as [a, b], or with a dash before each item"
	case strings.HasPrefix(goType, "map["), strings.HasSuffix(goType, "Config"), strings.HasSuffix(goType, "Settings"):
		return "a section belongs; write its settings as key: value"
	case !strings.Contains(goType, "."), goType == "time.Duration":
		return "one value belongs"
	}
	return "it does not belong"
}

// locate rewrites each "line N: cause" of an error as "path:N: cause".
func locate(path string, err error) error {
	if err == nil {
		return nil
	}
	numbered := regexp.MustCompile(`^(?:yaml: |\s+)?line (\d+): (.*)`)
	var located []error
	for line := range strings.Lines(strings.ReplaceAll(err.Error(), "yaml: unmarshal errors:\n", "")) {
		if m := numbered.FindStringSubmatch(line); m != nil {
			located = append(located, fmt.Errorf("%s:%s: %s", path, m[1], plainly(m[2])))
		} else {
			located = append(located, fmt.Errorf("%s: %s", path, strings.TrimSpace(line)))
		}
	}
	return errors.Join(located...)
}
