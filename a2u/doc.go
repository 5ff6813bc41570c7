// Package a2u is the Agent-to-User interface of draft-zhao-nmop-nma-a2u-yang-00:
// the YANG module ietf-nma-a2u as Go types, the [Service] that implements it,
// and a [Client].
//
// A client submits an [Intent] and gets a [Task]. A task that would change
// something waits on a [Confirmation] until someone resolves it, and each step
// is announced by a [Notification].
//
// The types marshal to RFC 7951 JSON with github.com/go-json-experiment/json.
// Members named "tendril-a2u:…" come from the module tendril-a2u, which adds
// what the draft lacks; a client may ignore them. The types are also the
// schema that requests are checked against, so no YANG file is read at run
// time.
//
// [Register] offers a Service on the signed CBOR channel that Client speaks.
// The packages restconf and netconf below this one serve it to other clients.
package a2u
