package icon

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/store"
)

// remindEvery is how often a node that was away is offered the orders that it missed.
const remindEvery = 5 * time.Second

// The outbox holds the orders for a task or a context that some node did not
// answer (ICON INT-1, INT-2). Unlike a stop of the domain, these do not stand on
// every node. So the node that spread one keeps it, and so does the supervisor,
// which the other asks before it writes again.
type outbox struct {
	due chan struct{} // signalled by each new order
}

// A debt is an order and the nodes that have yet to hear of it.
type debt struct {
	Order signedOrder
	Nodes []string
}

// owe keeps an order for the nodes that did not answer.
func (g *Gate) owe(d debt) {
	g.later(func() {
		if _, err := g.hold(g.life, g.self, d); err != nil && g.life.Err() == nil {
			g.config.Logger.Error("cannot keep an order for the nodes that are away", "nodes", d.Nodes, "error", err)
		}
		_, _ = atSupervisor(g.life, g, opHold, d) // without it, this node's own reminders must do
	})
}

func (g *Gate) hold(ctx context.Context, _ string, d debt) (nothing, error) {
	o, err := g.open(d.Order)
	if err != nil {
		return nothing{}, err
	}
	members := g.config.Peers.Known()
	defer g.outbox.hurry()
	return nothing{}, g.config.DB.Write(ctx, func(tx *store.Tx) (err error) {
		for _, node := range d.Nodes {
			if slices.Contains(members, node) {
				err = errors.Join(err, execJSON(tx, `REPLACE INTO icon_outbox (body, node, key, time) VALUES (?, ?, ?, ?)`,
					o.Signed, node, o.key(), o.Signed.Time.UnixNano()))
			}
		}
		_, failed := tx.Exec(`DELETE FROM icon_outbox WHERE (node, key) IN (SELECT node, key FROM icon_outbox ORDER BY time DESC LIMIT -1 OFFSET ?)`, maxOrders)
		return errors.Join(err, failed)
	})
}

func (o *outbox) hurry() {
	select {
	case o.due <- struct{}{}:
	default:
	}
}

// owedTo returns the orders that are kept for a node.
func (g *Gate) owedTo(ctx context.Context, node string) ([]signedOrder, error) {
	return selectAll(ctx, g.config.DB, scanJSON[signedOrder], `SELECT body FROM icon_outbox WHERE node = ? ORDER BY time`, node)
}

// keepReminding offers each order to its node until that answers.
func (g *Gate) keepReminding(ctx context.Context) {
	for ctx.Err() == nil {
		var again <-chan time.Time
		nodes, err := selectAll(ctx, g.config.DB, scanValue[string], `SELECT DISTINCT node FROM icon_outbox`)
		if len(nodes) > 0 || err != nil {
			again = time.After(remindEvery)
		}
		err = errors.Join(append(fan.Out(nodes, func(node string) error { return g.remindNode(ctx, node) }), err)...)
		if err != nil && ctx.Err() == nil {
			g.config.Logger.Error("cannot pass on the orders for a node that was away", "error", err)
		}
		select {
		case <-again:
		case <-g.outbox.due:
		case <-ctx.Done():
		}
	}
}

func (g *Gate) remindNode(ctx context.Context, node string) error {
	type kept struct {
		key   string
		order signedOrder
	}
	owed, err := selectAll(ctx, g.config.DB, func(row *sql.Rows) (k kept, err error) {
		var body []byte
		if err := row.Scan(&k.key, &body); err != nil {
			return k, err
		}
		return k, json.Unmarshal(body, &k.order)
	}, `SELECT key, body FROM icon_outbox WHERE node = ? ORDER BY time`, node)
	for _, k := range owed {
		if time.Since(k.order.Time) < retention {
			try, cancel := context.WithTimeout(ctx, callTimeout)
			_, failed := opRemind.Call(try, g.config.Peers.Client(node), k.order)
			away := failed != nil && (silent(failed) || try.Err() != nil)
			if cancel(); away {
				break
			}
		}
		err = errors.Join(err, g.config.DB.Write(ctx, func(tx *store.Tx) error {
			_, err := tx.Exec(`DELETE FROM icon_outbox WHERE node = ? AND key = ?`, node, k.key)
			return err
		}))
	}
	return err
}
