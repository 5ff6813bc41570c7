package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxWords = 1024 // bytes
	examples = `Say, for example, "never shut links on core routers", "ask before deleting routes on r3" or "change one core router at a time".`
)

// A sense is what a word or phrase contributes to a rule.
type sense uint8

const (
	filler sense = iota
	never
	ask
	oneAtATime
	shutting
	deleting
	adding
	changing
	linkNoun
	routeNoun
	addressNoun
	filterNoun
)

// phrases returns the vocabulary. It has no "except", "unless" or "only", so a
// sentence that turns on one gets a question.
func phrases() map[string]sense {
	vocabulary := map[string]sense{}
	for s, all := range map[sense]string{
		never:       "never|do not|don't|dont|must not|must never|may not|cannot|can't|no|nobody|no one|forbid|deny|is forbidden|are forbidden",
		ask:         "ask before|ask me before|ask a person before|needs approval|need approval|requires approval|require approval|require approval for|require approval to",
		oneAtATime:  "at a time",
		shutting:    "shut|shut down|shutdown|shutdowns|shutting|shutting down|disable|disabled|disabling|take down|taken down|bring down|brought down",
		deleting:    "delete|deleted|deleting|remove|removed|removing",
		adding:      "add|added|adding|create|created|creating",
		changing:    "change|changes|changed|changing|touch|touched|touching|modify|modified|modifying|under change",
		linkNoun:    "link|links|interface|interfaces|port|ports",
		routeNoun:   "route|routes",
		addressNoun: "address|addresses",
		filterNoun:  "filter|filters|firewall rules",
		filler:      "a|an|the|any|all|on|in|of|at|to|from|or|and|be|may|should|must|ever|always|please|agent|agents|one|anything|router|routers|device|devices|node|nodes|domain",
	} {
		for phrase := range strings.SplitSeq(all, "|") {
			vocabulary[phrase] = s
		}
	}
	return vocabulary
}

// A sentence is the senses of some words, and the places that they name.
type sentence struct {
	senses []sense
	where  match
}

// read splits text into phrases, longest first, and names of the inventory or of members.
// It stops at the first word that it does not know.
func (d *document) read(text string, members []string) (s sentence, unknown string) {
	words := strings.Fields(strings.NewReplacer("’", "'", ",", " ").Replace(strings.ToLower(strings.TrimRight(text, ".! \n"))))
	places := []struct {
		names []string
		into  *[]string
	}{
		{slices.Concat(keys(d.Inventory.Devices), members), &s.where.Nodes},
		{d.Inventory.distinct(func(d device) string { return d.Role }), &s.where.Roles},
		{d.Inventory.distinct(func(d device) string { return d.Domain }), &s.where.Domains},
	}
	vocabulary := phrases()
next:
	for len(words) > 0 {
		for _, p := range places {
			if i := slices.IndexFunc(p.names, func(name string) bool { return strings.EqualFold(name, words[0]) }); i >= 0 {
				*p.into, words = sortedSet(append(*p.into, p.names[i])), words[1:]
				continue next
			}
		}
		for n := min(4, len(words)); n > 0; n-- {
			if meant, ok := vocabulary[strings.Join(words[:n], " ")]; ok {
				s.senses, words = append(s.senses, meant), words[n:]
				continue next
			}
		}
		return s, words[0]
	}
	return s, ""
}

// among returns the sentence's senses from first to last.
func (s sentence) among(first, last sense) []sense {
	return slices.DeleteFunc(slices.Clone(s.senses), func(x sense) bool { return x < first || x > last })
}

