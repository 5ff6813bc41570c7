package e2e_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/need"
)

func TestMain(m *testing.M) { e2e.Main(m) }

// A user types commands in a directory that is also their home and their /tmp.
// Tests that run as root give up root first.
type user struct {
	t      *testing.T
	binary string
	home   string
	attr   syscall.SysProcAttr
}

const nobody = 65534

func newUser(t *testing.T) *user {
	t.Helper()
	u := &user{t: t, binary: e2e.Binary(t)}
	var err error
	if u.home, err = os.MkdirTemp("", "tendril-user"); err != nil { //nolint:usetesting // another user cannot enter t.TempDir
		t.Fatal(err)
	}
	if os.Geteuid() == 0 && os.Chown(u.home, nobody, nobody) == nil {
		u.attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	t.Cleanup(func() {
		labs, _ := filepath.Glob(filepath.Join(u.home, "tendril-labs-*", "*"))
		for _, lab := range labs {
			u.try("lab", "down", "--name", filepath.Base(lab))
		}
		os.RemoveAll(u.home)
	})
	return u
}

func (u *user) command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	u.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, u.binary, args...)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = u.home, new(u.attr), 30*time.Second
	cmd.Env = []string{"HOME=" + u.home, "TMPDIR=" + u.home, "PATH=" + os.Getenv("PATH")}
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

func (u *user) finish(cmd *exec.Cmd) result {
	u.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && (cmd.ProcessState == nil || cmd.ProcessState.Success()) {
		u.t.Fatalf("%s: %v", cmd, err) // also if it left its output open
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func (u *user) try(args ...string) result {
	u.t.Helper()
	return u.finish(u.command(args...))
}

// run returns the output of a command that must succeed.
func (u *user) run(args ...string) string {
	u.t.Helper()
	return u.succeeded(u.try(args...), args).stdout
}

func (u *user) succeeded(r result, args []string) result {
	u.t.Helper()
	u.needNamespaces(r)
	if r.code != 0 {
		u.t.Fatalf("tendril %s: exit code %d\n%s%s", strings.Join(args, " "), r.code, r.stdout, r.stderr)
	}
	return r
}

func (u *user) needNamespaces(r result) {
	u.t.Helper()
	if strings.Contains(r.stderr, "refuses network namespaces") {
		need.Missing(u.t, "user namespaces: "+r.stderr)
	}
}

func in(node string, command ...string) []string {
	return append([]string{"lab", "exec", node, "--"}, command...)
}

// save puts a file in the user's home.
func (u *user) save(name string, text []byte) string {
	u.t.Helper()
	if err := os.WriteFile(filepath.Join(u.home, name), text, 0o755); err != nil {
		u.t.Fatal(err)
	}
	return name
}

func (u *user) copy(path string) string {
	u.t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		u.t.Fatal(err)
	}
	return u.save(filepath.Base(path), text)
}

// processes maps the IDs of the user's processes to their command lines.
func (u *user) processes() map[string]string {
	found := map[string]string{}
	files, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, file := range files {
		if env, _ := os.ReadFile(file); strings.Contains(string(env), "TMPDIR="+u.home+"\x00") {
			args, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "cmdline"))
			found[filepath.Base(filepath.Dir(file))] = strings.ReplaceAll(string(args), "\x00", " ")
		}
	}
	return found
}

// leftovers lists the user's processes and Tendril's temporary files.
func (u *user) leftovers() []string {
	left, _ := filepath.Glob(filepath.Join(u.home, "tendril-*"))
	for _, args := range u.processes() {
		left = append(left, args)
	}
	return left
}

func (u *user) wantNothingLeft() {
	u.t.Helper()
	if left := u.leftovers(); len(left) > 0 {
		u.t.Errorf("left behind: %q", left)
	}
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// wantInOrder checks that text holds each part, after the one before.
func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing, or out of place, in:\n%s", part, text)
		}
	}
}
