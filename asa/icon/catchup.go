package icon

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/fan"
)

// informants are the neighbours that a node had when it last wrote.
type informants struct {
	mu    sync.Mutex
	names []string
}

// gained notes the neighbours of the moment, and reports whether one is new.
func (i *informants) gained(now []string) bool {
	i.mu.Lock()
	defer i.mu.Unlock()
	before := i.names
	i.names = now
	return slices.ContainsFunc(now, func(name string) bool { return !slices.Contains(before, name) })
}

// glance is how long each write waits for news while the supervisor is silent.
const glance = 250 * time.Millisecond

// hearNews comes before every write, so that a node that returns obeys first
// (ICON ARC-4). A supervisor that has just failed to answer gets only a glance,
// unless this is forced or a neighbour is new. The neighbours are asked with it,
// since they may know of a stop.
func (g *Gate) hearNews(ctx context.Context, force bool) {
	neighbours := g.neighbours()
	g.catchUp(ctx, g.informants.gained(neighbours) || force)
	if !g.contact.unanswered() {
		return
	}
	brief, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	var asking sync.WaitGroup
	defer asking.Wait()
	asking.Go(func() { g.tradeWith(brief, neighbours) })
	if name, err := g.config.Peers.Supervisor(brief); err == nil && g.tradeWith(brief, []string{name}) {
		g.catchUp(ctx, true)
	}
}

// unanswered reports whether the last call to the supervisor failed.
func (c *contact) unanswered() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.failing && !c.supervises()
}

func (g *Gate) neighbours() (names []string) {
	if g.config.Links != nil {
		for _, l := range g.config.Links() {
			names = append(names, l.Neighbour)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// tradeWith exchanges orders with some neighbours, and reports whether any answered.
func (g *Gate) tradeWith(ctx context.Context, neighbours []string) bool {
	return slices.Contains(fan.Out(neighbours[:min(len(neighbours), maxInformants)], func(node string) error {
		reply, err := opHeartbeat.Call(ctx, g.config.Peers.Client(node), g.beat())
		g.tradeOrders(ctx, g.config.Peers.Client(node), reply)
		return err
	}), nil)
}

// compareOrders returns the orders that a node with some standing ones has
// missed, and the keys of those that this node has.
func (g *Gate) compareOrders(ctx context.Context, node string, held []string) (missed []signedOrder, wanted []string, err error) {
	missed, err = g.owedTo(ctx, node)
	for _, o := range g.orders.standing() {
		if !slices.Contains(held, o.key()) {
			missed = append(missed, o.Signed)
		}
	}
	return missed, slices.DeleteFunc(held, func(key string) bool { return g.orders.find(key) != nil }), err
}

func (g *Gate) remind(ctx context.Context, _ string, s signedOrder) (nothing, error) {
	o, err := g.open(s)
	if err != nil {
		return nothing{}, g.refused(Task{}, "", err)
	}
	return nothing{}, g.obeyMissed(ctx, o)
}

// obeyMissed obeys an order that was given while this node was away. Nobody is
// spreading it any more, so the node sees to the rest of an undo itself.
func (g *Gate) obeyMissed(ctx context.Context, o *order) error {
	if o.Order.Context != "" && o.Signed.Time.Before(o.Received) {
		o.Received = o.Signed.Time // what the context has done since is new work
	}
	d, err := g.obey(ctx, o)
	if err != nil || !o.undoes() || len(d.Steps) == 0 && d.Ended == nil && !d.Changed {
		return err
	}
	again := &order{Signed: o.Signed, Order: o.Order, By: o.By, Received: o.Received, late: true}
	g.later(func() {
		if _, err := g.carryOut(g.life, again); err != nil {
			g.config.Logger.Error("cannot finish a rollback", "order", o.Order.ID, "error", err)
		}
	})
	return nil
}
