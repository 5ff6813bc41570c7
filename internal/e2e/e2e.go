// Package e2e builds the real tendril binary for tests. Its own tests use that
// binary as a person would.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

// dir holds the binary while [Main] runs.
var dir string

// Main runs a package's tests, and then removes the binary.
func Main(m *testing.M) {
	code := m.Run()
	if dir != "" {
		os.RemoveAll(dir)
	}
	os.Exit(code)
}

// Binary returns the path of the binary, which any user may run. The first
// call builds it.
func Binary(t testing.TB) string {
	t.Helper()
	need.Program(t, "go")
	source := filepath.Join(need.Repository(t), "cmd", "tendril")
	built.Do(func() { built.path, built.err = build(source) })
	if built.err != nil {
		t.Fatal(built.err)
	}
	return built.path
}

var built struct {
	sync.Once
	path string
	err  error
}

func build(source string) (path string, err error) {
	// Reading it tells go test that cached results depend on it.
	if _, err := os.ReadDir(source); err != nil {
		return "", err
	}
	if dir, err = os.MkdirTemp("", "tendril-binary"); err != nil {
		return "", err
	}
	path = filepath.Join(dir, "tendril")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, ".")
	cmd.Dir = source
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, os.Chmod(dir, 0o755)
}
