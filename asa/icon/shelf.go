package icon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/store"
	"github.com/tendril/tendril/internal/wait"
)

// This file keeps orders on disk. An order is in force from memory, and is then
// stored in the database, or in a reserve if that is full. Once it is spent and
// has rested, it is shelved: it leaves memory until a repeat of it, or a late plan
// of its task, brings it back. So memory holds only what is in force or recent.

const (
	// patienceWithDisk is how long an order waits to be stored, or to be found on the shelf.
	patienceWithDisk = 100 * time.Millisecond
	// The reserve holds about 80 orders. Its last part is for those to the whole domain.
	reserveBytes = 128 << 10
	reserveSpare = 16 << 10

	tidyEvery   = 10 * time.Second
	shelveAfter = time.Minute
)

const schemaShelf = `
-- Set once an order is shelved: its task or context, or '' if it has a wider target.
ALTER TABLE icon_orders ADD COLUMN shelf TEXT;
CREATE INDEX icon_orders_by_shelf ON icon_orders (shelf);`

// shelf is what an order for the target is filed under.
func (t Target) shelf() string {
	if t.wide() {
		return ""
	}
	return t.String()
}

func (g *Gate) loadOrders(ctx context.Context) (err error) {
	g.orders = newOrders()
	if g.reserve, err = store.OpenReserve[*order](g.config.DB, "orders", reserveBytes); err != nil {
		return err
	}
	stored, err := selectAll(ctx, g.config.DB, scanJSON[*order], `SELECT body FROM icon_orders WHERE shelf IS NULL ORDER BY rowid`)
	for _, o := range slices.Concat(stored, g.reserve.Records()) {
		_, _, _ = g.orders.add(o) // one that the book has no room for must not keep the node from starting
	}
	return errors.Join(err, g.config.DB.QueryRow(ctx, `SELECT EXISTS (SELECT 1 FROM icon_orders WHERE shelf IS NOT NULL)`).Scan(&g.orders.shelved))
}

// save stores an order that is in force already. A disk that is slow or broken
// does not hold the answer back; the returned note then says so.
func (g *Gate) save(o *order, forgot string) (note string) {
	record, stored := g.orders.snapshot(o), make(chan error, 1)
	g.later(func() {
		err := g.config.DB.Write(context.Background(), func(tx *store.Tx) error {
			_, err := tx.Exec(`DELETE FROM icon_orders WHERE key = ?`, forgot)
			return errors.Join(err, g.storeOrder(tx, record))
		})
		spare := reserveSpare
		if o.Order.All {
			spare = 0
		}
		if err != nil && g.reserve.Add(record, spare) == nil {
			err = nil
		}
		stored <- err
	})
	select {
	case err := <-stored:
		if err != nil {
			return "in force, but a restart would lose it: " + err.Error()
		}
		return ""
	case <-time.After(patienceWithDisk):
		return "in force, and still being stored"
	}
}

func (g *Gate) storeOrder(tx *store.Tx, o *order) error {
	logged := *o
	logged.Signed.Proof = nil // it holds the order's words where redaction cannot see them
	return errors.Join(
		execJSON(tx, `REPLACE INTO icon_orders (body, key) VALUES (?, ?)`, o, o.key()),
		g.config.Log.Append(tx, eventlog.Event{Kind: KindOrderAccepted, Task: o.Order.Task, Actor: o.By.Name, Object: o.Order.String()}, logged))
}

// keepOrders empties the reserve and fills the shelf. While the disk is full it only tries again.
func (g *Gate) keepOrders(ctx context.Context) {
	for wait.For(ctx, tidyEvery) == nil {
		if g.reserve.Drain(func(kept []*order) error { return g.storeReserved(ctx, kept) }) == nil {
			_ = g.shelve(ctx)
		}
	}
}

func (g *Gate) storeReserved(ctx context.Context, kept []*order) error {
	return g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, o := range kept {
			var stored bool // before a crash
			if err = errors.Join(err, tx.QueryRow(`SELECT count(*) FROM icon_orders WHERE key = ?`, o.key()).Scan(&stored)); !stored {
				err = errors.Join(err, g.storeOrder(tx, o))
			}
		}
		return err
	})
}

func (g *Gate) shelve(ctx context.Context) error {
	since := time.Now().Add(-shelveAfter)
	resting := g.orders.resting(since, g.activities)
	if len(resting) == 0 {
		return nil
	}
	err := g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, o := range resting { // one for a task that has had no part here is not stored yet
			const file = `INSERT INTO icon_orders (body, key, shelf) VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET shelf = excluded.shelf`
			err = errors.Join(err, execJSON(tx, file, g.orders.snapshot(o), o.key(), o.target().shelf()))
		}
		_, failed := tx.Exec(`DELETE FROM icon_orders WHERE shelf IS NOT NULL AND rowid <= (SELECT max(rowid) FROM icon_orders) - ?`, maxOrders)
		return errors.Join(err, failed)
	})
	if err == nil {
		g.orders.shelve(resting, since)
	}
	return err
}

// unshelve brings back from the shelf the order with a key, and all for some targets.
func (g *Gate) unshelve(ctx context.Context, key string, targets ...Target) error {
	if !g.orders.anyShelved() {
		return nil
	}
	shelves := make([]string, 0, len(targets))
	for _, t := range targets {
		if !t.wide() {
			shelves = append(shelves, t.shelf())
		}
	}
	list, err := json.Marshal(shelves)
	if err != nil {
		return err
	}
	const query = `SELECT body FROM icon_orders WHERE key = ? OR shelf IN (SELECT value FROM json_each(?)) ORDER BY rowid`
	found, err := selectAll(ctx, g.config.DB, scanJSON[*order], query, key, string(list))
	for _, o := range found {
		_, _, _ = g.orders.add(o) // it is spent, so the book need not find room for it
	}
	return err
}

// unshelveFor must come before any write for a task that may be old.
func (g *Gate) unshelveFor(ctx context.Context, t Task) error {
	return g.unshelve(ctx, "", t.targets()...)
}

// unshelveBeside lets a new order meet those that it may repeat or follow. A stop
// waits for no database, so at worst a very late repeat is taken as new.
func (g *Gate) unshelveBeside(o *order) {
	if o.Signed.Command != Inquire && g.orders.find(o.key()) == nil {
		ctx, cancel := context.WithTimeout(g.life, patienceWithDisk)
		defer cancel()
		_ = g.unshelve(ctx, o.key(), o.target())
	}
}

// stopAgain ends the tasks that an order had ended, if a crash came before that was stored.
func (g *Gate) stopAgain(engine Engine) {
	for _, a := range engine.Active() {
		if o := g.orders.ender(a.Task.ID); o != nil {
			engine.Stop(a.Task.ID, o.String())
		}
	}
}
