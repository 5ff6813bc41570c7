package policy_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/policy"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// nobody is the peers of a node that calls none.
type nobody struct {
	icon.Peers
	keyring *pki.Keyring
}

func (n nobody) Keyring() *pki.Keyring { return n.keyring }

// No supervisor could take over from a store that holds a policy which it cannot read.
func TestALessonThatBreaksTheDocumentIsNotShared(t *testing.T) {
	db := must.Get(store.Open(filepath.Join(t.TempDir(), "db")))
	defer db.Close()
	log, state := must.Get(eventlog.Open(db, "r1")), must.Get(shared.OpenSQLite(db))
	defer log.Close()
	service := must.Get(policy.Open(context.Background(), policy.Config{
		DB: db, Log: log, Mux: rpc.NewMux(), Election: shared.Alone(state, slog.New(slog.DiscardHandler)),
		Peers: nobody{keyring: must.Get(must.Get(pki.NewAuthority("example.net")).IssueNode("r1", true))},
	}))
	tooLong := must.Get(policy.Advise("ramble", strings.Repeat("a", 2049)))
	if _, err := service.Learn(t.Context(), rpc.Caller{Identity: pki.Operator()}, "ramble", []policy.Lesson{tooLong}); !rpc.Is(err, rpc.UnprocessableContent) {
		t.Errorf("got %v, want the document refused", err)
	}
	if stored := must.Get(state.List(t.Context(), "")); len(stored) > 0 {
		t.Errorf("the shared state holds %.100s", stored[0].Value)
	}
}
