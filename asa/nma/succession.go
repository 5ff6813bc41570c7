package nma

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
)

// This file passes tasks from one supervisor to the next (ICON CTL-15).
//
// A task that the leader of several supervisors accepts is shared. Each version
// of its record goes to their store before it goes to this node's disk, and so
// before anyone hears of it. Every supervisor keeps a copy, and a new leader
// goes on from the record, as it would after a restart.

const (
	tasksPrefix = "tasks/"
	openPrefix  = tasksPrefix + "open/"
	endedPrefix = tasksPrefix + "ended/"
	// Under secretsPrefix are the secrets that each open task refers to, sealed.
	secretsPrefix = "secrets/"
)

// A sharedRequest is a [request] that travels in its task's record.
type sharedRequest struct {
	Key    string `json:"key"`
	Digest []byte `json:"digest"`
}

// bind makes a new task a shared one, if this node leads several supervisors. A
// delegated task stays where its parent looks for it.
func (t *task) bind(r *record) {
	election := t.engine.cfg.Election
	if term := election.Term(); term != nil && election.Contested() && r.ParentNode == "" {
		r.Shared, t.term = true, term
	}
}

// life ends when this node must let go of the task.
func (t *task) life() context.Context {
	if t.term != nil {
		return t.term.Context()
	}
	return t.engine.ctx
}

// share stores a change for the next leader.
func (t *task) share(c *change) error {
	if t.term == nil {
		return nil
	}
	if c.Term = t.term.Number; c.request != nil {
		c.Requests = append(slices.Clip(c.Requests), sharedRequest{c.request.key, c.request.digest})
	}
	encoded, err := json.Marshal(&c.record, checkedBefore)
	if err == nil {
		err = t.noteRequest(c)
	}
	if err != nil {
		return err
	}
	writes := []shared.Write{{Key: openPrefix + t.id, Value: encoded}}
	if c.Task.State.Final() {
		writes = append(deletions("", icon.SharedKeys(t.id)), shared.Write{Key: openPrefix + t.id}, shared.Write{Key: endedPrefix + t.id, Value: encoded})
		writes = append(writes, shared.Write{Key: secretsPrefix + t.id})
	} else if secrets, err := t.engine.cfg.Vault.Export(t.engine.ctx, string(encoded)); err != nil {
		return err
	} else if secrets != nil {
		writes = append(writes, t.engine.cfg.Election.Seal(secretsPrefix+t.id, secrets))
	}
	if err = t.term.Write(writes...); errors.Is(err, shared.ErrDeposed) {
		return t.engine.handedOver(t.id)
	}
	return err
}

// noteRequest stores which task a request is about to become. If that then reaches
// only the supervisors' store, a repeat of the request is still known for one.
func (t *task) noteRequest(c *change) error {
	if c.request == nil || t.stored.Load().record != nil {
		return nil
	}
	return t.engine.cfg.DB.Write(context.Background(), func(tx *store.Tx) error {
		_, err := tx.Exec(`REPLACE INTO task_requests VALUES (?, ?, ?)`, t.id, c.request.key, c.request.digest)
		return err
	})
}

// loadShared copies a task that this node has noted and not stored. It returns nil if that never began.
func (e *Engine) loadShared(ctx context.Context, id string) (*record, error) {
	if !e.cfg.Election.Contested() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, shared.Timeout)
	defer cancel()
	for _, prefix := range []string{openPrefix, endedPrefix} { // in the order in which it moves
		entry, err := e.cfg.Election.Store().Get(ctx, prefix+id)
		if err != nil {
			return nil, busy("this request may have become task %s, and the supervisors cannot tell yet: %w", id, err)
		}
		if entry.Revision != 0 {
			r, err := decodeRecord(entry.Value)
			if err != nil {
				return nil, err
			}
			return r, e.keepCopies(ctx, r)
		}
	}
	return nil, nil
}

func deletions(prefix string, keys []string) (writes []shared.Write) {
	for _, key := range keys {
		writes = append(writes, shared.Write{Key: prefix + key})
	}
	return writes
}

func (e *Engine) handedOver(task string) error {
	if leader, _ := e.cfg.Election.Leader(); leader != "" && leader != e.node {
		return busy("task %s is run by the supervisor that leads, and %s does not: use --node %s", task, e.node, leader)
	}
	return busy("task %s is run by the supervisor that leads, and %s does not: `tendril supervisor list` names it, for --node", task, e.node)
}

// runsHere returns an error for an unfinished task of which this node has only a copy.
func (e *Engine) runsHere(r *record, live *task) error {
	if live == nil && r.Shared && !r.Task.State.Final() {
		return e.handedOver(r.Task.ID)
	}
	return nil
}

// succession is the duty to go on with the tasks that earlier terms left open.
func (e *Engine) succession() shared.Duty {
	var open []*record
	return shared.Duty{
		TakeOver: func(ctx context.Context, term *shared.Term) error {
			if err := e.awaitLetGo(ctx); err != nil {
				return err
			}
			entries, err := term.Store.List(ctx, openPrefix)
			if err != nil {
				return err
			}
			open = nil
			for _, entry := range entries {
				if r, err := decodeRecord(entry.Value); err != nil {
					e.cfg.Logger.Error("cannot take over a task", "key", entry.Key, "error", err)
				} else {
					open = append(open, r)
				}
			}
			return errors.Join(e.inheritSecrets(ctx, term), e.keepCopies(ctx, open...), e.closeStale(ctx, term, open))
		},
		Serve: func(term *shared.Term) {
			e.mu.Lock()
			defer e.mu.Unlock()
			for _, r := range open {
				t := newTask(e, r)
				t.term = term
				t.publish(r, nil)
				if e.track(t); e.started && e.ctx.Err() == nil {
					e.workers.Go(t.work)
				}
			}
			open = nil
		},
	}
}

