package linux

import (
	"context"
	"errors"
)

// ErrNotLinux is what [OpenNetlink] returns on other systems.
var ErrNotLinux = errors.New("only Linux has a network stack that this node can manage")

// A Kernel is one router's network stack: [Netlink], or a simulation. It is
// safe for concurrent use.
type Kernel interface {
	// Snapshot reads the objects of the given kinds.
	Snapshot(ctx context.Context, kinds ...Kind) (Snapshot, error)
	// Change adds, alters or removes one object, with the side effects that
	// [Snapshot.With] predicts. Before is the object as it now is.
	Change(ctx context.Context, c Change) error
	// Lookup says what routing would do with a packet. It need not consult
	// filters nor say what decided.
	Lookup(ctx context.Context, p Packet) (Decision, error)
	// Probe sends a probe. One that is lost, or finds no route, is a result and
	// not an error.
	Probe(ctx context.Context, p Probe) (ProbeResult, error)

	// Events returns at once with what has happened since the last call. It
	// covers every change of a link, route, rule or filter made before this call.
	Events() Events
	// Wait returns once Events may have something to tell, or ctx ends.
	Wait(ctx context.Context) error
}

// Events tell how a kernel's configuration has changed.
type Events struct {
	// Routes are the IPv4 and IPv6 routes that were added or deleted, in order.
	Routes []RouteEvent
	// Stale are the kinds that must be read again.
	Stale []Kind
}

// A RouteEvent spares reading a large table again for one route.
type RouteEvent struct {
	Route Route
	// Replaces is set if the route took the place of another, if there was one.
	Deleted, Replaces bool
}
