package icon

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
)

// retention is how long a plan can be undone after it has ended. A plan is
// kept longer while an object that it set is still intended.
const retention = 30 * 24 * time.Hour

const schema = `
-- Plans that this gate has let start.
CREATE TABLE icon_plans (
	digest  TEXT PRIMARY KEY,
	task    TEXT NOT NULL,
	body    BLOB NOT NULL,
	started INTEGER NOT NULL,
	ended   INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX icon_plans_by_task ON icon_plans (task);
CREATE INDEX icon_plans_by_end ON icon_plans (ended);

-- Their steps on this node, each with the diff that undoes it.
CREATE TABLE icon_steps (
	stamp     INTEGER PRIMARY KEY,
	digest    TEXT NOT NULL,
	step      TEXT NOT NULL,
	state     TEXT NOT NULL,
	committed INTEGER NOT NULL DEFAULT 0,
	reversing INTEGER NOT NULL DEFAULT 0,
	deadline  INTEGER NOT NULL,
	diff      BLOB NOT NULL,
	UNIQUE (digest, step)
);
CREATE INDEX icon_steps_unsettled ON icon_steps (stamp) WHERE reversing OR state IN ('intended', 'leased');

-- The changes that have not been undone. An object's newest is its owner.
CREATE TABLE icon_objects (
	object   TEXT NOT NULL,
	stamp    INTEGER NOT NULL,
	after    TEXT,
	intended INTEGER NOT NULL,
	PRIMARY KEY (object, stamp)
) WITHOUT ROWID;
CREATE INDEX icon_objects_by_stamp ON icon_objects (stamp);

-- The nodes where a task, or work that it delegated, may have acted. Origin marks
-- the one that runs the task itself.
CREATE TABLE icon_involved (
	task TEXT NOT NULL, node TEXT NOT NULL, origin INTEGER NOT NULL, tenant TEXT NOT NULL, time INTEGER NOT NULL,
	PRIMARY KEY (task, node)
) WITHOUT ROWID;

-- Plans that this node coordinates.
CREATE TABLE icon_runs (digest TEXT PRIMARY KEY, body BLOB NOT NULL, time INTEGER NOT NULL);
CREATE TABLE icon_signoffs (task TEXT NOT NULL, duty TEXT NOT NULL, proof BLOB NOT NULL, time INTEGER NOT NULL, PRIMARY KEY (task, duty));

CREATE TABLE icon_orders (key TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE icon_locks (body BLOB NOT NULL);
CREATE TABLE icon_contact (lost INTEGER NOT NULL);
INSERT INTO icon_contact VALUES (0);`

const schemaOutbox = `
-- Orders that this node holds for one that was away.
CREATE TABLE icon_outbox (
	node TEXT NOT NULL, key TEXT NOT NULL, body BLOB NOT NULL, time INTEGER NOT NULL,
	PRIMARY KEY (node, key)
) WITHOUT ROWID;

-- The task that each requester's signed request was shown for.
CREATE TABLE icon_requests (request TEXT PRIMARY KEY, root TEXT NOT NULL, time INTEGER NOT NULL) WITHOUT ROWID;

CREATE TABLE icon_fail_safe (began INTEGER NOT NULL);
INSERT INTO icon_fail_safe VALUES (0);`

// A stamp names a step on its node and orders steps across nodes. It is the
// time in nanoseconds, raised above the node's last stamp and that of the plan's
// step before, so undoing by falling stamps is safe whatever the clocks say.
type stamp int64

type entryState string

const (
	intended  entryState = "intended" // the inverse is on disk; the device may or may not have changed
	leased    entryState = "leased"   // applied, and reverted at its deadline unless committed
	committed entryState = "committed"
	reverted  entryState = "reverted" // taken back by its lease, or with its failed plan
	undone    entryState = "undone"   // taken back by an order
)

// An entry is one step in the journal.
type entry struct {
	stamp     stamp
	plan      *planRecord
	step      string
	state     entryState
	committed bool // it once was, whatever it is now
	reversing bool // its reversal was begun and not finished
	deadline  time.Time
	diff      Diff
}

func (e entry) event(kind eventlog.Kind) eventlog.Event {
	return event(kind, e.plan.Review.Task, e.step)
}

// A planRecord is what the gate must remember of a plan for longer than it runs.
type planRecord struct {
	Review    Review         `json:"review"` // without steps
	Approvers []pki.Identity `json:"approver,omitempty"`
	// Source is the highest who asked for the plan or approved it.
	Source  string    `json:"source"`
	Rank    rank      `json:"rank"`
	Started time.Time `json:"started"`
	ended   time.Time
}

// journal is the gate's tables.
type journal struct {
	db  *store.DB
	log *eventlog.Log
}

