package nma

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// The columns beside record repeat those parts of it that are searched.
const schema = `
CREATE TABLE tasks (
	n             INTEGER PRIMARY KEY,
	id            TEXT NOT NULL UNIQUE,
	intent        TEXT NOT NULL UNIQUE,
	tenant        TEXT NOT NULL,
	correlation   TEXT NOT NULL,
	state         TEXT NOT NULL,
	confirmations INTEGER NOT NULL,
	ended         INTEGER, -- Unix seconds
	record        BLOB NOT NULL
);
CREATE INDEX tasks_unfinished ON tasks (n) WHERE ended IS NULL;
CREATE INDEX tasks_confirmed ON tasks (n) WHERE confirmations > 0;
CREATE TABLE task_requests (
	task   TEXT NOT NULL,
	key    TEXT NOT NULL UNIQUE,
	digest BLOB NOT NULL,
	PRIMARY KEY (task, key)
) WITHOUT ROWID;`

// checkedBefore spares a record's raw parts the checks that they passed on the way in.
var checkedBefore = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// write stores a change with its events. It calls stored before any follower
// of the log hears of them, so that a change can be read once it is announced.
func (e *Engine) write(c *change, stored func()) error {
	encoded, err := json.Marshal(&c.record, checkedBefore)
	if err != nil {
		return fmt.Errorf("encode task %s: %w", c.Task.ID, err)
	}
	ended := sql.NullInt64{Int64: c.now.Unix(), Valid: c.Task.State.Final()}
	return e.cfg.DB.Write(context.Background(), func(tx *store.Tx) error {
		tx.OnCommit(stored)
		const upsert = `INSERT INTO tasks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
			SET state = excluded.state, confirmations = excluded.confirmations, ended = excluded.ended, record = excluded.record`
		if _, err := tx.Exec(upsert, c.Task.ID, c.Intent.ID, c.Task.TenantID, c.Task.CorrelationID,
			string(c.Task.State), len(c.Confirmations), ended, encoded); err != nil {
			return err
		}
		if c.request != nil {
			if _, err := tx.Exec(`REPLACE INTO task_requests VALUES (?, ?, ?)`, c.Task.ID, c.request.key, c.request.digest); err != nil {
				return err
			}
		}
		for _, entry := range c.entries {
			if err := e.cfg.Log.Append(tx, entry.Event, entry.body); err != nil {
				return err
			}
		}
		return nil
	})
}

func decodeRecord(encoded []byte) (*record, error) {
	r := new(record)
	if err := json.Unmarshal(encoded, r, checkedBefore); err != nil {
		return nil, fmt.Errorf("a stored task is damaged: %w", err)
	}
	return r, nil
}

// loadOne returns nil if the query finds nothing.
func (e *Engine) loadOne(ctx context.Context, query, id string) (*record, error) {
	var encoded []byte
	switch err := e.cfg.DB.QueryRow(ctx, query, id).Scan(&encoded); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return decodeRecord(encoded)
}

// loadTask never returns less than a list has shown, and lists read the disk.
func (e *Engine) loadTask(ctx context.Context, id string) (*record, error) {
	if t := e.unfinished(id); t != nil && !t.writing.Load() {
		return t.stored.Load().record, nil
	}
	return e.loadOne(ctx, `SELECT record FROM tasks WHERE id = ?`, id)
}

func (e *Engine) loadIntent(ctx context.Context, id string) (*record, error) {
	return e.loadOne(ctx, `SELECT record FROM tasks WHERE intent = ?`, id)
}

func (e *Engine) loadUnfinished() ([]*record, error) {
	rows, err := e.cfg.DB.Query(e.ctx, `SELECT record FROM tasks WHERE ended IS NULL`)
	if err != nil {
		return nil, err
	}
	return store.Collect(rows, func(row *sql.Rows) (*record, error) {
		var encoded []byte
		if err := row.Scan(&encoded); err != nil {
			return nil, err
		}
		return decodeRecord(encoded)
	})
}

// retain drops old finished tasks, at start, soon after one ends, and hourly.
func (e *Engine) retain(ctx context.Context) {
	for wait.For(ctx, time.Second) == nil {
		if err := e.sweep(ctx); err != nil && ctx.Err() == nil {
			e.cfg.Logger.Error("cannot drop old tasks", "error", err)
		}
		select {
		case <-e.finished:
		case <-time.After(time.Hour):
		case <-ctx.Done():
		}
	}
}

// sweep goes through the finished tasks from the oldest, in runs short enough
// not to hold up other writes, until it meets one that is to be kept.
func (e *Engine) sweep(ctx context.Context) error {
	const run = 128
	var finished int
	const count = `SELECT (SELECT count(*) FROM tasks) - (SELECT count(*) FROM tasks WHERE ended IS NULL)`
	if err := e.cfg.DB.QueryRow(ctx, count).Scan(&finished); err != nil {
		return err
	}
	cutoff := time.Now().Add(-e.cfg.KeepFor).Unix()
	for excess := finished - e.cfg.KeepTasks; ; excess -= run {
		const oldest = `SELECT id FROM (SELECT id, ended, row_number() OVER (ORDER BY n) AS place
			FROM (SELECT n, id, ended FROM tasks WHERE ended IS NOT NULL ORDER BY n LIMIT ?)) WHERE place <= ? OR ended < ?`
		rows, err := e.cfg.DB.Query(ctx, oldest, run, excess, cutoff)
		if err != nil {
			return err
		}
		ids, err := store.Collect(rows, func(row *sql.Rows) (id string, err error) {
			err = row.Scan(&id)
			return id, err
		})
		if err != nil || len(ids) == 0 {
			return err
		}
		if err := e.cfg.DB.Write(ctx, func(tx *store.Tx) error { return drop(tx, ids) }); err != nil {
			return err
		}
		e.dropShared(ctx, ids)
	}
}

func drop(tx *store.Tx, ids []string) error {
	list, err := json.Marshal(ids)
	if err != nil {
		return err
	}
	if _, err := tx.Exec(`DELETE FROM tasks WHERE id IN (SELECT value FROM json_each(?))`, string(list)); err != nil {
		return err
	}
	_, err = tx.Exec(`DELETE FROM task_requests WHERE task IN (SELECT value FROM json_each(?))`, string(list))
	return err
}
