package redact

import (
	"net/url"
	"slices"
	"strings"

	"github.com/tendril/tendril/internal/words"
)

// This file finds a secret in a layout that no other rule knows: a word that
// looks like one, near a word that speaks of one. Neither is enough alone.

// A look is how much a word is like a password.
type look int

const (
	plainLook  look = iota
	numbered        // maple-grove-4, but also core-sw-01
	mixed           // Lagoon7781, but also CoreSwitch01
	unnameable      // Tundra!55: nothing in a network is called that
)

const (
	// nearby is how many words from its cue a secret may stand.
	nearby = 12
	// naming words are followed by the name of something.
	naming = " user username account name chain key-chain keychain group profile policy role view host hostname device node router " +
		"interface port vrf ssid essid id on at for from in as of description realm domain gateway peer neighbor server " +
		"between toward towards neighbour site route-map prefix-list access-list acl "
	// stating words are followed by a value, and so is "to" near a changing word.
	stating  = " is was now are be use using try with / = -> => "
	changing = " set sets change changed reset update updated rotate rotated switch switched "
	// logins speak of a secret without naming it.
	logins = " login logon log-in creds credentials credential "
)

func lookOf(word string) look {
	const shortest, symbols = 6, "!#$%^&*?~"
	word = strings.TrimRight(word, "?")
	has := func(chars string) bool { return strings.ContainsAny(word, chars) }
	lower, upper := has("abcdefghijklmnopqrstuvwxyz"), has("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	switch {
	case len(word) < shortest || len(word) > 128 || !lower && !upper || has(" \t\\/=:<>[]{}()|`\"") || strings.ContainsAny(word[:1], "-$%*#&~"):
		return plainLook
	case strings.ContainsAny(strings.TrimRight(word, "!*#%"), symbols), has(symbols) && has(digits) && !has("%"):
		return unnameable
	case len(word) < 8 || !has(digits) || has(".@,") || patterns().technical.MatchString(word) || patterns().modifier.MatchString(strings.ToLower(word)):
		return plainLook
	case lower && upper:
		return mixed
	}
	return numbered
}

// byLook returns the words of a line that look like the secret of which it speaks.
// If another rule has found one there, it takes more to be a second.
func (l line) byLook(found bool) (spans []span) {
	var cues, changes, algorithms []int
	var read bool
	near := func(places []int, i int) bool {
		k, _ := slices.BinarySearch(places, i-nearby)
		return k < len(places) && places[k] <= i+nearby
	}
	for i, w := range l.words {
		text, value := w.bare()
		look, before := lookOf(text), l.word(i-1)
		named := words.Among(before.text, naming) || before.text == "and" && l.word(i-3).text == "between"
		if look == plainLook || hintOf(w.text) != harmless || look != unnameable && named {
			continue
		}
		if !read {
			cues, changes, algorithms = l.cues()
			read = true
		}
		stated := words.Among(before.text, stating) || before.text == "to" && near(changes, i)
		followsAlgorithm := !found && len(algorithms) > 0 && algorithms[0] < i && near(algorithms, i)
		if near(cues, i) && (look == unnameable || stated || look == mixed && !found && before.text != "to") || followsAlgorithm {
			spans = append(spans, value)
		}
	}
	return spans
}

// cues returns where a line speaks of a secret, where of a change, and where a
// line about authentication names an algorithm.
func (l line) cues() (cues, changes, algorithms []int) {
	authenticates := l.snmp
	for i, w := range l.words {
		text := strings.Trim(w.text, "():")
		h := hintOf(text)
		switch authenticates = authenticates || h != harmless; {
		case h == maybeSecret && (words.Among(l.word(i-1).text, openKeys) || words.Among(l.word(i+1).text, " chain id pair exchange ")):
		case h == secret, h == maybeSecret, h == community && l.snmp, words.Among(text, logins), words.Among(text, " log logs logged sign ") && l.word(i+1).text == "in":
			cues = append(cues, i)
		case words.Among(text, changing):
			changes = append(changes, i)
		case authenticates && patterns().algorithm.MatchString(text):
			algorithms = append(algorithms, i)
		}
	}
	return cues, changes, algorithms
}

// isRandom reports whether a word changes between capitals, small letters and
// digits as often as a generated token does, and no name or digest.
func isRandom(word string) bool {
	const shortest = 16
	var seen, last, changes int
	for _, b := range []byte(word) {
		class := 0
		switch {
		case 'a' <= b && b <= 'z':
			class = 1
		case 'A' <= b && b <= 'Z':
			class = 2
		case '0' <= b && b <= '9':
			class = 4
		}
		if class != 0 && last != 0 && class != last {
			changes++
		}
		seen, last = seen|class, class
	}
	return len(word) >= shortest && seen&3 == 3 && 5*changes >= 2*len(word)
}

// inRequests finds the tokens of URLs and of vendors' own headers, whatever they are called.
func inRequests(text string) (spans []span) {
	if !strings.Contains(text, "://") && !strings.Contains(text, "X-") && !strings.Contains(text, "x-") {
		return nil
	}
	for _, m := range patterns().request.FindAllStringSubmatchIndex(text, -1) {
		if m[2] >= 0 && describes(text[m[2]:m[3]]) {
			continue
		}
		start := max(m[4], m[6])
		for _, at := range patterns().token.FindAllStringIndex(text[start:m[1]], -1) {
			if token, _ := url.PathUnescape(text[start+at[0] : start+at[1]]); isRandom(token) {
				spans = append(spans, span{start + at[0], start + at[1]})
			}
		}
	}
	return spans
}
