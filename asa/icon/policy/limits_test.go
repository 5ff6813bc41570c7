package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/scriptlab"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestOnlySoManyAgentsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &lab{Lab: scriptlab.Up(t, 1, nil)}
		var s policy.Situation
		for i := range 4095 {
			s.Lowered = append(s.Lowered, policy.Lowering{Agent: fmt.Sprint("a", i), Authority: policy.Restricted})
		}
		edition := must.Get(json.Marshal(map[string]any{"version": 100, "situation": s}))
		l.Check(l.Kill(t.Context(), "r1"))
		db := must.Get(store.Open(must.Get(statedir.Open(l.StateDir("r1"))).Database()))
		l.Check(db.Write(t.Context(), func(tx *store.Tx) error { return second(tx.Exec(`REPLACE INTO policy VALUES (1, ?)`, edition)) }))
		l.Check(db.Close())
		l.Check(l.Restart(t.Context(), "r1"))
		l.Check(l.Converge(t.Context()))

		set := func(agent string, level policy.Authority) error {
			return second(policy.OpCapAuthority.Call(t.Context(), l.As(l.Alice, "r1"), policy.AuthorityInput{Agent: agent, Authority: level}))
		}
		l.Check(set("last", policy.Restricted))
		l.wantError(set("more", policy.Restricted), rpc.Conflict, "4096 agents")
		l.Check(set("last", policy.ReadOnly))
		l.Check(set("last", policy.Autonomous))
		l.Check(set("more", policy.Restricted))
	})
}

func TestGuidanceIsBounded(t *testing.T) {
	for _, c := range []struct {
		pieces, bytes int
		refusal       string
	}{{64, 2048, ""}, {65, 1, "the limit is 64"}, {1, 2049, "at most 2048 bytes"}} {
		var document strings.Builder
		document.WriteString("guidance:\n")
		for i := range c.pieces {
			fmt.Fprintf(&document, "  - {name: g%d, text: %s}\n", i, strings.Repeat("a", c.bytes))
		}
		_, err := policy.Parse("policy", []byte(document.String()))
		if (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%d pieces of %d bytes: %v", c.pieces, c.bytes, err)
		}
	}
}
