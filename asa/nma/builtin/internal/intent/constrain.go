package intent

import (
	"fmt"
	"slices"
)

// Constrain narrows a request by a limit that a supervisor added in words, such
// as "avoid r2", "do not use r2" or "via r5". A limit that it does not
// understand, or that the request cannot keep, is an error.
func (r *Request) Constrain(limit string, nodes []string) error {
	s := scan(limit, nodes).without(stop, polite, and, traffic, wish, connect)
	negated := s.has(not, dont, except)
	s = slices.DeleteFunc(s, func(t token) bool {
		return t.is(not, dont, except, verb) || t.says("route", "use", "touch", "touching", "change", "cross")
	})
	if i := s.index(unknown); i >= 0 && looksLikeName(s[i].text) {
		return reader{nodes}.unknownName(s[i].text)
	}
	around, through := negated != s.has(avoid), !negated && s.has(via) && !s.has(avoid)
	if !s.has(node) || len(s.without(node, avoid, via)) > 0 || !around && !through || s.has(avoid) && s.has(via) {
		return fmt.Errorf(`the agent does not understand the constraint %q, and will not go on without it; it knows "avoid NODE" and "via NODE"`, limit)
	}
	for _, t := range s.only(node) {
		if r.Kind == Change && (through || slices.ContainsFunc(r.Edits, func(e Edit) bool { return e.Node == t.value || e.Node == "" || e.Via.Node == t.value })) {
			return fmt.Errorf("the change that was asked for cannot keep to the constraint %q", limit)
		}
		if around {
			r.Traffic.Avoid = append(r.Traffic.Avoid, t.value)
		} else {
			r.Traffic.Via = append(r.Traffic.Via, t.value)
		}
	}
	return nil
}
