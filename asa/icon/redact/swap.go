package redact

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// stem begins both [Mask] and a reference to a secret that is kept elsewhere,
// such as [REDACTED:mfrggzdfmztwq2lk]. Neither is redacted again.
const stem = "[REDACTED"

var marks = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[REDACTED(?::[a-z2-7]{16})?\]`) })

func mask(string) string { return Mask }

// Swap returns text with each secret replaced by what swap makes of it.
func Swap(text string, swap func(secret string) string) string {
	if !suspect(text) {
		return text
	}
	view := text
	if strings.Contains(text, stem) { // a mark is searched as the one word that it stands for
		view = marks().ReplaceAllStringFunc(text, func(mark string) string { return "x" + strings.Repeat("0", len(mark)-2) + "z" })
	}
	return replace(text, find(view, 0), swap)
}

// replace swaps the stretches that spans cover, apart from the marks in them.
func replace(text string, spans []span, swap func(string) string) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var kept [][]int
	if strings.Contains(text, stem) {
		kept = marks().FindAllStringIndex(text, -1)
	}
	var out strings.Builder
	done := 0
	hide := func(start, end int) {
		if start = max(start, done); start < end {
			out.WriteString(text[done:start])
			out.WriteString(swap(text[start:end]))
			done = end
		}
	}
	for len(spans) > 0 {
		s := spans[0]
		for spans = spans[1:]; len(spans) > 0 && spans[0].start < s.end; spans = spans[1:] {
			s.end = max(s.end, spans[0].end)
		}
		for ; len(kept) > 0 && kept[0][0] < s.end; kept = kept[1:] {
			hide(s.start, kept[0][0])
			if s.start = max(s.start, kept[0][1]); kept[0][1] > s.end {
				break
			}
		}
		hide(s.start, s.end)
	}
	return out.String() + text[done:]
}

// leafOf returns the name under which the member "value" of the object at the
// start of text is judged: that of the YANG node to which its "path" leads, or
// else its "name" or "key".
func leafOf(text []byte) string {
	const longest = 64 << 10 // so that nested objects are not read again and again
	var object struct{ Path, Name, Key jsontext.Value }
	// What follows those may be cut off or of any shape.
	_ = json.UnmarshalDecode(jsontext.NewDecoder(bytes.NewBuffer(text[:min(len(text), longest)])), &object, json.MatchCaseInsensitiveNames(true))
	for _, member := range []jsontext.Value{object.Path, object.Name, object.Key} {
		if name, err := jsontext.AppendUnquote(nil, member); err == nil && len(name) > 0 {
			return lastNode(string(name))
		}
	}
	return "value"
}
