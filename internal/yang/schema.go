// Package yang holds YANG-modelled data (RFC 7950): it checks a document
// against a schema, converts it between JSON (RFC 7951) and XML, and filters it.
//
// A schema is derived from a Go type, so no module is read at run time:
//
//	struct                 container; one behind a pointer or tagged omitzero may be absent
//	[]struct               list
//	[]scalar               leaf-list
//	jsontext.Value         anydata
//	time.Time              date-and-time
//	[]byte                 binary
//	T with Values() []T    enumeration
//
// The json tag names the node, as "module:name" where the module changes. The
// yang tag may say key, mandatory, default=VALUE, range=MIN..MAX and length=MIN..MAX.
// Package yangtest holds such types to the text of their modules.
package yang

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Kind is the kind of a schema node.
type Kind uint8

// The kinds of node.
const (
	Container Kind = iota
	List
	Leaf
	LeafList
	Anydata
)

// Type is the type of a leaf, as far as it affects checking and encoding.
type Type uint8

// The types of leaf.
const (
	String Type = iota
	Boolean
	Integer
	Decimal
	DateAndTime
	Binary
	EmptyType
	Prefixed // holds module names, which XML writes as prefixes
)

// Empty is a leaf of type empty, which is present or absent. Tag it omitzero.
type Empty bool

// MarshalJSON writes the leaf as RFC 7951 §6.9 does.
func (Empty) MarshalJSON() ([]byte, error) { return []byte("[null]"), nil }

// A Name is an identityref, such as "ietf-datastores:operational", or a path
// or an XPath expression whose prefixes are module names.
type Name string

// A Schema describes one node and, through Children, those below it.
type Schema struct {
	Module, Name string
	Kind         Kind
	Children     []*Schema // a list's keys come first
	Key          bool      // a key, if the parent is a list
	Mandatory    bool
	Optional     bool // a container whose absence excuses its mandatory nodes

	Type     Type
	Quoted   bool     // a number that JSON writes as a string (RFC 7951 §6.1)
	Enum     []string // the values allowed, or nil for any
	Default  string
	Min, Max float64 // of a number, or of a string's length
}

// Of returns the schema of a node whose content is a value of type t.
func Of(module, name string, t reflect.Type) *Schema { return derive(module, name, t, nil) }

// For is [Of] for the type T.
func For[T any](module, name string) *Schema { return Of(module, name, reflect.TypeFor[T]()) }

func derive(module, name string, t reflect.Type, outer []reflect.Type) *Schema {
	s := &Schema{Module: module, Name: name, Kind: Leaf, Max: math.Inf(1)}
	switch {
	case t.Kind() == reflect.Pointer:
		s = derive(module, name, t.Elem(), outer)
		s.Optional = true
	case t == reflect.TypeFor[jsontext.Value](), t.Kind() == reflect.Map, t.Kind() == reflect.Interface, slices.Contains(outer, t):
		s.Kind = Anydata
	case s.deriveLeaf(t):
	case t.Kind() == reflect.Struct:
		s.Kind = Container
		s.deriveFields(t, append(outer, t))
	default: // a slice
		s = derive(module, name, t.Elem(), outer)
		if s.Kind == Leaf {
			s.Kind = LeafList
		} else {
			s.Kind = List
		}
	}
	return s
}

func (s *Schema) deriveLeaf(t reflect.Type) bool {
	zero := reflect.Zero(t)
	switch {
	case t == reflect.TypeFor[time.Time]():
		s.Type = DateAndTime
	case t == reflect.TypeFor[Empty]():
		s.Type = EmptyType
	case t == reflect.TypeFor[Name]():
		s.Type = Prefixed
	case t.Kind() == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		if values := zero.MethodByName("Values"); values.IsValid() {
			for _, v := range values.Call(nil)[0].Seq2() {
				s.Enum = append(s.Enum, fmt.Sprint(v.Interface()))
			}
		}
	case t.Kind() == reflect.Bool:
		s.Type = Boolean
	case zero.CanInt():
		s.Type, s.Min, s.Max = Integer, -math.Exp2(float64(t.Bits()-1)), math.Exp2(float64(t.Bits()-1))-1
	case zero.CanUint():
		s.Type, s.Max = Integer, math.Exp2(float64(t.Bits()))-1
	case zero.CanFloat():
		s.Type, s.Min = Decimal, math.Inf(-1)
	case t.Kind() != reflect.Struct && t.Elem().Kind() == reflect.Uint8:
		s.Type = Binary
	default:
		return false
	}
	return true
}

func (s *Schema) deriveFields(t reflect.Type, outer []reflect.Type) {
	for f := range t.Fields() {
		options := strings.Split(f.Tag.Get("json"), ",")
		if f.Anonymous && options[0] == "" {
			s.deriveFields(f.Type, outer)
			continue
		}
		if !f.IsExported() || options[0] == "-" {
			continue
		}
		module, name := SplitName(options[0], s.Module)
		c := derive(module, name, f.Type, outer)
		c.Quoted = slices.Contains(options[1:], "string")
		c.Optional = c.Optional || slices.Contains(options[1:], "omitzero")
		c.constrain(f.Tag.Get("yang"))
		at := len(s.Children)
		if c.Key {
			at = len(s.keys())
		}
		s.Children = slices.Insert(s.Children, at, c)
	}
}

func (s *Schema) constrain(tag string) {
	for rule := range strings.SplitSeq(tag, ",") {
		switch word, bounds, _ := strings.Cut(rule, "="); word {
		case "":
		case "key":
			s.Key = true
		case "mandatory":
			s.Mandatory = true
		case "default":
			s.Default = bounds
		default: // range or length
			var lo, hi int64
			if _, err := fmt.Sscanf(bounds, "%d..%d", &lo, &hi); err != nil {
				panic(fmt.Sprintf("yang: node %s has the tag %q", s.Name, tag))
			}
			s.Min, s.Max = float64(lo), float64(hi)
		}
	}
}

func (s *Schema) keys() []*Schema {
	n := 0
	for n < len(s.Children) && s.Children[n].Key {
		n++
	}
	return s.Children[:n]
}

// Keys returns the keys of a list, and nothing for any other node.
func (s *Schema) Keys() []*Schema {
	if s.Kind != List {
		return nil
	}
	return s.keys()
}

// Repeats reports whether the node may have several instances.
func (s *Schema) Repeats() bool { return s.Kind == List || s.Kind == LeafList }

// Child returns the child with that name, or nil.
func (s *Schema) Child(module, name string) *Schema {
	for _, c := range s.Children {
		if c.Name == name && c.Module == module {
			return c
		}
	}
	return nil
}

// Member returns the node's name in JSON, inside a node of the module parent
// (RFC 7951 §4).
func (s *Schema) Member(parent string) string {
	if s.Module == parent {
		return s.Name
	}
	return s.Module + ":" + s.Name
}

// SplitName splits "module:name". A bare name is in the module inherited.
func SplitName(member, inherited string) (module, name string) {
	if module, name, ok := strings.Cut(member, ":"); ok {
		return module, name
	}
	return inherited, member
}
