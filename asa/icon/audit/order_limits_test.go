package audit_test

import (
	"testing"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/audit"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/must"
)

func TestATrajectorySearchesOnlyTheLatestWideOrders(t *testing.T) {
	inLab(t, func(l *lab) {
		log := l.Node("r1").Log()
		l.Check(log.Post(eventlog.Event{Kind: "task.changed", Task: "task-0"}, nil))
		order := eventlog.Event{Kind: icon.KindOrderReported, Object: icon.Target{All: true}.String()}
		for range 500 {
			l.Check(log.Post(order, icon.Report{Nodes: []icon.Outcome{{Node: "r1", Tasks: []icon.TaskOutcome{{ID: "task-0"}}}}}))
		}
		got := must.Get(audit.ReadTrajectory(l.Context(), l.As(l.Alice, "r1"), audit.TrajectoryInput{Task: "task-0"}))
		if orders := len(got.Entries) - 1; orders != 100 {
			l.Errorf("it has %d orders", orders)
		}
	})
}
