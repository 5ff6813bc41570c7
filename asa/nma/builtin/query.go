package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
	"github.com/tendril/tendril/asa/nma/builtin/internal/survey"
	"github.com/tendril/tendril/asa/tools/frr"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/words"
)

// Listing is the data of a query.
type Listing struct {
	Nodes []NodeListing `json:"node"`
}

// NodeListing holds what was asked of one node.
type NodeListing struct {
	Name string `json:"name"`
	// Error is why the node could not be read.
	Error string `json:"error,omitzero"`
	linux.Snapshot
	Adjacent []nma.Adjacency `json:"adjacent,omitempty"`
	Sessions []frr.Session   `json:"session,omitempty"`
	Drift    []linux.Change  `json:"drift,omitempty"`
	Changes  []linux.Change  `json:"change,omitempty"`
	// Routing is how FRR differs from its baseline.
	Routing   []frr.Change `json:"routing-change,omitempty"`
	Truncated bool         `json:"truncated,omitzero"`
}

// maxLines is the most lines of a query's answer in words. Its data holds the rest.
const maxLines = 200

// query lists the state of some nodes.
func query(s *survey.Survey, view intent.View) (nma.Outcome, error) {
	var listing Listing
	var lines []string
	routers := routersOf(s, view)
	if slices.ContainsFunc(view.Topics, func(t intent.Topic) bool { return t == intent.Sessions || t == intent.Changes || t == intent.Summary }) {
		s.ReadRouting(namesOf(keep(routers, func(r *survey.Router) bool { return r.Err == nil }))...)
	}
	for _, r := range routers {
		if r.Err != nil && len(routers) == 1 {
			return nma.Outcome{}, fmt.Errorf("%s cannot be read: %w", r.Name, r.Err)
		}
		if _, ok := r.Now.Link(view.Interface); !ok && view.Interface != "" && len(routers) == 1 {
			return nma.Outcome{}, fmt.Errorf("%s has no interface %q", r.Name, view.Interface)
		}
		node := NodeListing{Name: r.Name, Truncated: r.Truncated}
		if r.Err != nil {
			node.Error = r.Err.Error()
			lines = append(lines, r.Name+" does not answer")
		} else {
			for _, topic := range view.Topics {
				if items := node.list(s, r, topic, view); len(items) > 0 || len(routers) == 1 || topic == intent.Topology {
					lines = append(lines, section(r.Name, topic, items)...)
				}
			}
		}
		listing.Nodes = append(listing.Nodes, node)
	}
	if len(lines) == 0 {
		lines = section(words.Count(len(routers), "node")+",", view.Topics[0], nil)
	}
	if len(lines) > maxLines {
		lines = append(lines[:maxLines], fmt.Sprintf("… and %d more lines, which are in the task's data", len(lines)-maxLines))
	}
	return answer(strings.Join(lines, "\n"), listing)
}

// routersOf reads the routers that a query is about.
func routersOf(s *survey.Survey, view intent.View) (routers []*survey.Router) {
	if view.Prefix.IsSingleIP() {
		s.Focus(view.Prefix.Addr())
	}
	switch {
	case view.AllNodes:
		routers = s.All()
		for _, name := range s.Silent() {
			routers = append(routers, &survey.Router{Name: name, Err: errSilent})
		}
		return routers
	case len(view.Nodes) > 0:
		s.Request(view.Nodes...)
		for _, name := range view.Nodes {
			routers = append(routers, s.Router(name))
		}
		return routers
	case slices.ContainsFunc(view.Topics, func(t intent.Topic) bool { return t != intent.Interfaces && t != intent.Addresses }):
		return []*survey.Router{s.Router(s.Self())}
	}
	r := &survey.Router{Name: s.Self()}
	r.Now, r.Err = survey.Ask(s, r.Name, linux.ReadInterfaces())
	return []*survey.Router{r}
}

var errSilent = errors.New("it does not answer")

