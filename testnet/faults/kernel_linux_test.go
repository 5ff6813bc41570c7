package faults_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/e2e"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/faults"
	"github.com/tendril/tendril/testnet/topology"
)

func TestMain(m *testing.M) { e2e.Main(m) }

func up(t *testing.T, plan *topology.Topology) *testnet.Namespaces {
	lab, err := testnet.Up(t.Context(), plan, testnet.Options{Binary: e2e.Binary(t)})
	if errors.Is(err, testnet.ErrUnsupported) {
		need.Missing(t, "namespaces")
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lab.Close() })
	return lab
}

func TestAgentRepairsRandomFaultsOnRealKernels(t *testing.T) {
	for seed := *first; seed < *first+max(*seeds/8, 1); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s := faults.Random(seed)
			r, err := s.Try(t.Context(), up(t, s.Topology).Lab)
			if t.Logf("%s\n%s", s, r.Answer); err != nil || r.Miss != "" {
				t.Errorf("%s (%v)", r.Miss, err)
			}
		})
	}
}

func TestAgentRepairsRoutingDaemons(t *testing.T) {
	need.Program(t, "vtysh")
	for seed := *first; seed < *first+max(*seeds/12, 1); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel() // it mostly waits for the daemons' timers
			s := faults.Routed(seed)
			r, err := s.TryRouted(t.Context(), up(t, s.Topology))
			if t.Logf("%s\n%s", s, r.Answer); err != nil || r.Miss != "" {
				t.Errorf("%s (%v)", r.Miss, err)
			}
		})
	}
}

func TestAgentSuspectsAFilterThatItCannotEvaluate(t *testing.T) {
	need.Program(t, "nft")
	ctx := t.Context()
	plan, _ := topology.Generate("line:3")
	lab := up(t, plan)
	const rules = "add table inet t; add chain inet t c { type filter hook forward priority 0; }; add rule inet t c numgen inc mod 1 == 0 drop"
	if out, err := lab.Output(ctx, "r2", "nft", rules); err != nil {
		t.Fatal(out, err)
	}
	conn, err := lab.Client("r1")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := a2u.NewClient(conn)
	out, err := client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("fix r1 to r3"), WaitSeconds: 60})
	if err != nil || !strings.Contains(out.Task.Result.Summary, "probably the filter") {
		t.Fatal(out.Task.Result.Summary, err)
	}
	if _, err := client.Resolve(ctx, a2u.ResolveInput{ConfirmationID: out.Task.ConfirmationID, Action: a2u.Approve}); err != nil {
		t.Fatal(err)
	}
	task, err := client.Wait(ctx, out.TaskID)
	ping, _ := lab.Ping(ctx, "r1", netip.MustParseAddr("10.0.0.3"))
	if err != nil || task.State != a2u.Completed || ping.Received == 0 {
		t.Errorf("%s: %s (%v); ping: %s", task.State, task.Result.Summary, err, ping)
	}
}