// inheritSecrets fails only if the store does. A task whose secrets are lost fails by itself.
func (e *Engine) inheritSecrets(ctx context.Context, term *shared.Term) error {
	entries, err := term.Store.List(ctx, secretsPrefix)
	for _, entry := range entries {
		secrets, err := e.cfg.Election.Unseal(entry)
		if err == nil {
			err = e.cfg.Vault.Import(ctx, secrets)
		}
		if err != nil {
			e.cfg.Logger.Error("cannot take over a task's secrets", "key", entry.Key, "error", err)
		}
	}
	return err
}

// closeStale ends the copies of tasks that are not among the open ones. The store
// says how each ended, unless it has forgotten that or has itself been lost.
func (e *Engine) closeStale(ctx context.Context, term *shared.Term, open []*record) error {
	copies, err := e.loadUnfinished()
	if err != nil {
		return err
	}
	copies = slices.DeleteFunc(copies, func(r *record) bool {
		return !r.Shared || slices.ContainsFunc(open, func(other *record) bool { return other.Task.ID == r.Task.ID })
	})
	for i, r := range copies {
		entry, err := term.Store.Get(ctx, endedPrefix+r.Task.ID)
		if err != nil {
			return err
		}
		if copies[i], err = decodeRecord(entry.Value); err != nil {
			c := newTask(e, r).begin()
			c.conclude(a2u.Failed, "the supervisors no longer know how this task ended; `tendril undo --task "+r.Task.ID+"` takes back anything that it changed")
			copies[i] = &c.record
			if encoded, err := json.Marshal(copies[i], checkedBefore); err == nil { // so that the others' copies end too
				if err := term.Write(shared.Write{Key: endedPrefix + r.Task.ID, Value: encoded}); err != nil {
					return err
				}
			}
		}
	}
	return e.keepCopies(ctx, copies...)
}

// awaitLetGo returns when the work of this node's earlier terms has stopped.
func (e *Engine) awaitLetGo(ctx context.Context) error {
	var left []*task
	e.mu.Lock()
	for _, t := range e.live {
		if t.term != nil {
			left = append(left, t)
		}
	}
	e.mu.Unlock()
	for _, t := range left {
		select {
		case <-t.gone:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// followShared keeps a copy of each shared task, so that any supervisor can show
// it and knows a request that is repeated.
func (e *Engine) followShared(ctx context.Context) {
	e.cfg.Election.Follow(ctx, tasksPrefix, func(entry shared.Entry) error {
		r, err := decodeRecord(entry.Value)
		if err != nil {
			return err
		}
		// This node's own writes need no copy, unless it has been deposed without knowing it yet.
		if t := e.unfinished(r.Task.ID); t != nil && t.term != nil && r.Term <= t.term.Number && t.life().Err() == nil {
			return nil
		}
		var ended bool
		if e.cfg.DB.QueryRow(ctx, `SELECT ended IS NOT NULL FROM tasks WHERE id = ?`, r.Task.ID).Scan(&ended) == nil && ended {
			return nil
		}
		defer e.sweepSoon()
		return e.keepCopies(ctx, r)
	})
}

func (e *Engine) keepCopies(ctx context.Context, records ...*record) error {
	if len(records) == 0 {
		return nil
	}
	return e.cfg.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, r := range records {
			err = errors.Join(err, keepCopy(tx, r))
		}
		return err
	})
}

func keepCopy(tx *store.Tx, r *record) error {
	encoded, err := json.Marshal(r, checkedBefore)
	if err != nil {
		return err
	}
	// A task of this node's own may hold the same intent-id.
	const upsert = `INSERT INTO tasks VALUES (NULL, ?1, iif(EXISTS (SELECT 1 FROM tasks WHERE intent = ?2), ?1, ?2), ?3, ?4, ?5, ?6, ?7, ?8)
		ON CONFLICT (id) DO UPDATE SET state = ?5, confirmations = ?6, ended = ?7, record = ?8 WHERE ended IS NULL`
	ended := sql.NullInt64{Int64: r.Task.UpdatedAt.Unix(), Valid: r.Task.State.Final()}
	_, err = tx.Exec(upsert, r.Task.ID, r.Intent.ID, r.Task.TenantID, r.Task.CorrelationID, string(r.Task.State), len(r.Confirmations), ended, encoded)
	for _, request := range r.Requests {
		_, failed := tx.Exec(`INSERT OR IGNORE INTO task_requests VALUES (?, ?, ?)`, r.Task.ID, request.Key, request.Digest)
		err = errors.Join(err, failed)
	}
	return err
}

// dropShared applies retention to the store. What it fails to drop is copied here again, and swept again.
func (e *Engine) dropShared(ctx context.Context, ids []string) {
	if !e.cfg.Election.Contested() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, shared.Timeout)
	defer cancel()
	for some := range slices.Chunk(ids, shared.MaxWrites) {
		_ = e.cfg.Election.Store().Commit(ctx, nil, deletions(endedPrefix, some)...)
	}
}
