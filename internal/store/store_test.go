package store_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tendril/tendril/internal/store"
)

const numbers = `CREATE TABLE numbers (n INTEGER); CREATE INDEX by_n ON numbers (n)`

func open(t *testing.T, path string) *store.DB {
	t.Helper()
	db, err := store.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	return db
}

func TestFailedWriteSparesItsNeighbours(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd name?#%20.db")
	db := open(t, path)
	if err := db.Migrate("test", numbers); err != nil {
		t.Fatal(err)
	}
	errOdd := errors.New("odd")
	var committed atomic.Int32
	var writers sync.WaitGroup
	for n := range 200 {
		writers.Go(func() {
			err := db.Write(t.Context(), func(tx *store.Tx) error {
				tx.OnCommit(func() { committed.Add(1) })
				if _, err := tx.Exec(`INSERT INTO numbers VALUES (?)`, n); err != nil || n%2 == 0 {
					return err
				}
				return errOdd
			})
			if n%2 == 0 && err != nil || n%2 == 1 && !errors.Is(err, errOdd) {
				t.Errorf("write %d: %v", n, err)
			}
		})
	}
	writers.Wait()
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	if err := db.Write(t.Context(), func(*store.Tx) error { return nil }); !errors.Is(err, store.ErrClosed) {
		t.Errorf("write after Close: %v", err)
	}

	var rows, odd int
	if err := open(t, path).QueryRow(t.Context(), `SELECT count(*), sum(n % 2) FROM numbers`).Scan(&rows, &odd); err != nil {
		t.Fatal(err)
	}
	if rows != 100 || odd != 0 || committed.Load() != 100 {
		t.Errorf("%d rows, %d odd, %d commit calls; want 100, 0, 100", rows, odd, committed.Load())
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 || info.Size() == 0 {
		t.Errorf("database file: %v, %v", info, err)
	}
}

func TestMigrateRunsEachStepOnceAndRefusesNewerTables(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"))
	const insert = `INSERT INTO numbers VALUES (1)`
	for _, steps := range [][]string{{numbers}, {numbers, insert}, {numbers, insert}} {
		if err := db.Migrate("test", steps...); err != nil {
			t.Fatal(err)
		}
	}
	var rows int
	if err := db.QueryRow(t.Context(), `SELECT count(*) FROM numbers`).Scan(&rows); err != nil || rows != 1 {
		t.Errorf("%d rows, %v; want 1", rows, err)
	}
	if err := db.Migrate("test", numbers); err == nil || !strings.Contains(err.Error(), "newer Tendril") {
		t.Errorf("older program on newer tables: %v", err)
	}
}

func TestPanicInAWriteLeavesTheDatabaseWritable(t *testing.T) {
	db := open(t, filepath.Join(t.TempDir(), "db"))
	if err := db.Write(t.Context(), func(*store.Tx) error { panic("bug") }); err == nil || !strings.Contains(err.Error(), "bug") {
		t.Errorf("the write returned %v", err)
	}
	if err := db.Migrate("test", numbers); err != nil {
		t.Error(err)
	}
}
