package trust

import (
	"fmt"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
)

func TestTheLedgerIsBounded(t *testing.T) {
	l := newLedger()
	for i := range 3 * maxAgents {
		l.take(eventlog.Event{Kind: kindIntent, Node: "r1", Task: fmt.Sprint(i), Time: time.Unix(int64(i), 0)})
		l.take(eventlog.Event{Kind: icon.KindRunCompleted, Node: "r1", Actor: fmt.Sprint("agent-", i)})
		l.take(eventlog.Event{Kind: icon.KindRunCompleted, Node: "r1", Actor: "agent-0"})
	}
	newest := l.Open[fmt.Sprint("r1 ", 3*maxAgents-1)]
	if evidence := len(l.agents["agent-0"].Evidence); len(l.agents) != maxAgents || len(l.Open) > maxOpen || newest == nil || evidence != maxEvidence {
		t.Errorf("%d agents, %d open tasks (the newest: %v), %d evaluations", len(l.agents), len(l.Open), newest, evidence)
	}
}
