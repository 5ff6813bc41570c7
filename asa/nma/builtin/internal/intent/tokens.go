package intent

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// token is a word or phrase of a request.
type token struct {
	class  class
	text   string // as typed
	value  string // a node's name, a topic or a protocol
	number float64
	prefix netip.Prefix
	// after is the word before it, in lower case, though that be filler.
	after string
	// told is set if someone is its subject, as in "I just shut eth1". That orders nothing.
	told bool
	// respelt is set if the word was not typed as the lexicon has it.
	respelt bool
}

func (t token) is(classes ...class) bool { return slices.Contains(classes, t.class) }
func (t token) says(words ...string) bool {
	return slices.Contains(words, strings.ToLower(t.text))
}
func (t token) about(subject Topic) bool { return t.class == topic && t.value == string(subject) }

// isNoun reports whether an article or a possessive goes before: "the fix" orders nothing.
func (t token) isNoun() bool {
	return slices.Contains([]string{"the", "your", "our", "my", "their", "his", "her", "last", "latest", "recent", "previous", "earlier", "any", "whose", possessive}, t.after)
}

// sentence is a run of tokens.
type sentence []token

// at returns the token at i. Beyond either end lies a stop.
func (s sentence) at(i int) token {
	if i < 0 || i >= len(s) {
		return token{class: stop}
	}
	return s[i]
}

func (s sentence) index(classes ...class) int {
	return slices.IndexFunc(s, func(t token) bool { return t.is(classes...) })
}

func (s sentence) has(classes ...class) bool { return s.index(classes...) >= 0 }

func (s sentence) about(subject Topic) bool {
	return slices.ContainsFunc(s, func(t token) bool { return t.about(subject) })
}

func (s sentence) without(classes ...class) sentence {
	return slices.DeleteFunc(slices.Clone(s), func(t token) bool { return t.is(classes...) })
}

// first returns the first token that is of none of the classes, or a stop.
func (s sentence) first(skipped ...class) token {
	return s.at(slices.IndexFunc(s, func(t token) bool { return !t.is(skipped...) }))
}

// last returns the last token that is of none of the classes, or a stop.
func (s sentence) last(skipped ...class) token {
	i := len(s) - 1
	for i >= 0 && s[i].is(skipped...) {
		i--
	}
	return s.at(i)
}

// scan splits text into tokens, leaving out filler.
func scan(text string, nodes []string) sentence {
	words := split(text, nodes)
	var s sentence
	var previous token
	for len(words) > 0 {
		t, n := nextToken(words, nodes)
		t.after = strings.ToLower(previous.text)
		t.told = previous.says("i", "we", "they", "he", "she", "ive", "weve", "someone", "somebody") ||
			previous.told && previous.is(filler) && !strings.HasSuffix(t.after, " to")
		words, previous = words[n:], t
		last := s.at(len(s) - 1)
		if unit, ok := timeUnit(t.text); ok && !t.is(node) {
			count := 1.0 // "in the last hour"
			if last.is(number) {
				count, s = last.number, s[:len(s)-1]
			}
			t = token{class: duration, text: t.text, number: count * float64(unit)}
		}
		switch {
		case t.says(possessive), t.says(":") && last.is(from, to, on, via, port, protocol): // "Source: r1"
		case t.says("from") && last.says("reply", "replies", "response", "responses", "answer", "answers"):
			s = append(s, token{class: to, text: t.text})
		case t.says("by") && last.is(reached):
			s = append(s, token{class: from, text: t.text})
		case t.says("off") && s.has(traffic) && len(words) > 0 && slices.Contains(nodes, words[0]): // "get the traffic off r3"
			s = append(s, token{class: avoid, text: t.text})
		case t.says("offline") && s.first(polite).is(set): // "take eth1 offline"
			s = append(s, token{class: down, text: t.text})
		case t.says("%", "percent") && last.is(number):
			s[len(s)-1].class = percent
		case t.is(via) && last.is(not, dont):
			s[len(s)-1] = token{class: avoid, text: last.text + " " + t.text}
		case t.says("ip") && (len(words) == 0 || slices.Contains([]string{"?", "of", "on"}, words[0])):
			s = append(s, token{class: topic, text: t.text, value: string(Addresses)})
		case t.is(node) && last.says("give") && len(s.without(polite)) == 1: // "give r2 the address ..."
			s = append(s[:len(s)-1], token{class: add, text: last.text}, t)
		case t.is(unknown) && t.value != "":
			s = append(s, token{text: t.value})
		case !t.is(filler):
			s = append(s, t)
		}
	}
	return s
}

