package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/need"
)

// The ring has five routers and a chord from r2 to r4. The link from rA to rB is
// "to-rB" and has 10.AB.0.A/24, lower number first. r2 reaches both customers
// over the chord.
const ringInventory = `
inventory:
  devices:
    r1: {role: edge, domain: west}
    r2: {role: core, domain: west}
    r3: {role: access, domain: east}
    r4: {role: core, domain: east}
    r5: {role: edge, domain: east}
  services:
    vpn-a: {customer: acme, prefixes: [198.51.100.0/24]}
    web-b: {customer: blue, prefixes: [203.0.113.0/24]}
`

func ringFile() []byte {
	setup := map[int][]string{2: {"ip route add 198.51.100.0/24 via 10.24.0.4", "ip route add 203.0.113.0/24 via 10.24.0.4"}}
	text := "name: icon\ntopology:\n  links:\n"
	for _, wire := range [][2]int{{1, 2}, {2, 3}, {3, 4}, {4, 5}, {1, 5}, {2, 4}} {
		text += fmt.Sprintf("    - endpoints: [\"r%d:to-r%d\", \"r%[2]d:to-r%[1]d\"]\n", wire[0], wire[1])
		for end, n := range wire {
			setup[n] = slices.Insert(setup[n], 0, fmt.Sprintf("ip address add 10.%d%d.0.%d/24 dev to-r%d", wire[0], wire[1], n, wire[1-end]))
		}
	}
	text += "  nodes:\n"
	for n := 1; n <= 5; n++ {
		text += fmt.Sprintf("    r%d: {kind: linux, exec: [ip address add 10.0.0.%[1]d/32 dev lo, %s]}\n", n, strings.Join(setup[n], ", "))
	}
	return []byte(text)
}

// A witness watches one router's kernel from outside Tendril.
type witness struct {
	node    string
	batch   io.Writer // to `ip -j -batch`
	answers *bufio.Scanner
	monitor chan string // the lines of `ip monitor`
}

// A ring is the lab with a witness in each router.
type ring struct {
	supervised
	witnesses []witness
}

func upRing(t *testing.T) ring {
	need.Program(t, "ip")
	r := ring{supervised: supervised{newUser(t), t}}
	r.run("lab", "up", r.save("icon.clab.yml", ringFile()))
	start := func(node string, args ...string) (io.Writer, *bufio.Scanner) {
		brief := r.command(in(node, args...)...)
		cmd := &exec.Cmd{Path: brief.Path, Args: brief.Args, Env: brief.Env, Dir: brief.Dir, SysProcAttr: brief.SysProcAttr} // with no time limit
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			_ = cmd.Process.Kill()
			_ = cmd.Wait() // says only that it was killed
		})
		return stdin, bufio.NewScanner(stdout)
	}
	for n := 1; n <= 5; n++ {
		w := witness{node: fmt.Sprint("r", n), monitor: make(chan string, 4096)}
		w.batch, w.answers = start(w.node, "ip", "-j", "-batch", "-")
		_, events := start(w.node, "ip", "-4", "monitor", "route")
		go func() {
			defer close(w.monitor)
			for events.Scan() {
				w.monitor <- events.Text()
			}
		}()
		r.witnesses = append(r.witnesses, w)
	}
	r.writes()
	return r
}

// writes returns each router's route events since the last call, as in "r2 +192.0.2.1".
// A marker sent through the kernel shows that none is still on its way.
func (r ring) writes() (seen []string) {
	r.t.Helper()
	for _, w := range r.witnesses {
		marker := fmt.Sprint("table ", 1000+time.Now().UnixMicro()%1e9)
		mark := func() {
			fmt.Fprintf(w.batch, "route add blackhole 240.0.0.0 %s\nroute del blackhole 240.0.0.0 %[1]s\n", marker)
		}
		mark()
		for marked := false; !marked; {
			select {
			case <-time.After(100 * time.Millisecond): // the monitor may not have been listening yet
				mark()
			case line, open := <-w.monitor:
				if !open {
					r.t.Fatalf("ip monitor has ended on %s", w.node)
				}
				sign := "+"
				if rest, deleted := strings.CutPrefix(line, "Deleted "); deleted {
					sign, line = "-", rest
				}
				if marked = strings.Contains(line, marker); !strings.Contains(line, "240.0.0.0") {
					seen = append(seen, w.node+" "+sign+strings.Fields(strings.TrimPrefix(line, "blackhole "))[0])
				}
			}
		}
	}
	return seen
}

