package memnet

import (
	"bytes"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/media"
)

const (
	maxQueued    = 4096   // datagrams on their way to one port; more are dropped
	ipv6Overhead = 40 + 8 // the IPv6 and UDP headers that a real datagram would have
)

type port struct {
	plug      *plug
	addr      netip.AddrPort
	heard     func(netip.AddrPort, []byte)
	queue     []datagram // guarded by the network's lock
	arrived   chan struct{}
	closed    chan struct{}
	closeOnce sync.Once
}

type datagram struct {
	from, to netip.AddrPort
	data     []byte
	due      time.Time
}

func (p *port) Addr() netip.AddrPort { return p.addr }

func (p *port) Send(b []byte, to netip.AddrPort) error {
	wire := p.plug.wire
	wire.net.mu.Lock()
	defer wire.net.mu.Unlock()
	c := wire.conditions
	if p.plug.down || c.Cut || c.Silent || c.MTU > 0 && len(b)+ipv6Overhead > c.MTU {
		return nil
	}
	d := datagram{from: p.addr, to: to, data: bytes.Clone(b), due: time.Now().Add(c.Delay)}
	for _, other := range wire.plugs {
		if other == p.plug || other.down {
			continue
		}
		for _, peer := range other.ports {
			if (to == peer.addr || to == media.AllNeighbours()) && wire.net.random.Float64() >= c.Loss {
				peer.enqueue(d)
			}
		}
	}
	return nil
}

func (p *port) enqueue(d datagram) {
	if len(p.queue) < maxQueued {
		p.queue = append(p.queue, d)
	}
	select {
	case p.arrived <- struct{}{}:
	default:
	}
}

func (p *port) dequeue() (d datagram, ok bool) {
	p.plug.wire.net.mu.Lock()
	defer p.plug.wire.net.mu.Unlock()
	if len(p.queue) == 0 {
		return d, false
	}
	d, p.queue[0] = p.queue[0], d
	p.queue = p.queue[1:]
	return d, true
}

func (p *port) Receive(b []byte) (int, netip.AddrPort, error) {
	for {
		d, ok := p.dequeue()
		if !ok {
			select {
			case <-p.arrived:
				continue
			case <-p.closed:
				return 0, netip.AddrPort{}, net.ErrClosed
			}
		}
		if wait := time.Until(d.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-p.closed:
				return 0, netip.AddrPort{}, net.ErrClosed
			}
		}
		if d.to == p.addr {
			return copy(b, d.data), d.from, nil
		}
		p.heard(d.from, d.data)
	}
}

func (p *port) Close() error {
	p.closeOnce.Do(func() { close(p.closed) })
	p.plug.wire.net.mu.Lock()
	defer p.plug.wire.net.mu.Unlock()
	p.plug.ports, p.queue = without(p.plug.ports, p), nil
	return nil
}
