package policy

import (
	"slices"
	"sync"

	"github.com/tendril/tendril/asa/icon"
)

// An index spares a question the rules of other points and operations.
type index struct {
	built sync.Once
	rules map[topic][]*rule // each list in the document's order
}

type topic struct {
	at     icon.Point
	rating bool
	op     string // "" stands for any that no rule names
}

// rulesOn returns the rules that may apply to a topic.
func (d *document) rulesOn(t topic) []*rule {
	d.index.built.Do(func() { d.index.rules = byTopic(d.Rules) })
	if rules, named := d.index.rules[t]; named {
		return rules
	}
	t.op = ""
	return d.index.rules[t]
}

func byTopic(rules []rule) map[topic][]*rule {
	ops := []string{""}
	for i := range rules {
		ops = append(ops, rules[i].Match.Ops...)
	}
	topics := map[topic][]*rule{}
	for _, op := range sortedSet(ops) {
		for i := range rules {
			if r := &rules[i]; r.Match.Ops == nil || slices.Contains(r.Match.Ops, op) {
				t := topic{r.At, r.rates(), op}
				topics[t] = append(topics[t], r)
			}
		}
	}
	return topics
}
