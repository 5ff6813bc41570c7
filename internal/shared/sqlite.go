package shared

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"sync"

	"github.com/tendril/tendril/internal/store"
)

const schema = `
CREATE TABLE shared (
	revision INTEGER PRIMARY KEY AUTOINCREMENT,
	key      TEXT NOT NULL UNIQUE,
	value    BLOB NOT NULL
)`

// SQLite is the [Store] of a supervisor that is alone, in its own database.
type SQLite struct {
	db *store.DB

	mu      sync.Mutex
	written chan struct{} // closed and replaced by each commit
}

// OpenSQLite returns the store in a database.
func OpenSQLite(db *store.DB) (*SQLite, error) {
	return &SQLite{db: db, written: make(chan struct{})}, db.Migrate("shared", schema)
}

// Get implements [Store].
func (s *SQLite) Get(ctx context.Context, key string) (Entry, error) {
	e := Entry{Key: key}
	err := s.db.QueryRow(ctx, `SELECT value, revision FROM shared WHERE key = ?`, key).Scan(&e.Value, &e.Revision)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return e, err
}

// List implements [Store].
func (s *SQLite) List(ctx context.Context, prefix string) ([]Entry, error) {
	return s.list(ctx, prefix, 0)
}

func (s *SQLite) list(ctx context.Context, prefix string, after int64) ([]Entry, error) {
	const query = `SELECT key, value, revision FROM shared WHERE key >= ? AND key < ? AND revision > ? ORDER BY key`
	rows, err := s.db.Query(ctx, query, prefix, prefix+"\xff", after) // no UTF-8 text holds that byte
	if err != nil {
		return nil, err
	}
	return store.Collect(rows, func(row *sql.Rows) (e Entry, err error) {
		err = row.Scan(&e.Key, &e.Value, &e.Revision)
		return e, err
	})
}

// Commit implements [Store].
func (s *SQLite) Commit(ctx context.Context, unchanged Revisions, writes ...Write) error {
	return s.db.Write(ctx, func(tx *store.Tx) (err error) {
		for key, want := range unchanged {
			var revision int64
			if err := tx.QueryRow(`SELECT coalesce(max(revision), 0) FROM shared WHERE key = ?`, key).Scan(&revision); err != nil {
				return err
			}
			if revision != want {
				return ErrChanged
			}
		}
		for _, w := range writes {
			if len(w.Value) == 0 {
				_, err = tx.Exec(`DELETE FROM shared WHERE key = ?`, w.Key)
			} else {
				_, err = tx.Exec(`REPLACE INTO shared (key, value) VALUES (?, ?)`, w.Key, w.Value)
			}
			if err != nil {
				return err
			}
		}
		tx.OnCommit(s.signal)
		return nil
	})
}

func (s *SQLite) signal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.written)
	s.written = make(chan struct{})
}

// Watch implements [Store].
func (s *SQLite) Watch(ctx context.Context, prefix string) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for seen := int64(0); ; {
			s.mu.Lock()
			written := s.written
			s.mu.Unlock()
			entries, err := s.list(ctx, prefix, seen)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, e := range entries {
				if seen = max(seen, e.Revision); !yield(e, nil) {
					return
				}
			}
			select {
			case <-written:
			case <-ctx.Done():
				yield(Entry{}, ctx.Err())
				return
			}
		}
	}
}
