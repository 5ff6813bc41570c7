package sandbox_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/internal/sandbox"
)

// With this variable set, the test binary is the confined program.
const addressVariable = "SANDBOX_TEST_ADDRESS"

func TestMain(m *testing.M) {
	address := os.Getenv(addressVariable)
	if address == "" {
		os.Exit(m.Run())
	}
	_, err := net.Dial("tcp", address)
	fmt.Println("dial:", err)
	_, err = sandbox.Start(context.Background(), sandbox.Spec{Dir: "/agent", Command: []string{"true"}})
	fmt.Println("start:", err)
}

func run(t *testing.T, spec sandbox.Spec, wants ...string) {
	t.Helper()
	p, err := sandbox.Start(t.Context(), spec)
	if err != nil {
		need.Missing(t, "a sandbox: "+err.Error())
	}
	<-p.Done()
	ending := p.Kill()
	for _, want := range wants {
		if !strings.Contains(ending+"\n", want) {
			t.Errorf("%q is not in %s", want, ending)
		}
	}
}

func TestWhatAProgramSees(t *testing.T) {
	t.Setenv("NODE_SECRET", "made-up")
	dir, private := t.TempDir(), t.TempDir()
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	run(t, sandbox.Spec{Dir: dir, Command: []string{"sh", "-c", `
		test -e "$0" || echo no keys
		echo "secret=$NODE_SECRET."
		echo first: $(tr '\0' ' ' </proc/1/cmdline)
		echo links: $(tail -n +3 /proc/self/net/dev | cut -d: -f1 | grep -c '^ *\(eth\|en\)')
		grep -E 'CapEff|CapBnd|NoNewPrivs' /proc/self/status
		echo fds: $(ls /proc/self/fd)
		touch made 2>/dev/null || echo read-only
		touch /tmp/made && test -S /run/mcp.sock && exit 7`, private}},
		"exit status 7", "no keys", "secret=.", "first: tendril-sandbox", "links: 0", "fds: 0 1 2 3\n",
		"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "read-only")
}

// A sandbox is also a system that refuses user namespaces.
func TestNoNetworkAndNoStartWithoutConfinement(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	dir := t.TempDir()
	self, err := os.ReadFile("/proc/self/exe")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "test"), self, 0o755)
	}
	if err != nil {
		t.Fatal(err)
	}
	run(t, sandbox.Spec{Dir: dir, Command: []string{"./test"}, Env: []string{addressVariable + "=" + server.Addr().String()}},
		"network is unreachable", "start: it cannot be confined")
}

func TestAMissingProgramIsNamed(t *testing.T) {
	run(t, sandbox.Spec{Dir: t.TempDir(), Command: []string{"true"}}, "exit status 0")
	_, err := sandbox.Start(t.Context(), sandbox.Spec{Dir: t.TempDir(), Command: []string{"./absent"}})
	if err == nil || !strings.Contains(err.Error(), "./absent") {
		t.Errorf("got %v", err)
	}
}

func TestWhatAProgramMayUse(t *testing.T) {
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	run(t, sandbox.Spec{Dir: dir, Command: []string{"sh", "-c", `
		seq 1001 9000
		grep -E 'processes|data size' /proc/self/limits | tr -s ' '
		head -c 63M /dev/zero >/tmp/a && echo fits
		head -c 2M /dev/zero >/tmp/b`}},
		"exit status 1\n82", // the last 4 KiB of what it printed
		"Max processes 512 512", "Max data size 2147483648 2147483648", "fits", "No space left")
}
