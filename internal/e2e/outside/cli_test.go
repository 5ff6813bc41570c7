package outside_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/e2e"
)

func TestDesktopAssistant(t *testing.T) {
	t.Parallel()
	binary, dir := e2e.Binary(t), t.TempDir()
	l := newLab(t, func(cfg *asa.Config) { cfg.NoSockets = false })
	tendril := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), binary, append(args, "--state-dir", l.StateDir("r1"))...)
	}
	serve := func(name, roles string) *exec.Cmd {
		if out, err := tendril("credential", "issue", name, "--kind", "agent", "--role", roles, "--out", dir).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return tendril("mcp", "--cert", filepath.Join(dir, name+".pem"), "--key", filepath.Join(dir, name+".key"))
	}
	out, _ := tendril("mcp").CombinedOutput()
	contains(t, string(out), "needs a credential of its own")
	out, _ = serve("strong", "propose,intervene").CombinedOutput()
	contains(t, string(out), "must only propose")

	session, err := mcp.NewClient(&mcp.Implementation{Name: "desktop"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: serve("helper", "propose")}, nil)
	check(t, err)
	var names []string
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		names = append(names, tool.Name)
	}
	if got := strings.Join(names, " "); got != "nodes propose read status" {
		t.Errorf("the tools are %s", got)
	}
	call := func(name, arguments string, fails bool) string {
		t.Helper()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: new(jsontext.Value(arguments))})
		check(t, err)
		text := result.Content[0].(*mcp.TextContent).Text
		if result.IsError != fails {
			t.Fatalf("%s %s: %s", name, arguments, text)
		}
		return text
	}
	contains(t, call("nodes", `{}`, false), `["r1","r2"]`)
	contains(t, call("read", `{"node":"r2","op":"state","params":{"toward":["10.1.2.1"]}}`, false), "10.1.2.2/24")
	contains(t, call("read", `{"node":"r2","operation":"state"}`, true), "operation")
	contains(t, call("propose", strings.Replace(proposal, "r2", "r9", 1), true), "r9")
	var task a2u.Task
	check(t, json.Unmarshal([]byte(call("propose", proposal, false)), &task))
	l.wantMTU(1500)
	l.approve(task)
	l.wantMTU(1400)
	contains(t, call("status", `{"task-id":"`+task.ID+`"}`, false), `"COMPLETED"`)
	check(t, json.Unmarshal([]byte(call("propose", strings.Replace(proposal, "1400", "1300", 1), false)), &task))
	l.order(icon.Kill, icon.Target{Agent: "helper"})
	eventually(t, "its proposal is aborted", func() bool {
		return strings.Contains(call("status", `{"task-id":"`+task.ID+`"}`, false), `"ABORTED"`)
	})
	contains(t, call("nodes", `{}`, true), "killed")
	check(t, session.Close())
}

func TestRedactNeedsNoNode(t *testing.T) {
	t.Parallel()
	for in, want := range map[string]string{
		"": "",
		"\ufeffpassword madeUp\r\ndescription caf\xe9": "\ufeffpassword [REDACTED]\r\ndescription caf\xe9",
		"\xff\xfep\x00w\x00d\x00=\x00x\x001\x00\n\x00": "pwd=[REDACTED]\n",
	} {
		cmd := exec.CommandContext(t.Context(), e2e.Binary(t), "redact", "--state-dir", filepath.Join(t.TempDir(), "absent"))
		cmd.Stdin = strings.NewReader(in)
		if got, err := cmd.CombinedOutput(); err != nil || string(got) != want {
			t.Errorf("%q became %q (%v), want %q", in, got, err, want)
		}
	}
}
