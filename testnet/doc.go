// Package testnet builds labs: networks of Tendril nodes, from a
// [topology.Topology], to try things on and to test against.
//
// [Up] builds one in Linux network namespaces, with a real kernel and a real
// daemon for each node. It needs no root and cannot change the host.
// [UpInMemory] builds the same lab inside the calling process, on any system.
// Both return once every node reaches every other that it is wired to, and both
// give a [Lab], whose methods are safe for concurrent use.
//
// All nodes of a lab are in one domain, whose supervisor is the first by name.
package testnet
