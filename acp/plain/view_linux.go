package plain

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/tendril/tendril/grasp"
)

// A view is the state of the interfaces at one time. It is replaced, never changed.
type view struct {
	links    []link
	up       []grasp.Link
	loopback link
	addr     netip.Addr
	routes   sync.Map // netip.Addr to *link: what the kernel has said during this view
}

type link struct {
	id      grasp.Link
	name    string
	index   int
	addrs   []netip.Addr // usable ones; a link-local one has the name as its zone
	sockets *sockets     // nil while the interface is missing
}

// refresh takes a new view, and moves the sockets of an interface that was
// made again. One goroutine calls it at a time.
func (n *Network) refresh() error {
	old, v := n.view.Load(), &view{links: make([]link, len(n.names))}
	interfaces, err := net.Interfaces()
	if err != nil {
		return fmt.Errorf("list interfaces: %w", err)
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("list addresses: %w", err)
	}
	var failures []error
	for i, name := range n.names {
		l := &v.links[i]
		*l = link{id: grasp.Link(i + 1), name: name}
		at := slices.IndexFunc(interfaces, func(ifc net.Interface) bool { return ifc.Name == name })
		if at >= 0 {
			l.index, l.addrs = interfaces[at].Index, usable(addrs, interfaces[at])
		}
		if err := n.attach(l, &old.links[i]); err != nil {
			failures = append(failures, fmt.Errorf("plain GRASP on %q: %w", name, err))
		} else if interfaces[at].Flags&net.FlagUp != 0 {
			v.up = append(v.up, l.id)
		}
	}
	for _, ifc := range interfaces {
		if ifc.Flags&net.FlagLoopback != 0 {
			v.loopback.addrs = usable(addrs, ifc)
		}
	}
	for i := range v.links {
		if addr := v.addrOn(&v.links[i]); !v.addr.IsValid() || isLinkLocal(v.addr) && addr.IsGlobalUnicast() {
			v.addr = addr
		}
	}
	n.view.Store(v)
	return errors.Join(failures...)
}

func (n *Network) attach(l, was *link) (err error) {
	if was.sockets != nil && was.index == l.index {
		l.sockets = was.sockets
		return nil
	}
	if was.sockets != nil {
		was.sockets.close()
	}
	if l.index == 0 {
		return errors.New("there is no such interface; `ip link` lists them")
	}
	l.sockets, err = n.listen(*l)
	return err
}

func usable(all []netlink.Addr, ifc net.Interface) []netip.Addr {
	var addrs []netip.Addr
	for _, a := range all {
		addr, _ := netip.AddrFromSlice(a.IP)
		if a.LinkIndex != ifc.Index || a.Flags&unix.IFA_F_DADFAILED != 0 {
			continue
		}
		if addr = addr.Unmap(); isLinkLocal(addr) {
			addr = addr.WithZone(ifc.Name)
		}
		addrs = append(addrs, addr)
	}
	return addrs
}

func isLinkLocal(a netip.Addr) bool { return a.Is6() && a.IsLinkLocalUnicast() }
func isRoutable6(a netip.Addr) bool { return a.Is6() && a.IsGlobalUnicast() }
func isRoutable4(a netip.Addr) bool { return a.Is4() && a.IsGlobalUnicast() }

func (l *link) first(wanted func(netip.Addr) bool) netip.Addr {
	if i := slices.IndexFunc(l.addrs, wanted); i >= 0 {
		return l.addrs[i]
	}
	return netip.Addr{}
}

// link returns a link with nothing on it for a number that is not one.
func (v *view) link(l grasp.Link) *link {
	if l == 0 || int(l) > len(v.links) {
		return new(link)
	}
	return &v.links[l-1]
}

func (v *view) addrOn(l *link) netip.Addr {
	addr := l.first(isRoutable6)
	for i := 0; i < len(v.links) && !addr.IsValid(); i++ {
		addr = v.links[i].first(isRoutable6)
	}
	return cmp.Or(addr, v.loopback.first(isRoutable6), l.first(isRoutable4), l.first(isLinkLocal))
}

// holder returns the link that has an address, or nil.
func (v *view) holder(addr netip.Addr) *link {
	for i := range v.links {
		if slices.Contains(v.links[i].addrs, addr) {
			return &v.links[i]
		}
	}
	return nil
}

func (v *view) owns(addr netip.Addr) bool { return addr == v.addr || v.holder(addr) != nil }

// route returns the link that leads to an address. A locator comes from
// anyone on a link, and must not make this node connect elsewhere.
func (v *view) route(to netip.Addr) (*link, error) {
	if l := v.holder(to); l != nil { // another instance on this host
		return l, nil
	}
	if isLinkLocal(to) {
		for i := range v.links {
			if l := &v.links[i]; l.name == to.Zone() || to.Zone() == "" && len(v.links) == 1 {
				return l, nil
			}
		}
		return nil, fmt.Errorf("%v needs the zone of a plain GRASP interface, as in %v", to, to.WithZone(v.links[0].name))
	}
	if l, ok := v.routes.Load(to); ok {
		return l.(*link), nil
	}
	routes, err := netlink.RouteGet(to.AsSlice())
	if err != nil {
		return nil, fmt.Errorf("find a route to %v: %w", to, err)
	}
	for i := range v.links {
		if l := &v.links[i]; len(routes) > 0 && routes[0].LinkIndex == l.index {
			v.routes.Store(to, l)
			return l, nil
		}
	}
	return nil, fmt.Errorf("the route to %v leaves by an interface that is not named for plain GRASP", to)
}