func selectAll[T any](ctx context.Context, db *store.DB, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.Query(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	return store.Collect(rows, scan)
}

func scanValue[T any](row *sql.Rows) (v T, err error) {
	err = row.Scan(&v)
	return v, err
}

func scanJSON[T any](row *sql.Rows) (v T, err error) {
	body, err := scanValue[[]byte](row)
	if err == nil {
		err = json.Unmarshal(body, &v)
	}
	return v, err
}

// execJSON runs a statement whose first parameter is body, as JSON.
func execJSON(tx *store.Tx, query string, body any, args ...any) error {
	text, err := json.Marshal(body)
	if err == nil {
		_, err = tx.Exec(query, append([]any{text}, args...)...)
	}
	return err
}

func fromNanoseconds(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, n).UTC()
}

func (j journal) plans(ctx context.Context, where string, args ...any) ([]*planRecord, error) {
	return selectAll(ctx, j.db, func(row *sql.Rows) (*planRecord, error) {
		var (
			p     planRecord
			body  []byte
			ended int64
		)
		if err := row.Scan(&body, &ended); err != nil {
			return nil, err
		}
		p.ended = fromNanoseconds(ended)
		return &p, json.Unmarshal(body, &p)
	}, `SELECT body, ended FROM icon_plans WHERE `+where, args...)
}

// plan returns nil if the gate never let the plan start.
func (j journal) plan(ctx context.Context, digest string) (*planRecord, error) {
	plans, err := j.plans(ctx, `digest = ?`, digest)
	if len(plans) == 0 {
		return nil, err
	}
	return plans[0], err
}

// entries returns steps, newest first.
func (j journal) entries(ctx context.Context, where string, args ...any) ([]entry, error) {
	plans := map[string]*planRecord{}
	return selectAll(ctx, j.db, func(row *sql.Rows) (e entry, err error) {
		var (
			digest          string
			deadline, ended int64
			diff, plan      []byte
		)
		if err := row.Scan(&e.stamp, &digest, &e.step, &e.state, &e.committed, &e.reversing, &deadline, &diff, &plan, &ended); err != nil {
			return e, err
		}
		if plans[digest] == nil {
			plans[digest] = &planRecord{ended: fromNanoseconds(ended)}
			err = json.Unmarshal(plan, plans[digest])
		}
		e.plan, e.deadline = plans[digest], fromNanoseconds(deadline)
		return e, errors.Join(err, json.Unmarshal(diff, &e.diff))
	}, `SELECT stamp, digest, step, state, committed, reversing, deadline, diff, body, ended
		FROM icon_steps JOIN icon_plans USING (digest) WHERE `+where+` ORDER BY stamp DESC`, args...)
}

// entry returns nil if the step was never begun.
func (j journal) entry(ctx context.Context, digest, step string) (*entry, error) {
	entries, err := j.entries(ctx, `digest = ? AND step = ?`, digest, step)
	if len(entries) == 0 {
		return nil, err
	}
	return &entries[0], err
}

func (j journal) entriesAt(ctx context.Context, stamps []stamp) ([]entry, error) {
	list, err := json.Marshal(stamps)
	if err != nil {
		return nil, err
	}
	return j.entries(ctx, `stamp IN (SELECT value FROM json_each(?))`, string(list))
}

func (j journal) add(ctx context.Context, e entry) error {
	return j.db.Write(ctx, func(tx *store.Tx) error {
		for _, c := range e.diff.Changes {
			// An uncommitted change that this step does not find in place never took, or was
			// taken back unseen. Its claim would bar the undo of the changes before it.
			const void = `DELETE FROM icon_objects AS o WHERE object = ? AND after IS NOT ? AND ` + newest + `
				AND NOT (SELECT committed FROM icon_steps WHERE stamp = o.stamp)`
			if _, err := tx.Exec(void, c.Object, c.Before.text()); err != nil {
				return err
			}
			if _, err := tx.Exec(`REPLACE INTO icon_objects VALUES (?, ?, ?, ?)`, c.Object, e.stamp, c.After.text(), c.After != nil); err != nil {
				return err
			}
		}
		return execJSON(tx, `INSERT INTO icon_steps (diff, stamp, digest, step, state, deadline) VALUES (?, ?, ?, ?, ?, ?)`,
			e.diff, e.stamp, e.plan.Review.Digest, e.step, e.state, e.deadline.UnixNano())
	})
}

// text is a state as a column, which is null for an absent object.
func (s *State) text() *string {
	if s == nil {
		return nil
	}
	return &s.Text
}

// drop forgets a step that never reached the device.
func (j journal) drop(ctx context.Context, e entry) error {
	return j.db.Write(ctx, func(tx *store.Tx) error {
		_, objects := tx.Exec(`DELETE FROM icon_objects WHERE stamp = ?`, e.stamp)
		_, step := tx.Exec(`DELETE FROM icon_steps WHERE stamp = ?`, e.stamp)
		return errors.Join(objects, step)
	})
}

