package cluster_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func TestANodeFollowsOnlyASupervisorsOwnWordAndNoEarlierTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		lab := must.Get(testnet.UpInMemory(ctx, must.Get(topology.Generate("line:3")), testnet.MemoryOptions{}))
		defer lab.Close()
		r3 := must.Get(lab.Client("r3"))
		defer r3.Close()
		want := func(when string, term uint64) {
			t.Helper()
			time.Sleep(5 * time.Second)
			if s := must.Get(cluster.OpStatus.Call(ctx, r3, struct{}{})); s.Leader != "r1" || s.Term != term {
				t.Fatalf("%s, r3 follows %s in term %d", when, s.Leader, s.Term)
			}
		}
		restartAfter := func(term uint64) {
			must.Do(lab.Kill(ctx, "r1"))
			must.Do(must.Get(statedir.Open(lab.StateDir("r1"))).WriteJSON("term.json", rpc.Term{Supervisor: "r1", Number: term}))
			must.Do(lab.Restart(ctx, "r1"))
		}

		for _, leader := range []string{"r1", "r2", "r9"} {
			hint := grasp.Announcement{Objective: grasp.Objective{Name: rendezvous.Own + "leader"}, Value: []any{leader, 1 << 50, []string{leader}}}
			must.Do(lab.Node("r2").GRASP().Flood(time.Second, hint))
			want("after a false hint of "+leader, 0)
		}
		restartAfter(1 << 40)
		want("after a true one", 1<<40+1)
		restartAfter(1 << 35)
		must.Do(lab.Kill(ctx, "r3"))
		must.Do(lab.Restart(ctx, "r3"))
		want("after an earlier term and a restart", 1<<40+1)
	})
}
