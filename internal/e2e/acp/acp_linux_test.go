// These tests drive the control plane through real daemons and the command line.
package acp_test

import (
	"context"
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

func TestMain(m *testing.M) { e2e.Main(m) }

type lab struct {
	*testnet.Namespaces
	t *testing.T
}

func up(t *testing.T, shape string) lab {
	t.Parallel()
	plan, err := topology.Load(shape)
	if err != nil {
		t.Fatal(err)
	}
	namespaces, err := testnet.Up(t.Context(), plan, testnet.Options{Binary: e2e.Binary(t)})
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, "network namespaces")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { namespaces.Close() })
	return lab{namespaces, t}
}

func (l lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// expect repeats a shell command in a node until its output has all the patterns.
func (l lab) expect(node, command string, patterns ...string) string {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	for last := ""; ; time.Sleep(50 * time.Millisecond) {
		out, err := l.Output(ctx, node, "sh", "-c", "("+command+") 2>&1; echo exit $?")
		if err != nil {
			l.t.Fatalf("%s in %s: %v; want %q in\n%s", command, node, err, patterns, last)
		}
		last = out
		if !slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(p).MatchString(out) }) {
			return out
		}
	}
}

func TestStatusPeersAndDoctor(t *testing.T) {
	l := up(t, "line:3")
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

func TestNodeIsReachedThroughWipedRouters(t *testing.T) {
	need.Program(t, "ip")
	need.Program(t, "nft")
	l := up(t, "line:4")
	for _, node := range []string{"r1", "r2", "r3", "r4"} {
		l.expect(node, `set -e; ip address flush up; ip route flush table all; ip -6 route flush table all
			nft 'add table inet wall; add chain inet wall in { type filter hook prerouting priority 0; policy drop; }'`, "exit 0")
		l.check(l.Configure(t.Context(), node, "sysctl net.ipv6.conf.all.disable_ipv6=1"))
	}
	l.expect("r1", "tendril doctor --node r4", "certificate: r4", "Nothing has failed")
}

func TestSuspendAndResume(t *testing.T) {
	l := up(t, "ring:5")
	l.expect("r1", "tendril peers", `r3 .* via r2`)
	l.check(l.Signal(t.Context(), "r2", syscall.SIGSTOP))
	l.expect("r1", "tendril peers", `r3 .* via r5`, `r2 .* unreachable`)
	l.expect("r1", "tendril status", "failed: it does not answer") // the channel has timed out
	l.check(l.Signal(t.Context(), "r2", syscall.SIGCONT))
	l.expect("r1", "tendril peers", `r3 .* via r2`)
	l.expect("r2", "tendril doctor", "Nothing has failed")
}
