package intent_test

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
)

func structured(typ a2u.IntentType, target, constraints string) (intent.Request, error) {
	return intent.FromStructured(a2u.Structured{Type: typ, Target: target, Constraints: jsontext.Value(constraints)}, nodes)
}

func TestStructured(t *testing.T) {
	for _, c := range []struct {
		typ                       a2u.IntentType
		target, constraints, want string
	}{
		{a2u.Query, "interfaces", `{}`, "query [interfaces]"},
		{a2u.Query, "Routes", `{"node":"R3","family":"ipv6"}`, "query [routes] [r3] v6"},
		{a2u.Report, "", `{}`, "query [summary] all=true"},
		{a2u.Diagnose, "10.0.0.4", `{"from":"r1","port":80}`, "diagnose r1>10.0.0.4 tcp 80"},
		{a2u.Diagnose, "network", `{}`, "diagnose"},
		{a2u.Remediate, "connectivity", `{"from":"r1","to":"r4"}`, "repair r1>r4"},
		{a2u.Create, "path", `{"from":"r1","to":"blue","avoid":["r2"]}`, "path r1>blue avoid[r2]"},
		{a2u.Create, "route", `{"node":"r1","prefix":"fd09::/64","next-hop":"r2"}`, "change create route r1 fd09::/64 r2"},
		{a2u.Modify, "changes", `{"changes":[{"target-resource":"link","constraints":{"node":"r1","interface":"eth1","mtu":1400}},
			{"type":"DELETE","target-resource":"address","constraints":{"prefix":"10.9.9.1/24"}}]}`, "change modify link r1 eth1 1400 delete address 10.9.9.1/24"},
		{a2u.Create, "path", `{"to":"r4","avoid":"r2"}`, "path >r4 avoid[r2]"}, // as XML gives a list of one
		{a2u.Diagnose, "r4", `{"port":"80"}`, "diagnose >r4 tcp 80"},
		{a2u.Assure, "r4", `{"max-delay-ms":20}`, "assure >r4 20ms"},
	} {
		r, err := structured(c.typ, c.target, c.constraints)
		if got := describe(r, err); got != c.want {
			t.Errorf("%s %s %s: got %s (%v), want %s", c.typ, c.target, c.constraints, got, err, c.want)
		}
	}
}

func TestStructuredErrorNamesTheCause(t *testing.T) {
	for _, c := range []struct {
		typ                       a2u.IntentType
		target, constraints, want string
	}{
		{a2u.Query, "interfaces", `{"colour":"blue"}`, `"colour" does not apply`},
		{a2u.Query, "teapots", `{}`, `"teapots"`},
		{a2u.Query, "routes", `{"node":"r9"}`, `"r9"`},
		{a2u.Remediate, "r4", `{"port":70000}`, "port is 70000"},
		{a2u.Remediate, "r4", `{"mtu":1400}`, `"mtu" does not apply`},
		{a2u.Remediate, "connectivity", `{}`, "no destination"},
		{a2u.Create, "route", `{"prefix":"10.0.0.0/33","next-hop":"r2"}`, "not a prefix"},
		{a2u.Create, "route", `{"prefix":"10.0.0.0/8"}`, "next hop"},
		{a2u.Create, "route", `{"prefix":"10.0.0.0/8","next-hop":"r2","port":1}`, `"port" does not apply to a route`},
		{a2u.Delete, "link", `{"interface":"eth1"}`, "DELETE does not apply"},
	} {
		if _, err := structured(c.typ, c.target, c.constraints); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s %s: got %v, want %s", c.typ, c.target, c.constraints, err, c.want)
		}
	}
}

func TestEveryTypeHasASkillWithASchema(t *testing.T) {
	skills := intent.Skills()
	if len(skills) != len(a2u.Query.Values()) {
		t.Errorf("%d skills", len(skills))
	}
	for _, s := range skills {
		if !jsontext.Value(s.InputSchema).IsValid() {
			t.Errorf("%s: %s", s.ID, s.InputSchema)
		}
	}
}
