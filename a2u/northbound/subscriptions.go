package northbound

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The bounds on subscriptions.
const (
	maxSubscriptions     = 4096
	maxSubscriptionsEach = 1024
	timeToOpen           = 5 * time.Minute // from establishing one to reading it
)

// subscriptions is the table of those that exist.
type subscriptions struct {
	mu     sync.Mutex
	byID   map[uint32]*Subscription
	lastID uint32
}

type subscriptionID struct {
	ID uint32 `json:"id" yang:"mandatory"`
}

type modifyInput struct {
	subscriptionID
	modifiable
}

type establishOutput struct {
	ID       uint32    `json:"id"`
	Revision time.Time `json:"replay-start-time-revision,omitzero"`
	URI      string    `json:"ietf-restconf-subscribed-notifications:uri,omitempty"`
}

func (s *Server) subscriptionOperations() []*Operation {
	return []*Operation{
		operation(subscribedModule, "establish-subscription", s.establish),
		operation(subscribedModule, "modify-subscription", s.modify),
		operation(subscribedModule, "delete-subscription", s.delete),
		operation(subscribedModule, "kill-subscription", s.kill, pki.Admin),
		operation(pushModule, "resync-subscription", s.resync),
	}
}

// A StreamRequest asks for events in the older way, with no RPC of RFC 8639:
// by RESTCONF's GET on a stream or by NETCONF's create-subscription.
type StreamRequest struct {
	Stream      string
	Start, Stop time.Time   // zero for now, and for never
	Filter      yang.Filter // nil for every event
}

// Subscribe makes a subscription, which gathers events from now on. The caller
// goes on to [Subscription.Run] it or to [Subscription.End] it.
func (s *Server) Subscribe(ctx context.Context, session Session, r StreamRequest) (*Subscription, error) {
	if r.Start.IsZero() && !r.Stop.IsZero() { // RFC 5277 §2.1.1, RFC 8040 §4.8.8
		return nil, Refuse(http.StatusBadRequest, yang.MissingElement, "a stop time needs a start time")
	}
	return s.subscribe(ctx, session, terms{Stream: r.Stream, ReplayStart: r.Start, modifiable: modifiable{StopTime: r.Stop}}, r.Filter)
}

// subscribe uses the given filter if the terms have none.
func (s *Server) subscribe(ctx context.Context, session Session, terms terms, given yang.Filter) (*Subscription, error) {
	if err := cmp.Or(session.Caller.RequireRead(), terms.settleEncoding(session)); err != nil {
		return nil, err
	}
	filter, err := s.accept(terms)
	if err != nil {
		return nil, err
	}
	if filter == nil {
		filter = given
	}
	sub := &Subscription{server: s, session: session, token: rand.Text(), wake: make(chan struct{}, 1), terms: terms, filter: filter}
	sub.life, sub.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	if terms.Periodic == nil {
		sub.events, err = s.config.Service.Events(sub.life, session.Caller, a2u.EventFilter{Since: terms.ReplayStart})
	}
	if err == nil {
		err = s.subscriptions.add(sub)
	}
	if err != nil {
		sub.cancel(err)
		return nil, err
	}
	return sub, nil
}

func (s *Server) establish(ctx context.Context, session Session, terms terms) (Reply, error) {
	var out establishOutput
	if !terms.ReplayStart.IsZero() {
		capabilities, err := s.config.Service.Capabilities(ctx, session.Caller)
		if err != nil {
			return Reply{}, err
		}
		if terms.ReplayStart.Before(capabilities.HistorySince) {
			out.Revision = capabilities.HistorySince
		}
	}
	sub, err := s.subscribe(ctx, session, terms, nil)
	if err != nil {
		return Reply{}, err
	}
	out.ID, out.URI = sub.id, sub.uri()
	output, err := yang.For[establishOutput](subscribedModule, "output").Build(out)
	return Reply{Output: output, Subscription: sub}, err
}

func (s *Server) modify(_ context.Context, session Session, in modifyInput) (Reply, error) {
	sub := s.subscriptions.owned(session, in.ID)
	if sub == nil {
		return Reply{}, noSuchSubscription(subscribedModule + ":no-such-subscription")
	}
	return Reply{}, sub.ask(func() error {
		terms, err := sub.terms.modified(in.modifiable)
		if err != nil {
			return err
		}
		filter, err := s.accept(terms)
		if err == nil {
			sub.terms, sub.filter, sub.wasModified = terms, filter, true
		}
		return err
	})
}

