package diagnosis

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A HiddenError says that an end of the traffic cannot be read.
type HiddenError struct {
	Node string
	Err  error
}

func (e *HiddenError) Error() string { return fmt.Sprintf("%s does not answer (%v)", e.Node, e.Err) }
func (e *HiddenError) Unwrap() error { return e.Err }

// A blindSpot is a port beyond which the control plane reaches nobody.
type blindSpot struct {
	survey.Port
	beyond string // the node that was heard there, if that is known
}

// Hidden explains why a node cannot be read, with the steps that may bring it
// back into sight. The report has no flows, since the node's addresses are unknown.
func Hidden(s *survey.Survey, node string) Report {
	spots := blindSpots(s)
	if next := slices.DeleteFunc(slices.Clone(spots), func(b blindSpot) bool { return b.beyond != node }); len(next) > 0 {
		spots = next
	} else if len(spots) == 0 {
		spots = lostGateways(s)
	}
	r := reopen(s, spots)
	if len(r.Steps) > 0 {
		return r
	}
	for _, b := range spots {
		fault := Fault{Node: cmp.Or(b.beyond, b.Node), Cause: fmt.Sprintf("%s is silent on the control plane, though %s has carrier", cmp.Or(b.beyond, "the next router"), b.Port)}
		if stop := s.Now().Carries(b.Port, survey.Port{Node: b.beyond}); stop != nil {
			fault = Fault{Node: stop.Node, Cause: stop.Text}
		}
		r.addFault(fault)
	}
	return r
}

// Hiding returns the repair of the links on the traffic's way that also cut the
// control plane. Nothing beyond them can be examined or mended before that.
func (sc Scope) Hiding(s *survey.Survey, t intent.Traffic) Report {
	var exits []survey.Port
	for _, f := range sc.Flows {
		if last := s.Baseline().Follow(f.From, f.Packet).Last(); !last.Local {
			exits = append(exits, last.Out())
		}
	}
	whole := t.To.IsZero() && t.From.IsZero()
	if len(exits) == 0 && !whole {
		return Report{}
	}
	return reopen(s, slices.DeleteFunc(blindSpots(s), func(b blindSpot) bool { return !whole && !slices.Contains(exits, b.Port) }))
}

// blindSpots returns the ports on which a node was heard that cannot be read now.
func blindSpots(s *survey.Survey) (spots []blindSpot) {
	routers, silent := s.All(), s.Silent()
	for _, r := range routers {
		for _, a := range r.Adjacent {
			if slices.Contains(silent, a.Node) {
				spots = append(spots, blindSpot{survey.Port{Node: r.Name, Link: a.Link}, a.Node})
			}
		}
	}
	return spots
}

// lostGateways returns the ports whose routes led to no router that can be read,
// for when the control plane has forgotten who was there.
func lostGateways(s *survey.Survey) (spots []blindSpot) {
	for _, r := range s.All() {
		for _, route := range r.Baseline.Routes {
			b := blindSpot{Port: survey.Port{Node: r.Name, Link: route.Link}}
			if route.Via.IsGlobalUnicast() && r.Now.Find(route.Key()) == nil && !slices.Contains(spots, b) && s.Owner(route.Via) == nil {
				spots = append(spots, b)
			}
		}
	}
	return spots
}

// reopen puts back each port that has changed in a way that stops the control
// plane, with the addresses and routes that went with it.
func reopen(s *survey.Survey, spots []blindSpot) Report {
	r := Report{Confidence: outOfSight}
	for _, b := range spots {
		v, _ := apply(s.Now(), r.Steps)
		steps := putBack(b.Node, v.Of(b.Node), v.Baseline().Of(b.Node), func(c linux.Change) bool { return severs(c, b.Link) || wentWith(c, b.Link) })
		for _, step := range steps {
			if severs(step.Change, b.Link) {
				evidence := []string{recordOf(s.Router(b.Node), step), fmt.Sprintf("%s, beyond that link, does not answer on the control plane", cmp.Or(b.beyond, "the router"))}
				r.addFault(Fault{b.Node, causeOf(v, step), slices.DeleteFunc(evidence, func(e string) bool { return e == "" })})
			}
		}
		if slices.ContainsFunc(steps, func(step Step) bool { return severs(step.Change, b.Link) }) {
			r.Steps = append(r.Steps, steps...)
		}
	}
	return r
}

// severs reports whether a change back to the baseline could let the control plane cross a link again.
func severs(c linux.Change, link string) bool {
	switch now := c.Before.(type) {
	case linux.Link:
		was, ok := c.After.(linux.Link)
		return ok && now.Name == link && was.Up && (!now.Up || now.MTU < was.MTU)
	case linux.Sysctl:
		setting, l := now.Setting()
		return c.After != nil && setting == linux.DisableIPv6 && now.Value != 0 && (l == link || l == "all")
	case linux.Qdisc:
		return now.Link == link
	}
	return false
}

// wentWith reports whether a change puts back an address or a static route of a link.
func wentWith(c linux.Change, link string) bool {
	switch o := c.After.(type) {
	case linux.Address:
		return c.Before == nil && o.Link == link
	case linux.Route:
		return c.Before == nil && o.Uses(link) && !c.Learnt()
	}
	return false
}
