// Package peer lets agents talk to a node, and nodes' agents to each other, in
// A2A (Agent2Agent, version 1.0) with its JSON-RPC binding.
//
// A [Server] is an HTTP handler for any A2A client. It keeps no tasks of its
// own: a message becomes an A2U intent of the client's credential, and the A2A
// task is that A2U task. Between nodes the same handler runs on rendezvous
// channels found by GRASP. Being in the ACP grants nothing, so the channel
// carries TLS, in which the asking agent shows its own certificate.
//
// A [Domain] is a node's side of that. Its agent reads other routers with the
// extension [ReadExtension], which is answered by a message and opens no task. It
// hands over part of a task with [DelegateExtension], and follows and cancels
// that by A2A's own methods.
//
// Push notifications and extended cards are not served.
package peer

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/rendezvous"
)

// Where a [Server] is mounted.
const (
	Path     = "/a2a"
	CardPath = "/.well-known/agent-card.json"
)

// ReadExtension marks a message in which one node's agent asks another's to
// read its router through its gate.
const ReadExtension = "urn:tendril:a2a:read:v1"

// DelegateExtension marks a message in which one node's agent gives another's
// part of a task. Its text is the JSON of an nma.Delegation.
const DelegateExtension = "urn:tendril:a2a:delegate:v1"

// Objective returns the GRASP objective under which every node's agent listens.
func Objective() rendezvous.Objective { return rendezvous.Objective{Name: rendezvous.Own + "a2a"} }

// idleTimeout is how long a connection between two agents outlasts its last use.
const idleTimeout = 30 * time.Second

const mediaJSON = "application/json"

// A question is the JSON text of a message with [ReadExtension]. The task goes
// along, so that the read is logged under it and stops when it is stopped.
type question struct {
	Task   icon.Task   `json:"task"`
	Action icon.Action `json:"action"`
}

// A reading is the JSON text of the reply.
type reading struct {
	Output   jsontext.Value  `json:"output,omitzero"`
	Adjacent []nma.Adjacency `json:"adjacent,omitempty"`
	Refusal  string          `json:"refusal,omitzero"`
}
