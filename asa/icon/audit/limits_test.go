package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestAnswersKeepToTheirLimits(t *testing.T) {
	inLab(t, func(l *lab) {
		post := func(e eventlog.Event, body any) { l.Check(l.Node("r1").Log().Post(e, body)) }
		for _, c := range []struct{ changes, want int }{{20, 20}, {2000, 20}} {
			for i := range c.changes {
				post(eventlog.Event{Kind: "linux.changed", Object: fmt.Sprint("route 192.0.2.0/24 metric ", i)}, nil)
			}
			if x := l.why("192.0.2.0/24"); len(x.Causes) != c.want || x.More != (c.changes > c.want) {
				t.Errorf("of %d changes it tells %d, and more is %v", c.changes, len(x.Causes), x.More)
			}
		}

		post(eventlog.Event{Kind: icon.KindChanged, Object: "link eth9"}, nil)
		for _, c := range []struct{ further, causes int }{{63, 2}, {1000, 1}} {
			for range c.further {
				post(eventlog.Event{Kind: "linux.changed", Object: "link eth9"}, nil)
			}
			if x := l.why("eth9"); len(x.Causes) != c.causes {
				t.Errorf("%d causes after %d further changes", len(x.Causes), c.further)
			}
		}

		l.why("alarm " + strings.Repeat("1::1 ", 408))
		if _, err := audit.OpWhy.Call(l.Context(), l.As(l.Alice, "r1"), audit.WhyInput{Thing: strings.Repeat("x", 1<<20)}); !rpc.Is(err, rpc.InvalidRequest) {
			t.Errorf("a megabyte to explain: %v", err)
		}

		post(eventlog.Event{Kind: "task.changed", Task: "task-0", Actor: strings.Repeat("a", 1<<20)}, nil)
		for i := range 3000 {
			post(eventlog.Event{Kind: "delegation.sent", Task: "task-0"}, map[string]string{"task-id": fmt.Sprint("task-", i+1)})
		}
		got := must.Get(audit.ReadTrajectory(l.Context(), l.As(l.Alice, "r1"), audit.TrajectoryInput{Task: "task-0"}))
		if len(got.Tasks) != 1000 || len(got.Entries[0].Actor) != 4096 {
			t.Errorf("%d tasks, and an actor of %d bytes", len(got.Tasks), len(got.Entries[0].Actor))
		}
	})
}
