// Package northbound is what RESTCONF and NETCONF have in common: the
// datastore, the YANG library (RFC 8525), RPCs, dynamic subscriptions
// (RFC 8639), YANG-Push (RFC 8641) and each client's share of the server.
//
// Make one [Server] and hand it to the packages restconf and netconf, which
// only authenticate, parse and frame. Most of its methods are for those two.
// There is no configuration datastore, and so no configured subscription or
// named filter. A Server is safe for concurrent use.
package northbound

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/tendril/tendril/a2u"
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/yang"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// Config says what a [Server] serves.
type Config struct {
	Service a2u.Service

	// Mux runs every RPC. [a2u.Register] must have put Service on it.
	Mux *rpc.Mux

	// Modules are served beside A2U's own.
	Modules []a2u.Module

	// YANGDir holds the IETF's modules, as NAME@REVISION.yang or NAME.yang.
	// Without it they are listed but cannot be downloaded.
	YANGDir string

	// Shares limits each identity. Nil means shares of its own, at [DefaultRate].
	Shares *Shares

	// Patience is how long a subscriber may leave a notification unread before
	// its subscription is ended. Zero means 30 seconds.
	Patience time.Duration

	// Logger is told of internal errors. Nil discards them.
	Logger *slog.Logger
}

// A Server answers for any number of sessions.
type Server struct {
	config        Config
	library       *library
	operations    []*Operation
	shares        *Shares
	subscriptions subscriptions
}

// A Session is a client, as its protocol knows it.
type Session struct {
	Caller rpc.Caller

	// XML is whether the client wrote its request in XML rather than JSON.
	XML bool

	// JSONOnly promises that the reply to an RPC will be written as JSON.
	JSONOnly bool

	// Origin is "https://host" as a RESTCONF client wrote it. The addresses
	// given to the client start with it. It is empty for NETCONF.
	Origin string

	// ID is the session-id of a NETCONF session, and zero for RESTCONF.
	ID uint32
}

// New returns a Server. It starts nothing.
func New(config Config) (*Server, error) {
	config.Modules = slices.Concat(a2u.Modules(), config.Modules)
	config.Patience = cmp.Or(config.Patience, 30*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	library, err := newLibrary(config.Modules, config.YANGDir)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, library: library, shares: cmp.Or(config.Shares, NewShares(0))}
	for _, m := range config.Modules {
		for _, op := range m.Operations {
			s.operations = append(s.operations, s.muxOperation(op))
		}
	}
	s.operations = append(s.operations, s.subscriptionOperations()...)
	return s, nil
}

// Admit is [Shares.Admit].
func (s *Server) Admit(ctx context.Context, caller rpc.Caller, urgent bool) (done func(error), err error) {
	return s.shares.Admit(ctx, caller, urgent)
}

// An Operation is an RPC that the server offers.
type Operation struct {
	Module, Name string
	Input        *yang.Schema
	Urgent       bool // exempt from the rate limit

	// Invoke runs the RPC on an input that has passed its schema.
	Invoke func(ctx context.Context, session Session, input *yang.Node) (Reply, error)

	needs []pki.Role
}

// Permit refuses a caller whom no input would help. Call it before reading the input.
func (op *Operation) Permit(caller rpc.Caller) error {
	if op.needs == nil {
		return nil
	}
	return caller.Require(op.needs...)
}

// A Reply is the result of an RPC.
type Reply struct {
	// Output is nil if the RPC has none. If the session has [Session.JSONOnly]
	// set, it may be anydata that holds the output's JSON.
	Output *yang.Node

	// Subscription is set if the RPC made one. NETCONF starts it after the reply.
	Subscription *Subscription
}

// Operations returns every RPC.
func (s *Server) Operations() []*Operation { return s.operations }

// Operation returns an RPC by name, or nil.
func (s *Server) Operation(module, name string) *Operation {
	for _, op := range s.operations {
		if op.Name == name && op.Module == module {
			return op
		}
	}
	return nil
}

func (s *Server) muxOperation(op a2u.Operation) *Operation {
	module, name := yang.SplitName(op.Name, "")
	output := yang.Of(module, "output", op.Output)
	verbatim := &yang.Schema{Module: module, Name: "output", Kind: yang.Anydata}
	return &Operation{
		Module: module, Name: name, Urgent: op.Urgent, Input: yang.Of(module, "input", op.Input), needs: op.Needs,
		Invoke: func(ctx context.Context, session Session, input *yang.Node) (reply Reply, err error) {
			data, err := s.config.Mux.InvokeJSON(context.WithValue(ctx, admitted{}, true), session.Caller, op.Name, input.AppendContent(nil))
			switch {
			case err != nil, len(output.Children) == 0:
			case session.JSONOnly && module == a2u.DraftModule: // its types are already in wire form
				reply.Output = &yang.Node{Schema: verbatim, Value: string(data)}
			default:
				reply.Output, err = output.Load(data)
			}
			return reply, err
		},
	}
}

// operation returns an RPC that the server runs itself.
func operation[In any](module, name string, run func(context.Context, Session, In) (Reply, error), needs ...pki.Role) *Operation {
	return &Operation{
		Module: module, Name: name, Input: yang.Of(module, "input", reflect.TypeFor[In]()), needs: needs,
		Invoke: func(ctx context.Context, session Session, input *yang.Node) (Reply, error) {
			var in In
			if err := input.Decode(&in); err != nil {
				return Reply{}, err
			}
			return run(ctx, session, in)
		},
	}
}
