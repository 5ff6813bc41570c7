// Package grasptest is a GRASP domain in memory, for tests and examples. It
// needs no privilege and works under testing/synctest.
package grasptest

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// A Domain is a set of nodes and the links between them. A node can dial any
// other that links lead to. The zero Domain is empty and ready to use, and it
// is safe for concurrent use.
type Domain struct {
	mu       sync.Mutex
	nodes    []*Node
	links    map[grasp.Link][]*Node
	lastLink grasp.Link
}

// A Node is one member of a Domain. It is a [grasp.Network].
type Node struct {
	domain      *Domain
	addr        netip.AddrPort
	certificate *x509.Certificate
	datagrams   chan grasp.Datagram
	streams     chan grasp.Stream

	links []grasp.Link // guarded by domain.mu; replaced, never changed
	pipes []*stream    // guarded by domain.mu; those this node dialled
}

// Add makes a node, with the address fd00::1 for the first and so on. Its
// peers' streams return the certificate, which may be nil, from Peer.
func (d *Domain) Add(certificate *x509.Certificate) *Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := len(d.nodes) + 1
	return d.add(netip.AddrFrom16([16]byte{0: 0xfd, 14: byte(n >> 8), 15: byte(n)}), certificate)
}

// AddAt is like Add, for a node with a given address.
func (d *Domain) AddAt(addr netip.Addr, certificate *x509.Certificate) *Node {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.add(addr, certificate)
}

func (d *Domain) add(addr netip.Addr, certificate *x509.Certificate) *Node {
	n := &Node{
		domain: d, addr: netip.AddrPortFrom(addr, wire.Port), certificate: certificate,
		datagrams: make(chan grasp.Datagram, 1024), streams: make(chan grasp.Stream, 128),
	}
	d.nodes = append(d.nodes, n)
	return n
}

// Link joins two or more nodes by a new link.
func (d *Domain) Link(nodes ...*Node) grasp.Link {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.links == nil {
		d.links = make(map[grasp.Link][]*Node)
	}
	d.lastLink++
	d.links[d.lastLink] = slices.Clone(nodes)
	for _, n := range nodes {
		n.links = append(slices.Clip(n.links), d.lastLink)
	}
	return d.lastLink
}

// Cut removes a link, and breaks the streams between nodes that it separates.
func (d *Domain) Cut(l grasp.Link) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, n := range d.links[l] {
		n.links = slices.DeleteFunc(slices.Clone(n.links), func(other grasp.Link) bool { return other == l })
	}
	delete(d.links, l)
	for _, n := range d.nodes {
		for _, s := range n.pipes {
			if d.route(n, s.remote.addr) == nil {
				s.sever()
			}
		}
	}
}

// route returns the node at an address, if links lead there.
func (d *Domain) route(from *Node, to netip.AddrPort) *Node {
	reached := []*Node{from}
	for i := 0; i < len(reached); i++ {
		if reached[i].addr == to {
			return reached[i]
		}
		for _, l := range reached[i].links {
			for _, n := range d.links[l] {
				if !slices.Contains(reached, n) {
					reached = append(reached, n)
				}
			}
		}
	}
	return nil
}

// Addr implements [grasp.Network].
func (n *Node) Addr() netip.AddrPort { return n.addr }

// Locator is where the node's engine is found.
func (n *Node) Locator() grasp.Locator { return wire.IPLocator(wire.TCP, n.addr) }

// Links implements [grasp.Network].
func (n *Node) Links() []grasp.Link {
	n.domain.mu.Lock()
	defer n.domain.mu.Unlock()
	return n.links
}

// Multicast implements [grasp.Network].
func (n *Node) Multicast(l grasp.Link, msg []byte) error {
	return n.send(l, msg, func(to *Node) bool { return to != n })
}

// Respond implements [grasp.Network].
func (n *Node) Respond(l grasp.Link, addr netip.AddrPort, msg []byte) error {
	return n.send(l, msg, func(to *Node) bool { return to.addr == addr })
}

func (n *Node) send(l grasp.Link, msg []byte, wanted func(*Node) bool) (err error) {
	n.domain.mu.Lock()
	defer n.domain.mu.Unlock()
	if !slices.Contains(n.links, l) {
		return fmt.Errorf("link %d is down", l)
	}
	for _, to := range n.domain.links[l] {
		if !wanted(to) {
			continue
		}
		select {
		case to.datagrams <- grasp.Datagram{Link: l, From: n.addr, Data: bytes.Clone(msg)}:
		default:
			err = errors.New("the neighbour's queue is full")
		}
	}
	return err
}

// Receive implements [grasp.Network].
func (n *Node) Receive(ctx context.Context) (grasp.Datagram, error) {
	select {
	case d := <-n.datagrams:
		return d, nil
	case <-ctx.Done():
		return grasp.Datagram{}, ctx.Err()
	}
}

// Dial implements [grasp.Network].
func (n *Node) Dial(ctx context.Context, addr netip.AddrPort, _ grasp.Class) (grasp.Stream, error) {
	n.domain.mu.Lock()
	to := n.domain.route(n, addr)
	if to == nil {
		n.domain.mu.Unlock()
		return nil, fmt.Errorf("no route to %v", addr)
	}
	near, far := newStreams(n, to)
	n.pipes = append(slices.DeleteFunc(n.pipes, (*stream).isClosed), near)
	n.domain.mu.Unlock()
	select {
	case to.streams <- far:
		return near, nil
	case <-ctx.Done():
		near.Close()
		return nil, ctx.Err()
	}
}

// Accept implements [grasp.Network].
func (n *Node) Accept(ctx context.Context) (grasp.Stream, error) {
	select {
	case s := <-n.streams:
		return s, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A Cleaner runs functions when a test ends. A *testing.T is one.
type Cleaner interface{ Cleanup(func()) }

// Start runs an engine on the node until the test ends.
func (n *Node) Start(t Cleaner, opts grasp.Options) *grasp.Engine {
	engine := grasp.New(n, opts)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = engine.Run(ctx) }) // a Node never fails
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return engine
}

// Chain runs n engines in a row, each linked to the next, until ctx ends.
func Chain(ctx context.Context, n int) []*grasp.Engine {
	var d Domain
	engines := make([]*grasp.Engine, n)
	for i := range engines {
		node := d.Add(nil)
		if i > 0 {
			d.Link(d.nodes[i-1], node)
		}
		engines[i] = grasp.New(node, grasp.Options{})
		go engines[i].Run(ctx) //nolint:errcheck // a Node never fails
	}
	return engines
}
