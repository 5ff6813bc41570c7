// Package shared is the state that a domain's supervisors have in common, and
// the election of the one that leads them (ICON CTL-15).
//
// A [Store] is a small map of keys that all of them see alike. A supervisor that
// is alone keeps it in [SQLite], and several keep it in etcd. An [Election] on
// top of it gives one supervisor a [Term], whose writes fail once a later term
// has begun. Clocks decide only when that happens, never whether it is safe.
package shared

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/go-json-experiment/json"
)

// After either of these errors, nothing of a commit was stored. After any
// other, it may have been.
var (
	ErrChanged  = errors.New("another supervisor wrote first")
	ErrTooLarge = errors.New("too large for the supervisors' shared state")
)

// MaxWrites is how many writes one commit may hold.
const MaxWrites = 100

// A Store is linearizable, and safe for concurrent use.
type Store interface {
	// Get returns an entry of revision zero if there is none.
	Get(ctx context.Context, key string) (Entry, error)
	// List returns the entries under a prefix as of one moment, in order of key.
	List(ctx context.Context, prefix string) ([]Entry, error)
	// Commit makes all the writes, durably, if every key in unchanged still has
	// that revision. Otherwise it makes none and returns [ErrChanged].
	Commit(ctx context.Context, unchanged Revisions, writes ...Write) error
	// Watch yields the entries under a prefix, and then each as it is written.
	// It may skip a value that has been replaced, and says nothing of deletions.
	// It ends with an error, which may be that of ctx.
	Watch(ctx context.Context, prefix string) iter.Seq2[Entry, error]
}

// An Entry is a key with its value. Its revision rises with each write.
type Entry struct {
	Key      string
	Value    []byte
	Revision int64
}

// Revisions are those of some keys. Zero stands for a key that is absent.
type Revisions map[string]int64

// A Write sets a key, or deletes it if Value is empty.
type Write struct {
	Key   string
	Value []byte
}

// Read decodes a key's JSON. An absent key gives the zero value and revision.
func Read[T any](ctx context.Context, s Store, key string) (value T, revision int64, err error) {
	e, err := s.Get(ctx, key)
	if err != nil || e.Revision == 0 {
		return value, 0, err
	}
	if err := json.Unmarshal(e.Value, &value); err != nil {
		return value, 0, fmt.Errorf("the shared key %s is damaged: %w", key, err)
	}
	return value, e.Revision, nil
}

// Update stores what change makes of a key's JSON, unless it fails. It starts
// again if someone else writes meanwhile, so any supervisor may call it.
func Update[T any](ctx context.Context, s Store, key string, change func(*T) error) error {
	for {
		value, revision, err := Read[T](ctx, s, key)
		if err != nil {
			return err
		}
		if err := change(&value); err != nil {
			return err
		}
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if err := s.Commit(ctx, Revisions{key: revision}, Write{key, text}); !errors.Is(err, ErrChanged) {
			return err
		}
	}
}
