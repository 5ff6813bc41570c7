package outside_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma/outside"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/sandbox"
	"github.com/tendril/tendril/testnet"
)

// agentDir returns a directory with the example agent, or with the example's MCP
// client followed by another program.
func agentDir(t *testing.T, program string) string {
	t.Helper()
	t.Parallel()
	need.Program(t, "/usr/bin/python3")
	dir := t.TempDir()
	p, err := sandbox.Start(t.Context(), sandbox.Spec{Dir: dir, Command: []string{"true"}})
	if err != nil {
		need.Missing(t, "a sandbox: "+err.Error())
	}
	p.Kill()
	example, err := os.ReadFile("../../../examples/mcp-agent/agent.py")
	check(t, err)
	text := string(example)
	if program != "" {
		text, _, _ = strings.Cut(text, "steps = []")
	}
	write(t, filepath.Join(dir, "agent.py"), text+program)
	return dir
}

func withAgent(t *testing.T, program string, args ...string) *lab {
	t.Helper()
	dir := agentDir(t, program)
	return newLab(t, func(cfg *asa.Config) {
		cfg.Outside.Agents = []outside.Program{{
			Name: "mtu", Dir: dir, Command: append([]string{"/usr/bin/python3", "agent.py"}, args...),
			Skills: []outside.Skill{{ID: "mtu-audit"}, {ID: "mtu-fix", Proposes: true}},
		}}
	})
}

func TestExampleAgent(t *testing.T) {
	l := withAgent(t, "")
	capabilities, err := l.client.Capabilities(t.Context())
	check(t, err)
	if !slices.ContainsFunc(capabilities.Skills, func(s a2u.Skill) bool { return s.ID == "mtu-fix" && s.ConfirmationRequired }) {
		t.Errorf("the skills are %v", capabilities.Skills)
	}
	check(t, l.Configure(t.Context(), "r2", "ip link set eth1 mtu 1400"))
	l.await(l.start(a2u.Goal(a2u.Query, "mtu-audit")), a2u.Completed, "not 1500: 1.", "inspect r2: eth1 has MTU 1400")
	task := l.ask("MTU-fix: all links", a2u.AwaitingConfirmation, "set-link r2")
	l.wantMTU(1400)
	l.approve(task)
	l.wantMTU(1500)
	l.order(icon.Undo, icon.Target{Task: task.ID})
	l.wantMTU(1400)
	l.stored(`"why":"to see each MTU"`, `"why":"not given"`)
	l.ask("show interfaces", a2u.Completed, "eth1")
}

func TestNoCallWritesAndEachIsOnRecord(t *testing.T) {
	l := withAgent(t, `
change = {"node": "r2", "op": "set-link", "params": {"name": "eth1", "mtu": 1300}}
for tool, arguments in [("set-link", change), ("read", change), ("propose", {"summary": "s", "risk": "low", "steps": [change]})]:
    try:
        call(tool, **arguments)
    except SystemExit as refusal:
        call("note", action="refused", target=tool, observation=str(refusal))
raise SystemExit("giving up; password madeUp-77")
`)
	l.ask("mtu-audit", a2u.Failed, "refused set-link", "refused read", "refused propose", "exit status 1", "giving up; password [REDACTED]")
	l.wantMTU(1500)
	if bytes.Contains(l.stored(`"thinker":"mtu","tool":"set-link"`, `"thinker":"mtu","tool":"propose"`), []byte("madeUp-77")) {
		t.Error("the secret is stored")
	}
}

// ICON ARC-13, with real daemons and kernels.
func TestOnlyAProposalReachesTheKernel(t *testing.T) {
	need.Program(t, "ip")
	dir := agentDir(t, `
import subprocess
added = subprocess.run("ip route add blackhole 192.0.2.0/24".split(), capture_output=True, text=True)
call("note", observation=added.stderr)
route = {"destination": "192.0.2.0/24", "type": "blackhole"}
call("propose", summary="Discard it.", risk="low", steps=[{"node": "r1", "op": "add-route", "params": route}])
`)
	config := filepath.Join(t.TempDir(), "node.yaml")
	write(t, config, "outside: {agents: [{name: a, dir: "+dir+", command: [python3, agent.py], skills: [{id: discard, proposes: true}]}]}")
	routers, err := testnet.Up(t.Context(), pair(), testnet.Options{Binary: e2e.Binary(t), Configs: map[string]string{"r1": config}})
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, err.Error())
	}
	check(t, err)
	defer routers.Close()
	conn, err := routers.Client("r1")
	check(t, err)
	defer conn.Close()
	l := &lab{t: t, conn: conn, client: a2u.NewClient(conn)}
	discards := func() bool {
		routes, err := routers.Output(t.Context(), "r1", "ip", "route")
		check(t, err)
		return strings.Contains(routes, "blackhole")
	}
	task := l.ask("discard", a2u.AwaitingConfirmation, "Operation not permitted")
	before := discards()
	l.approve(task)
	if after := discards(); before || !after {
		t.Errorf("the route is there: %t before the approval, %t after", before, after)
	}
}

func TestIsolationCutsOffTheTools(t *testing.T) {
	l := withAgent(t, `
import time
while True:
    result = request("tools/call", name="nodes", arguments={})
    if result.get("isError"):
        call("answer", summary=result["content"][0]["text"])
    time.sleep(0.1)
`)
	id := l.start(a2u.Words("mtu-audit"))
	l.order(icon.Isolate, icon.Target{Task: id})
	l.await(id, a2u.Completed, "isolated by")
}

