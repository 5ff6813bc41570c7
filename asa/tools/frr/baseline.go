package frr

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/tools/linux"
	"github.com/tendril/tendril/internal/store"
)

// frr_moves remembers the line that each committed change displaced.
const schema = `
CREATE TABLE frr_baseline (key TEXT NOT NULL UNIQUE, under TEXT NOT NULL, line TEXT NOT NULL);
CREATE TABLE frr_moves (change TEXT NOT NULL UNIQUE, displaced TEXT NOT NULL);`

const maxMoves = 100_000

// drift compares the configuration of the running daemons with the baseline.
// If there is none yet and they are configured to route, it becomes the baseline.
func (t *Tool) drift(ctx context.Context, now Config, up []Daemon) (drift []Change, stopped []Daemon, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	rows, err := t.db.Query(ctx, `SELECT under, line FROM frr_baseline ORDER BY rowid`)
	if err != nil {
		return nil, nil, err
	}
	baseline, err := store.Collect(rows, func(rows *sql.Rows) (s Statement, err error) {
		err = rows.Scan(&s.Under, &s.Line)
		return s, err
	})
	if err != nil {
		return nil, nil, err
	}
	if len(baseline) == 0 {
		if !slices.ContainsFunc(now, func(s Statement) bool { return s.Prefix().IsValid() || strings.HasPrefix(s.Line, "router ") }) {
			return nil, nil, nil
		}
		return nil, nil, t.rebase(ctx, Config{}.compare(now))
	}
	seen := map[Change]time.Time{}
	for _, c := range Config(baseline).compare(now) {
		if _, err := holders(c, up); err != nil {
			if wanted := daemonsOf(c.Before); len(wanted) == 1 && !slices.Contains(stopped, wanted[0]) {
				stopped = append(stopped, wanted[0])
			}
			continue
		}
		if seen[c] = t.seen[c]; seen[c].IsZero() {
			seen[c] = time.Now().UTC()
		}
		c.Time = seen[c]
		drift = append(drift, c)
	}
	if t.seen = seen; !slices.Contains(up, Zebra) {
		stopped = append(stopped, Zebra)
	}
	return drift, stopped, nil
}

func (t *Tool) rebase(ctx context.Context, changes []Change) error {
	return t.db.Write(ctx, func(tx *store.Tx) error {
		for _, c := range changes {
			if err := setBaseline(tx, c.Statement(), c.After.Line); err != nil {
				return err
			}
		}
		return nil
	})
}

// setBaseline stores the line that belongs under a statement's key, or that none does.
func setBaseline(tx *store.Tx, s Statement, line string) (err error) {
	if line == "" {
		_, err = tx.Exec(`DELETE FROM frr_baseline WHERE key = ?`, s.Key())
	} else {
		_, err = tx.Exec(`INSERT INTO frr_baseline VALUES (?1, ?2, ?3) ON CONFLICT (key) DO UPDATE SET line = ?3`, s.Key(), s.Under, line)
	}
	return err
}

// Commit moves the baseline with a committed diff.
func (t *Tool) Commit(ctx context.Context, d icon.Diff) error {
	return t.move(ctx, d, func(tx *store.Tx, c Change) error {
		// A call that is repeated after a crash must keep what the first displaced.
		const remember = `INSERT OR REPLACE INTO frr_moves SELECT ?1, was FROM (SELECT coalesce((SELECT line FROM frr_baseline WHERE key = ?2), '') AS was)
			WHERE was != ?3 OR NOT EXISTS (SELECT 1 FROM frr_moves WHERE change = ?1)`
		if _, err := tx.Exec(remember, c.String(), c.Statement().Key(), c.After.Line); err != nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM frr_moves WHERE rowid <= (SELECT max(rowid) FROM frr_moves) - ?`, maxMoves); err != nil {
			return err
		}
		return setBaseline(tx, c.Statement(), c.After.Line)
	})
}

// Retract puts the baseline back to where it was before a diff was committed,
// so that undoing a repair does not make the fault normal.
func (t *Tool) Retract(ctx context.Context, d icon.Diff) error {
	return t.move(ctx, d, func(tx *store.Tx, c Change) error {
		var displaced string
		err := tx.QueryRow(`DELETE FROM frr_moves WHERE change = ? RETURNING displaced`, c.String()).Scan(&displaced)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // never committed, or retracted already
		} else if err != nil {
			return err
		}
		return setBaseline(tx, c.Statement(), displaced)
	})
}

func (t *Tool) move(ctx context.Context, d icon.Diff, each func(*store.Tx, Change) error) error {
	changes, err := changesOf(d)
	if err != nil || len(changes) == 0 {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.db.Write(ctx, func(tx *store.Tx) error {
		for _, c := range changes {
			if err := each(tx, c); err != nil {
				return err
			}
		}
		return nil
	})
}

// Differences lists what is not as in the baseline, for `tendril drift`.
func (t *Tool) Differences(ctx context.Context) (list []linux.Difference, err error) {
	s, err := t.state(ctx)
	for _, c := range s.Drift {
		list = append(list, linux.Difference{Time: c.Time, Object: c.Statement().Key(), Baseline: c.Before.Line, Now: c.After.Line})
	}
	return list, err
}

// Accept makes the differences with the given keys part of the baseline.
func (t *Tool) Accept(ctx context.Context, keys ...string) error {
	s, err := t.state(ctx)
	if err != nil {
		return err
	}
	keys = slices.Sorted(slices.Values(keys))
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.rebase(ctx, slices.DeleteFunc(s.Drift, func(c Change) bool {
		_, named := slices.BinarySearch(keys, c.Statement().Key())
		return !named
	}))
}
