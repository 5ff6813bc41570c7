package nma_test

import (
	"testing"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestOnlyANodesOwnAgentDelegatesAndCancelsItsWork(t *testing.T) {
	r := newRig(t, proposes, nma.Settings{})
	r2, r3 := rpc.Caller{Identity: pki.AgentOf("r2")}, rpc.Caller{Identity: pki.AgentOf("r3")}
	work := nma.Delegation{ID: "1", Intent: a2u.Words("mend"), Parent: icon.Task{ID: "parent", Origin: "r2", Requester: alice.Identity, Agent: r2.Identity}}
	for _, stranger := range []rpc.Caller{alice, r3} {
		if _, err := r.Accept(t.Context(), stranger, work); !rpc.Is(err, rpc.Forbidden) {
			t.Errorf("%s delegated r2's task: %v", stranger.Name, err)
		}
	}
	first, err := r.Accept(t.Context(), r2, work)
	check(t, err)
	r.restart()
	if again, err := r.Accept(t.Context(), r2, work); err != nil || again.ID != first.ID || again.ParentID != "parent" {
		t.Errorf("a repeat of %s gave %+v, %v", first.ID, again, err)
	}
	if _, err := r.Abort(t.Context(), r3, a2u.AbortInput{TaskID: first.ID}); !rpc.Is(err, rpc.Forbidden) {
		t.Errorf("r3's agent cancelled r2's delegate: %v", err)
	}
	_, err = r.Abort(t.Context(), r2, a2u.AbortInput{TaskID: first.ID})
	check(t, err)
}
