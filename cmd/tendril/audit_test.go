package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
)

func TestAuditFromChangeToBundle(t *testing.T) {
	startNode(t, nil)
	ca := filepath.Join(os.Getenv("TENDRIL_STATE_DIR"), "ca.pem")
	t.Chdir(t.TempDir())
	want := func(exit int, line string, says ...string) {
		t.Helper()
		stdout, stderr, code := tendril(t.Context(), "", strings.Fields(line)...)
		for _, part := range says {
			if code != exit || !strings.Contains(stdout+stderr, part) {
				t.Fatalf("%s: want exit %d and %q, got %d:\n%s%s", line, exit, part, code, stdout, stderr)
			}
		}
	}
	id := taskFrom(t, a2u.AwaitingConfirmation, 0, "", "ask", "add a blackhole route to 203.0.113.0/24 on r1").ID
	want(0, "audit why 203.0.113.0/24", "Tendril did not do it")
	taskFrom(t, a2u.Completed, 0, "", "approve", id)
	want(0, "audit why 203.0.113.7 on r1", id, "approved by operator", "checked: event")
	want(0, "undo --task "+id, "r1")
	want(0, "task show "+id, "operator decides: approve", "+ route 203.0.113.0/24", "none of its changes stands")
	want(0, "task show --all --json "+id, `"kind":"step.undone"`)
	want(0, "audit verify", "r1: intact", "no other node holds a checkpoint")
	want(0, "audit clocks", "system clock")
	want(2, "audit verify audit.jsonl", "--bundle")
	want(2, "audit accept r1", "--reason")

	want(0, "audit export --out audit.jsonl", "")
	want(1, "audit export --out audit.jsonl", "a new file")
	t.Setenv("TENDRIL_STATE_DIR", "nowhere")
	want(2, "audit verify --bundle audit.jsonl", "--ca")
	want(0, "audit verify --bundle audit.jsonl --ca "+ca, "as their node signed them")
	bundle, err := os.ReadFile("audit.jsonl")
	if err == nil {
		err = os.WriteFile("edited.jsonl", bytes.ReplaceAll(bundle, []byte("203.0.113"), []byte("203.0.114")), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	want(1, "audit verify --bundle edited.jsonl --ca "+ca, "was changed after r1 sealed it")
}
