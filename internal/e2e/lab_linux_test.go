package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
)

func TestPublishedLabsComeUpUnchanged(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(need.Shared(t, "labs"), "*.clab.y*ml"))
	more, _ := filepath.Glob(filepath.Join(need.Shared(t, "labs/more"), "*.clab.y*ml"))
	for _, file := range append(files, more...) {
		t.Run(filepath.Base(file), func(t *testing.T) {
			u := newUser(t)
			u.copy(file)
			var state testnet.State
			if err := json.Unmarshal([]byte(u.run("lab", "up", "--json")), &state); err != nil {
				t.Fatal(err)
			}
			link := state.Links[0]
			wantInOrder(t, u.run(in(link.A.Node, "tendril", "--node", link.B.Node, "status")...), link.B.Node)
			u.run("lab", "down")
			u.wantNothingLeft()
		})
	}
}

func TestExec(t *testing.T) {
	need.Program(t, "sh")
	u := newUser(t)
	// The lab is started by a binary that then vanishes, as under `go run`.
	installed := u.binary
	u.binary = filepath.Join(u.home, u.copy(installed))
	u.run("lab", "up", "line:2")
	if err := os.Remove(u.binary); err != nil {
		t.Fatal(err)
	}
	u.binary = installed
	u.run("lab", "restart", "r2")
	wantInOrder(t, u.run(in("r2", "tendril", "status")...), "r2")

	cmd := u.command(in("r2", "sh", "-c", `cat; pwd; id -u; uname -n; ls /sys/class/net; echo "$1$COLOUR" >&2; exit 7`, "sh", "\xff")...)
	cmd.Stdin, cmd.Env = strings.NewReader("typed\n"), append(cmd.Env, "COLOUR=green")
	if got, want := u.finish(cmd), (result{"typed\n" + u.home + "\n0\nr2\neth1\nlo\n", "\xffgreen\n", 7}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}

	for command, want := range map[string]result{
		"r1 no-such-program": {stderr: "no-such-program: executable file not found", code: 127},
		"r1 /etc/passwd":     {stderr: "permission denied", code: 126},
		"r9 true":            {stderr: `no node "r9"; it has r1, r2`, code: 1},
	} {
		node, program, _ := strings.Cut(command, " ")
		if got := u.try(in(node, program)...); got.code != want.code || !strings.Contains(got.stderr, want.stderr) {
			t.Errorf("%s: got %+v, want %+v", command, got, want)
		}
	}

	// The command traps one signal and dies of another; a third ends `lab exec` itself.
	for sig, want := range map[syscall.Signal]int{syscall.SIGINT: 9, syscall.SIGTERM: 128 + 15, syscall.SIGKILL: -1} {
		cmd := u.command(in("r1", "sh", "-c", `trap "exit 9" INT; echo ready; while :; do sleep 0.1; done`)...)
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		_ = cmd.Process.Signal(sig)
		_, _ = io.ReadAll(stdout) // ends only when the command has
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("after %v the exit code is %d, want %d", sig, cmd.ProcessState.ExitCode(), want)
		}
	}

	u.run(in("r1", "sh", "-c", "setsid sleep 1000 >/dev/null 2>&1 &")...)
	u.run("lab", "down")
	u.wantNothingLeft()
}

func TestShellOnATerminalHasJobControl(t *testing.T) {
	u := newUser(t)
	u.run("lab", "up", "line:1")
	cmd := u.command("-qec", u.binary+` lab exec r1 -- sh -c 'echo mine >/dev/tty; exit 3'`, "/dev/null")
	cmd.Path = need.Program(t, "script")
	cmd.Env = append(cmd.Env, "SHELL=/bin/sh")
	if got := u.finish(cmd); got.code != 3 || !strings.Contains(got.stdout, "mine") {
		t.Errorf("got %+v", got)
	}
}

func TestBadLabLeavesNothing(t *testing.T) {
	const head = "name: bad\ntopology:\n  nodes:\n    a:\n"
	for name, test := range map[string]struct {
		file  string
		flags []string
		want  []string
	}{
		"cannot be read": {
			file: head + "      kind: host\n  links:\n    - endpoints: [a:eth1, b:eth1]\n",
			want: []string{"bad.yml:5: ", "outside the lab", "bad.yml:7: ", "names no node"},
		},
		"commands fail": {
			file: head + "      exec:\n        - ip addr add 10.0.0.1/24 dev eth7\n        - sysctl -w net.no.such=1\n",
			want: []string{"bad.yml:6: ", "eth7", "bad.yml:7: ", "net.no.such"},
		},
		"a daemon fails":    {file: head, flags: []string{"--config", "a=bad.yml"}, want: []string{"a did not start", "bad.yml"}},
		"config of no node": {file: head, flags: []string{"--config", "b=bad.yml"}, want: []string{`no node "b"`}},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			got := u.try(append([]string{"lab", "up", u.save("bad.yml", []byte(test.file))}, test.flags...)...)
			if u.needNamespaces(got); got.code != 1 {
				t.Errorf("got %+v", got)
			}
			wantInOrder(t, got.stderr, test.want...)
			u.wantNothingLeft()
		})
	}
}

