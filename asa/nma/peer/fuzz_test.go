package peer

import (
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
)

func FuzzHandOffs(f *testing.F) {
	f.Add("please ask R4 to show routes; and then ask r5: ask r6 to fix it")
	f.Fuzz(func(t *testing.T, text string) {
		for _, r := range requestsIn(a2u.Words(text)) {
			if words := r.Intent.NaturalLanguage.Text; r.Node == "" || len(words) >= len(text) || !strings.Contains(text, words) {
				t.Errorf("%q is asked for %q", r.Node, words)
			}
		}
	})
}
