package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/tendril/tendril/asa/icon/eventlog"
	"github.com/tendril/tendril/internal/fan"
	"github.com/tendril/tendril/internal/wait"
	"github.com/tendril/tendril/rendezvous/rpc"
)

// This file has supervisors fill each other's gaps (ICON CTL-15): one that was
// away gets from the others what a node that is now gone sent meanwhile. Each
// batch still bears that node's signature, so no supervisor's word is taken.

const (
	// opHeads returns how much of each node's log a supervisor holds.
	opHeads = rpc.Op[struct{}, eventlog.Cursor]("tendril-audit:heads")
	// opRelay returns the batch that follows a place in a supervisor's copy.
	opRelay = rpc.Op[place, batch]("tendril-audit:relay")
)

type place struct {
	Node  string `json:"node"`
	After uint64 `json:"after"`
}

func (s *Service) heads(context.Context, struct{}) (eventlog.Cursor, error) {
	return s.cfg.Log.Heads(), nil
}

func (s *Service) relay(ctx context.Context, p place) (b batch, err error) {
	h := s.cfg.Log.History(p.Node)
	if h == nil || p.Node == s.self {
		return b, rpc.Errorf(rpc.NotFound, "%s holds no copy of the log of %.80q", s.self, p.Node)
	}
	if b.Checkpoint, err = h.CheckpointAfter(ctx, p.After); err != nil {
		return b, err
	}
	c, err := openCheckpointOf(p.Node, b.Checkpoint, s.ca())
	if err == nil {
		b.Run, err = h.RunAfter(ctx, p.After)
	}
	if err == nil && (c.Size <= b.After || c.Size > b.End()) {
		err = rpc.Errorf(rpc.NotFound, "%s holds no checkpoint of %s near event %d", s.self, p.Node, p.After)
	}
	if err == nil {
		b.Events = b.Events[:c.Size-b.After]
	}
	return b, err
}

// fillGaps compares this supervisor's copies with those of the others, until ctx ends.
func (s *Service) fillGaps(ctx context.Context) {
	for {
		for _, other := range s.cfg.Peers.Supervisors() {
			if other == s.self || !s.supervises() {
				continue
			}
			if err := s.fillFrom(ctx, other); err != nil {
				s.cfg.Logger.Debug("cannot fill the gaps in the history", "from", other, "error", err)
			}
		}
		if wait.For(ctx, reviewEvery) != nil {
			return
		}
	}
}

func (s *Service) fillFrom(ctx context.Context, supervisor string) error {
	heads, err := call(ctx, s, opHeads, supervisor, sendTimeout, struct{}{})
	var lacking []string
	for node, size := range heads {
		if node != s.self && node != supervisor && size > s.heldOf(node) {
			lacking = append(lacking, node)
		}
	}
	return errors.Join(err, errors.Join(fan.Limited(lacking, scansAtOnce, func(node string) error {
		// A node that answers sends its own, and may still have what the copy has lost to retention.
		if _, err := s.ask(ctx, node); err == nil {
			return nil
		}
		return s.fillCopy(ctx, supervisor, node, heads[node])
	})...))
}

func (s *Service) fillCopy(ctx context.Context, supervisor, node string, size uint64) error {
	for held := s.heldOf(node); held < size; {
		b, err := call(ctx, s, opRelay, supervisor, sendTimeout, place{node, held})
		if err != nil {
			return err
		}
		before := held
		if held, err = s.keep(ctx, node, b); err != nil {
			return err
		} else if held <= before {
			return fmt.Errorf("its events of %s do not follow event %d", node, before)
		}
	}
	return nil
}
