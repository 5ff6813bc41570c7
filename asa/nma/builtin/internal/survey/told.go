package survey

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/tools/linux"
)

// Distrust says that the wire between two ports is to carry no traffic. A port
// with no link stands for each of its node's, and the second may be zero.
func (s *Survey) Distrust(a, b Port) { s.distrusted = append(s.distrusted, [2]Port{a, b}) }

// Assign says which node an address belongs to, whatever the routers say.
func (s *Survey) Assign(addr netip.Addr, node string) { s.assigned = with(s.assigned, addr, node) }

// Assigned returns the node that [Survey.Assign] has named for an address, or "".
func (s *Survey) Assigned(addr netip.Addr) string { return s.assigned[addr] }

// Told reports whether the survey holds anything that the routers did not say.
func (s *Survey) Told() bool { return len(s.distrusted)+len(s.assigned) > 0 }

// unfit says why a wire that may carry packets now is not to be relied on, or returns "".
func (v View) unfit(near, far Port) string {
	is := func(named, p Port) bool { return named == p || named == Port{Node: p.Node} || named == Port{} }
	if slices.ContainsFunc(v.distrusted, func(d [2]Port) bool { return is(d[0], near) && is(d[1], far) || is(d[0], far) && is(d[1], near) }) {
		return "is not to be used, as I was told"
	}
	if v.tolerant {
		return ""
	}
	return v.flapping(near, far)
}

// A link flaps if it has come back by itself flapCount times within flapWindow.
const (
	flapCount  = 3
	flapWindow = 30 * time.Second
)

// flapping returns the evidence that a wire flaps, or "". The far port may be unknown.
func (s *Survey) flapping(near, far Port) string {
	var most int
	for _, p := range []Port{near, far} {
		if p.Link == "" {
			continue
		}
		n, settled := recoveries(s.Router(p.Node), p.Link)
		if settled {
			return ""
		}
		most = max(most, n)
	}
	if most < flapCount {
		return ""
	}
	return fmt.Sprintf("is flapping (it went down and came back %d times in the last %s)", most, flapWindow)
}

// recoveries counts the times that a link has lately come back. It is settled
// if a task changed it meanwhile, or it now stays down for longer than it did.
func recoveries(r *Router, link string) (n int, settled bool) {
	var downSince time.Time
	var longest time.Duration
	for _, c := range r.History {
		before, _ := c.Before.(linux.Link)
		after, _ := c.After.(linux.Link)
		switch {
		case before.Name != link || before.Carrier == after.Carrier || r.readAt.Sub(c.Time) > flapWindow:
		case c.ByTask:
			return 0, true
		case before.Carrier:
			downSince = c.Time
		case !downSince.IsZero():
			n, longest, downSince = n+1, max(longest, c.Time.Sub(downSince)), time.Time{}
		}
	}
	return n, !downSince.IsZero() && r.readAt.Sub(downSince) > 2*longest+time.Second
}
