// Package store is a node's SQLite database. Concurrent writes share one
// commit, and each is on disk when it returns.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-multierror"
	_ "modernc.org/sqlite" // the driver
)

const readConnections = 4

// ErrClosed is returned by a write that comes after Close.
var ErrClosed = errors.New("the database is closed")

// DB is safe for concurrent use. Reads never wait for writes.
type DB struct {
	path    string
	readers *sql.DB
	reads   sync.Map // query text to *sql.Stmt

	turn   chan struct{} // held by the goroutine that commits
	writer *writer       // guarded by turn; nil once closed

	mu      sync.Mutex
	pending []*write
}

// Open opens or creates the database file at path, readable only by its owner.
func Open(path string) (*DB, error) {
	db, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func open(path string) (*DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite gives its journal files the mode of the database file.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err := errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	// A write-ahead log that a burst has stretched is cut back to this size.
	pragmas := []string{"journal_mode(WAL)", "synchronous(FULL)", "journal_size_limit(8388608)"}
	if info.Size() == 0 {
		// It lets retention shrink the file. Only a new one can take it, and asking again is a write.
		pragmas = append(pragmas, "auto_vacuum(INCREMENTAL)")
	}
	w, err := openWriter(source(path, pragmas...))
	if err != nil {
		return nil, err
	}
	readers, err := sql.Open("sqlite", source(path, "query_only(1)"))
	if err != nil {
		return nil, multierror.Append(err, w.close())
	}
	readers.SetMaxOpenConns(readConnections)
	readers.SetMaxIdleConns(readConnections)
	return &DB{path: path, readers: readers, writer: w, turn: make(chan struct{}, 1)}, nil
}

func source(path string, pragmas ...string) string {
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(5000)", "temp_store(MEMORY)")}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
}

// Close waits for the commit under way and closes the file.
func (db *DB) Close() error {
	db.turn <- struct{}{}
	defer func() { <-db.turn }()
	if db.writer == nil {
		return nil
	}
	err := multierror.Append(db.readers.Close(), db.writer.close())
	db.writer = nil
	return err.ErrorOrNil()
}

// Query reads committed data. Each distinct query text stays prepared, so
// values belong in args.
func (db *DB) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	stmt, err := db.prepared(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(ctx, args...)
}

// QueryRow is [DB.Query] for at most one row.
func (db *DB) QueryRow(ctx context.Context, query string, args ...any) Row {
	stmt, err := db.prepared(ctx, query)
	if err != nil {
		return Row{err: err}
	}
	// One row is read sooner than a watch for cancellation is set up.
	return Row{row: stmt.QueryRowContext(context.WithoutCancel(ctx), args...)}
}

func (db *DB) prepared(ctx context.Context, query string) (*sql.Stmt, error) {
	if stmt, ok := db.reads.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := db.readers.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if first, raced := db.reads.LoadOrStore(query, stmt); raced {
		return first.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

// Row is the result of QueryRow.
type Row struct {
	row *sql.Row
	err error
}

// Scan copies the row's columns, or returns [sql.ErrNoRows].
func (r Row) Scan(dest ...any) error {
	if r.err != nil {
		return r.err
	}
	return r.row.Scan(dest...)
}

// Collect turns each row of a query into a value and closes the rows.
func Collect[T any](rows *sql.Rows, scan func(*sql.Rows) (T, error)) ([]T, error) {
	defer rows.Close()
	var all []T
	for rows.Next() {
		v, err := scan(rows)
		if err != nil {
			return nil, err
		}
		all = append(all, v)
	}
	return all, rows.Err()
}
