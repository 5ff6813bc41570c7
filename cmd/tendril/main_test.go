package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/testnet/memkernel"
)

// tendril runs a command line in this process.
func tendril(ctx context.Context, stdin string, args ...string) (stdout, stderr string, code int) {
	var out, err strings.Builder
	code = (&cli{in: strings.NewReader(stdin), out: &out, err: &err}).main(ctx, args)
	return out.String(), err.String(), code
}

// startNode serves a node with a simulated kernel, which commands then find through the environment.
func startNode(t *testing.T, agent nma.Agent) {
	t.Helper()
	cfg := asa.Config{StateDir: filepath.Join(t.TempDir(), strings.Repeat("long", 40))}
	t.Setenv("TENDRIL_STATE_DIR", cfg.StateDir)
	if _, stderr, code := tendril(t.Context(), "", "init", "--name", "r1"); code != 0 {
		t.Fatal(stderr)
	}
	cfg.Tools.Kernel, cfg.Agent.Agent, cfg.GRASP.Socket = memkernel.New().Add("r1"), agent, "none"
	node, err := asa.Start(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { node.Close() })
}

// taskFrom runs a command with --json, and checks the state of the task that it prints.
func taskFrom(t *testing.T, state a2u.TaskState, exit int, stdin string, args ...string) (task a2u.Task) {
	t.Helper()
	stdout, stderr, code := tendril(t.Context(), stdin, append(args, "--json")...)
	if err := json.Unmarshal([]byte(stdout), &task); err != nil || code != exit || task.State != state {
		t.Fatalf("%q: exit %d, want %d and %s:\n%s%s", args, code, exit, state, stdout, stderr)
	}
	return task
}

func TestEveryCommandHasAnExample(t *testing.T) {
	walk((&cli{out: io.Discard}).root(), func(cmd *cobra.Command) {
		if cmd.Runnable() && !cmd.Hidden && (cmd.Short == "" || !strings.Contains(cmd.Example, "tendril ")) {
			t.Errorf("%q lacks a summary or an example", cmd.CommandPath())
		}
	})
}

