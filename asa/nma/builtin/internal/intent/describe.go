package intent

import (
	"cmp"
	"fmt"
	"strings"
)

// String says in one line what the request is taken to mean.
func (r Request) String() string {
	words := []string{string(r.Kind)}
	add := func(when bool, format string, args ...any) {
		if when {
			words = append(words, fmt.Sprintf(format, args...))
		}
	}
	switch t, v := r.Traffic, r.View; r.Kind {
	case Query:
		for _, topic := range v.Topics {
			add(true, "%s", topic)
		}
		add(v.AllNodes, "on every node")
		add(len(v.Nodes) > 0, "on %s", strings.Join(v.Nodes, ", "))
	case Change:
		e := r.Edits[0]
		words = []string{string(e.Verb), string(e.Object)}
		add(e.Prefix.IsValid(), "%s", e.Prefix)
		add(e.Interface != "", "%s", e.Interface)
		add(true, "on %s", cmp.Or(e.Node, "this node"))
		add(len(r.Edits) > 1, "and %d more changes", len(r.Edits)-1)
	default:
		add(t.Routing != "", "%s and", t.Routing)
		add(true, "traffic")
		add(!t.From.IsZero(), "from %s", t.From)
		add(true, "to %s", cmp.Or(t.To.String(), "every node"))
		add(t.Port != 0, "on %s port %d", t.Protocol, t.Port)
		add(len(t.Via) > 0, "via %s", strings.Join(t.Via, ", "))
		add(len(t.Avoid) > 0, "avoiding %s", strings.Join(t.Avoid, ", "))
	}
	return strings.Join(words, " ")
}
