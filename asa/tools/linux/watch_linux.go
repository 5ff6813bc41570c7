package linux

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/hashicorp/go-multierror"
	"golang.org/x/sys/unix"
)

const (
	// eventQueue is the room for unread events. Past it, everything is read again.
	eventQueue = 4 << 20
	// maxDrained bounds one call of Events while changes keep coming.
	maxDrained = 20_000
)

// A watcher holds the sockets that the kernel sends its events to. They are
// read without blocking, because the kernel queues an event before it
// acknowledges the change: an empty queue means that nothing is missed.
type watcher struct {
	routing, filters int
	ready            *os.File // an epoll set of the two
	buffer           []byte
}

func newWatcher() (*watcher, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	w := &watcher{routing: -1, filters: -1, buffer: make([]byte, 16<<10)}
	if err = unix.SetNonblock(set, true); err == nil {
		w.routing, err = subscribe(set, unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_NEIGH, unix.RTNLGRP_TC,
			unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV4_NETCONF,
			unix.RTNLGRP_IPV6_IFADDR, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV6_RULE, unix.RTNLGRP_IPV6_NETCONF)
	}
	w.ready = os.NewFile(uintptr(set), "netlink events")
	if err != nil {
		return nil, multierror.Append(err, w.close())
	}
	// This fails without nftables or CAP_NET_ADMIN, and then no filter can be read either.
	w.filters, _ = subscribe(set, unix.NETLINK_NETFILTER, unix.NFNLGRP_NFTABLES)
	return w, nil
}

func subscribe(set, protocol int, groups ...int) (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return -1, err
	}
	address := &unix.SockaddrNetlink{Family: unix.AF_NETLINK}
	for _, group := range groups {
		address.Groups |= 1 << (group - 1)
	}
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, eventQueue) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, eventQueue) // as much as the host allows
	}
	if err = unix.Bind(fd, address); err == nil {
		err = unix.EpollCtl(set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN})
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func (w *watcher) close() error {
	errs := multierror.Append(nil, w.ready.Close())
	for _, fd := range []*int{&w.routing, &w.filters} {
		if *fd >= 0 {
			errs = multierror.Append(errs, unix.Close(*fd))
			*fd = -1
		}
	}
	return errs.ErrorOrNil()
}

// drain passes on each queued message, and reports whether none was lost.
func (w *watcher) drain(fd int, take func(syscall.NetlinkMessage)) (complete bool) {
	complete = true
	for range maxDrained {
		if fd < 0 {
			return true
		}
		n, err := unix.Read(fd, w.buffer)
		if errors.Is(err, unix.EAGAIN) {
			return complete
		}
		messages, parseErr := syscall.ParseNetlinkMessage(w.buffer[:max(n, 0)])
		complete = complete && err == nil && parseErr == nil
		for _, m := range messages {
			take(m)
		}
	}
	return false
}

// Wait implements [Kernel]. Only one goroutine may wait at a time.
func (k *Netlink) Wait(ctx context.Context) error {
	return await(ctx, k.watcher.ready, syscall.RawConn.Read, func(fd int) bool {
		n, err := unix.EpollWait(fd, make([]unix.EpollEvent, 1), 0)
		return n > 0 || err != nil
	})
}

// await calls done whenever f may be ready for op, until it returns true or ctx ends.
func await(ctx context.Context, f *os.File, op func(syscall.RawConn, func(uintptr) bool) error, done func(fd int) bool) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	if err := f.SetDeadline(time.Time{}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = f.SetDeadline(time.Now()) })()
	if err = op(raw, func(fd uintptr) bool { return done(int(fd)) }); err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Events implements [Kernel].
func (k *Netlink) Events() (e Events) {
	k.mu.Lock()
	defer k.mu.Unlock()
	stale := func(kinds ...Kind) {
		for _, kind := range kinds {
			if !slices.Contains(e.Stale, kind) {
				e.Stale = append(e.Stale, kind)
			}
		}
	}
	complete := k.watcher.drain(k.watcher.routing, func(m syscall.NetlinkMessage) {
		if t := m.Header.Type; t != unix.RTM_NEWROUTE && t != unix.RTM_DELROUTE {
			stale(staled(m)...)
		} else if r, ok := k.decodeListedRoute(m.Data); ok {
			e.Routes = append(e.Routes, RouteEvent{r, t == unix.RTM_DELROUTE, m.Header.Flags&unix.NLM_F_REPLACE != 0})
		}
	})
	if !complete {
		stale(Kinds()...)
	}
	if !k.watcher.drain(k.watcher.filters, func(syscall.NetlinkMessage) { stale(KindChain, KindFilter) }) {
		stale(KindChain, KindFilter)
	}
	if slices.Contains(e.Stale, KindRoute) {
		// The event comes before the kernel has dropped the routes, and routes are
		// listed without its lock. Qdiscs are not, so listing them waits it out.
		_, _ = k.qdiscs()
	}
	return e
}

// staled returns the kinds that an event puts in doubt. The kernel drops the
// IPv4 routes of a link or an address without an event for them.
func staled(m syscall.NetlinkMessage) []Kind {
	switch m.Header.Type {
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		return []Kind{KindLink, KindSysctl, KindAddress, KindRoute, KindNeighbour, KindQdisc}
	case unix.RTM_DELADDR:
		return []Kind{KindSysctl, KindAddress, KindRoute, KindNeighbour}
	case unix.RTM_NEWADDR:
		if value(m.Data).uint8() == unix.AF_INET && value(m.Data).from(2).uint8()&unix.IFA_F_PERMANENT != 0 {
			return []Kind{KindAddress, KindRoute} // it may revive paths of multipath routes
		}
		return []Kind{KindAddress}
	case unix.RTM_NEWRULE, unix.RTM_DELRULE:
		return []Kind{KindRule}
	case unix.RTM_NEWNETCONF, unix.RTM_DELNETCONF:
		return []Kind{KindSysctl}
	case unix.RTM_NEWQDISC, unix.RTM_DELQDISC:
		return []Kind{KindQdisc}
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
		// A permanent entry fails as it is deleted. Learnt ones change all the time.
		if value(m.Data).from(8).uint16()&(unix.NUD_PERMANENT|unix.NUD_FAILED) != 0 {
			return []Kind{KindNeighbour}
		}
	}
	return nil
}
