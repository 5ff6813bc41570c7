package local

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/rendezvous"
)

// A Service is an objective for the node to answer for on this agent's behalf.
// Fields that [grasp.Service] has too mean the same.
type Service struct {
	grasp.Objective
	Value     any  // what synchronization returns, unless it is nil
	Negotiate bool // take negotiations, with [Registration.Accept]
	Locators  []grasp.Locator
	TTL       time.Duration
	LinkLocal bool
	Overlap   bool
}

// A Registration is a service that lasts until Close, or until this process exits.
type Registration struct {
	client   *Client
	conn     *conn
	requests chan string // ids
	setting  sync.Mutex
	answers  chan error // to Set

	life context.Context
	end  context.CancelCauseFunc
}

// Serve makes a service discoverable. The context bounds the call, not the service.
func (c *Client) Serve(ctx context.Context, s Service) (_ *Registration, err error) {
	r := requestFor("serve", s.Objective, grasp.Locator{})
	r.Negotiate, r.LinkLocal, r.Overlap = s.Negotiate, s.LinkLocal, s.Overlap
	if r.TTL, err = ttlOf(s.TTL); err != nil {
		return nil, err
	}
	for _, l := range s.Locators {
		r.Locators = append(r.Locators, textOf(l))
	}
	if s.Value != nil {
		if r.Value, err = wire.ValueOf(s.Value); err != nil {
			return nil, err
		}
	}
	return c.register(ctx, r)
}

func (c *Client) register(ctx context.Context, r request) (*Registration, error) {
	conn, _, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	g := &Registration{client: c, conn: conn, requests: make(chan string, 1024), answers: make(chan error, 1)}
	g.life, g.end = context.WithCancelCause(context.Background())
	go g.read() // ends with conn
	return g, nil
}

func (g *Registration) read() {
	for {
		switch e, err := g.conn.next(context.Background()); e.Event {
		case "":
			g.end(err)
			return
		case "request":
			select {
			case g.requests <- e.ID:
			default: // the agent is far behind, and the request will time out
			}
		default:
			g.answers <- err
		}
	}
}

// Set changes the value that synchronization returns.
func (g *Registration) Set(ctx context.Context, value any) error {
	encoded, err := wire.ValueOf(value)
	if err != nil {
		return err
	}
	g.setting.Lock()
	defer g.setting.Unlock()
	if err := g.conn.Send(ctx, &request{Op: "set", Value: encoded}); err != nil {
		return err
	}
	select { // the node answers at once
	case err := <-g.answers:
		return err
	case <-g.life.Done():
		return context.Cause(g.life)
	}
}

// Accept waits for a peer's request for negotiation.
func (g *Registration) Accept(ctx context.Context) (*Negotiation, error) {
	return takeNext(ctx, g, func(r request) (*Negotiation, error) { return g.client.negotiation(ctx, r) })
}

// Wait returns when the service ends: with net.ErrClosed after Close, with
// [grasp.ErrStopped] if the node goes away, or with the context's error.
func (g *Registration) Wait(ctx context.Context) error {
	select {
	case <-g.life.Done():
		return context.Cause(g.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close withdraws the service. It always returns nil.
func (g *Registration) Close() error {
	g.end(net.ErrClosed)
	g.conn.Close()
	return nil
}

// takeNext takes the next request that has not ended while it waited.
func takeNext[T any](ctx context.Context, g *Registration, take func(request) (*T, error)) (*T, error) {
	for {
		select {
		case id := <-g.requests:
			if taken, err := take(request{Op: "take", ID: id}); !errors.Is(err, grasp.ErrEnded) {
				return taken, err
			}
		case <-g.life.Done():
			return nil, context.Cause(g.life)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// A Listener is a [rendezvous.Listener] in the node, for this agent.
type Listener struct {
	registration *Registration
	objective    rendezvous.Objective
}

// Listen makes the objective discoverable, and takes channels for it. The
// context bounds the call, not the listener.
func (c *Client) Listen(ctx context.Context, o rendezvous.Objective) (*Listener, error) {
	r := requestFor("serve", o.GRASP(), grasp.Locator{})
	r.Channel, r.NoHandshake = true, o.NoHandshake
	g, err := c.register(ctx, r)
	if err != nil {
		return nil, err
	}
	return &Listener{g, o}, nil
}

// Accept waits for a channel.
func (l *Listener) Accept(ctx context.Context) (*rendezvous.Channel, error) {
	g := l.registration
	return takeNext(ctx, g, func(r request) (*rendezvous.Channel, error) { return g.client.channel(ctx, r, l.objective) })
}

// Close withdraws the objective. Channels that were accepted stay open.
func (l *Listener) Close() error { return l.registration.Close() }
