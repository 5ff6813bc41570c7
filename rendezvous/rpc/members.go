package rpc

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/grasp/wire"
	"github.com/tendril/tendril/rendezvous"
)

const (
	// reachTimeout is shorter than connectTimeout, so that a relay can say why it failed.
	reachTimeout = 8 * time.Second
	// rosterTimeout is how long a list of nodes waits for the supervisor's.
	rosterTimeout = 750 * time.Millisecond
	// quiet is how long after its last new answer a discovery of all nodes ends.
	quiet = 300 * time.Millisecond
)

var errNotFound = errors.New("no such node answers: check the name, and the links with `tendril peers`")

// A Member is a node of the domain and where to find it.
type Member = pki.Member

// opRoster lists the members that the supervisor has enrolled.
const opRoster = Op[struct{}, []Member]("tendril-rpc:roster")

// SetRoster gives a supervisor's Peers the full list of members, so that
// neither it nor the nodes that can reach it need discovery to list them.
func (p *Peers) SetRoster(roster func() ([]Member, error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.roster = roster
}

func (p *Peers) serveRoster(_ context.Context, caller Caller, _ struct{}) ([]Member, error) {
	if caller.Kind != pki.Node {
		return nil, Errorf(Forbidden, "only nodes ask for the roster")
	}
	p.mu.Lock()
	roster := p.roster
	p.mu.Unlock()
	if roster == nil {
		return nil, Errorf(NotFound, "%s keeps no roster", p.Self())
	}
	return roster()
}

// Remember adds members that a trusted source lists, such as this node's own
// [Peers.Members] before a restart.
func (p *Peers) Remember(members ...Member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range members {
		if p.Keyring().Trust().IsRevoked(m.Serial) {
			continue
		}
		// A node that was made a supervisor may still show an older certificate.
		old := p.members[m.Name]
		m.Supervisor = m.Supervisor || old.Supervisor && old.Address == m.Address
		p.members[m.Name] = m
		if m.Supervisor && p.term.Supervisor == "" {
			p.term.Supervisor = m.Name
		}
	}
}

// Members returns the nodes known so far, this one included, by name. A node
// stays known while it is away, until it is revoked.
func (p *Peers) Members() []Member {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.members, func(name string, m Member) bool {
		return name != p.Self() && p.Keyring().Trust().IsRevoked(m.Serial)
	})
	return slices.SortedFunc(maps.Values(p.members), func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
}

// Known returns the names of [Peers.Members].
func (p *Peers) Known() []string {
	var names []string
	for _, m := range p.Members() {
		names = append(names, m.Name)
	}
	return names
}

func (p *Peers) member(name string) (Member, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m, ok := p.members[name]
	return m, ok && !p.Keyring().Trust().IsRevoked(m.Serial)
}

// Nodes brings [Peers.Known] up to date and returns it. It asks the
// supervisor, and without one it finds by discovery whoever answers.
func (p *Peers) Nodes(ctx context.Context) ([]string, error) {
	if p.fetchRoster(ctx) == nil {
		return p.Known(), nil
	}
	err := p.discoverAll(ctx)
	return p.Known(), cmp.Or(ctx.Err(), err)
}

func (p *Peers) fetchRoster(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, rosterTimeout)
	defer cancel()
	supervisor, err := p.Supervisor(ctx)
	if err != nil {
		return err
	}
	members, err := opRoster.Call(ctx, p.Client(supervisor), struct{}{})
	p.Remember(members...)
	return err
}

// discoverAll learns the name of each responder that is new by connecting to it.
func (p *Peers) discoverAll(ctx context.Context) error {
	known := map[netip.Addr]bool{}
	for _, m := range p.Members() {
		known[m.Address] = true
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	var visits sync.WaitGroup
	defer visits.Wait()
	listening, enough := context.WithCancel(ctx)
	defer enough()
	silence := time.AfterFunc(quiet, enough)
	defer silence.Stop()

	o := rendezvous.Objective{Name: objectiveRPC}
	for at, err := range rendezvous.Locate(listening, p.engine, o) {
		if err != nil {
			if listening.Err() != nil {
				err = nil
			}
			return err
		}
		silence.Reset(quiet)
		if !known[at.Addr] {
			visits.Go(func() {
				if channel, _, err := p.dialAt(ctx, o, at, func(Member) bool { return true }); err == nil {
					channel.Close()
				}
			})
		}
	}
	return nil
}

// search opens a channel for o to the first responder for name that is the wanted member.
func (p *Peers) search(ctx context.Context, name string, o rendezvous.Objective, wanted func(Member) bool) (*rendezvous.Channel, Member, error) {
	failure := errNotFound
	for at, err := range rendezvous.Locate(ctx, p.engine, rendezvous.Objective{Name: name}) {
		if err != nil {
			return nil, Member{}, err
		}
		channel, member, err := p.dialAt(ctx, o, at, wanted)
		if err == nil {
			return channel, member, nil
		}
		p.engine.Forget(name, at)
		failure = err
	}
	return nil, Member{}, failure
}

func (p *Peers) dialAt(ctx context.Context, o rendezvous.Objective, at grasp.Locator, wanted func(Member) bool) (*rendezvous.Channel, Member, error) {
	channel, err := rendezvous.DialLocator(ctx, p.engine, o, at)
	if err != nil {
		return nil, Member{}, err
	}
	member, err := p.meet(channel)
	if err == nil && !wanted(member) {
		err = fmt.Errorf("%s answered in its place", member.Name)
	}
	if err != nil {
		channel.Close()
		return nil, Member{}, err
	}
	return channel, member, nil
}

// meet checks who is at the other end of a channel, and remembers it.
func (p *Peers) meet(channel *rendezvous.Channel) (Member, error) {
	cert := channel.Peer()
	if cert == nil {
		return Member{}, errors.New("the other end has no certificate")
	}
	id, err := p.Keyring().Trust().VerifyMember([]*x509.Certificate{cert})
	if err != nil {
		return Member{}, err
	}
	member := id.Member(pki.Serial(cert))
	p.Remember(member)
	return member, nil
}

func (p *Peers) locator(address netip.Addr) grasp.Locator {
	return wire.IPLocator(wire.TCP, netip.AddrPortFrom(address, p.engine.Addr().Port()))
}
