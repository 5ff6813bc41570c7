// Package rendezvous lets agents find each other by GRASP and then talk as
// they please. It has both methods of draft-carpenter-anima-grasp-rendezvous.
//
// In the simple method, a server [Advertise]s where it can be reached by any
// protocol, and a client [Locate]s it.
//
// In the negotiated method, a server [Listen]s and a client [Dial]s. A brief
// GRASP negotiation hands its stream over to a [Channel], which carries CBOR
// items of any size in both directions.
//
// A channel knows which node is at the other end. It does not know which agent
// that is or what it may do: that is for the protocol on the channel to settle.
package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tendril/tendril/grasp"
)

// Own starts the names of a node's own objectives. They are served only on a
// secure network, and never by an outside agent.
const Own = "tendril.tendril.github.io:"

// An Objective defines one kind of channel. Only Name is required.
type Objective struct {
	// Name is the GRASP objective's name, such as "example.org:chat".
	Name string

	// NoHandshake leaves out the listener's M_NEGOTIATE, as graspy's gsend and
	// grecv do. Both sides must agree on it. Without security,
	// Dial then pauses for 250 ms.
	NoHandshake bool

	// MaxItemSize is the largest item to send or receive. Zero means 64 MiB.
	MaxItemSize int

	// Class is the class of the channels that this side dials.
	Class grasp.Class

	// LoopCount bounds the hops of discovery; with the handshake it is at
	// least 2. Zero means 6, or the whole domain for a name that starts with Own.
	LoopCount uint8

	// DiscoveryTimeout is how long to look for a listener. Zero means 100 ms
	// for each hop, up to 3 s.
	DiscoveryTimeout time.Duration
}

// GRASP returns the objective as the engine knows it, for [grasp.Engine.Discover].
func (o Objective) GRASP() grasp.Objective {
	switch {
	case o.LoopCount == 0 && strings.HasPrefix(o.Name, Own):
		o.LoopCount = grasp.MaxLoopCount
	case o.LoopCount == 1 && !o.NoHandshake:
		o.LoopCount = 2
	}
	return grasp.Objective{Name: o.Name, Class: o.Class, OwnStream: true, LoopCount: o.LoopCount, DiscoveryTimeout: o.DiscoveryTimeout}
}

// Advertise makes discovery of name return the locators, until the
// registration is closed.
func Advertise(e *grasp.Engine, name string, first grasp.Locator, more ...grasp.Locator) (*grasp.Registration, error) {
	return register(e, grasp.Service{Objective: grasp.Objective{Name: name}, Locators: append([]grasp.Locator{first}, more...)})
}

// Locate yields the locators that are advertised for an objective, or the
// nodes that listen for it, each as it is found. Report one that does not work
// with [grasp.Engine.Forget].
func Locate(ctx context.Context, e *grasp.Engine, o Objective) iter.Seq2[grasp.Locator, error] {
	return func(yield func(grasp.Locator, error) bool) {
		for found, err := range e.Discover(ctx, o.GRASP()) {
			if !yield(found.Locator, err) {
				return
			}
		}
	}
}

func register(e *grasp.Engine, s grasp.Service) (*grasp.Registration, error) {
	if strings.HasPrefix(s.Name, Own) && !e.Secure() {
		return nil, fmt.Errorf("serve %q: a node's own services are offered only in the ACP", s.Name)
	}
	return e.Register(s)
}

// Dial opens a channel to the first listener that can be reached, which may be
// on this node. The context bounds the dialling, not the channel.
func Dial(ctx context.Context, e *grasp.Engine, o Objective) (*Channel, error) {
	return DialLocator(ctx, e, o, grasp.Locator{})
}

// DialLocator opens a channel to the listener at a locator.
func DialLocator(ctx context.Context, e *grasp.Engine, o Objective, at grasp.Locator) (*Channel, error) {
	request := e.Negotiate
	if o.NoHandshake {
		request = e.Request
	}
	n, err := request(ctx, o.GRASP(), at, nil)
	if err != nil {
		return nil, err
	}
	c, err := takeOver(n, o)
	if err != nil {
		return nil, fmt.Errorf("%q is served for negotiation, not as a channel: %w", o.Name, err)
	}
	if o.NoHandshake && !e.Secure() {
		// graspy loses an item that it reads along with the request.
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), c.Close())
		}
	}
	return c, nil
}

func takeOver(n *grasp.Negotiation, o Objective) (*Channel, error) {
	stream, unread, err := n.Detach()
	if err != nil {
		return nil, err
	}
	return NewChannel(withUnread(stream, unread), o.MaxItemSize), nil
}
