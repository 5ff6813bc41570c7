package northbound

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The bounds on a list that is read whole. A greater one is read in pages.
const (
	maxEntries   = 20_000
	maxListBytes = 64 << 20
)

// A model holds the schemas of the datastore and of the notifications.
type model struct {
	root                                                                *yang.Schema
	a2u, capabilities, intent, task, confirmation                       *yang.Schema
	library, modulesState, restconfState, streams, subscriptions        *yang.Schema
	notification, question                                              *yang.Schema
	replayCompleted, modified, suspended, terminated, update, changeSet *yang.Schema
}

var schemas = sync.OnceValue(func() *model {
	m := &model{
		a2u:           yang.For[a2u.State](a2u.DraftModule, "a2u"),
		library:       yang.For[yangLibrary](libraryModule, "yang-library"),
		modulesState:  yang.For[modulesState](libraryModule, "modules-state"),
		restconfState: yang.For[restconfState](monitoringModule, "restconf-state"),
		streams:       yang.For[streams](subscribedModule, "streams"),
		subscriptions: yang.For[subscriptionsState](subscribedModule, "subscriptions"),

		notification:    yang.For[a2u.Notification](a2u.DraftModule, "a2u-task-notification"),
		question:        yang.For[a2u.Question](a2u.OwnModule, "clarification-required"),
		replayCompleted: yang.For[subscriptionID](subscribedModule, ReplayCompleted),
		modified:        yang.For[policy](subscribedModule, "subscription-modified"),
		suspended:       yang.For[stateChange](subscribedModule, "subscription-suspended"),
		terminated:      yang.For[stateChange](subscribedModule, "subscription-terminated"),
		update:          yang.For[pushUpdate](pushModule, "push-update"),
		changeSet:       yang.For[pushChangeUpdate](pushModule, "push-change-update"),
	}
	m.capabilities = m.a2u.Child(a2u.DraftModule, "agent-capabilities")
	m.intent = m.a2u.Child(a2u.DraftModule, "intent")
	m.task = m.a2u.Child(a2u.DraftModule, "task")
	m.confirmation = m.a2u.Child(a2u.DraftModule, "confirmation")
	m.root = &yang.Schema{Children: []*yang.Schema{m.a2u, m.library, m.modulesState, m.restconfState, m.streams, m.subscriptions}}
	return m
})

// Schema returns the nameless root of the datastore.
func Schema() *yang.Schema { return schemas().root }

// A Scope says how much of each child of each top-level node a read needs.
type Scope func(top, child *yang.Schema) yang.Reach

// Everything is the scope of a read with no filter.
func Everything(_, _ *yang.Schema) yang.Reach { return yang.Reach{All: true} }

func (scope Scope) touches(top, child *yang.Schema) bool {
	reach := scope(top, child)
	return reach.All || len(reach.Keys) > 0
}

// Read returns the root of the operational datastore as the session may see
// it, holding at least what is in scope.
func (s *Server) Read(ctx context.Context, session Session, scope Scope) (*yang.Node, error) {
	if err := session.Caller.RequireRead(); err != nil {
		return nil, err
	}
	root := &yang.Node{Schema: Schema()}
	for _, top := range root.Children {
		n := &yang.Node{Schema: top}
		if slices.ContainsFunc(top.Children, func(child *yang.Schema) bool { return scope.touches(top, child) }) {
			var err error
			if n, err = s.readTop(ctx, session, top, scope); err != nil {
				return nil, err
			}
		}
		root.Nodes = append(root.Nodes, n)
	}
	return root, nil
}

// Select returns what the filter selects from the operational datastore. A
// nil filter selects everything.
func (s *Server) Select(ctx context.Context, session Session, filter yang.Filter) (*yang.Node, error) {
	if filter == nil {
		return s.Read(ctx, session, Everything)
	}
	root, err := s.Read(ctx, session, filter.Reach)
	if err != nil {
		return nil, err
	}
	return filter.Select(root)
}

// XPath compiles a filter whose prefixes are the names of the server's modules.
func (s *Server) XPath(text string) (yang.Filter, error) {
	return yang.NewXPath(yang.Name(text), s.library.names)
}

func (s *Server) readTop(ctx context.Context, session Session, top *yang.Schema, scope Scope) (*yang.Node, error) {
	m := schemas()
	switch top {
	case m.a2u:
		return s.readA2U(ctx, session.Caller, scope)
	case m.library:
		library, _ := s.library.describe(session.Origin)
		return top.Build(library)
	case m.modulesState:
		_, state := s.library.describe(session.Origin)
		return top.Build(state)
	case m.subscriptions:
		return top.Build(s.subscriptions.describe(session.Caller))
	}
	capabilities, err := s.config.Service.Capabilities(ctx, session.Caller)
	if err != nil {
		return nil, err
	}
	if top == m.restconfState {
		return top.Build(describeRESTCONF(session.Origin, capabilities.HistorySince))
	}
	return top.Build(streams{[]stream{{describeStream(capabilities.HistorySince), true}}})
}

func (s *Server) readA2U(ctx context.Context, caller rpc.Caller, scope Scope) (*yang.Node, error) {
	m, service := schemas(), s.config.Service
	r := &reading{server: s, caller: caller, scope: scope}
	if scope.touches(m.a2u, m.capabilities) {
		capabilities, err := service.Capabilities(ctx, caller)
		r.add(m.capabilities, capabilities, err)
	}
	readList(ctx, r, m.intent, service.Intent, service.Intents)
	readList(ctx, r, m.task, service.Task, service.Tasks)
	readList(ctx, r, m.confirmation, service.Confirmation, service.Confirmations)
	return &yang.Node{Schema: m.a2u, Nodes: r.nodes}, r.err
}

// A reading gathers the children of a2u, up to the first error.
type reading struct {
	server *Server
	caller rpc.Caller
	scope  Scope
	nodes  []*yang.Node
	bytes  int
	err    error
}

// add takes the result of one read. What is not found is simply absent.
func (r *reading) add(schema *yang.Schema, value any, err error) {
	if r.err != nil || rpc.Is(err, rpc.NotFound) {
		return
	}
	var n *yang.Node
	if err == nil {
		n, err = schema.Build(value)
	}
	if r.err = err; err == nil {
		_, bytes := n.Size()
		r.nodes, r.bytes = append(r.nodes, n), r.bytes+bytes
	}
}

func readList[T any](ctx context.Context, r *reading, list *yang.Schema,
	get func(context.Context, rpc.Caller, string) (T, error),
	page func(context.Context, rpc.Caller, a2u.Page) (a2u.List[T], error),
) {
	reach := r.scope(schemas().a2u, list)
	if !reach.All {
		for _, key := range reach.Keys {
			entry, err := get(ctx, r.caller, key)
			r.add(list, entry, err)
		}
		return
	}
	done, err := r.server.shares.bulk(ctx, r.caller.Name)
	if err != nil {
		r.err = err
		return
	}
	defer done()
	first, firstByte := len(r.nodes), r.bytes
	pages := func(ctx context.Context, p a2u.Page) (a2u.List[T], error) { return page(ctx, r.caller, p) }
	for entry, err := range a2u.All(ctx, pages, a2u.Page{Limit: a2u.MaxPageSize}) {
		if len(r.nodes)-first == maxEntries || r.bytes-firstByte > maxListBytes {
			err = Refuse(http.StatusBadRequest, yang.TooBig, "the list %s is over %d entries or %d MiB; read it in pages with tendril-a2u:list-%[1]ss",
				list.Name, maxEntries, maxListBytes>>20)
		}
		if r.add(list, entry, err); r.err != nil {
			return
		}
	}
}
