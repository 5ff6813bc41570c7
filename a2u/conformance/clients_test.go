package conformance_test

import (
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
)

// broken returns a lab in which r1 has lost its route to 10.0.0.2.
func broken(t *testing.T) *rig {
	r := startLine(t, 2)
	check(t, r.lab.Configure(t.Context(), "r1", "ip route del 10.0.0.2/32"))
	return r
}

func (r *rig) mustBeRepaired() {
	r.t.Helper()
	if ping := must.Get(r.lab.Ping(r.t.Context(), "r1", netip.MustParseAddr("10.0.0.2"))); ping.Received == 0 {
		r.t.Errorf("the ping still fails: %v", ping)
	}
}

// run returns the output of an outside client, which has no proxy and no home of the user's.
func run(t *testing.T, env []string, program string, args ...string) document {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "LC_ALL=C.UTF-8"}, env...)
	cmd.Stderr, cmd.WaitDelay = &complaints, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &complaints)
	}
	return document{t, string(out)}
}

// The shell blocks of the manual run as one script, and print their comment lines.
func TestAppendixAWithCurlAsTheManualHasIt(t *testing.T) {
	need.Program(t, "curl")
	need.Program(t, "jq")
	var script, want strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(must.Get(os.ReadFile("../../docs/api.md")), -1) {
		script.Write(block[1])
	}
	for line := range strings.Lines(script.String()) {
		if output, ok := strings.CutPrefix(line, "# "); ok {
			want.WriteString(output)
		}
	}
	r := broken(t)
	env := []string{"API=" + r.origin() + "/restconf", "TENDRIL_STATE_DIR=" + r.dir.Path()}
	run(t, env, need.Program(t, "bash"), "-euo", "pipefail", "-c", script.String()).equals(strings.TrimSpace(want.String()))
	r.mustBeRepaired()
}

// pythonWith returns a Python that has the module.
func pythonWith(t *testing.T, module string) string {
	for _, python := range []string{"python3", "/usr/bin/python3"} {
		if exec.CommandContext(t.Context(), python, "-c", "import "+module).Run() == nil {
			return python
		}
	}
	need.Missing(t, "the Python module "+module)
	return ""
}

func TestAppendixAWithNcclient(t *testing.T) {
	python, r := pythonWith(t, "ncclient"), broken(t)
	_, port, _ := net.SplitHostPort(r.node().NETCONFAddr())
	run(t, nil, python, "testdata/appendix_a.py", port, r.dir.Path()).
		equals("agent@r1\nplan-generated\nconfirmation-required\npending\nEXECUTING\nstep-completed\ntask-completed\nCOMPLETED")
	r.mustBeRepaired()
}

func TestAnsibleReadsTheCapabilities(t *testing.T) {
	ansible, r := need.Program(t, "ansible-playbook"), start(t)
	host, port, _ := net.SplitHostPort(r.node().APIAddr())
	// Ansible keeps a Unix socket there, whose path must be short.
	sockets := must.Get(os.MkdirTemp("", "ansible")) //nolint:usetesting // t.TempDir has the test's long name in it
	defer os.RemoveAll(sockets)
	env := []string{"TENDRIL_STATE_DIR=" + r.dir.Path(), "PYTHONDONTWRITEBYTECODE=1", "ANSIBLE_PERSISTENT_CONTROL_PATH_DIR=" + sockets}
	run(t, env, ansible, "-i", host+",", "-e", "ansible_httpapi_port="+port, "testdata/ansible/capabilities.yml").contains(`"msg": "agent@r1"`)
}
