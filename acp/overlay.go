package acp

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// forward delivers or passes on a batch of packets. from is nil for this node's
// own. Consecutive packets for one address are routed and queued together.
func (n *Node) forward(batch []byte, l lane, from *channel) {
	var to netip.Addr
	start, end := 0, 0 // the run of frames for to
	for frame := range frames(batch) {
		p := packet(frame[frameHeader:])
		valid := p.valid() // a probe is not
		local := valid && p.destination() == n.self.Address
		onward := valid && !local && (from == nil || p.spendHop())
		if !onward || p.destination() != to {
			n.route(batch[start:end], to, l, from)
			start = end
		}
		end += len(frame)
		if onward {
			to = p.destination()
		} else {
			start = end
		}
		if valid && from != nil {
			from.delivered.Add(1)
		}
		if local {
			n.deliver(p)
		}
	}
	n.route(batch[start:end], to, l, from)
}

// route queues packets for the next hop. Like any router it drops what it cannot
// send, and leaves recovery to the ends.
func (n *Node) route(run []byte, to netip.Addr, l lane, from *channel) {
	if len(run) == 0 {
		return
	}
	n.mu.Lock()
	link, ok := n.router.NextHop(to)
	next := n.channels[grasp.Link(link)]
	if !ok || next == from { // sending it back could only make a loop
		n.unroutable++
		n.mu.Unlock()
		return
	}
	if l == urgentLane {
		n.lastUrgent = time.Now()
	}
	n.mu.Unlock()
	next.expectAnswer()
	_ = next.lanes[l].write(run)
}

// giveWay holds bulk back for a moment after an urgent packet. A lane's priority
// orders only this node's queue; the pause also empties the wire's and the
// neighbour's. It waits once, so that urgent traffic cannot starve bulk.
func (n *Node) giveWay() {
	const hush = 10 * time.Millisecond
	n.mu.Lock()
	until := n.lastUrgent.Add(hush)
	n.mu.Unlock()
	time.Sleep(time.Until(until))
}

func (n *Node) deliver(p packet) {
	switch {
	case p.protocol() == protocolUDP:
		n.overlay.enqueue(p)
	case p.protocol() == protocolICMP && p.icmpType() == echoRequest:
		n.sendEcho(p.source(), echoReply, p.data())
	case p.protocol() == protocolICMP && p.icmpType() == echoReply && len(p.data()) == 16:
		n.mu.Lock()
		defer n.mu.Unlock()
		select {
		case n.pings[binary.BigEndian.Uint64(p.data())] <- time.Duration(binary.BigEndian.Uint64(p.data()[8:])):
		default: // answered already
		}
	}
}

func (n *Node) sendEcho(to netip.Addr, kind byte, data []byte) {
	n.forward(appendPacket(nil, n.self.Address, to, protocolICMP, [upperHeader]byte{kind}, data), normalLane, nil)
}

// Ping sends echo requests across the overlay until one is answered or ctx
// ends, and returns that one's round-trip time.
func (n *Node) Ping(ctx context.Context, to netip.Addr) (time.Duration, error) {
	if n.keyring == nil {
		return 0, errPledge
	}
	// An echo carries the number of its call, then the time when it was sent.
	id, began, replies := rand.Uint64(), time.Now(), make(chan time.Duration, 1)
	n.mu.Lock()
	n.pings[id] = replies
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.pings, id)
	}()
	for {
		n.sendEcho(to, echoRequest, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, id), uint64(time.Since(began))))
		select {
		case sent := <-replies:
			return time.Since(began) - sent, nil
		case <-time.After(min(20*time.Millisecond+time.Since(began)/8, time.Second)):
		case <-ctx.Done():
			return 0, fmt.Errorf("no answer from %s: %w", to, ctx.Err())
		case <-n.life.Done():
			return 0, errStopped
		}
	}
}

// An overlayPort is the UDP socket that end-to-end QUIC runs on. The port number
// gives a connection's class, and so the lane of its packets in both directions.
type overlayPort struct {
	node   *Node
	inbox  chan *buffer
	closed chan struct{}
}

type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return &buffer{make([]byte, 0, frameHeader+maxPacket)} }}

func classPort(c grasp.Class) uint16 { return wire.Port + uint16(c) }

func newOverlayPort(n *Node) *overlayPort {
	return &overlayPort{node: n, inbox: make(chan *buffer, 1024), closed: make(chan struct{})}
}

func (o *overlayPort) Addr() netip.AddrPort { return o.node.Addr() }

func (o *overlayPort) Send(data []byte, to netip.AddrPort) error {
	b := buffers.Get().(*buffer)
	defer buffers.Put(b)
	b.bytes = appendPacket(b.bytes[:0], o.node.self.Address, to.Addr(), protocolUDP, udpHeader(to.Port(), len(data)), data)
	o.node.forward(b.bytes, lane(to.Port()-wire.Port), nil)
	return nil
}

// enqueue drops the packet if the inbox is full, or if its port is no class's.
func (o *overlayPort) enqueue(p packet) {
	if p.sourcePort() < classPort(grasp.Normal) || p.sourcePort() > classPort(grasp.Bulk) {
		return
	}
	b := buffers.Get().(*buffer)
	b.bytes = append(b.bytes[:0], p...)
	select {
	case o.inbox <- b:
	default:
	}
}

func (o *overlayPort) Receive(into []byte) (int, netip.AddrPort, error) {
	select {
	case b := <-o.inbox:
		defer buffers.Put(b)
		p := packet(b.bytes)
		return copy(into, p.data()), netip.AddrPortFrom(p.source(), p.sourcePort()), nil
	case <-o.closed:
		return 0, netip.AddrPort{}, net.ErrClosed
	}
}

func (o *overlayPort) Close() error {
	close(o.closed)
	return nil
}