// interpret turns plain words into a rule, and says what that means. If it is not
// sure of every word, it returns only a question (ICON ARC-1).
func (d *document) interpret(text string, members []string) (r rule, meaning, question string) {
	s, unknown := d.read(text, members)
	if unknown != "" {
		return r, "", fmt.Sprintf("What does %.40q mean here? It is no device, role or domain of the inventory. %s", unknown, examples)
	}
	rulings, verbs, nouns := s.among(never, oneAtATime), s.among(shutting, changing), s.among(linkNoun, filterNoun)
	if len(verbs) == 0 && slices.Equal(rulings, []sense{oneAtATime}) {
		verbs = []sense{changing}
	}
	switch {
	case len(rulings) != 1:
		return r, "", "Is this to be forbidden, to wait for approval, or to happen one at a time? " + examples
	case len(verbs) != 1 || len(nouns) > 1:
		return r, "", "Which one kind of change is meant? " + examples
	case verbs[0] == shutting && !slices.Equal(nouns, []sense{linkNoun}):
		return r, "", "Is it links that are shut? " + examples
	case count(s.where.Nodes != nil, s.where.Roles != nil, s.where.Domains != nil) > 1:
		return r, "", "Which devices are meant? Name devices, roles or domains, but only one kind in a rule."
	}

	r = rule{Reason: strings.Join(strings.Fields(text), " "), Match: s.where}
	object := "anything"
	if len(nouns) == 1 {
		object = map[sense]string{linkNoun: "link", routeNoun: "route", addressNoun: "address", filterNoun: "filter"}[nouns[0]]
		r.Match.Objects, object = []string{object}, "any "+object
	}
	verb := "changes"
	switch verbs[0] {
	case shutting:
		verb, r.Match.Effects, r.Match.Objects = "shuts", []effect{shutsLink}, nil
	case deleting:
		verb, r.Match.Effects = "deletes", []effect{deletes}
	case adding:
		verb, r.Match.Effects = "adds", []effect{adds}
	}
	var name, fate string
	switch rulings[0] {
	case never:
		name, fate, r.Then = "deny", "is refused, whoever approves it", deny
	case ask:
		name, fate, r.Need = "approve", "waits for a person", &need{Approvals: 1}
	default:
		name, fate, r.Limit = "one-at-a-time", "waits until no other such plan runs", quota{Tasks: 1}
	}
	places := slices.Concat(s.where.Nodes, s.where.Roles, s.where.Domains)
	r.Name = fmt.Sprintf("%.100s", strings.Join(append([]string{name, verb, strings.TrimPrefix(object, "any ")}, places...), "-"))
	return r, fmt.Sprintf("A plan that %s %s on %s %s.", verb, object, d.Inventory.describe(s.where), fate), ""
}

// describe names the devices that a match picks.
func (inv inventory) describe(m match) string {
	if m.Roles == nil && m.Domains == nil {
		return cmp.Or(list(m.Nodes), "any device")
	}
	picked := slices.DeleteFunc(keys(inv.Devices), func(name string) bool {
		return !slices.Contains(m.Roles, inv.Devices[name].Role) && !slices.Contains(m.Domains, inv.Devices[name].Domain)
	})
	return fmt.Sprintf("a device of %s (now %s)", strings.Join(slices.Concat(m.Roles, m.Domains), " or "), list(picked))
}

// withRule returns a document with one more rule. It keeps the comments.
func withRule(text string, r rule) (string, error) {
	var item yaml.Node
	if err := item.Encode(r); err != nil {
		return "", err
	}
	return editList(text, Rules, func(items []*yaml.Node) []*yaml.Node { return append(items, &item) })
}

func editList(text string, section Section, edit func(items []*yaml.Node) []*yaml.Node) (string, error) {
	var file yaml.Node
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		return "", err
	}
	if file.IsZero() || len(file.Content[0].Content) == 0 {
		file = yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{Kind: yaml.MappingNode}}}
	}
	top := file.Content[0]
	var items *yaml.Node
	for pair := range slices.Chunk(top.Content, 2) {
		if pair[0].Value == string(section) {
			items = pair[1]
		}
	}
	if items == nil {
		items = &yaml.Node{}
		top.Content = append(top.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: string(section)}, items)
	}
	items.Kind, items.Tag, items.Style, items.Content = yaml.SequenceNode, "", 0, edit(items.Content)
	return encode(&file)
}

func encode(v any) (string, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(v), encoder.Close())
	return text.String(), err
}
