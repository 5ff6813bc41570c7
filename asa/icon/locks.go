package icon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/asa/icon/internal/lock"
	"github.com/tendril/tendril/asa/icon/redact"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations by which people lock the node that they ask (ICON CTL-10).
const (
	OpLock   rpc.Op[LockInput, LockList]   = "tendril-icon:lock"
	OpUnlock rpc.Op[UnlockInput, LockList] = "tendril-icon:unlock"
)

// How long a lock taken by hand lasts.
const (
	DefaultLockTime = time.Hour
	MaxLockTime     = 7 * 24 * time.Hour
)

// LockInput asks for a lock. Asking again for the same scope extends it.
type LockInput struct {
	// Scope lists objects or the first words of some. None is the whole node.
	Scope   []string `json:"scope,omitempty"`
	Seconds uint32   `json:"seconds,omitzero" yang:"range=1..604800"`
	Reason  string   `json:"reason,omitzero" yang:"length=0..1024"`
}

// UnlockInput gives up locks that were taken by hand.
type UnlockInput struct {
	// Scope is that of one lock. None is all of the owner's.
	Scope []string `json:"scope,omitempty"`
	// Owner is the caller, unless a person breaks someone else's lock.
	Owner string `json:"owner,omitzero"`
}

// A Lock keeps others from changing the objects in its scope.
type Lock = lock.Lock

// A LockList holds the locks that a request took or gave up.
type LockList struct {
	Locks []Lock `json:"lock,omitempty"`
}

func (g *Gate) withLocks(f func(*lock.Table)) {
	g.locksMu.Lock()
	defer g.locksMu.Unlock()
	f(&g.locks)
}

func (g *Gate) lockError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, lock.ErrNotHeld):
		return refuse(codeUnprepared, "%s has not prepared this plan", g.self)
	case errors.As(err, new(*lock.LostError)):
		return refuse(CodeLockLost, "the task lost its place on %s: %v", g.self, err)
	}
	return refuse(CodeLocked, "%s is locked: %v", g.self, err)
}

func (g *Gate) mayLock(l lock.Lock, c consent) (err error) {
	g.withLocks(func(t *lock.Table) { err = t.Admits(l, time.Now(), names(c.approvers)...) })
	return g.lockError(err)
}

// acquire needs the turn, so that no lock changes hands in the middle of a write.
func (g *Gate) acquire(l lock.Lock, friends []string) (held lock.Lock, err error) {
	var preempted []lock.Lock
	g.withLocks(func(t *lock.Table) { held, preempted, err = t.Acquire(l, time.Now(), friends...) })
	for _, loser := range preempted {
		g.post(eventlog.Event{Kind: kindPreempted, Task: loser.Task, Actor: l.Owner}, loser.String())
	}
	return held, g.lockError(err)
}

func (g *Gate) renew(_ context.Context, _ string, t ticket) (_ nothing, err error) {
	g.withLocks(func(locks *lock.Table) { err = locks.Renew(t.Digest, t.Token, time.Now().Add(g.settings().Lease)) })
	return nothing{}, g.lockError(err)
}

// lockedAgainst returns a live lock on an object that does not pass, or nil.
func (g *Gate) lockedAgainst(object string, passes func(lock.Lock) bool) *lock.Lock {
	var locks []lock.Lock
	g.withLocks(func(t *lock.Table) { locks = t.Covering(object, time.Now()) })
	for _, l := range locks {
		if passes == nil || !passes(l) {
			return &l
		}
	}
	return nil
}

func handLock(owner string, scope []string) (id string, tidy []string) {
	for _, object := range scope {
		if object = strings.Join(strings.Fields(object), " "); object != "" {
			tidy = append(tidy, object)
		}
	}
	if len(tidy) == 0 {
		tidy = []string{lock.Everything}
	}
	slices.Sort(tidy)
	return owner + ": " + strings.Join(tidy, ", "), tidy
}

const maxLockID = 4096

