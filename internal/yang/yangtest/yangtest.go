// Package yangtest holds Go types to the YANG modules that they stand for.
package yangtest

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	goyang "github.com/openconfig/goyang/pkg/yang"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/yang"
)

// Modules are YANG modules, compiled from their text.
type Modules struct {
	t   testing.TB
	set *goyang.Modules
}

// Load compiles the modules. One that has no Source, and whatever they import,
// is read from ../shared/yang.
func Load(t testing.TB, modules ...a2u.Module) Modules {
	t.Helper()
	set := goyang.NewModules()
	set.AddPath(need.Shared(t, "yang"))
	for _, m := range modules {
		var err error
		if m.Source != "" {
			err = set.Parse(m.Source, m.Name)
		} else {
			err = set.Read(filepath.Join(need.Shared(t, "yang"), m.Name+"@"+m.Revision+".yang"))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if errs := set.Process(); len(errs) > 0 {
		t.Fatal(errs)
	}
	return Modules{t, set}
}

// Check fails the test wherever the modules' names, revisions and operations
// differ from their text.
func Check(t testing.TB, modules ...a2u.Module) {
	t.Helper()
	loaded := Load(t, modules...)
	for _, m := range modules {
		text := loaded.set.Modules[m.Name]
		if text.Namespace.Name != m.Namespace || m.Namespace != yang.Namespace(m.Name) || text.Current() != m.Revision {
			t.Errorf("%s is declared as %s@%s, but its text says %s@%s", m.Name, m.Namespace, m.Revision, text.Namespace.Name, text.Current())
		}
		if len(text.RPC) != len(m.Operations) {
			t.Errorf("%s has %d RPCs, but %d are declared", m.Name, len(text.RPC), len(m.Operations))
		}
		for _, op := range m.Operations {
			_, name := yang.SplitName(op.Name, m.Name)
			entry := goyang.ToEntry(text).Dir[name]
			if entry == nil || entry.RPC == nil {
				t.Errorf("%s has no RPC %s", m.Name, name)
				continue
			}
			loaded.compareChildren(op.Name+"/input", yang.Of(m.Name, "input", op.Input), entry.RPC.Input)
			loaded.compareChildren(op.Name+"/output", yang.Of(m.Name, "output", op.Output), entry.RPC.Output)
		}
	}
}

// Compare fails the test wherever a top-level node or a notification differs from its text.
func (m Modules) Compare(s *yang.Schema) {
	m.t.Helper()
	m.compare(s.Name, s, goyang.ToEntry(m.set.Modules[s.Module]).Dir[s.Name])
}

func (m Modules) compare(path string, s *yang.Schema, e *goyang.Entry) {
	m.t.Helper()
	if e == nil {
		m.t.Errorf("%s is in the Go type but not in the module", path)
		return
	}
	if got, want := describeSchema(s), describeEntry(e); got != want {
		m.t.Errorf("%s: the Go type says %q, the module %q", path, got, want)
	}
	if space := e.Namespace().Name; space != yang.Namespace(s.Module) {
		m.t.Errorf("%s: the Go type puts it in %s, the module in %s", path, s.Module, space)
	}
	if s.Mandatory != e.Mandatory.Value() && !strings.Contains(path, "/output/") {
		m.t.Errorf("%s: mandatory is %v in the Go type only", path, s.Mandatory)
	}
	m.compareChildren(path, s, e)
}

func (m Modules) compareChildren(path string, s *yang.Schema, e *goyang.Entry) {
	m.t.Helper()
	rest := children(e)
	for _, c := range s.Children {
		m.compare(path+"/"+c.Name, c, rest[c.Name])
		delete(rest, c.Name)
	}
	if strings.HasSuffix(path, "/output") {
		delete(rest, "error") // a refusal is an error of the protocol, never an output
	}
	for name := range rest {
		m.t.Errorf("%s/%s is in the module but not in the Go type", path, name)
	}
}

// children returns the data nodes below e, looking through choices.
func children(e *goyang.Entry) map[string]*goyang.Entry {
	all := map[string]*goyang.Entry{}
	if e == nil {
		return all
	}
	for name, c := range e.Dir {
		if c.IsChoice() || c.IsCase() {
			maps.Copy(all, children(c))
		} else {
			all[name] = c
		}
	}
	return all
}

func describeSchema(s *yang.Schema) string {
	switch s.Kind {
	case yang.Container:
		return "container"
	case yang.Anydata:
		return "anydata"
	case yang.List:
		var keys []string
		for _, key := range s.Keys() {
			keys = append(keys, key.Name)
		}
		return "list " + strings.Join(keys, " ")
	}
	kind := map[bool]string{false: "leaf ", true: "leaf-list "}[s.Repeats()]
	switch {
	case s.Enum != nil:
		return kind + fmt.Sprint(slices.Sorted(slices.Values(s.Enum)))
	case s.Type == yang.Integer && s.Quoted:
		return kind + "64-bit"
	case s.Type == yang.Integer:
		return kind + fmt.Sprintf("number %.0f..%.0f", s.Min, s.Max)
	case s.Type == yang.Decimal && !s.Quoted:
		return kind + "float without the json option string"
	}
	return kind + map[yang.Type]string{
		yang.String: "string", yang.Prefixed: "string", yang.Boolean: "boolean", yang.Decimal: "decimal64",
		yang.DateAndTime: "date-and-time", yang.Binary: "binary", yang.EmptyType: "empty",
	}[s.Type]
}

func describeEntry(e *goyang.Entry) string {
	switch {
	case e.Kind == goyang.AnyDataEntry:
		return "anydata"
	case e.IsList():
		return "list " + e.Key
	case e.Type == nil:
		return "container"
	}
	kind := map[bool]string{false: "leaf ", true: "leaf-list "}[e.IsLeafList()]
	switch t := e.Type; t.Kind {
	case goyang.Yenum:
		return kind + fmt.Sprint(t.Enum.Names())
	case goyang.Yint64, goyang.Yuint64:
		return kind + "64-bit"
	case goyang.Yint8, goyang.Yint16, goyang.Yint32, goyang.Yuint8, goyang.Yuint16, goyang.Yuint32:
		return kind + "number " + t.Range.String()
	case goyang.Ybool, goyang.Ydecimal64, goyang.Ybinary, goyang.Yempty:
		return kind + t.Kind.String()
	}
	if e.Type.Name == "date-and-time" {
		return kind + e.Type.Name
	}
	return kind + "string"
}
