package netconf

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzPath(f *testing.F) {
	f.Add(`/a:b/c[d='e/]'][f="g'"]/h:i/h:j`)
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := parsePath(text); err == nil {
			if again, err := parsePath(p.String()); err != nil || !reflect.DeepEqual(p, again) {
				t.Fatalf("%q came back as %q, %v", text, again, err)
			}
		}
	})
}

func FuzzXML(f *testing.F) {
	f.Add(`<a xmlns="u" xmlns:p="v"><c>p:x &lt;</c><p:b> </p:b></a>`)
	f.Fuzz(func(t *testing.T, text string) {
		if e, err := parseXML([]byte(text), ""); err == nil {
			if again, err := parseXML([]byte(e.xml("")), ""); err == nil && again.line() != e.line() {
				t.Fatalf("%q came back as %q", e.line(), again.line())
			}
		}
	})
}

func TestXMLIsBoundedInDepth(t *testing.T) {
	for depth, fits := range map[int]bool{64: true, 65: false, 1_000_000: false} {
		if _, err := parseXML([]byte(strings.Repeat("<a>", depth)+strings.Repeat("</a>", depth)), ""); (err == nil) != fits {
			t.Errorf("%d levels: %v", depth, err)
		}
	}
}