// nextToken reads the longest phrase that words begin with.
func nextToken(words, nodes []string) (t token, length int) {
	for n := min(longestPhrase, len(words)); n > 1; n-- {
		text := strings.Join(words[:n], " ")
		if t, ok := lexicon()[strings.ToLower(text)]; ok {
			t.text = text
			return t, n
		}
	}
	word := words[0]
	t, known := lexicon()[strings.ToLower(word)]
	t.text = word
	if name, ok := findNode(word, nodes); ok && !isArticle(words) {
		return token{class: node, text: word, value: name}, 1
	}
	if known {
		return t, 1
	}
	if prefix, err := parsePrefix(word); err == nil {
		t.class, t.prefix = address, prefix
	} else if n, err := strconv.ParseFloat(word, 64); err == nil && unicode.IsDigit(rune(word[0])) {
		t.class, t.number = number, n
	} else if strings.Trim(word, punctuation+"-") == "" {
		t.class = stop
	} else if patterns().time.MatchString(word) {
		t.class = number
	} else if patterns().reference.MatchString(word) || !strings.ContainsFunc(word, isAlphanumeric) && word != "%" {
		t.class = filler
	} else if meant, ok := respell(word, nodes); ok {
		t, t.text, t.respelt = meant, cmp.Or(meant.text, word), true
	}
	return t, 1
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// possessive is the word that "'s" becomes.
const possessive = "'s"

// isArticle tells "a route" from a node named a.
func isArticle(words []string) bool {
	return strings.EqualFold(words[0], "a") && len(words) > 1 && !strings.ContainsAny(words[1], punctuation+"'0123456789") &&
		lexicon()[strings.ToLower(words[1])].is(unknown, topic, traffic, trouble, filler, fallback, blackhole, report, optimize, repair, diagnose)
}

func findNode(word string, nodes []string) (string, bool) {
	i := slices.Index(nodes, word)
	if i < 0 {
		i = slices.IndexFunc(nodes, func(n string) bool { return strings.EqualFold(n, word) })
	}
	if i < 0 {
		return "", false
	}
	return nodes[i], true
}

func timeUnit(word string) (time.Duration, bool) {
	switch strings.ToLower(word) {
	case "ms", "msec", "millisecond", "milliseconds":
		return time.Millisecond, true
	case "s", "sec", "secs", "second", "seconds":
		return time.Second, true
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, true
	case "h", "hour", "hours":
		return time.Hour, true
	case "day", "days":
		return 24 * time.Hour, true
	}
	return 0, false
}

func isRateUnit(word string) bool {
	return slices.Contains([]string{"bps", "bit", "bit/s", "b/s"}, strings.TrimLeft(strings.ToLower(word), "kmg"))
}

const punctuation = ".,;:!?"

// plain spells marks and arrows in one way.
var plain = sync.OnceValue(func() *strings.Replacer {
	return strings.NewReplacer(
		"\ufeff", "", "\u200b", "", "’", "'", "‘", "'", "“", " ", "”", " ", `"`, " ", "`", " ", "(", " ", ")", " ",
		"<->", " to ", "-->", " to ", "->", " to ", "=>", " to ", "→", " to ", "↔", " to ", "&", " and ",
		"—", " , ", "–", " , ", "…", " . ", "...", " . ", ",", " , ", ";", " ; ", "?", " ? ", "!", " ! ", "%", " % ", "=", " ",
		"<>", " to ", "<=>", " to ", "⇒", " to ", "➜", " to ", " > ", " to ", "|", " , ", "*", " ", "\r", "", "][", "] [", " + ", " and ",
	)
})

// split cuts text into words and marks of punctuation.
func split(text string, nodes []string) []string {
	var words []string
	for line := range strings.Lines(text) {
		line = plain().Replace(retell(line, nodes))
		// A line that begins with a preposition continues the one before.
		fields := strings.Fields(line)
		if len(words) > 0 && len(fields) > 0 && !lexicon()[strings.ToLower(fields[0])].is(from, to, on, via, node) {
			words = append(words, ",")
		}
		for _, field := range fields {
			if field = strings.Trim(field, "'"); !strings.Contains(field, "]:") || strings.HasSuffix(field, ":") { // but not [fd00::4]:80
				field = strings.Trim(strings.Replace(field, "]:", ":", 1), "[]{}<>")
			}
			field = strings.TrimLeft(field, "~≈") // "~30% loss"
			word := field
			if _, err := parsePrefix(word); err != nil {
				word = strings.TrimRight(field, ".:'")
			}
			if word != "" {
				words = append(words, splitWord(word, nodes)...)
			}
			if word != field {
				words = append(words, field[len(field)-1:])
			}
		}
	}
	return words
}

// splitWord opens up the compounds that operators type: r1's, r1:eth1, r1-r4,
// tcp/80, 10.0.0.4:80 and 50ms.
func splitWord(word string, nodes []string) []string {
	isNode := func(w string) bool { _, ok := findNode(w, nodes); return ok }
	if _, err := parsePrefix(word); err == nil || isNode(word) {
		return []string{word}
	}
	if u, err := url.Parse(word); err == nil && (u.Scheme == "http" || u.Scheme == "https") {
		if _, err := parsePrefix(u.Hostname()); err != nil && !isNode(u.Hostname()) {
			return nil // a link to a ticket, say
		}
		return []string{u.Hostname(), "port", cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])}
	}
	if ap, err := netip.ParseAddrPort(word); err == nil {
		return []string{ap.Addr().String(), "port", strconv.Itoa(int(ap.Port()))}
	}
	plain := strings.ReplaceAll(word, "'", "")
	if len(word) > 2 && strings.EqualFold(word[len(word)-2:], "'s") {
		if _, known := lexicon()[strings.ToLower(plain)]; !known {
			return []string{word[:len(word)-2], possessive}
		}
	}
	for i, r := range word {
		if !strings.ContainsRune(":/-", r) || i == len(word)-1 {
			continue
		}
		left, right := word[:i], word[i+1:]
		switch {
		case isNode(left) && isNode(right):
			return []string{left, "to", right}
		case isNode(left) && r == ':' && unicode.IsDigit(rune(right[0])):
			return []string{left, "port", right}
		case isNode(left) && r != '-':
			return []string{left, right}
		case lexicon()[strings.ToLower(left)].is(protocol):
			return []string{left, "port", right}
		case lexicon()[strings.ToLower(right)].is(protocol):
			return []string{right, "port", left}
		case r == '-' && strings.EqualFold(left, "auto"):
			return []string{right}
		case r != '-' && lexicon()[strings.ToLower(left)].is(from, to, diagnose, repair): // "src:r1", "diagnose/fix"
			return []string{left, right}
		case r == '-' && lexicon()[strings.ToLower(right)].is(bytes):
			return []string{left, right}
		}
	}
	if unit := strings.TrimLeft(word, "0123456789."); unit != word {
		if _, ok := timeUnit(unit); ok || isRateUnit(unit) {
			return []string{strings.TrimSuffix(word, unit), unit}
		}
	}
	if plain == "" {
		return nil
	}
	return []string{plain}
}
