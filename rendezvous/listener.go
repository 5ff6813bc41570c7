package rendezvous

import (
	"context"
	"net"
	"sync"

	"github.com/tendril/tendril/grasp"
)

// backlog is how many channels may wait for Accept. More are declined.
const backlog = 1024

// A Listener receives the channels that agents open for an objective. It is
// safe for concurrent use.
type Listener struct {
	objective    Objective
	addr         net.Addr
	registration *grasp.Registration
	places       chan struct{} // a token for each channel that is, or is about to be, in ready
	ready        chan *Channel

	mu     sync.Mutex // keeps a channel from entering ready after Close has emptied it
	closed bool
}

// Listen makes the objective discoverable, and takes channels for it until Close.
func Listen(e *grasp.Engine, o Objective) (*Listener, error) {
	l := &Listener{
		objective: o, addr: net.TCPAddrFromAddrPort(e.Addr()),
		places: make(chan struct{}, backlog), ready: make(chan *Channel, backlog),
	}
	var err error
	if l.registration, err = register(e, grasp.Service{Objective: o.GRASP(), Negotiate: l.admit}); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Listener) admit(ctx context.Context, n *grasp.Negotiation) {
	select {
	case l.places <- struct{}{}:
	default:
		_ = n.Decline("too many channels are waiting") // the session ends either way
		return
	}
	c, err := l.objective.Answer(ctx, n)
	if err != nil {
		<-l.places
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		c.Close()
		return
	}
	l.ready <- c
}

// Answer turns a request for negotiation into a channel. It is what a
// [Listener] does, for a [grasp.Service] that first looks at the request.
func (o Objective) Answer(ctx context.Context, n *grasp.Negotiation) (*Channel, error) {
	if !o.NoHandshake {
		if err := n.Offer(ctx, nil); err != nil {
			return nil, err
		}
	}
	return takeOver(n, o)
}

// Accept waits for a channel. It returns net.ErrClosed once the listener is
// closed or its engine has stopped.
func (l *Listener) Accept(ctx context.Context) (*Channel, error) {
	select {
	case c := <-l.ready:
		<-l.places
		return c, nil
	case <-l.registration.Done():
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close withdraws the objective. Channels that were accepted stay open.
func (l *Listener) Close() error {
	l.registration.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for {
		select {
		case c := <-l.ready:
			c.Close()
		default:
			return nil
		}
	}
}

// Net returns the listener as a net.Listener, for a server of byte streams.
// Each connection is a [grasp.Stream], which knows its peer.
func (l *Listener) Net() net.Listener { return netListener{l} }

type netListener struct{ *Listener }

func (l netListener) Addr() net.Addr { return l.addr }

func (l netListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept(context.Background())
	if err != nil {
		return nil, err
	}
	return c.Conn(), nil
}
