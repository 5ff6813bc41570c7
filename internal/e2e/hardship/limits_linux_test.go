package hardship_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

// The kernel ends a process that passes either cap. Time on the processor does
// not depend on how busy the machine is.
const (
	memoryCap  = 512 << 20
	secondsCap = 20
)

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// aliasBomb is a few hundred bytes of YAML that stand for 9¹² values.
func aliasBomb(indent string) string {
	text := indent + "a0: &a0 [x]\n"
	for i := range 12 {
		text += fmt.Sprintf("%sa%d: &a%[2]d [%s]\n", indent, i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	return text
}

// Each input is just past its limit, or has no end.
func TestInputPastALimitIsRefusedUnderCaps(t *testing.T) {
	t.Parallel()
	prlimit, d, files := need.Program(t, "prlimit"), startDomain(t, 1, t.TempDir(), "")[0], t.TempDir()
	for resource, most := range map[int]uint64{unix.RLIMIT_DATA: memoryCap, unix.RLIMIT_CPU: secondsCap} {
		check(t, unix.Prlimit(d.cmd.Process.Pid, resource, &unix.Rlimit{Cur: most, Max: most}, nil))
	}
	file := func(text string) string {
		f := must.Get(os.CreateTemp(files, "*.yaml"))
		defer f.Close()
		must.Get(f.WriteString(text))
		return f.Name()
	}
	huge := file("")
	check(t, os.Truncate(huge, 8<<30)) // sparse
	a := func(n int) string { return strings.Repeat("a", n) }
	intent := func(members string) string {
		return file(`{` + members + `"intent": {"mode": "natural-language", "natural-language": {"text": "show routes"}}}`)
	}
	rule := func(fields string) string { return file("rules: [{name: a, " + fields + "}]") }
	step := `{"id": "%d", "node": "r1", "tool": "linux", "op": "add-route", "params": {"prefix": "10.0.0.0/8"}},`
	plan := func(steps string) string { return file(`{"step": [` + strings.TrimSuffix(steps, ",") + `]}`) }

	for _, test := range []struct {
		want string
		args []string
	}{
		{"limit of 1024 KiB", []string{"run", "--config", huge}},
		{"a0", []string{"run", "--config", file(aliasBomb(""))}},
		{"limit of 1024 KiB", []string{"submit", huge}},
		{"64", []string{"submit", file(`{"intent": {"mode": "structured", "structured": {"type": "QUERY", "constraints": {"a": ` + strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65) + `}}}}`)}},
		{"alias", []string{"submit", file(aliasBomb(""))}},
		{"256", []string{"submit", intent(`"request-id": "` + a(257) + `",`)}},
		{"60", []string{"submit", intent(`"tendril-a2u:wait-seconds": 61,`)}},
		{"limit of 256 KiB", []string{"policy", "apply", huge}},
		{"a0", []string{"policy", "apply", file(aliasBomb(""))}},
		{"1000", []string{"policy", "apply", file("rules:\n" + repeat(1001, "- {name: r%d, then: deny}\n"))}},
		{"4096", []string{"policy", "apply", rule(`then: deny, when: "agent == '` + a(4096) + `'"`)}},
		{"8", []string{"policy", "apply", rule("need: {approvals: 9}")}},
		{"24h", []string{"policy", "apply", file("chains: {noc: [{approver: alice, wait: 25h}]}")}},
		{"1024", []string{"policy", "add", a(1025), "--yes"}},
		{"5000", []string{"policy", "check", "--plan", plan(repeat(5001, step))}},
		{"65536", []string{"policy", "check", "--plan", plan(strings.Replace(repeat(1, step), "10.0.0.0/8", a(64<<10), 1))}},
		{"limit of 4096 KiB", []string{"correct", "--task", "task-1", "--steps", huge}},
		{"1024", []string{"pause", "--all", "--reason", a(2049)}},
		{"10m", []string{"pause", "--all", "--timeout", "11m"}},
		{"1024", []string{"say", a(1025)}},
		{"168h", []string{"lock", "r1", "--for", "169h"}},
		{"4096", []string{"lock", "r1", a(4097)}},
		{"58", []string{"credential", "issue", a(59), "--role", "propose", "--out", files}},
		{"1000", []string{"credential", "issue", "eve", "--role", "read-only,propose,validate,approve,execute", "--all-duties", a(1001), "--out", files}},
		{"720h", []string{"invite", "--valid", "721h"}},
		{"5s", []string{"init", "--state-dir", filepath.Join(files, "new"), "--certificate-lifetime", "4s"}},
		{"limit of 1024 KiB", []string{"status", "--cert", huge, "--key", huge}},
		{"255", []string{"grasp", "flood", a(256), "--value", "1"}},
		{"1232", []string{"grasp", "flood", "a", "--value", `"` + a(1232) + `"`}},
		{"1193h", []string{"grasp", "flood", "a", "--value", "1", "--ttl", "1194h"}},
		{"limit of 1024 KiB", []string{"lab", "validate", huge}},
		{"1024", []string{"lab", "validate", file("name: a\ntopology:\n  nodes:\n" + repeat(1025, "    n%d:\n"))}},
		{"8192", []string{"lab", "validate", file("name: a\ntopology:\n  nodes: {a: , b: }\n  links:\n" + repeat(8193, "  - endpoints: [a:e%d, b:e%[1]d]\n"))}},
		{"63", []string{"lab", "validate", file("name: " + a(64) + "\ntopology: {nodes: {a: }}")}},
		{"1280", []string{"lab", "validate", file("name: a\ntopology: {nodes: {a: , b: }, links: [{endpoints: [a:e1, b:e1], mtu: 1279}]}")}},
		{"256", []string{"lab", "validate", "line:257"}},
		{"64", []string{"lab", "validate", "clos:65x2"}},
		{"64 MiB", []string{"redact"}},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		cmd := exec.CommandContext(ctx, prlimit, append([]string{fmt.Sprint("--data=", memoryCap), fmt.Sprint("--cpu=", secondsCap), e2e.Binary(t)}, test.args...)...)
		input := must.Get(os.Open(huge))
		cmd.Env, cmd.Stdin = []string{"TENDRIL_STATE_DIR=" + d.dir.Path()}, input
		output, _ := cmd.CombinedOutput()
		cancel()
		input.Close()
		said := strings.ReplaceAll(strings.ReplaceAll(string(output), files, ""), ",", "")
		if code := cmd.ProcessState.ExitCode(); code != 1 && code != 2 || strings.Contains(said, "goroutine ") || !strings.Contains(said, test.want) {
			t.Errorf("%.60q gave %v and %.300q, want a refusal with %q", test.args, cmd.ProcessState, said, test.want)
		}
	}
	d.mustChange("blackhole " + prefix(1) + " on r1")
}
