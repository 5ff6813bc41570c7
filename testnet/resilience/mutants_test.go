package resilience_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

var mutants = flag.Bool("mutants", false, "build the fault run with broken gates, and see it fail")

// Each mutant is the product with one edit, which the compiler's overlay makes
// without touching the source.
func TestTheRunFailsIfTheGateIsBroken(t *testing.T) {
	if !*mutants {
		t.Skip("compiles the product several times, so runs on demand, with -mutants")
	}
	for _, m := range []struct{ invariant, file, old, new string }{
		{stopsHold, "orders.go", "if err := s.holding(t, writing).refusal(); err != nil || !writing {", "if err := error(nil); !writing {"},
		{onlyOnce, "lease.go", "case all(AsBefore):", "case all(AsAfter) && tool.undo(ctx, e.diff) == nil, all(AsBefore):"},
		{undoRestores, "reverse.go", "u.failure = tool.undo(ctx, d)", "_ = d"},
		{linearLocks, "locks.go", "`SELECT body FROM icon_locks ORDER BY rowid`", "`SELECT body FROM icon_locks WHERE 0`"},
	} {
		t.Run(m.invariant, func(t *testing.T) {
			source, dir := filepath.Join(need.Repository(t), "asa", "icon", m.file), t.TempDir()
			text := string(must.Get(os.ReadFile(source)))
			if strings.Count(text, m.old) != 1 {
				t.Fatalf("%s no longer has %q once: bring this mutant up to date", m.file, m.old)
			}
			mutant, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
			check(t, os.WriteFile(mutant, []byte(strings.Replace(text, m.old, m.new, 1)), 0o600))
			check(t, os.WriteFile(overlay, must.Get(json.Marshal(map[string]map[string]string{"Replace": {source: mutant}})), 0o600))
			output, err := exec.CommandContext(t.Context(), need.Program(t, "go"), "test", "-overlay", overlay, "-run", "^TestFaults$", "-failfast", ".", "-seeds", "20").CombinedOutput()
			if err == nil || !strings.Contains(string(output), m.invariant+":") {
				t.Errorf("the run did not find it: %v\n%.3000s", err, output)
			}
		})
	}
}
