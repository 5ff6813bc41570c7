package policy

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tendril/tendril/acp/pki"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/rendezvous/rpc"
)

const healthTimeout = 3 * time.Second

// watchHealth publishes each change of the network's health (ICON CTL-17). It
// sleeps while no condition reads that.
func (s *Service) watchHealth(ctx context.Context) {
	var pushes sync.WaitGroup
	defer pushes.Wait()
	for {
		now := s.current.Load()
		var due <-chan time.Time
		if now.doc.readsHealth {
			due = time.After(now.doc.Settings.HealthEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-now.replaced:
			continue
		case <-due:
		}
		links, nodes := s.measureHealth(ctx, now.doc)
		changed, err := s.amend(ctx, s.self, func(next *edition, p *Policy) error {
			if p.doc == now.doc && ctx.Err() == nil {
				next.Situation.LinksDown, next.Situation.NodesDown = links, nodes
			}
			return nil
		})
		if err != nil {
			s.config.Logger.Error("cannot publish the network's health", "error", err)
		} else if changed {
			pushes.Go(func() { s.push(ctx) }) // which waits for the very nodes that are down
		}
	}
}

// measureHealth compares the inventory with the control plane. A link is up if
// each of its ends hears the other.
func (s *Service) measureHealth(ctx context.Context, d *document) (linksDown, nodesDown []string) {
	if !d.readsHealth || !s.supervises() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	devices, heard := keys(d.Inventory.Devices), map[string][]string{}
	for i, neighbours := range fan.Out(devices, func(name string) *[]string {
		if neighbours, err := opNeighbours.Call(ctx, s.config.Peers.Client(name), nothing{}); err == nil {
			return &neighbours
		}
		return nil
	}) {
		if neighbours == nil {
			nodesDown = append(nodesDown, devices[i])
		} else {
			heard[devices[i]] = *neighbours
		}
	}
	for a, device := range d.Inventory.Devices {
		for _, b := range device.Neighbours {
			if !slices.Contains(heard[a], b) || !slices.Contains(heard[b], a) {
				linksDown = append(linksDown, min(a, b)+"--"+max(a, b))
			}
		}
	}
	return sortedSet(linksDown), nodesDown
}

func (s *Service) neighbours(_ context.Context, caller rpc.Caller, _ nothing) (names []string, _ error) {
	if err := caller.Require(pki.Supervisor); err != nil {
		return nil, err
	}
	for _, link := range s.config.Links() {
		names = append(names, link.Neighbour)
	}
	return names, nil
}
