// Package redact takes credentials and personal data out of text (ICON OBS-6).
//
// A secret is known by where it stands, such as after "key-string" or in a
// <password> element, or else by how it looks, if a word near it speaks of a
// secret. Addresses, prefixes, interfaces, BGP communities, digests and the words
// around a secret stay, since diagnosis needs them. A secret with no context and
// no well-known form is not found.
//
// Redact whole messages: a secret that is split between two calls is missed.
// All functions are safe for concurrent use.
package redact

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/words"
)

// Mask stands where something was taken out.
const Mask = "[REDACTED]"

// maxNesting is how deep strings within strings are searched. What lies deeper is hidden.
const maxNesting = 8

// A span is a stretch of text to hide.
type span struct{ start, end int }

// Text returns text with each secret replaced by [Mask], and all else as it was.
func Text(text string) string { return Swap(text, mask) }

// JSON is [Text] for a JSON value, and always returns valid JSON. Input that is
// not JSON comes back as a string.
func JSON(value jsontext.Value) jsontext.Value { return SwapJSON(value, mask) }

// SwapJSON is [Swap] for a JSON value.
func SwapJSON(value jsontext.Value, swap func(secret string) string) jsontext.Value {
	if len(value) == 0 {
		return nil
	}
	if !suspect(value) {
		if out := value.Clone(); out.Format() == nil {
			return out
		}
	}
	out, err := rewrite(value, swap)
	if err != nil || !out.IsValid() {
		out, _ = jsontext.AppendQuote(nil, Swap(string(value), swap)) // it mends invalid UTF-8
	}
	return out
}

func rewrite(value jsontext.Value, swap func(string) string) (jsontext.Value, error) {
	var out bytes.Buffer
	from, to := jsontext.NewDecoder(bytes.NewReader(value)), jsontext.NewEncoder(&out)
	names := []string{""} // the member being read at each depth; an array passes its own on
	var starts []int64    // where each open object or array began
	section := 0          // the depth of the outermost one whose name says that all in it is secret
	kubernetes := bytes.Contains(value, []byte(`"Secret"`)) && isKubernetesSecret(string(value))
	webKey := bytes.Contains(value, []byte(`"`+keyType+`"`))
	for {
		token, err := from.ReadToken()
		if errors.Is(err, io.EOF) {
			return bytes.TrimSpace(out.Bytes()), nil
		} else if err != nil {
			return nil, err
		}
		name := &names[len(names)-1]
		switch kind := token.Kind(); kind {
		case '{', '[':
			if section == 0 && opensSection(*name, kubernetes) {
				section = len(names)
			}
			names, starts = append(names, *name), append(starts, from.InputOffset()-1)
		case '}', ']':
			names, starts = names[:len(names)-1], starts[:len(starts)-1]
			if len(names) == section {
				section = 0
			}
		case '"', '0':
			text := token.String()
			if within, n := from.StackIndex(from.StackDepth()); within == '{' && n%2 == 1 {
				if *name = text; words.Among(text, " value val Value ") {
					*name = leafOf(value[starts[len(starts)-1]:])
				}
			} else if holdsSecret(*name, text) || kind == '"' && (section > 0 && secretInSection(*name, text) || webKey && privateInWebKey(*name)) {
				token = jsontext.String(replace(text, []span{{0, len(text)}}, swap))
			} else if kind == '"' {
				token = jsontext.String(Swap(text, swap))
			}
		}
		if err := to.WriteToken(token); err != nil {
			return nil, err
		}
	}
}

func find(text string, depth int) []span {
	if depth > maxNesting {
		return []span{{0, len(text)}}
	}
	view, escaped := searchEscaped(text, depth)
	view, quoted := searchStrings(view, depth)
	return slices.Concat(escaped, quoted, byForm(view), inElements(view), inAssignments(view), inWebKeys(view), inPairs(view), inTables(view), inRequests(view), inCommands(view))
}

// searchStrings searches each quoted passage as a text of its own, such as a
// configuration inside JSON. In the view that it returns, each is one blank word.
func searchStrings(text string, depth int) (view string, spans []span) {
	if !strings.ContainsAny(text, `"'`) {
		return text, nil
	}
	blanked := []byte(text)
	for _, m := range patterns().quoted.FindAllStringIndex(text, -1) {
		start, end := m[0]+1, m[1]-1
		if !strings.ContainsAny(text[start:end], " \t\\") {
			continue
		}
		inner, offsets := unescape(text[start:end])
		for _, s := range find(inner, depth+1) {
			spans = append(spans, span{start + offsets[s.start], start + offsets[s.end]})
		}
		copy(blanked[start:end], strings.Repeat("_", end-start))
	}
	return string(blanked), spans
}

// unescape undoes JSON's escapes of ASCII, and says where each byte came from.
func unescape(text string) (string, []int) {
	plain, offsets := make([]byte, 0, len(text)), make([]int, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		b := text[i]
		offsets = append(offsets, i)
		if b == '\\' && i+1 < len(text) {
			if k := strings.IndexByte(`nrt"\/`, text[i+1]); k >= 0 {
				b, i = "\n\r\t\"\\/"[k], i+1
			} else if text[i+1] == 'u' && i+6 <= len(text) {
				if code, err := strconv.ParseUint(text[i+2:i+6], 16, 7); err == nil {
					b, i = byte(code), i+5
				}
			}
		}
		plain = append(plain, b)
	}
	return string(plain), append(offsets, len(text))
}
