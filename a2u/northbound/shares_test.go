package northbound_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func TestShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shares := northbound.NewShares(10)
		admit := func(name string, urgent bool) (func(error), error) {
			return shares.Admit(t.Context(), rpc.Caller{Identity: pki.Identity{Name: name}}, urgent)
		}
		// burst makes requests at one instant, and checks how many pass before a refusal.
		burst := func(name string, finish bool, want int) {
			t.Helper()
			passed := 0
			for ; passed < 1000; passed++ {
				done, err := admit(name, false)
				if err != nil {
					break
				} else if finish {
					done(nil)
				}
			}
			if passed != want {
				t.Errorf("%d requests of %s passed, want %d", passed, name, want)
			}
		}
		burst("flood", true, 1000) // alone
		burst("other", true, 20)
		burst("flood", true, 0)
		time.Sleep(time.Second)
		burst("flood", true, 11)

		start := time.Now()
		for range 3 {
			done, _ := admit("flood", true)
			done(nil)
		}
		if took := time.Since(start); took != 0 {
			t.Errorf("stopping was held back for %s", took)
		}
		done, _ := admit("flood", true)
		if done(errors.New("refused")); time.Since(start) == 0 {
			t.Error("a flood of refused urgent requests is not slowed")
		}

		time.Sleep(time.Minute)
		burst("flood", false, 256) // alone again, but with none finished
	})
}
