package survey

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A View is the network as it is, was, or would be. Views are values: the
// methods that return one leave the receiver as it was.
type View struct {
	*Survey
	past     bool
	lenient  bool
	tolerant bool
	when     time.Time // zero is the baseline
	patched  map[string]linux.Snapshot
	bad      map[Port]string // what probes found wrong with a port's wire
}

// Now returns the network as it is.
func (s *Survey) Now() View { return View{Survey: s} }

// Baseline returns the network as it is meant to be, with every wire sound.
func (s *Survey) Baseline() View { return View{Survey: s, past: true, lenient: true} }

// Before returns the network just before a time, as far back as the routers'
// records of changes go.
func (s *Survey) Before(t time.Time) View {
	return View{Survey: s, past: true, lenient: true, when: t, patched: map[string]linux.Snapshot{}}
}

// Of returns the state of one router.
func (v View) Of(node string) linux.Snapshot {
	if snapshot, ok := v.patched[node]; ok {
		return snapshot
	}
	r := v.Router(node)
	switch {
	case !v.past:
		return r.Now
	case v.when.IsZero():
		return r.Baseline
	}
	later := slices.DeleteFunc(slices.Clone(r.History), func(c linux.Change) bool { return c.Time.Before(v.when) })
	slices.Reverse(later)
	v.patched[node] = linux.State{Now: r.Now, Drift: later}.Baseline()
	return v.patched[node]
}

// After returns the view as an action on a node would leave it, or why the
// kernel would refuse the action.
func (v View) After(node string, a icon.Action) (View, error) {
	if err := v.Router(node).Err; err != nil {
		return v, fmt.Errorf("%s cannot be read: %w", node, err)
	}
	snapshot, err := v.Of(node).After(a)
	if err != nil {
		return v, fmt.Errorf("on %s: %w", node, err)
	}
	return v.With(node, snapshot), nil
}

// With returns the view with a node in another state.
func (v View) With(node string, state linux.Snapshot) View {
	v.patched = with(v.patched, node, state)
	return v
}

// Lenient returns the view in which a link that has become slower or narrower stops nothing.
func (v View) Lenient() View {
	v.lenient = true
	return v
}

// Tolerant returns the view in which a wire that flaps will do.
func (v View) Tolerant() View {
	v.tolerant = true
	return v
}

// Condemn returns the view with the wire from a port known to be bad, or with
// every wire to a node if the port has no link.
func (v View) Condemn(p Port, evidence string) View {
	v.bad = with(v.bad, p, evidence)
	return v
}

func with[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := map[K]V{}
	maps.Copy(next, m)
	next[key] = value
	return next
}

// Qdisc returns the queueing discipline of a port, if it has one.
func (v View) Qdisc(p Port) (linux.Qdisc, bool) {
	qdiscs := v.Of(p.Node).Qdiscs
	if i := slices.IndexFunc(qdiscs, func(q linux.Qdisc) bool { return q.Link == p.Link }); i >= 0 {
		return qdiscs[i], true
	}
	return linux.Qdisc{}, false
}

// Link returns the link of a port.
func (v View) Link(p Port) linux.Link {
	l, _ := v.Of(p.Node).Link(p.Link)
	return l
}
