package acp

import (
	"context"
	"crypto/tls"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/tendril/tendril/acp/media"
)

// An attachment is this node's presence on one interface. It lasts for as long
// as the interface stays exactly as it is.
type attachment struct {
	media.Interface
	node *Node
	// A standby uses the host's IP stack on an interface that is also hardened.
	// It serves neighbours that cannot harden, and wires that pass only IP.
	standby  bool
	detach   context.CancelCauseFunc
	announce signal

	// These are set once the port is open.
	life      context.Context
	port      media.Port
	transport *quic.Transport
	tasks     sync.WaitGroup

	// These are guarded by the node's lock.
	open       bool
	problem    error // why the port is not open, or cannot send
	neighbours map[netip.Addr]*neighbour
}

func (n *Node) uses(name string) bool {
	return slices.ContainsFunc(n.patterns, func(pattern string) bool { return matches(pattern, name) })
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name) // New has checked the syntax
	return ok
}

// followInterfaces keeps one attachment for each interface that the node uses.
func (n *Node) followInterfaces(ctx context.Context, changed signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		list, err := n.media.Interfaces(n.uses)
		if err != nil {
			n.log.Warn("cannot list interfaces; trying again", "error", err)
			pause(ctx, time.Second, nil)
			changed.raise()
			continue
		}
		n.attach(ctx, list)
	}
}

func (n *Node) attach(ctx context.Context, list []media.Interface) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for ifc, a := range n.attachments {
		if !slices.Contains(list, ifc) {
			delete(n.attachments, ifc)
			a.detach(errDetached)
		}
	}
	for _, ifc := range list {
		if n.attachments[ifc] != nil {
			continue
		}
		a := &attachment{Interface: ifc, node: n, announce: newSignal(), neighbours: map[netip.Addr]*neighbour{}}
		a.standby = !ifc.Hardened && slices.ContainsFunc(list, func(other media.Interface) bool {
			return other.Hardened && other.Index == ifc.Index
		})
		var attached context.Context
		attached, a.detach = context.WithCancelCause(ctx)
		n.attachments[ifc] = a
		if ifc.Up && ifc.Address.IsValid() {
			n.tasks.Go(func() { a.run(attached) })
		}
	}
	n.noteChange()
}

// standbyDelay gives hardened channels time to form first.
const standbyDelay = time.Second

// run serves the interface, or keeps trying to.
func (a *attachment) run(ctx context.Context) {
	if a.standby && !pause(ctx, standbyDelay, nil) {
		return
	}
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 500*time.Millisecond) {
		err := a.serve(ctx)
		a.node.mu.Lock()
		a.problem = err
		a.node.mu.Unlock()
		if !pause(ctx, wait, nil) {
			return
		}
	}
}

// serve opens the port and uses it until it fails or ctx ends.
func (a *attachment) serve(ctx context.Context) (err error) {
	n := a.node
	if a.port, err = n.media.Open(a.Interface, a.heard); err != nil {
		return err
	}
	a.transport = &quic.Transport{Conn: &socket{Port: a.port}}
	defer a.transport.Close()
	defer a.port.Close()
	listener, err := a.transport.Listen(n.linkTLS(channelProtocol, joinProtocol), linkConfig())
	if err != nil {
		return err
	}
	var end context.CancelCauseFunc
	a.life, end = context.WithCancelCause(ctx)
	a.setOpen(true)
	defer a.tasks.Wait()
	defer end(errDetached)
	defer a.setOpen(false)
	if n.keyring != nil {
		a.tasks.Go(a.keepAnnouncing)
	}
	for {
		conn, err := listener.Accept(a.life)
		if err != nil {
			return err
		}
		a.tasks.Go(func() { a.answer(conn) })
	}
}

func (a *attachment) setOpen(open bool) {
	a.node.mu.Lock()
	defer a.node.mu.Unlock()
	a.open, a.problem = open, nil
	clear(a.neighbours)
}

// linkTLS lets any handshake finish. The membership check follows, before a
// byte is believed, so that each end sees the other's certificate and can be
// told why it was refused (RFC 8994 §9.1).
func (n *Node) linkTLS(protocols ...string) *tls.Config {
	config := &tls.Config{NextProtos: protocols, InsecureSkipVerify: true}
	if n.keyring != nil {
		config = n.keyring.MemberTLS(protocols...)
		config.ClientAuth, config.VerifyConnection = tls.RequestClientCert, nil
	}
	return config
}

func linkConfig() *quic.Config {
	return &quic.Config{
		InitialPacketSize:       media.MaxDatagram,
		DisablePathMTUDiscovery: true,
		HandshakeIdleTimeout:    3 * time.Second,
		MaxIdleTimeout:          channelTimeout,
		MaxIncomingStreams:      1,
		MaxIncomingUniStreams:   2 * int64(lanes),
		// The connection's window is large enough for all its lanes, so that
		// a full one never holds up another.
		InitialStreamReceiveWindow:     laneWindow,
		MaxStreamReceiveWindow:         laneWindow,
		InitialConnectionReceiveWindow: 2 * uint64(lanes) * laneWindow,
		MaxConnectionReceiveWindow:     2 * uint64(lanes) * laneWindow,
	}
}
