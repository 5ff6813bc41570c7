package local

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/tendril/tendril/grasp"
)

type network struct {
	name string
	*grasp.Engine
}

// networks are the ACP and then the plain one, or either alone.
type networks []network

func (ns networks) named(name string) (networks, error) {
	if name == "" {
		return ns, nil
	}
	if i := slices.IndexFunc(ns, func(n network) bool { return n.name == name }); i >= 0 {
		return ns[i : i+1], nil
	}
	if name == Plain {
		return nil, badRequest("this node has no plain interface: start it with `tendril run --plain INTERFACE`")
	}
	return nil, badRequest("this node has no network %q: want %q or %q", name, ACP, Plain)
}

// each runs f on every network at once, and returns the first error.
func (ns networks) each(ctx context.Context, f func(context.Context, network) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	for _, n := range ns {
		running.Go(func() {
			if err := f(ctx, n); err != nil {
				cancel(err)
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}

// holding returns the network that a locator belongs to. What is meant for an
// ACP address is never sent in the clear.
func (ns networks) holding(at grasp.Locator) network {
	const ulaPrefix = 48
	if netip.PrefixFrom(ns[0].Addr().Addr(), ulaPrefix).Contains(at.Addr) {
		return ns[0]
	}
	return ns[len(ns)-1]
}

// try makes a request on the network that has the responder.
func (ns networks) try(ctx context.Context, o grasp.Objective, at grasp.Locator, request func(network) error) error {
	if len(ns) == 1 || !at.IsZero() {
		return request(ns.holding(at))
	}
	first, second := ns[0], ns[1]
	switch {
	case first.knows(o.Name):
	case second.knows(o.Name):
		first, second = second, first
	case !o.Rapid: // a rapid request is its own discovery
		found, err := ns.quickest(ctx, o)
		if err != nil {
			return err
		}
		if found == second {
			first, second = second, first
		}
	}
	err := request(first)
	if errors.Is(err, grasp.ErrNotFound) || errors.Is(err, grasp.ErrUnreachable) || errors.Is(err, grasp.ErrRefused) {
		if again := request(second); !errors.Is(again, grasp.ErrNotFound) {
			return again
		}
	}
	return err
}

func (n network) knows(name string) bool { return len(n.Cached(name)) > 0 || len(n.Floods(name)) > 0 }

// quickest returns the network on which discovery first finds a responder.
func (ns networks) quickest(ctx context.Context, o grasp.Objective) (network, error) {
	errFound, found := errors.New("found"), make(chan network, len(ns))
	err := ns.each(ctx, func(ctx context.Context, n network) error {
		for _, err := range n.Discover(ctx, o) {
			if err != nil {
				return err
			}
			found <- n
			return errFound
		}
		return nil
	})
	switch {
	case errors.Is(err, errFound):
		return <-found, nil
	case err == nil:
		err = fmt.Errorf("discover %q: %w", o.Name, grasp.ErrNotFound)
	}
	return network{}, err
}
