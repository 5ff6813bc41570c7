// Package rpc carries signed requests to the node that acts on them, over a
// control socket, HTTPS or the ACP.
//
// An operation is a typed constant: an [Op] has one answer, an [Urgent] one
// overtakes other traffic, a [Feed] answers with a sequence, and a [Pipe]
// becomes a byte stream. Inputs and outputs are structs with `json` tags, which
// the CBOR encoding uses too. A node registers its handlers on a [Mux] and
// serves it with a [Server]; a [Client] calls them; [Peers] joins the servers
// of a domain by GRASP and rendezvous. All are safe for concurrent use.
//
// The server authenticates; each handler authorises, from its [Caller].
// A requester that cannot sign each request, such as a person at a browser,
// gives a node a [Delegation].
//
// # On the wire
//
// A connection is a sequence of CBOR items, each [kind, bytes], and carries one
// call at a time, so no call waits behind another. The server opens with its
// name and a random challenge. A request is an [Envelope] whose nonce is that
// challenge and a count of the connection's requests. A server therefore
// refuses a replay by remembering one number for each connection, and a
// restart, which forgets every challenge, opens no window for one.
package rpc