func (s *Server) resync(_ context.Context, session Session, in subscriptionID) (Reply, error) {
	sub := s.subscriptions.owned(session, in.ID)
	if sub == nil {
		return Reply{}, noSuchSubscription(pushModule + ":no-such-subscription-resync")
	}
	return Reply{}, sub.ask(func() error {
		if sub.terms.OnChange == nil {
			return subscriptionError(http.StatusNotImplemented, "operation-not-supported", pushModule+":on-change-sync-unsupported",
				"only an on-change subscription can be resynchronized")
		}
		sub.wantsResync = true
		return nil
	})
}

func (s *Server) delete(_ context.Context, session Session, in subscriptionID) (Reply, error) {
	sub := s.subscriptions.owned(session, in.ID)
	if sub == nil {
		return Reply{}, noSuchSubscription(subscribedModule + ":no-such-subscription")
	}
	sub.End()
	return Reply{}, nil
}

func (s *Server) kill(_ context.Context, session Session, in subscriptionID) (Reply, error) {
	if err := session.Caller.Require(pki.Admin); err != nil {
		return Reply{}, err
	}
	found := s.subscriptions.find(func(sub *Subscription) bool { return sub.id == in.ID && sub.visibleTo(session.Caller) })
	if len(found) == 0 {
		return Reply{}, noSuchSubscription(subscribedModule + ":no-such-subscription")
	}
	found[0].end(errKilled)
	return Reply{}, nil
}

// Find returns the session's subscription at a URI that establish-subscription gave out.
func (s *Server) Find(session Session, token string) (*Subscription, error) {
	found := s.subscriptions.find(func(sub *Subscription) bool { return sub.ownedBy(session) && sub.token == token })
	if len(found) == 0 {
		return nil, noSuchSubscription(subscribedModule + ":no-such-subscription")
	}
	return found[0], session.Caller.RequireRead()
}

// Close ends every subscription.
func (s *Server) Close() {
	for _, sub := range s.subscriptions.find(func(*Subscription) bool { return true }) {
		sub.end(errClosing)
	}
}

func noSuchSubscription(identity string) error {
	return subscriptionError(http.StatusNotFound, yang.InvalidValue, identity,
		"this client has no such subscription; establish one, with replay-start-time to catch up")
}

func (t *subscriptions) add(sub *Subscription) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	own := 0
	for _, other := range t.byID {
		if other.session.Caller.Name == sub.session.Caller.Name {
			own++
		}
	}
	if own >= maxSubscriptionsEach || len(t.byID) >= maxSubscriptions {
		return subscriptionError(http.StatusConflict, "resource-denied", subscribedModule+":insufficient-resources",
			"a client may have %d subscriptions and the node %d; delete one first", maxSubscriptionsEach, maxSubscriptions)
	}
	for sub.id == 0 || t.byID[sub.id] != nil {
		t.lastID++
		sub.id = t.lastID | 1<<31 // RFC 8639 §6 keeps the upper half for dynamic subscriptions
	}
	if t.byID == nil {
		t.byID = map[uint32]*Subscription{}
	}
	t.byID[sub.id] = sub
	sub.unopened = time.AfterFunc(timeToOpen, sub.End)
	return nil
}

func (t *subscriptions) remove(sub *Subscription) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sub.unopened.Stop()
	delete(t.byID, sub.id)
}

func (t *subscriptions) find(match func(*Subscription) bool) []*Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found []*Subscription
	for _, sub := range t.byID {
		if match(sub) {
			found = append(found, sub)
		}
	}
	slices.SortFunc(found, func(a, b *Subscription) int { return cmp.Compare(a.id, b.id) })
	return found
}

func (t *subscriptions) owned(session Session, id uint32) *Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sub := t.byID[id]; sub != nil && sub.ownedBy(session) {
		return sub
	}
	return nil
}

func (t *subscriptions) describe(caller rpc.Caller) subscriptionsState {
	var state subscriptionsState
	for _, sub := range t.find(func(sub *Subscription) bool { return sub.visibleTo(caller) }) {
		state.Subscriptions = append(state.Subscriptions, sub.describe(caller))
	}
	return state
}