func (r ring) wantWrites(want ...string) {
	r.t.Helper()
	if got := r.writes(); !slices.Equal(got, want) {
		r.t.Fatalf("the kernels saw %q, want %q", got, want)
	}
}

// snapshot returns every router's links, global addresses and routes.
func (r ring) snapshot() (lines []string) {
	r.t.Helper()
	for _, w := range r.witnesses {
		for _, table := range []string{"link show up", "address show scope global", "route"} {
			fmt.Fprintln(w.batch, table)
			var objects []struct {
				Name      string `json:"ifname"`
				MTU       int    `json:"mtu"`
				Addresses []struct {
					Local string `json:"local"`
				} `json:"addr_info"`
				Type    string `json:"type"`
				To      string `json:"dst"`
				Gateway string `json:"gateway"`
				Link    string `json:"dev"`
			}
			if !w.answers.Scan() || json.Unmarshal(w.answers.Bytes(), &objects) != nil {
				r.t.Fatalf("ip -j %s on %s gave %q", table, w.node, w.answers.Text())
			}
			for _, o := range objects {
				lines = append(lines, fmt.Sprint(w.node, " ", o))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

const autonomous = `agents: {"*": {authority: autonomous}}` + "\n"

func (r ring) policy(document string) {
	r.t.Helper()
	r.tendril("policy", "apply", r.save("policy.yaml", []byte(ringInventory+document)))
}

// routes asks for 192.0.2.N/32 on each node, with N counting from 1.
func routes(nodes ...string) string {
	var changes []string
	for i, node := range nodes {
		next := map[string]string{"r1": "r2", "r2": "r3", "r3": "r4", "r4": "r5", "r5": "r1"}[node]
		changes = append(changes, fmt.Sprintf("add a route to 192.0.2.%d/32 via %s on %s", i+1, next, node))
	}
	return strings.Join(changes, " and ")
}

// does asks for something that must run with no approval.
func (r ring) does(args ...string) (task string) {
	r.t.Helper()
	out := r.tendril(append([]string{"ask"}, args...)...)
	wantInOrder(r.t, out, "COMPLETED")
	return taskID.FindString(out)
}

// refuses asks for something that must fail, and leave every router untouched.
func (r ring) refuses(text string, saying ...string) {
	r.t.Helper()
	wantInOrder(r.t, r.fails("ask", text), saying...)
	r.wantWrites()
}

// begins starts a task and returns when it has added its first route, on r2.
func (r ring) begins(text string) (task string) {
	r.t.Helper()
	task = taskID.FindString(strings.ReplaceAll(r.tendril("ask", "--detach", text), "task-id", ""))
	r.awaits("r2 { 0 []  192.0.2.1 ")
	return task
}

func (r ring) awaits(object string) {
	r.t.Helper()
	eventually(r.t, "the kernel holds "+object, func() bool { return strings.Contains(strings.Join(r.snapshot(), "\n"), object) })
}

func (r ring) undo(task string) {
	r.t.Helper()
	r.tendril("undo", "--task", task, "--timeout", "1m")
}

// as returns the flags with which someone new gives a command.
func (r ring) as(name, kind string, args ...string) []string {
	r.t.Helper()
	r.tendril("credential", "issue", name, "--kind", kind, "--role", "propose", "--role", "approve", "--role", "intervene", "--out", r.home)
	return append(args, "--cert", filepath.Join(r.home, name+".pem"), "--key", filepath.Join(r.home, name+".key"))
}
