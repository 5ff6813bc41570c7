// Package memkernel simulates Linux routers in memory, for labs and tests that
// have no network namespaces.
//
// A [Kernel] implements [linux.Kernel]. It changes as [linux.Snapshot.With]
// predicts, and a probe really travels from router to router and back, through
// each one's filters, rules and routes. Tests hold both to the real kernel.
//
// It has no sockets, so every TCP and UDP port is closed. It has no duplicate
// address detection, no packet rates, and no hashing of flows: a multipath route
// uses its first live path. A lost probe takes its whole timeout, which
// testing/synctest makes free.
//
// Everything in the package is safe for concurrent use.
package memkernel

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"

	"github.com/tendril/tendril/asa/tools/linux"
)

// A Network is a set of routers and the wires between them.
type Network struct {
	mu       sync.Mutex // guards every kernel and wire
	ports    int        // made so far, which gives each its MAC
	chance   *rand.Rand
	watchers []func(Port, bool)
}

// New returns an empty network.
func New() *Network { return &Network{chance: rand.New(rand.NewPCG(1, 1))} }

// Watch has f told whenever a port gains or loses carrier. Calls come in order,
// with the network locked, so f must neither block nor call this package.
func (n *Network) Watch(f func(p Port, carrier bool)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers = append(n.watchers, f)
}

// A Kernel is one router.
type Kernel struct {
	network *Network
	name    string
	state   linux.Snapshot
	ports   map[string]*port
	stale   []linux.Kind
	changed chan struct{}
}

// Add makes a router like a new network namespace whose loopback link is up. It
// does not forward until [linux.Forwarding4] or [linux.Forwarding6] is set.
func (n *Network) Add(name string) *Kernel {
	k := &Kernel{network: n, name: name, ports: map[string]*port{}, changed: make(chan struct{}, 1)}
	k.state = linux.Snapshot{
		Links: []linux.Link{{Name: linux.Loopback, Index: 1, Up: true, Carrier: true, MTU: 65536, MAC: "00:00:00:00:00:00"}},
		Addresses: []linux.Address{
			{Link: linux.Loopback, Prefix: netip.MustParsePrefix("127.0.0.1/8"), Scope: "host", Automatic: true},
			{Link: linux.Loopback, Prefix: netip.MustParsePrefix("::1/128"), Scope: "host", Automatic: true},
		},
		Rules: []linux.Rule{
			{Table: linux.LocalTable}, {Priority: 32766}, {Priority: 32767, Table: linux.DefaultTable},
			{IPv6: true, Table: linux.LocalTable}, {IPv6: true, Priority: 32766},
		},
	}
	for i := range k.state.Rules {
		k.state.Rules[i].Origin = linux.OriginKernel
	}
	for _, name := range linux.SysctlNames(linux.Loopback) {
		k.state.Sysctls = append(k.state.Sysctls, linux.Sysctl{Name: name})
	}
	return k
}

// Name returns the name that the router was added with.
func (k *Kernel) Name() string { return k.name }

// Snapshot implements [linux.Kernel].
func (k *Kernel) Snapshot(_ context.Context, kinds ...linux.Kind) (linux.Snapshot, error) {
	k.network.mu.Lock()
	defer k.network.mu.Unlock()
	s := k.state
	s.Links = slices.Clone(s.Links)
	for i, l := range s.Links {
		if p := k.ports[l.Name]; p != nil {
			s.Links[i].Counters = p.counters
		}
	}
	return s.Only(kinds...), nil
}

// Change implements [linux.Kernel].
func (k *Kernel) Change(_ context.Context, c linux.Change) error {
	k.network.mu.Lock()
	defer k.network.mu.Unlock()
	stale := []linux.Kind{c.Kind()}
	switch o := c.Object().(type) {
	case linux.Link:
		l, ok := k.state.Link(o.Name)
		if !ok || c.After == nil {
			return fmt.Errorf("%s cannot add or remove the link %s; a wire makes links", k.name, o.Name)
		}
		c.Before, l.Up, l.MTU = l, o.Up, o.MTU
		c.After, stale = l, linux.Kinds()
	case linux.Sysctl, linux.Address, linux.Chain, linux.Filter:
		stale = linux.Kinds()
	}
	next, err := k.state.With(c)
	if err != nil {
		return err
	}
	k.state = next
	k.announce(stale...)
	for _, l := range k.state.Links {
		if p := k.ports[l.Name]; p != nil {
			p.wire.settle()
		}
	}
	return nil
}

// Lookup implements [linux.Kernel].
func (k *Kernel) Lookup(_ context.Context, p linux.Packet) (linux.Decision, error) {
	k.network.mu.Lock()
	defer k.network.mu.Unlock()
	return k.state.Lookup(p), nil
}

func (k *Kernel) announce(kinds ...linux.Kind) {
	for _, kind := range kinds {
		if !slices.Contains(k.stale, kind) {
			k.stale = append(k.stale, kind)
		}
	}
	select {
	case k.changed <- struct{}{}:
	default:
	}
}

// Events implements [linux.Kernel].
func (k *Kernel) Events() (e linux.Events) {
	k.network.mu.Lock()
	defer k.network.mu.Unlock()
	e.Stale, k.stale = k.stale, nil
	return e
}

// Wait implements [linux.Kernel].
func (k *Kernel) Wait(ctx context.Context) error {
	select {
	case <-k.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