func section(node string, topic intent.Topic, items []string) []string {
	switch {
	case topic == intent.Summary || topic == intent.Topology && len(items) > 0:
		return []string{node + ": " + strings.Join(items, ", ")}
	case len(items) == 0:
		return []string{fmt.Sprintf("%s %s: none", node, topic)}
	}
	lines := []string{fmt.Sprintf("%s %s:", node, topic)}
	for _, item := range items {
		lines = append(lines, "  "+item)
	}
	return lines
}

// list adds one topic to the listing, and returns it in words.
func (n *NodeListing) list(s *survey.Survey, r *survey.Router, topic intent.Topic, view intent.View) (lines []string) {
	now := r.Now
	on := func(link string) bool { return view.Interface == "" || view.Interface == link }
	within := func(p netip.Prefix) bool {
		return (view.Family == 0 || p.Addr().Is4() == (view.Family == 4)) && (!view.Prefix.IsValid() || view.Prefix.Overlaps(p))
	}
	hostWithin := func(a netip.Addr) bool { return within(netip.PrefixFrom(a, a.BitLen())) }
	addresses := keep(now.Addresses, func(a linux.Address) bool { return on(a.Link) && hostWithin(a.Prefix.Addr()) })
	switch topic {
	case intent.Interfaces:
		n.Links, n.Addresses = keep(now.Links, func(l linux.Link) bool { return on(l.Name) }), addresses
		return texts(n.Links, func(l linux.Link) string { return linkText(l, addresses) })
	case intent.Counters:
		n.Links = keep(now.Links, func(l linux.Link) bool { return on(l.Name) })
		n.Qdiscs = keep(now.Qdiscs, func(q linux.Qdisc) bool { return on(q.Link) })
		return append(texts(n.Links, countersText), texts(n.Qdiscs, func(q linux.Qdisc) string { return fmt.Sprintf("%s: %d dropped", q, q.Dropped) })...)
	case intent.Addresses:
		n.Addresses = addresses
		return texts(addresses, linux.Address.String)
	case intent.Routes:
		n.Routes = keep(now.Routes, func(r linux.Route) bool {
			return (view.Interface == "" || r.Uses(view.Interface)) && within(r.Destination)
		})
		if lines = texts(n.Routes, linux.Route.String); r.Truncated {
			lines = slices.Insert(lines, 0, "(only part of a large table; name an address to see its routes)")
		}
		return lines
	case intent.Neighbours:
		n.Neighbours = keep(now.Neighbours, func(n linux.Neighbour) bool { return on(n.Link) && hostWithin(n.Address) })
		n.Adjacent = keep(r.Adjacent, func(a nma.Adjacency) bool { return on(a.Link) })
		return append(texts(n.Adjacent, adjacencyText), texts(n.Neighbours, linux.Neighbour.String)...)
	case intent.Rules:
		n.Rules = keep(now.Rules, func(r linux.Rule) bool { return view.Family == 0 || r.IPv6 == (view.Family == 6) })
		return texts(n.Rules, linux.Rule.String)
	case intent.Filters:
		n.Chains, n.Filters = now.Chains, now.Filters
		return append(texts(n.Chains, linux.Chain.String), texts(n.Filters, linux.Filter.String)...)
	case intent.Sessions:
		routing := s.Routing(r.Name)
		n.Sessions = keep(routing.Sessions, func(s frr.Session) bool {
			return strings.HasPrefix(string(s.Protocol), view.Routing) && on(cmp.Or(s.Link, view.Interface))
		})
		return append(texts(n.Sessions, frr.Session.String), troubles(routing)...)
	case intent.Topology:
		n.Adjacent = keep(r.Adjacent, func(a nma.Adjacency) bool { return on(a.Link) })
		return texts(n.Adjacent, adjacencyText)
	case intent.Changes:
		n.Changes = keep(r.History, func(c linux.Change) bool {
			return (view.Since == 0 || time.Since(c.Time) <= view.Since) && (view.Interface == "" || slices.Contains(strings.Fields(c.String()), view.Interface))
		})
		n.Routing = keep(s.Routing(r.Name).Drift, func(c frr.Change) bool {
			return view.Interface == "" && (view.Since == 0 || time.Since(c.Time) <= view.Since)
		})
		return append(texts(n.Changes, changeText), texts(n.Routing, func(c frr.Change) string { return "by " + c.Time.Format(timeLayout) + "FRR " + c.String() })...)
	}
	n.Links, n.Adjacent, n.Drift = now.Links, r.Adjacent, r.Drift
	return append(health(r), routingHealth(s.Routing(r.Name))...)
}

