package linux

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"
	"github.com/mdlayher/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Netlink is the [Kernel] of one network namespace. Reading needs no
// privilege, except that filters are hidden without CAP_NET_ADMIN.
//
// It encodes its own messages, because an exact undo must hand back even the
// attributes that no library has a field for.
type Netlink struct {
	namespace netns.NsHandle
	watcher   *watcher

	mu        sync.Mutex // one exchange at a time, and the names below
	routing   *netlink.Conn
	filtering *netlink.Conn     // nil if the kernel has no netfilter
	names     map[uint32]string // of links, by index
	indexes   map[string]uint32
}

// OpenNetlink returns the kernel of the calling thread's network namespace. It
// stays with that namespace, whichever goroutine uses it.
func OpenNetlink() (_ *Netlink, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	k := &Netlink{}
	if k.namespace, err = netns.Get(); err != nil {
		return nil, fmt.Errorf("open the network namespace: %w", err)
	}
	if k.routing, err = dial(unix.NETLINK_ROUTE); err == nil {
		k.watcher, err = newWatcher()
	}
	if err != nil {
		return nil, multierror.Append(fmt.Errorf("open netlink: %w", err), k.Close())
	}
	k.filtering, _ = dial(unix.NETLINK_NETFILTER)
	return k, nil
}

func dial(family int) (*netlink.Conn, error) {
	conn, err := netlink.Dial(family, nil)
	if err == nil {
		_ = conn.SetOption(netlink.ExtendedAcknowledge, true) // old kernels only explain less
	}
	return conn, err
}

// Close releases the sockets. It changes nothing in the namespace.
func (k *Netlink) Close() error {
	errs := multierror.Append(nil, k.namespace.Close())
	for _, conn := range []*netlink.Conn{k.routing, k.filtering} {
		if conn != nil {
			errs = multierror.Append(errs, conn.Close())
		}
	}
	if k.watcher != nil {
		errs = multierror.Append(errs, k.watcher.close())
	}
	return errs.ErrorOrNil()
}

// inside calls f on a thread that is in the kernel's namespace.
func (k *Netlink) inside(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	here, err := netns.Get()
	if err != nil {
		return err
	}
	defer here.Close()
	if here.Equal(k.namespace) {
		return f()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			defer home.Close()
			err = netns.Set(k.namespace)
		}
		if err == nil {
			err = f()
		}
		// A thread that cannot go home stays locked, and so ends with the goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		done <- err
	}()
	return <-done
}

// Snapshot implements [Kernel].
func (k *Netlink) Snapshot(_ context.Context, kinds ...Kind) (s Snapshot, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	// Every other kind names links.
	if s.Links, err = k.links(); err != nil {
		return s, err
	}
	for _, kind := range Kinds() {
		if !slices.Contains(kinds, kind) {
			continue
		}
		switch kind {
		case KindSysctl:
			s.Sysctls, err = k.sysctls(s.Links)
		case KindAddress:
			s.Addresses, err = dump(k.routing, unix.RTM_GETADDR, make([]byte, unix.SizeofIfAddrmsg), k.decodeAddress)
		case KindRoute:
			s.Routes, err = dump(k.routing, unix.RTM_GETROUTE, make([]byte, unix.SizeofRtMsg), k.decodeListedRoute)
		case KindRule:
			s.Rules, err = dump(k.routing, unix.RTM_GETRULE, make([]byte, unix.SizeofRtMsg), decodeRule)
		case KindNeighbour:
			s.Neighbours, err = dump(k.routing, unix.RTM_GETNEIGH, make([]byte, unix.SizeofNdMsg), k.decodeNeighbour)
		case KindChain:
			s.Chains, err = k.chains()
		case KindFilter:
			s.Filters, _, err = k.filters(ChainName{})
		case KindQdisc:
			s.Qdiscs, err = k.qdiscs()
		}
		if err != nil {
			return s, fmt.Errorf("list each %s: %w", kind, err)
		}
	}
	s.tidy()
	return s.Only(kinds...), nil
}

// Change implements [Kernel].
func (k *Netlink) Change(ctx context.Context, c Change) error {
	if r, ok := c.After.(Route); ok && r.Source.Is6() {
		k.awaitAddress(ctx, r.Source)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	var err error
	switch o := c.Object().(type) {
	case Link:
		err = k.setLink(o)
	case Sysctl:
		err = k.setSysctl(o)
	case Address:
		err = k.changeAddress(c, o)
	case Route:
		err = k.changeRoute(c, o)
	case Rule:
		err = k.changeRule(c, o)
	case Neighbour:
		err = k.changeNeighbour(c, o)
	case Qdisc:
		err = k.changeQdisc(c, o)
	case Chain:
		err = k.changeChain(c, o)
	case Filter:
		err = k.changeFilter(c, o)
	}
	return explain(err)
}

// faithful refuses a message that does not read back as the object it was made
// from. An object's opaque bytes could otherwise override the text that a person
// approved.
func faithful(o, encoded Object) error {
	if !same(o, encoded) {
		return fmt.Errorf("the kernel would take it as %q, which is not what was asked", encoded)
	}
	return nil
}

// explain puts the kernel's own words first, and says what a refusal lacks.
func explain(err error) error {
	if op, ok := errors.AsType[*netlink.OpError](err); ok {
		if err = op.Err; op.Message != "" {
			err = fmt.Errorf("%s: %w", op.Message, op.Err)
		}
	}
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
		return fmt.Errorf("%w; changing the network needs CAP_NET_ADMIN", err)
	}
	return err
}

// write sends one change and waits for its acknowledgement.
func (k *Netlink) write(kind netlink.HeaderType, flags netlink.HeaderFlags, m message) error {
	_, err := k.routing.Execute(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | flags}, Data: m})
	return err
}

// dumpAttempts bounds how often a list that changed while it was read is read again.
const dumpAttempts = 3

// dump lists the objects that decode takes. A list that changes even during the
// last attempt is returned as it is: the change's event will correct it.
func dump[T any](conn *netlink.Conn, kind netlink.HeaderType, header []byte, decode func([]byte) (T, bool)) (all []T, _ error) {
	for range dumpAttempts {
		if _, err := conn.Send(netlink.Message{Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Dump}, Data: header}); err != nil {
			return nil, err
		}
		all = all[:0]
		var flags netlink.HeaderFlags
		for m, err := range conn.ReceiveIter() {
			if err != nil {
				return nil, err
			}
			flags |= m.Header.Flags
			if o, ok := decode(m.Data); ok {
				all = append(all, o)
			}
		}
		if flags&netlink.DumpInterrupted == 0 {
			break
		}
	}
	return all, nil
}
