package rpc

import (
	"context"

	"github.com/tendril/tendril/rendezvous"
)

// A Term says which supervisor leads. Its number rises with each election, and
// is zero in a domain that has never had one.
type Term struct {
	Supervisor string `json:"supervisor"`
	Number     uint64 `json:"term,string"`
}

// Term returns the latest term that this node knows of.
func (p *Peers) Term() Term {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.term
}

// Follow makes a term the current one, unless this node knows of one as late.
// The caller has it from the supervisor itself.
func (p *Peers) Follow(t Term) (adopted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if adopted = t.Number > p.term.Number; adopted {
		p.term = t
	}
	return adopted
}

// Supervisor returns the name of the supervisor that leads. Once known, it is
// returned at once, whether or not that node can be reached.
func (p *Peers) Supervisor(ctx context.Context) (string, error) {
	if known := p.Term().Supervisor; known != "" {
		return known, nil
	}
	supervises := func(m Member) bool { return m.Supervisor }
	channel, member, err := p.search(ctx, objectiveSupervisor, rendezvous.Objective{Name: objectiveRPC}, supervises)
	if err != nil {
		return "", unreachable(ctx, route{node: "the supervisor"}, err)
	}
	channel.Close()
	return member.Name, nil
}

// Supervisors returns the names of all the supervisors among [Peers.Members],
// leading or not. The list grows and shrinks while a node runs.
func (p *Peers) Supervisors() (names []string) {
	for _, m := range p.Members() {
		if m.Supervisor {
			names = append(names, m.Name)
		}
	}
	return names
}
