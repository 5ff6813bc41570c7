package intent_test

import (
	"slices"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/nma/builtin/internal/intent"
)

func FuzzFromStructured(f *testing.F) {
	f.Add(uint8(0), "path", `{"from": "r1", "to": "r2", "avoid": ["r3"], "protocol": "tcp", "port": 80}`)
	f.Add(uint8(0), "changes", `{"changes": [{"target-resource": "route", "constraints": {"prefix": "10.0.0.0/8", "next-hop": "r2"}}]}`)
	f.Add(uint8(2), "link", `{"node": "r1", "interface": "eth1", "state": "down", "mtu": 1400}`)
	f.Add(uint8(3), "routes", `{"nodes": ["r1"], "prefix": "::/0", "since-seconds": 5}`)
	f.Add(uint8(8), "10.0.0.4", `{"max-loss-percent": 1, "max-delay-ms": 20}`)
	types := a2u.Create.Values()
	f.Fuzz(func(t *testing.T, kind uint8, target, constraints string) {
		in := a2u.Structured{Type: types[int(kind)%len(types)], Target: target, Constraints: jsontext.Value(constraints)}
		if _, err := intent.FromStructured(in, []string{"r1", "r2", "r3"}); err == nil && len(constraints) > 0 && !in.Constraints.IsValid() {
			t.Errorf("it took %q for constraints", constraints)
		}
	})
}

func FuzzSupervisorsWords(f *testing.F) {
	f.Add("do not use r2")
	f.Add("the r2-r4 link is unreliable, and 10.0.0.4 has moved from r3 to r4. r3 is back")
	f.Fuzz(func(t *testing.T, text string) {
		r := intent.Request{Kind: intent.Repair}
		if err := r.Constrain(text, nodes); err == nil && len(r.Traffic.Avoid)+len(r.Traffic.Via) == 0 {
			t.Error("the constraint is neither kept nor refused")
		}
		facts, _ := intent.Facts([]string{text}, nodes)
		for _, fact := range facts {
			if !slices.Contains(nodes, fact.Node) {
				t.Errorf("%+v is about no node", fact)
			}
		}
	})
}
