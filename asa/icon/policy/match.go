package policy

import (
	"fmt"
	"net/netip"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/textfile"
)

// A match picks reads or steps, for rules and scopes alike (ICON CTL-7). Every
// field that is set must fit, and a list fits if any of its items does.
type match struct {
	Agents     []string `yaml:"agents,omitempty"`
	Requesters []string `yaml:"requesters,omitempty"`

	Nodes      []string `yaml:"nodes,omitempty"`
	Roles      []string `yaml:"roles,omitempty"`
	Domains    []string `yaml:"domains,omitempty"`
	Protocols  []string `yaml:"protocols,omitempty"`
	Tools      []string `yaml:"tools,omitempty"`
	Ops        []string `yaml:"ops,omitempty"`
	Datastores []string `yaml:"datastores,omitempty"`
	// Objects are keys cut short at a word, as in "route", or YANG paths.
	Objects []string `yaml:"objects,omitempty"`

	Prefixes []prefix  `yaml:"prefixes,omitempty"`
	Effects  []effect  `yaml:"effects,omitempty"`
	Risk     icon.Risk `yaml:"risk,omitempty"` // this class or a higher
}

// An effect is something that a step does, by whichever operation.
type effect string

const (
	adds         effect = "adds"
	alters       effect = "alters"
	deletes      effect = "deletes"
	disrupts     effect = "disrupts"
	shutsLink    effect = "shuts-link"
	strands      effect = "strands"
	cutsOff      effect = "cuts-off"
	irreversible effect = "irreversible"
)

func allEffects() []effect {
	return []effect{adds, alters, deletes, disrupts, shutsLink, strands, cutsOff, irreversible}
}

func (e effect) of(s *icon.ReviewedStep) bool {
	switch e {
	case disrupts:
		return s.Impact.Disruptive
	case shutsLink:
		return len(s.Impact.Downed) > 0
	case strands:
		return len(s.Impact.Stranded) > 0
	case cutsOff:
		return s.CutsOff
	case irreversible:
		return s.Impact.Irreversible
	}
	return slices.ContainsFunc(s.Changes, func(c icon.Change) bool {
		return e == adds && c.Before == nil || e == deletes && c.After == nil || e == alters && c.Before != nil && c.After != nil
	})
}

type prefix struct{ netip.Prefix }

// UnmarshalYAML gives the line of a mistake, which UnmarshalText cannot.
func (p *prefix) UnmarshalYAML(n *yaml.Node) (err error) {
	if p.Prefix, err = netip.ParsePrefix(n.Value); err != nil {
		return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %.60q is no prefix; write it as 192.0.2.0/24", n.Line, n.Value)}}
	}
	return nil
}

func contains(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
}

func overlap(ours []prefix, theirs []netip.Prefix) bool {
	return slices.ContainsFunc(ours, func(p prefix) bool { return slices.ContainsFunc(theirs, p.Overlaps) })
}

// touches reports whether any part of what is asked fits. It is for what forbids.
func (m *match) touches(f *facts) bool {
	return m.fits(f) &&
		(m.Agents == nil || slices.ContainsFunc(f.agents, func(name string) bool { return slices.Contains(m.Agents, name) })) &&
		(m.Effects == nil || slices.ContainsFunc(m.Effects, func(e effect) bool { return e.of(f.step) })) &&
		(m.Prefixes == nil || overlap(m.Prefixes, f.step.Impact.Prefixes)) &&
		(m.Objects == nil || slices.ContainsFunc(f.objects(), func(object string) bool {
			// To replace or read a YANG node's parent is to touch the node.
			return slices.ContainsFunc(m.Objects, func(o string) bool { return under(object, o) || !f.AnyPart && mayHold(object, o) })
		}))
}

// covers reports whether all of what is asked fits, side effects included. It is for what permits.
func (m *match) covers(f *facts) bool {
	if !m.fits(f) || m.Agents != nil && !all(f.agents, func(name string) bool { return slices.Contains(m.Agents, name) }) {
		return false
	}
	if f.step != nil && len(f.step.Changes) == 0 {
		return true // it is in effect already
	}
	return (m.Effects == nil || all(f.effects(), func(e effect) bool { return slices.Contains(m.Effects, e) })) &&
		(m.Prefixes == nil || all(f.step.Impact.Prefixes, func(inner netip.Prefix) bool {
			return slices.ContainsFunc(m.Prefixes, func(p prefix) bool { return contains(p.Prefix, inner) })
		})) &&
		(m.Objects == nil || all(f.objects(), func(object string) bool {
			return slices.ContainsFunc(m.Objects, func(o string) bool { return under(object, o) || f.AnyPart && mayHold(object, o) })
		}))
}

// all reports whether there are items and each is ok.
func all[T any](items []T, ok func(T) bool) bool {
	return len(items) > 0 && !slices.ContainsFunc(items, func(item T) bool { return !ok(item) })
}

func covered(scope []match, f *facts) bool {
	return slices.ContainsFunc(scope, func(m match) bool { return m.covers(f) })
}

// fits compares the facts that have one value.
func (m *match) fits(f *facts) bool {
	has := func(list []string, value string) bool { return list == nil || slices.Contains(list, value) }
	return has(m.Nodes, f.node) && has(m.Roles, f.device.Role) && has(m.Domains, f.device.Domain) &&
		has(m.Ops, f.action.Op) && has(m.Tools, f.action.Tool) && has(m.Protocols, protocol(f.action.Tool)) &&
		has(m.Requesters, f.Task.Requester.Name) && f.risk.Level() >= m.Risk.Level() &&
		(m.Datastores == nil || slices.Contains(m.Datastores, f.datastore()))
}

func (d *document) checkMatch(at textfile.Place, m *match, point icon.Point) {
	fields := []string{"agents", "requesters"}
	switch point {
	case icon.BeforePlan:
		fields = append(fields, "risk")
	case icon.BeforeWrite:
		fields = append(fields, "risk", "prefixes", "effects")
		fallthrough
	case icon.BeforeRead:
		fields = append(fields, "nodes", "roles", "domains", "protocols", "tools", "ops", "datastores", "objects")
	}
	for _, field := range at.Keys() {
		if !slices.Contains(fields, field) {
			at.At(field).Errorf("%q is not known at %q; there, match by %s", field, point, list(fields))
		} else if at.At(field).Blank() {
			at.At(field).Errorf("%q is blank; name something, or leave it out", field)
		}
	}
	for i, name := range m.Agents {
		m.Agents[i] = agentName(name)
	}
	for i, role := range m.Roles {
		oneOf(at.At("roles").Item(i), "device role (see inventory)", role, d.Inventory.distinct(func(d device) string { return d.Role }))
	}
	for i, domain := range m.Domains {
		oneOf(at.At("domains").Item(i), "domain (see inventory)", domain, d.Inventory.distinct(func(d device) string { return d.Domain }))
	}
	for i, e := range m.Effects {
		oneOf(at.At("effects").Item(i), "effect", e, allEffects())
	}
	for i, object := range m.Objects {
		checkObject(at.At("objects").Item(i), object, d.checksTools)
		if point == icon.BeforeRead && !isPath(object) {
			at.At("objects").Item(i).Errorf(`the object of a read is a YANG path; pick other reads by "ops"`)
		}
	}
	if d.checksTools {
		d.checkCalls(at, m, point)
	}
	oneOf(at.At("risk"), "class of risk", m.Risk, classes())
}

func (inv inventory) distinct(field func(device) string) (values []string) {
	for _, d := range inv.Devices {
		if field(d) != "" {
			values = append(values, field(d))
		}
	}
	return sortedSet(values)
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}
