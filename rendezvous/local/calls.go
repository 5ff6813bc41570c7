package local

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/rendezvous"
)

// stream sends what f yields on each network, until they are all done or the
// agent hangs up. It is the connection's last call.
func (a *agent) stream(ctx context.Context, nets networks, f func(context.Context, network) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		_, _ = a.receive() // whatever comes ends the stream
		cancel(errHangUp)
	})
	err := nets.each(ctx, f)
	if err == nil {
		err = a.done()
	}
	err = a.last(err)
	a.channel.Close()
	listening.Wait()
	return err
}

func (a *agent) discover(ctx context.Context, nets networks, o grasp.Objective, at grasp.Locator) error {
	if !at.IsZero() {
		nets = networks{nets.holding(at)}
	}
	return a.stream(ctx, nets, func(ctx context.Context, n network) error {
		results := n.Discover(ctx, o)
		if !at.IsZero() {
			results = n.DiscoverAt(ctx, o, at)
		}
		for f, err := range results {
			if err == nil {
				err = a.send(event{Event: "found", Network: n.name, Locator: textOf(f.Locator), TTL: ttlUntil(f.Expires), Diverted: f.Diverted, Link: f.Link})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *agent) watch(ctx context.Context, n network, name string) error {
	for f, err := range n.Watch(ctx, name) {
		if err := a.pass(floodEvent(n, f), err); err != nil {
			return err
		}
	}
	return nil
}

func floodEvent(n network, f grasp.Flooded) event {
	return event{
		Event: "flood", Network: n.name, Value: f.Value.Item(), Locator: textOf(f.Locator),
		TTL: ttlUntil(f.Expires), Initiator: f.Initiator.String(), Link: f.Link,
	}
}

func (a *agent) trace(ctx context.Context, n network) error {
	for t, err := range n.Trace(ctx) {
		e := event{Event: "message", Network: n.name, Time: t.Time.UnixMicro(), Direction: t.Direction, Link: t.Link, Data: t.Data}
		if t.Peer.IsValid() {
			e.Address = t.Peer.String()
		}
		if err := a.pass(e, err); err != nil {
			return err
		}
	}
	return nil
}

// pass sends one item of a stream, which goes on after an overrun.
func (a *agent) pass(e event, err error) error {
	if errors.Is(err, grasp.ErrOverrun) {
		e = eventFor(err)
	} else if err != nil {
		return err
	}
	return a.send(e)
}

func (a *agent) synchronize(ctx context.Context, nets networks, o grasp.Objective, at grasp.Locator) error {
	return nets.try(ctx, o, at, func(n network) error {
		value, err := n.Synchronize(ctx, o, at)
		if err != nil {
			return err
		}
		return a.send(event{Event: "value", Network: n.name, Value: value.Item()})
	})
}

func (a *agent) flood(nets networks, r *request, at grasp.Locator) error {
	for _, n := range nets {
		if err := n.Flood(r.TTL.duration(), grasp.Announcement{Objective: r.objective(), Value: r.Value, Locator: at}); err != nil {
			return err
		}
	}
	return a.done()
}

// cache serves the calls that only read or change this node's caches.
func (a *agent) cache(nets networks, r *request, at grasp.Locator) error {
	for _, n := range nets {
		switch r.Op {
		case "expire":
			n.ExpireFlood(r.Name, at)
		case "flush":
			n.Flush(r.Name, r.TTL.duration())
		case "forget":
			n.Forget(r.Name, at)
		case "floods":
			for _, f := range n.Floods(r.Name) {
				if err := a.send(floodEvent(n, f)); err != nil {
					return err
				}
			}
		}
	}
	return a.done()
}

func (a *agent) negotiate(ctx context.Context, nets networks, r *request, at grasp.Locator) error {
	var negotiation *grasp.Negotiation
	var on network
	err := nets.try(ctx, r.objective(), at, func(n network) (err error) {
		on = n
		negotiation, err = n.Negotiate(ctx, r.objective(), at, r.Value)
		return err
	})
	if err != nil {
		return err
	}
	return a.conduct(ctx, on, negotiation)
}

// conduct tells the agent where a negotiation stands, and takes its steps
// until the negotiation ends.
func (a *agent) conduct(ctx context.Context, on network, n *grasp.Negotiation) error {
	defer n.Close()
	standing := func() event {
		e := peerEvent("offer", on, n.Peer())
		if e.Value, e.DryRun, e.LoopCount = n.Value().Item(), n.DryRun(), n.LoopCount(); n.Agreed() {
			e.Event = "agreed"
		}
		return e
	}
	for reply := standing(); ; {
		if err := a.send(reply); err != nil || n.Ended() {
			return err
		}
		r, err := a.receive()
		if err == nil {
			err = step(ctx, n, &r)
		}
		switch {
		case errors.Is(err, errHangUp):
			return err
		case err != nil:
			reply = eventFor(err)
		case r.Op == "propose" || n.Agreed():
			reply = standing()
		default:
			reply = event{Event: "done"}
		}
	}
}

func step(ctx context.Context, n *grasp.Negotiation, r *request) error {
	switch r.Op {
	case "propose":
		return n.Propose(ctx, r.Value)
	case "accept":
		return n.Accept()
	case "decline":
		return n.Decline(r.Reason)
	case "wait":
		return n.Wait(r.Timeout.duration())
	case "invalid":
		return n.Invalid(r.Value)
	}
	return badRequest("op %q in a negotiation: want propose, accept, decline, wait or invalid", r.Op)
}

func peerEvent(kind string, on network, peer *x509.Certificate) event {
	e := event{Event: kind, Network: on.name}
	if peer != nil {
		e.Peer, e.Certificate = peer.Subject.CommonName, peer.Raw
	}
	return e
}

func (a *agent) connect(ctx context.Context, nets networks, o rendezvous.Objective, at grasp.Locator) error {
	return nets.try(ctx, o.GRASP(), at, func(n network) error {
		far, err := rendezvous.DialLocator(ctx, n.Engine, o, at)
		if err != nil {
			return err
		}
		return a.join(ctx, n, far)
	})
}

// join turns the agent's connection into the channel itself.
func (a *agent) join(ctx context.Context, on network, channel *rendezvous.Channel) error {
	defer channel.Close()
	defer context.AfterFunc(ctx, func() { channel.Close() })()
	e := peerEvent("channel", on, channel.Peer())
	e.Address = channel.RemoteAddr().String()
	far := channel.Conn()
	if a.send(e) == nil {
		splice(a.channel.Conn(), far)
	}
	return errHangUp
}

// splice copies both ways and passes on each half-close, until both directions
// have ended or the agent is gone. It closes both.
func splice(agent, far net.Conn) {
	var copies sync.WaitGroup
	defer copies.Wait()
	defer agent.Close()
	defer far.Close()
	drained := make(chan struct{})
	copies.Go(func() {
		defer close(drained)
		carry(agent, far)
	})
	carry(far, agent)
	// A process that has exited reads like one that has closed its half, but
	// a write to it fails, even an empty one.
	for {
		select {
		case <-drained:
			return
		case <-time.After(time.Second):
			if _, err := agent.Write(nil); err != nil {
				return
			}
		}
	}
}

var spliceBuffers = sync.Pool{New: func() any { return new([128 << 10]byte) }}

// carry copies one direction. If that fails, one side has gone, and what it
// sent before has a little longer to arrive.
func carry(to, from net.Conn) {
	buf := spliceBuffers.Get().(*[128 << 10]byte)
	defer spliceBuffers.Put(buf)
	// The wrappers keep io.CopyBuffer to this buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf[:]); err != nil {
		soon := time.Now().Add(10 * time.Second)
		_, _ = from.SetWriteDeadline(soon), to.SetReadDeadline(soon)
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // fails only if that side has gone
	}
}
