package rpc_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous"
	"github.com/tendril/tendril/rendezvous/rpc"
)

type none = struct{}

type seen struct {
	Node    string       `json:"node"`
	Caller  pki.Identity `json:"caller"`
	Voucher string       `json:"voucher"`
}

const (
	whoami = rpc.Op[none, seen]("test:whoami")
	stop   = rpc.Urgent[none, seen]("test:stop")
)

// inDomain runs a test in fake time on a line of nodes that answer whoami and stop.
func inDomain(t *testing.T, names []string, test func(*testing.T, *rpctest.Domain)) {
	synctest.Test(t, func(t *testing.T) {
		d := rpctest.Line(t, names...)
		for _, n := range d.Nodes {
			answer := func(_ context.Context, c rpc.Caller, _ none) (seen, error) {
				return seen{n.Self(), c.Identity, c.Voucher}, nil
			}
			whoami.Handle(n.Mux, answer)
			stop.Handle(n.Mux, answer)
		}
		test(t, d)
	})
}

var (
	one   = []string{"r1"}
	three = []string{"r1", "r2", "r3"}
)

func wantError(t *testing.T, err error, kind rpc.Type, text string) {
	t.Helper()
	if !rpc.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %#v, want %s with %q", err, kind, text)
	}
}

func TestRelayedRequestKeepsItsSigner(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		operator := d.Client(d.Nodes[1], pki.Operator())
		for node, want := range map[string]string{"": "r2", "r1": "r1", "r2": "r2", "r3": "r3"} {
			for _, call := range []func(context.Context, *rpc.Client, none) (seen, error){whoami.Call, whoami.Call, stop.Call, stop.Call} {
				got, err := call(t.Context(), operator.On(node), none{})
				if err != nil || got.Node != want || got.Caller.Name != "operator" || !got.Caller.Has(pki.Approve) {
					t.Errorf("On(%q): %+v, %v", node, got, err)
				}
			}
		}
	})
}

func TestMembershipGrantsNothing(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		got := must.Get(whoami.Call(t.Context(), d.Nodes[1].Client("r3"), none{}))
		if got.Caller.Name != "r2" || got.Caller.Kind != pki.Node || got.Caller.MayRead() {
			t.Errorf("r3 saw %+v", got.Caller)
		}
		got = must.Get(whoami.Call(t.Context(), d.Nodes[1].Client("r3").As(d.Nodes[1].Keyring().Agent), none{}))
		if got.Caller.Name != "agent@r2" {
			t.Errorf("r3 saw %+v", got.Caller)
		}
	})
}

func TestUnknownNode(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		operator := d.Client(d.Nodes[0], pki.Operator())
		_, err := whoami.Call(t.Context(), operator.On("r9"), none{})
		wantError(t, err, rpc.InternalError, "cannot reach r9: no such node answers")
		if !rpc.Unanswered(err) {
			t.Error("not marked as unanswered")
		}
		_, err = whoami.Call(t.Context(), operator.On("../r9"), none{})
		wantError(t, err, rpc.InvalidRequest, "not a valid name")
	})
}

func TestNamesComeFromCertificates(t *testing.T) {
	inDomain(t, []string{"r1", "r2", "r3", "r4"}, func(t *testing.T, d *rpctest.Domain) {
		liar := d.Nodes[2]
		for _, name := range []string{"supervisor", "node/r1", "node/r9"} {
			must.Get(rendezvous.Advertise(liar.Engine, rendezvous.Own+name, liar.Network.Locator()))
		}
		if got := must.Get(d.Nodes[3].Supervisor(t.Context())); got != "r1" {
			t.Errorf("the supervisor is %s", got)
		}
		if got := must.Get(whoami.Call(t.Context(), liar.Client("r1"), none{})); got.Node != "r1" {
			t.Errorf("%s answered for r1", got.Node)
		}
		_, err := whoami.Call(t.Context(), d.Nodes[3].Client("r9"), none{})
		wantError(t, err, rpc.InternalError, "r3 answered in its place")
	})
}

func TestBrokenConnectionIsRedialled(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		for _, client := range []*rpc.Client{d.Nodes[0].Client("r3"), d.Client(d.Nodes[0], pki.Operator()).On("r3")} {
			must.Get(whoami.Call(t.Context(), client, none{}))
			d.Cut(d.Links[1])
			if _, err := whoami.Call(t.Context(), client, none{}); !rpc.Unanswered(err) {
				t.Errorf("across a cut: %v", err)
			}
			d.Links[1] = d.Link(d.Nodes[1].Network, d.Nodes[2].Network)
			must.Get(whoami.Call(t.Context(), client, none{}))

			d.Cut(d.Links[1])
			d.Links[1] = d.Link(d.Nodes[1].Network, d.Nodes[2].Network)
			time.Sleep(time.Second)
			must.Get(whoami.Call(t.Context(), client, none{}))
		}
	})
}

func TestNodesIncludeThoseAwayUntilRevoked(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r2 := d.Nodes[1]
		want := func(names ...string) {
			t.Helper()
			if got := must.Get(r2.Nodes(t.Context())); !slices.Equal(got, names) {
				t.Errorf("got %v, want %v", got, names)
			}
		}
		want("r1", "r2", "r3")
		d.Cut(d.Links[0])
		d.Cut(d.Links[1])
		want("r1", "r2", "r3")
		revoke(t, d, "r3", r2)
		want("r1", "r2")
	})
}

func TestRosterListsNodesNeverSeen(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		d.Cut(d.Links[1])
		d.Nodes[0].SetRoster(func() ([]pki.Member, error) { return d.Nodes[2].Members(), nil })
		start := time.Now()
		if got := must.Get(d.Nodes[1].Nodes(t.Context())); !slices.Equal(got, three) || time.Since(start) > 0 {
			t.Errorf("got %v after %v", got, time.Since(start))
		}
	})
}

func revoke(t *testing.T, d *rpctest.Domain, name string, at *rpctest.Node) {
	t.Helper()
	_, list, err := d.Authority.Revoke(name)
	if err != nil {
		t.Fatal(err)
	}
	must.Get(at.Keyring().Trust().SetRevocations(list))
}

func TestOneCallerCannotFillARoute(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		hanging := handleHang(d.Nodes[2].Mux)
		greedy := d.Client(d.Nodes[0], pki.Identity{Name: "bob", Kind: pki.Person, Roles: []pki.Role{pki.ReadOnly}}).On("r3")
		ctx, cancel := context.WithCancel(t.Context())
		for range 300 {
			go hang.Call(ctx, greedy, none{}) //nolint:errcheck // counted below
		}
		if synctest.Wait(); hanging.Load() != 256 {
			t.Errorf("%d calls were relayed", hanging.Load())
		}
		must.Get(whoami.Call(t.Context(), d.Client(d.Nodes[0], pki.Operator()).On("r3"), none{}))
		cancel()
		time.Sleep(time.Second)
		must.Get(whoami.Call(t.Context(), greedy, none{}))
	})
}
