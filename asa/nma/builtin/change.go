package builtin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/diagnosis"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/words"
)

// change proposes edits as one plan. It tries each on the state that those
// before it leave, so that what a kernel would refuse is refused here.
func change(s *survey.Survey, edits []intent.Edit) (nma.Outcome, error) {
	o := nma.Outcome{Plan: &icon.Plan{Risk: icon.Low, Confidence: 1}}
	var nodes []string
	var focus []netip.Addr
	for i := range edits {
		e := &edits[i]
		e.Node = cmp.Or(e.Node, s.Self())
		if nodes = append(nodes, e.Node); e.Prefix.IsValid() {
			focus = append(focus, e.Prefix.Addr())
		}
	}
	s.Focus(focus...)
	s.Request(nodes...)
	v := s.Now()
	edits, err := findLinks(s, edits)
	if err != nil {
		return o, err
	}
	var lines []string
	drafts := map[string]*linux.Draft{}
	for _, e := range edits {
		if err := s.Router(e.Node).Err; err != nil {
			return o, fmt.Errorf("%s cannot be read: %w", e.Node, err)
		}
		if e.Object == intent.Route && s.Router(e.Node).Truncated {
			return o, fmt.Errorf("%s has more routes around those destinations than can be read at once; ask for fewer changes", e.Node)
		}
		if drafts[e.Node] == nil {
			drafts[e.Node] = v.Of(e.Node).Draft()
		}
		draft := drafts[e.Node]
		actions, err := actionsOf(v.With(e.Node, draft.Toward(e.Prefix.Addr())), e)
		if err != nil {
			return o, err
		}
		planned := len(o.Plan.Steps)
		for _, action := range actions {
			changes, err := draft.Try(action)
			if err != nil {
				return o, fmt.Errorf("on %s: %w", e.Node, err)
			}
			if changes {
				addStep(&o, e.Node, action, orderOf(e)+", as asked")
				lines = append(lines, orderOf(e)+" on "+e.Node)
			}
		}
		if len(o.Plan.Steps) > planned {
			v = v.With(e.Node, draft.Toward(netip.Addr{}))
			o.Plan.Risk = o.Plan.Risk.Max(riskOf(e))
		}
	}
	if len(lines) == 0 {
		e := edits[0]
		if e.Verb == intent.Delete && len(edits) == 1 {
			return nma.Outcome{Summary: fmt.Sprintf("%s has no such %s, so there is nothing to delete.", e.Node, nameOf(e))}, nil
		}
		return nma.Outcome{Summary: "That is already so, and there is nothing to change."}, nil
	}
	if lines = slices.Compact(lines); len(lines) > maxTold {
		lines = []string{fmt.Sprintf("make %s on %s, the first to %s", words.Count(len(lines), "change"), words.Count(len(o.Affected), "node"), lines[0])}
	}
	o.Plan.Summary = strings.Join(lines, "; ")
	o.Summary = "The plan is to " + o.Plan.Summary + "."
	return o, nil
}

// findLinks gives an interface to each edit that names a link by its ends. A
// link goes down at the end named first; it comes up, or changes MTU, at both.
func findLinks(s *survey.Survey, edits []intent.Edit) (found []intent.Edit, err error) {
	for _, e := range edits {
		if e.Peer == "" || s.Router(e.Node).Err != nil {
			found = append(found, e)
			continue
		}
		var names []string
		far := e
		for _, l := range s.Router(e.Node).Now.Links {
			for _, end := range s.Wired(survey.Port{Node: e.Node, Link: l.Name}) {
				if end.Node == e.Peer && cmp.Or(e.Interface, l.Name) == l.Name {
					names, far.Node, far.Interface = append(names, l.Name), end.Node, end.Link
				}
			}
		}
		switch names = slices.Compact(names); len(names) {
		case 0:
			return nil, fmt.Errorf("there is no such link between %s and %s", e.Node, e.Peer)
		case 1:
			e.Interface = names[0]
		default:
			return nil, whichLink(e.Node, e.Peer, names)
		}
		if found = append(found, e); e.State != "down" && far.Interface != "" {
			found = append(found, far)
		}
	}
	return found, nil
}

// whichLink is the question for an intent that fits several links (ICON ARC-3).
func whichLink(node, peer string, links []string) error {
	return &intent.Question{Text: fmt.Sprintf("%s has %s to %s. Which do you mean: %s?", node, words.Count(len(links), "link"), peer, strings.Join(links, " or "))}
}

// orderOf puts an edit into words, without its node.
func orderOf(e intent.Edit) string {
	switch {
	case e.Object == intent.Forwarding:
		return fmt.Sprintf("turn IPv%d forwarding %s", cmp.Or(e.Family, 4), map[string]string{"up": "on", "down": "off"}[e.State])
	case e.Object == intent.Link && e.MTU == 0:
		return fmt.Sprintf("set %s %s", e.Interface, e.State)
	case e.Object == intent.Link && e.State == "":
		return fmt.Sprintf("set the MTU of %s to %d", e.Interface, e.MTU)
	case e.Object == intent.Link:
		return fmt.Sprintf("set %s %s with MTU %d", e.Interface, e.State, e.MTU)
	}
	return fmt.Sprintf("%s the %s", e.Verb, nameOf(e))
}

