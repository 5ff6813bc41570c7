package textfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// A Place is a setting of a YAML document, of which a check may complain. One
// that the document lacks has the line of the nearest setting around it.
type Place struct {
	node *yaml.Node
	line int
	file *complaints
}

type complaints struct {
	path  string
	lines []string
	all   []complaint
}

type complaint struct {
	line int
	text string
}

func (p Place) down(n *yaml.Node, line int) Place {
	if n != nil && n.Alias != nil {
		n = n.Alias
	}
	return Place{n, line, p.file}
}

// pairs returns the keys and values of a mapping, those that "<<" merges in last.
func pairs(n *yaml.Node) (own [][]*yaml.Node) {
	if n == nil || n.Kind != yaml.MappingNode {
		return nil
	}
	var merged [][]*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		switch value := pair[1]; {
		case pair[0].Tag != "!!merge":
			own = append(own, pair)
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, pairs(cmp.Or(item.Alias, item))...)
			}
		default:
			merged = append(merged, pairs(cmp.Or(value.Alias, value))...)
		}
	}
	return append(own, merged...)
}

// At goes down through keys.
func (p Place) At(keys ...string) Place {
	for _, key := range keys {
		all := pairs(p.node)
		if i := slices.IndexFunc(all, func(pair []*yaml.Node) bool { return pair[0].Value == key }); i >= 0 {
			p = p.down(all[i][1], all[i][0].Line)
		} else {
			p.node = nil
		}
	}
	return p
}

// Item goes down to an item of a list, counting from 0.
func (p Place) Item(i int) Place {
	if p.node == nil || p.node.Kind != yaml.SequenceNode || i >= len(p.node.Content) {
		return p.down(nil, p.line)
	}
	return p.down(p.node.Content[i], p.node.Content[i].Line)
}

// Line goes to a line, counting from 1, of a text that is written after "|".
func (p Place) Line(n int) Place {
	if p.node != nil && p.node.Style == yaml.LiteralStyle {
		p.line = p.node.Line + max(n, 1)
	}
	return p
}

// Keys lists the keys of a mapping.
func (p Place) Keys() (keys []string) {
	for _, pair := range pairs(p.node) {
		keys = append(keys, pair[0].Value)
	}
	return keys
}

// Given reports whether the document has the setting, even with no value.
func (p Place) Given() bool { return p.node != nil }

// Blank reports whether the setting is given with nothing in it.
func (p Place) Blank() bool {
	empty := func(n *yaml.Node) bool { return n.Tag == "!!null" || n.Value == "" && len(n.Content) == 0 }
	return p.Given() && (empty(p.node) || slices.ContainsFunc(p.node.Content, empty))
}

// Len returns how many items a list has, blank ones included, which decoding drops.
func (p Place) Len() int {
	if p.node == nil || p.node.Kind != yaml.SequenceNode {
		return 0
	}
	return len(p.node.Content)
}

// Tagged reports whether a value begins with "!", which YAML takes for a tag and not for text.
func (p Place) Tagged() bool {
	if p.node == nil {
		return false
	}
	// Of a lone "!" the library keeps no trace but where the value begins.
	lines, n := p.file.lines, p.node
	return n.Line <= len(lines) && n.Column <= utf8.RuneCountInString(lines[n.Line-1]) && []rune(lines[n.Line-1])[n.Column-1] == '!'
}

// Errorf records a complaint.
func (p Place) Errorf(format string, args ...any) {
	p.file.all = append(p.file.all, complaint{p.line, fmt.Sprintf(format, args...)})
}

// Err returns the complaints of the whole document in order, each as "path:line: text".
func (p Place) Err() error {
	const shown = 50
	slices.SortFunc(p.file.all, func(a, b complaint) int { return cmp.Or(a.line-b.line, cmp.Compare(a.text, b.text)) })
	var errs []error
	for _, c := range slices.Compact(slices.Clone(p.file.all)) {
		errs = append(errs, fmt.Errorf("%s:%d: %s", p.file.path, c.line, c.text))
	}
	if len(errs) > shown {
		errs = append(errs[:shown], fmt.Errorf("%s: and %d more", p.file.path, len(errs)-shown))
	}
	return errors.Join(errs...)
}
