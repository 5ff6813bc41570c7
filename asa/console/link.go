package console

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tendril/tendril/internal/accept"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const (
	// DefaultLifetime is how long a session lasts unless the requester says: one shift.
	DefaultLifetime = 8 * time.Hour
	// LinkLifetime is how long a link may stay unused.
	LinkLifetime = 10 * time.Minute
)

// A Link lets one browser in, once, as the requester.
type Link struct {
	URL string `json:"url"`
	// Expires is when the session ends.
	Expires time.Time `json:"expires"`
}

// Open returns a link to the console on the loopback of the node that c reaches.
func Open(ctx context.Context, c *rpc.Client, lifetime time.Duration) (Link, error) {
	return open(ctx, c, lifetime, netip.AddrPort{})
}

func open(ctx context.Context, c *rpc.Client, lifetime time.Duration, at netip.AddrPort) (Link, error) {
	expires := time.Now().Add(lifetime)
	delegation, err := c.Delegate(ctx, rpc.Scope{Operations: delegated(), Expires: expires})
	if err != nil {
		return Link{}, err
	}
	out, err := opOpen.Call(ctx, c, openInput{Delegation: delegation, Relayed: at.IsValid()})
	if err != nil {
		return Link{}, err
	}
	if !at.IsValid() {
		at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), out.Port)
	}
	// A fragment is sent to no server, so it is in no log and a preview of the link does not spend it.
	return Link{URL: fmt.Sprintf("http://%s/#login=%s", at, out.Token), Expires: expires}, nil
}

// A Relay brings a node's console to this machine's loopback.
type Relay struct {
	client   *rpc.Client
	listener net.Listener
}

// NewRelay listens on a port of loopback, or for 0 on any. Call [Relay.Run] next.
// The session's secrets cross c, which must therefore not lead through another node.
func NewRelay(c *rpc.Client, port uint16) (*Relay, error) {
	l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return nil, err
	}
	return &Relay{c, l}, nil
}

// Open returns a link that leads through the relay.
func (r *Relay) Open(ctx context.Context, lifetime time.Duration) (Link, error) {
	return open(ctx, r.client, lifetime, r.listener.Addr().(*net.TCPAddr).AddrPort())
}

// Close stops listening.
func (r *Relay) Close() error { return r.listener.Close() }

// Run carries browsers' connections until ctx ends, and then closes the relay.
func (r *Relay) Run(ctx context.Context) error {
	return accept.Serve(ctx, r.listener, nil, r.carry)
}

// carry drops a connection that it cannot carry. The page then says that it is cut off.
func (r *Relay) carry(ctx context.Context, browser net.Conn) {
	defer browser.Close()
	node, err := opConnect.Call(ctx, r.client, struct{}{})
	if err != nil {
		return
	}
	ctx, end := context.WithCancel(ctx)
	var copies sync.WaitGroup
	copies.Go(func() { _, _ = io.Copy(node, browser); end() })
	copies.Go(func() { _, _ = io.Copy(browser, node); end() })
	<-ctx.Done()
	node.Close()
	browser.Close()
	copies.Wait()
}
