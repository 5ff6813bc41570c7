package northbound_test

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/a2u/internal/a2utest"
	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

func as(name string) northbound.Session {
	return northbound.Session{Origin: "https://r1", Caller: rpc.Caller{Identity: pki.Identity{Name: name, Roles: []pki.Role{pki.ReadOnly}}}}
}

func establish(t *testing.T, s *northbound.Server, who, terms string) (*northbound.Subscription, error) {
	op := s.Operation("ietf-subscribed-notifications", "establish-subscription")
	reply, err := op.Invoke(t.Context(), as(who), must.Get(op.Input.ParseJSON([]byte(terms))))
	return reply.Subscription, err
}

func TestAListTooLongToReadWholeNamesItsPages(t *testing.T) {
	root := must.Get(a2utest.Service(20_000).Server().Select(t.Context(), as("ann"), yang.Subtree{{Name: "a2u"}}))
	if n := len(root.Nodes[0].Nodes); n != 1+20_000 {
		t.Errorf("a2u has %d children", n)
	}
	_, err := a2utest.Service(math.MaxInt32).Server().Select(t.Context(), as("ann"), nil)
	if err == nil || !strings.Contains(err.Error(), "list-tasks") {
		t.Errorf("an endless list gave %v", err)
	}
}

func TestSubscriptionsAreBoundedAndLapseUnopened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const terms = `{"stream": "NETCONF"}`
		s := a2utest.Service(0).Server()
		defer s.Close()
		for n := range 4096 {
			must.Get(establish(t, s, strconv.Itoa(n%4), terms))
		}
		time.Sleep(5*time.Minute - 1)
		if _, err := establish(t, s, "ann", terms); err == nil || s.Explain(err).Status != http.StatusConflict {
			t.Errorf("one more gave %v", err)
		}
		time.Sleep(time.Second)
		must.Get(establish(t, s, "ann", terms))
	})
}
