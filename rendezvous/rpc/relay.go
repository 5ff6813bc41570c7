package rpc

import (
	"context"
	"io"
	"sync"

	"github.com/tendril/tendril/grasp"
)

// relay joins its caller to the server of another node. That server checks
// each request for itself, so any credential of the domain may ask for it.
const relay = Pipe[relayInput]("tendril-rpc:relay")

type relayInput struct {
	Node  string      `json:"node"`
	Class grasp.Class `json:"class"`
}

// maxRelays bounds what one caller holds of a route, whose streams it shares
// with this node's own calls and orders to stop.
const maxRelays = 256

type relays struct {
	dial func(context.Context, route) (io.ReadWriteCloser, error)
	mu   sync.Mutex
	open map[relayUse]int
}

type relayUse struct {
	caller string
	route
}

func handleRelay(m *Mux, dial func(context.Context, route) (io.ReadWriteCloser, error)) {
	h := relay.handler((&relays{dial: dial, open: map[relayUse]int{}}).serve)
	h.urgent = true // what it carries may be; the node at the far end counts the calls
	m.register(string(relay), h)
}

func (r *relays) serve(ctx context.Context, caller Caller, in relayInput) (io.ReadWriteCloser, error) {
	if in.Class > grasp.Bulk {
		return nil, Errorf(InvalidRequest, "unknown class of stream %d", in.Class)
	}
	use := relayUse{caller.Name, route{in.Node, in.Class}}
	if r.count(use, 1) > maxRelays {
		r.count(use, -1)
		return nil, transient(CodeBusy, in.Node, "%s already has %d connections relayed to that node: close some, or use --server", caller.Name, maxRelays)
	}
	conn, err := r.dial(ctx, use.route)
	if err != nil {
		r.count(use, -1)
		return nil, unreachable(ctx, use.route, err)
	}
	context.AfterFunc(ctx, func() { r.count(use, -1) })
	return conn, nil
}

func (r *relays) count(use relayUse, change int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.open[use] + change
	if r.open[use] = n; n == 0 {
		delete(r.open, use)
	}
	return n
}
