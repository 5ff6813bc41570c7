package plain

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
)

// A Network is GRASP on bare interfaces. It is a [grasp.BareNetwork], with one
// link for each interface.
type Network struct {
	names []string // link l is names[l-1]
	port  uint16   // for TCP, and the source of multicasts (RFC 8990 §2.8.4)
	view  atomic.Pointer[view]

	datagrams chan grasp.Datagram
	streams   chan grasp.Stream
	outbox    outbox

	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
}

var _ grasp.BareNetwork = (*Network)(nil)

// Open starts GRASP on the named interfaces, which must exist. It follows them
// as they change address, go down, or are made again. It listens on TCP port
// 7017, or on any port if another GRASP instance on this host has that one.
func Open(interfaces ...string) (*Network, error) {
	if len(interfaces) == 0 {
		return nil, errors.New("plain GRASP needs an interface")
	}
	n, err := open(interfaces, wire.Port)
	if errors.Is(err, syscall.EADDRINUSE) {
		n, err = open(interfaces, 0)
	}
	return n, err
}

func open(interfaces []string, port uint16) (*Network, error) {
	n := &Network{port: port, datagrams: make(chan grasp.Datagram, 4096), streams: make(chan grasp.Stream, 64)}
	for _, name := range interfaces {
		if !slices.Contains(n.names, name) {
			n.names = append(n.names, name)
		}
	}
	n.life, n.stop = context.WithCancel(context.Background())
	n.view.Store(&view{links: make([]link, len(n.names))})
	if err := n.refresh(); err != nil {
		n.Close()
		return nil, err
	}
	n.tasks.Go(func() {
		tick := time.NewTicker(time.Second)
		defer tick.Stop()
		for {
			select {
			case <-tick.C:
				_ = n.refresh() // an interface that has gone is down until it is back
			case <-n.life.Done():
				return
			}
		}
	})
	return n, nil
}

// Close closes the network's own sockets, but not the streams that it has
// handed out. It always returns nil.
func (n *Network) Close() error {
	n.stop()
	n.outbox.close()
	n.tasks.Wait()
	for {
		select {
		case s := <-n.streams:
			s.Close()
		default:
			return nil
		}
	}
}

// Addr implements [grasp.Network], with the best address of any link.
func (n *Network) Addr() netip.AddrPort { return netip.AddrPortFrom(n.view.Load().addr, n.port) }

// LinkAddr implements [grasp.BareNetwork]. It prefers a routable IPv6 address,
// first on the link, then on another link or the loopback interface; then an
// IPv4 address on the link; and last the link-local address.
func (n *Network) LinkAddr(l grasp.Link) netip.AddrPort {
	v := n.view.Load()
	return netip.AddrPortFrom(v.addrOn(v.link(l)), n.port)
}

// LinkLocalAddr implements [grasp.BareNetwork].
func (n *Network) LinkLocalAddr(l grasp.Link) netip.AddrPort {
	return netip.AddrPortFrom(n.view.Load().link(l).first(isLinkLocal), n.port)
}

// LinkOf implements [grasp.BareNetwork].
func (n *Network) LinkOf(s grasp.Stream) grasp.Link {
	if s, ok := s.(*stream); ok {
		return s.link
	}
	return 0
}

// Links implements [grasp.Network].
func (n *Network) Links() []grasp.Link { return n.view.Load().up }

// Multicast implements [grasp.Network].
func (n *Network) Multicast(l grasp.Link, msg []byte) error {
	on := n.view.Load().link(l)
	if on.sockets == nil {
		return fmt.Errorf("link %d is down", l)
	}
	if err := on.sockets.multicast(msg); err != nil {
		return fmt.Errorf("multicast on %s: %w", on.name, err)
	}
	return nil
}

// Receive implements [grasp.Network].
func (n *Network) Receive(ctx context.Context) (grasp.Datagram, error) {
	return next(ctx, n.life, n.datagrams)
}

// Accept implements [grasp.Network].
func (n *Network) Accept(ctx context.Context) (grasp.Stream, error) {
	return next(ctx, n.life, n.streams)
}

func next[T any](ctx, life context.Context, from <-chan T) (item T, err error) {
	select {
	case item = <-from:
		return item, nil
	case <-ctx.Done():
		return item, ctx.Err()
	case <-life.Done():
		return item, net.ErrClosed
	}
}

// Dial implements [grasp.Network]. Each stream is a TCP connection, so the
// class makes no difference. It refuses an address whose route leaves by an
// interface that was not named.
func (n *Network) Dial(ctx context.Context, to netip.AddrPort, _ grasp.Class) (grasp.Stream, error) {
	v := n.view.Load()
	if to.Port() == n.port && v.owns(to.Addr()) {
		return n.dialSelf(ctx, to)
	}
	on, err := v.route(to.Addr())
	if err != nil {
		return nil, err
	}
	return dial(ctx, on, to)
}

// dialSelf works whatever state the interfaces are in.
func (n *Network) dialSelf(ctx context.Context, at netip.AddrPort) (grasp.Stream, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, socketFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	near, far := newStream(fds[0], 0, at), newStream(fds[1], 0, at)
	select {
	case n.streams <- far:
		return near, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.life.Done():
		err = net.ErrClosed
	}
	return nil, errors.Join(err, near.Close(), far.Close())
}