func (journal) update(tx *store.Tx, e entry) error {
	_, err := tx.Exec(`UPDATE icon_steps SET state = ?, committed = ?, reversing = ? WHERE stamp = ?`, e.state, e.committed, e.reversing, e.stamp)
	return err
}

func (journal) endPlan(tx *store.Tx, digest string) error {
	_, err := tx.Exec(`UPDATE icon_plans SET ended = ? WHERE digest = ? AND ended = 0`, time.Now().UnixNano(), digest)
	return err
}

// An owner is the step that last changed an object.
type owner struct {
	stamp stamp
	plan  planRecord
	after *State
}

// owner returns nil if no change to the object stands.
func (j journal) owner(ctx context.Context, object string) (*owner, error) {
	var (
		o     owner
		after *string
		plan  []byte
	)
	err := j.db.QueryRow(ctx, `SELECT stamp, after, body FROM icon_objects JOIN icon_steps USING (stamp) JOIN icon_plans USING (digest)
		WHERE object = ? ORDER BY stamp DESC LIMIT 1`, object).Scan(&o.stamp, &after, &plan)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if after != nil {
		o.after = &State{Text: *after}
	}
	return &o, json.Unmarshal(plan, &o.plan)
}

// owners returns the objects whose change by one step has not been undone, each
// with the stamp of the newest such change by any step.
func (j journal) owners(ctx context.Context, s stamp) (map[string]stamp, error) {
	owners := map[string]stamp{}
	_, err := selectAll(ctx, j.db, func(row *sql.Rows) (object string, err error) {
		var latest stamp
		err = row.Scan(&object, &latest)
		owners[object] = latest
		return object, err
	}, `SELECT object, (SELECT max(stamp) FROM icon_objects WHERE object = o.object) FROM icon_objects o WHERE stamp = ?`, s)
	return owners, err
}

func (journal) involve(tx *store.Tx, t Task, nodes ...string) error {
	if !t.Shared { // or it may have moved on
		nodes = append([]string{t.Origin}, nodes...)
	}
	for _, task := range append([]string{t.ID}, t.Ancestors...) {
		for _, node := range nodes {
			const upsert = `INSERT INTO icon_involved VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET origin = max(origin, excluded.origin), time = excluded.time`
			if _, err := tx.Exec(upsert, task, node, task == t.ID && node == t.Origin && !t.Shared, t.Tenant, time.Now().UnixNano()); err != nil {
				return err
			}
		}
	}
	return nil
}

// A trail is the nodes known to have a part in a task.
type trail struct {
	Nodes []string
	// Rooted is set if the task's own node is among them. From there, the trails
	// of the nodes lead to all the others.
	Rooted bool
}

func (j journal) trail(ctx context.Context, task, tenant string) (t trail, err error) {
	t.Nodes, err = selectAll(ctx, j.db, func(row *sql.Rows) (node string, err error) {
		var origin bool
		err = row.Scan(&node, &origin)
		t.Rooted = t.Rooted || origin
		return node, err
	}, `SELECT node, origin FROM icon_involved WHERE task = ? AND ? IN ('', tenant)`, task, tenant)
	return t, err
}

// newest is true of a row o of icon_objects that no later change covers.
const newest = `NOT EXISTS (SELECT 1 FROM icon_objects later WHERE later.object = o.object AND later.stamp > o.stamp)`

// trim drops what is past retention.
func (j journal) trim(ctx context.Context, now time.Time) error {
	const old = `SELECT digest FROM icon_plans WHERE max(started, ended) < ?1 AND digest NOT IN (
		SELECT digest FROM icon_objects o JOIN icon_steps USING (stamp) WHERE intended AND state = 'committed' AND ` + newest + `)`
	return j.db.Write(ctx, func(tx *store.Tx) error {
		for _, statement := range []string{
			// An older change must not become the owner again when a newer one goes.
			`UPDATE icon_objects AS o SET intended = 0 WHERE stamp < ?1 AND NOT ` + newest,
			`DELETE FROM icon_objects WHERE stamp IN (SELECT stamp FROM icon_steps WHERE digest IN (` + old + `))`,
			`DELETE FROM icon_steps WHERE digest IN (` + old + `)`,
			`DELETE FROM icon_plans WHERE digest IN (` + old + `)`,
			`DELETE FROM icon_involved WHERE time < ?1 AND task NOT IN (SELECT task FROM icon_plans)`,
			`DELETE FROM icon_requests WHERE time < ?1`,
			`DELETE FROM icon_runs WHERE time < ?1`,
			`DELETE FROM icon_signoffs WHERE time < ?1`,
		} {
			if _, err := tx.Exec(statement, now.Add(-retention).UnixNano()); err != nil {
				return err
			}
		}
		return nil
	})
}
