// Package survey is the agent's picture of the network for one task: the state
// of each router, read when first needed, and the wires between them.
//
// A [View] is that picture at some time, or after some changes that have not
// been made. [View.Follow] takes a packet through it hop by hop, asking each
// router's model what its kernel would do.
package survey

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/asa/tools/linux"
)

// A Reader reads one node through that node's gate, and also tells who its
// neighbours on the control plane are. It gives up on a node that is silent.
type Reader func(ctx context.Context, node string, a icon.Action) (jsontext.Value, []nma.Adjacency, error)

// A Router is one node as it was read.
type Router struct {
	Name string
	linux.State
	Baseline linux.Snapshot
	Adjacent []nma.Adjacency
	// Err is why the node could not be read. Only Name is set then.
	Err error

	readAt time.Time
}

// parallel is the most nodes that one survey asks at a time.
const parallel = 32

// A Survey reads each router at most once. Only [Ask] may be used concurrently.
type Survey struct {
	ctx     context.Context // the task's: a survey lives no longer than one
	cancel  context.CancelFunc
	self    string
	read    Reader
	toward  []netip.Addr
	slots   chan struct{}
	readers sync.WaitGroup
	arrived chan *Router
	routers map[string]*Router // nil while a read is under way
	large   map[string]bool    // the routers known to have more routes than one read lists
	routing map[string]*Routing

	// What a supervisor has said.
	distrusted [][2]Port
	assigned   map[netip.Addr]string
}

// New starts a survey from the node self. The caller must close it.
func New(ctx context.Context, self string, read Reader) *Survey {
	ctx, cancel := context.WithCancel(ctx)
	return &Survey{
		ctx: ctx, cancel: cancel, self: self, read: read,
		slots: make(chan struct{}, parallel), arrived: make(chan *Router), routers: map[string]*Router{}, routing: map[string]*Routing{},
	}
}

// Close abandons the reads that are still under way.
func (s *Survey) Close() {
	s.cancel()
	s.readers.Wait()
}

// Self returns the name of the node that makes the survey.
func (s *Survey) Self() string { return s.self }

// Ask puts one query to a node.
func Ask[T any](s *Survey, node string, q linux.Query[T]) (T, error) {
	answer, _, err := ask(s, node, q)
	return answer, err
}

func ask[T any](s *Survey, node string, q linux.Query[T]) (T, []nma.Adjacency, error) {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	data, adjacent, err := s.read(s.ctx, node, q.Action)
	answer, err := q.Decode(data, err)
	return answer, adjacent, err
}

// Request starts to read the routers that have not been asked yet.
func (s *Survey) Request(names ...string) {
	toward := s.toward
	for _, name := range names {
		if _, asked := s.routers[name]; asked {
			continue
		}
		s.routers[name] = nil
		large := s.large[name]
		s.readers.Go(func() {
			r := &Router{Name: name}
			if !large || len(toward) == 0 {
				r.State, r.Adjacent, r.Err = ask(s, name, linux.ReadState())
			}
			if (large || r.Truncated) && len(toward) > 0 {
				s.readToward(r, toward)
			}
			r.Baseline, r.readAt = baselineOf(r.State), time.Now()
			select {
			case s.arrived <- r:
			case <-s.ctx.Done():
			}
		})
	}
}

// readToward reads a router with only its routes to some addresses, in as many
// parts as it takes for each to list them all.
func (s *Survey) readToward(r *Router, addrs []netip.Addr) {
	const addressesInARead = 512
	r.State = linux.State{}
	var routes []linux.Route
	var drift []linux.Change
	for some := range slices.Chunk(addrs, addressesInARead) {
		truncated := r.Truncated
		if r.State, r.Adjacent, r.Err = ask(s, r.Name, linux.ReadState(some...)); r.Err != nil {
			return
		}
		routes, drift, r.Truncated = append(routes, r.Now.Routes...), append(drift, r.Drift...), r.Truncated || truncated
	}
	r.Now.Routes, r.Drift = once(routes), once(drift)
}

