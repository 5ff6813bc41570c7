package resilience_test

import (
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/statedir"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

// eventually waits for ten minutes of a bubble's time.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Second) {
		if time.Since(start) > 10*time.Minute {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func up(t *testing.T, shape string, opts testnet.MemoryOptions) *testnet.Memory {
	t.Helper()
	lab, err := testnet.UpInMemory(t.Context(), must.Get(topology.Load(shape)), opts)
	check(t, err)
	t.Cleanup(func() { check(t, lab.Close()) })
	return lab
}

func connect(t *testing.T, lab *testnet.Memory, node string, as pki.Credential) *rpc.Client {
	client := lab.Node(node).Client(as)
	t.Cleanup(func() { client.Close() })
	return client
}

func stateOf(lab *testnet.Memory, node string) *statedir.Dir {
	return must.Get(statedir.Open(lab.StateDir(node)))
}

func issue(lab *testnet.Memory, name string, kind pki.Kind, roles ...pki.Role) pki.Credential {
	return must.Get(must.Get(stateOf(lab, "r1").Authority()).Issue(pki.Identity{Name: name, Kind: kind, Roles: roles}))
}
