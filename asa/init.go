package asa

import (
	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/statedir"
)

// Init does what `tendril init` does: it makes a new domain, and the state
// directory of its first node. It fails if the directory already holds a node.
func Init(stateDir, domain, node string) error {
	authority, err := pki.NewAuthority(domain)
	if err != nil {
		return err
	}
	_, err = statedir.Init(stateDir, authority, node)
	return err
}

// Operator returns the operator's credential, which the first node of a domain has.
func (n *Node) Operator() (pki.Credential, error) { return n.dir.Operator() }
