package e2e_test

import (
	"bufio"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tendril/tendril/internal/need"
)

var taskID = regexp.MustCompile(`task-\w+`)

func TestAskOneNodeRepairAnotherAndUndoIt(t *testing.T) {
	need.Program(t, "ip")
	ping := in("r1", need.Program(t, "ping"), "-c1", "-W1", "10.0.0.4")
	u := newUser(t)
	u.run("lab", "up", u.copy(need.Shared(t, "labs/ring.clab.yml")))
	routes := func() string { return u.run(in("r3", "ip", "route")...) }
	healthy := routes()
	u.run(in("r3", "ip", "route", "del", "10.0.0.4/32")...)
	broken := routes()

	proposal := u.run(in("r1", "tendril", "ask", "fix connectivity from r1 to 10.0.0.4")...)
	wantInOrder(t, proposal, "AWAITING_CONFIRMATION", "r3", "+ ", "10.0.0.4", "via 10.3.4.4", "tendril approve")
	if routes() != broken || u.try(ping...).code == 0 {
		t.Fatal("something changed before the approval")
	}
	task := taskID.FindString(proposal)

	wantInOrder(t, u.run(in("r1", "tendril", "approve", task)...), "COMPLETED")
	u.run(ping...)
	if got := routes(); got != healthy {
		t.Errorf("after the repair r3 has\n%swant\n%s", got, healthy)
	}

	u.run(in("r1", "tendril", "undo", "--task", task)...)
	if got := routes(); got != broken {
		t.Errorf("after the undo r3 has\n%swant\n%s", got, broken)
	}

	wantInOrder(t, u.run(in("r1", "tendril", "ask", "make it purple")...), "AWAITING_CLARIFICATION", "?")
	u.run("lab", "down")
	u.wantNothingLeft()
}

// demo returns a command that has no other program to call on.
func (u *user) demo(flags ...string) *exec.Cmd {
	cmd := u.command(append([]string{"demo"}, flags...)...)
	cmd.Env = append(cmd.Env, "PATH=")
	return cmd
}

func wantWholeStory(t *testing.T, got result) {
	t.Helper()
	if got.code != 0 || got.stderr != "" {
		t.Errorf("exit code %d: %s", got.code, got.stderr)
	}
	wantInOrder(t, got.stdout, "r3$ ip route del", "ping 10.0.0.5  ✗", "tendril ask", "r3 is missing", "r3  + ", "10.0.0.5", "Approve?",
		"tendril approve", "ping 10.0.0.5  ✓", "tendril undo", "r3  - ", "ping 10.0.0.5  ✗")
	if lines := strings.Count(got.stdout, "\n"); lines > 32 {
		t.Errorf("%d lines are more than a screen:\n%s", lines, got.stdout)
	}
}

func TestDemo(t *testing.T) {
	for _, flags := range []string{"--yes", "--yes --in-memory", ""} {
		u := newUser(t)
		cmd := u.demo(strings.Fields(flags)...)
		cmd.Stdin = strings.NewReader("Yes\r\n")
		wantWholeStory(t, u.finish(cmd))
		u.wantNothingLeft()
	}
}

func TestDemoWithNobodyToAskChangesNothing(t *testing.T) {
	u := newUser(t)
	got := u.succeeded(u.finish(u.demo()), nil)
	wantInOrder(t, got.stdout, "Approve? [y/N] (no answer)", "tendril reject", "ping 10.0.0.5  ✗", "demo --yes")
	u.wantNothingLeft()
}

func TestDemoWhereNamespacesAreRefused(t *testing.T) {
	unshare := need.Program(t, "unshare")
	if exec.Command(unshare, "--user", "true").Run() != nil {
		need.Missing(t, "user namespaces")
	}
	// A user who has no identity in their user namespace may not make another.
	u := newUser(t)
	cmd := u.demo("--yes")
	cmd.Path, cmd.Args = unshare, append([]string{unshare, "--user"}, cmd.Args...)
	got := u.finish(cmd)
	wantInOrder(t, got.stdout, "refuses network namespaces, so the demo runs in memory.\nFive simulated routers")
	wantWholeStory(t, got)
	u.wantNothingLeft()
}

func TestInterruptedDemoLeavesNothing(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		for _, flag := range []string{"--in-memory=false", "--in-memory"} {
			u := newUser(t)
			cmd := u.demo(flag)
			_, _ = cmd.StdinPipe()
			stdout, _ := cmd.StdoutPipe()
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			if _, err := bufio.NewReader(stdout).ReadString('$'); err != nil {
				t.Fatal(err)
			}
			_ = cmd.Process.Signal(sig)
			_ = cmd.Wait()
			if sig == syscall.SIGINT {
				u.wantNothingLeft()
			}
			eventually(t, "nothing is left", func() bool { return len(u.leftovers()) == 0 })
		}
	}
}