// once drops each item whose key has come before.
func once[T interface{ Key() string }](items []T) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		key := item.Key()
		repeated := seen[key]
		seen[key] = true
		return repeated
	})
}

// Router returns a router, and reads it first if need be.
func (s *Survey) Router(name string) *Router {
	for s.Request(name); s.routers[name] == nil; {
		select {
		case r := <-s.arrived:
			s.routers[r.Name] = r
		case <-s.ctx.Done():
			return &Router{Name: name, Err: s.ctx.Err()}
		}
	}
	return s.routers[name]
}

// Seen returns the routers read so far, by name, without those that failed.
func (s *Survey) Seen() []*Router {
	return slices.DeleteFunc(s.sorted(), func(r *Router) bool { return r.Err != nil })
}

func (s *Survey) sorted() []*Router {
	routers := slices.DeleteFunc(slices.Collect(maps.Values(s.routers)), func(r *Router) bool { return r == nil })
	slices.SortFunc(routers, func(a, b *Router) int { return cmp.Compare(a.Name, b.Name) })
	return routers
}

// Find returns a router that is wanted, or nil. It spreads out from neighbour
// to neighbour, so it knows when it has seen them all without waiting for a
// discovery to time out.
func (s *Survey) Find(wanted func(*Router) bool) *Router {
	s.Request(s.self)
	for {
		seen := s.Seen()
		if i := slices.IndexFunc(seen, wanted); i >= 0 {
			return seen[i]
		}
		for _, r := range seen {
			for _, a := range r.Adjacent {
				if !a.Lost {
					s.Request(a.Node)
				}
			}
		}
		if !slices.Contains(slices.Collect(maps.Values(s.routers)), nil) {
			return nil
		}
		select {
		case r := <-s.arrived:
			s.routers[r.Name] = r
		case <-s.ctx.Done():
			return nil
		}
	}
}

// All reads every router that can be reached, and returns them by name.
func (s *Survey) All() []*Router {
	s.Find(func(*Router) bool { return false })
	return s.Seen()
}

// Silent returns the routers that are known of but could not be read.
func (s *Survey) Silent() []string {
	silent := map[string]bool{}
	for _, r := range s.sorted() {
		if r.Err != nil {
			silent[r.Name] = true
		}
		for _, a := range r.Adjacent {
			if _, asked := s.routers[a.Node]; a.Lost && !asked {
				silent[a.Node] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(silent))
}

// Owner returns the router that has an address or, failing that, had it at its
// baseline. It is nil if there is none.
func (s *Survey) Owner(addr netip.Addr) *Router {
	if node := s.assigned[addr]; node != "" && s.Router(node).Err == nil {
		return s.Router(node)
	}
	if r := s.Find(func(r *Router) bool { return has(r.Baseline, addr) && has(r.Now, addr) }); r != nil {
		return r
	}
	return cmp.Or(s.Find(func(r *Router) bool { return has(r.Now, addr) }), s.Find(func(r *Router) bool { return has(r.Baseline, addr) }))
}

func has(s linux.Snapshot, addr netip.Addr) bool {
	_, ok := s.Owner(addr)
	return ok
}

// Focus names the addresses that matter. Of a table that is too large to read
// whole, the routes to them are read.
func (s *Survey) Focus(addrs ...netip.Addr) {
	s.toward = addrs
	maps.DeleteFunc(s.routers, func(name string, r *Router) bool {
		if r != nil && r.Truncated {
			s.large = with(s.large, name, true)
		}
		return r != nil && r.Truncated
	})
}

// Global returns the addresses of a snapshot that other routers can send to.
func Global(s linux.Snapshot) []linux.Address {
	return slices.DeleteFunc(slices.Clone(s.Addresses), func(a linux.Address) bool {
		return !a.Prefix.Addr().IsGlobalUnicast() || a.Scope != ""
	})
}
