package e2e_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// An acpLab is a lab whose daemons a test can stop and signal.
type acpLab struct {
	*testnet.Namespaces
	t *testing.T
}

func newACPLab(t *testing.T, shape string) acpLab {
	t.Parallel()
	l := acpLab{t: t}
	plan, err := topology.Load(shape)
	l.check(err)
	l.Namespaces, err = testnet.Up(t.Context(), plan, testnet.Options{Binary: e2e.Binary(t)})
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, "network namespaces")
	}
	l.check(err)
	t.Cleanup(func() { l.Close() })
	return l
}

func (l acpLab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// expect repeats a shell command in a node until its output has all the patterns.
func (l acpLab) expect(node, command string, patterns ...string) string {
	l.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		out, err := l.Output(l.t.Context(), node, "sh", "-c", "("+command+") 2>&1; echo exit $?")
		l.check(err)
		if !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(p).MatchString(out) }) {
			return out
		}
		if time.Now().After(deadline) {
			l.t.Fatalf("%s in %s: want %q in\n%s", command, node, patterns, out)
		}
	}
}

func TestStatusPeersAndDoctor(t *testing.T) {
	need.Program(t, "sh")
	l := newACPLab(t, "line:3")
	l.expect("r2", "tendril status", `node +r2`, `supervisor +r1`, `hardened +yes`, `all else through r1`, `eth2 +r3 +[\d.]+ ms +up`, "exit 0")
	l.expect("r3", "tendril peers", `r1 \(supervisor\) +fd\S+ +[\d.]+ ms +via r2 on eth1`, "exit 0")
	l.expect("r3", "tendril doctor", "ok +supervisor", "Nothing has failed", "exit 0")

	var status asa.Status
	out := l.expect("r1", "tendril status --node r3 --json", "exit 0")
	l.check(json.Unmarshal([]byte(strings.TrimSuffix(out, "exit 0\n")), &status))
	if status.Name != "r3" || len(status.ACP.Neighbours) != 1 || status.ACP.Neighbours[0].Name != "r2" {
		t.Errorf("status: %+v", status)
	}

	l.check(l.Cut(t.Context(), "r2", "r3"))
	l.expect("r3", "tendril doctor", "First fault: interface eth1: .*carrier", "What to do: .*cable", "exit 1")
	l.expect("r3", "tendril status", "waiting: .*carrier", "exit 0")
	l.expect("r1", "tendril peers", `r3 +fd\S+ +- +unreachable`, "exit 0")

	l.check(l.Kill(t.Context(), "r3"))
	l.expect("r3", "tendril doctor", "failed +node: .*tendril run", "exit 1")
}

func TestSuspendedNodeIsRoutedRoundAndComesBack(t *testing.T) {
	need.Program(t, "sh")
	l := newACPLab(t, "ring:5")
	l.expect("r1", "tendril peers", `r3 .* via r2`)
	l.check(l.Signal(t.Context(), "r2", syscall.SIGSTOP))
	l.expect("r1", "tendril peers", `r3 .* via r5`, `r2 .* unreachable`)
	l.expect("r1", "tendril status", "failed: it does not answer") // the channel has timed out
	l.check(l.Signal(t.Context(), "r2", syscall.SIGCONT))
	l.expect("r1", "tendril peers", `r3 .* via r2`)
	l.expect("r2", "tendril doctor", "Nothing has failed")
}
