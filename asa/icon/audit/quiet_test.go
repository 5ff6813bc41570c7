package audit_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/media/memnet"
	"github.com/tendril/tendril/asa/overview"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/testnet/topology"
)

// queue returns the nodes that were asked, with a mark on those that did not answer, and how many tasks wait.
func (l *lab) queue(at string) (asked string, waiting int) {
	o := must.Get(overview.OpGet.Call(l.Context(), l.As(l.Alice, at), overview.Input{Waiting: true}))
	for _, n := range o.Nodes {
		if asked += " " + n.Name; n.Problem != "" {
			asked += "?"
		}
	}
	return strings.TrimSpace(asked), len(o.Tasks)
}

func TestALargeDomainAsksFewNodesAndIsStillCurrent(t *testing.T) {
	const inFlight = 50 * time.Millisecond // far less than events gather for
	plan := must.Get(topology.Generate("grid:6x3"))
	inLab(t, func(l *lab) {
		wantQueue := func(nodes string, tasks int) {
			t.Helper()
			time.Sleep(inFlight)
			if asked, waiting := l.queue("r2"); asked != nodes || waiting != tasks {
				t.Errorf("%d tasks wait on %s, want %d on %s", waiting, asked, tasks, nodes)
			}
		}
		time.Sleep(time.Minute)
		wantQueue("r1 r2", 0)
		run := l.submit(l.Alice, "r9", "far away", proposing("a route", route("r18", "192.0.2.1/32"))).ends(a2u.AwaitingConfirmation)
		wantQueue("r1 r2 r9", 1)
		time.Sleep(10 * time.Second)
		wantQueue("r1 r2 r9", 1)

		run.approve().ends(a2u.Completed)
		time.Sleep(inFlight)
		if x := l.why("192.0.2.1/32"); len(x.Causes) != 1 || x.Causes[0].Intent == "" || x.Unheard != nil {
			t.Errorf("just after the change: %+v", x)
		}
		time.Sleep(10 * time.Second)
		wantQueue("r1 r2", 0)

		// A call to r18 now takes time.
		wires := func(c memnet.Conditions) {
			for i, link := range plan.Links {
				if link.A.Node == "r18" || link.B.Node == "r18" {
					l.Wire(i).Set(c)
				}
			}
		}
		wires(memnet.Conditions{Delay: inFlight})
		began := time.Now()
		if x := l.why("192.0.2.1/32"); len(x.Causes) != 1 || time.Since(began) >= inFlight {
			t.Errorf("after %v: %+v", time.Since(began), x)
		}
		wires(memnet.Conditions{Silent: true})
		time.Sleep(15 * time.Second)
		l.Check(l.Configure(l.Context(), "r18", "ip route add blackhole 198.51.100.0/24"))
		if x := l.why("198.51.100.0/24"); len(x.Unheard) != 1 || x.Unheard[0].Node != "r18" {
			t.Errorf("with r18 cut off: %+v", x)
		}
		wantQueue("r1 r18? r2", 0)
		wires(memnet.Conditions{})
		l.Check(l.Converge(l.Context()))
		if x := l.why("198.51.100.0/24"); len(x.Causes) != 1 && x.Unheard == nil {
			t.Errorf("with r18 just back: %+v", x)
		}
		time.Sleep(time.Minute)
		wantQueue("r1 r2", 0)
		if x := l.why("198.51.100.0/24"); len(x.Causes) != 1 {
			t.Errorf("with r18 back: %+v", x)
		}

		l.Check(l.Kill(l.Context(), "r1"))
		if asked, _ := l.queue("r2"); !slices.Contains(strings.Fields(asked), "r1?") || len(strings.Fields(asked)) != 18 {
			t.Errorf("without a supervisor, it asks %s", asked)
		}
	}, func(l *lab) { l.plan = plan })
}
