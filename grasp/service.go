package grasp

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/grasp/wire"
)

const (
	maxServices        = 4096
	maxServiceLocators = 16
)

// A Service is an objective that this node answers for. Its handlers are
// called concurrently, with a context that ends when the service does.
type Service struct {
	Objective

	// Synchronize returns the current value. With an error the request is
	// closed unanswered.
	Synchronize func(ctx context.Context, r Request) (any, error)

	// Negotiate conducts one negotiation, whose Value is what the peer asks
	// for. The session is closed when it returns, unless it was detached.
	Negotiate func(ctx context.Context, n *Negotiation)

	// Locators are what discovery returns. Without any, it returns this node.
	Locators []Locator

	// TTL is how long others may cache a locator. Zero means 60 s.
	TTL time.Duration

	// LinkLocal keeps the service to neighbours: a [BareNetwork] gives them a
	// link-local locator, which relays do not pass on.
	LinkLocal bool

	// Overlap lets services that all set it share a name, so that a new version
	// of an agent can start before the old one stops. The newest gets the requests.
	Overlap bool
}

// A Request is a peer's request for synchronization.
type Request struct {
	Value Value             // seldom more than null
	Peer  *x509.Certificate // nil without security, and in rapid mode
}

// Constant returns a Synchronize handler that always gives v.
func Constant(v any) func(context.Context, Request) (any, error) {
	value, err := encode(v)
	v = value
	return func(context.Context, Request) (any, error) { return v, err }
}

// A Registration is a service that is being served.
type Registration struct {
	service  Service
	registry *registry
	ctx      context.Context
	cancel   context.CancelFunc
}

// Register makes a service discoverable and starts to answer its requests.
// It returns [ErrRegistered] if the name is taken.
func (e *Engine) Register(s Service) (*Registration, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	s.Locators = slices.Clone(s.Locators)
	r := &Registration{service: s, registry: &e.services}
	r.ctx, r.cancel = context.WithCancel(e.life)
	if err := e.services.add(r); err != nil {
		r.cancel()
		return nil, fmt.Errorf("serve %q: %w", s.Name, err)
	}
	return r, nil
}

func (s *Service) check() error {
	if err := s.Objective.check(); err != nil {
		return err
	}
	if err := wire.CheckDuration(s.TTL); err != nil {
		return fmt.Errorf("serve %q: ttl: %w", s.Name, err)
	}
	if len(s.Locators) > maxServiceLocators {
		return fmt.Errorf("serve %q: %d locators, and the limit is %d", s.Name, len(s.Locators), maxServiceLocators)
	}
	for _, l := range s.Locators {
		if l.IsZero() || len(l.FQDN)+len(l.URI) > maxLocatorSize {
			return fmt.Errorf("serve %q: a locator needs an address, or a name or URI of at most %d bytes", s.Name, maxLocatorSize)
		}
	}
	return nil
}

// Close withdraws the service and ends its handlers' context. It may be called
// more than once, and always returns nil.
func (r *Registration) Close() error {
	r.registry.remove(r)
	r.cancel()
	return nil
}

// Done is closed when the service has been withdrawn or the engine has stopped.
func (r *Registration) Done() <-chan struct{} { return r.ctx.Done() }

type registry struct {
	mu      sync.RWMutex
	byName  map[string][]*Registration // oldest first
	count   int
	longest int // the largest MaxSize that any service has had
}

func (g *registry) add(r *Registration) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	others := g.byName[r.service.Name]
	switch {
	case r.ctx.Err() != nil:
		return ErrStopped
	case len(others) > 0 && (!others[0].service.Overlap || !r.service.Overlap):
		return ErrRegistered
	case g.count == maxServices:
		return fmt.Errorf("this node already serves %d objectives, which is the limit", maxServices)
	case g.byName == nil:
		g.byName = make(map[string][]*Registration)
	}
	g.byName[r.service.Name] = append(others, r)
	g.count++
	g.longest = max(g.longest, r.service.MaxSize)
	return nil
}

func (g *registry) remove(r *Registration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	name := r.service.Name
	if i := slices.Index(g.byName[name], r); i >= 0 {
		g.count--
		if g.byName[name] = slices.Delete(g.byName[name], i, i+1); len(g.byName[name]) == 0 {
			delete(g.byName, name)
		}
	}
}

// find returns the newest service of that name, or nil.
func (g *registry) find(name string) *Registration {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if all := g.byName[name]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

// maxRequestSize bounds a request before its objective is known.
func (g *registry) maxRequestSize() int {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return max(g.longest, wire.DefaultMaxSize)
}

// locators returns what a neighbour on l, or with no link this node itself,
// is told about a service.
func (e *Engine) locators(s *Service, l Link) []Locator {
	if len(s.Locators) > 0 {
		return s.Locators
	}
	at := e.network.Addr()
	switch {
	case e.bare == nil || l == 0:
	case s.LinkLocal || e.dull:
		at = e.bare.LinkLocalAddr(l)
	default:
		at = e.bare.LinkAddr(l)
	}
	if !at.IsValid() {
		return nil
	}
	return []Locator{wire.IPLocator(wire.TCP, at)}
}