func TestAFloodFailsTheTask(t *testing.T) {
	l := withAgent(t, `
while True:
    send(id=next(ids), method="tools/list", params={"_meta": {"padding": "x" * 4000}})
`)
	l.ask("mtu-audit", a2u.Failed, "sent more than 4 MiB")
}

// lenient is a policy that lets every change run.
type lenient struct{}

func (lenient) Settings() icon.Settings { return icon.DefaultSettings() }

func (lenient) Decide(icon.Question) icon.Verdict { return icon.Verdict{} }

func TestAProgramNeedsApprovalUnderAnyPolicy(t *testing.T) {
	dir := agentDir(t, "")
	l := newLab(t, func(cfg *asa.Config) {
		cfg.Gate.Policy = lenient{}
		cfg.Outside.Agents = []outside.Program{{
			Name: "mtu", Dir: dir, Command: []string{"python3", "agent.py"}, Skills: []outside.Skill{{ID: "mtu-fix", Proposes: true}},
		}}
	})
	l.ask("set the mtu of eth1 on r1 to 1400", a2u.Completed)
	l.ask("mtu-fix", a2u.AwaitingConfirmation)
}

func TestEndlessCallsFailTheTask(t *testing.T) {
	l := withAgent(t, `
while True:
    request("tools/call", name="task", arguments={})
`)
	l.ask("mtu-audit", a2u.Failed, "made 1000 calls")
}

// states returns a letter for the state of each process that has the argument.
func states(argument string) (letters string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		command, _ := os.ReadFile(path)
		if bytes.HasPrefix(command, []byte("/usr/bin/python3\x00")) && bytes.Contains(command, []byte(argument)) {
			if stat, err := os.ReadFile(filepath.Join(filepath.Dir(path), "stat")); err == nil {
				letters += string(stat[bytes.LastIndexByte(stat, ')')+2])
			}
		}
	}
	return letters
}

func TestPauseAndKillReachEveryProcess(t *testing.T) {
	mark := rand.Text()
	l := withAgent(t, `
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
for _ in range(2):
    if os.fork() == 0:
        os.setsid()
while True:
    time.sleep(0.01)
`, mark)
	running := func() bool { s := states(mark); return len(s) == 4 && !strings.Contains(s, "T") }
	l.order(icon.Pause, icon.Target{Agent: "mtu"}) // it is known while idle too
	l.order(icon.Resume, icon.Target{Agent: "mtu"})
	id := l.start(a2u.Words("mtu-fix"))
	eventually(t, "four processes run", running)
	l.order(icon.Pause, icon.Target{Agent: "mtu"})
	eventually(t, "all are stopped", func() bool { return states(mark) == "TTTT" })
	l.ask("show interfaces", a2u.Completed)
	l.order(icon.Resume, icon.Target{Agent: "mtu"})
	eventually(t, "all run again", running)
	l.order(icon.Pause, icon.Target{Task: id})
	eventually(t, "all are stopped again", func() bool { return states(mark) == "TTTT" })
	l.order(icon.Kill, icon.Target{Task: id})
	eventually(t, "all are gone", func() bool { return states(mark) == "" })
	l.await(id, a2u.Aborted)

	l.start(a2u.Words("mtu-fix"))
	eventually(t, "four new processes run", running)
	check(t, l.Kill(t.Context(), "r1"))
	eventually(t, "they have gone with their node", func() bool { return states(mark) == "" })
}

func TestBadSettingsKeepTheNodeFromStarting(t *testing.T) {
	t.Parallel()
	var tools asa.ToolsConfig
	l := newLab(t, func(cfg *asa.Config) { tools = cfg.Tools })
	check(t, l.Kill(t.Context(), "r1"))
	state, dir := l.StateDir("r1"), t.TempDir()
	agent := func(dir, skill string) string {
		return "outside: {agents: [{name: a, command: [a], dir: " + dir + ", skills: [{id: " + skill + "}]}]}"
	}
	write(t, filepath.Join(dir, "key"), "made-up\n")
	for config, want := range map[string]string{
		agent(filepath.Dir(state), "s"):                  "keep the two apart",
		agent(dir+"/absent", "s"):                        "no such file",
		agent("relative", "s"):                           "absolute path",
		agent(dir, "diagnose"):                           "is taken",
		"outside: {model: {name: m}}":                    "url must be",
		"outside: {model: {url: 'http://127.0.0.1/v1'}}": "name must say",
		"outside: {model: {url: 'http://model.invalid/v1', name: m, key-file: " + dir + "/key}}": "in the clear",
		"outside: {model: {url: 'http://127.0.0.1/v1', name: m, runbooks: " + dir + "/absent}}":  "the runbooks in",
	} {
		cfg := asa.Config{StateDir: state, NoSockets: true, Tools: tools}
		write(t, filepath.Join(dir, "config"), config)
		check(t, cfg.ReadFile(filepath.Join(dir, "config")))
		node, err := asa.Start(t.Context(), cfg)
		if err == nil {
			node.Close()
			t.Fatalf("%s: the node started", config)
		}
		contains(t, err.Error(), want)
	}
}

func TestLimitsOfOneCall(t *testing.T) {
	l := withAgent(t, `
call("note", observation="a" * 1_000_000)
call("note", observation="b", cites=[f"book{i}" for i in range(100)])
refusal = request("tools/call", name="note", arguments={"observation": "a" * 1_100_000})
call("answer", summary=refusal["content"][0]["text"])
`)
	notes := l.ask("mtu-audit", a2u.Completed, "over the limit of 1024 KiB").Plan[1:]
	same(t, "the bytes of a long note", strings.Count(notes[0].Observation, "a"), 4096)
	same(t, "the citations", strings.Count(notes[1].Observation, "Cites"), 16)
}
