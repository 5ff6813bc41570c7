package store

import (
	"context"
	"fmt"
)

// Migrate brings the tables of one part of the node up to date. Each step is
// SQL that runs once in the life of the file, so released steps never change
// and new ones go at the end.
func (db *DB) Migrate(part string, steps ...string) error {
	return db.Write(context.Background(), func(tx *Tx) error {
		if _, err := tx.Exec(`CREATE TABLE IF NOT EXISTS schema (part TEXT PRIMARY KEY, steps INTEGER NOT NULL)`); err != nil {
			return err
		}
		var done int
		if err := tx.QueryRow(`SELECT coalesce(max(steps), 0) FROM schema WHERE part = ?`, part).Scan(&done); err != nil {
			return err
		}
		if done > len(steps) {
			return fmt.Errorf("a newer Tendril wrote the %s tables (version %d; this one knows %d): upgrade Tendril", part, done, len(steps))
		}
		if done == len(steps) {
			return nil
		}
		for i, step := range steps[done:] {
			if _, err := tx.Exec(step); err != nil {
				return fmt.Errorf("bring the %s tables to version %d: %w", part, done+i+1, err)
			}
		}
		_, err := tx.Exec(`REPLACE INTO schema VALUES (?, ?)`, part, len(steps))
		return err
	})
}
