package vault_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/vault"
)

type dir string

func (d dir) File(name string) string { return filepath.Join(string(d), name) }

func (d dir) WriteFile(name string, data []byte) error {
	return os.WriteFile(d.File(name), data, 0o600)
}

func Example() {
	state := dir(must.Get(os.MkdirTemp("", "vault")))
	defer os.RemoveAll(string(state))
	db := must.Get(store.Open(state.File("db")))
	defer db.Close()
	v, ctx := must.Get(vault.Open(db, state)), context.Background()

	stored := must.Get(v.Text(ctx, "neighbor 10.0.12.2 password madeUp-1"))
	kept, reference, _ := strings.Cut(stored, "password ")
	fmt.Println(kept + reference[:len("[REDACTED:")])
	fmt.Println(redact.Text(stored) == stored)
	fmt.Println(must.Get(v.Get(ctx, reference)))
	// Output:
	// neighbor 10.0.12.2 [REDACTED:
	// true
	// madeUp-1
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestOnlyItsOwnKeyOpensASecret(t *testing.T) {
	state := dir(t.TempDir())
	db := must.Get(store.Open(state.File("db")))
	defer db.Close()
	reference := must.Get(must.Get(vault.Open(db, state)).Put(t.Context(), "madeUp-2"))
	if got := must.Get(must.Get(vault.Open(db, state)).Get(t.Context(), reference)); got != "madeUp-2" {
		t.Errorf("after a restart it is %q", got)
	}
	other := must.Get(vault.Open(db, dir(t.TempDir())))
	_, err := other.Get(t.Context(), reference)
	wantError(t, err, "secrets.key does not open")
	if must.Get(other.Put(t.Context(), "madeUp-2")) == reference {
		t.Error("a reference can be guessed without the key")
	}
	if err := state.WriteFile(vault.KeyFile, []byte("short")); err != nil {
		t.Fatal(err)
	}
	_, err = vault.Open(db, state)
	wantError(t, err, "is damaged")
}

func TestASecretLastsWhileItIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := dir(t.TempDir())
		db := must.Get(store.Open(state.File("db")))
		defer db.Close()
		v := must.Get(vault.Open(db, state))
		used, idle := must.Get(v.Put(t.Context(), "used")), must.Get(v.Put(t.Context(), "idle"))
		for range 3 {
			time.Sleep(vault.Retention / 2)
			must.Get(v.Get(t.Context(), used))
		}
		_, err := v.Get(t.Context(), idle)
		wantError(t, err, "keeps no secret")
	})
}

func TestANodeKeepsOnlySoManySecrets(t *testing.T) {
	state := dir(t.TempDir())
	db := must.Get(store.Open(state.File("db")))
	defer db.Close()
	v := must.Get(vault.Open(db, state))
	must.Do(db.Write(t.Context(), func(tx *store.Tx) error {
		_, err := tx.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) INSERT INTO secrets SELECT i, x'00', unixepoch() FROM n`, vault.MaxSecrets-1)
		return err
	}))
	must.Get(v.Put(t.Context(), "madeUp-last"))
	_, err := v.Put(t.Context(), "madeUp-too-many")
	wantError(t, err, "100000 secrets")
	must.Get(v.Put(t.Context(), "madeUp-last"))
}
