package grasp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

// Options adjust an Engine. The zero value suits a node of any domain.
type Options struct {
	// DULL makes this the insecure link-local instance of RFC 8990 §2.5.2. It
	// only discovers and floods, with loop count 1, hears only link-local
	// sources and objectives that it serves or watches, and never relays.
	DULL bool

	// DiscoveryRate and FloodRate are how many messages of each kind the
	// engine relays from one link in a second. Zero means 2,000 and 50,000.
	DiscoveryRate, FloodRate int

	// Logger gets what the engine drops, at debug level. Nil discards it.
	Logger *slog.Logger
}

// An Engine is one GRASP instance. It is safe for concurrent use.
type Engine struct {
	network Network
	bare    BareNetwork // network, if it is one
	dull    bool
	log     *slog.Logger
	standIn netip.Addr // the initiator while the node has only a link-local address

	life  context.Context // ends when Run does
	stop  context.CancelFunc
	tasks sync.WaitGroup

	services    registry
	sessions    sessionTable
	lobby       lobby
	spares      spares
	discoveries discoveryState
	floods      floodState
	tracers     tracers
	counters    counters
}

// New returns an engine on the network. Objectives may be registered at once;
// nothing is heard until [Engine.Run].
func New(network Network, opts Options) *Engine {
	e := &Engine{network: network, dull: opts.DULL, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	e.bare, _ = network.(BareNetwork)
	e.life, e.stop = context.WithCancel(context.Background())
	e.discoveries.init(cmp.Or(opts.DiscoveryRate, 2_000))
	e.floods.init(cmp.Or(opts.FloodRate, 50_000))

	ula := [16]byte{0: 0xfd}
	rand.Read(ula[1:])
	e.standIn = netip.AddrFrom16(ula)
	return e
}

// Run serves and relays until ctx ends, and then returns nil once every
// handler has returned. It returns an error if the network fails. An engine
// runs once.
func (e *Engine) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, e.stop)()
	failed := make(chan error, 2)
	e.tasks.Go(func() { failed <- e.receiveDatagrams() })
	e.tasks.Go(func() { failed <- e.acceptStreams() })
	err := <-failed
	e.stop()
	e.lobby.close()
	e.tasks.Wait()
	e.spares.clear()
	if ctx.Err() != nil {
		return nil // the network failed because it was told to stop
	}
	return fmt.Errorf("GRASP network: %w", err)
}

// Addr is where peers dial this engine.
func (e *Engine) Addr() netip.AddrPort { return e.network.Addr() }

// Secure reports whether the network admits only members of the domain, which
// a [BareNetwork] does not.
func (e *Engine) Secure() bool { return e.bare == nil && !e.dull }

// initiator is the address that makes this node's session ids unique. A flood
// from a link-local one may not be relayed (RFC 8990 §2.5.6.2), so a random
// unique local address stands in for it.
func (e *Engine) initiator() netip.Addr {
	addr := e.network.Addr().Addr()
	if !addr.IsValid() || addr.IsLinkLocalUnicast() && !e.dull {
		return e.standIn
	}
	return addr.WithZone("")
}

func (e *Engine) receiveDatagrams() error {
	for {
		d, err := e.network.Receive(e.life)
		if err != nil {
			return err
		}
		e.trace(Received, d.Link, d.From, d.Data)
		if len(d.Data) > wire.DefaultMaxSize {
			e.counters.malformed.Add(1)
			continue
		}
		if e.dull && !d.From.Addr().IsLinkLocalUnicast() {
			continue
		}
		m, err := wire.Parse(d.Data)
		if err != nil {
			e.counters.malformed.Add(1)
			e.log.Debug("dropped a GRASP datagram", "from", d.From, "error", err)
			continue
		}
		from := neighbour{link: d.Link, addr: d.From}
		switch m.Type {
		case wire.Discovery:
			e.handleDiscovery(from, m)
		case wire.Response:
			e.handleResponse(from, m)
		case wire.Flood:
			e.handleFlood(from, m)
		}
	}
}

// A neighbour is the sender of a message that travels hop by hop.
type neighbour struct {
	link   Link
	addr   netip.AddrPort
	direct *queue[[]byte] // for a unicast discovery, what goes back on its stream
}

// scope gives a link-local locator the interface that it was heard on.
func (n neighbour) scope(l Locator) Locator {
	if l.Addr.Is6() && l.Addr.IsLinkLocalUnicast() {
		l.Addr = l.Addr.WithZone(n.addr.Addr().Zone())
	}
	return l
}

// multicast sends msg on every link but one. It fails only if no link took it.
func (e *Engine) multicast(msg []byte, except Link) error {
	if len(msg) > wire.MaxMulticastSize {
		return fmt.Errorf("%w: %d bytes, and a multicast holds %d", ErrTooLarge, len(msg), wire.MaxMulticastSize)
	}
	var failures []error
	sent := false
	for _, l := range e.network.Links() {
		if l == except {
			continue
		}
		e.trace(Sent, l, netip.AddrPort{}, msg)
		if err := e.network.Multicast(l, msg); err != nil {
			failures = append(failures, err)
			continue
		}
		sent = true
	}
	if sent {
		return nil
	}
	return errors.Join(failures...)
}

// relay passes a neighbour's message on. Nobody waits to hear of a failure.
func (e *Engine) relay(m *wire.Message, from Link) {
	if err := e.multicast(m.Append(make([]byte, 0, 128)), from); err != nil {
		e.log.Debug("did not relay a GRASP message", "type", m.Type, "error", err)
	}
}

// A sessionID names a discovery or flood throughout the domain (RFC 8990 §2.7).
type sessionID struct {
	initiator [16]byte
	id        uint32
}

func sessionOf(m *wire.Message) sessionID { return sessionID{m.Initiator.As16(), m.Session} }

// A relayLimit is a token bucket for each link, so that a storm on one link
// does not use up what the others may send. It holds a second's worth. Links
// share buckets once there are many, which bounds the total.
type relayLimit struct {
	cost    time.Duration // of one message
	busyTil [16]time.Time
}

func newRelayLimit(perSecond int) relayLimit {
	return relayLimit{cost: time.Second / time.Duration(perSecond)}
}

func (r *relayLimit) allow(l Link, now time.Time) bool {
	til := &r.busyTil[int(l)%len(r.busyTil)]
	if til.Before(now) {
		*til = now
	}
	if til.Sub(now) >= time.Second {
		return false
	}
	*til = til.Add(r.cost)
	return true
}
