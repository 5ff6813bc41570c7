// Package memnet is hosts and wires in memory, for running many ACP nodes in
// one process. A wire can be cut, silenced, delayed or made lossy at any time.
//
// It uses no sockets and starts no goroutines, so it works under
// testing/synctest. Everything is safe for concurrent use.
package memnet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/media"
)

// Network owns a set of hosts and wires.
type Network struct {
	mu     sync.Mutex // guards every host, wire and plug
	random *rand.Rand
	serial int
}

// New returns an empty network. The seed drives the loss on its wires.
func New(seed uint64) *Network {
	return &Network{random: rand.New(rand.NewPCG(seed, 0))}
}

// Conditions is the state of a wire. The zero value is a perfect one.
type Conditions struct {
	Cut    bool          // the interfaces lose carrier
	Silent bool          // everything is dropped, but carrier stays
	Loss   float64       // the share of datagrams dropped, from 0 to 1
	Delay  time.Duration // one way
	MTU    int           // larger IPv6 packets are silently dropped; 0 is no limit
}

// Wire is a link. With more than two interfaces plugged in, it is a LAN.
type Wire struct {
	net        *Network
	conditions Conditions
	plugs      []*plug
}

// NewWire returns a perfect wire with nothing plugged in.
func (n *Network) NewWire() *Wire { return &Wire{net: n} }

// Set replaces the wire's conditions.
func (w *Wire) Set(c Conditions) {
	w.net.mu.Lock()
	defer w.net.mu.Unlock()
	w.conditions = c
	w.notify()
}

// carrier reports whether the wire is whole and has two live ends.
func (w *Wire) carrier() bool {
	live := 0
	for _, p := range w.plugs {
		if !p.down {
			live++
		}
	}
	return live >= 2 && !w.conditions.Cut
}

func (w *Wire) notify() {
	for _, p := range w.plugs {
		p.host.notify()
	}
}

// Host is one machine's interfaces. It implements [media.Media].
type Host struct {
	net      *Network
	plugs    []*plug
	watchers []*func()
}

// A plug is an interface: where a host meets a wire.
type plug struct {
	name  string
	index int
	host  *Host
	wire  *Wire
	down  bool
	ports []*port
}

// NewHost returns a host with no interfaces.
func (n *Network) NewHost() *Host { return &Host{net: n} }

// Plug gives the host an interface on the wire, in place of any of that name.
func (h *Host) Plug(name string, w *Wire) {
	h.Unplug(name)
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.net.serial++
	p := &plug{name: name, index: h.net.serial, host: h, wire: w}
	h.plugs, w.plugs = append(h.plugs, p), append(w.plugs, p)
	w.notify()
}

// Unplug deletes an interface, if there is one of that name.
func (h *Host) Unplug(name string) {
	h.change(name, func(p *plug) {
		p.down = true
		h.plugs, p.wire.plugs = without(h.plugs, p), without(p.wire.plugs, p)
	})
}

// SetUp enables or disables an interface, if there is one of that name. The
// other end of a two-ended wire follows with its carrier.
func (h *Host) SetUp(name string, up bool) {
	h.change(name, func(p *plug) { p.down = !up })
}

func (h *Host) change(name string, apply func(*plug)) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	if i := slices.IndexFunc(h.plugs, func(p *plug) bool { return p.name == name }); i >= 0 {
		p := h.plugs[i]
		apply(p)
		h.notify()
		p.wire.notify()
	}
}

func (h *Host) notify() {
	for _, changed := range h.watchers {
		(*changed)()
	}
}

// Interfaces implements [media.Media]. They all count as hardened, since no IP
// stack lies beneath them.
func (h *Host) Interfaces(match func(name string) bool) ([]media.Interface, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	var list []media.Interface
	for _, p := range h.plugs {
		if match(p.name) {
			list = append(list, media.Interface{
				Name: p.name, Index: p.index, Up: !p.down && p.wire.carrier(), Hardened: true,
				Address: netip.AddrFrom16([16]byte{0xfe, 0x80, 13: byte(p.index >> 16), byte(p.index >> 8), byte(p.index)}),
			})
		}
	}
	return list, nil
}

// Watch implements [media.Media].
func (h *Host) Watch(ctx context.Context, changed func()) error {
	h.net.mu.Lock()
	h.watchers = append(h.watchers, &changed)
	h.net.mu.Unlock()
	changed()
	<-ctx.Done()
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	h.watchers = without(h.watchers, &changed)
	return nil
}

// Open implements [media.Media].
func (h *Host) Open(ifc media.Interface, heard func(netip.AddrPort, []byte)) (media.Port, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	i := slices.IndexFunc(h.plugs, func(p *plug) bool { return p.index == ifc.Index })
	if i < 0 {
		return nil, fmt.Errorf("interface %s has gone", ifc.Name)
	}
	h.net.serial++
	p := &port{
		plug: h.plugs[i], heard: heard, arrived: make(chan struct{}, 1), closed: make(chan struct{}),
		addr: netip.AddrPortFrom(ifc.Address, 1<<15|uint16(h.net.serial)),
	}
	p.plug.ports = append(p.plug.ports, p)
	return p, nil
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(t T) bool { return t == item })
}
