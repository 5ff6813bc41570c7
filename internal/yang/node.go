package yang

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// The limits on a document that a client sends.
const (
	MaxSize  = 1 << 20
	MaxDepth = 64
)

// A Node is one instance of a schema node. As in XML, each entry of a list or
// leaf-list is a node of its own; entries are adjacent among their siblings.
// Trees share nodes, so a node is not changed once it is built.
type Node struct {
	*Schema
	Value string // a leaf's text, or the JSON of anydata
	Nodes []*Node
}

// With returns a node like n that holds only nodes.
func (n *Node) With(nodes ...*Node) *Node { return &Node{Schema: n.Schema, Nodes: nodes} }

// Instances returns the children that have the schema s. A leaf that is absent
// stands with its default, if it has one.
func (n *Node) Instances(s *Schema) []*Node {
	var found []*Node
	for _, c := range n.Nodes {
		if c.Schema == s {
			found = append(found, c)
		}
	}
	if found == nil && s.Default != "" {
		return []*Node{{Schema: s, Value: s.Default}}
	}
	return found
}

// KeyValues returns what tells an entry of a list or leaf-list from the others.
func (n *Node) KeyValues() []string {
	if n.Kind == LeafList {
		return []string{n.Value}
	}
	var values []string
	for _, key := range n.Keys() {
		if c := n.find(key); c != nil {
			values = append(values, c.Value)
		}
	}
	return values
}

// Size returns how many nodes the tree has, and the bytes of their values.
func (n *Node) Size() (nodes, bytes int) {
	nodes, bytes = 1, len(n.Value)
	for _, c := range n.Nodes {
		moreNodes, moreBytes := c.Size()
		nodes, bytes = nodes+moreNodes, bytes+moreBytes
	}
	return nodes, bytes
}

func (n *Node) find(s *Schema) *Node {
	for _, c := range n.Nodes {
		if c.Schema == s {
			return c
		}
	}
	return nil
}

// check holds the tree to the rules of its schema that decoding leaves open.
// It is the last step in building a tree from a client's document.
func (n *Node) check() *Error {
	if n.Kind == Leaf || n.Kind == LeafList {
		if n.Type == DateAndTime {
			n.Value = nearestTime(n.Value)
		}
		return n.checkLeaf(n.Value)
	}
	for _, c := range n.Nodes {
		if err := c.check(); err != nil {
			return err.under(c.Name)
		}
	}
	for _, s := range n.Children {
		switch {
		case n.find(s) != nil:
		case s.Mandatory, s.Key && n.Kind == List:
			return errorf(MissingElement, "is required").under(s.Name)
		case s.Kind == Container && !s.Optional:
			if err := (&Node{Schema: s}).check(); err != nil {
				return err.under(s.Name)
			}
		}
	}
	return nil
}

var patterns = sync.OnceValue(func() (p struct{ integer, decimal, dateAndTime *regexp.Regexp }) {
	p.integer = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	p.decimal = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	p.dateAndTime = regexp.MustCompile(`^(\d{4}-\d\d-\d\dT\d\d:\d\d:)(\d\d)(?:\.\d+)?(Z|[+-]\d\d:\d\d)$`)
	return p
})

func (s *Schema) checkLeaf(text string) *Error {
	switch s.Type {
	case Boolean:
		if text != "true" && text != "false" {
			return errorf(InvalidValue, "%.40q is neither true nor false", text)
		}
	case Integer, Decimal:
		return s.checkNumber(text)
	case DateAndTime:
		if _, err := ParseTime(text); err != nil {
			return errorf(InvalidValue, "%v", err)
		}
	case Binary:
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return errorf(InvalidValue, "is not base64")
		}
	case EmptyType:
		if text != "" {
			return errorf(InvalidValue, "takes no value")
		}
	default:
		if s.Enum != nil && !slices.Contains(s.Enum, text) {
			return errorf(InvalidValue, "%.40q is not one of %s", text, strings.Join(s.Enum, ", "))
		}
		if n := float64(utf8.RuneCountInString(text)); n < s.Min || n > s.Max {
			return errorf(InvalidValue, "has %.0f characters; it may have %.0f to %.0f", n, s.Min, s.Max)
		}
		return checkText(text)
	}
	return nil
}

func (s *Schema) checkNumber(text string) *Error {
	switch {
	case s.Type == Integer && !patterns().integer.MatchString(text):
		return errorf(InvalidValue, "%.40q is not a whole number", text)
	case !patterns().decimal.MatchString(text):
		return errorf(InvalidValue, "%.40q is not a decimal number", text)
	}
	if n, err := strconv.ParseFloat(text, 64); err != nil || n < s.Min || n > s.Max {
		return errorf(InvalidValue, "%.40s is outside %.0f..%.0f", text, s.Min, s.Max)
	}
	return nil
}

// ParseTime reads a date-and-time (RFC 6991 §3).
func ParseTime(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, nearestTime(text))
	if err != nil || !patterns().dateAndTime.MatchString(text) {
		return t, errorf(InvalidValue, "%.40q is not a date and time such as 2027-01-02T15:04:05Z", text)
	}
	return t, nil
}

// nearestTime moves the valid times that a [time.Time] cannot carry: a leap
// second, and the first instant of year 1, which would read as no time at all.
func nearestTime(text string) string {
	m := patterns().dateAndTime.FindStringSubmatch(text)
	if m == nil {
		return text
	}
	if minute, second, zone := m[1], m[2], m[3]; second == "60" {
		return minute + "59.999999999" + zone
	}
	if t, err := time.Parse(time.RFC3339Nano, text); err == nil && t.IsZero() {
		return t.Add(time.Nanosecond).Format(time.RFC3339Nano)
	}
	return text
}

// forbidden reports whether a YANG string may not hold r (RFC 7950 §9.4).
func forbidden(r rune) bool {
	if r < 0x20 {
		return r != '\t' && r != '\n' && r != '\r'
	}
	return r >= 0xFDD0 && r <= 0xFDEF || r&0xFFFE == 0xFFFE
}

func checkText(text string) *Error {
	if i := strings.IndexFunc(text, forbidden); i >= 0 {
		r, _ := utf8.DecodeRuneInString(text[i:])
		return errorf(InvalidValue, "holds the character %U, which a YANG string may not", r)
	}
	return nil
}

// Clean makes text a valid YANG string, with U+FFFD for whatever is not.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		if forbidden(r) {
			return utf8.RuneError
		}
		return r
	}, text)
}
