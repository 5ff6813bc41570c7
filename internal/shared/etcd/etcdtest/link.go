package etcdtest

import (
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Link is one client's way to a cluster. It is slow, and can be cut.
type Link struct {
	// Endpoints stand in for the cluster's.
	Endpoints []string

	delay   time.Duration
	cut     atomic.Bool
	closed  atomic.Bool
	closers sync.Map // of listeners and connections
}

// NewLink returns a link that holds back all that crosses it by delay. Close ends it.
func (c *Cluster) NewLink(delay time.Duration) (*Link, error) {
	l := &Link{delay: delay}
	for _, endpoint := range c.Endpoints {
		member := netip.MustParseAddrPort(strings.TrimPrefix(endpoint, "https://"))
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: member.Addr().AsSlice()}) // the certificate names it
		if err != nil {
			l.Close()
			return nil, err
		}
		l.closers.Store(listener, listener.Close)
		l.Endpoints = append(l.Endpoints, "https://"+listener.Addr().String())
		go l.relay(listener, member.String())
	}
	return l, nil
}

func (l *Link) relay(listener net.Listener, member string) {
	for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
		far, err := net.Dial("tcp", member) //nolint:noctx // loopback answers at once
		if err != nil {
			near.Close()
			continue
		}
		l.closers.Store(near, near.Close)
		go l.carry(near, far)
		go l.carry(far, near)
	}
}

func (l *Link) carry(from, to net.Conn) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		for time.Sleep(l.delay); l.cut.Load() && !l.closed.Load(); {
			time.Sleep(10 * time.Millisecond)
		}
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

// Cut silences the link, or heals it. What was sent meanwhile then arrives late, as over TCP.
func (l *Link) Cut(cut bool) { l.cut.Store(cut) }

// Close ends the link's connections.
func (l *Link) Close() {
	l.closed.Store(true)
	for _, closer := range l.closers.Range {
		_ = closer.(func() error)()
	}
}
