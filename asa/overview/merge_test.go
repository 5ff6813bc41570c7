package overview

import (
	"fmt"
	"slices"
	"testing"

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
