package northbound

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/yang"
)

// ReplayCompleted names the notification that ends a replay (RFC 8639 §2.7.7).
const ReplayCompleted = "replay-completed"

// errStopped ends a delivery that has reached its stop-time.
var errStopped = errors.New("the stop-time has come")

// A Record is one notification.
type Record struct {
	Time  time.Time
	Event *yang.Node
}

// eventTime has a fixed width, so that records sort by it as text.
func (r Record) eventTime() string { return r.Time.UTC().Format("2006-01-02T15:04:05.000000000Z") }

// AppendJSON appends the record as RFC 8040 §6.4 writes it, on one line.
func (r Record) AppendJSON(b []byte) []byte {
	b = append(b, `{"ietf-restconf:notification":{"eventTime":"`+r.eventTime()+`","`+r.Event.Member("")+`":`...)
	return append(r.Event.AppendContent(b), "}}"...)
}

// AppendXML appends the record as RFC 5277 §4 writes it, on one line.
func (r Record) AppendXML(b []byte) []byte { return r.Wrap(r.Event.Element()).Append(b, "") }

// NotificationNamespace is the XML namespace of RFC 5277.
const NotificationNamespace = "urn:ietf:params:xml:ns:netconf:notification:1.0"

// Wrap returns an XML notification of the record's time that holds event.
func (r Record) Wrap(event *yang.Element) *yang.Element {
	when := &yang.Element{Space: NotificationNamespace, Name: "eventTime", Text: r.eventTime()}
	return &yang.Element{Space: NotificationNamespace, Name: "notification", Elements: []*yang.Element{when, event}}
}

// stateChange is the content of subscription-suspended and subscription-terminated.
type stateChange struct {
	ID     uint32    `json:"id"`
	Reason yang.Name `json:"reason"`
}

// A delivery is a subscription being read. One goroutine owns it.
type delivery struct {
	sub       *Subscription
	send      func(Record) error
	terms     terms
	filter    yang.Filter
	replaying bool
	stop      <-chan time.Time
	push      pushState
}

// Run hands each notification to send, in order, until the subscription, the
// context or send ends it. It returns nil only if the stop-time came. The
// subscription is over once Run returns.
func (sub *Subscription) Run(ctx context.Context, send func(Record) error) error {
	sub.opened.Store(true)
	sub.unopened.Stop()
	defer context.AfterFunc(ctx, sub.End)()
	d := &delivery{sub: sub, send: send, replaying: !sub.policy().ReplayStart.IsZero()}

	var pump sync.WaitGroup
	events := make(chan a2u.Event)
	if sub.events != nil {
		pump.Go(func() { sub.pump(events) })
	}
	sub.end(d.run(sub.life, events))
	pump.Wait()

	err := context.Cause(sub.life)
	switch {
	case errors.Is(err, errStopped):
		return nil
	case errors.Is(err, context.Canceled): // the client's own doing
	case errors.Is(err, errKilled):
		d.announce(schemas().terminated, "no-such-subscription")
	case errors.Is(err, errSlow):
		d.announce(schemas().suspended, "unsupportable-volume")
		d.announce(schemas().terminated, "suspension-timeout")
	case errors.As(err, new(*yang.Error)):
		d.announce(schemas().terminated, "filter-unavailable")
	default:
		d.announce(schemas().terminated, "stream-unavailable")
	}
	return err
}

func (sub *Subscription) pump(events chan<- a2u.Event) {
	for event, err := range sub.events {
		if err != nil {
			sub.cancel(err)
			return
		}
		select {
		case events <- event:
		case <-sub.life.Done():
			return
		}
	}
	sub.cancel(errClosing)
}

func (d *delivery) run(ctx context.Context, events <-chan a2u.Event) error {
	err := d.adopt(ctx, true)
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-d.sub.wake:
			err = d.adopt(ctx, false)
		case <-d.stop:
			err = errStopped
		case <-d.push.due:
			err = d.pushDue(ctx)
		case event := <-events:
			if len(d.sub.wake) > 0 { // a change that was acknowledged applies to every later event
				err = d.adopt(ctx, false)
			}
			if err == nil {
				err = d.handle(ctx, event)
			}
		}
	}
	return err
}

// adopt takes up the subscription's terms, at the start and whenever they change.
func (d *delivery) adopt(ctx context.Context, starting bool) error {
	sub := d.sub
	sub.mu.Lock()
	modified, resync := sub.wasModified, sub.wantsResync
	d.terms, d.filter, sub.wasModified, sub.wantsResync = sub.terms, sub.filter, false, false
	sub.mu.Unlock()

	d.armStop()
	if modified {
		if err := d.notify(schemas().modified, policy{sub.id, d.terms, sub.uri()}); err != nil {
			return err
		}
	}
	if d.terms.Datastore != "" && (starting || modified || resync) {
		return d.startPush(ctx, resync)
	}
	return nil
}

// armStop starts the wait for the stop-time. A replay runs to its end first.
func (d *delivery) armStop() {
	if !d.terms.StopTime.IsZero() && !d.replaying {
		d.stop = time.After(time.Until(d.terms.StopTime))
	}
}

func (d *delivery) handle(ctx context.Context, event a2u.Event) error {
	pastStop := !d.terms.StopTime.IsZero() && event.Time.After(d.terms.StopTime)
	switch {
	case d.replaying && (event.CaughtUp || pastStop):
		d.replaying = false
		d.armStop()
		return d.notify(schemas().replayCompleted, subscriptionID{d.sub.id})
	case event.CaughtUp:
	case pastStop:
		return errStopped
	case d.terms.OnChange != nil:
		return d.changed(ctx, event)
	case event.Notification != nil:
		return d.offer(event.Time, schemas().notification, event.Notification)
	case event.Question != nil:
		return d.offer(event.Time, schemas().question, event.Question)
	}
	return nil
}

// offer sends an event of the stream if it passes the filter.
func (d *delivery) offer(at time.Time, schema *yang.Schema, content any) error {
	event, err := schema.Build(content)
	if err != nil {
		return err
	}
	if d.filter != nil {
		ok, err := d.filter.Matches(&yang.Node{Schema: Schema(), Nodes: []*yang.Node{event}})
		if !ok {
			d.sub.excluded.Add(1)
			return err
		}
	}
	d.sub.sent.Add(1)
	return d.write(Record{at, event})
}

// notify sends a notification about the subscription itself, which no filter holds back.
func (d *delivery) notify(schema *yang.Schema, content any) error {
	event, err := schema.Build(content)
	if err != nil {
		return err
	}
	return d.write(Record{time.Now(), event})
}

// announce says why the subscription has ended, to a client that may be gone.
func (d *delivery) announce(schema *yang.Schema, reason yang.Name) {
	_ = d.notify(schema, stateChange{d.sub.id, subscribedModule + ":" + reason})
}

func (d *delivery) write(r Record) error {
	start := time.Now()
	if err := d.send(r); err != nil {
		return errors.Join(context.Canceled, err)
	}
	if time.Since(start) > d.sub.server.config.Patience {
		return errSlow
	}
	return nil
}
