package rpc

import "github.com/tendril/tendril/acp/pki"

// A Clock is a node's logical clock. Every request and answer between two nodes
// carries a stamp of it, so that what a message causes is stamped after what
// caused the message. It is called concurrently.
type Clock interface {
	// Stamp returns the stamp for a message that is being sent.
	Stamp() uint64
	// Observe takes in the stamp of a message from the named node.
	Observe(node string, stamp uint64)
}

// stampLabel is the header of an envelope that holds its stamp. A server that
// does not know it ignores it, and only a request that has it is answered with one.
const stampLabel = "stamp"

// SetClock gives the node a clock, before it serves or calls.
func (p *Peers) SetClock(c Clock) { p.server.clock, p.client.pool.clock = c, c }

// Clock returns the node's clock, for protocols that carry stamps by themselves, or nil.
func (p *Peers) Clock() Clock { return p.server.clock }

// observe takes in the stamp of a request that a node or its agent signed, and has the answer stamped.
func (c *serverConn) observe(r opened) {
	node, isNode := r.signedBy.Home()
	if r.signedBy.Kind == pki.Node {
		node, isNode = r.signedBy.Name, true
	}
	if c.clock = nil; isNode && r.stamp != 0 && c.server.clock != nil {
		c.clock = c.server.clock
		c.clock.Observe(node, r.stamp)
	}
}

// read returns the next frame that is not a stamp.
func (s *session) read() (frame, error) {
	fr, err := s.framer.read()
	if err != nil || fr.Kind != kindStamp || s.pool.clock == nil {
		return fr, err
	}
	var stamp uint64
	if err := strict().Unmarshal(fr.Body, &stamp); err != nil {
		return fr, err
	}
	s.pool.clock.Observe(s.Node, stamp)
	return s.framer.read()
}
