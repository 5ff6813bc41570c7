package netconf

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/a2u/northbound"
	"github.com/tendril/tendril/internal/yang"
)

// markerNamespace holds replayComplete and notificationComplete (RFC 5277 §3.4).
const markerNamespace = "urn:ietf:params:xml:ns:netmod:notification"

// A style is one of the two ways to subscribe, which a session may not mix (RFC 8640 §3).
type style int

const (
	classic style = iota // create-subscription
	dynamic              // establish-subscription
)

// notifying is a session's subscriptions.
type notifying struct {
	deliveries sync.WaitGroup
	active     [2]atomic.Int32 // by style
}

// createSubscription is RFC 5277 §2.1.1.
func (s *session) createSubscription(ctx context.Context, e *yang.Element) (r result, err error) {
	if err := onlyChildren(e, "stream", "filter", "startTime", "stopTime"); err != nil {
		return r, err
	}
	request := northbound.StreamRequest{Stream: cmp.Or(text(e, "stream"), northbound.Stream)}
	if request.Filter, err = s.filter(e.Child("filter")); err != nil {
		return r, err
	}
	for name, t := range map[string]*time.Time{"startTime": &request.Start, "stopTime": &request.Stop} {
		if e.Child(name) != nil {
			if *t, err = yang.ParseTime(text(e, name)); err != nil {
				return r, err
			}
		}
	}
	sub, err := s.server.API.Subscribe(ctx, s.Session, request)
	if err == nil {
		r.then, err = s.deliver(ctx, sub, classic)
	}
	return r, err
}

// deliver returns what starts the notifications, which must follow the reply.
func (s *session) deliver(ctx context.Context, sub *northbound.Subscription, how style) (start func(), err error) {
	if s.active[classic].Load() > 0 || how == classic && s.active[dynamic].Load() > 0 {
		sub.End()
		return nil, refuse(notSupported, "a session that uses create-subscription has that one subscription and no other")
	}
	s.active[how].Add(1)
	send := func(r northbound.Record, event *yang.Element) error { return s.send(r.Wrap(event), sub.WriteTimeout()) }
	run := func() {
		err := sub.Run(ctx, func(r northbound.Record) error {
			if how == classic && r.Event.Name == northbound.ReplayCompleted {
				return send(r, &yang.Element{Space: markerNamespace, Name: "replayComplete"})
			}
			return send(r, r.Event.Element())
		})
		s.active[how].Add(-1)
		if how == classic && err == nil { // a failure to send it ends the session anyway
			_ = send(northbound.Record{Time: time.Now()}, &yang.Element{Space: markerNamespace, Name: "notificationComplete"})
		}
	}
	return func() { s.deliveries.Go(run) }, nil
}
