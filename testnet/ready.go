package testnet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tendril/tendril/acp"
	"github.com/tendril/tendril/testnet/topology"
)

const (
	// patience is how long a wait may go without getting any further.
	patience     = 45 * time.Second
	pollPeriod   = 20 * time.Millisecond
	pollDeadline = 5 * time.Second
)

// Converge waits until, over the ACP, every running node reaches every other
// that working links join it to.
func (l *Lab) Converge(ctx context.Context) error { return l.converge(ctx, func(Progress) {}) }

// ready is Converge for a new lab, all of whose nodes must start.
func (l *Lab) ready(ctx context.Context, names []string, progress func(Progress)) error {
	var mu sync.Mutex
	serving := 0
	err := forEach(ctx, names, func(ctx context.Context, _ int, name string) error {
		err := l.awaitServing(ctx, name)
		mu.Lock()
		defer mu.Unlock()
		serving++
		progress(Progress{"booting", serving, len(names)})
		return err
	})
	if err != nil {
		return err
	}
	if err := l.converge(ctx, progress); err != nil {
		return err
	}
	return l.checkRunning(ctx, names...)
}

func (l *Lab) awaitServing(ctx context.Context, node string) error {
	return poll(ctx, func() (_ int, waiting, err error) {
		if _, waiting = l.status(ctx, node); waiting != nil {
			err = l.checkRunning(ctx, node)
		}
		return 0, waiting, err
	})
}

func (l *Lab) checkRunning(ctx context.Context, names ...string) error {
	state, err := l.State(ctx)
	for _, n := range state.Nodes {
		if n.Stopped != "" && slices.Contains(names, n.Name) {
			return fmt.Errorf("%s did not start: %s", n.Name, n.Stopped)
		}
	}
	return err
}

func (l *Lab) converge(ctx context.Context, progress func(Progress)) error {
	return poll(ctx, func() (reached int, waiting, err error) {
		state, err := l.State(ctx)
		if err != nil {
			return 0, nil, err
		}
		working := state.working()
		for _, island := range working.Islands() {
			tree, err := l.survey(ctx, island, working)
			if err != nil {
				return reached, err, nil
			}
			apart := slices.DeleteFunc(slices.Clone(island), func(node string) bool { return tree.joins(node, island[0]) })
			if reached += len(island) - len(apart); len(apart) > 0 {
				waiting = fmt.Errorf("the ACP does not join %s to %s", brief(apart), island[0])
			}
		}
		progress(Progress{"routing", reached, len(working.Routers())})
		return reached, waiting, nil
	})
}

// poll calls try until it waits for nothing or fails, or has long come no further.
func poll(ctx context.Context, try func() (reached int, waiting, err error)) error {
	best, since := 0, time.Now()
	for {
		start := time.Now()
		reached, waiting, err := try()
		if err != nil || waiting == nil {
			return err
		}
		if reached > best {
			best, since = reached, time.Now()
		} else if time.Since(since) > patience {
			return fmt.Errorf("gave up after %s: %w", patience, waiting)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), waiting)
		// The longer a look takes, the longer the nodes are left to work.
		case <-time.After(min(time.Second, pollPeriod+time.Since(start))):
		}
	}
}

// working returns the running nodes, and the links between them that carry traffic.
func (s State) working() *topology.Topology {
	var t topology.Topology
	running := map[string]bool{}
	for _, n := range s.Nodes {
		if running[n.Name] = n.Stopped == ""; running[n.Name] {
			t.Nodes = append(t.Nodes, topology.Node{Name: n.Name, Bridge: n.Bridge})
		}
	}
	for _, l := range s.Links {
		if l.works() && running[l.A.Node] && running[l.B.Node] {
			t.Links = append(t.Links, l.Link)
		}
	}
	return &t
}

// tree is the ACP's routes as the nodes of one island report them, less those
// over links that do not work, which a node may not yet have noticed.
type tree map[string]branch

type branch struct {
	address, root netip.Addr
	parent        string
	below         map[netip.Addr]string // the next hop to each node below this one
}

func (l *Lab) survey(ctx context.Context, island []string, working *topology.Topology) (tree, error) {
	statuses := make([]acp.Status, len(island))
	err := forEach(ctx, island, func(ctx context.Context, i int, node string) (err error) {
		statuses[i], err = l.status(ctx, node)
		return err
	})
	t := tree{}
	for i, node := range island {
		t[node] = newBranch(statuses[i], working.Ends(node))
	}
	return t, err
}

// forEach visits several nodes at a time, until one visit fails.
func forEach(ctx context.Context, nodes []string, visit func(ctx context.Context, i int, node string) error) error {
	visits, ctx := errgroup.WithContext(ctx)
	visits.SetLimit(16)
	for i, node := range nodes {
		visits.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return visit(ctx, i, node)
		})
	}
	return visits.Wait()
}

func newBranch(status acp.Status, ends []topology.Endpoint) branch {
	works := func(name string) bool {
		return slices.ContainsFunc(ends, func(e topology.Endpoint) bool { return e.Interface == name })
	}
	b := branch{address: status.Address, root: status.Root, below: map[netip.Addr]string{}}
	for _, n := range status.Neighbours {
		if n.Parent && works(n.Interface) {
			b.parent = n.Name
		}
	}
	for _, r := range status.Routes {
		if works(r.Interface) {
			b.below[r.Prefix.Addr()] = r.Via
		}
	}
	return b
}

// joins reports whether node and the root of other's tree have routes to each
// other. If that holds for all of an island, all of it reaches all of it.
func (t tree) joins(node, other string) bool {
	at := node
	for range len(t) {
		if t[at].address == t[other].root {
			return true
		}
		parent := t[at].parent
		if t[parent].below[t[node].address] != at {
			return false
		}
		at = parent
	}
	return false
}
