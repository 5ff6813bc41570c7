package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/need"
)

// buildOutside builds an example as a module of its own, which cannot import
// Tendril's internal packages.
func buildOutside(t *testing.T, example, binary string) {
	t.Helper()
	repository, dir := need.Repository(t), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(repository, "examples", example))); err != nil {
		t.Fatal(err)
	}
	const module = "github.com/tendril/tendril"
	// Starting from Tendril's own requirements spares the test the network.
	for _, args := range [][]string{
		{"cp", filepath.Join(repository, "go.mod"), filepath.Join(repository, "go.sum"), "."},
		{"go", "mod", "edit", "-module=example.org/outside", "-require=" + module + "@v0.0.0", "-replace=" + module + "=" + repository},
		{"go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary},
	} {
		cmd := exec.CommandContext(t.Context(), need.Program(t, args[0]), args[1:]...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
	}
}

func TestAnOutsideModuleEmbedsANodeWithItsOwnToolAndSkill(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	program, banner := filepath.Join(u.home, "embed"), filepath.Join(u.home, "motd")
	buildOutside(t, "embed", program)
	u.run("init", "--name", "r1")
	node := u.command(".local/state/tendril", banner)
	node.Path = program
	if err := node.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if _ = node.Process.Signal(syscall.SIGTERM); node.Wait() != nil {
			t.Errorf("it ended with %v", node.ProcessState)
		}
	}()
	eventually(t, "it serves", func() bool { return u.try("status").code == 0 })
	wantBanner := func(want string) {
		t.Helper()
		if got, _ := os.ReadFile(banner); string(got) != want {
			t.Fatalf("the banner is %q, want %q", got, want)
		}
	}

	if listed := u.run("agents"); !strings.Contains(listed, "banner") {
		t.Errorf("the skill is not listed:\n%s", listed)
	}
	var task a2u.Task
	if err := json.Unmarshal([]byte(u.run("ask", "--json", "Banner: authorised use only")), &task); err != nil {
		t.Fatal(err)
	}
	wantBanner("")
	u.run("approve", task.ID)
	wantBanner("authorised use only")
	u.run("undo", "--task", task.ID)
	wantBanner("")
	wantInOrder(t, u.run("ask", "show interfaces"), "COMPLETED", "lo")
}
