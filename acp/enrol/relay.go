package enrol

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/tendril/tendril/internal/accept"
)

// What a stranger on a link can make a member carry.
const (
	maxRelays     = 16
	maxRelayBytes = 4 * maxBody // in each direction
)

// Relay is the join proxy (RFC 8995 §4). It passes the bytes of each stream
// from l, unread, to the registrar and to nowhere else. When ctx ends it closes
// l and returns nil.
func Relay(ctx context.Context, l net.Listener, registrar Dialer) error {
	slots := make(chan struct{}, maxRelays)
	return accept.Serve(ctx, l, nil, func(ctx context.Context, pledge net.Conn) {
		defer pledge.Close()
		select {
		case slots <- struct{}{}:
			relay(ctx, pledge, registrar)
			<-slots
		default:
		}
	})
}

func relay(ctx context.Context, pledge net.Conn, dial Dialer) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	registrar, err := dial(ctx)
	if err != nil {
		return
	}
	var copies sync.WaitGroup
	pass := func(to, from net.Conn) {
		_, _ = io.CopyN(to, from, maxRelayBytes) // either end sees a failure as the stream closing
		cancel()
	}
	copies.Go(func() { pass(registrar, pledge) })
	copies.Go(func() { pass(pledge, registrar) })
	<-ctx.Done()
	registrar.Close()
	pledge.Close()
	copies.Wait()
}
