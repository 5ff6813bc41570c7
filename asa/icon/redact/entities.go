package redact

import (
	"html"
	"regexp"
	"strings"
	"sync"
)

var escapedText = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`>([^<>]*&#?\w{1,8};[^<>]*)</`) })

// searchEscaped searches the text of each XML element that has entities in it as
// a text of its own, such as a configuration in a leaf. In the view that it
// returns, each is one blank word.
func searchEscaped(text string, depth int) (view string, spans []span) {
	if !strings.Contains(text, "</") || !strings.Contains(text, "&") {
		return text, nil
	}
	blanked := []byte(text)
	for _, m := range escapedText().FindAllStringSubmatchIndex(text, -1) {
		start, end := m[2], m[3]
		inner, offsets := unescapeXML(text[start:end])
		for _, s := range find(inner, depth+1) {
			spans = append(spans, span{start + offsets[s.start], start + offsets[s.end]})
		}
		copy(blanked[start:end], strings.Repeat("_", end-start))
	}
	return string(blanked), spans
}

// unescapeXML undoes the entities that stand for ASCII, and says where each byte came from.
func unescapeXML(text string) (string, []int) {
	const longest = 10
	plain, offsets := make([]byte, 0, len(text)), make([]int, 0, len(text)+1)
	for i := 0; i < len(text); i++ {
		b := text[i]
		if offsets = append(offsets, i); b == '&' {
			n := strings.IndexByte(text[i:min(len(text), i+longest)], ';')
			if char := html.UnescapeString(text[i : i+n+1]); len(char) == 1 {
				b, i = char[0], i+n
			}
		}
		plain = append(plain, b)
	}
	return string(plain), append(offsets, len(text))
}
