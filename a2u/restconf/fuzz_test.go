package restconf

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u/northbound"
)

func FuzzTarget(f *testing.F) {
	f.Add("ietf-nma-a2u:tasks/task=task%2D1/plan=a/status", "depth=2&content=all&fields=task(state;plan/action)", "application/yang-data+xml;q=0.5, */*")
	f.Add("ietf-yang-library:modules-state/module=a,b", "filter=%2Fa%5Bb%3D1%5D&start-time=2027-01-02T12:00:00Z", "")
	f.Fuzz(func(t *testing.T, path, rawQuery, accept string) {
		schema := northbound.Schema()
		if steps, err := parsePath(path); err == nil && path != "" {
			if len(steps) != strings.Count(path, "/")+1 {
				t.Fatalf("%q has %d steps", path, len(steps))
			}
			schema = steps[len(steps)-1].Schema
		}
		if q, err := parseQuery(rawQuery, []string{"content", "depth", "fields", "filter", "start-time", "stop-time"}); err == nil {
			_, _ = q.view(schema)
		}
		x := exchange{r: &http.Request{Header: http.Header{"Accept": {accept}, "Content-Type": {accept}}}, format: formatJSON}
		_ = x.negotiate()
	})
}
