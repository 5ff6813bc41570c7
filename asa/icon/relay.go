package icon

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// To connect to every node of a large domain costs a handshake over each one's
// whole path. So an order for many is relayed from neighbour to neighbour along
// the control plane's routes, and the answers are gathered on the way back. Each
// is signed, so a relay can lose an answer but not forge one. Whoever has not
// answered in time is asked directly.
const (
	// relayAbove is the most nodes that are asked directly from the start.
	relayAbove = 16
	// relayPatience is how long the relays have. Each keeps relayMargin of it to answer.
	relayPatience = 2 * time.Second
	relayMargin   = 20 * time.Millisecond
)

// Routes tells a gate how the control plane reaches the other nodes.
type Routes interface {
	// Members lists the nodes that [Peers] knows.
	Members() []pki.Member
	// NextHop returns the neighbour that leads to an address, if there is one.
	NextHop(netip.Addr) (pki.Member, bool)
	// Remember lets [Peers] call some nodes without discovering them first.
	Remember(...pki.Member)
}

type relayRequest struct {
	Order    signedOrder
	To       map[string]netip.Addr
	Patience time.Duration
}

// A receipt is what a node signs for the relays to carry back.
type receipt struct {
	Order    string // its key
	Delivery delivery
}

// branches splits a request by the neighbour through which each node is reached.
// It leaves out those with no route, or one that leads back.
func (g *Gate) branches(r relayRequest, from string) map[string]relayRequest {
	branches := map[string]relayRequest{}
	if g.config.Routes == nil || r.Patience <= relayMargin {
		return branches
	}
	for node, address := range r.To {
		next, routed := g.config.Routes.NextHop(address)
		if !routed || next.Name == from || node == g.self {
			continue
		}
		if branches[next.Name].To == nil {
			g.config.Routes.Remember(next)
			branches[next.Name] = relayRequest{r.Order, map[string]netip.Addr{}, r.Patience - relayMargin}
		}
		branches[next.Name].To[node] = address
	}
	return branches
}

// pass returns the receipts that a branch gathers in time.
func (g *Gate) pass(ctx context.Context, neighbour string, r relayRequest) []rpc.Envelope {
	ctx, cancel := context.WithTimeout(ctx, r.Patience+relayMargin/2)
	defer cancel()
	receipts, _ := opRelay.Call(ctx, g.config.Peers.Client(neighbour), r) // the missing are asked directly
	return receipts
}

// relay passes an order on, and meanwhile obeys it if it is for this node too.
func (g *Gate) relay(ctx context.Context, from string, r relayRequest) ([]rpc.Envelope, error) {
	o, err := g.open(r.Order)
	if err != nil {
		return nil, err
	}
	r.Patience = min(r.Patience, relayPatience)
	branches := g.branches(r, from)
	hops := slices.Collect(maps.Keys(branches))
	if _, named := r.To[g.self]; named {
		hops = append(hops, g.self)
	}
	return slices.Concat(fan.Out(hops, func(hop string) []rpc.Envelope {
		if hop != g.self {
			return g.pass(ctx, hop, branches[hop])
		}
		ctx, cancel := context.WithTimeout(ctx, r.Patience)
		defer cancel()
		d, err := g.obey(ctx, o)
		if err != nil || d.Outcome.Result == Unknown {
			return nil
		}
		signed, _ := signAsNode(g.config.Peers, opReceipt, receipt{o.key(), d}) // without it, this node is asked directly
		return []rpc.Envelope{signed}
	})...), nil
}

// branchesTo returns the relays that reach some nodes, and the nodes that none does.
func (s *spread) branchesTo(nodes []string) (branches map[string]relayRequest, direct []string) {
	routes := s.gate.config.Routes
	if routes == nil || len(nodes) <= relayAbove {
		return nil, nodes
	}
	r := relayRequest{s.signed, map[string]netip.Addr{}, min(relayPatience, s.order.Order.timeout()/2)}
	for _, m := range routes.Members() {
		if slices.Contains(nodes, m.Name) {
			r.To[m.Name] = m.Address
		}
	}
	branches = s.gate.branches(r, "")
	for _, branch := range branches {
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return branch.To[node].IsValid() })
	}
	return branches, nodes
}

// askThrough relays the order along one branch, and verifies the receipts.
func (s *spread) askThrough(ctx context.Context, neighbour string, r relayRequest) (n news) {
	g := s.gate
	for _, signed := range g.pass(ctx, neighbour, r) {
		signer, got, err := signedByNode(g.config.Peers, opReceipt, signed, 2*rpc.MaxClockSkew)
		if err == nil && got.Order == s.order.key() && r.To[signer.Name].IsValid() {
			delete(r.To, signer.Name)
			got.Delivery.Outcome.Node = signer.Name
			n.answers = append(n.answers, &got.Delivery)
		}
	}
	n.missed = slices.Collect(maps.Keys(r.To))
	return n
}
