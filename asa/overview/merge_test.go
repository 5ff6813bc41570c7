package overview

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestAnOverviewHoldsOnlySoManyTasks(t *testing.T) {
	tasks := slices.Concat(slices.Repeat([]Task{{State: a2u.AwaitingConfirmation}}, maxWaiting), slices.Repeat([]Task{{State: a2u.Completed}}, maxEnded))
	for nodes, truncated := range map[int]bool{maxOpenInAll / maxWaiting: false, 250: true} {
		var members []rpc.Member
		reports := map[string]report{}
		for i := range nodes {
			members, reports[fmt.Sprint(i)] = append(members, rpc.Member{Name: fmt.Sprint(i)}), report{part: part{Tasks: tasks}}
		}
		if o := merge("0", members, reports); len(o.Tasks) != maxOpenInAll+maxEndedInAll || o.Truncated != truncated {
			t.Errorf("%d nodes: %d tasks, and truncated is %v", nodes, len(o.Tasks), o.Truncated)
		}
	}
}

func TestATaskThatSeveralSupervisorsReportIsListedOnce(t *testing.T) {
	members := []rpc.Member{{Name: "r1", Supervisor: true}, {Name: "r2", Supervisor: true}, {Name: "r3", Supervisor: true}}
	waiting, ended := Task{ID: "a", State: a2u.AwaitingConfirmation}, Task{ID: "a", State: a2u.Completed, Updated: time.Unix(1, 0)}
	of := func(task Task, problem string) report { return report{part{Tasks: []Task{task}}, problem} }
	for name, c := range map[string]struct {
		reports map[string]report
		want    string
	}{
		"copies":                 {map[string]report{"r1": of(ended, ""), "r2": of(ended, ""), "r3": of(ended, "")}, "r1 COMPLETED"},
		"taken over":             {map[string]report{"r1": of(waiting, "lost"), "r2": of(waiting, "")}, "r2 AWAITING_CONFIRMATION"},
		"taken from a later one": {map[string]report{"r2": of(waiting, ""), "r3": of(waiting, "lost")}, "r2 AWAITING_CONFIRMATION"},
		"ended since":            {map[string]report{"r1": of(waiting, ""), "r3": of(ended, "")}, "r3 COMPLETED"},
	} {
		if got := merge("r2", members, c.reports).Tasks; len(got) != 1 || fmt.Sprint(got[0].Node, " ", got[0].State) != c.want {
			t.Errorf("%s: got %+v, want %s", name, got, c.want)
		}
	}
}
