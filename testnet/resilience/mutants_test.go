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

// Each mutant is one edit of the gate, which counts while $MUTANT names its file.
var edits = []struct{ invariant, file, old, new string }{
	{stopsHold, "orders.go", "err != nil || !writing {", `err != nil && !mutant("orders.go") || !writing {`},
	{onlyOnce, "lease.go", "case all(AsBefore):", `case mutant("lease.go") && all(AsAfter) && tool.undo(ctx, e.diff) == nil, all(AsBefore):`},
	{undoRestores, "reverse.go", "if len(u.todo) == 0 {", `if len(u.todo) == 0 || mutant("reverse.go") {`},
	{linearLocks, "locks.go", "if l.Expires.After(time.Now()) {", `if l.Expires.After(time.Now()) && !mutant("locks.go") {`},
}

const mutantSwitch = `package icon

import "os"

func mutant(file string) bool { return os.Getenv("MUTANT") == file }
`

// buildMutants uses the compiler's overlay, which leaves the source alone.
func buildMutants(t *testing.T) (binary string) {
	gate, dir := filepath.Join(need.Repository(t), "asa", "icon"), t.TempDir()
	sources := map[string]string{"mutant.go": mutantSwitch}
	for _, e := range edits {
		text := string(must.Get(os.ReadFile(filepath.Join(gate, e.file))))
		if strings.Count(text, e.old) != 1 {
			t.Fatalf("%s no longer has %q once: bring this mutant up to date", e.file, e.old)
		}
		sources[e.file] = strings.Replace(text, e.old, e.new, 1)
	}
	if !*mutants {
		t.Skip("compiles the product again, so runs on demand, with -mutants")
	}
	replace := map[string]string{}
	for file, text := range sources {
		replace[filepath.Join(gate, file)] = filepath.Join(dir, file)
		check(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	binary, overlay := filepath.Join(dir, "test"), filepath.Join(dir, "overlay.json")
	check(t, os.WriteFile(overlay, must.Get(json.Marshal(map[string]map[string]string{"Replace": replace})), 0o600))
	if output, err := exec.CommandContext(t.Context(), need.Program(t, "go"), "test", "-vet=off", "-overlay", overlay, "-c", "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return binary
}

func TestTheRunFailsIfTheGateIsBroken(t *testing.T) {
	binary := buildMutants(t)
	for _, e := range edits {
		t.Run(e.invariant, func(t *testing.T) {
			t.Parallel()
			run := exec.CommandContext(t.Context(), binary, "-test.run", "^TestFaults$", "-test.failfast", "-seeds", "20")
			run.Env = append(os.Environ(), "MUTANT="+e.file)
			output, err := run.CombinedOutput()
			if err == nil || !strings.Contains(string(output), e.invariant+":") {
				t.Errorf("the run did not find it: %v\n%.3000s", err, output)
			}
			t.Logf("%.200s", output)
		})
	}
}
