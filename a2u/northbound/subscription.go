package northbound

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Why a subscription ends before its stop-time, if not because its client wished it.
var (
	errKilled  = errors.New("the subscription was killed")
	errClosing = errors.New("the server is closing")
	errSlow    = errors.New("the subscriber does not keep up")
)

// A Subscription is a client's standing request for notifications. It pulls
// events from the service as fast as its client reads, so it queues nothing
// and holds up nobody.
type Subscription struct {
	server  *Server
	session Session
	id      uint32
	token   string // the part of its URI that cannot be guessed

	life     context.Context
	cancel   context.CancelCauseFunc
	events   iter.Seq2[a2u.Event, error] // nil if periodic
	unopened *time.Timer
	opened   atomic.Bool

	sent, excluded atomic.Uint64

	wake                     chan struct{} // says that the fields below changed
	mu                       sync.Mutex
	terms                    terms
	filter                   yang.Filter
	wasModified, wantsResync bool
}

// XML reports whether notifications are to be written in XML rather than JSON.
func (sub *Subscription) XML() bool { return sub.policy().Encoding == encodeXML }

// WriteTimeout is how long a transport should wait for its client to take one
// record. It is long enough for a slow reader to learn why it was dropped.
func (sub *Subscription) WriteTimeout() time.Duration {
	return sub.server.config.Patience + time.Minute
}

// End ends the subscription without a word to its client.
func (sub *Subscription) End() { sub.end(nil) }

func (sub *Subscription) end(why error) {
	sub.cancel(why)
	sub.server.subscriptions.remove(sub)
}

// Claim succeeds for the subscription's first reader only (RFC 8650 §3.4).
func (sub *Subscription) Claim() error {
	if sub.opened.Swap(true) {
		return Refuse(http.StatusConflict, "in-use", "the subscription is being read already; establish another")
	}
	return nil
}

// ask makes a change to the subscription, which its reader then takes up.
func (sub *Subscription) ask(change func() error) error {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	select {
	case sub.wake <- struct{}{}:
	default:
	}
	return change()
}

func (sub *Subscription) ownedBy(s Session) bool {
	owner := sub.session
	return s.Caller.Name == owner.Caller.Name && s.Caller.Tenant == owner.Caller.Tenant && s.ID == owner.ID
}

func (sub *Subscription) visibleTo(c rpc.Caller) bool {
	owner := sub.session.Caller
	return (c.Name == owner.Name || c.Has(pki.Admin)) && (c.Tenant == "" || c.Tenant == owner.Tenant)
}

func (sub *Subscription) uri() string {
	if sub.session.Origin == "" {
		return ""
	}
	return sub.session.Origin + SubscriptionsPath + sub.token
}

func (sub *Subscription) policy() policy {
	sub.mu.Lock()
	defer sub.mu.Unlock()
	return policy{sub.id, sub.terms, sub.uri()}
}

func (sub *Subscription) describe(to rpc.Caller) subscriptionState {
	state := subscriptionState{policy: sub.policy()}
	if to.Name != sub.session.Caller.Name {
		state.URI = "" // RFC 8650 §9
	}
	r := receiver{Name: sub.session.Caller.Name, Sent: sub.sent.Load(), Excluded: sub.excluded.Load(), State: "connecting"}
	if sub.opened.Load() {
		r.State = "active"
	}
	state.Receivers.Receiver = []receiver{r}
	return state
}
