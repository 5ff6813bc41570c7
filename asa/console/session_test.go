package console

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestSessionsAndLinksKeepToTheirLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		invite := func(person int) (string, error) {
			return all.invite(&session{person: pki.Identity{Name: fmt.Sprint(person)}, expires: time.Now().Add(time.Hour)})
		}
		var tokens []string
		for person := range maxSessions {
			tokens = append(tokens, must.Get(invite(person)))
		}
		if _, err := invite(-1); !rpc.Is(err, rpc.Conflict) {
			t.Errorf("one session too many: %v", err)
		}
		time.Sleep(LinkLifetime)
		s := must.Get(all.login(tokens[0]))
		time.Sleep(time.Second)
		if _, err := all.login(tokens[1]); err == nil {
			t.Error("an old link works")
		}
		must.Get(invite(-1))
		must.Get(all.find(s.cookie, s.key))
		time.Sleep(time.Hour)
		if _, err := all.find(s.cookie, s.key); err == nil {
			t.Error("a session outlasts its delegation")
		}
	})
}
