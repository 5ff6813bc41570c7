package memkernel

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/tendril/tendril/asa/tools/linux"
)

const (
	defaultMTU = 1500
	minMTU6    = 1280
)

// A Port is one link of one router.
type Port struct {
	Kernel *Kernel
	Link   string
}

// Port names a link of the router.
func (k *Kernel) Port(link string) Port { return Port{k, link} }

type port struct {
	Port
	wire      *Wire
	mac       string
	linkLocal netip.Addr
	counters  linux.Counters
	cut       fault
}

type fault uint8

const (
	whole fault = iota
	unplugged
	silent
)

// A Wire joins two ports as a veth pair does, or any other number as a switch does.
type Wire struct {
	network *Network
	ports   []*port
	loss    float64
	delay   time.Duration
}

// Wire gives each port's router that link, up and with an MTU of 1500, and joins
// them. It panics if a router has the link already.
func (n *Network) Wire(ports ...Port) *Wire {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := &Wire{network: n}
	for _, p := range ports {
		w.ports = append(w.ports, p.Kernel.plug(p.Link, w))
	}
	w.settle()
	return w
}

func (k *Kernel) plug(link string, w *Wire) *port {
	if _, exists := k.state.Link(link); exists {
		panic(fmt.Sprintf("memkernel: %s has %s already", k.name, link))
	}
	k.network.ports++
	n := k.network.ports
	p := &port{
		Port: k.Port(link), wire: w,
		mac:       net.HardwareAddr{2, 0, 0, byte(n >> 16), byte(n >> 8), byte(n)}.String(),
		linkLocal: netip.AddrFrom16([16]byte{0xfe, 0x80, 11: 0xff, 0xfe, byte(n >> 16), byte(n >> 8), byte(n)}),
	}
	k.ports[link] = p
	s := &k.state
	s.Links = append(slices.Clip(s.Links), linux.Link{Name: link, Index: len(s.Links) + 1, Type: "veth", MAC: p.mac, Up: true, MTU: defaultMTU})
	for _, name := range linux.SysctlNames(link) {
		if setting, of := (linux.Sysctl{Name: name}).Setting(); of == link {
			s.Sysctls = append(slices.Clip(s.Sysctls), linux.Sysctl{Name: name, Value: s.Sysctl(setting.On("default"))})
		}
	}
	k.announce(linux.Kinds()...)
	return p
}

// Cut stops the wire, or only the given ports of it, from carrying packets. A
// silent cut leaves the carrier on.
func (w *Wire) Cut(silently bool, only ...Port) {
	if silently {
		w.set(silent, only)
	} else {
		w.set(unplugged, only)
	}
}

// Heal undoes [Wire.Cut].
func (w *Wire) Heal(only ...Port) { w.set(whole, only) }

func (w *Wire) set(f fault, only []Port) {
	w.network.mu.Lock()
	defer w.network.mu.Unlock()
	for _, p := range w.ports {
		if len(only) == 0 || slices.Contains(only, p.Port) {
			p.cut = f
		}
	}
	w.settle()
}

// Impair makes the wire lose a share of its packets, from 0 to 1, and delay the rest.
func (w *Wire) Impair(loss float64, delay time.Duration) {
	w.network.mu.Lock()
	defer w.network.mu.Unlock()
	w.loss, w.delay = loss, delay
}

func (p *port) link() linux.Link {
	l, _ := p.Kernel.state.Link(p.Link)
	return l
}

func (p *port) live() bool { return p.link().Up && p.cut != unplugged }

// settle brings each port's carrier and link-local address up to date.
func (w *Wire) settle() {
	pairBroken := len(w.ports) == 2 && (!w.ports[0].live() || !w.ports[1].live())
	for _, p := range w.ports {
		p.setCarrier(p.live() && !pairBroken)
		k, l := p.Kernel, p.link()
		_, has := k.state.Owner(p.linkLocal)
		if !has && l.Carrier && l.MTU >= minMTU6 && k.state.Sysctl(linux.DisableIPv6.On(l.Name)) == 0 {
			address := linux.Address{Link: l.Name, Prefix: netip.PrefixFrom(p.linkLocal, 64), Scope: "link", Automatic: true}
			k.state.Addresses = append(slices.Clip(k.state.Addresses), address)
			k.announce(linux.KindAddress)
		}
	}
}

func (p *port) setCarrier(on bool) {
	k, l := p.Kernel, p.link()
	if l.Carrier == on {
		return
	}
	k.state.Links = slices.Clone(k.state.Links)
	k.state.Links[l.Index-1].Carrier = on
	p.counters.CarrierChanges++
	k.announce(linux.KindLink)
	for _, watch := range k.network.watchers {
		watch(p.Port, on)
	}
}
