package linux

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
)

// The baseline is on disk. Memory holds only the drift: where it differs from
// the mirror. linux_moves remembers what each committed change displaced.
const schema = `
CREATE TABLE linux_baseline (key TEXT PRIMARY KEY, object BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE linux_history (seq INTEGER PRIMARY KEY, change BLOB NOT NULL);
CREATE TABLE linux_moves (seq INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, displaced BLOB);`

const (
	maxHistory = 256
	maxMoves   = 100_000
	// maxLogged bounds the events from one burst of changes, so that a routing
	// daemon cannot push everything else out of the node's log.
	maxLogged = 32
)

// The kinds of event that the tool records.
const (
	// eventChanged is a change that no task made. Its body is a [Change].
	eventChanged eventlog.Kind = "linux.changed"
	// eventBurst counts the changes of a burst that got no event of their own.
	eventBurst eventlog.Kind = "linux.burst"
	// eventAccepted is a [Change], or a companion's [Difference], that a person made part of the baseline.
	eventAccepted eventlog.Kind = "linux.accepted"
)

// load finds the drift from the stored baseline, or stores the first one. A
// router always has a loopback link, so a baseline is never empty.
func (t *Tool) load(ctx context.Context) error {
	was, is, err := t.readBaseline(ctx)
	if err != nil {
		return err
	}
	if len(was) == 0 {
		return t.db.Write(ctx, func(tx *store.Tx) error {
			for _, o := range slices.DeleteFunc(is, func(o Object) bool { return !configured(o) }) {
				if err := storeBaseline(tx, o.Key(), o); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := t.loadHistory(ctx); err != nil {
		return err
	}
	last := map[string]Change{}
	for _, c := range t.history {
		last[c.Key()] = c
	}
	for _, c := range compare(was, is) {
		// A change made while the node was away dates from now.
		c.Time = time.Now().UTC()
		if seen, ok := last[c.Key()]; ok && same(seen.After, c.After) {
			c.Time, c.ByTask = seen.Time, seen.ByTask
		}
		t.drift[c.Key()] = c
	}
	return nil
}

// readBaseline returns the objects of the baseline and those of the mirror. It
// leaves out of both the routes that plainly agree, which most of a large table do.
func (t *Tool) readBaseline(ctx context.Context) (was, is []Object, _ error) {
	rows, err := t.db.Query(ctx, `SELECT key, object FROM linux_baseline`)
	if err != nil {
		return nil, nil, err
	}
	defer rows.Close()
	rest := t.mirror.clone()
	for rows.Next() {
		var key string
		var data sql.RawBytes
		if err := rows.Scan(&key, &data); err != nil {
			return nil, nil, err
		}
		o, err := decodeObject(key, data)
		if err != nil {
			return nil, nil, err
		}
		if r, ok := o.(Route); ok && slices.EqualFunc([]Route{r}, rest.routes[r.Destination], Route.identical) {
			delete(rest.routes, r.Destination)
		} else {
			was = append(was, o)
		}
	}
	return was, rest.whole().Objects(), rows.Err()
}

func (t *Tool) loadHistory(ctx context.Context) error {
	rows, err := t.db.Query(ctx, `SELECT change FROM linux_history ORDER BY seq`)
	if err != nil {
		return err
	}
	t.history, err = store.Collect(rows, func(rows *sql.Rows) (Change, error) {
		var data []byte
		if err := rows.Scan(&data); err != nil {
			return Change{}, err
		}
		return decode[Change](data)
	})
	return err
}

func storeBaseline(tx *store.Tx, key string, o Object) error {
	data, err := encodeObject(o)
	switch {
	case err != nil:
	case o == nil:
		_, err = tx.Exec(`DELETE FROM linux_baseline WHERE key = ?`, key)
	default:
		_, err = tx.Exec(`INSERT OR REPLACE INTO linux_baseline VALUES (?, ?)`, key, []byte(data))
	}
	return err
}

// note takes in changes that the mirror has just seen.
func (t *Tool) note(changes []Change) {
	if len(changes) == 0 {
		return
	}
	now := time.Now().UTC()
	for _, c := range changes {
		c.Time, c.ByTask = now, t.acting
		if key := c.Key(); !same(c.Before, c.After) {
			drift := c
			if earlier, ok := t.drift[key]; ok {
				drift.Before = earlier.Before
			}
			t.setDrift(key, drift)
		}
		// Settings that come and go with their link are no news.
		if c.Kind() != KindSysctl || c.Before != nil && c.After != nil {
			t.missed += pick(len(t.unsaved) == maxHistory, 1, 0)
			t.history, t.unsaved = latest(append(t.history, c)), latest(append(t.unsaved, c))
		}
	}
	select {
	case t.unsavedSignal <- struct{}{}:
	default:
	}
}

func latest(changes []Change) []Change { return changes[max(len(changes)-maxHistory, 0):] }

func (t *Tool) setDrift(key string, c Change) {
	if t.drift[key] = c; same(c.Before, c.After) {
		delete(t.drift, key)
	}
}

// baseline returns the object that belongs under a key.
func (t *Tool) baseline(key string) Object {
	if c, drifted := t.drift[key]; drifted {
		return c.Before
	}
	return t.mirror.find(key)
}

// rebase stores o as the baseline's object for a key.
func (t *Tool) rebase(tx *store.Tx, key string, o Object) error {
	// The caller holds the lock until the write has returned.
	tx.OnCommit(func() {
		t.setDrift(key, Change{Time: cmp.Or(t.drift[key].Time, time.Now().UTC()), Before: o, After: t.mirror.find(key), ByTask: true})
	})
	return storeBaseline(tx, key, o)
}

// save stores the changes noted since the last time.
func (t *Tool) save(ctx context.Context) error {
	t.mu.Lock()
	changes, missed := t.unsaved, t.missed
	t.unsaved, t.missed = nil, 0
	t.mu.Unlock()
	if len(changes) == 0 {
		return nil
	}
	return t.db.Write(ctx, func(tx *store.Tx) error {
		for _, c := range changes {
			data, err := json.Marshal(c)
			if err != nil {
				return err
			}
			if _, err := tx.Exec(`INSERT INTO linux_history VALUES (NULL, ?)`, data); err != nil {
				return err
			}
		}
		if _, err := tx.Exec(`DELETE FROM linux_history WHERE seq <= last_insert_rowid() - ?`, maxHistory); err != nil {
			return err
		}
		// The gate logs its own changes.
		foreign := without(changes, func(c Change) bool { return c.ByTask || byDaemon(c) })
		return t.log(tx, eventlog.Event{Kind: eventChanged}, foreign, missed)
	})
}

func (t *Tool) log(tx *store.Tx, e eventlog.Event, changes []Change, missed int) error {
	for i, c := range changes {
		if i == maxLogged {
			return t.events.Append(tx, eventlog.Event{Kind: eventBurst, Actor: e.Actor}, struct {
				More int `json:"more"`
			}{len(changes) - i + missed})
		}
		e.Object = c.Key()
		if err := t.events.Append(tx, e, c); err != nil {
			return err
		}
	}
	return nil
}

// Commit moves the baseline with a committed diff.
func (t *Tool) Commit(ctx context.Context, d icon.Diff) error {
	return t.move(ctx, d, func(tx *store.Tx, id []byte, c Change) error {
		displaced, err := encodeObject(t.baseline(c.Key()))
		if err != nil {
			return err
		}
		// A call that is repeated after a crash must keep what the first displaced.
		const remember = `INSERT OR REPLACE INTO linux_moves SELECT NULL, ?1, ?2
			WHERE NOT (?3 AND EXISTS (SELECT 1 FROM linux_moves WHERE id = ?1))`
		if _, err := tx.Exec(remember, id, []byte(displaced), same(t.baseline(c.Key()), c.After)); err != nil {
			return err
		}
		if _, err := tx.Exec(`DELETE FROM linux_moves WHERE seq <= (SELECT max(seq) FROM linux_moves) - ?`, maxMoves); err != nil {
			return err
		}
		return t.rebase(tx, c.Key(), c.After)
	})
}

// Retract puts the baseline back to where it was before a diff was committed.
// That need not be where the router was: undoing a repair must not make the
// fault normal.
func (t *Tool) Retract(ctx context.Context, d icon.Diff) error {
	return t.move(ctx, d, func(tx *store.Tx, id []byte, c Change) error {
		var displaced []byte
		err := tx.QueryRow(`DELETE FROM linux_moves WHERE id = ? RETURNING displaced`, id).Scan(&displaced)
		if errors.Is(err, sql.ErrNoRows) {
			return nil // never committed, or retracted already
		} else if err != nil {
			return err
		}
		o, err := decodeObject(c.Key(), displaced)
		if err != nil {
			return err
		}
		return t.rebase(tx, c.Key(), o)
	})
}

// move calls each for every change of a diff, all in one transaction.
func (t *Tool) move(ctx context.Context, d icon.Diff, each func(tx *store.Tx, id []byte, c Change) error) error {
	changes, err := decodeDiff(d)
	if err != nil || len(changes) == 0 {
		return err
	}
	return t.synced(ctx, func() error {
		return t.db.Write(ctx, func(tx *store.Tx) error {
			for _, c := range changes {
				id := sha256.Sum256(fmt.Appendf(nil, "%s\n%v\n%v", c.Key(), c.Before, c.After))
				if err := each(tx, id[:], c); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// Drift returns each object that is not as in the baseline, oldest change first.
func (t *Tool) Drift(ctx context.Context) (drift []Change, err error) {
	err = t.synced(ctx, func() error {
		drift = t.drifted(nil)
		return nil
	}, KindSysctl, KindAddress, KindNeighbour)
	return drift, err
}

// drifted returns the drift, or the wanted part of it, oldest first.
func (t *Tool) drifted(wanted func(Change) bool) []Change {
	type entry struct {
		time time.Time
		kind int
		key  string
	}
	var entries []entry
	for key, c := range t.drift {
		if wanted == nil || wanted(c) {
			entries = append(entries, entry{c.Time, kindOrder(key), key})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.time.Compare(b.time), a.kind-b.kind, cmp.Compare(a.key, b.key)) })
	drift := make([]Change, len(entries))
	for i, e := range entries {
		drift[i] = t.drift[e.key]
	}
	return drift
}

// errNoDrift is returned by [Tool.Accept] for an object that is as in the baseline.
var errNoDrift = errors.New("does not differ from the baseline")

// Accept makes the present state of the objects with the given keys, or of all
// if none is given, their baseline. It logs that the person named asked for it.
func (t *Tool) Accept(ctx context.Context, person string, keys ...string) (accepted []Change, err error) {
	err = t.synced(ctx, func() error {
		if len(keys) == 0 {
			accepted = t.drifted(nil)
		}
		for _, key := range keys {
			c, ok := t.drift[key]
			if !ok {
				return fmt.Errorf("%q %w", key, errNoDrift)
			}
			accepted = append(accepted, c)
		}
		return t.db.Write(ctx, func(tx *store.Tx) error {
			for _, c := range accepted {
				if err := t.rebase(tx, c.Key(), c.After); err != nil {
					return err
				}
			}
			return t.log(tx, eventlog.Event{Kind: eventAccepted, Actor: person}, accepted, 0)
		})
	}, KindSysctl, KindAddress, KindNeighbour)
	if err != nil {
		return nil, err
	}
	return accepted, nil
}
