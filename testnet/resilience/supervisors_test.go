package resilience_test

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tendril/tendril/asa/cluster"
	"github.com/tendril/tendril/asa/membership"
	"github.com/tendril/tendril/internal/must"
	"github.com/tendril/tendril/internal/shared"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// A real etcd cannot run on a simulated clock. What stands in for it is the
// store on SQLite, which the tests of package shared hold to the same rules.

// promote makes every node a supervisor, as docs/availability.md says.
func (w *world) promote(t *testing.T) {
	w.several = true
	w.era(t, opening.Add(-time.Hour), func(ctx context.Context) {
		for _, node := range w.plan.Routers()[1:] {
			eventually(t, node+" is a supervisor", func() bool {
				return second(membership.OpAddSupervisor.Call(ctx, w.client("operator", "r1"), membership.AddSupervisorInput{Node: node})) == nil
			})
		}
	})
}

// openEtcd returns the function that ends its era.
func (w *world) openEtcd() (end func() error) {
	db := must.Get(store.Open(filepath.Join(w.dir, "etcd.db")))
	w.etcd = must.Get(shared.OpenSQLite(db))
	return db.Close
}

// watchTerms counts the times that the lead has passed to another node.
func (w *world) watchTerms(ctx context.Context) {
	for leader := ""; wait.For(ctx, time.Second) == nil; {
		if now := w.leader(ctx); now != "" && now != leader {
			if leader != "" {
				w.locked(func() { w.inflict("failovers", "from %s to %s", leader, now) })
			}
			leader = now
		}
	}
}

// leader returns "" if no node says that it leads.
func (w *world) leader(ctx context.Context) string {
	for _, node := range w.plan.Routers() {
		if s, _ := cluster.OpStatus.Call(ctx, w.client("operator", node), struct{}{}); s.Leading {
			return node
		}
	}
	return ""
}

var errNoEtcd = errors.New("etcd does not answer")

// An etcdClient is one process's way to the store. It can fail before a commit,
// or lose the answer, and each commit but a pulse is a journal point.
type etcdClient struct {
	*process
	store shared.Store
}

func (c etcdClient) reach(point bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dead || point && !c.survives() || time.Now().Before(c.noEtcd) {
		return errNoEtcd
	}
	return nil
}

func (c etcdClient) Get(ctx context.Context, key string) (shared.Entry, error) {
	if err := c.reach(false); err != nil {
		return shared.Entry{}, err
	}
	return c.store.Get(ctx, key)
}

func (c etcdClient) List(ctx context.Context, prefix string) ([]shared.Entry, error) {
	if err := c.reach(false); err != nil {
		return nil, err
	}
	return c.store.List(ctx, prefix)
}

func (c etcdClient) Commit(ctx context.Context, unchanged shared.Revisions, writes ...shared.Write) error {
	point := len(writes) > 0 && !strings.HasPrefix(writes[0].Key, "election/")
	if err := c.reach(point); err != nil {
		return err
	}
	err := c.store.Commit(ctx, unchanged, writes...)
	if lost := c.reach(point); lost != nil {
		return lost
	}
	return err
}

func (c etcdClient) Watch(ctx context.Context, prefix string) iter.Seq2[shared.Entry, error] {
	return func(yield func(shared.Entry, error) bool) {
		for entry, err := range c.store.Watch(ctx, prefix) {
			if err == nil {
				err = c.reach(false)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}
