package intent

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxText is the longest request, in bytes, that is read as words.
const maxText = 4096

const examples = `Try "show routes on NODE", "why can't NODE reach ADDRESS?" or "fix connectivity from NODE to ADDRESS".`

// FromWords understands text, given the names of the known nodes and the
// answers to the questions asked so far, oldest first. Its error is always a
// [*Question].
func FromWords(text string, answers, nodes []string) (Request, error) {
	r := reader{nodes}
	var s sentence
	request, err := Request{}, ask("The request is over %d bytes long. What is it, in a sentence or two?", maxText)
	if len(text) <= maxText {
		s = scan(text, nodes)
		request, err = r.read(s)
	}
	for _, answer := range answers {
		if len(answer) > maxText {
			continue
		}
		// Without a question, the answer is to one that the agent asked about the network.
		q := &Question{slot: stop}
		errors.As(err, &q)
		s = r.amend(s, q, scan(answer, nodes))
		request, err = r.read(s)
	}
	return request, err
}

// Familiar reports whether every word of a text is in the lexicon or names one
// of the nodes, so that knowing more nodes could not change its meaning.
func Familiar(text string, nodes []string) bool {
	return len(text) > maxText || !slices.ContainsFunc(scan(text, nodes), func(t token) bool { return t.is(unknown) || t.respelt })
}

func ask(format string, args ...any) error {
	return &Question{Text: fmt.Sprintf(format, args...), slot: stop}
}

// askFor asks for the value that belongs after a preposition.
func askFor(slot class, text string) error { return &Question{Text: text, slot: slot} }

// reader reads sentences about a known set of nodes.
type reader struct{ nodes []string }

// amend returns what was asked, as the answer to q leaves it.
func (r reader) amend(asked sentence, q *Question, answer sentence) sentence {
	bare := answer.without(stop, polite)
	if len(bare) > 1 && bare[0].says("no") && answer.at(1).is(stop) { // "no, r4"
		answer, bare = answer[2:], bare[1:]
	}
	if q.suggestion != "" && len(bare) == 1 && bare[0].is(yes) {
		bare = sentence{{class: node, text: q.suggestion, value: q.suggestion}}
	}
	if name := bare.without(yes, to, from, on, verb); q.Unknown != "" && len(name) == 1 && name[0].is(node, address, here, unknown) {
		amended := slices.Clone(asked)
		for i, t := range amended {
			if t.text == q.Unknown {
				amended[i] = name[0]
			}
		}
		return amended
	}
	_, err := r.read(answer)
	switch {
	case slices.ContainsFunc(answer, token.isOrder) || answer.has(asks):
		if err == nil || answer.has(node, address, topic) {
			return answer
		}
		// "Fix it": the answer brings the verb, and the request the traffic.
		return slices.Concat(answer, sentence{{class: stop}}, asked.only(node, address, here, from, to, between, and, reach, protocol, port, number))
	case q.Text == "" && len(bare) <= 3 && bare.has(unknown) && len(bare.withoutInterfaces().without(node, on)) == 0: // which of two links
		return slices.Concat(asked.trimmed(), bare.only(node), sentence{{class: dev}}, bare.only(unknown))
	case q.slot != stop && bare.at(0).is(node, address, here, number, unknown) && len(bare) == 1:
		return slices.Concat(asked.trimmed(), sentence{{class: q.slot}}, bare)
	case q.slot != stop:
		return slices.Concat(asked.trimmed(), answer)
	case asked.has(repair) && !asked.has(dont, not, hedge, except, asks, verb) && !answer.has(topic):
		return slices.Concat(asked.only(repair), answer)
	}
	return answer
}

func (s sentence) only(classes ...class) sentence {
	return slices.DeleteFunc(slices.Clone(s), func(t token) bool { return !t.is(classes...) })
}

// trimmed drops the final punctuation, unless it makes a question.
func (s sentence) trimmed() sentence {
	for len(s) > 0 && s[len(s)-1].is(stop) && !s[len(s)-1].says("?") {
		s = s[:len(s)-1]
	}
	return s
}

func (t token) isEdit() bool { return t.is(add, remove, set, raise, lower, block, unblock) }
func (t token) isOrder() bool {
	return t.isEdit() || t.is(repair, diagnose, show, report, assure, optimize, connect, unsupported)
}

func (r reader) read(s sentence) (Request, error) {
	m, err := moodOf(s)
	if err != nil {
		return Request{}, err
	}
	kind := m.kind(s)
	switch kind {
	case "":
		if i := s.index(unknown); i >= 0 && looksLikeName(s[i].text) {
			return Request{}, r.unknownName(s[i].text)
		}
		return Request{}, ask("I do not understand that. What would you like me to do? %s", examples)
	case Query:
		view, err := r.view(s)
		return Request{Kind: kind, View: view}, err
	case Change:
		edits, err := r.edits(s)
		return Request{Kind: kind, Edits: edits}, err
	}
	t, err := r.traffic(s.withoutInterfaces(), kind)
	return Request{Kind: kind, Traffic: t}, err
}

// unknownName asks about a word that stands where a node's name should.
func (r reader) unknownName(word string) error {
	q := &Question{Unknown: word, slot: stop}
	if strings.Count(word, ".") >= 2 && strings.Trim(word, "0123456789./") == "" || strings.Count(word, ":") >= 2 {
		q.Text = fmt.Sprintf("%q is not a valid address or prefix. Which do you mean?", word)
		return q
	}
	near := slices.DeleteFunc(slices.Clone(r.nodes), func(n string) bool {
		return !oneEditApart(strings.ToLower(n), strings.ToLower(word))
	})
	known := slices.Sorted(slices.Values(r.nodes))
	if len(known) > 12 {
		known = append(known[:12], "…")
	}
	q.Text = fmt.Sprintf("I know no node named %q. Which node or address do you mean? I know %s.", word, strings.Join(known, ", "))
	if len(near) == 1 {
		q.suggestion = near[0]
		q.Text = fmt.Sprintf("I know no node named %q. Do you mean %s?", word, near[0])
	}
	return q
}

func oneEditApart(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1
}

// looksLikeName reports whether an unknown word cannot be mere chatter.
func looksLikeName(word string) bool { return strings.ContainsAny(word, "0123456789_:") }

// looksLikeProse reports whether an unknown word is an English verb or adverb.
func looksLikeProse(word string) bool {
	word = strings.ToLower(word)
	return len(word) > 5 && (strings.HasSuffix(word, "ly") || strings.HasSuffix(word, "ing") || strings.HasSuffix(word, "ed"))
}
