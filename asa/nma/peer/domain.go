package peer

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/asa/icon"
	"github.com/tendril/tendril/asa/nma"
	"github.com/tendril/tendril/internal/vault"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// A Domain is the nodes as one node's agent sees them: its own through its
// gate, and the others through their agents. It is safe for concurrent use.
type Domain struct {
	*rpc.Peers
	gate   *icon.Gate
	vault  *vault.Vault
	acp    *acp.Node
	client *client

	mu       sync.Mutex
	stale    <-chan struct{} // closed once adjacent is out of date
	adjacent []nma.Adjacency
}

// NewDomain returns the domain of a node. Call [Domain.Run] next.
func NewDomain(peers *rpc.Peers, gate *icon.Gate, secrets *vault.Vault, node *acp.Node) *Domain {
	return &Domain{Peers: peers, gate: gate, vault: secrets, acp: node, client: newClient(peers)}
}

// Run keeps note of the node's neighbours until ctx ends, so that a link that
// has gone down is still known to lead where it did.
func (d *Domain) Run(ctx context.Context) error {
	defer d.client.transport.CloseIdleConnections()
	for {
		_, stale := d.neighbours()
		select {
		case <-ctx.Done():
			return nil
		case <-stale:
		}
		_ = wait.For(ctx, 100*time.Millisecond) // changes come in bursts
	}
}

// Read reads a node through its gate, and returns its neighbours too.
func (d *Domain) Read(ctx context.Context, task icon.Task, node string, a icon.Action) (jsontext.Value, []nma.Adjacency, error) {
	if node == d.Self() {
		return d.ReadOwn(ctx, task, a)
	}
	if err := d.gate.Consult(ctx, task); err != nil {
		return nil, nil, err
	}
	return d.client.read(ctx, task, node, a)
}

// ReadOwn is Read for this node.
func (d *Domain) ReadOwn(ctx context.Context, task icon.Task, a icon.Action) (jsontext.Value, []nma.Adjacency, error) {
	output, err := d.gate.Read(ctx, task, a)
	adjacent, _ := d.neighbours()
	return output, adjacent, err
}

// maxLost is the most neighbours that are remembered after they have gone.
const maxLost = 256

func (d *Domain) neighbours() (_ []nma.Adjacency, stale <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.stale:
	default:
		if d.stale != nil {
			return d.adjacent, d.stale
		}
	}
	d.stale = d.acp.Changed()
	var now []nma.Adjacency
	for _, n := range d.acp.Status().Neighbours {
		if a := (nma.Adjacency{Link: n.Interface, Node: n.Name}); n.State == acp.Up && !slices.Contains(now, a) {
			now = append(now, a)
		}
	}
	heard := len(now)
	for _, a := range d.adjacent {
		if a.Lost = false; !slices.Contains(now[:heard], a) && len(now) < heard+maxLost {
			a.Lost = true
			now = append(now, a)
		}
	}
	d.adjacent = now
	return now, d.stale
}

// Adjacent returns this node's neighbours, with those that it has lost. Do not modify it.
func (d *Domain) Adjacent() []nma.Adjacency {
	adjacent, _ := d.neighbours()
	return adjacent
}