func TestExitCodesAndMessages(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TENDRIL_STATE_DIR", "nowhere")
	t.Setenv("TENDRIL_LISTNE", "x")
	if err := os.WriteFile("typo.yaml", []byte("api:\n  lisen: x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, stderr, code := tendril(t.Context(), "", "init", "--state-dir", "stopped"); code != 0 {
		t.Fatal(stderr)
	}
	for _, c := range []struct {
		line, says string
		code       int
	}{
		{"version", `ignoring $TENDRIL_LISTNE, which is not a setting; did you mean "TENDRIL_LISTEN"?`, 0},
		{"run --interfaces eth1", `did you mean "--interface"?`, 2},
		{"task list --state_dir x", `did you mean "--state-dir"?`, 2},
		{"neighbours", "peers", 2},
		{"help aks", "ask", 2},
		{"completion bsh", `did you mean "bash"?`, 2},
		{"dial r3 22", "Usage: tendril dial NODE:PORT", 2},
		{"aks", "ask", 2},
		{"task lsit", `did you mean "list"?`, 2},
		{"task list --state done", "COMPLETED", 2},
		{"ask", "tendril ask --help", 2},
		{"ask hello --colour", "unknown flag", 2},
		{"ask hello --server 127.0.0.1:1", "--cert", 2},
		{"ask hello", "tendril init", 1},
		{"status --state-dir stopped", "tendril run", 3},
		{"submit missing.json", "missing.json", 1},
		{"run --config missing.yaml", "missing.yaml", 1},
		{"run --config typo.yaml", `typo.yaml:2: unknown setting "lisen"; did you mean "listen"?`, 1},
	} {
		stdout, stderr, code := tendril(t.Context(), "", strings.Fields(c.line)...)
		if code != c.code || !strings.Contains(stderr, c.says) || code != 0 && stdout != "" {
			t.Errorf("%s: exit %d, want %d and %q:\n%s%s", c.line, code, c.code, c.says, stdout, stderr)
		}
	}
}

func TestEveryCommandFindsTheNodeThatTheConfigFileNames(t *testing.T) {
	home := t.TempDir()
	for name, value := range map[string]string{"XDG_CONFIG_HOME": home, "XDG_STATE_HOME": home, "STATE_DIRECTORY": "", "TENDRIL_STATE_DIR": ""} {
		t.Setenv(name, value)
	}
	moved := filepath.Join(home, "moved")
	if err := os.CopyFS(home, fstest.MapFS{"tendril/tendril.yaml": {Data: []byte("state-dir: " + moved + "\ntypo: 1\n")}}); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{"init", "status"} {
		if stdout, stderr, _ := tendril(t.Context(), "", line); !strings.Contains(stdout+stderr, moved) {
			t.Errorf("%s does not use %s: %s%s", line, moved, stdout, stderr)
		}
	}
	if _, stderr, _ := tendril(t.Context(), "", "status", "--state-dir", filepath.Join(home, "other")); strings.Contains(stderr, moved) {
		t.Errorf("the file wins over the flag: %s", stderr)
	}
}

func TestSubmitReadsAnIntentHoweverItIsSaved(t *testing.T) {
	startNode(t, nil)
	const bare = `{"intent": {"mode": "structured",` + "\n" + `"structured": {"type": "QUERY", "target-resource": "interfaces", "constraints": {}}}}`
	want := taskFrom(t, a2u.Completed, 0, bare, "submit", "-").Result.Summary
	for name, text := range map[string]string{
		"wrapped":      `{"ietf-nma-a2u:input": ` + bare + `}`,
		"BOM and CRLF": "\xef\xbb\xbf\r\n" + strings.ReplaceAll(bare, "\n", "\r\n") + "\r\n",
		"YAML":         "intent:\n  mode: structured\n  structured: {type: QUERY, target-resource: interfaces, constraints: {}}\n",
	} {
		if got := taskFrom(t, a2u.Completed, 0, text, "submit", "-").Result.Summary; got != want {
			t.Errorf("%s: %q, want %q", name, got, want)
		}
	}
	taskFrom(t, a2u.Failed, 1, strings.Replace(bare, "{}", `{"colour": "red"}`, 1), "submit", "-")
}

func TestQuestionsAndDecisions(t *testing.T) {
	startNode(t, nil)
	const change = "add 10.9.9.1/32 to lo on r1"
	id := taskFrom(t, a2u.AwaitingClarification, 0, "", "ask", "make me a sandwich").ID
	taskFrom(t, a2u.AwaitingConfirmation, 0, "", "task", "clarify", strings.ToUpper(id), change)
	if _, stderr, code := tendril(t.Context(), "", "approve", id, "--plan", "0123"); code != 1 || !strings.Contains(stderr, "nothing was approved") {
		t.Errorf("approving another plan: exit %d, %s", code, stderr)
	}
	if shown, _, _ := tendril(t.Context(), "", "task", "show", id); !strings.Contains(shown, "r1  + ") || !strings.Contains(shown, "tendril approve "+id) {
		t.Errorf("no diff or no way to approve it in:\n%s", shown)
	}
	taskFrom(t, a2u.Aborted, 0, "", "reject", id)
	if _, stderr, code := tendril(t.Context(), "", "approve", id); code != 1 || !strings.Contains(stderr, "is ABORTED") {
		t.Errorf("approving a rejected plan: exit %d: %s", code, stderr)
	}
	taskFrom(t, a2u.Aborted, 0, "", "task", "abort", taskFrom(t, a2u.AwaitingConfirmation, 0, "", "ask", change).ID)
	done := taskFrom(t, a2u.Completed, 0, "", "approve", taskFrom(t, a2u.AwaitingConfirmation, 0, "", "ask", change).ConfirmationID)
	taskFrom(t, a2u.Completed, 0, "", "task", "watch", done.ID)
	if listed := taskFrom(t, a2u.Completed, 0, "", "task", "list", "--state", "completed"); listed.ID != done.ID {
		t.Errorf("listed %s, want %s", listed.ID, done.ID)
	}
}

type parrot struct{}

func (parrot) Skills() []a2u.Skill { return nil }

func (parrot) Think(_ context.Context, job nma.Job) (nma.Outcome, error) {
	text := job.Intent.NaturalLanguage.Text + "\x1b[2J"
	job.Desk.Note(nma.Finding{Action: text, Observation: text})
	time.Sleep(1100 * time.Millisecond) // longer than ask waits in its first call
	return nma.Outcome{Summary: text}, nil
}

func TestTextFromUsersAndAgentsStaysText(t *testing.T) {
	startNode(t, parrot{})
	asked, _, code := tendril(t.Context(), "", "ask", "hello \u009b2J \u202e")
	listed, _, _ := tendril(t.Context(), "", "task", "list")
	if code != 0 || !strings.Contains(asked, "COMPLETED\nhello") || strings.ContainsAny(asked+listed, "\x1b\u009b\u202e") {
		t.Errorf("exit %d: %q %q", code, asked, listed)
	}
}