// troubles says what keeps FRR from answering in full.
func troubles(r *survey.Routing) []string {
	if r.Err != nil {
		return []string{"FRR cannot be read: " + r.Err.Error()}
	}
	return texts(r.Stopped, func(d frr.Daemon) string { return string(d) + " is not running" })
}

func routingHealth(r *survey.Routing) (parts []string) {
	if len(r.Sessions) > 0 {
		parts = append(parts, fmt.Sprintf("%d of %s up", len(keep(r.Sessions, func(s frr.Session) bool { return s.Up })), words.Count(len(r.Sessions), "routing session")))
	}
	if len(r.Drift) > 0 {
		parts = append(parts, fmt.Sprintf("%s in FRR (%s)", words.Count(len(r.Drift), "difference"), r.Drift[0]))
	}
	return append(parts, troubles(r)...)
}

func keep[T any](items []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !wanted(item) })
}

func texts[T any](items []T, text func(T) string) []string {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = text(item)
	}
	return lines
}

func linkText(l linux.Link, addresses []linux.Address) string {
	words := []string{l.String()}
	if l.Up && !l.Carrier {
		words = append(words, "no-carrier")
	}
	for _, a := range addresses {
		if a.Link == l.Name {
			words = append(words, a.Prefix.String())
		}
	}
	return strings.Join(words, " ")
}

func countersText(l linux.Link) string {
	c := l.Counters
	return fmt.Sprintf("%s: in %d packets, %d bytes, %d errors, %d dropped; out %d packets, %d bytes, %d errors, %d dropped; %d carrier changes",
		l.Name, c.RxPackets, c.RxBytes, c.RxErrors, c.RxDropped, c.TxPackets, c.TxBytes, c.TxErrors, c.TxDropped, c.CarrierChanges)
}

func adjacencyText(a nma.Adjacency) string {
	if a.Lost {
		return fmt.Sprintf("%s on %s (lost)", a.Node, a.Link)
	}
	return fmt.Sprintf("%s on %s", a.Node, a.Link)
}

const timeLayout = "2006-01-02 15:04:05 MST "

func changeText(c linux.Change) string {
	text := c.Time.UTC().Format(timeLayout) + c.String()
	if c.ByTask {
		text += ", by a task"
	}
	return text
}

// health sums a router up.
func health(r *survey.Router) []string {
	links := keep(r.Now.Links, func(l linux.Link) bool { return l.Name != linux.Loopback })
	down := texts(keep(links, func(l linux.Link) bool { return !l.Up || !l.Carrier }), func(l linux.Link) string { return l.Name })
	parts := []string{fmt.Sprintf("%d of %s up", len(links)-len(down), words.Count(len(links), "link")), words.Count(len(r.Now.Routes), "route")}
	if r.Truncated {
		parts[1] = "at least " + parts[1]
	}
	if len(down) > 0 {
		parts[0] += " (not " + strings.Join(down, ", ") + ")"
	}
	drift := keep(r.Drift, func(c linux.Change) bool { return !c.Learnt() })
	if len(drift) == 0 {
		return append(parts, "as at its baseline")
	}
	return append(parts, fmt.Sprintf("%s from its baseline (%s)", words.Count(len(drift), "difference"), drift[0]))
}