func (g *Gate) lockByHand(ctx context.Context, caller rpc.Caller, in LockInput) (out LockList, err error) {
	if err := caller.Require(pki.Intervene); err != nil {
		return out, err
	}
	length := cmp.Or(time.Duration(in.Seconds)*time.Second, DefaultLockTime)
	l := lock.Lock{Owner: caller.Name, Rank: uint8(rankOf(caller.Identity)), Expires: time.Now().Add(length).UTC(), Reason: redact.Text(in.Reason)}
	l.ID, l.Scope = handLock(caller.Name, in.Scope)
	switch {
	case caller.Tenant != "":
		return out, rpc.Errorf(rpc.Forbidden, "a lock binds every tenant, so %s, of tenant %s, cannot take one", caller.Name, caller.Tenant)
	case length > MaxLockTime:
		return out, rpc.Errorf(rpc.InvalidRequest, "a lock lasts %s at most, not %s", MaxLockTime, length)
	case len(l.ID)+len(l.Reason) > maxLockID:
		return out, rpc.Errorf(rpc.InvalidRequest, "the scope and reason of a lock hold %d bytes at most: lock a whole kind, such as \"route\"", maxLockID)
	}
	for _, object := range l.Scope {
		if err := CheckObject(object); err != nil {
			return out, rpc.Errorf(rpc.InvalidRequest, "%w", err)
		}
	}
	err = g.changeLocks(ctx, func() error {
		g.withLocks(func(t *lock.Table) {
			if t.Lost(l.ID) != nil {
				t.Release(l.ID)
			}
		})
		if l, err = g.acquire(l, []string{caller.Name}); err != nil {
			return err
		}
		out.Locks = []lock.Lock{l}
		return g.storeLocks(ctx, kindLocked, caller.Name, out)
	})
	return out, err
}

func (g *Gate) unlockByHand(ctx context.Context, caller rpc.Caller, in UnlockInput) (out LockList, err error) {
	if err := caller.Require(pki.Intervene); err != nil {
		return out, err
	}
	owner := cmp.Or(in.Owner, caller.Name)
	if owner != caller.Name && (caller.Kind != pki.Person || caller.Tenant != "") {
		return out, rpc.Errorf(rpc.Forbidden, "only a person with no tenant may break the lock of %.60q", owner)
	}
	id, _ := handLock(owner, in.Scope)
	err = g.changeLocks(ctx, func() error {
		g.withLocks(func(t *lock.Table) {
			for _, l := range t.Live(time.Now()) {
				if l.Task == "" && l.Owner == owner && (len(in.Scope) == 0 || l.ID == id) {
					t.Release(l.ID)
					out.Locks = append(out.Locks, l)
				}
			}
		})
		if len(out.Locks) == 0 {
			return rpc.Errorf(rpc.NotFound, "%.60s holds no such lock on %s: `tendril report` lists the locks", owner, g.self)
		}
		return g.storeLocks(ctx, kindUnlocked, caller.Name, out)
	})
	return out, err
}

// changeLocks runs change under the turn, and takes it back if it fails: a lock
// that is not as stored would change hands at the next restart.
func (g *Gate) changeLocks(ctx context.Context, change func() error) error {
	return g.turn.do(ctx, func() error {
		var before lock.Table
		g.withLocks(func(t *lock.Table) { before = t.Clone() })
		err := change()
		if err != nil {
			g.withLocks(func(t *lock.Table) { *t = before })
		}
		return err
	})
}

// storeLocks saves the locks taken by hand. A plan's lock is not stored: after
// a restart its token is refused, and the plan is judged afresh.
func (g *Gate) storeLocks(ctx context.Context, kind eventlog.Kind, actor string, changed LockList) error {
	var live []lock.Lock
	g.withLocks(func(t *lock.Table) { live = t.Live(time.Now()) })
	return g.config.DB.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM icon_locks`)
		for _, l := range live {
			if l.Task == "" {
				err = errors.Join(err, execJSON(tx, `INSERT INTO icon_locks VALUES (?)`, l))
			}
		}
		return errors.Join(err, g.config.Log.Append(tx, eventlog.Event{Kind: kind, Actor: actor}, changed))
	})
}

func (g *Gate) loadLocks(ctx context.Context) error {
	locks, err := selectAll(ctx, g.config.DB, scanJSON[lock.Lock], `SELECT body FROM icon_locks ORDER BY rowid`)
	for _, l := range locks {
		if l.Expires.After(time.Now()) {
			_, conflict := g.acquire(l, []string{l.Owner})
			err = errors.Join(err, conflict)
		}
	}
	return err
}
