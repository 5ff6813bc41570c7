package acp

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/grasp/wire"
)

// This file takes a neighbour from an announcement to a channel (RFC 8994 §6.6).
// Only the end with the lower link-local address dials, so the two ends never
// have rival connections to choose between.

const (
	channelProtocol = "tendril-acp/1"
	maxNeighbours   = 256 // on one interface
	minRedial       = 20 * time.Millisecond
	maxRedial       = 5 * time.Second
	greetTimeout    = 5 * time.Second
)

// A neighbour is an entry of the adjacency table (RFC 8994 §6.3). The node's
// lock guards it.
type neighbour struct {
	at       netip.AddrPort // the port number is new each time the neighbour attaches
	former   []uint16       // ports that it had before
	heard    time.Time
	channel  *channel
	problem  error              // why there is no channel
	hangUp   context.CancelFunc // set while this node is the one that dials
	identity netip.Addr         // the ACP address that it last proved
}

func (nb *neighbour) stale() bool { return nb.channel == nil && time.Since(nb.heard) > announcementTTL }

// moveTo records the neighbour's latest port.
func (nb *neighbour) moveTo(at netip.AddrPort) {
	const remembered = 8
	if nb.at != at {
		nb.stopDialling()
		nb.former = append(nb.former[max(0, len(nb.former)-remembered):], nb.at.Port())
		nb.at = at
	}
}

// redundant reports whether at is a second port of a neighbour whose channel
// works. A new port means a restart, but one seen before means that two of its
// interfaces share an address, as a bridge or bond does with its members.
func (nb *neighbour) redundant(at netip.AddrPort) bool {
	return nb.channel != nil && !nb.channel.silent && at != nb.at && slices.Contains(nb.former, at.Port())
}

// neighbour finds or makes an entry, with the lock held. In a full table the
// entry that has been quiet longest gives way, unless all have channels.
func (a *attachment) neighbour(addr netip.Addr) (nb *neighbour, ok bool) {
	if a.neighbours[addr] == nil {
		if len(a.neighbours) >= maxNeighbours && !a.evict() {
			return nil, false
		}
		a.neighbours[addr] = &neighbour{at: netip.AddrPortFrom(addr, 0)}
	}
	a.neighbours[addr].heard = time.Now()
	return a.neighbours[addr], true
}

func (a *attachment) evict() bool {
	var quietest *neighbour
	for _, nb := range a.neighbours {
		if nb.channel == nil && (quietest == nil || nb.heard.Before(quietest.heard)) {
			quietest = nb
		}
	}
	if quietest == nil {
		return false
	}
	quietest.stopDialling()
	delete(a.neighbours, quietest.at.Addr())
	return true
}

func (nb *neighbour) stopDialling() {
	if nb.hangUp != nil {
		nb.hangUp()
		nb.hangUp = nil
	}
}

// met handles an announcement, with the lock held. Anyone can forge one, so it
// never ends a channel: only a newly authenticated one does that.
func (a *attachment) met(at netip.AddrPort) {
	nb, ok := a.neighbour(at.Addr())
	if !ok || nb.redundant(at) {
		return
	}
	nb.moveTo(at)
	if a.port.Addr().Compare(at) > 0 {
		if !a.connected(nb) {
			a.announce.raise() // so that it can dial
		}
		return
	}
	a.startDialling(nb)
}

func (a *attachment) metStranger(addr netip.Addr, methods wire.Value) {
	if nb, ok := a.neighbour(addr); ok && nb.at.Port() == 0 {
		nb.problem = fmt.Errorf("%w: it offers %.80s", errNoSharedMethod, methods.String())
	}
}

// connected reports, with the lock held, whether nb needs no new channel.
func (a *attachment) connected(nb *neighbour) bool {
	if nb.channel != nil {
		return addrPort(nb.channel.RemoteAddr()) == nb.at
	}
	return a.standby && a.node.twin(a, nb.identity) != nil
}

