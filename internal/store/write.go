package store

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/hashicorp/go-multierror"
)

// write is one caller's share of a commit.
type write struct {
	fn   func(*Tx) error
	tx   Tx
	err  error
	done chan struct{}
}

// run turns a panic into the write's own failure. The goroutine commits for
// others too, and a server that recovered it would leave them waiting for ever.
func (w *write) run() (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a write panicked: %v", p)
		}
	}()
	return w.fn(&w.tx)
}

// Write runs fn in a transaction and returns once that is on disk. If fn
// fails, none of its statements count. Other writes wait while fn runs, so it
// must not block or call Write. A write that has begun ignores ctx, because
// its caller must learn whether it was stored.
func (db *DB) Write(ctx context.Context, fn func(*Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{fn: fn, done: make(chan struct{})}
	db.mu.Lock()
	db.pending = append(db.pending, w)
	db.mu.Unlock()

	// Whoever gets the turn commits for all who queued meanwhile.
	select {
	case <-w.done:
	case db.turn <- struct{}{}:
		db.commitPending()
		<-db.turn
	}
	return w.err
}

func (db *DB) commitPending() {
	db.mu.Lock()
	batch := db.pending
	db.pending = nil
	db.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	err := ErrClosed
	if db.writer != nil {
		err = db.writer.commit(batch)
	}
	for _, w := range batch {
		if err != nil {
			w.err = fmt.Errorf("write to the database: %w", err)
		}
		then := w.tx.onCommit
		if w.err != nil {
			then = w.tx.onFailure
		}
		for _, fn := range then {
			fn()
		}
		close(w.done)
	}
}

// writer is the one connection that writes.
type writer struct {
	pool       *sql.DB
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

func openWriter(source string) (*writer, error) {
	pool, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	conn, err := pool.Conn(context.Background())
	if err != nil {
		_ = pool.Close() // it holds no connection
		return nil, err
	}
	return &writer{pool: pool, conn: conn, statements: map[string]*sql.Stmt{}}, nil
}

func (w *writer) close() error {
	var errs *multierror.Error
	for _, stmt := range w.statements {
		errs = multierror.Append(errs, stmt.Close())
	}
	return multierror.Append(errs, w.conn.Close(), w.pool.Close()).ErrorOrNil()
}

// commit runs the batch. A write's own failure goes to that write; the error
// returned is the failure of them all.
func (w *writer) commit(batch []*write) (err error) {
	if _, err := w.exec("BEGIN IMMEDIATE"); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_, _ = w.exec("ROLLBACK") // fails when SQLite has rolled back by itself
		}
	}()
	for _, one := range batch {
		if _, err := w.exec("SAVEPOINT one"); err != nil {
			return err
		}
		one.tx.writer = w
		if one.err = one.run(); one.err != nil {
			if _, err := w.exec("ROLLBACK TO one"); err != nil {
				return one.err // such as a full disk, which ends the whole transaction
			}
		}
		if _, err := w.exec("RELEASE one"); err != nil {
			return err
		}
	}
	_, err = w.exec("COMMIT")
	return err
}

func (w *writer) exec(query string, args ...any) (sql.Result, error) {
	stmt, err := w.prepared(query)
	if err != nil {
		return nil, err
	}
	return stmt.Exec(args...)
}

func (w *writer) prepared(query string) (*sql.Stmt, error) {
	if stmt, ok := w.statements[query]; ok {
		return stmt, nil
	}
	stmt, err := w.conn.PrepareContext(context.Background(), query)
	if err == nil {
		w.statements[query] = stmt
	}
	return stmt, err
}

// Tx is valid only inside the function given to [DB.Write]. Its reads see its
// own writes.
type Tx struct {
	writer              *writer
	onCommit, onFailure []func()
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) (sql.Result, error) {
	return tx.writer.exec(query, args...)
}

// Query returns rows, which the caller closes before the next statement.
func (tx *Tx) Query(query string, args ...any) (*sql.Rows, error) {
	stmt, err := tx.writer.prepared(query)
	if err != nil {
		return nil, err
	}
	return stmt.Query(args...)
}

// QueryRow returns at most one row.
func (tx *Tx) QueryRow(query string, args ...any) Row {
	stmt, err := tx.writer.prepared(query)
	if err != nil {
		return Row{err: err}
	}
	return Row{row: stmt.QueryRow(args...)}
}

// OnCommit arranges for fn to run once the write is on disk. Such functions
// run one at a time, in the order of their writes, and must not block.
func (tx *Tx) OnCommit(fn func()) {
	tx.onCommit = append(tx.onCommit, fn)
}

// OnFailure is like [Tx.OnCommit], for when the write is not stored.
func (tx *Tx) OnFailure(fn func()) {
	tx.onFailure = append(tx.onFailure, fn)
}
