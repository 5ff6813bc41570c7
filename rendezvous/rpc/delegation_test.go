package rpc_test

import (
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/rpctest"
	"github.com/tendril/tendril/rendezvous/rpc"
)

var ann = pki.Identity{Name: "ann", Kind: pki.Person, Roles: []pki.Role{pki.Approve}, Tenant: "acme"}

func forAnHour(operations ...string) rpc.Scope {
	return rpc.Scope{Operations: operations, Expires: time.Now().Add(time.Hour)}
}

func TestADelegatedRequestIsTheRequestersEverywhere(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r1, r2, r3 := d.Nodes[0], d.Nodes[1], d.Nodes[2]
		handleApprove(r3)
		delegation := must.Get(d.Client(r2, ann).Delegate(t.Context(), forAnHour(string(approve))))
		proof := must.Get(approve.Call(t.Context(), r2.Client("r3").Under(delegation), "plan-1"))

		time.Sleep(2 * time.Hour) // what was signed in time outlasts the delegation
		caller, digest, err := approve.Verify(r1, proof)
		if err != nil || digest != "plan-1" || caller.Name != "ann" || caller.Kind != pki.Person || caller.Tenant != "acme" || caller.Delegate != "r2" {
			t.Errorf("r1 read %+v, %q, %v", caller, digest, err)
		}
		revoke(t, d, "ann", r1)
		_, _, err = approve.Verify(r1, proof)
		wantError(t, err, rpc.Unauthorized, "revoked")
	})
}

func TestADelegationAllowsNoMoreThanItSays(t *testing.T) {
	inDomain(t, three, func(t *testing.T, d *rpctest.Domain) {
		r1, r2, ctx := d.Nodes[0], d.Nodes[1], t.Context()
		requester := d.Client(r2, ann)
		delegation := must.Get(requester.Delegate(ctx, forAnHour(string(whoami))))
		ask := func(c *rpc.Client, under rpc.Delegation) error {
			_, err := whoami.Call(ctx, c.Under(under), none{})
			return err
		}
		if err := ask(r2.Client("r3"), delegation); err != nil {
			t.Fatal(err)
		}

		_, err := stop.Call(ctx, r2.Client("r3").Under(delegation), none{})
		wantError(t, err, rpc.Forbidden, "ann did not delegate")
		wantError(t, ask(r1.Client("r3"), delegation), rpc.Unauthorized, "not to r1")
		wantError(t, ask(r2.Client("r3").As(r2.Keyring().Agent), delegation), rpc.Unauthorized, "not to agent@r2")

		handleApprove(r2)
		wantError(t, ask(r2.Client("r3"), rpc.Delegation(must.Get(approve.Call(ctx, requester, "x")))), rpc.Unauthorized, "not a delegation")
		fromNode := must.Get(r1.Client("r2").Delegate(ctx, forAnHour(string(whoami))))
		wantError(t, ask(r2.Client("r3"), fromNode), rpc.Unauthorized, "not a delegation")
		long := must.Get(requester.Delegate(ctx, rpc.Scope{Operations: []string{string(whoami)}, Expires: time.Now().Add(rpc.MaxDelegation + time.Second)}))
		wantError(t, ask(r2.Client("r3"), long), rpc.InvalidRequest, "at most")

		time.Sleep(time.Hour + time.Second)
		wantError(t, ask(r2.Client("r3"), delegation), rpc.Unauthorized, "is good from")
	})
}
