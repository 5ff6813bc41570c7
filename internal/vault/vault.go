// Package vault keeps secrets out of everything that a node stores or shows,
// and still gets them to the device (ICON OBS-6).
//
// Where a secret enters, in an intent, a plan or a device's old state, it is
// swapped for a reference such as [REDACTED:mfrggzdfmztwq2lk]. Tasks, approvals,
// the journal and the log hold only that. The secret itself is stored apart,
// encrypted, and comes out again inside a tool behind [Vault.Guard].
//
// What counts as a secret is for package redact to say. A Vault is safe for
// concurrent use.
package vault

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"encoding/base32"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// KeyFile is the key's name in the state directory. It is made with the first secret.
	KeyFile = "secrets.key"
	// MaxSecrets is how many secrets a node keeps.
	MaxSecrets = 100_000
	// Retention is how long one is kept after its last use, which is longer than a plan can wait and be undone.
	Retention = 90 * 24 * time.Hour
)

const schema = `
CREATE TABLE secrets (reference TEXT PRIMARY KEY, sealed BLOB NOT NULL, used INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX secrets_by_use ON secrets (used);`

const keyBytes = 32

var references = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[REDACTED:[a-z2-7]{16}\]`) })

var errUnknown = errors.New("this node keeps no secret")

// A Dir is where the key lives. WriteFile is durable, and lets only the owner read.
type Dir interface {
	File(name string) string
	WriteFile(name string, data []byte) error
}

// A Vault is the secrets of one node.
type Vault struct {
	db     *store.DB
	peers  Peers
	naming []byte // so that a reference cannot be tested against a guess
	cipher cipher.AEAD

	mu      sync.Mutex
	saveKey func() error // nil once the key is on disk
}

// Open returns the vault in db.
func Open(db *store.DB, dir Dir) (*Vault, error) {
	if err := db.Migrate("secrets", schema); err != nil {
		return nil, err
	}
	v := &Vault{db: db}
	key, err := os.ReadFile(dir.File(KeyFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		key = make([]byte, keyBytes)
		_, _ = rand.Read(key) // never fails
		v.saveKey = func() error { return dir.WriteFile(KeyFile, key) }
	case err != nil:
		return nil, err
	case len(key) != keyBytes:
		return nil, fmt.Errorf("%s is damaged: restore it, or remove it and lose the undo of changes to secrets", dir.File(KeyFile))
	}
	keys, err := hkdf.Expand(sha256.New, key, "tendril secrets", 2*keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(keys[:keyBytes])
	if err != nil {
		return nil, err
	}
	v.naming = keys[keyBytes:]
	v.cipher, err = cipher.NewGCMWithRandomNonce(block)
	return v, err
}

// secrets holds secrets by reference.
type secrets map[string]string

// into returns a swap that notes each secret in found. Equal secrets get equal
// references, so that states can still be compared.
func (v *Vault) into(found secrets) func(string) string {
	return func(secret string) string {
		mac := hmac.New(sha256.New, v.naming)
		mac.Write([]byte(secret))
		reference := "[REDACTED:" + strings.ToLower(base32.StdEncoding.EncodeToString(mac.Sum(nil)[:10])) + "]"
		found[reference] = secret
		return reference
	}
}

// Text returns text with references for its secrets, once those are on disk.
func (v *Vault) Text(ctx context.Context, text string) (string, error) {
	found := secrets{}
	text = redact.Swap(text, v.into(found))
	return text, v.keep(ctx, found)
}

// JSON is [Vault.Text] for a JSON value. One with no secret comes back as it is.
func (v *Vault) JSON(ctx context.Context, value jsontext.Value) (jsontext.Value, error) {
	found := secrets{}
	swapped := redact.SwapJSON(value, v.into(found))
	if len(found) == 0 {
		return value, nil
	}
	return swapped, v.keep(ctx, found)
}

// Put stores something that is secret as a whole, and returns its reference.
func (v *Vault) Put(ctx context.Context, secret string) (reference string, err error) {
	found := secrets{}
	reference = v.into(found)(secret)
	return reference, v.keep(ctx, found)
}

// Get returns what a reference stands for.
func (v *Vault) Get(ctx context.Context, reference string) (string, error) {
	known := secrets{}
	err := v.lookUp(ctx, reference, known)
	return known[reference], err
}

// keep stores secrets, or notes that they are still in use.
func (v *Vault) keep(ctx context.Context, found secrets) error {
	if len(found) == 0 {
		return nil
	}
	if err := v.ensureKey(); err != nil {
		return err
	}
	now := time.Now()
	return v.db.Write(ctx, func(tx *store.Tx) error {
		for reference, secret := range found {
			const upsert = `INSERT INTO secrets VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET used = excluded.used`
			if _, err := tx.Exec(upsert, reference, v.cipher.Seal(nil, nil, []byte(secret), []byte(reference)), now.Unix()); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(`DELETE FROM secrets WHERE used < ?`, now.Add(-Retention).Unix()); err != nil {
			return err
		}
		var count int
		if err := tx.QueryRow(`SELECT count(*) FROM secrets`).Scan(&count); err != nil || count <= MaxSecrets {
			return err
		}
		return rpc.Errorf(rpc.Conflict, "this would make the node keep more than %d secrets, which is its limit", MaxSecrets)
	})
}

func (v *Vault) ensureKey() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.saveKey != nil {
		if err := v.saveKey(); err != nil {
			return fmt.Errorf("store the key for secrets: %w", err)
		}
		v.saveKey = nil
	}
	return nil
}

// lookUp adds to known the secrets that text refers to.
func (v *Vault) lookUp(ctx context.Context, text string, known secrets) error {
	idle := secrets{}
	for _, reference := range references().FindAllString(text, -1) {
		if _, ok := known[reference]; ok {
			continue
		}
		var sealed []byte
		var used int64
		err := v.db.QueryRow(ctx, `SELECT sealed, used FROM secrets WHERE reference = ?`, reference).Scan(&sealed, &used)
		if errors.Is(err, sql.ErrNoRows) {
			return fmt.Errorf("%w for %s: give the secret again", errUnknown, reference)
		} else if err != nil {
			return err
		}
		secret, err := v.cipher.Open(nil, nil, sealed, []byte(reference))
		if err != nil {
			return fmt.Errorf("%s does not open the secret for %s: restore that file", KeyFile, reference)
		}
		if known[reference] = string(secret); time.Since(time.Unix(used, 0)) > 24*time.Hour {
			idle[reference] = string(secret)
		}
	}
	_ = v.keep(ctx, idle) // a full disk must not bar an undo
	return nil
}
