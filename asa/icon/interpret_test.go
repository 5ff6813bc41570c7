package icon

import (
	"strings"
	"testing"
)

// Whatever is said, the answer is a question or a valid order whose target the
// words name, and putting "do not" in front never orders anything.
func FuzzInterpret(f *testing.F) {
	for _, seed := range []string{"pause everything touching r4", "Kill r2's agent and roll back, now!", "undo task t-1", "stop it", "\xff ?"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		nodes := []string{"r2", "r4"}
		if negated := interpret("do not "+text, nodes); negated.Command != "" {
			t.Errorf("the negation gave %+v", negated)
		}
		got := interpret(text, nodes)
		if (got.Command == "") == (got.Question == "") {
			t.Fatalf("got %+v, want a command or else a question", got)
		}
		o := got.Order
		if name := o.Task + o.Context + o.Agent + o.Touching; got.Command != "" && !strings.Contains(strings.ToLower(text), strings.ToLower(name)) {
			t.Errorf("got %+v, whose target the words do not name", got)
		}
	})
}
