package diagnosis

import (
	"net/netip"
	"slices"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
)

// relearn finds how the routing daemons can be brought to make their share of
// a repair's steps. It returns the steps and flows that are left without those
// for which it finds no way.
func (r *Report) relearn(v survey.View, steps []Step, flows []Flow) ([]Step, []Flow) {
	after, _ := apply(v, steps)
	d := newDaemons(after)
	r.daemons = d
	var addrs []netip.Addr
	for _, f := range flows {
		addrs = append(addrs, f.To, f.Trip(after).There.Packet.From)
		d.chosen = d.chosen.plus(d.leave(v, f))
	}
	// A link or an address that comes back brings its routes with it.
	explained := len(d.chosen.steps) > 0 || slices.ContainsFunc(steps, func(s Step) bool {
		return !s.byDaemon() && slices.Contains([]linux.Kind{linux.KindLink, linux.KindAddress, linux.KindRoute, linux.KindSysctl}, s.Change.Kind())
	})
	var possible []Step
	var unexplained []Step
	addrOf := func(s Step) netip.Addr {
		destination := s.Change.Object().(linux.Route).Destination
		if i := slices.IndexFunc(addrs, destination.Contains); i >= 0 {
			return addrs[i]
		}
		return destination.Addr()
	}
	for _, step := range steps {
		var c cure
		if step.byDaemon() {
			c = d.bring(step, addrOf(step), protocolsFor(addrOf(step)))
		}
		for _, f := range c.obstacles {
			r.addFault(f)
		}
		if len(c.obstacles) > 0 {
			r.Confidence = min(r.Confidence, inferred)
			continue
		}
		if d.chosen, possible = d.chosen.plus(c), append(possible, step); step.byDaemon() {
			unexplained = append(unexplained, step)
		}
	}
	if len(possible) == len(steps) && !explained && len(d.chosen.steps) == 0 {
		for _, step := range unexplained {
			d.chosen = d.chosen.plus(d.unfilter(addrOf(step)))
		}
		if len(d.chosen.steps) == 0 {
			r.giveUpOn(v, unexplained[0], d.chosen.obstacles)
			possible = slices.DeleteFunc(possible, Step.byDaemon)
		}
	}
	if len(possible) < len(steps) {
		without, _ := apply(v, possible)
		if flows = slices.DeleteFunc(slices.Clone(flows), func(f Flow) bool { return !f.works(without) }); len(flows) == 0 {
			d.chosen = cure{}
		}
	}
	steps, _ = minimal(v, possible, flows) // they are no more than the repair had
	return steps, flows
}

// giveUpOn reports a route that a daemon should have, where no cure is known.
func (r *Report) giveUpOn(v survey.View, step Step, obstacles []Fault) {
	r.Confidence = min(r.Confidence, outOfSight)
	for _, f := range obstacles {
		r.addFault(f)
	}
	if len(obstacles) == 0 {
		r.addFault(Fault{Node: step.Node, Cause: causeOf(v, step)})
	}
	if routing := v.Routing(step.Node); routing.Err != nil || len(routing.Config) == 0 {
		r.note("That route is a routing daemon's, so I add no static one, and I can read no FRR on %s.", step.Node)
	} else if len(obstacles) == 0 {
		r.RuledOut = []string{"the advertisement and the sessions that bring that route; look at routing policy, or ask again once the daemons have settled"}
	}
}

// leave returns the cure that takes a flow off a wire that its daemons still believe in.
func (d *daemons) leave(now survey.View, f Flow) cure {
	leg := f.Trip(now).last()
	if leg.Stop == nil || f.pinned {
		return cure{}
	}
	for _, h := range leg.Hops {
		stop := d.v.Carries(h.Out(), h.Far)
		switch {
		case h.Route == nil || h.Local || !h.Route.Origin.Daemon():
		case slices.Contains(f.Avoid, h.Far.Node):
			return d.drain(h.Out(), Fault{Node: h.Far.Node, Cause: "the traffic crosses " + h.Far.Node + ", which it is to avoid"})
		case stop != nil && stop.Kind == survey.BadWire && now.Link(h.Out()).Carrier:
			return d.drain(h.Out(), Fault{Node: stop.Node, Cause: stop.Text})
		}
	}
	return cure{}
}

// audit looks at the routing sessions of a scope, whether or not traffic needs them.
func (r *Report) audit(v survey.View, scope Scope) {
	if r.daemons == nil {
		after, _ := apply(v, r.Steps)
		r.daemons = newDaemons(after)
	}
	d := r.daemons
	for _, p := range d.peerings {
		named := !slices.ContainsFunc(scope.sessions.nodes, func(n string) bool { return n != p.ends[0].Node && n != p.ends[1].Node })
		if !named || scope.sessions.protocol != "" && (scope.sessions.protocol == frr.BGP) != (p.protocol == frr.BGP) {
			continue
		}
		r.Sessions++
		// One that was shut down on purpose is no fault of the network's.
		meant := slices.ContainsFunc(p.ends[:], func(end speaker) bool {
			return end.Node != "" && slices.Contains(v.Routing(end.Node).Baseline, frr.Statement{Under: frr.UnderBGP, Line: "neighbor " + end.session.Peer + " shutdown"})
		})
		if p.up() || meant && len(scope.sessions.nodes) == 0 {
			continue
		}
		c := d.establish(p, !p.carries(false) || p.protocol == frr.OSPF6)
		for _, f := range c.obstacles {
			r.addFault(f)
		}
		if len(c.obstacles) == 0 {
			d.chosen = d.chosen.plus(c)
		}
	}
}

// adopt makes the daemons' cures part of the repair.
func (r *Report) adopt(d *daemons) {
	var symptom []string
	if len(r.Broken) > 0 && r.Trips[r.Broken[0]].stop() != nil {
		symptom = []string{r.Trips[r.Broken[0]].String()}
	}
	for _, step := range d.chosen.steps {
		if slices.ContainsFunc(r.Steps, step.same) {
			continue
		}
		step.fault.Evidence = slices.Concat(symptom, step.fault.Evidence)
		r.Steps, symptom = append(r.Steps, step), nil
		if r.addFault(step.fault); !step.Restores {
			r.Confidence = min(r.Confidence, inferred)
		}
	}
	if d.guessed {
		r.Confidence = min(r.Confidence, outOfSight)
	}
	d.chosen.sessions = d.chosen.sessions[:min(len(d.chosen.sessions), maxChecks)]
	r.Checks = append(d.chosen.checks(), r.Checks...)
}
