// Package need lets a test name what it needs from outside the Go toolchain.
// Where that is missing the test skips, except in CI, where it fails: CI
// installs everything, so a skip there would hide a test that never runs.
package need

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips the test for lack of what, or fails it in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("TENDRIL_TEST_NO_SKIP") != "" {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of an outside program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "the program "+name)
	}
	return path
}

// Shared returns the path of a file in the folder "shared" beside the
// repository, which holds the specifications and other people's test data.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Repository(t), "..", "shared", name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "../shared/"+name)
	}
	return path
}

// start is where go test began, before any test changed directory.
var start, _ = os.Getwd()

// Repository returns the path of the repository's root.
func Repository(t testing.TB) string {
	t.Helper()
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "LICENSE")); err == nil {
			return dir
		}
	}
	Missing(t, "to be run inside the repository")
	return ""
}
