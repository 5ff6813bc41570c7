package main

import (
	"os"
	"strings"
	"testing"
)

func TestPolicyFromFileToVerdict(t *testing.T) {
	startNode(t, nil)
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"typo.yaml":  "rules:\n  - name: a\n    then: refuse\n",
		"empty.yaml": "\n",
		"good.yaml":  "\xef\xbb\xbf# ours\r\ninventory: {devices: {r1: {role: core}, r9: {}}}\r\nagents: {r1: {authority: autonomous}}\r\n",
		"plan.yaml":  "step:\n  - {id: a, node: r1, tool: linux, op: add-address, params: {link: lo, prefix: 10.9.9.1/32}}\n",
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		line, stdin, says string
		code              int
	}{
		{"show", "", "No document has been applied", 0},
		{"check", "", "give a policy file", 2},
		{"check typo.yaml", "", `typo.yaml:3: unknown ruling "refuse"`, 1},
		{"apply typo.yaml", "", "typo.yaml:3:", 1},
		{"apply empty.yaml", "", "empty.yaml is empty", 1},
		{"check good.yaml", "", "no mistakes", 0},
		{"check good.yaml --plan plan.yaml", "", "The plan runs unattended (low risk, rule authority)", 0},
		{"check --plan plan.yaml", "", "The plan waits for a person (low risk, rule people-decide)", 0},
		{"apply good.yaml", "", "version 1 is in force on 1 of 1 nodes.\nWarning: the domain has no node named \"r9\"", 0},
		{"apply good.yaml", "", "version 1 ", 0},
		{"cap r1 read-only", "", "version 2", 0},
		{"check --plan plan.yaml", "", "read-only (lowered by operator)", 1},
		{"threat HIGH", "", "version 3", 0},
		{"threat red", "", "choose from low", 1},
		{"show", "", "threat level high", 0},
		{"cap r1 none", "", "version 4", 0},
		{"add be careful", "y\n", `What does "careful" mean`, 1},
		{"add never add addresses on core routers", "", "nothing was added", 1},
		{"check --plan plan.yaml --json", "", `"denied":false`, 0},
		{"add never add addresses on core routers", "y\n", "A plan that adds any address on a device of core (now r1) is refused", 0},
		{"check --plan plan.yaml", "", "The plan is refused (low risk, rule deny-adds-address-core)", 1},
	} {
		stdout, stderr, code := tendril(t.Context(), c.stdin, strings.Fields("policy "+c.line)...)
		if code != c.code || !strings.Contains(stdout+stderr, c.says) {
			t.Fatalf("%s: exit %d, want %d and %q:\n%s%s", c.line, code, c.code, c.says, stdout, stderr)
		}
	}
	saved, _, _ := tendril(t.Context(), "", "policy", "show")
	if stdout, stderr, _ := tendril(t.Context(), saved, "policy", "apply", "-"); !strings.HasPrefix(saved, "# ours\n") || !strings.Contains(stdout, "version 5 ") {
		t.Errorf("applying what was shown, %q, gives %s%s", saved, stdout, stderr)
	}
}
