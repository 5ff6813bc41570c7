package plain

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp"
)

const (
	maxAskers        = 256  // neighbours being responded to at once
	maxResponses     = 4096 // waiting, for them all
	maxAskerBacklog  = 1024 // waiting, for one
	responseDeadline = 2 * time.Second
)

// The outbox holds responses until their connections are made. Each asker has
// a queue and a goroutine, so one that does not answer delays no other.
type outbox struct {
	mu     sync.Mutex
	queues map[netip.AddrPort][][]byte // present while the goroutine runs
	count  int
	closed bool
}

// Respond implements [grasp.Network]. The response goes on a TCP connection of
// its own, to the port that the discovery came from (RFC 8990 §2.8.5).
func (n *Network) Respond(l grasp.Link, to netip.AddrPort, msg []byte) error {
	o := &n.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	queue, running := o.queues[to]
	switch {
	case o.closed:
		return net.ErrClosed
	case o.count == maxResponses || len(queue) == maxAskerBacklog || !running && len(o.queues) == maxAskers:
		return errors.New("too many responses are waiting")
	case o.queues == nil:
		o.queues = make(map[netip.AddrPort][][]byte)
	}
	o.queues[to] = append(queue, bytes.Clone(msg))
	o.count++
	if !running {
		n.tasks.Go(func() {
			for msg := o.next(to, nil); msg != nil; {
				msg = o.next(to, n.deliver(l, to, msg))
			}
		})
	}
	return nil
}

// next takes an asker's next response. After a failure it drops them all.
func (o *outbox) next(to netip.AddrPort, failure error) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	queue := o.queues[to]
	if failure != nil || len(queue) == 0 {
		o.count -= len(queue)
		delete(o.queues, to)
		return nil
	}
	o.queues[to] = queue[1:]
	o.count--
	return queue[0]
}

func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}

func (n *Network) deliver(l grasp.Link, to netip.AddrPort, msg []byte) error {
	v := n.view.Load()
	if on, err := v.route(to.Addr()); err != nil || on.id != l {
		return errors.New("the asker is not on the link that it asked on")
	}
	ctx, cancel := context.WithTimeout(n.life, responseDeadline)
	defer cancel()
	s, err := dial(ctx, v.link(l), to)
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = s.Write(msg) // fits the new connection's buffer, so it does not wait
	return err
}