// twin returns the channel to a node over the other attachment of a's interface.
func (n *Node) twin(a *attachment, peer netip.Addr) *channel {
	for _, c := range n.channels {
		if c.attachment.Index == a.Index && c.attachment.Hardened != a.Hardened && c.peer.Address == peer && !c.silent {
			return c
		}
	}
	return nil
}

// startDialling is called with the lock held.
func (a *attachment) startDialling(nb *neighbour) {
	if a.open && nb.hangUp == nil && !a.connected(nb) {
		ctx, cancel := context.WithCancel(a.life)
		nb.hangUp = cancel
		at := nb.at
		a.tasks.Go(func() { a.keepDialling(ctx, nb, at) })
	}
}

// keepDialling opens and serves channels to a neighbour, one after another,
// until the neighbour moves or is no longer heard.
func (a *attachment) keepDialling(ctx context.Context, nb *neighbour, at netip.AddrPort) {
	n := a.node
	for wait := minRedial; ; wait = min(2*wait, maxRedial) {
		began := time.Now()
		conn, err := a.transport.Dial(ctx, net.UDPAddrFromAddrPort(at), n.linkTLS(channelProtocol), linkConfig())
		if err == nil {
			err = a.serveChannel(conn, conn.AcceptStream)
		}
		n.mu.Lock()
		if ctx.Err() == nil {
			a.failed(nb, err)
			if nb.stale() || a.connected(nb) {
				nb.stopDialling()
			}
		}
		n.mu.Unlock()
		if time.Since(began) > time.Second { // only quick refusals need slowing down
			wait = minRedial
		}
		if !pause(ctx, wait, nil) {
			return
		}
	}
}

// answer serves a connection that a neighbour has dialled.
func (a *attachment) answer(conn *quic.Conn) {
	if conn.ConnectionState().TLS.NegotiatedProtocol == joinProtocol {
		a.servePledge(conn)
		return
	}
	err := a.serveChannel(conn, conn.OpenStreamSync)
	a.node.mu.Lock()
	defer a.node.mu.Unlock()
	if nb, ok := a.neighbour(addrPort(conn.RemoteAddr()).Addr()); ok {
		a.failed(nb, err)
		if nb.channel == nil {
			a.announce.raise()
		}
	}
}

// failed records why a neighbour has no channel, with the lock held.
func (a *attachment) failed(nb *neighbour, err error) {
	if nb.channel != nil || a.life.Err() != nil {
		return
	}
	err = explain(err)
	if !a.connected(nb) && (nb.problem == nil || adviceFor(nb.problem) != adviceFor(err)) {
		a.node.log.Warn("no channel to a neighbour", "interface", a.Name, "address", nb.at.Addr(), "reason", err)
	}
	nb.problem = err
}

// serveChannel admits the peer, then serves the channel until it ends, and
// returns the reason. routingStream opens or accepts the stream for RPL.
func (a *attachment) serveChannel(conn *quic.Conn, routingStream func(context.Context) (*quic.Stream, error)) error {
	defer context.AfterFunc(a.life, func() { hangUp(conn, context.Cause(a.life)) })()
	c, err := a.greet(conn, routingStream)
	if err == nil {
		err = c.serve()
	}
	hangUp(conn, err)
	return err
}

// greet returns a channel once each end has said that it admits the other. The
// end that answered speaks first, so that it always sees the dialler's certificate.
func (a *attachment) greet(conn *quic.Conn, routingStream func(context.Context) (*quic.Stream, error)) (*channel, error) {
	timeout := time.AfterFunc(greetTimeout, func() { hangUp(conn, errNoAnswer) })
	defer timeout.Stop()
	routing, streamErr := routingStream(context.Background()) // it ends with the connection
	m, err := a.node.admit(conn)
	switch {
	case err != nil:
		return nil, err
	case m.peer.Address == a.node.self.Address:
		return nil, errOwnAddress
	case streamErr != nil:
		return nil, streamErr
	}
	greeting := []byte{0}
	if _, err := routing.Write(greeting); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(routing, greeting); err != nil {
		return nil, err
	}
	return newChannel(a, m, routing)
}
