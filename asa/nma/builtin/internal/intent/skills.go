package intent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tendril/tendril/a2u"
)

// A skill is one type of structured intent, with the constraints it understands.
type skill struct {
	typ         a2u.IntentType
	name        string
	description string
	constraints []string
}

func skills() []skill {
	view := []string{"node", "nodes", "interface", "prefix", "family", "since-seconds"}
	flow := []string{"from", "to", "family", "protocol", "port", "size", "avoid", "via"}
	edit := []string{"node", "interface", "prefix", "next-hop", "blackhole", "metric", "source", "protocol", "port", "changes"}
	path := []string{"from", "to", "family", "avoid", "via"}
	const topics = "target-resource is interfaces, addresses, routes, neighbours, counters, rules, filters, sessions, topology, changes or summary."
	const ends = "target-resource is the destination, a node or an address, or connectivity with the constraint to."
	return []skill{
		{a2u.Query, "Query", "Reads the state of this node or of others. " + topics, view},
		{a2u.Report, "Report", "Reads the state of every node. " + topics, view},
		{a2u.Diagnose, "Diagnose reachability", "Finds why traffic is lost, and changes nothing. " + ends + " network checks every pair of nodes, and sessions, bgp or ospf the routing sessions too.", flow},
		{a2u.Remediate, "Repair reachability", "Finds why traffic is lost and proposes the smallest repair. " + ends + " network checks every pair of nodes, and sessions, bgp or ospf the routing sessions too.", flow},
		{a2u.Create, "Create", "Proposes a new object. target-resource is address, route, filter, path or changes.", slices.Concat(edit, path)},
		{a2u.Modify, "Modify", "Proposes a change. target-resource is route, link, forwarding, path or changes.", slices.Concat(edit, path, []string{"state", "mtu"})},
		{a2u.Delete, "Delete", "Proposes a removal. target-resource is address, route, filter or changes.", edit},
		{a2u.Assure, "Assure an objective", "Watches traffic until aborted, and opens a repair when the objective breaks. " + ends, slices.Concat(flow, []string{"max-loss-percent", "max-delay-ms"})},
		{a2u.Optimize, "Optimize a path", "Proposes to move traffic to a path that measures better. " + ends, path},
	}
}

// schemaOf returns the JSON Schema of one constraint.
func schemaOf(constraint string) string {
	text := func(description string) string { return fmt.Sprintf(`{"type":"string","description":%q}`, description) }
	integer := func(low, high int) string {
		return fmt.Sprintf(`{"type":"integer","minimum":%d,"maximum":%d}`, low, high)
	}
	switch constraint {
	case "node":
		return text("a node's name")
	case "interface":
		return text("an interface's name")
	case "prefix", "source":
		return text("an IPv4 or IPv6 prefix")
	case "from", "to", "next-hop":
		return text("a node's name or an address")
	case "nodes", "avoid", "via":
		return `{"type":"array","items":{"type":"string","description":"a node's name"}}`
	case "family":
		return `{"enum":["ipv4","ipv6"]}`
	case "protocol":
		return `{"enum":["icmp","tcp","udp"]}`
	case "state":
		return `{"enum":["up","down"]}`
	case "port":
		return integer(1, maxPort)
	case "size", "mtu":
		return integer(minMTU, maxMTU)
	case "blackhole":
		return `{"type":"boolean"}`
	case "max-loss-percent":
		return `{"type":"number","minimum":0,"maximum":100}`
	case "max-delay-ms":
		return `{"type":"number","minimum":0}`
	case "changes":
		return `{"type":"array","items":{"type":"object","required":["target-resource"],"description":"a target-resource, its constraints, and a type if it differs"}}`
	}
	return integer(0, maxCount) // metric, since-seconds
}

// Skills describes the structured intents that [FromStructured] understands,
// each with the JSON Schema of its constraints.
func Skills() []a2u.Skill {
	var list []a2u.Skill
	for _, s := range skills() {
		properties := make([]string, len(s.constraints))
		for i, c := range s.constraints {
			properties[i] = fmt.Sprintf("%q:%s", c, schemaOf(c))
		}
		list = append(list, a2u.Skill{
			ID:                   strings.ToLower(string(s.typ)),
			Name:                 s.name,
			Description:          s.description,
			InputSchema:          `{"type":"object","additionalProperties":false,"properties":{` + strings.Join(properties, ",") + `}}`,
			ConfirmationRequired: s.typ != a2u.Query && s.typ != a2u.Report && s.typ != a2u.Diagnose,
			Tags:                 []string{string(s.typ), "linux"},
		})
	}
	return list
}
