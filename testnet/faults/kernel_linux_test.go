package faults_test

import (
	"errors"
	"fmt"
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

func TestAgentRepairsFaultsThatTheModelSeesOnlyInPart(t *testing.T) {
	need.Program(t, "nft")
	ctx := t.Context()
	plan, _ := topology.Generate("line:3")
	lab := up(t, plan)
	conn, err := lab.Client("r1")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client := a2u.NewClient(conn)
	const forward = "add table inet t; add chain inet t c { type filter hook forward priority 0; }; add rule inet t c "
	for _, c := range []struct{ rules, says string }{
		{forward + "numgen inc mod 1 == 0 drop", "probably the filter"},
		{forward + "meta length > 1000 drop", "with 9500 bytes"},
		{"add table arp t; add chain arp t c { type filter hook input priority 0; }; add rule arp t c drop", "arp t c"},
	} {
		if out, err := lab.Output(ctx, "r2", "nft", c.rules); err != nil {
			t.Fatal(out, err)
		}
		out, err := client.Submit(ctx, a2u.SubmitInput{Intent: a2u.Words("fix r1 to r3"), WaitSeconds: 60})
		if err != nil || !strings.Contains(out.Task.Result.Summary, c.says) {
			t.Fatal(out.Task.Result.Summary, err)
		}
		if _, err := client.Resolve(ctx, a2u.ResolveInput{ConfirmationID: out.Task.ConfirmationID, Action: a2u.Approve}); err != nil {
			t.Fatal(err)
		}
		task, err := client.Wait(ctx, out.TaskID)
		if left, _ := lab.Output(ctx, "r2", "nft", "list ruleset"); err != nil || task.State != a2u.Completed || strings.Contains(left, "drop") {
			t.Fatalf("%s: %s (%v)\n%s", task.State, task.Result.Summary, err, left)
		}
	}
}
