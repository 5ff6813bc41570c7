package icon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ambiguity suspends a plan that changes one link where the words of its intent
// fit several, whether or not the agent noticed (ICON ARC-3). A plan with a goal
// is held to that instead.
func (g *Gate) ambiguity(ctx context.Context, text string, r Review) Verdict {
	words := strings.FieldsFunc(strings.ToLower(text), func(c rune) bool { return unicode.IsSpace(c) || strings.ContainsRune(`,;:!?"'’()`, c) })
	for i := range words {
		words[i] = strings.TrimRight(words[i], ".")
	}
	if len(words) == 0 || r.Plan.Goal != nil && len(r.Plan.Goal.Reach) > 0 {
		return Verdict{}
	}
	for _, node := range r.Task.Nodes {
		changed := changedLinks(r.Steps, node)
		i := slices.IndexFunc(changed, func(name string) bool { return !mentions(words, name) })
		if i < 0 {
			continue
		}
		list, _ := insist(ctx, opLinks, g.config.Peers.Client(node), nothing{}, heartbeatTimeout) // it has just reviewed its steps
		fits := fitting(words, list.Links)
		if slices.Contains(fits, changed[i]) && slices.ContainsFunc(fits, func(name string) bool { return !slices.Contains(changed, name) }) {
			return Verdict{
				Rule: "ambiguous-intent", Need: Need{Approvals: 1, People: true},
				Reason: fmt.Sprintf("the intent fits %s of %s, and the agent chose %s", strings.Join(fits, " and "), node, changed[i]),
			}
		}
	}
	return Verdict{}
}

// changedLinks returns the interfaces of a node that steps would change.
func changedLinks(steps []ReviewedStep, node string) (names []string) {
	for _, s := range steps {
		for _, c := range s.Changes {
			if name, ok := strings.CutPrefix(c.Object, "link "); ok && s.Node == node {
				names = append(names, name)
			}
		}
	}
	return names
}

// fitting returns the interfaces that words may mean: those towards a neighbour
// that they name, or all if they speak only of a link.
func fitting(words []string, links []Link) []string {
	var all, named []string
	for _, l := range links {
		if all = append(all, l.Interface); mentions(words, l.Neighbour) {
			named = append(named, l.Interface)
		}
	}
	if len(named) == 0 && slices.ContainsFunc([]string{"link", "uplink", "interface", "port"}, func(word string) bool { return mentions(words, word) }) {
		named = all
	}
	slices.Sort(named)
	return slices.Compact(named)
}

// mentions also finds either end of a pair, as in "r2-r4".
func mentions(words []string, name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(words, func(word string) bool {
		return word == name || strings.HasPrefix(word, name+"-") || strings.HasSuffix(word, "-"+name)
	})
}
