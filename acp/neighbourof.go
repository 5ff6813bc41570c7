package acp

import "github.com/tendril/tendril/acp/pki"

// Neighbour returns the member of that name if this node has a channel to it.
func (n *Node) Neighbour(name string) (m pki.Member, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.channels {
		if c.peer.Name == name {
			return c.peer.Member(pki.Serial(c.cert.Load())), true
		}
	}
	return m, false
}
