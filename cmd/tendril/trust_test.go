package main

import (
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
)

func TestTrustAndFeedback(t *testing.T) {
	startNode(t, nil)
	says := func(code int, want string, args ...string) {
		t.Helper()
		stdout, stderr, got := tendril(t.Context(), "", args...)
		if text := strings.Join(strings.Fields(stdout+stderr), " "); got != code || !strings.Contains(text, want) || strings.Contains(text, "\x1b") {
			t.Errorf("%q: exit %d, want %d and %q:\n%s%s", args, got, code, want, stdout, stderr)
		}
	}
	says(0, "No agent has ended a task yet.", "trust")
	id := taskFrom(t, a2u.AwaitingConfirmation, 0, "", "ask", "set the mtu of lo to 1400").ID
	taskFrom(t, a2u.Completed, 0, "", "approve", id)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, _, code := tendril(t.Context(), "", "trust", "r1"); code == 0 {
			break
		}
	}
	says(0, id+" applied 50 to 51", "trust", "r1")
	says(0, `"name":"agent@r1","score":51,"authority":"supervised"`, "trust", "--json")
	says(1, "no agent named", "trust", "r9")

	says(2, "rate at least one", "feedback", "give", id)
	says(2, `unknown dimension "mood"`, "feedback", "give", id, "--wrong", "mood")
	says(0, "tendril feedback accept feedback-1", "feedback", "give", id, "--good", "Reasoning", "--wrong", "plan, tool", "--comment", "Leave lo \x1b[31malone.")
	says(2, "rules or guidance", "feedback", "accept", "feedback-1", "--only", "both")
	says(0, "in force on 1 of 1 nodes", "feedback", "accept", "feedback-1", "--only", "rules")
	says(0, "operator rules reasoning good, plan wrong, tool wrong", "feedback", "list")
	says(1, "rule feedback-1", "ask", "set the mtu of lo to 1300")
	says(0, "in force on 1 of 1 nodes", "feedback", "withdraw", "feedback-1")
	says(0, "operator withdrew rules", "feedback", "show", "feedback-1")
	taskFrom(t, a2u.AwaitingConfirmation, 0, "", "ask", "set the mtu of lo to 1300")
}

func TestBadFlagsOfRunAreUsageErrors(t *testing.T) {
	for flag, values := range map[string][]string{
		"--listen":         {"8443", "127.0.0.1:99999", "::1:8443"},
		"--netconf":        {"127.0.0.1"},
		"--metrics-listen": {"http://127.0.0.1:9464"},
		"--expose":         {"ssh", "22=nowhere"},
		"--interface":      {"eth["},
		"--otlp-endpoint":  {"127.0.0.1:4318"},
	} {
		for _, value := range values {
			// The state directory is empty, so a value that passed would fail with 1.
			if _, stderr, code := tendril(t.Context(), "", "run", "--state-dir", t.TempDir(), flag, value); code != 2 {
				t.Errorf("%s %s: exit %d: %s", flag, value, code, stderr)
			}
		}
	}
	if _, stderr, code := tendril(t.Context(), "", "run", "--state-dir", t.TempDir(), "--listen", "[::1]:0", "--expose", "22"); code != 1 {
		t.Errorf("good flags and no node: exit %d: %s", code, stderr)
	}
}
