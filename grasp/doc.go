// Package grasp is the GeneRic Autonomic Signaling Protocol (RFC 8990), with
// the API of RFC 8991 in Go form. Agents use it to find each other by the name
// of an objective, to share its value, and to negotiate one.
//
// Make an [Engine] on a [Network] with [New], and keep [Engine.Run] going. The
// engine then relays for its neighbours, and any number of agents may use it
// at once. Packages acp and acp/plain provide real networks, and package
// grasptest one in memory.
//
//	RFC 8991                                    here
//	register_asa, deregister_asa                not needed: a Registration is the handle
//	register_objective, listen_*                Engine.Register
//	deregister_objective, stop_listen_*         Registration.Close
//	discover                                    Engine.Discover, Engine.Cached, Engine.Flush
//	synchronize                                 Engine.Synchronize
//	request_negotiate                           Engine.Negotiate
//	negotiate_step, negotiate_wait              Negotiation.Propose, Negotiation.Wait
//	end_negotiate                               Negotiation.Accept, Negotiation.Decline
//	send_invalid                                Negotiation.Invalid
//	flood                                       Engine.Flood
//	get_flood, expire_flood                     Engine.Floods, Engine.Watch, Engine.ExpireFlood
//
// A value to send is any Go value that github.com/fxamacker/cbor encodes, or a
// [Value]. A value received is a [Value], which decodes into a Go type. For raw
// CBOR in tag 24, see [wire.Embed].
package grasp
