package telemetry

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/tendril/tendril/internal/store"
)

const (
	probeTimeout = 2 * time.Second
	// probeLife bounds the writes that callers with no credential can cause.
	probeLife = time.Second
)

// A Probe finds out whether a database takes writes, by making one. It is safe for concurrent use.
type Probe struct {
	db     *store.DB
	flight singleflight.Group
	last   atomic.Pointer[probed]
}

type probed struct {
	at  time.Time
	err error
}

// NewProbe returns a probe of db.
func NewProbe(db *store.DB) (*Probe, error) {
	return &Probe{db: db}, db.Migrate("probe", `CREATE TABLE probe (id INTEGER PRIMARY KEY CHECK (id = 1), time INTEGER NOT NULL)`)
}

// Ready returns an error unless the node can store a task. It asks nothing of
// other nodes, since one that is cut off still takes what a person approves.
func (p *Probe) Ready(ctx context.Context) error {
	if last := p.last.Load(); last != nil && time.Since(last.at) < probeLife {
		return last.err
	}
	// A write cannot be abandoned, so all who ask meanwhile wait for the same one.
	written := p.flight.DoChan("", func() (any, error) {
		err := p.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
			_, err := tx.Exec(`REPLACE INTO probe VALUES (1, ?)`, time.Now().UnixNano())
			return err
		})
		p.last.Store(&probed{time.Now(), err})
		return nil, err
	})
	select {
	case result := <-written:
		return result.Err
	case <-time.After(probeTimeout):
		return fmt.Errorf("the database took no write within %s", probeTimeout)
	case <-ctx.Done():
		return ctx.Err()
	}
}