func TestInterruptedStartLeavesNothing(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		u := newUser(t)
		u.run("lab", "up", "line:1") // or skip
		u.run("lab", "down")
		cmd := u.command("lab", "up", "grid:20x20")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the holder runs", func() bool { return u.holder() != 0 })
		_ = cmd.Process.Signal(sig)
		if cmd.Wait() == nil {
			t.Errorf("lab up succeeded after %v", sig)
		}
		eventually(t, "nothing is left", func() bool { return len(u.leftovers()) == 0 })
	}
}

func (u *user) holder() int {
	for id, args := range u.processes() {
		if strings.HasPrefix(args, "tendril lab hold") {
			pid, _ := strconv.Atoi(id)
			return pid
		}
	}
	return 0
}

func (u *user) signalHolder(sig syscall.Signal) {
	u.t.Helper()
	if pid := u.holder(); pid == 0 || syscall.Kill(pid, sig) != nil {
		u.t.Fatal("the lab has no holder")
	}
}

func TestCrashedOrHungLab(t *testing.T) {
	u := newUser(t)
	crash := func() {
		u.signalHolder(syscall.SIGKILL)
		eventually(t, "the daemons end", func() bool { return len(u.processes()) == 0 })
	}
	u.run("lab", "up", "line:2")
	crash()
	wantInOrder(t, u.try("lab", "show").stderr, "the lab has stopped")
	wantInOrder(t, u.run("lab", "logs", "r2"), "ready")
	u.run("lab", "up", "line:2")
	crash()
	u.run("lab", "down")
	u.wantNothingLeft()

	u.run("lab", "up", "line:2")
	u.signalHolder(syscall.SIGSTOP)
	u.run("lab", "down")
	u.wantNothingLeft()
	u.run("lab", "down")
}

func TestSeveralLabs(t *testing.T) {
	u := newUser(t)
	wantInOrder(t, u.try("lab", "show").stderr, "no lab is up", "tendril lab up")
	u.run("lab", "up", "line:1")
	wantInOrder(t, u.try("lab", "up", "line:2").stderr, "lab line is already up")
	long := strings.Repeat("n", 63) // its sockets' paths exceed 108 bytes
	u.run("lab", "deploy", "--topo", "ring:3", "--name", long)
	wantInOrder(t, u.try("lab", "down").stderr, "several labs are up", "--name")
	u.run("lab", "down", "--name", "line")

	u.run("lab", "cut", "r1", "r2")
	u.run("lab", "impair", "r2:eth2", "r3", "--loss", "2.5%", "--rate", "10mbit")
	u.run(in("r1", "tendril", "lab", "cut", "r1", "r3", "--silent")...)
	u.run("lab", "kill", "r3")
	const want = `r1  10.0.0.1  supervisor
├─ eth1 ──╳── eth1 r2  cut
└─ eth2 ──╳── eth2 r3  cut silently
r2  10.0.0.2
├─ eth1 ──╳── eth1 r1  cut
└─ eth2 ╌╌╌╌╌ eth1 r3  2.5% loss, 10mbit
r3  10.0.0.3  stopped
├─ eth1 ╌╌╌╌╌ eth2 r2  2.5% loss, 10mbit
└─ eth2 ──╳── eth2 r1  cut silently
`
	if got := u.run("lab", "show"); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	u.run("lab", "heal", "r2", "r1")
	wantInOrder(t, u.run("lab", "show", "--graphviz"), fmt.Sprintf("graph %q {", long),
		`"r1" -- "r2" [taillabel="eth1", headlabel="eth1"]`, `"r3" -- "r1"`, `label="cut silently"`)
	for args, want := range map[string]string{
		"cut r1 r9":                `no link joins "r1" and "r9"`,
		"impair r1 r2 --loss 200":  "not a percentage from 0 to 100",
		"impair r1 r2 --loss NaN":  "not a percentage from 0 to 100",
		"impair r1 r2 --rate 10":   "not a rate such as",
		"exec r1 tendril lab down": "from inside it",
		"hold":                     "part of `tendril lab up`",
	} {
		if got := u.try(strings.Fields("lab " + args)...); got.code == 0 || !strings.Contains(got.stderr, want) {
			t.Errorf("lab %s: got %+v, want %q", args, got, want)
		}
	}
}
