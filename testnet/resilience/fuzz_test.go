package resilience_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/tendril/tendril/internal/cborjson"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/rendezvous/rpc"
	"github.com/tendril/tendril/testnet"
	"github.com/tendril/tendril/testnet/topology"
)

// These operations reach nothing outside the lab, which a policy's webhook could.
var samples = []struct{ operation, input string }{
	{"ietf-nma-a2u:submit-intent", `{"intent": {"mode": "natural-language", "natural-language": {"text": "blackhole 192.0.2.0/24"}}}`},
	{"ietf-nma-a2u:resolve-confirmation", `{"confirmation-id": "confirmation-1-1", "action": "approve"}`},
	{"tendril-a2u:list-tasks", `{"limit": 2, "cursor": "1", "state": ["FAILED"]}`},
	{"tendril-icon:undo", `{"task-id": "task-1", "step-id": ["a"]}`},
	{"tendril-icon:correct", `{"all": true, "correction": {"constraint": "avoid r2"}}`},
	{"tendril-icon:lock", `{"scope": ["route"], "seconds": 1}`},
	{"tendril-icon:try-policy", `{"document": "{}"}`},
	{"tendril-audit:why", `{"thing": "route 192.0.2.0/24 on r1"}`},
	{"tendril-audit:trajectory", `{"task-id": "task-1"}`},
	{"tendril-audit:scan", `[0, 5]`},
	{"tendril-audit:fetch", `3`},
	{"tendril-gate:inspect", `{"Review": {}, "Steps": [{"id": "a", "node": "r1", "tool": "linux", "op": "add-route"}]}`},
	{"tendril-gate:prepare", `{"Review": {"step": [{"id": "a", "node": "r1"}]}, "Approvals": []}`},
	{"tendril-gate:apply", `{"Ticket": {"Digest": "a", "Token": 1}, "Step": "a"}`},
	{"tendril-gate:check", `{"Action": {"tool": "linux", "op": "ping"}}`},
	{"tendril-gate:reverse", `{"Order": {"command": "undo"}, "Stamps": [1]}`},
	{"tendril-gate:heartbeat", `{"Orders": ["a/b"]}`},
	{"tendril-gate:seat", `{"Run": "a", "Limits": [{"name": "global", "tasks": 1}]}`},
}

// FuzzOperations holds that no input makes a handler panic, even with a good signature.
func FuzzOperations(f *testing.F) {
	lab := must.Get(testnet.UpInMemory(f.Context(), must.Get(topology.Load("line:1")), testnet.MemoryOptions{}))
	defer lab.Close()
	state := stateOf(lab, "r1")
	person, node := lab.Node("r1").Client(must.Get(state.Operator())), lab.Node("r1").Client(must.Get(state.Keyring()).Node())
	defer person.Close()
	defer node.Close()
	call := func(ctx context.Context, as *rpc.Client, which int, input []byte) error {
		return second(rpc.Op[cbor.RawMessage, cbor.RawMessage](samples[which%len(samples)].operation).Call(ctx, as, input))
	}
	for i, sample := range samples {
		input := must.Get(cborjson.FromJSON([]byte(sample.input)))
		if err := rpc.AsError(call(f.Context(), person, i, input)); err != nil && err.Code == rpc.CodeUnknownOperation {
			f.Fatal(err)
		}
		f.Add(uint8(i), input)
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		for _, as := range []*rpc.Client{person, node} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			err := call(ctx, as, int(which), input)
			if cancel(); err != nil && (strings.Contains(err.Error(), "see that node's log") || strings.Contains(err.Error(), "panicked")) {
				t.Error(err)
			}
		}
	})
}
