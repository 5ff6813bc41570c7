package tendril_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tendril/tendril/"

// layers lists the packages from the bottom up. Each may import only those
// before it; a sub-package belongs to the layer of its nearest listed parent.
var layers = []string{
	"grasp/wire", "grasp", "acp", "rendezvous", "a2u",
	"asa/icon", "asa/tools", "asa/nma", "asa", "testnet", "examples", "cmd",
}

// layer returns -1 for a package that is in none.
func layer(pkg string) int {
	return slices.IndexFunc(layers, func(l string) bool { return strings.HasPrefix(pkg+"/", module+l+"/") })
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func TestPackagesImportOnlyLowerLayers(t *testing.T) {
	// Deps holds indirect imports too, so no internal package can be a way round.
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...") {
		fields := strings.Fields(line)
		pkg, deps := fields[0], fields[1:]
		if !strings.HasPrefix(pkg, module) || strings.HasPrefix(pkg, module+"internal/") {
			continue
		}
		if layer(pkg) < 0 {
			t.Errorf("%s is in no layer", pkg)
		}
		for _, dep := range deps {
			if layer(dep) > layer(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, dep)
			}
		}
	}
}

func TestProtocolLibrariesLinkNoDatabasePolicyOrWebCode(t *testing.T) {
	for _, dep := range goList(t, "-deps", "./grasp", "./acp", "./rendezvous") {
		for _, heavy := range []string{"database/sql", "modernc.org/", "cel.dev/", "net/http", "html/template"} {
			if strings.HasPrefix(dep, heavy) && dep != "database/sql/driver" {
				t.Errorf("they link %s", dep)
			}
		}
	}
}
