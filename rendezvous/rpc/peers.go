package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/grasp"
	"github.com/tendril/tendril/rendezvous"
)

// Every node listens for objectiveRPC. The other two are only for discovery, so
// that one node answers and not all.
const (
	objectiveRPC        = rendezvous.Own + "rpc"
	objectiveSupervisor = rendezvous.Own + "supervisor"
	objectiveNodePrefix = rendezvous.Own + "node/"
)

// Peers joins a node's [Server] to those of the other nodes of its domain. It
// believes a node's name and role only from its certificate.
type Peers struct {
	engine   *grasp.Engine
	server   *Server
	client   *Client
	listener *rendezvous.Listener
	adverts  []*grasp.Registration

	mu      sync.Mutex
	members map[string]Member
	term    Term
	roster  func() ([]Member, error)
}

// NewPeers makes the server discoverable, and lets its clients reach other
// nodes through it. The engine must run on the ACP. Call [Peers.Run] next.
func NewPeers(engine *grasp.Engine, server *Server) (_ *Peers, err error) {
	p := &Peers{engine: engine, server: server, members: map[string]Member{}}
	p.client = &Client{pool: newPool(p.dialRoute), credential: server.keyring.Node}
	if p.listener, err = rendezvous.Listen(engine, rendezvous.Objective{Name: objectiveRPC}); err != nil {
		return nil, err
	}
	self := server.keyring.Node()
	names := []string{objectiveNodePrefix + self.Name}
	if self.Has(pki.Supervisor) {
		names = append(names, objectiveSupervisor)
	}
	for _, name := range names {
		advert, err := rendezvous.Advertise(engine, name, p.locator(engine.Addr().Addr()))
		if err != nil {
			p.withdraw()
			return nil, err
		}
		p.adverts = append(p.adverts, advert)
	}
	p.Remember(self.Member(pki.Serial(self.Certificate)))

	handleRelay(server.mux, p.dialRoute)
	opRoster.Handle(server.mux, p.serveRoster)
	return p, nil
}

// Run serves other nodes until ctx ends or the engine stops, and then closes
// the connections of [Peers.Client].
func (p *Peers) Run(ctx context.Context) error {
	defer p.client.Close()
	defer p.withdraw()
	for {
		channel, err := p.listener.Accept(ctx)
		if err != nil {
			if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
				err = nil
			}
			return err
		}
		member, err := p.meet(channel)
		if err != nil {
			channel.Close()
			continue
		}
		p.server.start(channel.Conn(), "acp", member.Name)
	}
}

func (p *Peers) withdraw() {
	p.listener.Close()
	for _, advert := range p.adverts {
		advert.Close()
	}
}

// Self returns this node's name.
func (p *Peers) Self() string { return p.server.name() }

// Keyring returns this node's credentials.
func (p *Peers) Keyring() *pki.Keyring { return p.server.keyring }

// Client returns a client of a node, which may be this one, that signs as this
// node. It is cheap to ask for each time. Do not close it.
func (p *Peers) Client(node string) *Client { return p.client.On(node) }

func (p *Peers) dialRoute(ctx context.Context, r route) (io.ReadWriteCloser, error) {
	if r.node == "" || r.node == p.Self() {
		return p.server.Dial(ctx)
	}
	channel, err := p.Dial(ctx, r.node, rendezvous.Objective{Name: objectiveRPC, Class: r.class})
	if err != nil {
		return nil, err
	}
	return channel.Conn(), nil
}

// Dial opens a channel for any objective to the node of that name.
func (p *Peers) Dial(ctx context.Context, node string, o rendezvous.Objective) (*rendezvous.Channel, error) {
	if err := pki.CheckName(node); err != nil {
		return nil, Errorf(InvalidRequest, "node: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, reachTimeout, fmt.Errorf("no answer within %v", reachTimeout))
	defer cancel()
	named := func(m Member) bool { return m.Name == node }
	if member, ok := p.member(node); ok {
		channel, _, err := p.dialAt(ctx, o, p.locator(member.Address), named)
		return channel, err
	}
	channel, _, err := p.search(ctx, objectiveNodePrefix+node, o, named)
	return channel, err
}
