package acp

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/internal/rpl"
	"github.com/tendril/tendril/grasp"
)

// A channel is the secure connection to one neighbour over one interface
// (RFC 8994 §6.8). It is a link both to RPL and to GRASP.
type channel struct {
	*member
	attachment *attachment
	routing    *quic.Stream
	lanes      [lanes]laneWriter
	toRoute    signal       // the router has something to say
	delivered  atomic.Int32 // overlay packets received since liveness last looked
	resting    atomic.Bool  // liveness wants to be woken when a packet is sent
	woken      signal
	link       grasp.Link
	since      time.Time
	silent     bool // guarded by the node's lock
}

func newChannel(a *attachment, m *member, routing *quic.Stream) (*channel, error) {
	c := &channel{member: m, attachment: a, routing: routing, toRoute: newSignal(), woken: newSignal(), since: time.Now()}
	routing.SetPriority(0, false)
	c.lanes[bulkLane].giveWay = a.node.giveWay
	for l := range lanes {
		if err := c.lanes[l].open(m.Conn, l); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// serve puts the channel to use until it ends, and returns the reason.
func (c *channel) serve() error {
	nb, err := c.add()
	if err != nil {
		return err
	}
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(c.watchLiveness)
	tasks.Go(c.sendRouting)
	tasks.Go(func() {
		hangUp(c.Conn, readFrames(c.routing, c.receiveRouting))
	})
	err = c.guard(c.serveLane)
	c.remove(nb, err)
	return err
}

// add makes c the neighbour's channel, in place of any that it outdates.
func (c *channel) add() (*neighbour, error) {
	n, a := c.node, c.attachment
	n.mu.Lock()
	defer n.mu.Unlock()
	at := addrPort(c.RemoteAddr())
	nb, ok := a.neighbour(at.Addr())
	if !ok {
		return nil, errors.New("too many neighbours on one interface")
	}
	nb.identity = c.peer.Address
	twin := n.twin(a, c.peer.Address)
	if twin != nil && !a.Hardened || nb.redundant(at) {
		return nil, errors.New("another channel already joins these nodes on this link")
	}
	for _, outdated := range []*channel{nb.channel, twin} {
		if outdated != nil {
			a.tasks.Go(func() { hangUp(outdated.Conn, errReplaced) })
		}
	}
	if nb.hangUp == nil {
		nb.moveTo(at)
	}
	nb.channel, nb.problem = c, nil
	n.lastLink++
	c.link = n.lastLink
	n.channels[c.link] = c
	n.router.AddLink(rpl.Link(c.link), rpl.Neighbour{Addr: c.peer.Address, Slow: a.Slow, Signal: c.toRoute.raise})
	n.noteLinks()
	n.log.Info("channel up", "peer", c.peer.Name, "interface", a.Name, "hardened", a.Hardened)
	return nb, nil
}

func (c *channel) remove(nb *neighbour, why error) {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	if nb.channel == c {
		nb.channel, nb.problem = nil, explain(why)
	}
	delete(n.channels, c.link)
	n.router.RemoveLink(rpl.Link(c.link), time.Now())
	n.noteLinks()
	n.log.Info("channel down", "peer", c.peer.Name, "interface", c.attachment.Name, "reason", explain(why))
}

func (c *channel) serveLane(l lane, r io.Reader) error {
	return readFrames(r, func(batch []byte) error {
		if l == graspLane {
			return c.receiveGRASP(batch)
		}
		c.node.forward(batch, l, c)
		return nil
	})
}

func (c *channel) receiveRouting(batch []byte) error {
	n := c.node
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noteChange()
	for frame := range frames(batch) {
		if err := n.router.Receive(rpl.Link(c.link), frame[frameHeader:], time.Now()); err != nil {
			return err
		}
	}
	return nil
}

func (c *channel) sendRouting() {
	n := c.node
	for {
		select {
		case <-c.Context().Done():
			return
		case <-c.toRoute:
		}
		var batch []byte
		n.mu.Lock()
		for msg := n.router.Next(rpl.Link(c.link)); msg != nil; msg = n.router.Next(rpl.Link(c.link)) {
			batch = appendFrame(batch, msg)
		}
		n.mu.Unlock()
		if _, err := c.routing.Write(batch); err != nil {
			hangUp(c.Conn, err)
			return
		}
	}
}