// nameOf names the route, address or filter of an edit.
func nameOf(e intent.Edit) string {
	switch e.Object {
	case intent.Route:
		return "route to " + e.Prefix.String()
	case intent.Address:
		return "address " + e.Prefix.String()
	}
	name := "filter that drops " + cmp.Or(e.Protocol, "traffic")
	if e.Port != 0 {
		name += fmt.Sprint(" port ", e.Port)
	}
	if e.Source.IsValid() {
		name += " from " + e.Source.String()
	}
	if e.Prefix.IsValid() {
		name += " to " + e.Prefix.String()
	}
	return name
}

func riskOf(e intent.Edit) icon.Risk {
	switch {
	case e.State == "down":
		return icon.High
	case e.Verb == intent.Create && e.Object != intent.Filter && !e.Blackhole, e.State == "up":
		return icon.Low
	}
	return icon.Medium
}

// actionsOf returns the tool's actions for an edit. There are none to delete what is not there.
func actionsOf(v survey.View, e intent.Edit) (actions []icon.Action, err error) {
	now := v.Of(e.Node)
	switch e.Object {
	case intent.Route:
		return routeActions(v, e)
	case intent.Filter:
		return filterActions(now, e), nil
	case intent.Forwarding:
		value := map[string]int{"up": 1}[e.State]
		if e.Family == 6 {
			return []icon.Action{linux.SetSysctl(linux.Forwarding6, value)}, nil
		}
		return []icon.Action{linux.SetSysctl(linux.Forwarding4, value)}, nil
	case intent.Link:
		if e.MTU != 0 {
			actions = append(actions, linux.SetMTU(e.Interface, e.MTU))
		}
		if e.State != "" {
			actions = append(actions, linux.SetLinkUp(e.Interface, e.State == "up"))
		}
		return actions, nil
	}
	if e.Verb == intent.Create {
		return []icon.Action{linux.AddAddress(e.Interface, e.Prefix)}, nil
	}
	for _, a := range now.Addresses {
		named := a.Prefix == e.Prefix || e.Prefix.IsSingleIP() && a.Prefix.Addr() == e.Prefix.Addr()
		if named && cmp.Or(e.Interface, a.Link) == a.Link {
			actions = append(actions, linux.Delete(a))
		}
	}
	if len(actions) > 1 {
		return nil, fmt.Errorf("%s has %s more than once; name its interface and prefix length", e.Node, e.Prefix.Addr())
	}
	return actions, nil
}

func routeActions(v survey.View, e intent.Edit) ([]icon.Action, error) {
	route := linux.Route{Destination: e.Prefix, Via: e.Via.Addr, Link: e.Interface, Metric: uint32(e.Metric)}
	if e.Blackhole {
		route.Type = linux.Blackhole
	}
	if e.Via.Node != "" {
		hops := diagnosis.NextHops(v, survey.Port{Node: e.Node, Link: e.Interface}, e.Via.Node, e.Prefix.Addr())
		if len(hops) == 0 {
			return nil, fmt.Errorf("%s has no usable link to %s with a subnet of that family, so it cannot be the next hop; ask for a path via %[2]s instead", e.Node, e.Via.Node)
		} else if len(hops) > 1 {
			return nil, whichLink(e.Node, e.Via.Node, texts(hops, func(h linux.NextHop) string { return h.Link }))
		}
		route.Link, route.Via = hops[0].Link, hops[0].Via
	}
	present := slices.DeleteFunc(slices.Clone(v.Of(e.Node).Routes), func(r linux.Route) bool {
		return r.Destination != e.Prefix || r.Table != linux.MainTable || e.Metric != 0 && r.Metric != route.Metric
	})
	switch {
	case e.Verb == intent.Create:
		return []icon.Action{linux.AddRoute(route)}, nil
	case len(present) > 1 && (e.Verb == intent.Modify || !route.Via.IsValid() && route.Link == ""):
		return nil, fmt.Errorf("%s has %d routes to %s; name the metric of the one you mean", e.Node, len(present), e.Prefix)
	case e.Verb == intent.Delete:
		return []icon.Action{linux.Delete(route)}, nil
	case len(present) == 1:
		route.Metric, route.Source = present[0].Metric, present[0].Source
	}
	return []icon.Action{linux.Put(route)}, nil
}

func filterActions(now linux.Snapshot, e intent.Edit) (actions []icon.Action) {
	// Prerouting sees what the router forwards and what it takes, but not what it sends.
	hook := linux.Prerouting
	if _, own := now.Owner(e.Source.Addr()); own && e.Source.IsSingleIP() {
		hook = linux.Output
	}
	filter := linux.Block(hook, e.Source.Masked(), e.Prefix.Masked(), linux.Protocol(e.Protocol), e.Port)
	if e.Verb == intent.Create {
		return []icon.Action{linux.Put(filter)}
	}
	for _, f := range slices.Backward(now.Filters) {
		if (f.Verdict == "drop" || f.Verdict == "reject") && slices.Equal(conditions(f), conditions(filter)) {
			actions = append(actions, linux.Delete(f))
		}
	}
	return actions
}

func conditions(f linux.Filter) (texts []string) {
	for _, m := range f.Matches {
		texts = append(texts, m.String())
	}
	slices.Sort(texts)
	return texts
}
