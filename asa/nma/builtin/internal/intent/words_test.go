package intent_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
)

var wordingsFile = flag.String("wordings", "testdata/wordings.txt", "the wordings to test, for scoring a new batch")

var nodes = []string{"r1", "r2", "r3", "r4", "r5", "blue", "Core-1", "a"}

// describe prints the fields of a request that are set, or "?" for a question.
func describe(r intent.Request, err error) string {
	if err != nil {
		return "?"
	}
	out := []string{string(r.Kind)}
	add := func(label string, values ...any) {
		for _, v := range values {
			if s := fmt.Sprint(v); !slices.Contains([]string{"", "0", "0s", "[]", "false", "invalid Prefix"}, s) {
				out = append(out, label+s)
			}
		}
	}
	t, v := r.Traffic, r.View
	if !t.From.IsZero() || !t.To.IsZero() {
		out = append(out, t.From.String()+">"+t.To.String())
	}
	add("", t.Routing, v.Routing, t.Protocol, t.Port, t.Size, t.MaxLoss, t.MaxDelay, v.Topics, v.Nodes, v.Interface, v.Prefix, v.Since)
	add("v", t.Family, v.Family)
	add("avoid", t.Avoid)
	add("via", t.Via)
	add("all=", v.AllNodes)
	for _, e := range r.Edits {
		add("", e.Verb, e.Object, e.Node, e.Peer, e.Interface, e.Prefix, e.Via, e.Metric, e.State, e.MTU, e.Family, e.Protocol, e.Port)
		add("from=", e.Source)
		add("blackhole=", e.Blackhole)
	}
	return strings.Join(out, " ")
}

func TestWordings(t *testing.T) {
	for want, wordings := range readWordings(t) {
		for _, wording := range wordings {
			turns := strings.Split(strings.ReplaceAll(wording, `\n`, "\n"), " // ")
			r, err := intent.FromWords(turns[0], turns[1:], nodes)
			if got := describe(r, err); got != want {
				t.Errorf("%s\n\tgot  %s (%v)\n\twant %s", wording, got, err, want)
			}
		}
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{"\ufefffix connectivity from r1 to r4\r\n", "fix connectivity\r\nfrom r1\r\nto r4", "\tfix\u00a0connectivity from R1 to R4\n\n"} {
		if got := describe(intent.FromWords(text, nil, nodes)); got != "repair r1>r4" {
			t.Errorf("%q: %s", text, got)
		}
	}
}

func TestQuestionNamesTheUnknownWord(t *testing.T) {
	_, err := intent.FromWords("fix connectivity from r1 to r9", nil, nodes)
	var q *intent.Question
	if !errors.As(err, &q) || q.Unknown != "r9" || !strings.Contains(q.Text, `"r9"`) {
		t.Fatalf("got %#v", err)
	}
}

func FuzzFromWords(f *testing.F) {
	for _, wordings := range readWordings(f) {
		f.Add(wordings[0], "r4")
	}
	f.Fuzz(func(t *testing.T, text, answer string) {
		var q *intent.Question
		if r, err := intent.FromWords(text, []string{answer}, nodes); err != nil && !errors.As(err, &q) || err == nil && r.Kind == "" {
			t.Fatalf("neither a request nor a question: %v, %v", r, err)
		}
	})
}

func ExampleFromWords() {
	nodes := []string{"r1", "r2", "r3"}
	const text = "R1 can't ping r7 any more, please fix it"
	_, err := intent.FromWords(text, nil, nodes)
	fmt.Println(err)
	r, _ := intent.FromWords(text, []string{"sorry, I meant r3"}, nodes)
	fmt.Println(r.Kind, r.Traffic.From, r.Traffic.To)
	// Output:
	// I know no node named "r7". Which node or address do you mean? I know r1, r2, r3.
	// repair r1 r3
}

// readWordings returns the wordings in testdata by what they must mean.
func readWordings(t testing.TB) map[string][]string {
	data, err := os.ReadFile(*wordingsFile)
	if err != nil {
		t.Fatal(err)
	}
	wordings, want := map[string][]string{}, ""
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		if meaning, ok := strings.CutPrefix(line, "= "); ok {
			want = meaning
		} else if line != "" && line[0] != '#' {
			wordings[want] = append(wordings[want], line)
		}
	}
	return wordings
}
