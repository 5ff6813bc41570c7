package redact

import (
	"net/netip"
	"strings"

	"github.com/tendril/tendril/internal/words"
)

// This file finds the secrets that have no telling name of their own, but stand
// in an object, block or element that has one: "secrets", or <key-string>.

// longestSection bounds the search for a section's end, so that nested ones take linear time.
const longestSection = 4 << 10

// descriptions end the names of what is said about a secret.
const descriptions = " id name names type kind format encoding algorithm algo method mode cipher version status state enabled " +
	"user username login host hostname server address port url path file dir ref source provider namespace role scope " +
	"description comment policy length lifetime time date at created updated expires expiry index level digest checksum fingerprint etag nonce "

func describes(name string) bool {
	parts := split(name)
	return len(parts) > 0 && (words.Among(parts[len(parts)-1], descriptions) || words.Among(parts[0], " public pub "))
}

// opensSection reports whether all that a field holds is secret. In a Kubernetes
// Secret, which the document says that it is, that goes for its data.
func opensSection(name string, kubernetes bool) bool {
	return hintOf(name) == secret || kubernetes && words.Among(name, " data stringData ")
}

func isKubernetesSecret(document string) bool {
	return strings.Contains(document, "Secret") && patterns().kubernetes.MatchString(document)
}

// secretInSection is [holdsSecret] for a field within a section.
func secretInSection(name, value string) bool {
	address, err := netip.ParseAddr(value)
	isAddress := err == nil && (address.Is4() || strings.Contains(value, "::")) // and not eight bytes in hexadecimal
	return len(value) > 3 && !isAddress && !describes(name) && !words.Among(strings.ToLower(value), " true false null none enable disable enabled disabled ") &&
		(!isNumber(value) || len(value) > 5)
}

// section returns the braces, or else the indented lines, that follow the name at
// text[name], whose value would start at text[at]. It is empty if neither does.
func section(text string, name, at int) span {
	text = text[:min(len(text), at+longestSection)]
	rest := text[at:]
	if !strings.HasPrefix(rest, "{") {
		lineStart := strings.LastIndexByte(text[max(0, name-longestSection):name], '\n') + 1 + max(0, name-longestSection)
		if !strings.HasPrefix(rest, "\n") && !strings.HasPrefix(rest, "\r\n") || strings.Trim(text[lineStart:name], " \t-\ufeff") != "" {
			return span{}
		}
		return block(text, at, name-lineStart)
	}
	depth := 0
	for i := range len(rest) {
		switch rest[i] {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return span{at, at + i}
			}
		}
	}
	return span{at, len(text)}
}

// items returns the entries of a YAML list in a section that are bare values.
func items(text string, s span) (spans []span) {
	for _, m := range patterns().item.FindAllStringSubmatchIndex(text[s.start:s.end], -1) {
		spans = append(spans, span{s.start + m[2], s.start + m[3]})
	}
	return spans
}

// elementSections returns, in order, the content of each XML element that has a secret's name and holds others.
func elementSections(text string) (sections []span) {
	for _, m := range patterns().parent.FindAllStringSubmatchIndex(text, -1) {
		name := text[m[2]:m[3]]
		if len(sections) > 0 && m[0] < sections[len(sections)-1].end || !opensSection(lastNode(name), false) {
			continue
		}
		if n := strings.Index(text[m[1]:min(len(text), m[1]+longestSection)], "</"+name+">"); n >= 0 {
			sections = append(sections, span{m[1], m[1] + n})
		}
	}
	return sections
}
