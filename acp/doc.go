// Package acp is an Autonomic Control Plane (RFC 8994): a secure IPv6 overlay
// that the nodes of a domain form by themselves, and that does not depend on how
// their network is configured. A [Node] is a [grasp.Network].
//
// It is built in four layers:
//
//   - On each interface, nodes announce themselves by DULL GRASP (§6.4).
//   - Each pair of neighbours opens a channel: a QUIC connection on which both
//     prove that they are members of the domain (§6.2.3).
//   - RPL runs over the channels, and IPv6 packets follow its routes (§6.12).
//   - Streams between any two nodes are QUIC again, end to end, so the nodes
//     between them can neither read nor forge them.
//
// The overlay lives inside the process: it makes no interface and changes
// nothing in the host. Because channels are QUIC, a Node does not peer with an
// ACP that uses IPsec or DTLS. ACP connect (§8.1) is left out.
//
// Call [New], then [Node.Run]. The other methods are safe for concurrent use,
// and may be called before Run has started.
package acp
