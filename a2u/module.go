package a2u

import (
	_ "embed"
	"reflect"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The names of the two modules that make up the interface.
const (
	DraftModule = "ietf-nma-a2u"
	OwnModule   = "tendril-a2u"
)

//go:embed tendril-a2u.yang
var ownSource string

// A Module is a YANG module whose RPCs are operations on an [rpc.Mux], as
// RESTCONF and NETCONF need to know it.
type Module struct {
	Name, Namespace, Revision string
	Source                    string // the module's text, if it is ours to give out
	Operations                []Operation
}

// An Operation is one RPC of a module. Its Go types are its schema: their
// json tags name the nodes, and a yang tag may say key, mandatory,
// range=MIN..MAX or length=MIN..MAX.
type Operation struct {
	Name          string // "module:name"
	Input, Output reflect.Type
	Urgent        bool // never held back by a rate limit
	// Needs are the roles of which a caller must hold one, if any. The handler
	// still decides: this only lets the refusal come before the input is read.
	Needs []pki.Role
}

// Declare describes op for a [Module].
func Declare[In, Out any](op rpc.Op[In, Out], needs ...pki.Role) Operation {
	return Operation{Name: string(op), Input: reflect.TypeFor[In](), Output: reflect.TypeFor[Out](), Needs: needs}
}

// DeclareUrgent is [Declare] for an operation that stops or undoes something.
func DeclareUrgent[In, Out any](op rpc.Urgent[In, Out], needs ...pki.Role) Operation {
	declared := Declare(rpc.Op[In, Out](op), needs...)
	declared.Urgent = true
	return declared
}

// Modules returns ietf-nma-a2u and tendril-a2u.
func Modules() []Module {
	return []Module{{
		Name: DraftModule, Namespace: "urn:ietf:params:xml:ns:yang:" + DraftModule, Revision: "2026-06-30",
		Operations: []Operation{
			Declare(OpSubmit, pki.Propose), Declare(OpResolve, pki.Approve), DeclareUrgent(OpAbort, pki.Approve, pki.Intervene, pki.Propose),
		},
	}, {
		Name: OwnModule, Namespace: "urn:tendril:yang:" + OwnModule, Revision: "2027-01-02", Source: ownSource,
		Operations: []Operation{Declare(OpClarify, pki.Intervene, pki.Propose), Declare(OpIntents), Declare(OpTasks), Declare(OpConfirmations)},
	}}
}

// State is the container a2u: all that a client can read.
type State struct {
	Capabilities  Capabilities   `json:"agent-capabilities"`
	Intents       []Intent       `json:"intent,omitempty"`
	Tasks         []Task         `json:"task,omitempty"`
	Confirmations []Confirmation `json:"confirmation,omitempty"`
}
