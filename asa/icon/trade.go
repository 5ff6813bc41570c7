package icon

import (
	"context"
	"time"

	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// maxInformants bounds the neighbours that a node asks for news.
const maxInformants = 8

// askNeighbours learns of the orders that were given while the supervisor was
// away. It gives the links a moment to come up.
func (g *Gate) askNeighbours(ctx context.Context, _ bool) (answered bool, err error) {
	if g.config.Links == nil || len(g.config.Peers.Known()) < 2 {
		return true, nil
	}
	for first := time.Now(); !g.tradeWith(ctx, g.neighbours()); {
		if err := wait.For(ctx, backoff(first)); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (g *Gate) beat() (beat heartbeat) {
	for _, o := range g.orders.standing() {
		beat.Orders = append(beat.Orders, o.key())
	}
	return beat
}

// tradeOrders gives each side what it has missed. Neither takes an order that it
// cannot verify, and that is no fault of the contact.
func (g *Gate) tradeOrders(ctx context.Context, peer *rpc.Client, reply heartbeatReply) {
	for _, s := range reply.Missed {
		// One that fails is offered again.
		switch o, refused := g.open(s); {
		case refused != nil || g.orders.find(o.key()) != nil:
		case s.Command == Correct:
			// It waits for its task to unwind, which may be the very work that asks.
			done := g.orders.expect(o)
			g.later(func() {
				defer done()
				_ = g.obeyMissed(g.life, o)
			})
		default:
			_ = g.obeyMissed(ctx, o)
		}
	}
	for _, key := range reply.Wanted {
		if o := g.orders.find(key); o != nil && o.By.Name != g.self {
			_, _ = opRemind.Call(ctx, peer, o.Signed)
		}
	}
}
