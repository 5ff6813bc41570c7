package testnet_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/need"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// A cut breaks the static routes of a ring, but the ACP goes round.
func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	plan, err := topology.Load("ring:3")
	check(err)
	lab, err := testnet.UpInMemory(ctx, plan, testnet.MemoryOptions{})
	check(err)
	defer lab.Close()

	check(lab.Cut(ctx, "r1", "r2"))
	check(lab.Converge(ctx))
	ping, err := lab.Ping(ctx, "r1", netip.MustParseAddr("10.0.0.2"))
	check(err)
	operator, err := lab.Client("r1")
	check(err)
	defer operator.Close()
	agent, err := a2u.NewClient(operator).On("r2").Capabilities(ctx)
	check(err)
	fmt.Println(ping.Received, "pings answered, but", agent.AgentID, "does")
	// Output: 0 pings answered, but agent@r2 does
}

func TestMemoryLabOnFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var configured []string
		lab := inMemory(t, "grid:3x3", testnet.MemoryOptions{
			Configure: func(node string, _ *asa.Config) { configured = append(configured, node) },
		})
		must.Do(lab.Impair(t.Context(), "r1", "r2", testnet.Condition{Loss: 1}))
		for _, rate := range []testnet.Rate{7999, 10e9 + 1} {
			if err := lab.Impair(t.Context(), "r1", "r2", testnet.Condition{Rate: rate}); !strings.Contains(fmt.Sprint(err), "between 8kbit and 10gbit") {
				t.Errorf("a rate of %s gave %v", rate, err)
			}
		}
		must.Do(lab.Restart(t.Context(), "r5"))
		must.Do(lab.Converge(t.Context()))
		must.Do(ask(t, lab.Lab, "r2", "r9"))
		if len(configured) != 10 || configured[9] != "r5" || lab.Node("r5").Name() != "r5" {
			t.Errorf("configured %v", configured)
		}
	})
}

func TestALabThatNeverJoinsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := testnet.UpInMemory(t.Context(), must.Get(topology.Generate("line:2")), testnet.MemoryOptions{
			Configure: func(_ string, cfg *asa.Config) { cfg.ACP.Interfaces = nil },
		})
		if !strings.Contains(fmt.Sprint(err), "gave up after 45s: the ACP does not join r2 to r1") {
			t.Errorf("got %v", err)
		}
	})
}

func TestMemoryLabRunsAFilesCommands(t *testing.T) {
	lab := inMemory(t, need.Shared(t, "labs/more/netns-basics.clab.yml"), testnet.MemoryOptions{})
	wantPing(t, lab.Lab, "host1", "10.0.3.20", true)
	now, err := lab.Kernel("router").Snapshot(t.Context(), linux.KindLink)
	must.Do(err)
	if link, _ := now.Link("eth3"); link.MTU != topology.DefaultMTU {
		t.Errorf("the router's eth3 is %v", link)
	}
}
