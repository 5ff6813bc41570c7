package diagnosis

import (
	"fmt"

	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/linux"
)

// causeOf says what is wrong that a step puts right.
func causeOf(v survey.View, s Step) string {
	now, wanted := s.Change.Before, s.Change.After
	switch o := s.Change.Object().(type) {
	case linux.Link:
		if before, _ := now.(linux.Link); before.Up == o.Up {
			return fmt.Sprintf("the MTU of %s on %s is %d, not %d", o.Name, s.Node, before.MTU, o.MTU)
		} else if o.Up {
			return fmt.Sprintf("the link %s on %s is down", o.Name, s.Node)
		}
	case linux.Sysctl:
		return fmt.Sprintf("%s %s (%s)", s.Node, settingText(o), now)
	case linux.Address:
		return addressCause(v, s, o)
	case linux.Route:
		return routeCause(s)
	case linux.Rule:
		if wanted == nil {
			return fmt.Sprintf("the policy rule %q on %s diverts the traffic", o, s.Node)
		}
	case linux.Neighbour:
		if now != nil {
			return fmt.Sprintf("%s has a wrong neighbour entry, %s", s.Node, now)
		}
	case linux.Filter:
		if wanted == nil {
			return fmt.Sprintf("the filter %q on %s blocks the traffic", o, s.Node)
		}
		return fmt.Sprintf("no filter in %s on %s accepts the traffic", o.ChainName, s.Node)
	case linux.Chain:
		if now != nil {
			return fmt.Sprintf("the filter chain %q on %s blocks the traffic", now, s.Node)
		}
	case linux.Qdisc:
		if q, ok := now.(linux.Qdisc); ok {
			return fmt.Sprintf("%s %s on %s (%s)", s.Node, qdiscText(q), q.Link, q)
		}
	}
	if now == nil {
		return fmt.Sprintf("%s lacks the %s %s", s.Node, s.Change.Kind(), wanted)
	}
	return fmt.Sprintf("%s should not have the %s %s", s.Node, s.Change.Kind(), now)
}

func settingText(s linux.Sysctl) string {
	switch setting, _ := s.Setting(); setting {
	case linux.LinkForwarding4, linux.LinkForwarding6:
		return "has forwarding off"
	case linux.ReversePathFilter:
		return "drops the traffic in its reverse-path filter"
	case linux.DisableIPv6:
		return "has IPv6 disabled"
	}
	return "ignores pings"
}

func qdiscText(q linux.Qdisc) string {
	switch {
	case q.Loss > 0:
		return "causes packet loss"
	case q.Delay > 0:
		return "delays packets"
	case q.Rate == 0:
		return "corrupts, reorders or duplicates packets"
	}
	return "has a rate limit"
}

func addressCause(v survey.View, s Step, a linux.Address) string {
	// The address that has taken the place of the right one, or the other way round.
	r := v.Router(s.Node)
	others, mine := r.Now, r.Baseline
	if s.Change.After == nil {
		others, mine = mine, others
	}
	for _, other := range survey.Global(others) {
		if other.Link != a.Link || other.Prefix.Addr().Is4() != a.Prefix.Addr().Is4() || mine.Find(other.Key()) != nil {
			continue
		}
		wrong, right, what := other.Prefix, a.Prefix, "address"
		if s.Change.After == nil {
			wrong, right = right, wrong
		}
		if wrong.Addr() == right.Addr() {
			what = "mask"
		}
		return fmt.Sprintf("%s has the wrong %s on %s: %s, not %s", s.Node, what, a.Link, wrong, right)
	}
	if s.Change.After != nil {
		return fmt.Sprintf("%s is missing the address %s on %s", s.Node, a.Prefix, a.Link)
	}
	for _, other := range v.Seen() {
		if _, ok := other.Now.Owner(a.Prefix.Addr()); ok && other != r {
			return fmt.Sprintf("%s has a duplicate of %s's address %s, on %s", s.Node, other.Name, a.Prefix.Addr(), a.Link)
		}
	}
	return fmt.Sprintf("%s has a wrong address, %s on %s", s.Node, a.Prefix, a.Link)
}

func routeCause(s Step) string {
	now, there := s.Change.Before.(linux.Route)
	switch {
	case !there:
		return fmt.Sprintf("%s is missing the route %s", s.Node, s.Change.After)
	case now.Type != linux.Unicast:
		return fmt.Sprintf("%s discards the traffic by the route %s", s.Node, now)
	}
	return fmt.Sprintf("%s has a wrong route, %s", s.Node, now)
}
