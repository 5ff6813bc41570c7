package intent

import (
	"slices"
	"strings"
	"unicode"
)

// respell returns the word of the lexicon that an unknown word stands for: as
// an inflection, or with a slip of the fingers. It never makes a node's name or
// an order to edit, and gives up if two meanings are as near.
func respell(word string, nodes []string) (token, bool) {
	word = strings.ToLower(word)
	if len(word) < 3 || len(word) > 20 || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) ||
		slices.ContainsFunc(nodes, func(n string) bool { return len(n) > 2 && oneEditApart(strings.ToLower(n), word) }) {
		return token{}, false
	}
	for _, ending := range []string{"s", "es", "d", "ed", "ing"} {
		if stem, ok := strings.CutSuffix(word, ending); ok {
			if t, known := lexicon()[stem]; known {
				return t, t.is(trouble, reach, traffic, works, topic) // "fixes" and "removed" order nothing
			}
		}
	}
	var found []token
	for _, candidate := range slips(word) {
		t, known := lexicon()[candidate]
		if t.text = candidate; known && !t.isEdit() && !t.is(unknown, unsupported, connect, yes) && (!t.is(repair) || surely(word, candidate)) {
			found = append(found, t)
		}
	}
	if len(found) == 0 || slices.ContainsFunc(found, func(t token) bool { return t.class != found[0].class || t.value != found[0].value }) {
		return token{}, false
	}
	return found[0], true
}

// slips returns what a word may have been meant to be. A short word is too
// near to too many others for more than swapped or doubled letters.
func slips(word string) (meant []string) {
	const long, letters = 6, "abcdefghijklmnopqrstuvwxyz"
	for i := range len(word) {
		if i > 0 {
			meant = append(meant, word[:i-1]+word[i:i+1]+word[i-1:i]+word[i+1:])
		}
		if i > 0 && (word[i] == word[i-1] || len(word) > long) {
			meant = append(meant, word[:i]+word[i+1:])
		}
		for _, letter := range letters {
			if i > 0 && len(word) >= long-1 {
				meant = append(meant, word[:i]+string(letter)+word[i:])
			}
			if i > 0 && len(word) > long {
				meant = append(meant, word[:i]+string(letter)+word[i+1:])
			}
		}
	}
	if len(word) >= long-1 {
		meant = append(meant, word+"e")
	}
	return meant
}

// surely reports whether a slip is no other form of the word, as "resolver" is of "resolve".
func surely(typed, meant string) bool {
	last := len(typed) - 1
	return typed[last] == meant[len(meant)-1] || len(typed) < len(meant) || len(typed) == len(meant) && typed[last] == meant[last-1]
}
