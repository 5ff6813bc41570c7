// Package words has the small things that messages for people are made with.
package words

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Count writes a number of things, such as "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Among reports whether word is in a list that has a space around each entry.
// Such a list is a constant, and so costs nothing at start.
func Among(word, list string) bool { return word != "" && strings.Contains(list, " "+word+" ") }

// Clip returns at most so many bytes of text, as valid UTF-8.
func Clip(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "")
}

// Shorten is [Clip] that marks a cut with an ellipsis, and leaves a text that fits alone.
func Shorten(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return Clip(text, bytes) + "…"
}

// Nearest returns the known word that word may be a slip for, or "". Letter
// case does not count, and the first of equally near words wins.
func Nearest[T ~string](word T, known []T) T {
	if len(known) == 0 {
		return ""
	}
	lower := strings.ToLower(Clip(string(word), 100))
	distance := func(other T) int { return levenshtein.ComputeDistance(lower, strings.ToLower(string(other))) }
	best := slices.MinFunc(known, func(a, b T) int { return distance(a) - distance(b) })
	swapped := distance(best) == 2 && slices.Equal(letters(lower), letters(string(best)))
	if swapped || distance(best) <= max(1, len(best)/3) {
		return best
	}
	return ""
}

func letters(word string) []rune { return slices.Sorted(slices.Values([]rune(strings.ToLower(word)))) }
