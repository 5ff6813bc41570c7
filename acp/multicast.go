package acp

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// The ACP has no IP multicast. GRASP's is copied reliably to each neighbour,
// and each channel counts as a link (RFC 8994 §6.9.2).

// Links implements [grasp.Network]: it lists the channels that answer.
func (n *Node) Links() []grasp.Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.links
}

// noteLinks is called with the lock held when a channel comes, goes or falls silent.
func (n *Node) noteLinks() {
	links := make([]grasp.Link, 0, len(n.channels))
	for link, c := range n.channels {
		if !c.silent {
			links = append(links, link)
		}
	}
	slices.Sort(links)
	n.links = links
	n.noteChange()
}

// Multicast implements [grasp.Network].
func (n *Node) Multicast(l grasp.Link, msg []byte) error {
	if len(msg) > maxFrame {
		return fmt.Errorf("a message of %d bytes is over a link's limit of %d", len(msg), maxFrame)
	}
	n.mu.Lock()
	c := n.channels[l]
	n.mu.Unlock()
	if c == nil {
		return fmt.Errorf("link %d is down", l)
	}
	return c.lanes[graspLane].write(appendFrame(make([]byte, 0, frameHeader+len(msg)), msg))
}

// Respond implements [grasp.Network]. A link has only one neighbour to send to.
func (n *Node) Respond(l grasp.Link, _ netip.AddrPort, msg []byte) error { return n.Multicast(l, msg) }

// Receive implements [grasp.Network].
func (n *Node) Receive(ctx context.Context) (grasp.Datagram, error) {
	return await(ctx, n, n.received)
}

// receiveGRASP waits for Receive, which in time fills the sender's queue.
func (c *channel) receiveGRASP(batch []byte) error {
	from := netip.AddrPortFrom(c.peer.Address, wire.Port)
	for frame := range frames(batch) {
		select {
		case c.node.received <- grasp.Datagram{Link: c.link, From: from, Data: bytes.Clone(frame[frameHeader:])}:
		case <-c.Context().Done():
			return context.Cause(c.Context())
		}
	}
	return nil
}

// await receives from ch, unless ctx ends or the node stops first.
func await[T any](ctx context.Context, n *Node, ch <-chan T) (value T, err error) {
	select {
	case value = <-ch:
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.life.Done():
		err = errStopped
	}
	return value, err
}
