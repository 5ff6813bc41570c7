package asa

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/internal/version"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// The operations behind the commands status, peers and doctor.
const (
	GetStatus = rpc.Op[struct{}, Status]("tendril-node:status")
	GetPeers  = rpc.Op[struct{}, Peers]("tendril-node:peers")
	Diagnose  = rpc.Op[struct{}, Diagnosis]("tendril-node:diagnose")
)

// ping does nothing, for any member.
const ping = rpc.Op[struct{}, struct{}]("tendril-node:ping")

// Status is what a node says of itself.
type Status struct {
	Name       string     `json:"name"`
	Domain     string     `json:"domain"`
	Version    string     `json:"version"`
	Started    time.Time  `json:"started"`
	Supervisor string     `json:"supervisor,omitempty"` // empty until the node has met it
	API        string     `json:"api,omitempty"`        // where RESTCONF listens
	Weakness   string     `json:"weakness,omitempty"`   // see [acp.Status.Weakness]
	ACP        acp.Status `json:"acp"`
}

// Peers is a node's neighbours, and the rest of its domain as seen from it.
type Peers struct {
	Neighbours []acp.Neighbour `json:"neighbour"`
	Nodes      []Peer          `json:"node"`
}

// Peer is another node of the domain.
type Peer struct {
	Name       string     `json:"name"`
	Address    netip.Addr `json:"address"`
	Supervisor bool       `json:"supervisor,omitzero"`
	Reachable  bool       `json:"reachable"`
	RTTMicros  uint32     `json:"round-trip-microseconds,omitzero"`
	Via        string     `json:"via,omitempty"` // the neighbour that its packets go to
	Interface  string     `json:"interface,omitempty"`
}

// Diagnosis is a node's checks of itself, causes before effects.
type Diagnosis struct {
	Checks []acp.Check `json:"check"`
}

// FirstFault returns the first check that failed, if any did.
func (d Diagnosis) FirstFault() (_ acp.Check, failed bool) {
	for _, check := range d.Checks {
		if check.Verdict == acp.Fail {
			return check, true
		}
	}
	return acp.Check{}, false
}

// probeTimeout is how long the status commands wait for another node.
const probeTimeout = 2 * time.Second

func (n *Node) wireStatus() {
	started := time.Now()
	handleRead(n.mux, GetStatus, func(ctx context.Context) Status {
		overlay := n.acp.Status()
		return Status{
			Name: n.Name(), Domain: n.keyring.Trust().Domain(), Version: version.String(), Started: started,
			Supervisor: n.supervisorName(ctx), API: n.APIAddr(), Weakness: overlay.Weakness(), ACP: overlay,
		}
	})
	ping.Handle(n.mux, func(context.Context, rpc.Caller, struct{}) (struct{}, error) { return struct{}{}, nil })
	handleRead(n.mux, GetPeers, n.probePeers)
	handleRead(n.mux, Diagnose, func(ctx context.Context) Diagnosis { return Diagnosis{n.checks(ctx)} })
}

// checks is what `tendril doctor` and /healthz say.
func (n *Node) checks(ctx context.Context) []acp.Check {
	checks := append(n.acp.Diagnose(), n.checkSupervisor(ctx), n.checkStore(ctx))
	checks = append(checks, n.herald.Checks()...)
	if n.exporter != nil {
		checks = append(checks, n.exporter.Status().Check())
	}
	return checks
}

// supervisorName hardly waits, since status must answer on a node that is cut off.
func (n *Node) supervisorName(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	name, _ := n.peers.Supervisor(ctx) // empty until it has been found
	return name
}

func (n *Node) probePeers(ctx context.Context) Peers {
	listing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, _ = n.peers.Nodes(listing) // if it fails, those known before are still worth listing
	members := slices.DeleteFunc(n.peers.Members(), func(m rpc.Member) bool { return m.Name == n.Name() })

	ctx, cancel = context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	status, nodes := n.acp.Status(), make([]Peer, len(members))
	var probes sync.WaitGroup
	for i, m := range members {
		probes.Go(func() {
			nodes[i] = Peer{Name: m.Name, Address: m.Address, Supervisor: m.Supervisor}
			if rtt, err := n.acp.Ping(ctx, m.Address); err == nil {
				nodes[i].Reachable, nodes[i].RTTMicros = true, uint32(rtt.Microseconds())
				nodes[i].Via, nodes[i].Interface = n.acp.NextHop(m.Address)
			}
		})
	}
	probes.Wait()
	return Peers{Neighbours: status.Neighbours, Nodes: nodes}
}

// checkSupervisor is the last step of RFC 8994 §9.1: GRASP works across the
// overlay, and finds the registrar.
func (n *Node) checkSupervisor(ctx context.Context) acp.Check {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	name, err := n.peers.Supervisor(ctx)
	if err == nil {
		_, err = ping.Call(ctx, n.peers.Client(name), struct{}{})
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no answer within %v", probeTimeout)
	}
	if err != nil {
		return acp.Check{Subject: "supervisor", Verdict: acp.Fail, Detail: err.Error(), Advice: "run `tendril doctor` on the supervisor"}
	}
	return acp.Check{Subject: "supervisor", Verdict: acp.Pass, Detail: name + " answers over GRASP rendezvous"}
}
